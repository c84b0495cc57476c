//! The server itself, for `diagnose -S` and `-R`.

use serde::{Deserialize, Serialize};

use super::{Asked, Question};
use crate::model::{HostName, Seconds, Timestamp};
use crate::policy::{AdminLevel, Mode};
use crate::wire::Rejection;

#[derive(Debug, Serialize, Deserialize)]
pub struct DescribeSystem;

#[derive(Debug, Serialize, Deserialize)]
pub struct System {
    /// `SERVERNAME`, or else the host.
    pub name: String,
    pub host: HostName,
    /// The index of the first `RMCFG` or `RMTYPE`.
    pub resource_manager: String,
    pub version: String,
    pub started: Timestamp,
    pub uptime: Seconds,
    pub mode: Mode,
    pub scheduling: bool,
    pub passes: u64,
    pub queues: usize,
    pub nodes: usize,
    pub nodes_reporting: usize,
    /// Without those that have ended.
    pub jobs: usize,
    pub running_jobs: usize,
}

impl Question for DescribeSystem {
    type Answer = System;

    fn answer(self, &Asked { view, caller, now }: &Asked) -> Result<System, Rejection> {
        caller.require_admin(AdminLevel::Admin3, view)?;
        let (cluster, policy) = (&view.cluster, &view.policy);
        let managers = policy.lines.iter().filter(|it| it.name.is("RMCFG") || it.name.is("RMTYPE"));
        let manager = managers.filter_map(|line| line.index.as_ref()).next();
        let live = cluster.jobs.unended().values();
        Ok(System {
            name: policy.operation.name.clone().unwrap_or_else(|| cluster.server.to_string()),
            host: cluster.server.clone(),
            resource_manager: manager.map_or("base".into(), |index| index.text.clone()),
            version: env!("CARGO_PKG_VERSION").into(),
            started: view.since,
            uptime: now.since(view.since),
            mode: policy.operation.mode(),
            scheduling: view.is_scheduling(),
            passes: view.memory.passes,
            queues: cluster.queues.len(),
            nodes: cluster.nodes.len(),
            nodes_reporting: cluster.nodes.iter().filter(|node| node.contact.is_some()).count(),
            jobs: live.count(),
            running_jobs: cluster.running().count(),
        })
    }
}
