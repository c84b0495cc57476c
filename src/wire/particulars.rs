//! What `lanai serve` tells Lanai's moms of a job beyond Torque's attributes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Timestamp};

/// It travels as JSON in one attribute of QueueJob.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Particulars {
    /// In the order of `exec_host`.
    pub shares: Vec<ShareOfHost>,
    pub gpus_per_task: Option<u64>,
    /// Of a job that was requeued. Output that is not older than this is its earlier runs'.
    pub submitted: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShareOfHost {
    pub tasks: u64,
    pub memory: Bytes,
    /// Those of all its GPUs, where the server's gres.conf names them.
    #[serde(default)]
    pub gpu_files: BTreeMap<u32, Vec<String>>,
}

impl Particulars {
    pub const ATTRIBUTE: &str = "lanai";
}
