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
