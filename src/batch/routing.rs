//! The way of a job through routing queues, and its wait in one while no destination has room.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use smol_str::SmolStr;

use super::access::{self, Caller, Standing};
use super::resolve::resolve;
use super::resources::ResourceList;
use super::{Batch, Submitter, Timer, admission, alter, gres_limits};
use crate::model::{
    Cluster, Credentials, Description, GroupName, Hold, Job, JobAttribute, Key, Phase, Queue,
    QueueName, QueueType, Seconds, Timestamp, UserName,
};
use crate::sched::View;
use crate::wire::{Code, Rejection};

/// A job on its way to an execution queue.
pub(super) struct Routing<'a, 'j> {
    pub view: &'a View,
    pub submitter: &'j Submitter,
    /// Its class is not read.
    pub credentials: &'j Credentials,
    pub description: &'j Description,
    /// Of an array, which its description does not say.
    pub is_member: bool,
    /// How many jobs it adds to a queue.
    pub count: u64,
    pub occupancy: &'j Occupancy,
}

/// Whether what time can mend counts against a queue: that it is full, disabled or stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    Now,
    Ever,
}

pub(super) struct Route<'a> {
    pub queue: &'a Queue,
    /// With the defaults of the way there.
    pub resources: ResourceList,
    /// Why it cannot go there yet.
    pub delay: Option<String>,
}

impl<'a> Routing<'a, '_> {
    /// The execution queue that takes a job which has entered `entry`, now or later.
    pub fn from(&self, entry: &'a Queue, resources: &ResourceList) -> Result<Route<'a>, Rejection> {
        self.check_room(entry)?;
        self.check_entry(entry, resources)?;
        let attempt = |when| self.follow(entry, resources.clone(), when, &mut Vec::new());
        attempt(When::Now).or_else(|refusal| {
            Ok(Route { delay: Some(refusal.detail().into()), ..attempt(When::Ever)? })
        })
    }

    fn follow(
        &self,
        queue: &'a Queue,
        mut resources: ResourceList,
        when: When,
        path: &mut Vec<&'a QueueName>,
    ) -> Result<Route<'a>, Rejection> {
        let name = &queue.name;
        let kind = queue.kind().ok_or_else(|| {
            let way_out = format!("a manager can set queue {name} queue_type = Execution");
            Code::QUEUE_DISABLED.because(format!("queue {name} has no type; {way_out}"))
        })?;
        if !path.is_empty() {
            gres_limits::check_without_defaults(&resources, self.description, queue, self.view)?;
        }
        let is_last = kind == QueueType::Execution;
        // The next destination may have the nodes that this one lacks, or take more GPUs.
        if is_last && !path.is_empty() || !is_last && gres_limits::has_own(queue) {
            let credentials = Credentials { class: name.clone(), ..self.credentials.clone() };
            resolve(&resources, &mut self.description.clone(), &credentials, queue, self.view)?;
        }
        if is_last {
            return Ok(Route { queue, resources, delay: None });
        }
        if when == When::Now && !queue.settings.flag(Key::Started) {
            return Err(Code::QUEUE_DISABLED.because(format!("routing queue {name} is stopped")));
        }
        resources.fill_in(queue.settings.resources(Key::ResourcesDefault));
        // Each routing queue is tried once, so that a loop of them ends.
        path.push(name);
        let mut refusals = Vec::new();
        for destination in queue.settings.list(Key::RouteDestinations) {
            let next = self.view.cluster.queue(&local_name(destination));
            let Some(next) = next.filter(|next| !path.contains(&&next.name)) else {
                refusals.push(format!("{destination} is unknown or was tried"));
                continue;
            };
            let room = if when == When::Now { self.check_room(next) } else { Ok(()) };
            let entered = room.and_then(|()| self.check_entry(next, &resources));
            match entered.and_then(|()| self.follow(next, resources.clone(), when, path)) {
                Ok(route) => return Ok(route),
                Err(refusal) => refusals.push(refusal.detail().to_owned()),
            }
        }
        let detail = format!("no destination of queue {name} takes it: {}", refusals.join("; "));
        Err(Code::NOT_ROUTABLE.because(detail))
    }

    fn check_entry(&self, queue: &Queue, resources: &ResourceList) -> Result<(), Rejection> {
        self.check_access(queue)?;
        check_type(self.description, self.is_member, queue)?;
        admission::check_limits(self.view, queue, resources)
    }

    fn check_room(&self, queue: &Queue) -> Result<(), Rejection> {
        let (name, settings, user) = (&queue.name, &queue.settings, &self.submitter.caller.user);
        if !settings.flag(Key::Enabled) {
            let detail = format!("queue {name} takes no jobs now (enabled = False)");
            return Err(Code::QUEUE_DISABLED.because(detail));
        }
        let limits = [
            (Key::MaxQueuable, None, Code::QUEUE_FULL, "jobs in queue"),
            (Key::MaxUserQueuable, Some(user), Code::USER_QUEUE_FULL, "current user's jobs"),
        ];
        for (key, whose, code, what) in limits {
            let Some(most) = settings.count(key).filter(|most| *most > 0) else { continue };
            if self.occupancy.of(&self.view.cluster, Some(name), whose) + self.count > most {
                let host = &self.submitter.caller.host;
                return Err(code.because(format!(
                    "total number of {what} exceeds the queue limit: \
                     user {user}@{host}, queue {name} ({key} = {most})"
                )));
            }
        }
        Ok(())
    }

    fn check_access(&self, queue: &Queue) -> Result<(), Rejection> {
        let (name, settings, caller) = (&queue.name, &queue.settings, &self.submitter.caller);
        let of_server = &self.view.cluster.settings;
        let is_set = |key| settings.flag(key) || of_server.flag(key);
        let passes = |switch, list, matches: &dyn Fn(&str) -> bool| {
            !settings.flag(switch) || access::admits(settings.list(list), matches)
        };
        let group = &self.credentials.group;
        let is_own_group = |entry: &str| {
            let is_it = |group: &GroupName| group.as_str() == entry;
            is_it(group) || is_set(Key::AclGroupSloppy) && self.submitter.groups().any(is_it)
        };
        let (user_passes, group_passes) = (
            caller.passes_user_list(settings),
            passes(Key::AclGroupEnable, Key::AclGroups, &is_own_group),
        );
        let either_will_do = is_set(Key::AclLogicOr)
            && settings.flag(Key::AclUserEnable)
            && settings.flag(Key::AclGroupEnable);
        let is_own_host = |entry: &str| access::host_matches(entry, &caller.host);
        let (list, whom) = if !(user_passes || either_will_do && group_passes) {
            (Key::AclUsers, caller.user.as_str())
        } else if !(group_passes || either_will_do) {
            (Key::AclGroups, group.as_str())
        } else if !passes(Key::AclHostEnable, Key::AclHosts, &is_own_host) {
            (Key::AclHosts, caller.host.as_str())
        } else {
            return Ok(());
        };
        Err(Code::QUEUE_ACCESS.because(format!("{whom} is not in the {list} of queue {name}")))
    }
}

