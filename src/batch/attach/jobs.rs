//! Copying jobs: what each asks for, and whether it could ever run.

use std::collections::HashMap;
use std::sync::Arc;

use smol_str::SmolStr;

use super::sighting::{NUMA_REQUEST, Phase, Sighting};
use crate::batch::gres::{Asks, SPELLINGS};
use crate::batch::resolve::{self, Scrutiny, resolve, resolve_as};
use crate::batch::resources::{self, ResourceList, TASK_COUNTS};
use crate::batch::tasks::Tasks;
use crate::batch::{Batch, Caller, Standing, Submitter, credentials};
use crate::model::{
    Bytes, Credentials, Description, GroupName, Hold, Job, JobAttribute, JobState, Key, Layout,
    Part, QosName, Queue, QueueType, Request, SpareGpus, Timestamp,
};
use crate::sched::{View, could_ever_run};
use crate::wire::{Code, Rejection};

/// A user's groups on the scheduler's host.
#[derive(Clone, Debug)]
pub struct Groups {
    pub primary: GroupName,
    pub others: Vec<GroupName>,
}

/// Jobs of the same words are judged once, and share their request.
pub type Shapes = HashMap<Shape, Verdict>;

#[derive(PartialEq, Eq, Hash)]
pub struct Shape(Credentials, Arc<[(SmolStr, SmolStr)]>, [Option<SmolStr>; 2]);

#[derive(Clone)]
pub struct Verdict {
    request: Arc<Request>,
    ignored: Vec<SmolStr>,
    /// Why it can never run.
    refusal: Option<String>,
}

/// The cores and the time of a job whose request cannot be met, or is not for this server to judge.
pub fn rough_request(resources: &ResourceList, view: &View) -> Request {
    let tasks = Tasks::read(resources, &view.inventory).map_or(1, |tasks| tasks.task_count());
    let part = Part {
        layout: Layout::Packed { tasks },
        cores_per_task: 1,
        memory_per_task: Bytes(0),
        features: Vec::new(),
        gpus_per_host: 0,
        host_cores: None,
    };
    Request {
        parts: vec![part],
        gres: Vec::new(),
        walltime: resolve::walltime(resources, tasks).unwrap_or(Request::UNLIMITED_WALLTIME),
        access: <_>::default(),
        spare_gpus: SpareGpus::Leave,
        options: <_>::default(),
    }
}

fn judge(description: &Description, credentials: &Credentials, view: &View) -> Verdict {
    let (mut listed, mut unknown) = (ResourceList::default(), Vec::new());
    for (name, value) in description.resources.iter() {
        match resources::normalize("Resource_List", name, value) {
            // To Torque that is no limit.
            Ok(_) if name == "walltime" && resources::magnitude(name, value) == Some(0) => {}
            Ok(value) => listed.set(name, value),
            Err(_) => unknown.push(format!("{name}={value}").into()),
        }
    }
    let mut resolved = Description { ignored: unknown, ..description.clone() };
    let queue = view.cluster.queue(&credentials.class);
    let mut as_written = None;
    let request = match queue.filter(|queue| queue.kind() == Some(QueueType::Execution)) {
        None => Err(unfit(format!("{} is no execution queue", credentials.class))),
        Some(_) if description.resource(NUMA_REQUEST).is_some() && !listed.gives_tasks() => {
            Err(unfit("Lanai has no NUMA requests (-L); submit it with -l nodes="))
        }
        Some(queue) => {
            let (own, queue) = undo_defaults(&listed, queue);
            resolve(&own, &mut resolved, credentials, &queue, view).inspect_err(|_| {
                let unused = &mut description.clone();
                as_written =
                    resolve_as(Scrutiny::AsWritten, &own, unused, credentials, &queue, view).ok();
            })
        }
    };
    let refusal = request.as_ref().err().map(|refusal| match refusal.code {
        Code::EXCEEDS_LIMITS => refusal.detail().into(),
        _ => refusal.text.replacen(" MSG=", ": ", 1),
    });
    let request = Arc::new(request.ok().or(as_written).unwrap_or_else(|| {
        let asks = Asks::read(&listed, description.get(JobAttribute::Extensions));
        let gres = asks.unwrap_or_default().into_rough_needs(view);
        Request { gres, ..rough_request(&listed, view) }
    }));
    Verdict { request, ignored: resolved.ignored, refusal }
}

fn unfit(why: impl std::fmt::Display) -> Rejection {
    Code::EXCEEDS_LIMITS.because(why)
}

/// Torque adds a default such as `nodes=1` or `gres=gpu:1` even to a job that says the same in other
/// words, so those are taken out again. A default that was set after the job came does not apply.
fn undo_defaults(listed: &ResourceList, queue: &Queue) -> (ResourceList, Queue) {
    let mut own = listed.clone();
    own.0.retain(|(name, value)| {
        let mut defaults = queue.settings.resources(Key::ResourcesDefault);
        let has_synonyms = SPELLINGS.iter().chain(&TASK_COUNTS).any(|it| name == it);
        !(has_synonyms && defaults.any(|default| default == (name, value)))
    });
    let mut queue = queue.clone();
    queue.settings.0.retain(|setting| {
        let applies = |name: &SmolStr| name == "neednodes" || listed.get(name).is_some();
        setting.name.parse() != Ok(Key::ResourcesDefault) || setting.resource.iter().any(applies)
    });
    (own, queue)
}

