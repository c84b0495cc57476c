//! Tasks: the programs that a job starts on its hosts.
//!
//! A [`Party`] asks its node's mom for tasks, and the mom of each host has the job's shepherd start
//! a [`runner`] as the job's user. The runner calls the party directly, takes the command from it
//! and carries the streams, so a running task needs no mom. Programs that speak TM have an [`agent`] as
//! their party.

pub mod agent;
mod party;
pub mod runner;

use std::net::IpAddr;

pub use party::{Event, Link, Party, Program};
use serde::{Deserialize, Serialize};

use super::errand::Callback;

/// What a shepherd tells a runner.
#[derive(Serialize, Deserialize)]
pub struct Summons {
    pub caller: IpAddr,
    pub callback: Callback,
    pub task: u64,
}

impl Summons {
    /// Unlike the arguments of a process, its variables are hidden from other users.
    pub const VARIABLE: &str = "LANAI_TASK";
}
