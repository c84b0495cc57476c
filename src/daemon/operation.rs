//! Reloading and stopping the server.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::block_in_place;

use super::Server;
use crate::wire::{Code, Rejection};

impl Server {
    /// Reads the site's files again. Gives their warnings.
    pub(super) async fn reload(&self) -> Result<Vec<String>, Rejection> {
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
            }
            Err(refusal) => tracing::error!("{}", refusal.detail()),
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
