//! A pbs_server in memory, with the habits of the stock one.

use std::collections::BTreeMap;
use std::io;

use itertools::Itertools;

use crate::batch::attach::Line;
use crate::batch::testing::START;
use crate::model::{NodeSpec, Timestamp};
use crate::syntax::{Source, assignments, nodes};
use crate::wire::{
    Attribute, Body, CallError, Code, JobAction, ManageAction, Object, ObjectKind, Operator,
    Rejection, hosts, list,
};

/// Values by full name, such as `Resource_List.nodes`.
pub type Values = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mom {
    Refuses,
    /// Its prologue sends every job back.
    Bounces,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Up,
    Down,
    /// It goes down on the next RunJob, before or after carrying it out.
    DiesAtStart {
        has_started: bool,
    },
}

pub struct Stock {
    pub now: Timestamp,
    pub health: Health,
    pub server: Values,
    pub queue: Values,
    /// What every node shows beside the usual.
    pub node: Values,
    pub nodes: Vec<NodeSpec>,
    pub states: BTreeMap<&'static str, &'static str>,
    pub moms: BTreeMap<&'static str, Mom>,
    /// By the id up to its first dot.
    pub jobs: BTreeMap<String, Values>,
    /// Every request so far but those for a status.
    pub changes: Vec<String>,
    /// How many jobs have been sent with all their attributes.
    pub jobs_read: usize,
    /// How often all jobs have been listed.
    pub lists: usize,
    next: u32,
}

