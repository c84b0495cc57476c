//! A whole server on a virtual clock, with moms that do as they are told.

use std::sync::Arc;

use itertools::Itertools;

use super::*;
use crate::model::{Allocation, Cluster, ExitStatus, MomPorts, Seconds, Usage, Zone};
use crate::sched::{Pass, Wait};
use crate::syntax::{Severity, Source, assignments, maui_cfg, nodes, qmgr};
use crate::wire::{Attribute, NodeStatus, Rejection};

pub const START: Timestamp = Timestamp::SOME_MONDAY_NOON;

pub struct Bench {
    pub batch: Batch,
    pub now: Timestamp,
    /// Every order so far.
    pub orders: Vec<Order>,
    pub events: Vec<Event>,
    /// Whether a start or a suspension is answered at once. If not, it stays pending.
    pub delivers: bool,
    /// Every change so far, as the store would get them.
    pub changes: Vec<Change>,
    /// The nodes whose moms have stopped reporting.
    pub silent: Vec<HostName>,
    pub before_each_pass: fn(&View, Timestamp),
    look_again: Option<Timestamp>,
}

pub fn declared(nodes: &str, maui_cfg: &str) -> Declared {
    declared_with_gres(nodes, maui_cfg, "")
}

pub fn declared_with_gres(nodes: &str, maui_cfg: &str, gres_conf: &str) -> Declared {
    let mut problems = Vec::new();
    let gres = crate::syntax::gres_conf::parse(&Source::new("gres.conf", gres_conf), &mut problems);
    let nodes = nodes::parse(&Source::new("nodes", nodes), &mut problems);
    let lines = maui_cfg::parse(&Source::new("maui.cfg", maui_cfg), &mut problems).lines;
    let reading = crate::policy::read_site(&lines, gres, Some(&nodes));
    problems.extend(reading.problems);
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).join("\n");
    assert_eq!(errors, "");
    Declared { policy: reading.policy, nodes, qmgr: None, problems }
}

/// `root` owns the server.
pub fn caller(user: &str) -> Caller {
    let standing = if user == "root" { Standing::Owner } else { Standing::Local };
    Caller { user: user.into(), host: "head".into(), standing }
}

impl Bench {
    /// A new server with one queue, `batch`, whose nodes are all up with 64gb each.
    pub fn new(nodes: &str, maui_cfg: &str) -> Self {
        Self::with_gres(nodes, maui_cfg, "")
    }

    /// The same, with a gres.conf.
    pub fn with_gres(nodes: &str, maui_cfg: &str, gres_conf: &str) -> Self {
        let stored = Stored { cluster: Cluster::new("head".into()), applied: None };
        let mut bench = Self::resume(stored, declared_with_gres(nodes, maui_cfg, gres_conf), START);
        bench.report_all();
        bench
    }

    /// A server whose moms have not reported yet.
    pub fn resume(stored: Stored, declared: Declared, now: Timestamp) -> Self {
        let batch =
            Batch::resume(stored, declared, Setup::Cluster, Zone::utc(), now, &mut Vec::new());
        let mut bench = Self {
            batch,
            now,
            orders: Vec::new(),
            events: Vec::new(),
            delivers: true,
            changes: Vec::new(),
            silent: Vec::new(),
            before_each_pass: |_, _| (),
            look_again: None,
        };
        bench.settle();
        bench
    }

    /// The server after a crash and a start with these files. Its moms have reported.
    pub fn restart(&self, declared: Declared) -> Self {
        let mut cluster = self.view().cluster.clone();
        let unheard = |node: &Arc<Node>| Arc::new(Node { contact: None, ..(**node).clone() });
        cluster.nodes = cluster.nodes.iter().map(unheard).collect();
        let applied = self.changes.iter().rev().find_map(|change| match change {
            Change::Applied(files) => Some(files.clone()),
            _ => None,
        });
        let mut bench = Self::resume(Stored { cluster, applied }, declared, self.now);
        bench.report_all();
        bench
    }

    pub fn view(&self) -> &View {
        self.batch.view()
    }

