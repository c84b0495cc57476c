//! What `-W depend=` asks for, and whether it has come about.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Cluster, Ending, JobId};

/// What a job may come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Milestone {
    Start,
    Success,
    Failure,
    End,
}

/// `Id` is text until the server has looked the job up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dependency<Id = JobId> {
    After(Milestone, Id),
    /// The other job gets the matching `After`.
    Before(Milestone, Id),
    /// With how many members must come so far; `None` for all.
    AfterMembers(Milestone, Id, Option<u32>),
    /// The job runs only if it starts before so many have.
    BeforeMembers(Milestone, Id, Option<u32>),
    /// So many jobs have yet to name this one in a `Before`.
    On(u32),
    SyncCount {
        count: u32,
        joined: Vec<JobId>,
    },
    SyncWith(Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Prospect {
    Met,
    Pending,
    Lost,
}

impl Milestone {
    pub const ALL: [Self; 4] = [Self::Start, Self::Success, Self::Failure, Self::End];

    /// What follows `after` or `before`.
    pub fn suffix(self, of_array: bool) -> String {
        let word = match self {
            Self::Start if of_array => "start",
            Self::Start => "",
            Self::Success => "ok",
            Self::Failure => "notok",
            Self::End => "any",
        };
        format!("{word}{}", if of_array { "array" } else { "" })
    }

    fn is_reached_by(self, ending: Ending) -> bool {
        match self {
            Self::Start => ending != Ending::Unstarted,
            Self::Success => ending == Ending::Succeeded,
            Self::Failure => ending != Ending::Succeeded,
            Self::End => true,
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Success => "end with status 0",
            Self::Failure => "fail",
            Self::End => "end",
        }
    }
}

impl Dependency {
    /// Torque's word.
    pub fn kind(&self) -> String {
        match self {
            Self::After(milestone, _) => format!("after{}", milestone.suffix(false)),
            Self::Before(milestone, _) => format!("before{}", milestone.suffix(false)),
            Self::AfterMembers(milestone, ..) => format!("after{}", milestone.suffix(true)),
            Self::BeforeMembers(milestone, ..) => format!("before{}", milestone.suffix(true)),
            Self::On(_) => "on".into(),
            Self::SyncCount { .. } => "synccount".into(),
            Self::SyncWith(_) => "syncwith".into(),
        }
    }

    /// What follows the kind, without a server's name.
    pub fn argument(&self) -> String {
        match self {
            Self::AfterMembers(_, id, Some(count)) | Self::BeforeMembers(_, id, Some(count)) => {
                format!("{id}[{count}]")
            }
            Self::After(_, id)
            | Self::Before(_, id)
            | Self::AfterMembers(_, id, None)
            | Self::BeforeMembers(_, id, None)
            | Self::SyncWith(id) => id.to_string(),
            Self::On(count) | Self::SyncCount { count, .. } => count.to_string(),
        }
    }

    /// The job or array whose fate decides it.
    pub fn subject(&self) -> Option<JobId> {
        match self {
            Self::After(_, id)
            | Self::AfterMembers(_, id, _)
            | Self::BeforeMembers(_, id, _)
            | Self::SyncWith(id) => Some(*id),
            Self::Before(..) | Self::On(_) | Self::SyncCount { .. } => None,
        }
    }

    /// What a job waits for while this is pending.
    pub fn awaited(&self) -> String {
        let jobs =
            |count| if count == 1 { "1 more job".into() } else { format!("{count} more jobs") };
        match self {
            Self::After(milestone, id) | Self::Before(milestone, id) => {
                format!("job {id} to {}", milestone.verb())
            }
            Self::AfterMembers(milestone, id, count)
            | Self::BeforeMembers(milestone, id, count) => {
                let count = count.map_or("all".into(), |count| format!("{count} of the"));
                format!("{count} members of array {id} to {}", milestone.verb())
            }
            Self::On(count) => {
                format!("{} to name it in a before dependency", jobs(*count as usize))
            }
            Self::SyncCount { count, joined } => {
                let missing = (*count as usize).saturating_sub(joined.len());
                format!("{} to name it in syncwith", jobs(missing))
            }
            Self::SyncWith(id) => format!("the rest of the set of job {id} to be submitted"),
        }
    }
}

/// `afterok:12`.
impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind(), self.argument())
    }
}

impl Cluster {
    pub fn ending(&self, id: JobId) -> Option<Ending> {
        self.jobs.get(&id).map_or_else(|| self.endings.get(id), |job| Ending::of(job))
    }

    /// Whether `id` is a job, an array or a member, or was one whose ending is still kept.
    pub fn knows(&self, id: JobId) -> bool {
        if id.is_array() {
            return self.arrays.contains_key(&id) || self.endings.pages_of(id).next().is_some();
        }
        self.jobs.contains_key(&id) || self.pattern_of(id).is_some() || self.ending(id).is_some()
    }

    pub fn prospect(&self, dependency: &Dependency) -> Prospect {
        let judged = |is_met, is_possible| match (is_met, is_possible) {
            (true, _) => Prospect::Met,
            (_, true) => Prospect::Pending,
            _ => Prospect::Lost,
        };
        match *dependency {
            Dependency::After(milestone, id) => match self.ending(id) {
                Some(ending) => judged(milestone.is_reached_by(ending), false),
                None => {
                    let runs = self.jobs.get(&id).is_some_and(|job| job.is_on_its_node());
                    judged(milestone == Milestone::Start && runs, self.knows(id))
                }
            },
            Dependency::Before(..) => Prospect::Met,
            Dependency::AfterMembers(milestone, array, count) => {
                let (needed, reached, open) = self.progress(array, milestone, count);
                judged(reached >= needed, reached + open >= needed)
            }
            Dependency::BeforeMembers(milestone, array, count) => {
                let (needed, reached, _) = self.progress(array, milestone, count);
                judged(reached < needed, false)
            }
            Dependency::On(count) => judged(count == 0, true),
            Dependency::SyncCount { count, ref joined } => {
                judged(joined.len() >= count as usize, true)
            }
            Dependency::SyncWith(id) => {
                let Some(first) = self.jobs.get(&id).filter(|job| Ending::of(job).is_none()) else {
                    return self.prospect(&Dependency::After(Milestone::Start, id));
                };
                let mut sets = first.description.dependencies.iter();
                let set = sets.find(|it| matches!(it, Dependency::SyncCount { .. }));
                set.map_or(Prospect::Met, |set| self.prospect(set))
            }
        }
    }

    /// How many members must reach `milestone`, how many have, and how many still may.
    fn progress(&self, array: JobId, milestone: Milestone, count: Option<u32>) -> (u64, u64, u64) {
        let members = self.member_count(array);
        let live = members.waiting + members.running;
        let (reached, open) = match milestone {
            Milestone::Start => {
                (members.running + members.succeeded + members.failed, members.waiting)
            }
            Milestone::Success => (members.succeeded, live),
            Milestone::Failure => (members.failed + members.unstarted, live),
            Milestone::End => (members.ended(), live),
        };
        (count.map_or(members.all(), u64::from), reached, open)
    }
}
