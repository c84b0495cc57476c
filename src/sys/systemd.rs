//! Telling systemd how a daemon fares. Without `NOTIFY_SOCKET` none of this does anything.

use std::sync::Once;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::task::JoinSet;

/// How often the watchdog is fed in one of its periods.
const MEALS: u32 = 4;

/// `status` is the line of `systemctl status`. It also ends a reload.
pub fn ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(&status.replace(char::is_control, " "))]);
}

pub fn reloading() {
    let moment = NotifyState::monotonic_usec_now();
    notify(&[NotifyState::Reloading].into_iter().chain(moment).collect::<Vec<_>>());
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

fn notify(states: &[NotifyState]) {
    static WARNING: Once = Once::new();
    if let Err(error) = sd_notify::notify(states) {
        WARNING.call_once(|| tracing::warn!("cannot reach systemd at NOTIFY_SOCKET: {error}"));
    }
}

/// Feeds systemd's watchdog until it is dropped.
pub struct Watchdog {
    _feeding: JoinSet<()>,
}

impl Watchdog {
    /// For as long as the runtime gets round to it.
    pub fn feed() -> Self {
        Self::feed_while(|_| async { true })
    }

    /// Before each meal `is_sound` is asked, with the watchdog's period.
    pub fn feed_while<F>(is_sound: impl Fn(Duration) -> F + Send + 'static) -> Self
    where
        F: Future<Output = bool> + Send,
    {
        let mut feeding = JoinSet::new();
        if let Some(period) = sd_notify::watchdog_enabled().filter(|it| !it.is_zero()) {
            feeding.spawn(async move {
                loop {
                    let verdict = is_sound(period);
                    if verdict.await {
                        notify(&[NotifyState::Watchdog]);
                    }
                    tokio::time::sleep(period / MEALS).await;
                }
            });
        }
        Self { _feeding: feeding }
    }
}