    /// Runs passes, as the daemon does, until none is wanted.
    pub fn settle(&mut self) {
        loop {
            let effects = self.batch.take_effects(self.now);
            let mut confirmed = false;
            for order in &effects.orders {
                if let (Errand::Start(job), true) = (&order.errand, self.delivers) {
                    self.batch.delivered(
                        Attempt::of(job),
                        Delivery::Present { session: None },
                        self.now,
                    );
                }
                if let (Errand::Pause(attempt, pause), true) = (&order.errand, self.delivers) {
                    let done = Delivery::Present { session: None };
                    self.batch.paused(*attempt, pause, done, self.now);
                    confirmed = true;
                }
            }
            confirmed |= !self.batch.agenda.unjudged.is_empty();
            self.events.extend(effects.events);
            self.orders.extend(effects.orders);
            self.changes.extend(effects.changes);
            if !effects.wants_pass && !confirmed && self.look_again.is_none_or(|at| at > self.now) {
                return;
            }
            (self.before_each_pass)(self.batch.view(), self.now);
            let plan = Pass::run(self.batch.view(), self.now).into_plan();
            self.look_again = plan.look_again;
            self.batch.carry_out(plan, self.now);
        }
    }

    /// A status from `node`'s mom, with these strings beside its name, memory and jobs.
    pub fn report(&mut self, node: &str, more: &[&str]) {
        let cluster = &self.view().cluster;
        let here =
            cluster.running().filter(|(_, run)| run.allocation.share_on(&node.into()).is_some());
        let jobs = format!("jobs={}", here.map(|(job, _)| cluster.full_id(job.id)).join(" "));
        let version = (!more.contains(&"lanai=1")).then_some("version=6.1.3");
        let items = more.iter().copied().chain(["physmem=64gb", &jobs]).chain(version);
        let items = items.map(Into::into).collect();
        let status = NodeStatus { ports: MomPorts::default(), items };
        self.batch.report(&node.into(), &status, self.now).unwrap();
    }

    /// A status from Lanai's mom, with what it says of its devices.
    pub fn report_gres(&mut self, node: &str, report: &crate::wire::GresReport) {
        let item = format!("{}={}", NodeStatus::GRES_KEY, serde_json::to_string(report).unwrap());
        self.report(node, &["lanai=1", &item]);
        self.settle();
    }

    /// What `pbsnodes -o` (`Add`) and `pbsnodes -c` (`Subtract`) send.
    pub fn mark(
        &mut self,
        name: &str,
        how: crate::wire::Operator,
        note: Option<&str>,
    ) -> Result<(), Rejection> {
        use crate::wire::{Manage, ObjectKind, Verb};
        let note = note.map(|note| Attribute::new("note", note));
        let attributes =
            note.into_iter().chain([Attribute::new("state", "offline").with(how)]).collect();
        let request =
            Manage { verb: Verb::Set, kind: ObjectKind::Node, name: name.into(), attributes };
        self.batch.manage(&caller("root"), &request, self.now)?;
        self.settle();
        Ok(())
    }

    /// Every node reports again as the kind of mom it was.
    pub fn report_all(&mut self) {
        for node in self.view().cluster.nodes.clone() {
            if self.silent.contains(node.name()) {
                continue;
            }
            let is_lanai = node.mom == crate::model::MomKind::Lanai;
            self.report(node.name().as_str(), if is_lanai { &["lanai=1"] } else { &[] });
        }
        self.settle();
    }

    /// Lets time pass, stopping wherever the server asked to look again. Moms keep reporting.
    pub fn advance(&mut self, seconds: u64) {
        let end = self.now + Seconds(seconds);
        while self.now < end {
            self.now = self.look_again.map_or(end, |at| at.min(end));
            self.report_all();
            self.batch.tick(self.now);
            self.settle();
        }
    }

    pub fn qmgr(&mut self, commands: &str) -> Result<(), Rejection> {
        let mut problems = Vec::new();
        let commands = qmgr::changes(&Source::new("qmgr", commands), &mut problems);
        assert_eq!(problems, []);
        for (_, command) in commands {
            self.batch.manage(&caller("root"), &command, self.now)?;
        }
        self.settle();
        Ok(())
    }

    /// An execution queue that is open, with these settings beside.
    pub fn add_queue(&mut self, name: &str, settings: &[&str]) {
        let open = ["queue_type = execution", "enabled = true", "started = true"];
        let settings = open.iter().chain(settings).map(|it| format!("set queue {name} {it}\n"));
        self.qmgr(&format!("create queue {name}\n{}", settings.collect::<String>())).unwrap();
    }

