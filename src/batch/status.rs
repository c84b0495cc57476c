//! Jobs, queues, nodes and the server as the attributes that Torque's commands print.

use std::sync::Arc;

use bstr::BString;
use itertools::Itertools;

use super::access::{Caller, refused};
use super::holds;
use super::launch::with_index;
use super::manage::unknown_node;
use crate::model::{
    Hold, HostShare, Job, JobAttribute, JobKind, JobState, Node, Phase, Queue, Run, Settings,
    Timestamp,
};
use crate::sched::{HostIndex, Slot, View};
use crate::wire::{Attribute, Code, Object, ObjectKind, Rejection, TORQUE_VERSION, hosts};

/// Torque's letter for the job's state.
pub fn state_letter(job: &Job) -> char {
    Phase::of(job).letter()
}

/// The jobs that a status request names: one, those of a queue, or all that the caller may see.
pub fn jobs_named<'a>(
    view: &'a View,
    caller: &Caller,
    name: &str,
) -> Result<Vec<&'a Arc<Job>>, Rejection> {
    let cluster = &view.cluster;
    if name.starts_with(|c: char| c.is_ascii_digit()) && cluster.queue(&name.into()).is_none() {
        let array = cluster.job_id(name).filter(|id| id.is_array());
        let members = array.into_iter().flat_map(|array| cluster.members(array));
        let jobs = cluster.find_job(name).into_iter().chain(members).collect_vec();
        let job = jobs.first().ok_or_else(|| Code::UNKNOWN_JOB.plain())?;
        return match caller.owns(job) || caller.sees_all(view) {
            true => Ok(jobs),
            false => Err(refused("the job is another user's, and query_other_jobs is off")),
        };
    }
    let queue = name.split('@').next().filter(|queue| !queue.is_empty()).map(Into::into);
    if queue.as_ref().is_some_and(|queue| cluster.queue(queue).is_none()) {
        return Err(Code::UNKNOWN_QUEUE.plain());
    }
    let sees_all = caller.sees_all(view);
    let listed = |job: &&Arc<Job>| {
        queue.as_ref().is_none_or(|queue| *queue == job.credentials.class)
            && (sees_all || caller.owns(job))
    };
    Ok(cluster.jobs.values().filter(listed).sorted_by_key(|job| job.rank()).collect())
}

/// Collects the attributes that were asked for; none asked for means all.
struct Listing<'a> {
    wanted: &'a [Attribute],
    attributes: Vec<Attribute>,
}

impl<'a> Listing<'a> {
    fn new(wanted: &'a [Attribute]) -> Self {
        Self { wanted, attributes: Vec::new() }
    }

    fn wants(&self, name: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|wanted| wanted.name == name)
    }

    fn add(&mut self, name: &str, value: impl std::fmt::Display) {
        self.maybe(name, Some(value));
    }

    fn maybe(&mut self, name: &str, value: Option<impl std::fmt::Display>) {
        if let Some(value) = value.filter(|_| self.wants(name)) {
            self.attributes.push(Attribute::new(name, value));
        }
    }

    fn resource(&mut self, name: &str, resource: &str, value: impl std::fmt::Display) {
        if self.wants(name) {
            self.attributes.push(Attribute::resource(name, resource, value));
        }
    }

    fn described(&mut self, job: &Job, names: &[JobAttribute]) {
        for name in names {
            self.maybe(name.into(), job.description.get(*name));
        }
    }

    fn settings(&mut self, settings: &Settings, chosen: impl Fn(&str) -> bool) {
        for setting in settings.0.iter().filter(|setting| chosen(&setting.name)) {
            match &setting.resource {
                Some(resource) => self.resource(&setting.name, resource, &setting.value),
                None => self.add(&setting.name, &setting.value),
            }
        }
    }

    fn counts(&mut self, kinds: impl Iterator<Item = (JobKind, u64)>) {
        let letter =
            |phase| if phase == Phase::Suspended { Phase::Running } else { phase }.letter();
        let counts =
            kinds.map(|(kind, count)| (letter(kind.phase), count)).into_grouping_map().sum();
        let states = ["Transit", "Queued", "Held", "Waiting", "Running", "Exiting", "Complete"];
        let count = |state: &str| state.chars().next().and_then(|it| counts.get(&it)).unwrap_or(&0);
        self.add("total_jobs", counts.values().sum::<u64>());
        self.add("state_count", states.iter().map(|it| format!("{it}:{} ", count(it))).join(""));
    }

    fn assigned<'j>(&mut self, runs: impl Iterator<Item = (&'j Arc<Job>, &'j Run)>) {
        let shares = runs.flat_map(|(_, run)| &run.allocation.hosts).collect_vec();
        let memory = shares.iter().map(|share| share.memory.0).fold(0, u64::saturating_add);
        self.resource("resources_assigned", "mem", format_args!("{memory}b"));
        self.resource("resources_assigned", "nodect", shares.len());
    }

    fn into_object(self, kind: ObjectKind, name: impl ToString) -> Object {
        Object { kind, name: name.to_string(), attributes: self.attributes }
    }
}

