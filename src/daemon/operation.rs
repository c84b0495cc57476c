//! Locating, reloading and stopping the server, and telling systemd of it.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;

use super::Server;
use super::metrics::timings::PASSES;
use crate::batch::maui::configuration::Premises;
use crate::net::SERVER_PORT;
use crate::sys::systemd::{self, Watchdog};
use crate::wire::{Code, Rejection};

impl Server {
    pub(super) fn premises(&self) -> Premises {
        let (options, view) = (&self.options, self.engine.view());
        let (home, records) = (&options.home, &view.policy.records);
        let site = options.site_folder.clone().unwrap_or_else(|| home.path().into());
        let port = self.address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        Premises {
            pid: std::process::id(),
            port: port.unwrap_or(SERVER_PORT),
            maui_cfg: options.files.iter().map(|files| &files.maui_cfg).collect(),
            tools: site.join(records.programs.folder.as_deref().unwrap_or("tools".as_ref())),
            logs: options.output_path(records.log.folder.as_deref(), "log"),
            statistics: options.output_path(records.stat_dir.as_deref(), "stats"),
            lock: home.server_pid(),
            store: options.store.to_string().into(),
            site,
        }
    }

    fn status(&self) -> String {
        match &self.options.attached_to {
            Some(server) => format!("scheduler of {server}"),
            None => format!("serving as {}", self.address),
        }
    }

    /// The watchdog is fed only while an event gets through the engine and the store's thread, and
    /// no pass has outlasted its period.
    pub(super) fn report_ready(self: &Arc<Self>) -> Watchdog {
        systemd::ready(&self.status());
        let server = self.clone();
        Watchdog::feed_while(move |period| {
            let server = server.clone();
            async move { server.engine.run(|_, _| Ok(())).await.is_ok() && PASSES.under_way() < period }
        })
    }

    /// Reads the site's files again. Gives their warnings.
    pub(super) async fn reload(&self) -> Result<Vec<String>, Rejection> {
        systemd::reloading();
        let reloaded = async {
            let declared = block_in_place(|| self.options.read_site()).map_err(|error| {
                Code::SYSTEM.because(format!("the old configuration stays: {error:#}"))
            })?;
            let mut problems = declared.problems.clone();
            problems.extend(self.engine.run(move |batch, now| batch.reload(declared, now)).await?);
            Ok(problems.iter().map(ToString::to_string).collect::<Vec<_>>())
        };
        let result: Result<_, Rejection> = reloaded.await;
        match &result {
            Ok(warnings) => {
                warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                tracing::info!("the configuration is reloaded");
                systemd::ready(&self.status());
            }
            Err(refusal) => {
                tracing::error!("{}", refusal.detail());
                systemd::ready(&format!("{}; the last reload was refused", self.status()));
            }
        }
        result
    }

    /// The reply to whoever asked gets a moment to go out first.
    pub(super) fn stop_soon(self: Arc<Self>) {
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            self.shutdown.notify_one();
        });
    }
}
