//! From a job's words and its queue's defaults to a [`Request`] that could run.

use itertools::Itertools;

use super::gres::{self, Asks, SPELLINGS};
use super::options::Asked;
use super::resources::{self, Reader, ResourceList, bad_resource};
use super::tasks::Tasks;
use crate::model::{
    Credentials, Description, Duty, GpuMode, GresName, JobAttribute, Key, NodeAccess, Options,
    Queue, Request, Seconds, SpareGpus,
};
use crate::policy::NodeMatch;
use crate::sched::{Shortage, View};
use crate::syntax::request;
use crate::wire::{Code, Rejection};

/// Whether a request must be one that could run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    Admission,
    /// Another scheduler may have started it, and what it holds must be counted.
    AsWritten,
}

/// Also completes `description`, with the defaults that applied and the words that are ignored.
pub fn resolve(
    own: &ResourceList,
    description: &mut Description,
    credentials: &Credentials,
    queue: &Queue,
    view: &View,
) -> Result<Request, Rejection> {
    resolve_as(Scrutiny::Admission, own, description, credentials, queue, view)
}

pub fn resolve_as(
    scrutiny: Scrutiny,
    own: &ResourceList,
    description: &mut Description,
    credentials: &Credentials,
    queue: &Queue,
    view: &View,
) -> Result<Request, Rejection> {
    if view.duty == Duty::ServeOnly {
        return Ok(unjudged(own, description, queue, view));
    }
    let extensions = description.get(JobAttribute::Extensions);
    let mut asks = Asks::read(own, extensions)?;
    if scrutiny == Scrutiny::AsWritten {
        asks.salvage(view);
    }
    asks.take_types(view)?;
    let mut resources = own.clone();
    let mut default_gres = ResourceList::default();
    for settings in [&queue.settings, &view.cluster.settings] {
        let defaults = || settings.resources(Key::ResourcesDefault);
        resources.fill_in(defaults().filter(|(name, _)| !SPELLINGS.contains(name)));
        default_gres.fill_in(defaults().filter(|(name, _)| SPELLINGS.contains(name)));
    }
    let mut tasks = Tasks::read(&resources, &view.inventory)?;
    let required =
        queue.settings.text(Key::FeaturesRequired).and_then(|it| request::features(it).ok());
    required.into_iter().flatten().for_each(|feature| tasks.require(feature));
    if !own.gives_tasks() && asks.mention(&GresName::GPU) {
        tasks.forget_gpus();
    }
    // A default applies to each resource that the job says nothing about.
    for (name, value) in default_gres.0 {
        let mut default = Asks::read(&ResourceList(vec![(name.clone(), value.clone())]), None)?;
        default.take_types(view)?;
        let asked = |name: &GresName| asks.mention(name) || name.is_gpu() && tasks.mentions_gpus();
        default.list.retain(|ask| !asked(&ask.name));
        if !default.list.is_empty() && resources.get(&name).is_none() {
            resources.set(&name, value);
        }
        if default.mention(&GresName::GPU) {
            asks.modes.append(&mut default.modes);
        }
        asks.list.extend(default.list);
    }
    asks.drop_ignored(view);
    if tasks.mentions_gpus() && gres::is_ignored(&GresName::GPU, view) {
        tasks.forget_gpus();
        asks.ignored.push(format!("resource {}", GresName::GPU));
    }
    let known = if asks.list.is_empty() { Vec::new() } else { view.inventory.gres_names() };
    if let Some(ask) = asks.list.iter().find(|ask| ask.count > 0 && !known.contains(&ask.name)) {
        let unknown = Shortage::UnknownResource { name: ask.name.clone(), known };
        return Err(Code::EXCEEDS_LIMITS.because(format!("the job {}", unknown.for_ever())));
    }

    let wants_gpus =
        tasks.wants_gpus() || asks.list.iter().any(|it| it.name.is_gpu() && it.count > 0);
    let as_features = if wants_gpus { tasks.take_gpu_types(&view.inventory) } else { Vec::new() };
    let gpu_type = asks.gpu_type(as_features)?;
    let node_local = tasks.wants_gpus()
        || asks.list.iter().any(|ask| ask.count > 0 && !view.inventory.is_floating(&ask.name));
    let matching = view.policy.node_match;
    let matching = NodeMatch { exact_node: matching.exact_node || node_local, ..matching };
    let mut asked = Asked::read(&resources, description)?;
    if let Some(count) = asked.tasks_per_node {
        resources.set("tpn", count.to_string().into());
    }
    let parts = asked.shape(tasks.parts(&resources, matching)?, &resources, &view.inventory);
    let mut ignored = [tasks.ignored.clone(), asks.ignored.clone(), asked.ignored].concat();
    // A job has one mode: the first that it names.
    let modes = tasks.modes.iter().chain(&asks.modes);
    let mode = modes.clone().find_map(|word| GpuMode::named(word));
    let others = modes.filter(|word| mode.is_none() || GpuMode::named(word) != mode);
    ignored.extend(others.map(|word| format!("GPU mode {word}")));
    let usual_mode = view.cluster.settings.text(Key::DefaultGpuMode).filter(|_| wants_gpus);
    asked.options.gpu_mode = mode.or(usual_mode.and_then(GpuMode::named));
    let request = Request {
        parts: super::credentials::with_class_features(
            parts,
            &queue.name,
            &view.policy.credentials,
        ),
        gres: Vec::new(),
        walltime: walltime(&resources, tasks.task_count())?,
        access: if tasks.exclusive { NodeAccess::SingleJob } else { asked.access },
        options: Options { gpu_type, ..asked.options },
        spare_gpus: if tasks.mentions_gpus() { SpareGpus::Leave } else { SpareGpus::Take },
    };
    let (policy, options) = (&view.policy.credentials, &request.options);
    let terms = policy.terms(&policy.complete(credentials.clone(), options.qos.as_ref()), options);
    let request = gres::settle(request, &asks, queue, &terms, view, scrutiny)?;
    if scrutiny == Scrutiny::Admission {
        super::gres_limits::check(&request, queue, view)?;
    }

    let unread = resources.0.iter().filter(|(name, _)| resources::reader(name) == Reader::Nobody);
    ignored.extend(unread.map(|(name, value)| format!("{name}={value}")));
    if let Some(count) = tasks.node_count().filter(|_| resources.gives_tasks()) {
        resources.set("nodect", count.to_string().into());
    }
    description.inherited = resources.0.len() - own.0.len();
    description.resources = resources.0.into();
    description.ignored.extend(ignored.iter().unique().map(Into::into));
    Ok(request)
}

/// As Torque admits a job: what it asks for is its scheduler's business.
fn unjudged(
    own: &ResourceList,
    description: &mut Description,
    queue: &Queue,
    view: &View,
) -> Request {
    let mut resources = own.clone();
    for settings in [&queue.settings, &view.cluster.settings] {
        resources.fill_in(settings.resources(Key::ResourcesDefault));
    }
    let request = super::attach::rough_request(&resources, view);
    description.inherited = resources.0.len() - own.0.len();
    description.resources = resources.0.into();
    request
}

pub(super) fn walltime(resources: &ResourceList, tasks: u64) -> Result<Seconds, Rejection> {
    let from_cpu_time = resources.duration("cput").map(|cput| Seconds((cput.0 / tasks).max(1)));
    match resources.duration("walltime").or(from_cpu_time) {
        Some(Seconds(0)) => Err(bad_resource("walltime", "0", "a job needs at least a second")),
        walltime => Ok(walltime.unwrap_or(Request::UNLIMITED_WALLTIME)),
    }
}