impl Batch {
    /// Brings all but the job's run up to date.
    pub(super) fn mirror_job(
        &mut self,
        seen: &Sighting,
        groups: Option<&Groups>,
        shapes: &mut Shapes,
        now: Timestamp,
    ) {
        // A server that was made anew gives out its numbers again.
        if self.view.cluster.jobs.get(&seen.id).is_some_and(|job| job.submitted != seen.created) {
            self.vanish(seen.id, now);
        }
        let known = self.view.cluster.jobs.get(&seen.id).cloned();
        let mut job = match &known {
            _ if seen.phase == Phase::Complete => return,
            Some(job) if seen.describes(job) => (**job).clone(),
            _ => self.read_job(seen, known.as_deref(), groups, shapes),
        };
        if seen.phase == Phase::Held && job.running().is_none() {
            job.holds.insert(Hold::Server);
        } else if job.holds.remove(&Hold::Server) {
            job.eligible_since = now;
        }
        if known.is_none() {
            let arriving = Job { state: JobState::Arriving, ..job.clone() };
            self.view.cluster.jobs.insert(job.id, Arc::new(arriving));
        }
        if known.as_deref() != Some(&job) {
            self.save(Job { modified: now, ..job });
            self.effects.wants_pass = true;
        }
    }

    /// What Maui's commands have done to `known` stays.
    fn read_job(
        &self,
        seen: &Sighting,
        known: Option<&Job>,
        groups: Option<&Groups>,
        shapes: &mut Shapes,
    ) -> Job {
        let credentials = Credentials {
            user: seen.user.clone(),
            group: seen.group.clone(),
            account: seen.account.clone(),
            class: seen.queue.clone(),
            qos: QosName::DEFAULT,
        };
        let verdict = self.verdict(&seen.description, &credentials, shapes);
        let description = Arc::new(seen.description.clone());
        let job = match known {
            Some(known) => Job { credentials, description, ..known.clone() },
            None => Job {
                id: seen.id,
                credentials,
                process_group: None,
                submit_host: seen.submit_host.clone(),
                request: verdict.request.clone(),
                description,
                holds: <_>::default(),
                comment: None,
                submitted: seen.created,
                eligible_since: seen.eligible.unwrap_or(seen.created),
                setbacks: <_>::default(),
                modified: seen.created,
                start_count: 0,
                system_priority: None,
                state: JobState::QUEUED,
            },
        };
        let (user, host) = (seen.user.clone(), seen.submit_host.clone());
        let chose_group = seen.description.get(JobAttribute::GroupList).is_some();
        let submitter = Submitter {
            caller: Caller { user, host, standing: Standing::Remote },
            is_root: false,
            group: groups.filter(|_| chose_group).map_or(&seen.group, |it| &it.primary).clone(),
            other_groups: groups.map(|groups| groups.others.clone()).unwrap_or_default(),
        };
        credentials::complete(verdict.pass_on(job), &submitter, &self.view.policy.credentials)
    }

    fn verdict(&self, of: &Description, credentials: &Credentials, shapes: &mut Shapes) -> Verdict {
        let read = [JobAttribute::Extensions, JobAttribute::NodeExclusive];
        let attributes = read.map(|name| of.get(name).map(Into::into));
        let shape = Shape(credentials.clone(), of.resources.clone(), attributes);
        shapes.entry(shape).or_insert_with(|| judge(of, credentials, &self.view)).clone()
    }

    /// Judges a waiting job anew, by the cluster as it is now.
    pub(super) fn review(&mut self, job: &Job, shapes: &mut Shapes, now: Timestamp) {
        let mut reviewed =
            self.verdict(&job.description, &job.credentials, shapes).pass_on(job.clone());
        if reviewed.request.walltime != job.request.walltime {
            // It came from the job's credentials.
            Arc::make_mut(&mut reviewed.request).walltime = job.request.walltime;
        }
        // AUTO may have chosen a scope that the cluster no longer fits.
        let View { cluster, inventory, .. } = &self.view;
        let is_stuck = reviewed.request != job.request
            && cluster.queue(&job.credentials.class).is_some_and(|queue| {
                could_ever_run(&job.request, queue, &self.view.terms(job), inventory).is_err()
            });
        if is_stuck || (&reviewed.holds, &reviewed.comment) != (&job.holds, &job.comment) {
            self.save(Job { modified: now, ..reviewed });
            self.effects.wants_pass = true;
        }
    }

    /// Holds the jobs that a new configuration strands, and releases those that it lets run.
    pub(in crate::batch) fn review_waiting_jobs(&mut self, now: Timestamp) {
        let mut shapes = Shapes::default();
        for job in self.view.cluster.jobs.clone().values().filter(|job| job.running().is_none()) {
            self.review(job, &mut shapes, now);
        }
        self.review_qos(now);
    }
}

impl Verdict {
    fn pass_on(self, mut job: Job) -> Job {
        let Self { mut request, ignored, refusal } = self;
        if job.running().is_some() && refusal.is_some() {
            request = Arc::new(Request { walltime: request.walltime, ..(*job.request).clone() });
        } else if refusal.is_some() {
            job.holds.insert(Hold::Stranded);
            job.comment = refusal;
        } else if job.holds.remove(&Hold::Stranded) {
            job.comment = None;
        }
        // setqos has put it there.
        if request.options.qos.is_none() && job.request.options.qos.is_some() {
            Arc::make_mut(&mut request).options.qos.clone_from(&job.request.options.qos);
        }
        if job.description.ignored != ignored {
            Arc::make_mut(&mut job.description).ignored = ignored;
        }
        Job { request, ..job }
    }
}