/// `variables` is called only if the job's environment is wanted.
pub fn job(
    view: &View,
    job: &Job,
    wanted: &[Attribute],
    now: Timestamp,
    variables: impl FnOnce() -> Option<BString>,
) -> Object {
    use JobAttribute as Is;
    let mut list = Listing::new(wanted);
    // An array's entry borrows its state from a member.
    let is_own = !job.id.is_array();
    let (run, credentials) = (job.last_run().filter(|_| is_own), &job.credentials);
    let outcome = if let JobState::Complete(outcome) = &job.state { Some(outcome) } else { None };
    let outcome = outcome.filter(|_| is_own);
    list.described(job, &[Is::Name]);
    list.add("Job_Owner", format_args!("{}@{}", job.owner(), job.submit_host));
    if let Some(usage) = run.and_then(|run| run.usage) {
        list.resource("resources_used", "cput", usage.cpu_time);
        list.resource("resources_used", "vmem", format_args!("{}kb", usage.virtual_memory.kb()));
        list.resource("resources_used", "walltime", usage.walltime);
        list.resource("resources_used", "mem", format_args!("{}kb", usage.memory.kb()));
        list.resource("resources_used", "energy_used", 0);
    }
    list.add("job_state", state_letter(job));
    list.add("queue", &credentials.class);
    list.add("server", &view.cluster.server);
    list.maybe("Account_Name", credentials.account.as_ref());
    list.described(job, &[Is::Checkpoint]);
    list.add("ctime", job.submitted.0);
    list.maybe(
        "depend",
        list.wants("depend").then(|| super::depend::attribute(view, job)).flatten(),
    );
    list.described(job, &[Is::ErrorPath]);
    list.maybe("exec_host", run.map(|run| hosts::exec_host(&run.allocation)));
    let port = |share: &HostShare| Some(view.node(&share.node)?.spec.ports.manager);
    list.maybe("exec_port", run.map(|run| run.allocation.hosts.iter().filter_map(port).join("+")));
    list.maybe("exec_gpus", run.and_then(|run| hosts::exec_gpus(&run.allocation)));
    list.maybe("Execution_Time", job.description.start_after.map(|start| start.0));
    list.described(job, &[Is::GroupList]);
    list.add("Hold_Types", holds::letters(&job.holds));
    list.maybe("interactive", job.description.get(Is::Interactive).map(|_| "True"));
    list.described(job, &[Is::JoinPath, Is::KeepFiles, Is::MailPoints, Is::MailUsers]);
    list.add("mtime", job.modified.0);
    list.described(job, &[Is::OutputPath, Is::Priority]);
    list.add("qtime", job.submitted.0);
    list.described(job, &[Is::Rerunable]);
    let needed_nodes = job.description.needed_nodes.as_ref();
    for (name, value) in job.description.resources.iter() {
        if needed_nodes.is_none() || name != "neednodes" {
            list.resource("Resource_List", name, value);
        }
    }
    needed_nodes.iter().for_each(|nodes| list.resource("Resource_List", "neednodes", nodes));
    list.maybe("session_id", run.and_then(|run| run.session));
    list.described(job, &[Is::Shell, Is::Stagein, Is::Stageout]);
    if let Some(variables) = list.wants("Variable_List").then(variables).flatten() {
        list.attributes.push(Attribute::bytes("Variable_List", with_index(job.id, variables)));
    }
    list.add("euser", &credentials.user);
    list.add("egroup", job.effective_group());
    list.add("queue_type", if job.holds.contains(&Hold::Routing) { 'R' } else { 'E' });
    list.maybe("comment", job.comment.clone().or_else(|| job.description.ignored_note()));
    list.maybe("etime", (job.holds.is_empty() || run.is_some()).then_some(job.eligible_since.0));
    list.maybe("exit_status", outcome.map(|outcome| outcome.exit_status.0));
    list.described(job, &[Is::SubmitArgs]);
    list.maybe("job_array_id", job.id.index());
    list.described(job, &[Is::JobArrayRequest, Is::Umask]);
    list.maybe("start_time", run.map(|run| run.started.0));
    let is_timed = is_own && job.description.resource("walltime").is_some();
    if let Some(run) = job.running().filter(|_| is_timed) {
        let remaining = job.deadline(run, now).0 - now.0;
        list.attributes.push(Attribute::resource("Walltime", "Remaining", remaining));
    }
    list.maybe("start_count", (job.start_count > 0).then_some(job.start_count));
    list.described(job, &[Is::FaultTolerant]);
    list.maybe("comp_time", outcome.map(|outcome| outcome.ended.0));
    list.described(job, &[Is::JobRadix]);
    let runtime = outcome.zip(run).map(|(outcome, run)| outcome.ended.since(run.started).0);
    list.maybe("total_runtime", runtime.map(|seconds| format!("{seconds}.000000")));
    list.described(job, &[Is::Jobtype, Is::ProxyUser]);
    list.add("submit_host", &job.submit_host);
    list.described(job, &[Is::NodeExclusive, Is::InitWorkDir, Is::Arguments, Is::InterCmd]);
    list.described(job, &[Is::UserKillDelay, Is::TaskRequest]);
    let mode = job.request.options.gpu_mode.map_or(1, |mode| mode as u8);
    list.maybe("gpu_flags", run.filter(|run| run.allocation.has_gpus()).map(|_| mode));
    list.add("request_version", 1);
    list.described(job, &[Is::Extensions]);
    list.into_object(ObjectKind::Job, view.cluster.full_id(job.id))
}

