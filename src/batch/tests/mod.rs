//! The server and the scheduler together, on the [`Bench`](super::testing::Bench).

mod backfill;
mod control;
mod credentials;
mod enforcement;
mod fairshare;
mod gres;
mod holds;
mod launch;
mod life;
mod limits;
mod matching;
mod nodes;
mod preemption;
mod priority;
mod properties;
mod queues;
mod reload;
mod reservations;
mod restart;
mod rights;
mod spellings;
mod standing;
mod tasks;
mod top_job;
mod waits;
