//! Small safe wrappers over the operating system, and the only place for `unsafe`.

pub mod accounts;
pub mod bpf;
pub mod clock;
pub mod heap;
pub mod identity;
pub mod log;
pub mod nvml;
pub mod parcel;
pub mod process;
pub mod spawn;
pub mod systemd;
pub mod terminal;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For what a failed holder cannot have left half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
