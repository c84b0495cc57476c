//! Why a job has not started.

use std::fmt::Display;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::reservation::during;
use super::{Confinement, Shortage};
use crate::model::{
    ConfigLine, Hold, HostName, Interval, JobId, QueueName, ReservationName, ReservationOrigin,
    Timestamp, Zone,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case", tag = "kind")]
#[strum(serialize_all = "snake_case")]
pub enum Wait {
    Arriving,
    Held {
        holds: Vec<Hold>,
        cause: Option<String>,
        #[serde(default)]
        released_by: Releaser,
    },
    /// The first that is pending, and how many `more` are.
    Dependency {
        dependency: crate::model::Dependency,
        more: usize,
    },
    StartTime {
        at: Timestamp,
    },
    SlotLimit {
        array: JobId,
        limit: u32,
    },
    Routing {
        queue: QueueName,
        cause: Option<String>,
    },
    Retry {
        at: Timestamp,
        cause: Option<String>,
    },
    QueueStopped {
        queue: QueueName,
    },
    /// With what it has used and what the job asks for, `credential` would pass its cap.
    FairshareCap {
        credential: crate::model::Credential,
        used: u64,
        asked: u64,
        allowed: u64,
        origin: ConfigLine,
    },
    NegativePriority {
        priority: i64,
        origin: ConfigLine,
    },
    Limit(Box<super::Breach>),
    /// No `QLIST` of its credentials has the QOS that it asked for.
    QosClosed {
        qos: crate::model::QosName,
        permitted: Vec<crate::model::QosName>,
        origins: Vec<ConfigLine>,
    },
    SchedulingOff,
    /// The server that Lanai is attached to does not answer.
    ServerAway,
    /// That server has taken a job which Lanai's would have refused.
    Refused {
        cause: String,
    },
    /// Nothing is in its way.
    Starting,
    /// It no longer fits even the empty cluster.
    Impossible {
        shortage: Shortage,
    },
    NodesUnusable {
        nodes: Vec<HostName>,
    },
    /// It fits only with GPUs that have failed or are offline.
    GpusWithheld {
        gpus: Vec<WithheldGpu>,
    },
    /// Running jobs hold what it needs; `holders` come in the order of their ends.
    Busy {
        shortage: Shortage,
        holders: Vec<JobId>,
        /// Those that it could use.
        #[serde(default)]
        withheld: Box<[WithheldGpu]>,
    },
    Reserved {
        shortage: Shortage,
        reservation: ReservationName,
        origin: Box<ReservationOrigin>,
        interval: Interval,
        /// The further reservations that are in its way.
        #[serde(default)]
        others: Box<[ReservationName]>,
        #[serde(default)]
        withheld: Box<[WithheldGpu]>,
    },
    /// It runs only inside a reservation.
    Confined(Confinement),
    /// It would delay a job of higher priority.
    Behind {
        job: JobId,
        start: Timestamp,
    },
    /// It has room, but may not pass the job at the head of the queue.
    InLine {
        behind: JobId,
        rule: NoBackfill,
    },
    Preempting {
        victims: Vec<JobId>,
    },
    /// A node has room, and does not take the job.
    Node {
        node: HostName,
        objection: super::Objection,
    },
    Barred {
        bar: super::Bar,
    },
    /// The free nodes have stock moms that would misread its GPU numbers.
    MomsDisagree,
    /// The free nodes open only the GPUs that pbs_server picks, and those would not do.
    ServerPicksGpus,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoBackfill {
    Off { origin: Option<ConfigLine> },
    Flagged,
    Chunking,
    TooDeep,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WithheldGpu {
    pub node: HostName,
    pub number: u32,
    pub reason: String,
}

impl Display for WithheldGpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-gpu/{} ({})", self.node, self.number, self.reason)
    }
}

/// The command that ends a hold. An attached scheduler's holds are unknown to Torque.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Releaser {
    #[default]
    Qrls,
    Releasehold,
}

