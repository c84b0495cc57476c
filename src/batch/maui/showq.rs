//! The jobs that run, wait their turn, or are blocked.

use enumset::EnumSet;
use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize, Serializer};

use super::showgres::{GpuTotals, JobGpus};
use super::{Asked, Progress, Question, Reason, check_partition};
use crate::model::{
    GroupName, HostName, Job, JobFlag, JobId, PartitionName, QosName, QueueName, Seconds,
    StartManner, Timestamp, Usage, UserName,
};
use crate::policy::{AdminLevel, ShownUnit};
use crate::sched::{Pass, Slot, View, Wait};
use crate::wire::Rejection;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListJobs {
    pub only: Option<Section>,
    pub user: Option<UserName>,
    pub partition: Option<String>,
    /// Whether eligible jobs get their reasons too, and not only blocked ones.
    pub explain: bool,
    /// Leaves out all reasons, details and GPUs, which the plain listing does not show.
    #[serde(default)]
    pub is_brief: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Running,
    Eligible,
    Blocked,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobList {
    pub now: Timestamp,
    pub shown_unit: ShownUnit,
    pub cores: Occupancy,
    pub nodes: Occupancy,
    pub gpus: GpuTotals,
    /// In the order of their ends, with suspended jobs last.
    pub running: Rows,
    /// In order of priority.
    pub eligible: Rows,
    pub blocked: Rows,
    /// Arrays, each with the number of its waiting members that are not listed.
    pub unlisted: Vec<(JobId, u64)>,
}

/// Brief rows travel without the names of their fields, which would be most of a long listing.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct Rows {
    pub jobs: Vec<ListedJob>,
    #[serde(skip)]
    are_brief: bool,
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.are_brief {
            return self.jobs.serialize(serializer);
        }
        // A derived reader takes a list as the fields in their order.
        serializer.collect_seq(self.jobs.iter().map(|job| {
            let ListedJob { id, user, state, cores, gpus, walltime, submitted, .. } = job;
            let ListedJob { started, deadline, reason, details, .. } = job;
            (id, user, state, cores, gpus, walltime, submitted, started, deadline, reason, details)
        }))
    }
}