pub(super) fn check_type(
    description: &Description,
    is_member: bool,
    queue: &Queue,
) -> Result<(), Rejection> {
    let get = |attribute| description.get(attribute);
    let is_interactive = get(JobAttribute::Interactive).is_some();
    let is_rerunnable = get(JobAttribute::Rerunable) != Some("False");
    let is_tolerant = get(JobAttribute::FaultTolerant) == Some("True");
    let types = [
        ("interactive", is_interactive, Code::NO_INTERACTIVE),
        ("batch", !is_interactive, Code::NO_BATCH),
        ("rerunable", is_rerunnable, Code::NO_RERUNNABLE),
        ("nonrerunable", !is_rerunnable, Code::NO_UNRERUNNABLE),
        ("fault_tolerant", is_tolerant, Code::NO_FAULT_TOLERANT),
        ("fault_intolerant", !is_tolerant, Code::NO_FAULT_INTOLERANT),
        ("job_array", is_member || get(JobAttribute::JobArrayRequest).is_some(), Code::NO_ARRAYS),
    ];
    let barred = queue.settings.list(Key::DisallowedTypes);
    match types.into_iter().find(|(word, is, _)| *is && barred.iter().any(|it| it == word)) {
        Some((word, _, code)) => {
            Err(code.because(format!("{word} is in the disallowed_types of queue {}", queue.name)))
        }
        None => Ok(()),
    }
}

fn local_name(destination: &SmolStr) -> QueueName {
    destination.split('@').next().unwrap_or_default().into()
}

/// The jobs that have not ended, by queue and user. They are counted only if a limit asks.
#[derive(Default)]
pub(super) struct Occupancy(OnceCell<HashMap<(QueueName, UserName), u64>>);

impl Occupancy {
    /// `None` stands for all.
    pub fn of(&self, cluster: &Cluster, queue: Option<&QueueName>, user: Option<&UserName>) -> u64 {
        let counts = self.0.get_or_init(|| {
            let live = cluster.job_counts().filter(|(kind, _)| kind.phase != Phase::Complete);
            live.map(|(kind, count)| ((kind.queue, kind.user), count)).into_grouping_map().sum()
        });
        let counted = counts.iter().filter(|((of_queue, of_user), _)| {
            queue.is_none_or(|it| it == of_queue) && user.is_none_or(|it| it == of_user)
        });
        counted.map(|(_, count)| count).sum()
    }

