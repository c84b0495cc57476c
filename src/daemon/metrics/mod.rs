//! The daemon's figures, for `diagnose -S` and the Prometheus endpoint.
//!
//! The engine only feeds the [`timings`]. All else is worked out on request from the published
//! view, on a thread of its own.

mod exposition;
mod http;
pub mod timings;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::Server;
use crate::batch::maui::figures::{Figures, Load};
use crate::sched::View;
use crate::sys::clock;
use crate::wire::{Code, Rejection};

/// How many times its length a count rests, so that counting takes a tenth of a core at most.
const REST: u32 = 9;
/// A request waits this long for a rest to end. If that takes longer, it gets the last count.
const FOR_FRESH_COUNT: Duration = Duration::from_millis(200);
/// How long a client may take to send its request, and to take the answer.
const FOR_CLIENT: Duration = Duration::from_secs(10);

/// Reads `[ADDRESS:]PORT`. The endpoint asks for no identity, so the default is loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    on_loopback.or_else(|_| text.parse()).map_err(|_| {
        "write a port, for loopback, or an IP address and a port, as in 0.0.0.0:9715 or [::]:9715"
    })
}

pub(super) struct Metrics {
    listener: Option<TcpListener>,
    /// Whoever counts holds the lock.
    latest: Arc<Mutex<Option<Count>>>,
}

struct Count {
    load: Load,
    begun: Instant,
    rests_until: Instant,
}

impl Metrics {
    pub async fn open(endpoint: Option<SocketAddr>) -> anyhow::Result<Self> {
        let listener = match endpoint {
            None => None,
            Some(address) => Some(TcpListener::bind(address).await.with_context(|| {
                format!("cannot listen on {address}; give --metrics another address or port")
            })?),
        };
        Ok(Self { listener, latest: Arc::default() })
    }

    fn endpoint(&self) -> Option<SocketAddr> {
        self.listener.as_ref()?.local_addr().ok()
    }

    async fn load(&self, view: impl FnOnce() -> View) -> Result<Load, Rejection> {
        let asked = Instant::now();
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(last) = &*latest {
            if last.begun >= asked || last.rests_until > asked + FOR_FRESH_COUNT {
                return Ok(last.load.clone());
            }
            sleep_until(last.rests_until).await;
        }
        let (begun, view) = (Instant::now(), view());
        // The lock goes along, so a client that hangs up does not let a second count begin.
        let count = spawn_blocking(move || {
            let load = Load::of(&view, clock::now());
            let rests_until = Instant::now() + begun.elapsed() * REST;
            latest.insert(Count { load, begun, rests_until }).load.clone()
        });
        count.await.map_err(|error| Code::SYSTEM.because(error))
    }
}

impl Server {
    pub(super) async fn figures(&self) -> Result<Figures, Rejection> {
        Ok(Figures {
            load: self.metrics.load(|| self.engine.view()).await?,
            pass_seconds: timings::PASSES.read(),
            commit_seconds: timings::COMMITS.read(),
            wait_seconds: timings::WAITS.read(),
            endpoint: self.metrics.endpoint(),
        })
    }

    /// Ends at once if there is no endpoint.
    pub(super) async fn answer_scrapes(self: Arc<Self>) {
        let Some((listener, address)) = self.metrics.listener.as_ref().zip(self.metrics.endpoint())
        else {
            return;
        };
        tracing::info!("metrics are at http://{address}{}", http::PATH);
        let page = || {
            let server = self.clone();
            async move { exposition::text(server.figures().await.ok()?).ok() }
        };
        http::serve(listener, FOR_CLIENT, page).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::testing::Bench;

    #[test]
    fn a_port_alone_is_on_loopback() {
        assert_eq!(address("9715").unwrap().to_string(), "127.0.0.1:9715");
        assert_eq!(address("[::]:80").unwrap().to_string(), "[::]:80");
        assert!(["", "65536", "head:80", "0.0.0.0"].iter().all(|text| address(text).is_err()));
    }

    #[tokio::test]
    async fn a_count_is_fresh_unless_the_last_one_was_costly() {
        let (mut bench, metrics) = (Bench::new("n1 np=4", ""), Metrics::open(None).await.unwrap());
        let mut used_after_a_start = async |rest| {
            if let Some(last) = &mut *metrics.latest.lock().await {
                last.rests_until = Instant::now() + rest;
            }
            bench.submit("-l walltime=600");
            metrics.load(|| bench.view().clone()).await.unwrap().cores.used
        };
        assert_eq!(used_after_a_start(Duration::ZERO).await, 1);
        assert_eq!(used_after_a_start(Duration::from_secs(3600)).await, 1);
        assert_eq!(used_after_a_start(Duration::from_millis(5)).await, 3);
    }
}
