//! What a job asks of the scheduler beside resources, with `-W x=` or its `-l` spellings.

use enumset::{EnumSet, EnumSetType};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    Bytes, Feature, HostName, NodeAllocation, NodeSets, PartitionName, QosName, ReservationName,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// All the GPUs that it asks for are to be of this type.
    pub gpu_type: Option<super::GpuType>,
    pub gpu_mode: Option<super::GpuMode>,
    pub flags: EnumSet<JobFlag>,
    pub qos: Option<QosName>,
    /// The one reservation that [`JobFlag::AdvRes`] confines the job to.
    pub reservation: Option<ReservationName>,
    /// The partitions, and the hosts in order of preference, that it keeps to; none for all.
    pub partitions: Vec<PartitionName>,
    pub hosts: Vec<HostName>,
    /// The hosts on which its start has failed lately.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shunned: Vec<HostName>,
    pub allocation: Option<NodeAllocation>,
    pub node_sets: Option<NodeSets>,
    /// The features that give a node the `PREF` of `PRIORITYF`.
    pub preferred: Vec<Feature>,
    /// The least and the most memory that the hosts of its first part may have.
    pub first_host_megabytes: Option<(u64, u64)>,
    pub arch: Option<SmolStr>,
    pub opsys: Option<SmolStr>,
    /// Virtual memory, which Maui calls swap.
    pub swap_per_task: Bytes,
    pub disk_per_task: Bytes,
}

/// From the job itself, from `JOBFLAGS` or from `QFLAGS`.
#[derive(Debug, Hash, EnumSetType, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[enumset(serialize_repr = "list")]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum JobFlag {
    /// Runs only inside a reservation that admits it.
    AdvRes,
    /// Is cancelled if it cannot start at once.
    NoQueue,
    Preemptee,
    Preemptor,
    /// Is a preemptee while it is over a soft limit.
    PreemptSpv,
    Restartable,
    /// Has its nodes to itself.
    DedicatedNode,
    /// May take nodes of several partitions.
    Span,
    /// Is never backfilled.
    NoBf,
    /// Gets a reservation beyond `RESERVATIONDEPTH`.
    ReserveAlways,
    NoReservation,
    /// Its host list is dropped.
    IgnHostList,
}
