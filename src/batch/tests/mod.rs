//! The server and the scheduler together, on the [`Bench`](super::testing::Bench).

mod backfill;
mod control;
mod credentials;
mod enforcement;
mod fairshare;
mod gres;
mod holds;
mod limits;
mod reservations;
mod priority;
mod preemption;
mod reload;