    fn add(&mut self, job: &Job) {
        self.0.get_mut().into_iter().for_each(|counts| *counts.entry(place(job)).or_default() += 1);
    }
}

fn place(job: &Job) -> (QueueName, UserName) {
    (job.credentials.class.clone(), job.credentials.user.clone())
}

/// Only `route_held_jobs = False` or `route_waiting_jobs = False` keeps a job back.
pub(super) fn kept_back(queue: &Queue, job: &Job, now: Timestamp) -> Option<String> {
    let is_held = job.holds.iter().any(|hold| *hold <= Hold::System || *hold == Hold::Dependency);
    let waits = job.description.start_after > Some(now);
    let rules = [(Key::RouteHeldJobs, is_held), (Key::RouteWaitingJobs, waits)];
    let (key, _) = rules.into_iter().find(|(key, is)| *is && queue.settings.is_off(*key))?;
    (queue.kind() == Some(QueueType::Route))
        .then(|| format!("queue {} has {key} = False", queue.name))
}

/// Leaves a new job in the routing queue `entry`. Its request is the one for its likely destination.
pub(super) fn detain(job: &mut Job, entry: &Queue, submitter: &Submitter, why: String) {
    job.credentials.class = entry.name.clone();
    job.holds.insert(Hold::Routing);
    job.comment = Some(why);
    Arc::make_mut(&mut job.description).owner_groups = submitter.groups().cloned().collect();
}

impl Batch {
    /// Has the jobs in routing queues tried again, at most once a second.
    pub(super) fn plan_routing(&mut self, now: Timestamp) {
        if self.view.cluster.jobs.detained().next().is_some() {
            self.timers.insert((now + Seconds(1), Timer::Route));
        }
    }

    pub(super) fn route_detained(&mut self, now: Timestamp) {
        let (view, mut occupancy) = (self.view.clone(), Occupancy::default());
        for job in view.cluster.jobs.detained() {
            let Some(queue) = view.cluster.queue(&job.credentials.class) else { continue };
            let why = match kept_back(queue, job, now) {
                Some(why) => why,
                None => match routed(job, queue, &occupancy, &view) {
                    Ok(mut job) => {
                        occupancy.add(&job);
                        job.set_hold(Hold::Routing, false, now);
                        self.save(Job { comment: None, ..job });
                        self.effects.wants_pass = true;
                        continue;
                    }
                    Err(refusal) => refusal.detail().into(),
                },
            };
            match queue.settings.count(Key::RouteLifetime).filter(|it| *it > 0).map(Seconds) {
                Some(lifetime) if now.since(job.submitted) >= lifetime => {
                    let rule = format!("route_lifetime of queue {} is {}", queue.name, lifetime.0);
                    self.abort(job, format!("Time in Route Queue Expired ({rule}): {why}"), now);
                    continue;
                }
                Some(lifetime) => {
                    self.timers.insert((job.submitted + lifetime, Timer::Route));
                }
                None => {}
            }
            if job.comment.as_ref() != Some(&why) {
                self.save(Job { comment: Some(why), ..(**job).clone() });
            }
        }
    }
}

/// `job` in the first destination of `queue` that takes it now.
fn routed(job: &Job, queue: &Queue, occupancy: &Occupancy, view: &View) -> Result<Job, Rejection> {
    let (user, host) = (job.credentials.user.clone(), job.submit_host.clone());
    let is_local = host.is_same_host(&view.cluster.server);
    let caller =
        Caller { user, host, standing: if is_local { Standing::Local } else { Standing::Remote } };
    let other_groups = job.description.owner_groups.clone();
    let group = other_groups.first().unwrap_or(job.effective_group()).clone();
    let submitter = &Submitter { caller, is_root: false, group, other_groups };
    let credentials =
        &Credentials { group: job.effective_group().clone(), ..job.credentials.clone() };
    let routing = Routing {
        view,
        submitter,
        credentials,
        description: &job.description,
        is_member: job.id.index().is_some(),
        count: 1,
        occupancy,
    };
    let own = alter::own_resources(job);
    let Route { queue, resources, .. } = routing.follow(queue, own, When::Now, &mut Vec::new())?;
    let mut job = alter::readmitted(job, job.clone(), &resources, queue, submitter, view)?;
    Arc::make_mut(&mut job.description).owner_groups.clear();
    Ok(job)
}