pub fn values(pairs: &[(&str, &str)]) -> Values {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn object(kind: ObjectKind, name: &str, values: &Values, wanted: &[Attribute]) -> Object {
    let attribute = |(name, value): (&String, &String)| match name.split_once('.') {
        Some((name, resource)) => Attribute::resource(name, resource, value),
        None => Attribute::new(name, value),
    };
    let is_wanted = |it: &Attribute| wanted.is_empty() || wanted.iter().any(|w| w.name == it.name);
    Object {
        kind,
        name: name.into(),
        attributes: values.iter().map(attribute).filter(is_wanted).collect(),
    }
}

impl Stock {
    pub fn new(nodes_file: &str) -> Self {
        Self {
            now: START,
            health: Health::Up,
            server: values(&[("pbs_version", "6.1.3"), ("scheduling", "True")]),
            queue: values(&[("queue_type", "Execution"), ("enabled", "True"), ("started", "True")]),
            nodes: nodes::parse(&Source::new("nodes", nodes_file), &mut Vec::new()),
            node: Values::new(),
            states: BTreeMap::new(),
            moms: BTreeMap::new(),
            jobs: BTreeMap::new(),
            changes: Vec::new(),
            jobs_read: 0,
            lists: 0,
            next: 0,
        }
    }

    /// Takes qsub's `-l`, `-W`, `-v` and `-h`.
    pub fn qsub(&mut self, user: &str, options: &str) -> String {
        let (id, now) = (self.next.to_string(), self.now.0.to_string());
        self.next += 1;
        let owner = format!("{user}@head");
        let mut job = values(&[("Job_Owner", &owner), ("egroup", user), ("queue", "batch")]);
        job.extend(values(&[("job_state", "Q"), ("ctime", &now), ("mtime", &now)]));
        job.extend(values(&[("Resource_List.walltime", "01:00:00"), ("Variable_List", "A=1")]));
        let mut words = options.split_whitespace();
        while let Some(option) = words.next() {
            let value = if option == "-h" { "" } else { words.next().unwrap() };
            match option {
                "-h" => job.extend(values(&[("job_state", "H")])),
                "-v" => job.extend(values(&[("Variable_List", value)])),
                "-W" => job.extend(values(&[value.split_once('=').unwrap()])),
                _ => {
                    let resources = assignments::resources(value.as_bytes()).unwrap();
                    job.extend(
                        resources
                            .iter()
                            .map(|it| (format!("Resource_List.{}", it.0), it.1.to_string())),
                    );
                }
            }
        }
        self.jobs.insert(id.clone(), job);
        id
    }

    pub fn get(&self, id: &str, name: &str) -> &str {
        self.jobs[id].get(name).map_or("", String::as_str)
    }

    /// An empty value removes the attribute.
    pub fn set(&mut self, id: &str, pairs: &[(&str, &str)]) {
        let job = self.jobs.get_mut(id).unwrap();
        job.extend(values(pairs));
        job.insert("mtime".into(), self.now.0.to_string());
        job.retain(|_, value| !value.is_empty());
    }

    pub fn end(&mut self, id: &str) {
        self.set(id, &[("job_state", "C"), ("exit_status", "0")]);
    }

    pub fn requeue(&mut self, id: &str, exit_status: &str) {
        self.set(id, &[("job_state", "Q"), ("exit_status", exit_status), ("substate", "10")]);
        self.set(id, &[("exec_host", ""), ("exec_gpus", "")]);
    }

    /// The lowest free slots or GPUs. A suspended job holds none.
    fn take(
        &self,
        attribute: &str,
        node: &str,
        has: u32,
        count: usize,
    ) -> Result<Vec<u32>, Rejection> {
        let parse =
            if attribute == "exec_host" { hosts::parse_exec_host } else { hosts::parse_exec_gpus };
        let running =
            self.jobs.values().filter(|job| ["R", "E"].contains(&job["job_state"].as_str()));
        let shares = running.filter_map(|job| parse(job.get(attribute)?)).flatten();
        let held = shares.filter(|(host, _)| host.as_str() == node).map(|it| it.1).collect_vec();
        let free =
            (0..has).filter(|n| !held.iter().any(|it| it.contains(*n))).take(count).collect_vec();
        (free.len() == count).then_some(free).ok_or_else(|| Code::UNAVAILABLE.plain())
    }

    /// As the stock server, it starts a held job too.
    pub fn qrun(&mut self, id: &str, list: &str) -> Result<(), Rejection> {
        if !["Q", "H"].contains(&self.get(id, "job_state")) {
            return Err(Code::WRONG_STATE.because("job already running"));
        }
        let (mut slots, mut gpus) = (Vec::new(), Vec::new());
        for entry in list.split('+') {
            let name = entry.split(':').next().unwrap();
            let count = |key| entry.split(':').find_map(|it| it.strip_prefix(key)?.parse().ok());
            let node = self.nodes.iter().find(|node| node.name.as_str() == name).unwrap();
            let taken = self.take("exec_host", name, node.cores, count("ppn=").unwrap_or(1))?;
            slots.push(format!("{name}/{}", taken.iter().join(",")));
            let taken =
                self.take("exec_gpus", name, node.gpus.unwrap_or(0), count("gpus=").unwrap_or(0))?;
            gpus.extend(taken.iter().map(|gpu| format!("{name}-gpu/{gpu}")));
        }
        match self.moms.get(list.split([':', '+']).next().unwrap()) {
            Some(Mom::Refuses) => {
                return Err(Code::MOM_REFUSED.because("connection to mom timed out"));
            }
            Some(Mom::Bounces) => self.requeue(id, "-14"),
            None if self.get(id, "Job_Name") == "poison" => self.requeue(id, "-14"),
            None => {
                self.set(id, &[("exec_host", &slots.join("+")), ("exec_gpus", &gpus.join("+"))]);
                let now = self.now.0.to_string();
                self.set(id, &[("job_state", "R"), ("start_time", &now), ("session_id", "77")]);
            }
        }
        Ok(())
    }

    fn list(
        &mut self,
        kind: ObjectKind,
        name: &str,
        wanted: &[Attribute],
    ) -> Result<Vec<Object>, Rejection> {
        let node = |spec: &NodeSpec| {
            let state = self.states.get(spec.name.as_str()).unwrap_or(&"free");
            let (cores, gpus) = (spec.cores.to_string(), spec.gpus.unwrap_or(0).to_string());
            let status = "rectime=1,jobs=7.head(cput=0,mem=1kb),physmem=64gb,loadave=0.00";
            let mut all =
                values(&[("state", state), ("np", &cores), ("gpus", &gpus), ("status", status)]);
            all.extend(self.node.clone());
            object(kind, spec.name.as_str(), &all, wanted)
        };
        Ok(match kind {
            ObjectKind::Server => vec![object(kind, "head", &self.server, wanted)],
            ObjectKind::Queue => vec![object(kind, "batch", &self.queue, wanted)],
            ObjectKind::Node => self.nodes.iter().map(node).collect(),
            ObjectKind::Job => {
                let job =
                    |(id, job): (&String, _)| object(kind, &format!("{id}.head"), job, wanted);
                let jobs = match name.strip_suffix(".head") {
                    Some(id) => {
                        vec![job(self.jobs.get_key_value(id).ok_or(Code::UNKNOWN_JOB.plain())?)]
                    }
                    None => self.jobs.iter().map(job).collect(),
                };
                self.lists += usize::from(name.is_empty());
                self.jobs_read += if wanted.is_empty() { jobs.len() } else { 0 };
                jobs
            }
        })
    }

    fn alter(&mut self, id: &str, change: &Attribute) {
        let mut items = list::split(self.get(id, &change.name).as_bytes());
        match change.operator {
            Operator::Subtract => items.retain(|item| !list::split(&change.value).contains(item)),
            Operator::AddOld => items.extend(list::split(&change.value)),
            _ => return self.set(id, &[(&change.name, &change.text())]),
        }
        self.set(id, &[(&change.name, &list::join(items).to_string())]);
    }
}

impl Line for Stock {
    fn call(
        &mut self,
        body: Body,
        _: Option<&str>,
        each: &mut dyn FnMut(Object),
    ) -> Result<(), CallError> {
        let silence = || Err(io::Error::other("it closed the connection").into());
        let id = |name: &str| name.strip_suffix(".head").unwrap().to_owned();
        match body {
            _ if self.health == Health::Down => return silence(),
            Body::Status { kind, name, wanted } => {
                self.list(kind, &name, &wanted)?.into_iter().for_each(each)
            }
            Body::SelectJobs { criteria } => {
                let (name, given) = (criteria[0].name.as_str(), criteria[0].text());
                let meets = |job: &Values| match criteria[0].operator {
                    Operator::AtLeast => job[name].parse::<i64>().ok() >= given.parse().ok(),
                    _ => given.contains(&job[name]),
                };
                for (id, _) in self.jobs.iter().filter(|(_, job)| meets(job)) {
                    each(object(ObjectKind::Job, &format!("{id}.head"), &Values::new(), &[]));
                }
            }
            Body::RunJob { job, hosts } => {
                self.changes.push(format!("run {} {hosts}", id(&job)));
                let Health::DiesAtStart { has_started } = self.health else {
                    return Ok(self.qrun(&id(&job), &hosts)?);
                };
                if has_started {
                    self.qrun(&id(&job), &hosts)?;
                }
                self.health = Health::Down;
                return silence();
            }
            Body::Manage(ManageAction::ModifyJob, request) => {
                self.changes.push(format!(
                    "alter {} {}",
                    id(&request.name),
                    request.attributes[0].name
                ));
                self.alter(&id(&request.name), &request.attributes[0]);
            }
            Body::Manage(ManageAction::DeleteJob, request) => {
                self.changes.push(format!("delete {}", id(&request.name)));
                self.set(&id(&request.name), &[("job_state", "C"), ("exit_status", "271")]);
            }
            // The job keeps its slots until the test has it requeued.
            Body::Job(JobAction::Rerun, job) => {
                self.changes.push(format!("rerun {}", id(&job)));
                self.set(&id(&job), &[("substate", "60")]);
            }
            Body::SignalJob { job, signal } => {
                self.changes.push(format!("signal {} {signal}", id(&job)));
                self.set(&id(&job), &[("job_state", if signal == "suspend" { "S" } else { "R" })]);
            }
            other => panic!("no scheduler sends {other:?}"),
        }
        Ok(())
    }
}
