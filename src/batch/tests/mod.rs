//! The server and the scheduler together, on the [`Bench`](super::testing::Bench).

mod backfill;
mod control;
mod enforcement;
mod fairshare;
mod gres;
mod holds;
mod reservations;
mod priority;
mod backfill;
mod preemption;
mod reload;
mod reservations;
