//! Whether a job is taken, and by which queue.

use std::sync::Arc;

use bstr::BString;
use itertools::Itertools;

use super::access::{self, Caller, Role, Standing};
use super::gres::SPELLINGS;
use super::resolve::resolve;
use super::resources::{self, ResourceList};
use super::routing::{self, Occupancy, Route, Routing};
use super::submission::Submitted;
use super::tasks::Tasks;
use super::{Batch, Setup, proxy};
use crate::model::{
    Bytes, Credentials, GroupName, Hold, Job, JobAttribute, JobId, JobState, Key, QosName, Queue,
    Timestamp, UserName,
};
use crate::sched::View;
use crate::syntax::closest;
use crate::wire::{Attribute, Code, Rejection};

/// A caller, with what the server's user database says of them.
#[derive(Clone, Debug)]
pub struct Submitter {
    pub caller: Caller,
    pub is_root: bool,
    pub group: GroupName,
    pub other_groups: Vec<GroupName>,
}

/// A job that has a number but is not yet in a queue.
#[derive(Debug)]
pub struct Admitted {
    pub job: Job,
    pub variables: BString,
}

impl Batch {
    pub fn admit(
        &mut self,
        submitter: &Submitter,
        destination: &str,
        attributes: &[Attribute],
        now: Timestamp,
    ) -> Result<Admitted, Rejection> {
        let (view, caller) = (&self.view, &submitter.caller);
        self.check_submitter(submitter)?;
        let mut submitted = Submitted::read(attributes, &caller.user, &view.cluster.settings)?;
        if submitted.holds.iter().any(|hold| *hold != Hold::User) {
            caller.require(Role::Manager, view)?;
        }
        let group = submitter.chosen_group(submitted.description.get(JobAttribute::GroupList))?;
        let entry = entry_queue(view, destination)?;
        let array = super::arrays::requested(&submitted.description, &view.cluster.settings)?;
        let (count, occupancy) =
            (array.as_ref().map_or(1, |it| it.0.count()), &Occupancy::default());
        check_user_total(view, &caller.user, count, occupancy)?;
        let credentials = &Credentials {
            user: caller.user.clone(),
            group,
            account: submitted.account.take(),
            class: entry.name.clone(),
            qos: QosName::DEFAULT,
        };
        let (description, is_member) = (&submitted.description, false);
        let routing =
            Routing { view, submitter, credentials, description, is_member, count, occupancy };
        let Route { queue, resources, delay } = routing.from(entry, &submitted.resources)?;
        let credentials = Credentials { class: queue.name.clone(), ..credentials.clone() };
        let request = resolve(&resources, &mut submitted.description, &credentials, queue, view)?;

        let chosen = submitted.chosen_id.as_deref().map(|text| proxy::unused_id(text, view));
        let id = chosen.transpose()?.unwrap_or(view.cluster.next_job);
        if id.0 >= JobId::LAST_NUMBER {
            return Err(Code::SYSTEM.because("the server has used up its job numbers"));
        }
        let id = if array.is_some() { id.as_array() } else { id };
        submitted.complete_paths(id, &caller.host);
        let variables = submitted.variables(&entry.name, &view.cluster.server, &caller.host);
        let job = Job {
            id,
            credentials,
            process_group: None,
            submit_host: caller.host.clone(),
            request: Arc::new(request),
            description: Arc::new(submitted.description),
            holds: submitted.holds,
            comment: None,
            submitted: now,
            eligible_since: now,
            setbacks: <_>::default(),
            modified: now,
            start_count: 0,
            system_priority: None,
            state: JobState::Arriving,
        };
        let mut job = super::credentials::complete(job, submitter, &view.policy.credentials);
        if let Some(text) = &submitted.depend {
            let dependencies = super::depend::read(text, &job, &view.cluster)?;
            Arc::make_mut(&mut job.description).dependencies = dependencies;
        }
        if let Some(why) = routing::kept_back(entry, &job, now).or(delay) {
            routing::detain(&mut job, entry, submitter, why);
        }
        self.view.cluster.next_job = self.view.cluster.next_job.max(JobId(id.number() + 1));
        Ok(Admitted { job, variables })
    }

    fn check_submitter(&self, submitter: &Submitter) -> Result<(), Rejection> {
        let (settings, caller) = (&self.view.cluster.settings, &submitter.caller);
        let Caller { user, host, standing } = caller;
        if self.setup == Setup::Sandbox && *standing == Standing::Owner {
            return Ok(());
        }
        let is_own_group = |entry: &str| {
            entry.split_once('@').is_some_and(|(group, pattern)| {
                submitter.groups().any(|it| it.as_str() == group)
                    && access::host_matches(pattern, host)
            })
        };
        let may_submit = caller.is_on_submit_host(&self.view)
            || caller.is_in(settings.list(Key::AclUserHosts))
            || access::admits(settings.list(Key::AclGroupHosts), is_own_group);
        if *standing == Standing::Remote && !may_submit {
            let way_out = format!("a manager can allow it: set server submit_hosts += {host}");
            return Err(Code::BAD_USER.because(format!("{host} is not a submit host; {way_out}")));
        }
        if submitter.is_root && !caller.is_in(settings.list(Key::AclRoots)) {
            let detail =
                "root may not submit jobs; use another user, or set server acl_roots += root";
            return Err(Code::BAD_USER.because(detail));
        }
        if !caller.passes_user_list(settings) {
            return Err(access::refused(&format!(
                "{user}@{host} is not in the server's acl_users"
            )));
        }
        Ok(())
    }
}

