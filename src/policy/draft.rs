//! A policy while its lines are read. Lines with one index merge, so much is settled at the end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::WeekdaySet;

use super::reader::Notes;
use super::table::Outcome;
use super::{GresRule, HostPattern, NodeSettings, Period, Policy, ReservedTask, Standing};
use crate::model::{Acl, AclEntry, AclMark, Feature, GresName, HostName, Seconds};
use crate::syntax::values::{self, MAX_NODES, Word};
use crate::syntax::{Diagnostic, Span};

#[derive(Default)]
pub struct Draft {
    pub policy: Policy,
    /// `SCHEDCFG SERVER`.
    pub scheduler_host: Option<HostName>,
    /// Each distinct index of NODECFG that names nodes, and where it is first written.
    pub node_places: BTreeMap<String, Word>,
    /// Where a resource is declared, by its name and line.
    pub gres_places: HashMap<(GresName, String), Span>,
    /// The first GRESCFG of each resource.
    pub rule_places: BTreeMap<GresName, Span>,
    pub standing: Vec<StandingDraft>,
    pub credentials: super::table::CredentialDraft,
    standing_by_name: HashMap<String, usize>,
}

/// What the index of NODECFG stands for.
pub enum NodeIndex {
    Default,
    Global,
    Hosts(Vec<HostName>),
}

impl NodeIndex {
    pub fn read(index: &Word) -> Result<Self, Diagnostic> {
        Ok(match index.text.to_uppercase().as_str() {
            "DEFAULT" => Self::Default,
            "GLOBAL" => Self::Global,
            _ => Self::Hosts(values::host_range(index)?),
        })
    }
}

pub fn gres_name(word: &Word) -> Result<GresName, Diagnostic> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if word.text.chars().all(fits) && word.text.contains(char::is_alphabetic) {
        return Ok(word.text.as_str().into());
    }
    let help = "a name has letters, digits and _ - .; a count follows a colon, as in gpu:2";
    Err(word.is_not("the name of a resource").help(help))
}

impl Draft {
    pub fn open_nodes(&mut self, index: &Word) -> Outcome {
        if let NodeIndex::Hosts(hosts) = NodeIndex::read(index)? {
            let nodes = &self.policy.nodes;
            let new = hosts.iter().filter(|host| nodes.find(host).is_none()).count();
            if nodes.len() + new > MAX_NODES {
                let error = index.span.error(format!("NODECFG names more than {MAX_NODES} nodes"));
                return Err(error.help("narrow the ranges, or write NODECFG[DEFAULT]"));
            }
            self.node_places.entry(index.text.clone()).or_insert_with(|| index.clone());
            self.change_nodes(NodeIndex::Hosts(hosts), |_| {});
        }
        Ok(())
    }

    pub fn change_nodes(&mut self, index: NodeIndex, change: impl Fn(&mut NodeSettings)) {
        match index {
            NodeIndex::Global => {}
            NodeIndex::Default => change(&mut self.policy.default_node),
            NodeIndex::Hosts(hosts) => {
                for host in hosts {
                    change(self.policy.nodes.entry(host, NodeSettings::default));
                }
            }
        }
    }

    pub fn open_gres(&mut self, index: &Word) -> Outcome {
        self.rule_places.entry(gres_name(index)?).or_insert_with(|| index.span.clone());
        Ok(())
    }

    pub fn gres_rule(&mut self, index: &Word) -> &mut GresRule {
        self.policy.gres.entry(index.text.as_str().into()).or_default()
    }

    pub fn open_standing(&mut self, index: &Word) -> Outcome {
        values::name::<&str>(index, "a reservation's name")?;
        self.standing(index);
        Ok(())
    }

    pub fn standing(&mut self, name: &Word) -> &mut StandingDraft {
        let at = *self.standing_by_name.entry(name.text.clone()).or_insert_with(|| {
            self.standing.push(StandingDraft::new(name.clone()));
            self.standing.len() - 1
        });
        &mut self.standing[at]
    }

    /// Settles what depends on several lines. The drafts of reservations that are left out go too.
    pub fn finish(&mut self, notes: &mut Notes) {
        let policy = &mut self.policy;
        self.credentials.finish(&mut policy.credentials, notes);
        policy.server_host = policy.server_host.take().or(self.scheduler_host.take());
        self.standing.retain(|draft| match draft.finish(notes) {
            Ok(standing) => {
                policy.standing.push(standing);
                true
            }
            Err(problem) => {
                notes.problems.push(problem);
                false
            }
        });
    }
}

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
    pub task: ReservedTask,
    pub acl: Vec<AclEntry>,
    /// Where MAXTIME is in `acl`.
    pub max_time_at: Option<usize>,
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

    fn new(name: Word) -> Self {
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
            task: ReservedTask::default(),
            acl: Vec::new(),
            max_time_at: None,
        }
    }

    fn finish(&self, notes: &mut Notes) -> Result<Standing, Diagnostic> {
        let Word { text: name, span } = &self.name;
        let left_out = |why: &str| span.warning(format!("SRCFG[{name}] is left out: {why}"));
        if self.spoilt {
            return Err(left_out("one of its lines has an error").help("correct that line"));
        }
        if self.hosts.is_empty() && self.features.is_empty() && self.task_count.is_none() {
            let help = "give it HOSTLIST, NODEFEATURES or TASKCOUNT";
            return Err(left_out("it reserves nothing").help(help));
        }
        if self.task == (ReservedTask { cores: Some(0), ..ReservedTask::default() }) {
            let help = "give its RESOURCES some PROCS, MEM or GRES";
            return Err(left_out("it reserves nothing").help(help));
        }
        let period = self.period(notes)?;
        if !self.acl.is_empty() && !self.acl.iter().any(|it| matches!(it.mark, AclMark::Plain(_))) {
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
            task: self.task.clone(),
            acl: Arc::new(Acl(self.acl.clone())),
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
