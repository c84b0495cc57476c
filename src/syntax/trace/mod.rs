//! Workload traces: the Standard Workload Format, Maui's records and Torque's accounting log.

mod accounting;
mod maui;
mod swf;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use itertools::Itertools;
use smol_str::SmolStr;
pub use swf::Header;

use crate::model::{
    AccountName, GroupName, HostName, NodeSpec, QueueName, Seconds, Timestamp, UserName,
};

/// The start of the year 2200.
const LAST_TIME: i64 = 7_258_118_400;

/// A job that has run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub format: Format,
    pub id: SmolStr,
    pub submitted: Timestamp,
    pub run_time: Seconds,
    pub walltime: Option<Seconds>,
    pub user: UserName,
    pub group: GroupName,
    pub account: Option<AccountName>,
    pub queue: Option<QueueName>,
    /// As for `qsub -l`, without the walltime.
    pub resources: Vec<(SmolStr, SmolStr)>,
    /// As for `qsub -W x=`.
    pub extensions: Option<SmolStr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Swf,
    Maui,
    Accounting,
}

/// Why a line gives no job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("not an SWF row of 18 numbers, a Maui record of 44 fields or an accounting record")]
    Unreadable,
    #[error("no time of submission between 1970 and 2200")]
    NoSubmission,
    #[error("no run time, or one of zero")]
    NoRunTime,
    #[error("no number of processors")]
    NoWidth,
    #[error("only a part of a job that has a row of its own (status 2, 3 or 4)")]
    Partial,
}

/// Reads the lines of one file, and gathers what they tell of the machine.
#[derive(Debug, Default)]
pub struct Reader {
    pub header: Header,
    /// Each host that a job has run on, with the most that it was seen to have.
    pub hosts: BTreeMap<HostName, NodeSpec>,
}

impl Reader {
    /// `None` for a line that is not meant to be a job.
    pub fn line(&mut self, line: &str) -> Result<Option<Record>, Flaw> {
        let line = line.trim_start_matches('\u{feff}').trim();
        if let Some(comment) = line.strip_prefix(';') {
            self.header.read(comment);
            return Ok(None);
        }
        if line.is_empty() || line.starts_with('#') || line.starts_with("VERSION") {
            return Ok(None);
        }
        if let Some((kind, id, pairs)) = accounting::split(line) {
            return (kind == "E").then(|| self.accounting_job(id, pairs)).transpose();
        }
        let fields = line.split_whitespace().collect_vec();
        let is_maui = fields.get(7).is_some_and(|class| class.starts_with('['));
        if is_maui { self.maui_job(&fields) } else { self.header.job(&fields) }.map(Some)
    }

    fn saw_host(&mut self, name: HostName, cores: u32, gpus: u32) {
        let host = self.hosts.entry(name.clone()).or_insert_with(|| NodeSpec::named(name));
        host.cores = host.cores.max(cores.min(NodeSpec::MAX_CORES));
        host.gpus = host.gpus.max((gpus > 0).then_some(gpus.min(NodeSpec::MAX_GPUS)));
    }
}

fn submission(epoch: i64) -> Result<Timestamp, Flaw> {
    (0..LAST_TIME).contains(&epoch).then_some(Timestamp(epoch)).ok_or(Flaw::NoSubmission)
}

/// `None` unless a job could take that long.
fn duration(seconds: i64) -> Option<Seconds> {
    let seconds = u64::try_from(seconds).ok().map(Seconds);
    seconds.filter(|it| (Seconds(1)..=Seconds::INFINITY).contains(it))
}