impl Submitter {
    pub(super) fn groups(&self) -> impl Iterator<Item = &GroupName> {
        [&self.group].into_iter().chain(&self.other_groups)
    }

    pub(super) fn chosen_group(&self, group_list: Option<&str>) -> Result<GroupName, Rejection> {
        let Some(wanted) = group_list.and_then(|list| list.split([',', '@']).next()) else {
            return Ok(self.group.clone());
        };
        self.groups().find(|group| group.as_str() == wanted).cloned().ok_or_else(|| {
            let (user, groups) = (&self.caller.user, self.groups().unique().join(", "));
            Code::BAD_GROUP.because(format!("{user} is not in group {wanted:?}, only in {groups}"))
        })
    }
}

/// The execution queue that takes a job which is moved to `destination`, and its resources there.
pub(super) fn route<'a>(
    view: &'a View,
    submitter: &Submitter,
    job: &Job,
    destination: &str,
    resources: ResourceList,
) -> Result<(&'a Queue, ResourceList), Rejection> {
    let credentials =
        &Credentials { group: job.effective_group().clone(), ..job.credentials.clone() };
    let (description, occupancy) = (&*job.description, &Occupancy::default());
    let count = if job.id.is_array() { view.cluster.member_count(job.id).waiting } else { 1 };
    let is_member = job.id.index().is_some();
    let routing =
        Routing { view, submitter, credentials, description, is_member, count, occupancy };
    match routing.from(entry_queue(view, destination)?, &resources)? {
        Route { delay: Some(why), .. } => Err(Code::NOT_ROUTABLE.because(why)),
        Route { queue, resources, .. } => Ok((queue, resources)),
    }
}

/// The server's `max_user_queuable`.
fn check_user_total(
    view: &View,
    user: &UserName,
    count: u64,
    occupancy: &Occupancy,
) -> Result<(), Rejection> {
    match view.cluster.settings.count(Key::MaxUserQueuable).filter(|most| *most > 0) {
        Some(most) if occupancy.of(&view.cluster, None, Some(user)) + count > most => {
            let detail = format!("{user} may have {most} jobs on the server (max_user_queuable)");
            Err(Code::USER_QUEUE_FULL.because(detail))
        }
        _ => Ok(()),
    }
}

fn entry_queue<'a>(view: &'a View, destination: &str) -> Result<&'a Queue, Rejection> {
    let names = || view.cluster.queues.iter().map(|queue| queue.name.as_str());
    let named = destination.split('@').next().filter(|name| !name.is_empty());
    let Some(name) = named.or(view.cluster.settings.text(Key::DefaultQueue)) else {
        let detail = format!("name a queue with -q; the queues are: {}", names().join(", "));
        return Err(Code::NO_DEFAULT_QUEUE.because(detail));
    };
    let queue = view.cluster.queue(&name.into()).ok_or_else(|| {
        let advice = match closest(name, names()) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("the queues are: {}", names().join(", ")),
        };
        Code::UNKNOWN_QUEUE.because(format!("requested queue not found: {name:?}; {advice}"))
    })?;
    if queue.settings.flag(Key::FromRouteOnly) {
        let detail = format!("queue {name} takes jobs only from a routing queue; submit to that");
        return Err(Code::QUEUE_ACCESS.because(detail));
    }
    Ok(queue)
}

/// As in Torque, limits judge what a job brings to a queue, not the queue's own defaults.
pub(super) fn check_limits(
    view: &View,
    queue: &Queue,
    resources: &ResourceList,
) -> Result<(), Rejection> {
    let tasks = Tasks::read(resources, &view.inventory)?;
    let asked = |name: &str| match name {
        // These are judged by the job's total, whatever its spelling.
        _ if SPELLINGS.contains(&name) => None,
        "nodes" | "nodect" | "procct" if !resources.gives_tasks() => None,
        "nodes" | "nodect" => tasks.node_count().map(|count| (count, count.to_string())),
        "procct" => Some((tasks.task_count(), tasks.task_count().to_string())),
        "mem" if tasks.memory() > resources.number(name) => {
            tasks.memory().map(|all| (all, Bytes(all).to_string()))
        }
        _ => resources.number(name).zip(resources.get(name).map(Into::into)),
    };
    let own = |key| queue.settings.resources(key).map(move |limit| (key, limit));
    let of_server = view.cluster.settings.resources(Key::ResourcesMax);
    let maxima = own(Key::ResourcesMax).chain(of_server.map(|it| (Key::ResourcesMax, it)));
    for (key, (name, limit)) in maxima.unique_by(|it| it.1.0).chain(own(Key::ResourcesMin)) {
        let (Some((asked, shown)), Some(bound)) = (asked(name), resources::magnitude(name, limit))
        else {
            continue;
        };
        let side = match key {
            Key::ResourcesMax if asked > bound => "most",
            Key::ResourcesMin if asked < bound => "least",
            _ => continue,
        };
        let queue = &queue.name;
        return Err(Code::EXCEEDS_LIMITS.because(format!(
                "the job asks for {name}={shown}, and queue {queue} takes at {side} {limit} ({key}.{name})"
            )));
    }
    Ok(())
}
