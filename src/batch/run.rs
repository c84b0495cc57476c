//! RunJob: a start on the word of qrun or of another scheduler.
//!
//! Limits, reservations and holds do not stop it. What other jobs hold does, and the server picks
//! the cores and GPUs.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::alter::queue_of;
use super::control::{already_complete, controlled};
use super::{Attempt, Batch, Caller, Role};
use crate::model::{
    Bytes, GresName, Hold, HostName, Job, JobFlag, JobState, Key, Layout, Options, Request, Scope,
    SpareGpus, Timestamp,
};
use crate::sched::{Disregard, HostIndex, Pass, Slot, Start, View};
use crate::syntax::quantity;
use crate::wire::{Code, Rejection};

/// One host of a list such as `n1:ppn=2:gpus=1+n2`.
struct Entry {
    host: HostIndex,
    name: HostName,
    /// A name without `ppn` counts as one.
    cores: u64,
    gpus: Option<u64>,
    is_bare: bool,
}

impl Batch {
    /// An empty list stands for the job's `neednodes`, or else leaves the choice to the server.
    pub fn run_job(
        &mut self,
        caller: &Caller,
        id: &str,
        hosts: &str,
        now: Timestamp,
    ) -> Result<Attempt, Rejection> {
        let view = self.view.clone();
        let id = controlled(&view, caller, id)?.id;
        let job = &view.cluster.jobs[&id];
        match job.state {
            JobState::Queued { .. } => caller.require(Role::Operator, &view)?,
            JobState::Complete(_) => return Err(already_complete()),
            JobState::Running(_) => return Err(Code::WRONG_STATE.because("job already running")),
            JobState::Arriving => return Err(Code::WRONG_STATE.because("it is still arriving")),
        }
        if job.holds.contains(&Hold::Routing) {
            return Err(Code::INVALID_REQUEST.because("it is in a routing queue; qmove it first"));
        }
        if !queue_of(job, &view)?.settings.flag(Key::Started) {
            return Err(Code::INVALID_REQUEST.because("attempt to start job in non-started queue"));
        }
        let entries = match (hosts, &job.description.needed_nodes) {
            // It may as well be a count or a feature.
            ("", Some(needed)) => entries(needed, &view).unwrap_or_default(),
            ("", None) => Vec::new(),
            _ => entries(hosts, &view)?,
        };
        let counted = entries.iter().map(|entry| entry.cores).sum::<u64>();
        let only_confines = entries.iter().all(|it| it.is_bare) && counted < job.request.tasks();
        let request = if only_confines {
            job.request.clone()
        } else {
            as_listed(&job.request, &entries).into()
        };
        let trial = Arc::new(Job { request, holds: BTreeSet::new(), ..(**job).clone() });
        let among = |host| entries.is_empty() || entries.iter().any(|entry| entry.host == host);
        let start = Pass::survey(&view, now).force(&trial, Disregard::Reservations, among);
        let start = start.map_err(|wait| {
            Code::UNAVAILABLE.because(format!("job cannot run: {}", wait.describe(&view.zone)))
        })?;
        self.outdate_passes();
        self.start(Start { job: job.clone(), ..start }, now);
        Ok(Attempt::of(&self.view.cluster.jobs[&id]))
    }
}

/// Each host once, in order.
fn entries(list: &str, view: &View) -> Result<Vec<Entry>, Rejection> {
    let mut entries: Vec<Entry> = Vec::new();
    for text in list.split('#').next().unwrap_or_default().split('+') {
        let new = Entry::read(text.trim(), view)?;
        match entries.iter_mut().find(|known| known.host == new.host) {
            Some(known) => {
                known.cores = known.cores.saturating_add(new.cores);
                known.gpus = known.gpus.into_iter().chain(new.gpus).reduce(u64::saturating_add);
                known.is_bare = false;
            }
            None => entries.push(new),
        }
    }
    for Entry { host, name, cores, gpus, .. } in &entries {
        let has =
            (view.inventory.host(*host).capacity.get(Slot::CORES), view.inventory.gpus(*host));
        for (asked, has, what) in [(*cores, has.0, "cores"), (gpus.unwrap_or(0), has.1, "GPUs")] {
            if asked > has {
                let detail = format!("the list asks for {asked} {what} of {name}, which has {has}");
                return Err(Code::UNKNOWN_NODE.because(detail));
            }
        }
    }
    Ok(entries)
}

impl Entry {
    fn read(text: &str, view: &View) -> Result<Self, Rejection> {
        let mut words = text.split(':');
        // As in Torque, the 3 of `n1/3` chooses no core.
        let name = words.next().and_then(|first| first.split('/').next()).unwrap_or_default();
        let host = view.inventory.find(&name.into()).ok_or_else(|| {
            Code::UNKNOWN_NODE
                .because(format!("{name:?} is not a node; pbsnodes -l all lists them"))
        })?;
        let name = view.inventory.host(host).name.clone();
        let mut entry = Self { host, name, cores: 1, gpus: None, is_bare: true };
        // Words without a value are features and GPU modes, which choose nothing here.
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            match (key, quantity::count(value)) {
                ("ppn", Ok(cores @ 1..)) => entry.cores = cores,
                ("gpus", Ok(gpus)) => entry.gpus = Some(gpus),
                _ => {
                    let advice = "write it like n1:ppn=2:gpus=1+n2:ppn=2";
                    return Err(Code::BAD_VALUE.because(format!("cannot read {text:?}; {advice}")));
                }
            }
            entry.is_bare = false;
        }
        Ok(entry)
    }
}

/// The request with the list's hosts and cores, and with its GPUs if it names any.
fn as_listed(request: &Request, entries: &[Entry]) -> Request {
    let cores: u64 = entries.iter().map(|entry| entry.cores).sum();
    let names_gpus = entries.iter().any(|entry| entry.gpus.is_some());
    let is_one_per_task = cores == request.tasks();
    let memory = request.memory();
    let by_host = request.parts.iter().flat_map(|part| {
        (0..part.layout.hosts().unwrap_or(part.layout.tasks())).map(move |_| part)
    });
    let by_host = by_host.chain(request.parts.last().into_iter().cycle());
    let parts = entries.iter().zip(by_host).map(|(entry, part)| {
        let mut part = part.clone();
        part.layout = Layout::Named { host: entry.name.clone(), tasks: entry.cores };
        (part.features, part.host_cores) = (Vec::new(), None);
        if !is_one_per_task {
            (part.cores_per_task, part.memory_per_task) = (1, Bytes(memory / cores));
        }
        if names_gpus {
            part.gpus_per_host = entry.gpus.unwrap_or(0);
        }
        part
    });
    let mut gres = request.gres.clone();
    gres.retain(|need| !(names_gpus && need.name == GresName::GPU));
    for need in gres.iter_mut().filter(|need| need.scope == Scope::Task && !is_one_per_task) {
        (need.count, need.scope) = (need.count.saturating_mul(request.tasks()), Scope::Job);
    }
    let gpu_type = request.options.gpu_type.clone();
    let options = Options { gpu_type, flags: JobFlag::Span.into(), ..Options::default() };
    let parts = parts.collect_vec();
    Request { parts, gres, options, spare_gpus: SpareGpus::Leave, ..request.clone() }
}