/// Over the whole cluster or partition, whichever jobs are listed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Occupancy {
    pub up: u64,
    pub in_use: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedJob {
    pub id: JobId,
    pub user: UserName,
    pub state: Progress,
    pub cores: u64,
    pub gpus: Option<Box<JobGpus>>,
    pub walltime: Seconds,
    pub submitted: Timestamp,
    pub started: Option<Timestamp>,
    /// When its walltime runs out.
    pub deadline: Option<Timestamp>,
    pub reason: Option<Box<Reason>>,
    /// For the job's owner and for administrators.
    pub details: Option<Box<Details>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Details {
    pub group: GroupName,
    pub queue: QueueName,
    pub qos: QosName,
    pub priority: i64,
    pub eligible_since: Timestamp,
    pub reserved_start: Option<Timestamp>,
    pub flags: EnumSet<JobFlag>,
    /// How it came to start.
    pub manner: Option<StartManner>,
    pub partition: PartitionName,
    /// How many it runs on.
    pub nodes: Option<u64>,
    pub first_node: Option<HostName>,
    pub usage: Option<Usage>,
}

impl Question for ListJobs {
    type Answer = JobList;

    fn answer(self, asked: &Asked) -> Result<JobList, Rejection> {
        let &Asked { view, caller, now } = asked;
        if matches!(self.only, Some(Section::Running | Section::Eligible)) {
            asked.require(AdminLevel::Admin3, "not authorized to run this command")?;
        }
        let partition = check_partition(self.partition.as_deref(), view)?;

        let pass = (!self.is_brief).then(|| Pass::run(view, now));
        let pass = pass.as_ref();
        let ranked = pass.map_or_else(|| Pass::eligible_jobs(view, now), |it| it.eligible.clone());
        let is_admin = caller.is_admin(AdminLevel::Admin3, view);
        let listed = |job: &Job, wait: Option<Wait>| ListedJob {
            id: job.id,
            user: job.credentials.user.clone(),
            state: Progress::of(job, now),
            cores: job.request.cores(),
            gpus: pass.and_then(|_| JobGpus::of(job, view)).map(Box::new),
            walltime: job.request.walltime,
            submitted: job.submitted,
            started: job.running().map(|run| run.started),
            deadline: job.running().map(|run| job.deadline(run, now)),
            reason: wait.map(|wait| Reason::new(wait, &view.zone).into()),
            details: (pass.filter(|_| is_admin || caller.owns(job)))
                .map(|pass| details(job, pass).into()),
        };

        let running = (view.cluster.running())
            .filter(|(job, _)| self.wants(Section::Running, job) && view.job_is_in(job, partition))
            .sorted_by_cached_key(|(job, run)| (run.suspended.is_some(), job.deadline(run, now)))
            .map(|(job, _)| listed(job, None));
        let mut explain = pass.filter(|_| self.explain).map(Pass::explainer);
        let eligible = (ranked.iter())
            .filter(|job| self.wants(Section::Eligible, job) && view.job_is_in(job, partition))
            .map(|job| listed(job, explain.as_mut().and_then(|explain| explain(job))));
        let in_the_pass: HashSet<_> = ranked.iter().map(|job| job.id).collect();
        let blocked = (view.cluster.jobs.unended().values())
            .filter(|job| !in_the_pass.contains(&job.id))
            .filter(|job| job.running().is_none())
            .filter(|job| self.wants(Section::Blocked, job) && view.job_is_in(job, partition))
            .map(|job| listed(job, pass.and_then(|pass| pass.explain(job))));

        let (cores, nodes) = occupancy(view, partition);
        let rows = |jobs| Rows { jobs, are_brief: self.is_brief };
        Ok(JobList {
            now,
            shown_unit: view.policy.operation.shown_unit,
            cores,
            nodes,
            gpus: pass.map(|pass| GpuTotals::within(pass, partition)).unwrap_or_default(),
            running: rows(running.collect()),
            eligible: rows(eligible.collect()),
            blocked: rows(blocked.collect()),
            unlisted: (view.cluster.arrays.values())
                .filter(|array| {
                    !array.dormant.is_empty() && self.wants(Section::Blocked, &array.job)
                })
                .map(|array| (array.job.id, array.dormant_count()))
                .collect(),
        })
    }
}

impl ListJobs {
    fn wants(&self, section: Section, job: &Job) -> bool {
        self.only.is_none_or(|only| only == section)
            && self.user.as_ref().is_none_or(|user| *user == job.credentials.user)
    }
}

fn details(job: &Job, pass: &Pass) -> Details {
    Details {
        group: job.credentials.group.clone(),
        queue: job.credentials.class.clone(),
        qos: job.credentials.qos.clone(),
        priority: pass.ranking.priority(job),
        eligible_since: job.eligible_since,
        reserved_start: pass.plan_of(job.id).map(|plan| plan.interval.start),
        flags: pass.flags(job),
        manner: job.running().map(|run| run.manner),
        partition: pass.view.partition_of(job),
        nodes: job.running().map(|run| run.allocation.hosts.len() as u64),
        first_node: job.running().and_then(|run| run.allocation.first_host()).cloned(),
        usage: job.running().and_then(|run| run.usage),
    }
}

/// Of cores and of nodes. An offline node counts as up until its last job has ended.
pub(super) fn occupancy(view: &View, partition: Option<&PartitionName>) -> (Occupancy, Occupancy) {
    let mut held = vec![0; view.cluster.nodes.len()];
    let working = view.cluster.running().filter(|(_, run)| run.suspended.is_none());
    for share in working.flat_map(|(_, run)| &run.allocation.hosts) {
        if let Some(host) = view.inventory.find(&share.node) {
            held[host.0] += share.cores.count();
        }
    }
    let (mut cores, mut nodes) = <(Occupancy, Occupancy)>::default();
    for ((node, held), (index, host)) in
        view.cluster.nodes.iter().zip(held).zip(view.inventory.hosts())
    {
        if !node.is_down() && (!node.offline || held > 0) && view.host_is_in(index, partition) {
            let all = host.capacity.get(Slot::CORES);
            cores.up += all;
            cores.in_use += held.min(all);
            nodes.up += 1;
            nodes.in_use += u64::from(held > 0);
        }
    }
    (cores, nodes)
}
