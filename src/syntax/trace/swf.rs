//! The Standard Workload Format of the Parallel Workloads Archive.

use std::collections::BTreeMap;

use smol_str::{ToSmolStr, format_smolstr};

use super::{Flaw, Format, Record, duration, submission};
use crate::model::{QueueName, Seconds, Timestamp};

#[derive(Debug, Default)]
pub struct Header {
    start: Option<i64>,
    /// Seconds east of UTC.
    pub zone: Option<i32>,
    pub nodes: Option<u32>,
    pub cores: Option<u32>,
    queues: BTreeMap<i64, QueueName>,
}

impl Header {
    /// What describes the machine holds on, since the next file may not repeat it.
    pub fn begin_file(&mut self) {
        (self.start, self.queues) = <_>::default();
    }

    /// Headers are free text, so one that cannot be read is a comment.
    pub(super) fn read(&mut self, comment: &str) {
        let Some((label, rest)) = comment.split_once(':') else { return };
        let mut words = rest.split_whitespace();
        let Some(number) = words.next().and_then(|word| word.parse::<i64>().ok()) else { return };
        let count = u32::try_from(number).ok().filter(|count| *count > 0);
        match label.trim() {
            "UnixStartTime" => self.start = (number > 0).then_some(number),
            "TimeZone" if number.unsigned_abs() < Seconds::DAY.0 => self.zone = Some(number as i32),
            "MaxNodes" => self.nodes = count,
            "MaxProcs" => self.cores = count,
            "Queue" => self.queues.extend(words.next().map(|name| (number, name.into()))),
            _ => {}
        }
    }

    pub(super) fn job(&self, fields: &[&str]) -> Result<Record, Flaw> {
        let mut numbers = [0; 18];
        for (at, number) in numbers.iter_mut().enumerate() {
            let read = fields.get(at).and_then(|field| field.parse::<f64>().ok());
            *number = read.filter(|it| it.is_finite()).ok_or(Flaw::Unreadable)?.ceil() as i64;
        }
        let [
            id,
            submitted,
            _,
            ran,
            given,
            _,
            _,
            asked,
            estimate,
            _,
            status,
            user,
            group,
            _,
            queue,
            ..,
        ] = numbers;
        if matches!(status, 2..=4) {
            return Err(Flaw::Partial);
        }
        if submitted < 0 {
            return Err(Flaw::NoSubmission);
        }
        let width = [asked, given].into_iter().find(|width| *width > 0).ok_or(Flaw::NoWidth)?;
        let name = |kind, number: i64| (number >= 0).then(|| format_smolstr!("{kind}{number}"));
        let numbered_queue = || name("queue", queue).as_deref().map(Into::into);
        Ok(Record {
            format: Format::Swf,
            id: id.to_smolstr(),
            submitted: submission(
                self.start.unwrap_or(Timestamp::SOME_MONDAY.0).saturating_add(submitted),
            )?,
            run_time: duration(ran).ok_or(Flaw::NoRunTime)?,
            walltime: duration(estimate),
            user: name("user", user).as_deref().unwrap_or("nobody").into(),
            group: name("group", group).as_deref().unwrap_or("nogroup").into(),
            account: None,
            queue: self.queues.get(&queue).cloned().or_else(numbered_queue),
            resources: vec![("procs".into(), width.to_smolstr())],
            extensions: None,
        })
    }
}