pub fn server(view: &View, wanted: &[Attribute], call_rates: &str) -> Object {
    let (cluster, mut list) = (&view.cluster, Listing::new(wanted));
    let scheduling = cluster.settings.flag(crate::model::Key::Scheduling);
    list.add("server_state", if scheduling { "Active" } else { "Idle" });
    list.settings(&cluster.settings, |name| name == "scheduling");
    list.counts(cluster.job_counts());
    list.settings(&cluster.settings, |name| name != "scheduling");
    list.assigned(cluster.running());
    list.add("pbs_version", TORQUE_VERSION);
    list.add("next_job_number", cluster.next_job);
    list.add("net_counter", call_rates);
    list.into_object(ObjectKind::Server, &cluster.server)
}

pub fn queues(view: &View, name: &str, wanted: &[Attribute]) -> Result<Vec<Object>, Rejection> {
    let cluster = &view.cluster;
    let describe = |queue: &Arc<Queue>| {
        let mut list = Listing::new(wanted);
        let is_switch = |name: &str| matches!(name, "enabled" | "started");
        list.settings(&queue.settings, |name| name == "queue_type");
        list.counts(cluster.job_counts().filter(|(kind, _)| kind.queue == queue.name));
        list.settings(&queue.settings, |name| name != "queue_type" && !is_switch(name));
        list.add("mtime", queue.modified.0);
        list.assigned(cluster.running().filter(|(job, _)| job.credentials.class == queue.name));
        list.settings(&queue.settings, |name| name == "enabled");
        list.settings(&queue.settings, |name| name == "started");
        list.into_object(ObjectKind::Queue, &queue.name)
    };
    match name.split('@').next().unwrap_or_default() {
        "" => Ok(cluster.queues.iter().map(describe).collect()),
        name => Ok(vec![describe(
            cluster.queue(&name.into()).ok_or_else(|| Code::UNKNOWN_QUEUE.plain())?,
        )]),
    }
}

