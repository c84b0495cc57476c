//! A limit that a job would break.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Level;
use crate::model::{ConfigLine, Credential, CredentialKind, GresName, Seconds};
use crate::policy::{Measure, Reach};
use crate::sched::Resource;

/// Amounts are in the unit of the measure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    pub reach: Reach,
    pub measure: Measure,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<GresName>,
    /// The higher of the levels that it breaks.
    pub level: Level,
    pub soft: u64,
    pub hard: u64,
    pub used: u64,
    pub asked: u64,
    /// `None` for the whole system.
    pub holder: Option<Credential>,
    /// The second dimension.
    pub per: Option<Credential>,
    pub attribute: SmolStr,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Line(ConfigLine),
    Queue,
    Server,
}

impl Breach {
    fn limit(&self, level: Level) -> u64 {
        if level == Level::Soft { self.soft } else { self.hard }
    }

    fn quantity(&self, amount: u64) -> String {
        let counted = |noun| format!("{amount} {noun}{}", if amount == 1 { "" } else { "s" });
        match self.measure {
            Measure::Jobs => counted("job"),
            Measure::Cores => counted("core"),
            Measure::Nodes => counted("node"),
            Measure::CoreSeconds => counted("core-second"),
            Measure::Equivalents => counted("processor equivalent"),
            Measure::Walltime => format!("{} of walltime", Seconds(amount)),
            Measure::Memory => Resource::Memory.quantity(amount),
            Measure::Gres => format!("{amount} {}", self.resource.iter().format("")),
        }
    }

    /// `violates active HARD MAXJOB limit of 2 for user bob  (R: 1, U: 2)`, which scripts parse.
    pub fn in_maui_words(&self, level: Level) -> String {
        let reach = match self.reach {
            Reach::Running => "active",
            Reach::Idle => "idle",
            Reach::EachJob => "system",
        };
        let kind = |credential: &Credential| match credential.kind() {
            CredentialKind::Account => "acct".into(),
            kind => kind.to_string(),
        };
        let holder = self.holder.as_ref().map(|it| format!("{} {}", kind(it), it.name()));
        let (holder, per) =
            (holder.unwrap_or("par ALL".into()), self.per.iter().map(kind).join(""));
        let [limit, asked, used] =
            [self.limit(level), self.asked, self.used].map(|it| self.measure.in_maui_units(it));
        let name = self.measure.maui_name();
        let resource = self.resource.iter().map(|it| format!("[{it}]")).join("");
        format!(
            "violates {reach} {level} MAX{name}{resource} limit of {limit} for {holder} {per} (R: {asked}, U: {used})"
        )
    }
}

/// A user is in a group, and both are in a class; never the other way round.
fn breadth(credential: &Credential) -> u8 {
    match credential.kind() {
        CredentialKind::User => 0,
        CredentialKind::Group | CredentialKind::Account => 1,
        CredentialKind::Qos | CredentialKind::Class => 2,
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whose = match (&self.holder, &self.per) {
            (Some(holder), Some(per)) => {
                [per, holder].iter().sorted_by_key(|it| breadth(it)).join(" in ")
            }
            (Some(one), None) | (None, Some(one)) => one.to_string(),
            (None, None) => "the cluster".into(),
        };
        let cause = match &self.origin {
            Origin::Line(line) => format!("{}, {line}", self.attribute),
            Origin::Queue => format!("the queue's {}", self.attribute),
            Origin::Server => format!("the server's {}", self.attribute),
        };
        let [limit, asked, used] =
            [self.limit(self.level), self.asked, self.used].map(|it| self.quantity(it));
        let state = if self.reach == Reach::Idle { "waiting ahead of it" } else { "running" };
        let soft = if self.level == Level::Soft { "soft " } else { "" };
        if self.asked > self.limit(self.level) {
            write!(
                f,
                "it alone needs {asked}, and the {soft}limit for {whose} is {limit} ({cause})"
            )?;
        } else {
            write!(f, "{whose} has {used} {state}")?;
            if self.measure != Measure::Jobs {
                write!(f, ", it needs {asked}")?;
            }
            write!(f, ", and the {soft}limit is {limit} ({cause})")?;
        }
        f.write_str(if self.level == Level::Soft { "; only backfill can start it" } else { "" })
    }
}