impl Wait {
    /// Whether it is a limit on what a credential runs or queues.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::Limit(_))
    }

    /// One plain line.
    pub fn describe(&self, zone: &Zone) -> String {
        let because = |cause: &Option<String>| cause.iter().map(|it| format!(": {it}")).join("");
        let besides = |gpus: &[WithheldGpu]| match gpus {
            [] => String::new(),
            _ => format!("; withheld: {}", some_of(gpus)),
        };
        match self {
            Self::Arriving => "its script is still arriving".into(),
            Self::Held { holds, .. } if holds.contains(&Hold::Server) => {
                "pbs_server keeps it back, by a hold, a dependency or a start time".into()
            }
            Self::Held { holds, cause, released_by } => {
                let holds = holds.iter().join(" and ");
                format!("it has a {holds} hold, which {released_by} releases{}", because(cause))
            }
            Self::Dependency { dependency, more } => {
                let more = if *more > 0 { format!(", and for {more} more") } else { String::new() };
                format!("it needs {} (depend={dependency}){more}", dependency.awaited())
            }
            Self::StartTime { at } => {
                format!("it is not to start before {} (-a)", zone.format(*at))
            }
            Self::SlotLimit { array, limit } => {
                format!("array {array} runs at most {limit} at once (qalter -t %N changes that)")
            }
            Self::Routing { queue, cause } => {
                format!("it is in routing queue {queue}{}", because(cause))
            }
            Self::Retry { at, cause } => {
                format!("it is tried again at {}{}", zone.format(*at), because(cause))
            }
            Self::QueueStopped { queue } => format!("queue {queue} is stopped (started = False)"),
            Self::FairshareCap { credential, used, asked, allowed, origin } => format!(
                "it would take {credential} past its fairshare cap ({origin}): {used} \
                 processor-seconds used and {asked} asked for, where {allowed} are allowed"
            ),
            Self::NegativePriority { priority, origin } => {
                format!("its priority is {priority}, and REJECTNEGPRIOJOBS is on ({origin})")
            }
            Self::Limit(breach) => breach.to_string(),
            Self::QosClosed { qos, permitted, origins } => format!(
                "it may not use QOS {qos}, only {} ({}); setqos can change that",
                permitted.iter().join(", "),
                if origins.is_empty() {
                    "no QLIST is for it".into()
                } else {
                    origins.iter().join(", ")
                }
            ),
            Self::SchedulingOff => {
                "scheduling is paused (schedctl -s, or the server's scheduling = False)".into()
            }
            Self::ServerAway => "pbs_server does not answer".into(),
            Self::Refused { cause } => format!("it is held, since it can never run: {cause}"),
            Self::Starting => "nothing is in its way, and it is about to start".into(),
            Self::Impossible { shortage } => format!("it {}", shortage.for_ever()),
            Self::NodesUnusable { nodes } => {
                format!(
                    "it needs nodes that are down, offline or running unknown jobs: {}",
                    some_of(nodes)
                )
            }
            Self::GpusWithheld { gpus } => {
                format!("it needs GPUs that are withheld: {}", some_of(gpus))
            }
            Self::Busy { shortage, holders, withheld } => {
                let jobs = if holders.len() == 1 { "job" } else { "jobs" };
                let (holders, withheld) = (some_of(holders), besides(withheld));
                format!("it {}; in use by {jobs} {holders}{withheld}", shortage.for_now())
            }
            Self::Reserved { shortage, reservation, origin, interval, others, withheld } => {
                let (origin, when) = (origin.describe(zone), during(origin, *interval, zone));
                let others = match others.len() {
                    0 => String::new(),
                    _ => format!(", together with {}", some_of(others)),
                };
                format!(
                    "it {}; reservation {reservation} ({origin}) keeps the rest for others{when}{others}{}",
                    shortage.for_now(),
                    besides(withheld)
                )
            }
            Self::Confined(confinement) => confinement.describe(zone),
            Self::Behind { job, start } => format!(
                "it would delay job {job}, which has higher priority and starts at {}",
                zone.format(*start)
            ),
            Self::InLine { behind, rule } => {
                let rule = match rule {
                    NoBackfill::Off { origin } => {
                        format!(
                            "BACKFILLPOLICY is NONE{}",
                            origin.iter().map(|it| format!(" ({it})")).join("")
                        )
                    }
                    NoBackfill::Flagged => "its QOS has NOBF".into(),
                    NoBackfill::Chunking => {
                        "free cores are being saved for a large job (BFCHUNKSIZE)".into()
                    }
                    NoBackfill::TooDeep => "it lies beyond BACKFILLDEPTH".into(),
                };
                format!("it would fit, but may not pass job {behind}: {rule}")
            }
            Self::Preempting { victims } => {
                format!("it starts once it has preempted {}", some_of(victims))
            }
            Self::Node { node, objection } => format!("node {node} {objection}"),
            Self::Barred { bar } => bar.to_string(),
            Self::ServerPicksGpus => "pbs_server would give it a free GPU of another type, or a \
                 withheld one, and its moms open no other"
                .into(),
            Self::MomsDisagree => {
                "the stock moms of the free nodes would misread its GPU numbers".into()
            }
        }
    }
}

fn some_of(items: &[impl Display]) -> String {
    const SHOWN: usize = 6;
    let shown = items.iter().take(SHOWN).join(", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