    /// Takes qsub's `-l`, `-W`, `-q`, `-A`, `-c`, `-N`, `-r`, `-t`, `-v` and `-h`. A user's group
    /// has the user's name.
    pub fn qsub(&mut self, user: &str, options: &str) -> Result<JobId, Rejection> {
        let (mut queue, mut attributes) = ("", Vec::new());
        let mut words = options.split_whitespace();
        while let Some(option) = words.next() {
            let value = if option == "-h" { "u" } else { words.next().unwrap() };
            match option {
                "-q" => queue = value,
                "-h" => attributes.push(Attribute::new("Hold_Types", value)),
                "-A" => attributes.push(Attribute::new("Account_Name", value)),
                "-c" => attributes.push(Attribute::new("Checkpoint", value)),
                "-N" => attributes.push(Attribute::new("Job_Name", value)),
                "-r" => attributes.push(Attribute::new("Rerunable", value)),
                "-t" => attributes.push(Attribute::new("job_array_request", value)),
                "-v" => attributes.push(Attribute::new("Variable_List", value)),
                "-W" => attributes
                    .extend(value.split_once('=').map(|(name, it)| Attribute::new(name, it))),
                "-l" => attributes.extend(
                    (assignments::resources(value.as_bytes()).unwrap().iter())
                        .map(|(name, value)| Attribute::resource("Resource_List", name, value)),
                ),
                other => panic!("the bench has no {other}"),
            }
        }
        self.qsub_with(user, queue, &attributes)
    }

    pub fn qsub_with(
        &mut self,
        user: &str,
        queue: &str,
        attributes: &[Attribute],
    ) -> Result<JobId, Rejection> {
        let submitter = Submitter {
            caller: caller(user),
            is_root: user == "root",
            group: user.into(),
            other_groups: vec![],
        };
        let admitted = self.batch.admit(&submitter, queue, attributes, self.now)?;
        let id = admitted.job.id;
        self.batch.receive(admitted)?;
        self.batch.finish_arrival(id)?;
        self.settle();
        Ok(id)
    }

    /// A job of alice's that must be admitted.
    #[track_caller]
    pub fn submit(&mut self, options: &str) -> JobId {
        self.qsub("alice", options).unwrap()
    }

    /// What alice is told of a job that must be refused.
    #[track_caller]
    pub fn refusal(&mut self, options: &str) -> String {
        self.qsub("alice", options).unwrap_err().detail().into()
    }

    /// What a new job of alice's holds.
    #[track_caller]
    pub fn gets(&mut self, options: &str) -> String {
        let job = self.submit(options);
        self.holding(job)
    }

    pub fn qdel(&mut self, user: &str, id: JobId) -> Result<(), Rejection> {
        let result = self.batch.delete(&caller(user), &id.to_string(), None, self.now);
        self.settle();
        result
    }

    /// A script's good end.
    pub fn finish(&mut self, id: JobId) {
        self.end(id, ExitStatus(0));
    }

    /// qstat's letter for the job, or `-` once it is forgotten.
    pub fn state(&self, id: JobId) -> char {
        self.view().cluster.jobs.get(&id).map_or('-', |job| status::state_letter(job))
    }

    /// The obituary of a running job.
    pub fn end(&mut self, id: JobId, exit_status: ExitStatus) {
        let node = self.allocation(id).unwrap().first_host().unwrap().clone();
        let obituary =
            Obituary { exit_status, usage: Usage::default(), session: None, reason: None };
        self.batch.ended(id, &node, obituary, self.now);
        self.settle();
    }

    /// The obituaries of all jobs that were cancelled or are to be requeued.
    pub fn bury(&mut self) {
        let doomed = self.view().cluster.running().filter(|(_, run)| run.is_doomed());
        for id in doomed.map(|(job, _)| job.id).collect_vec() {
            self.end(id, ExitStatus::signalled(9));
        }
    }

    pub fn job(&self, id: JobId) -> &Arc<Job> {
        &self.view().cluster.jobs[&id]
    }

    pub fn allocation(&self, id: JobId) -> Option<&Allocation> {
        self.job(id).running().map(|run| &run.allocation)
    }

    /// `n1:4 gpu 0,1 + n2:4`: each host by name with its number of cores and its GPUs. Else `waits`.
    pub fn holding(&self, id: JobId) -> String {
        let Some(allocation) = self.allocation(id) else { return "waits".into() };
        let shares = allocation.hosts.iter().map(|share| match share.gpus.list().as_str() {
            "" => format!("{}:{}", share.node, share.cores.count()),
            gpus => format!("{}:{} gpu {gpus}", share.node, share.cores.count()),
        });
        shares.sorted().join(" + ")
    }

    pub fn wait(&self, id: JobId) -> Option<Wait> {
        Pass::run(self.view(), self.now).explain(self.job(id))
    }

    /// The line that checkjob prints.
    pub fn why(&self, id: JobId) -> String {
        self.wait(id).map(|wait| wait.describe(&self.view().zone)).unwrap_or_default()
    }
}