/// `name` is a node, `:property`, or empty for all.
pub fn nodes(view: &View, name: &str, wanted: &[Attribute]) -> Result<Vec<Object>, Rejection> {
    let cluster = &view.cluster;
    let named = view.inventory.find(&name.into());
    let chosen = |index: usize, node: &Node| match name.strip_prefix(':') {
        None => name.is_empty() || named == Some(HostIndex(index)),
        Some(property) => property == "ALL" || node.spec.features.contains(&property.into()),
    };
    let describe = |(index, node): (usize, &Arc<Node>)| {
        let mut list = Listing::new(wanted);
        let shares = (cluster.running_on(node.name()))
            .filter_map(|(job, run)| Some((job.id, run.allocation.share_on(node.name())?)))
            .collect_vec();
        let busy: u64 = shares.iter().map(|(_, share)| share.cores.count()).sum();
        let is_alone = |job| view.access(&cluster.jobs[job]).takes_whole_nodes();
        let is_full = busy >= view.inventory.host(HostIndex(index)).capacity.get(Slot::CORES)
            || shares.iter().any(|it| is_alone(&it.0));
        let states = [
            (node.is_down(), "down"),
            (node.offline, "offline"),
            (
                node.contact.as_ref().is_some_and(|it| {
                    !it.strays.is_empty() || node.shunned.is_some() || it.gauges.is_busy
                }),
                "busy",
            ),
            (is_full, "job-exclusive"),
        ];
        let state = states.iter().filter(|(holds, _)| *holds).map(|(_, state)| state).join(",");
        let filled = |text: String| Some(text).filter(|text| !text.is_empty());
        list.add("state", filled(state).unwrap_or("free".into()));
        list.add("power_state", node.power_state());
        list.add("np", node.spec.cores);
        list.maybe("properties", filled(node.spec.features.iter().join(",")));
        list.add("ntype", "cluster");
        let mut jobs =
            shares.iter().map(|(job, it)| format!("{}/{}", it.cores, cluster.full_id(*job)));
        list.maybe("jobs", filled(jobs.join(",")));
        let status = node.contact.iter().flat_map(|contact| &contact.status);
        list.maybe("status", filled(status.map(|(key, value)| format!("{key}={value}")).join(",")));
        list.maybe("note", node.note.as_ref());
        list.maybe("failed_start", node.failed_start.as_ref());
        list.add("mom_service_port", node.spec.ports.service);
        list.add("mom_manager_port", node.spec.ports.manager);
        list.maybe("gpus", Some(view.inventory.gpus(HostIndex(index))).filter(|gpus| *gpus > 0));
        for (number, reason) in node.withheld_gpus() {
            list.add(&format!("gpu{number}_state"), reason.state());
            list.maybe(&format!("gpu{number}_note"), filled(reason.cause()));
        }
        list.into_object(ObjectKind::Node, node.name())
    };
    let objects =
        cluster.nodes.iter().enumerate().filter(|(at, node)| chosen(*at, node)).map(describe);
    Some(objects.collect_vec())
        .filter(|found| name.is_empty() || !found.is_empty())
        .ok_or_else(unknown_node)
}
