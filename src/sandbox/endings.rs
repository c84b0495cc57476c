//! The signals that ask a sandbox to end.

use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind, signal};

pub struct Endings([unix::Signal; 3]);

impl Endings {
    /// From here on they no longer end the process.
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) -> Signal {
        let [terminate, interrupt, hang_up] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => Signal::SIGTERM,
            _ = interrupt.recv() => Signal::SIGINT,
            _ = hang_up.recv() => Signal::SIGHUP,
        }
    }
}
