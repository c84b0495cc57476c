//! A server's right to act.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// How often a leader renews its lease.
pub const BEAT: Duration = Duration::from_secs(1);
/// How long it may act, from the moment at which it asked for the last renewal that it got.
const TENURE: Duration = Duration::from_secs(5);
/// How long a standby must have seen no renewal. Each side counts on its own clock, so only their
/// rates must agree.
pub const SILENCE: Duration = Duration::from_secs(6);
/// Between two tries of what has failed.
pub const RETRY: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum Deposed {
    #[error("its lease was not renewed for {TENURE:?}")]
    Lapsed,
    #[error("another server has taken over the store")]
    Replaced,
}

/// The default is that of a store which nobody shares, and never lapses.
#[derive(Clone, Default)]
pub struct Lease(Option<Arc<Term>>);

struct Term {
    /// `None` once it is given up.
    until: Mutex<Option<Instant>>,
    /// What is sent is dropped once the store knows.
    resignation: mpsc::Sender<mpsc::Sender<()>>,
}

/// Where a lease is written down.
pub trait Register: Send + 'static {
    /// False if another has the lease.
    fn renew(&mut self) -> anyhow::Result<bool>;
    fn release(&mut self) -> anyhow::Result<()>;
}

impl Term {
    fn until(&self) -> MutexGuard<'_, Option<Instant>> {
        self.until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, mut register: impl Register, resigned: &mpsc::Receiver<mpsc::Sender<()>>) {
        let mut pause = BEAT;
        let _waiting = loop {
            if let Ok(waiting) = resigned.recv_timeout(pause) {
                break waiting;
            }
            let asked = Instant::now();
            pause = match register.renew() {
                Ok(true) => {
                    self.until().iter_mut().for_each(|until| *until = asked + TENURE);
                    BEAT
                }
                Ok(false) => return *self.until() = None,
                Err(error) => {
                    if pause == BEAT {
                        tracing::warn!("cannot renew the lease, and keeps trying: {error:#}");
                    }
                    RETRY
                }
            };
        };
        // It spares the next leader the wait, also after an outage.
        while register.release().is_err_and(|error| super::is_passing(&error)) {
            thread::sleep(RETRY);
        }
    }
}

impl Lease {
    /// One that was asked for at `asked`, and is renewed until it is resigned.
    pub(super) fn granted(asked: Instant, register: impl Register) -> Self {
        let (resignation, resigned) = mpsc::channel();
        let term = Arc::new(Term { until: Mutex::new(Some(asked + TENURE)), resignation });
        let kept = term.clone();
        thread::spawn(move || kept.keep(register, &resigned));
        Self(Some(term))
    }

    /// While it does, no other server has begun to lead.
    pub fn holds(&self) -> bool {
        self.0.as_ref().is_none_or(|term| term.until().is_some_and(|until| Instant::now() < until))
    }

    pub async fn lapse(&self) -> Deposed {
        let Some(term) = &self.0 else { return std::future::pending().await };
        loop {
            let until = *term.until();
            match until {
                Some(until) if Instant::now() < until => {
                    tokio::time::sleep_until(until.into()).await;
                }
                _ => return Deposed::Lapsed,
            }
        }
    }

    /// Ends it, and waits a moment for the store to hear of that.
    pub fn resign(&self) {
        let Some(term) = self.0.as_ref().filter(|term| term.until().take().is_some()) else {
            return;
        };
        let (waiting, told) = mpsc::channel();
        if term.resignation.send(waiting).is_ok() {
            let _ = told.recv_timeout(BEAT);
        }
    }
}
