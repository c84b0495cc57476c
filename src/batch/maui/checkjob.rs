//! One job: what it asks for, what it holds, and why it waits.

use std::collections::{BTreeMap, BTreeSet};

use enumset::EnumSet;
use serde::{Deserialize, Serialize};

use super::checknode::find_node;
use super::claim::Claim;
use super::{Asked, Progress, Question, Reason};
use crate::batch::resources::ResourceList;
use crate::batch::tasks::Tasks;
use crate::model::{
    AccountName, Allocation, Bytes, ConfigLine, ExitStatus, Feature, GpuMode, GpuUse, GresName,
    GresNeed, GroupName, Hold, HostName, Interval, Job, JobAttribute, JobFlag, JobId, JobState,
    Layout, NodeAccess, Options, Part, PartitionName, QosName, QueueName, ReservationName, Scope,
    ScopeSource, Seconds, StartManner, SystemPriority, Timestamp, Usage, UserName,
};
use crate::policy::{AdminLevel, Terms};
use crate::sched::{Level, NodeChance, Pass, Smaller, View, Wait, equivalents};
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckJob {
    /// In any spelling that qstat takes.
    pub job: String,
    /// The limits that keep a waiting job from being tried on the nodes; `None` for none.
    pub level: Option<Level>,
    /// The only node to try it on.
    pub node: Option<HostName>,
    /// Those whose access lists it is held against.
    pub reservations: Vec<ReservationName>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobReport {
    pub now: Timestamp,
    pub id: JobId,
    pub full_id: String,
    pub name: Option<String>,
    pub state: Progress,
    pub user: UserName,
    pub group: GroupName,
    pub account: Option<AccountName>,
    pub queue: QueueName,
    pub qos: QosName,

    pub walltime: Seconds,
    /// By `BFPREDICTRUNTIME`, while it waits.
    #[serde(default)]
    pub predicted_run_time: Option<Seconds>,
    pub parts: Vec<PartReport>,
    /// Whether `pmem` gave the memory, which Maui then also asks of each node.
    pub memory_is_per_task: bool,
    pub options: Options,
    /// Whether `nodes=N` means N hosts.
    pub exact_nodes: bool,
    pub gres: Vec<GresReport>,
    pub node_access: NodeAccess,
    pub flags: EnumSet<JobFlag>,
    /// The one reservation that `ADVRES` confines it to.
    pub confined_to: Option<ReservationName>,
    /// Those that it may use; `None` for all.
    pub partitions: Option<Vec<PartitionName>>,
    /// Those that have nodes.
    pub all_partitions: Vec<PartitionName>,
    pub holds: BTreeSet<Hold>,
    /// The options that were accepted but are not in force.
    pub ignored: Vec<String>,
    /// That of the array that it is a member of.
    pub array: Option<crate::model::MemberCount>,
    pub dependencies: Vec<(crate::model::Dependency, crate::model::Prospect)>,

    pub submitted: Timestamp,
    /// `None` while it is blocked.
    pub eligible_since: Option<Timestamp>,
    /// Whether its queue time stands at zero, by `JOBPRIOACCRUALPOLICY`.
    pub stands_still: bool,
    pub started: Option<Timestamp>,
    /// That of its first node, or the cluster's only one. Otherwise `ALL`.
    pub partition: PartitionName,
    pub ended: Option<Timestamp>,
    /// How much of its walltime it has used. Suspensions do not count.
    pub time_used: Seconds,
    pub exit_status: Option<ExitStatus>,
    /// Why the server held, requeued or ended the job.
    pub comment: Option<String>,
    pub start_count: u32,
    /// How often a job behind it has been backfilled.
    pub bypassed: u32,
    /// How it came to start.
    pub manner: Option<StartManner>,
    pub priority: i64,
    pub system_priority: Option<SystemPriority>,
    /// Its largest share of the cluster's cores or memory, in cores.
    pub core_equivalents: f64,

    /// What it holds, or held until it ended.
    pub allocation: Option<Allocation>,
    pub usage: Option<Usage>,
    pub gpu_mode: Option<GpuMode>,
    /// While it runs, for those of its GPUs of which the node has told.
    pub gpu_use: BTreeMap<HostName, BTreeMap<u32, GpuUse>>,
    pub reservation: Option<Claim>,
    pub reason: Option<Reason>,
    /// For a job that waits, where one can be foreseen.
    pub earliest_start: Option<Timestamp>,
    pub would_start_now: Smaller,
    /// Whether `reason` is a limit beyond the level that was asked for.
    pub limit_disregarded: bool,
    /// For a job that waits and is not blocked.
    pub chances: Option<Vec<NodeChance>>,
    /// To the reservations that were asked about.
    pub access: Vec<Access>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Access {
    pub reservation: ReservationName,
    pub granted: bool,
}

/// A number of identical tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartReport {
    pub tasks: u64,
    /// `None` where placement decides.
    pub nodes: Option<u64>,
    /// `None` if the job leaves that open.
    pub tasks_per_node: Option<u64>,
    /// The one node that the job named.
    pub node: Option<HostName>,
    pub cores_per_task: u64,
    pub memory_per_task: Bytes,
    pub features: Vec<Feature>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GresReport {
    #[serde(flatten)]
    pub need: GresNeed,
    /// The `GRESCFG` line that gave the scope.
    pub origin: Option<ConfigLine>,
    /// How many tasks or nodes the count applies to. `None` until placement decides.
    pub times: Option<u64>,
    pub total: Option<u64>,
}

impl Question for CheckJob {
    type Answer = JobReport;

    fn answer(self, asked: &Asked) -> Result<JobReport, Rejection> {
        let &Asked { view, caller, now } = asked;
        let view = &view.revealing(&self.job);
        let id = view.cluster.job_id(&self.job);
        // An array is shown by its next member.
        let members =
            id.filter(|id| id.is_array()).into_iter().flat_map(|id| view.cluster.members(id));
        let member = members.min_by_key(|job| (!job.is_queued(), job.running().is_none()));
        let dropped = || view.history.iter().find(|job| Some(job.id) == id);
        let job =
            view.cluster.find_job(&self.job).or(member).or_else(dropped).ok_or_else(|| {
                Code::UNKNOWN_JOB.because(format!("cannot locate job '{}'", self.job))
            })?;
        if !caller.owns(job) {
            let refusal = format!(
                "user {} is not authorized to check status of job '{}'",
                caller.user, job.id
            );
            asked.require(AdminLevel::Admin3, &refusal)?;
        }

        let pass = Pass::run(view, now);
        let is_eligible = pass.eligible.iter().any(|it| it.id == job.id);
        let terms = view.terms(job);
        let access = self.reservations.iter().map(|name| access(name, job, &terms, &pass));
        let access = access.collect::<Result<_, _>>()?;
        let node = self.node.as_ref().map(|name| find_node(name, view)).transpose()?;
        let wait = pass.explain(job);
        let limit_disregarded = matches!(&wait, Some(Wait::Limit(breach))
            if self.level != Some(Level::Soft) && self.level != Some(breach.level));
        let chances = (is_eligible || limit_disregarded).then(|| {
            let mut chances = pass.chances(job);
            chances.retain(|it| node.is_none_or(|only| it.node == view.inventory.host(only).name));
            chances
        });
        let (credentials, run) = (job.credentials.clone(), job.last_run());
        let outcome = match &job.state {
            JobState::Complete(outcome) => Some(outcome),
            _ => None,
        };
        let until = outcome.map_or(now, |outcome| outcome.ended);
        let mark = view.memory.marks.of(job.id);
        Ok(JobReport {
            now,
            id: job.id,
            full_id: view.cluster.full_id(job.id),
            name: job.description.get(JobAttribute::Name).map(Into::into),
            state: Progress::of(job, now),
            user: credentials.user,
            group: credentials.group,
            account: credentials.account,
            queue: credentials.class,
            qos: credentials.qos,
            walltime: job.request.walltime,
            predicted_run_time: view.predicted_run_time(job).filter(|_| job.is_queued()),
            parts: parts(job, view),
            memory_is_per_task: job.description.resource("pmem").is_some(),
            options: job.request.options.clone(),
            exact_nodes: view.policy.node_match.exact_node,
            gres: gres(job, view),
            node_access: view.access(job),
            flags: flags(job, &terms),
            confined_to: terms.reservation.clone(),
            partitions: partitions(job, &terms, view),
            all_partitions: view.inventory.partitions.to_vec(),
            holds: job.holds.clone(),
            ignored: job.description.ignored.iter().map(ToString::to_string).collect(),
            array: job.id.array().map(|array| view.cluster.member_count(array)),
            dependencies: (job.description.dependencies.iter())
                .map(|it| (it.clone(), view.cluster.prospect(it)))
                .collect(),
            submitted: job.submitted,
            eligible_since: (is_eligible || run.is_some()).then_some(job.eligible_since),
            stands_still: mark.stands_still,
            started: run.map(|run| run.started),
            partition: view.partition_of(job),
            ended: outcome.map(|outcome| outcome.ended),
            time_used: run.map_or(Seconds(0), |run| run.time_used(until)),
            exit_status: outcome.map(|outcome| outcome.exit_status),
            comment: job.comment.clone(),
            start_count: job.start_count,
            bypassed: run.map_or(mark.bypassed, |run| run.manner.bypassed),
            manner: run.map(|run| run.manner),
            priority: pass.ranking.priority(job),
            system_priority: job.system_priority,
            core_equivalents: equivalents(&job.request, &view.inventory),
            allocation: run.map(|run| run.allocation.clone()),
            usage: run.and_then(|run| run.usage),
            gpu_mode: job.request.options.gpu_mode,
            gpu_use: gpu_use(job, view),
            reservation: Claim::of_job(job, &pass),
            reason: wait.map(|wait| Reason::new(wait, &view.zone)),
            earliest_start: run
                .is_none()
                .then(|| pass.earliest_start(job).ok())
                .flatten()
                .filter(|_| outcome.is_none())
                .map(|(start, _)| start),
            would_start_now: pass.smaller_request(job),
            limit_disregarded,
            chances,
            access,
        })
    }
}

/// A status from before the start speaks of another job.
fn gpu_use(job: &Job, view: &View) -> BTreeMap<HostName, BTreeMap<u32, GpuUse>> {
    let Some(run) = job.running() else { return BTreeMap::new() };
    let hosts = run.allocation.hosts.iter().filter_map(|share| {
        let contact =
            view.node(&share.node)?.contact.as_ref().filter(|it| it.heard > run.started)?;
        let mut uses = contact.gpu_use.clone();
        uses.retain(|number, _| share.gpus.contains(*number));
        (!uses.is_empty()).then(|| (share.node.clone(), uses))
    });
    hosts.collect()
}

fn parts(job: &Job, view: &View) -> Vec<PartReport> {
    let tasks = Tasks::read(&ResourceList(job.description.resources.to_vec()), &view.inventory);
    let tasks = tasks.unwrap_or_default();
    let mut written = tasks.written_ppn();
    job.request.parts.iter().map(|it| part(it, written.next().flatten())).collect()
}

fn part(part: &Part, ppn: Option<u64>) -> PartReport {
    PartReport {
        tasks_per_node: match part.layout {
            Layout::Spread { tasks_each: each @ 2.., .. } => Some(each),
            _ => ppn,
        },
        tasks: part.layout.tasks(),
        nodes: nodes_of(part),
        node: match &part.layout {
            Layout::Named { host, .. } => Some(host.clone()),
            _ => None,
        },
        cores_per_task: part.cores_per_task,
        memory_per_task: part.memory_per_task,
        features: part.features.clone(),
    }
}

fn nodes_of(part: &Part) -> Option<u64> {
    part.layout.hosts().or((part.layout.tasks() == 1).then_some(1))
}

/// The job's own resources, then the GPUs of each part that asks for some.
fn gres(job: &Job, view: &View) -> Vec<GresReport> {
    let request = &job.request;
    let report = |need: GresNeed, times: Option<u64>| {
        let rule = view.policy.gres.get(&need.name).and_then(|rule| rule.scope.as_ref());
        // The line may have changed since the job was admitted.
        let rule =
            rule.filter(|it| (it.0, ScopeSource::Configured) == (need.scope, need.scope_from));
        let total = times.map(|times| times.saturating_mul(need.count));
        GresReport { origin: rule.map(|(_, line)| line.clone()), need, times, total }
    };
    let nodes = match job.last_run() {
        Some(run) => Some(run.allocation.hosts.len() as u64),
        None => request.parts.iter().all(|it| nodes_of(it).is_some()).then(|| request.hosts()),
    };
    let of_job = request.gres.iter().map(|need| match need.scope {
        Scope::Task => report(need.clone(), Some(request.tasks())),
        Scope::Node => report(need.clone(), nodes),
        Scope::Job => report(need.clone(), Some(1)),
    });
    let of_parts = request.parts.iter().filter(|part| part.gpus_per_host > 0).map(|part| {
        let (scope, scope_from) = (Scope::Node, ScopeSource::Written);
        let need = GresNeed { name: GresName::GPU, count: part.gpus_per_host, scope, scope_from };
        report(need, nodes_of(part))
    });
    of_job.chain(of_parts).collect()
}

fn flags(job: &Job, terms: &Terms) -> EnumSet<JobFlag> {
    if job.is_rerunnable() { terms.flags | JobFlag::Restartable } else { terms.flags }
}

fn partitions(job: &Job, terms: &Terms, view: &View) -> Option<Vec<PartitionName>> {
    let asked = &job.request.options.partitions;
    let usable = view.inventory.partitions.iter().filter(|name| {
        (asked.is_empty() || asked.contains(name))
            && terms.partitions.as_ref().is_none_or(|open| open.contains(*name))
    });
    (!asked.is_empty() || terms.partitions.is_some()).then(|| usable.cloned().collect())
}

/// As if the job started with the reservation, or now if that has begun.
fn access(
    name: &ReservationName,
    job: &Job,
    terms: &Terms,
    pass: &Pass,
) -> Result<Access, Rejection> {
    let found = pass.reservations.iter().find(|it| it.name == *name).ok_or_else(|| {
        Code::BAD_VALUE.because(format!("cannot locate reservation '{name}'; showres lists them"))
    })?;
    let wanted = Interval::starting(found.interval.start.max(pass.now), job.request.walltime);
    Ok(Access { reservation: name.clone(), granted: found.admits(job, terms, wanted).is_some() })
}
