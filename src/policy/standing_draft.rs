//! A standing reservation while its lines are read.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::WeekdaySet;

use super::reader::Notes;
use super::{GresCount, HostPattern, PartitionChoice, Period, Standing};
use crate::model::{
    AclEntry, AclMark, Feature, GresName, ReservationFlag, ReservationRules, Seconds,
};
use crate::syntax::Diagnostic;
use crate::syntax::values::Word;

/// A value with the name of the attribute that gave it.
pub struct Written<T> {
    pub value: T,
    pub attribute: Word,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Recurrence {
    Day,
    Week,
    Infinity,
}

#[derive(Default)]
pub struct Times {
    pub start: Option<Written<Seconds>>,
    pub end: Option<Written<Seconds>>,
}

pub struct StandingDraft {
    pub name: Word,
    /// One of its lines had an error.
    pub spoilt: bool,
    pub recurrence: Recurrence,
    pub days: Option<Written<WeekdaySet>>,
    pub day: Times,
    pub week: Times,
    pub depth: Option<u32>,
    pub hosts: Vec<(Word, HostPattern)>,
    pub features: Vec<Feature>,
    pub task_count: Option<u64>,
    pub task_step: u64,
    pub partition: PartitionChoice,
    /// `ACCESS=DEDICATED`.
    pub dedicated: bool,
    pub rules: ReservationRules,
    /// Where MAXTIME is in the access list.
    pub max_time_at: Option<usize>,
    /// The access entries of old `SR*` lines, of which the last of a name holds.
    pub old_lists: BTreeMap<String, Vec<AclEntry>>,
}

impl Times {
    fn attributes(&self) -> impl Iterator<Item = &Word> {
        [&self.start, &self.end].into_iter().flatten().map(|time| &time.attribute)
    }

    /// The start and end, which must lie within a `period` of this `length`.
    fn within(
        &self,
        period: &str,
        length: Seconds,
        notes: &mut Notes,
    ) -> Result<(Seconds, Seconds), Diagnostic> {
        let read = |time: &Option<Written<Seconds>>, latest: u64| match time {
            Some(Written { value, attribute }) if value.0 > latest => Err(attribute
                .span
                .error(format!("{} {value} lies beyond the {period}", attribute.text))
                .help(format!(
                    "the reservation is left out; to reach into the next {period}, write an end \
                     that is earlier than the start"
                ))),
            _ => Ok(time.as_ref().map_or(Seconds(0), |time| time.value)),
        };
        let (start, end) = (read(&self.start, length.0 - 1)?, read(&self.end, length.0)?);
        if let Some(written) = self.end.as_ref().filter(|_| end.0 > 0 && end <= start) {
            let what = "the reservation ends in the next day or week; Maui never made it";
            notes.changed(&written.attribute.span, what);
        }
        Ok((start, end))
    }
}

impl StandingDraft {
    const DEFAULT_DEPTH: u32 = 2;

    pub fn new(name: Word) -> Self {
        Self {
            name,
            spoilt: false,
            recurrence: Recurrence::Day,
            days: None,
            day: Times::default(),
            week: Times::default(),
            depth: None,
            hosts: Vec::new(),
            features: Vec::new(),
            task_count: None,
            task_step: 1,
            partition: PartitionChoice::Largest,
            dedicated: false,
            rules: ReservationRules::default(),
            old_lists: BTreeMap::new(),
            max_time_at: None,
        }
    }

    pub fn finish(
        &self,
        pools: &BTreeMap<GresName, GresCount>,
        notes: &mut Notes,
    ) -> Result<Standing, Diagnostic> {
        let Word { text: name, span } = &self.name;
        let left_out = |why: &str| span.warning(format!("SRCFG[{name}] is left out: {why}"));
        if self.spoilt {
            return Err(left_out("one of its lines has an error").help("correct that line"));
        }
        let is_placed =
            !self.hosts.is_empty() || !self.features.is_empty() || self.task_count.is_some();
        if !is_placed && !self.rules.task.needs_no_node(|name| pools.contains_key(name)) {
            let help = "give it HOSTLIST, NODEFEATURES or TASKCOUNT";
            return Err(left_out("it reserves nothing").help(help));
        }
        if self.rules.task.is_empty() {
            let help = "give its RESOURCES some PROCS, MEM or GRES";
            return Err(left_out("it reserves nothing").help(help));
        }
        let period = self.period(notes)?;
        let mut rules = self.rules.clone();
        rules.acl.0.splice(..0, self.old_lists.values().flatten().cloned());
        rules.flags.extend(self.dedicated.then_some(ReservationFlag::DedicatedResource));
        let acl = &rules.acl.0;
        if !acl.is_empty() && !acl.iter().any(|it| matches!(it.mark, AclMark::Plain(_))) {
            let what = "a list of only `!` or `*` entries admits the jobs that pass them; in Maui \
                        it could shut out everybody";
            notes.changed(span, what);
        }
        Ok(Standing {
            name: name.as_str().into(),
            origin: span.line(),
            period,
            depth: self.depth.unwrap_or(Self::DEFAULT_DEPTH),
            hosts: self.hosts.iter().map(|(_, pattern)| pattern.clone()).collect(),
            features: self.features.clone(),
            task_count: self.task_count,
            task_step: self.task_step,
            partition: self.partition.clone(),
            rules: Arc::new(rules),
        })
    }

    fn period(&self, notes: &mut Notes) -> Result<Period, Diagnostic> {
        let some_days = self.days.iter().filter(|days| days.value != WeekdaySet::ALL);
        let daily = self.day.attributes().chain(some_days.map(|days| &days.attribute));
        let weekly = self.week.attributes();
        let needs =
            daily.map(|it| (it, Recurrence::Day)).chain(weekly.map(|it| (it, Recurrence::Week)));
        for (attribute, needed) in needs.filter(|(_, needed)| *needed != self.recurrence) {
            let message = format!("{} is ignored with PERIOD={}", attribute.text, self.recurrence);
            let instead = match self.recurrence {
                Recurrence::Day => "write STARTTIME and ENDTIME",
                Recurrence::Week => "write WSTARTTIME and WENDTIME",
                Recurrence::Infinity => "remove it",
            };
            let help = format!("set PERIOD={needed}, or {instead}");
            notes.problems.push(attribute.span.warning(message).help(help));
        }
        Ok(match self.recurrence {
            Recurrence::Day => {
                let (start, end) = self.day.within("day", Seconds::DAY, notes)?;
                let days = self.days.as_ref().map_or(WeekdaySet::ALL, |days| days.value);
                Period::Day { days, start, end }
            }
            Recurrence::Week => {
                let (start, end) = self.week.within("week", Seconds::WEEK, notes)?;
                Period::Week { start, end }
            }
            Recurrence::Infinity => Period::Infinity,
        })
    }
}
