//! `sethold`, and what `releasehold` shares with it.

use std::collections::BTreeSet;
use std::process::ExitCode;

use super::maui::Common;
use crate::batch::maui::holds::{AdjustHolds, Direction};
use crate::model::Hold;

/// Keep jobs from starting
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    holds: HoldOptions,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.holds.adjust(Direction::Set)
}

#[derive(clap::Args)]
pub struct HoldOptions {
    /// The user hold, which is the only one that a job's owner may name
    #[arg(short)]
    user: bool,
    /// The system hold
    #[arg(short)]
    system: bool,
    /// The batch hold
    #[arg(short)]
    batch: bool,
    /// All holds (the default)
    #[arg(short)]
    all: bool,
    /// A job id, a regular expression or ALL
    #[arg(value_name = "JOBS")]
    jobs: String,
    #[command(flatten)]
    common: Common,
}

impl HoldOptions {
    pub fn adjust(self, direction: Direction) -> anyhow::Result<ExitCode> {
        let flags =
            [(self.user, Hold::User), (self.system, Hold::System), (self.batch, Hold::Batch)];
        let mut holds: BTreeSet<_> =
            flags.into_iter().filter_map(|(given, hold)| given.then_some(hold)).collect();
        if self.all || holds.is_empty() {
            holds = all_holds(direction);
        }
        adjust(&self.common, AdjustHolds { jobs: self.jobs, holds, direction })
    }
}

/// Maui has no operator hold to set.
pub fn all_holds(direction: Direction) -> BTreeSet<Hold> {
    let operator = (direction == Direction::Release).then_some(Hold::Operator);
    [Hold::User, Hold::System, Hold::Batch].into_iter().chain(operator).collect()
}

pub fn adjust(common: &Common, change: AdjustHolds) -> anyhow::Result<ExitCode> {
    let verb = if change.direction == Direction::Set { "hold" } else { "release" };
    common.report(&common.instruct(change)?, verb, |_| "\njob holds adjusted\n".into())
}
