//! The weights and caps of a job's priority.

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use crate::model::CredentialKind::{self, Account, Class, Group, Qos, User};
use crate::model::{ConfigLine, Seconds};

#[derive(Clone, Debug)]
pub struct PriorityPolicy {
    components: [Factor; Component::COUNT],
    terms: [Factor; Term::COUNT],
    /// `XFMINWCLIMIT`.
    pub least_walltime: Seconds,
    /// `ENABLENEGJOBPRIORITY`.
    pub allows_negative: bool,
    /// `REJECTNEGPRIOJOBS`, if it is on.
    pub rejects_negative: Option<ConfigLine>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Factor {
    pub weight: i64,
    /// An upper bound on the value, before it is weighted.
    pub cap: Option<i64>,
}

impl Factor {
    pub fn capped(self, value: f64) -> f64 {
        self.cap.map_or(value, |cap| value.min(cap as f64))
    }

    pub fn weigh(self, value: f64) -> f64 {
        self.weight as f64 * self.capped(value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumCount)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    Credentials,
    Fairshare,
    Service,
    Target,
    Resources,
    /// Counts only in the choice among running jobs to preempt.
    Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumCount)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    User,
    Group,
    Account,
    Qos,
    Class,
    UserShare,
    GroupShare,
    AccountShare,
    QosShare,
    ClassShare,
    QueueTime,
    Expansion,
    SoftViolation,
    Bypass,
    QueueTimeTarget,
    ExpansionTarget,
    Nodes,
    Cores,
    Memory,
    Swap,
    Disk,
    CoreSeconds,
    Equivalents,
    UserCores,
    UserJobs,
    Walltime,
    Gres,
    Consumed,
    Remaining,
    PercentConsumed,
    ExecutionTime,
}

/// The order in which Maui lists credentials.
pub const LISTED_KINDS: [CredentialKind; 5] = [User, Group, Account, Qos, Class];

impl Component {
    /// Those that make up the priority in the queue.
    pub const OF_QUEUE: [Self; 5] =
        [Self::Credentials, Self::Fairshare, Self::Service, Self::Target, Self::Resources];

    pub fn terms(self) -> &'static [Term] {
        use Term::*;
        match self {
            Self::Credentials => &[User, Group, Account, Qos, Class],
            Self::Fairshare => &[UserShare, GroupShare, AccountShare, QosShare, ClassShare],
            Self::Service => &[QueueTime, Expansion, SoftViolation, Bypass],
            Self::Target => &[QueueTimeTarget, ExpansionTarget],
            Self::Resources => &[
                Nodes,
                Cores,
                Memory,
                Swap,
                Disk,
                CoreSeconds,
                Equivalents,
                UserCores,
                UserJobs,
                Walltime,
                Gres,
            ],
            Self::Usage => &[Consumed, Remaining, PercentConsumed, ExecutionTime],
        }
    }
}

impl Default for PriorityPolicy {
    fn default() -> Self {
        let mut policy = Self {
            components: [Factor { weight: 1, cap: None }; Component::COUNT],
            terms: [Factor::default(); Term::COUNT],
            least_walltime: Seconds(120),
            allows_negative: false,
            rejects_negative: None,
        };
        policy.term_mut(Term::QueueTime).weight = 1;
        policy
    }
}

impl PriorityPolicy {
    pub fn component(&self, component: Component) -> Factor {
        self.components[component as usize]
    }

    pub fn term(&self, term: Term) -> Factor {
        self.terms[term as usize]
    }

    pub(super) fn component_mut(&mut self, component: Component) -> &mut Factor {
        &mut self.components[component as usize]
    }

    pub(super) fn term_mut(&mut self, term: Term) -> &mut Factor {
        &mut self.terms[term as usize]
    }
}
