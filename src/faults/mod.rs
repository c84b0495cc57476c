//! A whole cluster under faults, from one seed. Not part of the product; see `docs/faults.md`.
//!
//! A [`Story`] is told in a `World`: the real `Batch` and `Pass` inside a model of the `server`
//! and its `courier`, with a `disk`, `moms`, `users` and `mishaps`. The `audit` keeps books of its
//! own on what was promised and what really ran.

mod audit;
mod courier;
mod disk;
mod mishaps;
mod moms;
mod server;
mod shares;
mod site;
#[cfg(test)]
mod tests;
mod users;
mod world;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Context;
use itertools::Itertools;
use world::World;

#[derive(Clone, Copy, Debug, Default)]
struct Story {
    seed: u64,
    plant: Option<Plant>,
    /// The server also dies just before (even) or after (odd) the commit with half this number.
    crash_at: Option<u64>,
    is_traced: bool,
}

/// A mistake that is built in on purpose, to show that the audit would find its like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), expect(dead_code))]
enum Plant {
    ReplyBeforeCommit,
    OrderBeforeCommit,
    DoubtIsAbsence,
    TwoPassesAtOnce,
    NoStamps,
    StepsUnnoticed,
    ScriptsStay,
    NoTimers,
    ReservationUnread,
    LimitsUnread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Broken {
    /// A job is gone, killed or misreported without cause.
    Lost,
    StartedTwice,
    StartedTooSoon,
    HeldTwice,
    Reservation,
    Limit,
    Leaked,
    Unfinished,
    Panic,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?}: {1}")]
struct Violation(Broken, String);

type Verdict = Result<(), Violation>;

fn require(holds: bool, broken: Broken, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Violation(broken, detail())) }
}

/// What is counted, to show that the stories are not idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumCount)]
#[strum(serialize_all = "snake_case")]
enum Count {
    Jobs,
    Starts,
    Requeues,
    Suspensions,
    RunsGivenUp,
    Commits,
    Crashes,
    LatePlans,
    LostMessages,
    LateMessages,
    RepeatedObituaries,
    NodeFaults,
    ClockSteps,
    Reloads,
}

impl Story {
    fn tell(self) -> (World, Verdict) {
        let mut world = World::new(self);
        let verdict = catch_unwind(AssertUnwindSafe(|| world.run()))
            .unwrap_or_else(|_| Err(Violation(Broken::Panic, "see above".into())));
        (world, verdict)
    }
}

/// What came of some seeds.
#[derive(Default)]
pub struct Report {
    seeds: u64,
    counts: BTreeMap<Count, u64>,
    trace: Vec<String>,
    failures: Vec<(u64, Violation)>,
}

impl Report {
    /// `seeds` is `FIRST..END`, or one seed, which is then traced.
    pub fn of(seeds: &str) -> anyhow::Result<Self> {
        let number = |text: &str| text.parse::<u64>().context("write FIRST..END, or one seed");
        Ok(match seeds.split_once("..") {
            Some((first, end)) => Self::of_range(number(first)?..number(end)?, false),
            None => Self::of_range(number(seeds)?..number(seeds)?.saturating_add(1), true),
        })
    }

    fn of_range(seeds: Range<u64>, is_traced: bool) -> Self {
        let mut report = Self::default();
        for seed in seeds {
            let (world, verdict) = Story { seed, is_traced, ..Story::default() }.tell();
            for (what, count) in world.counts {
                *report.counts.entry(what).or_default() += count;
            }
            report.seeds += 1;
            report.trace.extend(world.trace);
            report.failures.extend(verdict.err().map(|violation| (seed, violation)));
        }
        report
    }

    pub fn is_clean(&self) -> bool {
        self.failures.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trace.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.failures.iter().try_for_each(|(seed, it)| writeln!(f, "seed {seed}: {it}"))?;
        let counts = self.counts.iter().map(|(what, count)| format!("{what} {count}")).join(", ");
        write!(f, "{} of {} seeds failed; {counts}", self.failures.len(), self.seeds)
    }
}
