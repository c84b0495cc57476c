//! qalter, qmove and qorder. A waiting job is admitted anew, and stays as it was if that fails.

use std::collections::BTreeSet;
use std::sync::Arc;

use bstr::BString;
use itertools::Itertools;

use super::access::refused;
use super::control::{already_complete, controlled};
use super::members::Members;
use super::resolve::resolve;
use super::resources::{self, ResourceList};
use super::submission::{Submitted, checked_text};
use super::{
    Batch, Caller, Change, Role, Submitter, admission, arrays, credentials, depend, holds, proxy,
};
use crate::model::{
    Hold, Job, JobAttribute, JobState, Key, QosName, Queue, Setting, Timestamp, Value,
};
use crate::sched::View;
use crate::wire::{Attribute, Code, Operator, Rejection, list};

/// The holds that `Hold_Types` names.
const NAMED_HOLDS: [Hold; 3] = [Hold::User, Hold::Operator, Hold::System];
/// What a job's request and credentials are worked out from, beside its resources.
const SHAPING: [JobAttribute; 3] =
    [JobAttribute::Extensions, JobAttribute::NodeExclusive, JobAttribute::GroupList];

const HOST_LIST: &str = "hostlist";
/// A job has only one of these, so each replaces the other.
const RIVALS: [&str; 2] = ["nodes", "select"];

/// A ModifyJob request, with what the daemon has looked up for it.
pub struct Alteration<'a> {
    pub changes: &'a [Attribute],
    pub owner: &'a Submitter,
    /// The job's `Variable_List`, if the changes add to it.
    pub variables: BString,
}

/// The changes, checked and sorted by where they go.
#[derive(Default)]
struct Changes {
    given: Submitted,
    unset: Vec<String>,
    sets_account: bool,
    sets_holds: bool,
    comment: Option<String>,
    needed_nodes: Option<String>,
    variables: Option<Vec<BString>>,
}

impl Changes {
    fn read(alteration: &Alteration, caller: &Caller, view: &View) -> Result<Self, Rejection> {
        let (mut changes, mut as_submitted) = (Self::default(), Vec::new());
        for change in alteration.changes {
            let unsets = change.operator == Operator::Unset || change.value.is_empty();
            let of_scheduler = || {
                let detail = || format!("only an operator may set {}", change.full_name());
                caller
                    .require(Role::Operator, view)
                    .map_err(|_| Code::READ_ONLY.because(detail()))?;
                checked_text(change).map(|text| Some(if unsets { "" } else { text }.to_owned()))
            };
            match (change.name.as_str(), change.resource.as_deref()) {
                ("comment" | "sched_hint", _) => changes.comment = of_scheduler()?,
                ("Resource_List", Some("neednodes")) => changes.needed_nodes = of_scheduler()?,
                ("Resource_List", Some(name)) if unsets => changes.unset.push(name.into()),
                ("Variable_List", _) => changes.add_variables(change, &alteration.variables)?,
                ("exec_host", _) => match of_scheduler()?.filter(|hosts| !hosts.is_empty()) {
                    Some(hosts) => as_submitted.push(host_list(&hosts)),
                    None => changes.unset.push(HOST_LIST.into()),
                },
                (name @ (proxy::CHOSEN_ID | proxy::OWNER), _) => {
                    return Err(Code::READ_ONLY.because(format!("a job keeps its {name}")));
                }
                ("L_Request", _) => {
                    return Err(
                        Code::READ_ONLY.because("-L cannot be altered; change select= with -l")
                    );
                }
                (name, _) => {
                    changes.sets_account |= name == "Account_Name";
                    changes.sets_holds |= name == "Hold_Types";
                    as_submitted.push(change.clone());
                }
            }
        }
        changes.given =
            Submitted::read(&as_submitted, &alteration.owner.caller.user, &view.cluster.settings)?;
        if changes.given.description.get(JobAttribute::JobArrayRequest).is_some() {
            return Err(
                Code::READ_ONLY.because("an array's indexes are fixed once it is submitted")
            );
        }
        Ok(changes)
    }

    fn add_variables(&mut self, change: &Attribute, stored: &[u8]) -> Result<(), Rejection> {
        if change.value.contains(&0) {
            return Err(Code::BAD_VALUE.because("a variable cannot hold a zero byte"));
        }
        let (earlier, given) = (self.variables.take(), list::split(&change.value));
        let mut all = match change.operator {
            Operator::Set | Operator::Unset => Vec::new(),
            _ => earlier.unwrap_or_else(|| list::split(stored)),
        };
        all.retain(|old| given.iter().all(|new| list::variable(new).0 != list::variable(old).0));
        all.extend(given.into_iter().filter(|_| change.operator != Operator::Subtract));
        self.variables = Some(all);
        Ok(())
    }

    fn touch_resources(&self) -> bool {
        !(self.given.resources.0.is_empty() && self.unset.is_empty())
    }

    fn reshape(&self) -> bool {
        let is_given = |name: &JobAttribute| self.given.description.get(*name).is_some();
        self.touch_resources() || self.sets_account || SHAPING.iter().any(is_given)
    }

    fn resources(&self, mut list: ResourceList) -> ResourceList {
        list.0.retain(|(name, _)| !self.unset.iter().any(|unset| unset == name));
        if RIVALS.iter().any(|name| self.given.resources.get(name).is_some()) {
            list.0.retain(|(name, _)| !RIVALS.contains(&name.as_str()));
        }
        self.given.resources.0.iter().for_each(|(name, value)| list.set(name, value.clone()));
        list
    }

    /// The job with all that needs no judgement.
    fn described(&self, job: &Job) -> Job {
        let mut merged = Submitted::default();
        merged.description = (*job.description).clone();
        for (name, value) in self.given.description.attributes.iter() {
            merged.description.set(name, value);
        }
        let start = &mut merged.description.start_after;
        *start = self.given.description.start_after.or(*start);
        merged.complete_paths(job.id, &job.submit_host);
        if let Some(nodes) = &self.needed_nodes {
            merged.description.needed_nodes = (!nodes.is_empty()).then(|| nodes.into());
        }
        let mut job = Job { description: Arc::new(merged.description), ..job.clone() };
        if self.sets_account {
            job.credentials.account = self.given.account.clone();
        }
        job
    }

    /// The job must not become of a type that its queue bars.
    fn check_type(&self, job: &Job, view: &View) -> Result<(), Rejection> {
        let is_given = |name| self.given.description.get(name).is_some();
        if ![JobAttribute::Rerunable, JobAttribute::FaultTolerant].into_iter().any(is_given) {
            return Ok(());
        }
        let is_member = job.id.index().is_some();
        super::routing::check_type(
            &self.described(job).description,
            is_member,
            queue_of(job, view)?,
        )
    }

    /// The waiting `job` with all but its holds and its comment.
    fn judged(
        &self,
        job: &Job,
        caller: &Caller,
        owner: &Submitter,
        view: &View,
    ) -> Result<Job, Rejection> {
        let mut altered = self.described(job);
        if let Some(text) = &self.given.depend {
            let dependencies = depend::altered(text, job, &view.cluster)?;
            Arc::make_mut(&mut altered.description).dependencies = dependencies;
        }
        if !self.reshape() {
            return Ok(altered);
        }
        let (resources, queue) = (self.resources(own_resources(job)), &queue_as_it_was(job, view)?);
        if self.touch_resources() && caller.role(view) == Role::User {
            admission::check_limits(view, queue, &resources)?;
        }
        readmitted(job, altered, &resources, queue, owner, view)
    }
}

impl Batch {
    /// qalter.
    pub fn alter(
        &mut self,
        caller: &Caller,
        id: &str,
        alteration: &Alteration,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let view = self.view.clone();
        let job = controlled(&view, caller, id)?;
        let changes = Changes::read(alteration, caller, &view)?;
        let (added, removed) = changed_holds(job, &changes, caller, &view)?;
        changes.check_type(job, &view)?;
        let mut altered = changes.described(job);
        match &job.state {
            JobState::Complete(_) => return Err(already_complete()),
            JobState::Arriving => return Err(Code::WRONG_STATE.because("it is still arriving")),
            JobState::Running(_) => {
                let resources = changes.resources(ResourceList(job.description.resources.to_vec()));
                self.alter_running(job, &mut altered, resources, alteration, caller)?;
            }
            JobState::Queued { .. } => {
                altered = changes.judged(job, caller, alteration.owner, &view)?
            }
        }
        if let Some(comment) = changes.comment {
            altered.comment = (!comment.is_empty()).then_some(comment);
        }
        if let Some(variables) = changes.variables {
            self.effects.changes.push(Change::Variables(job.id, list::join(variables)));
        }
        altered.holds.extend(added);
        self.remove_holds(&altered, &removed, now)?;
        self.tell_of_amendment(super::Attempt::of(job));
        Ok(())
    }

    /// qalter on an array. Its waiting members change together or not at all.
    pub fn alter_members(
        &mut self,
        caller: &Caller,
        members: &Members,
        alteration: &Alteration,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let view = self.view.clone();
        let changes = Changes::read(alteration, caller, &view)?;
        if changes.variables.is_some() && !members.is_all() {
            return Err(Code::NOT_SUPPORTED.because("-v needs the whole array, or one member"));
        }
        arrays::allowed_slots(members.slot_limit, &view.cluster.settings)?;
        self.edit_members(members, |job| {
            if !job.is_queued() {
                return Ok(job.clone());
            }
            let (added, removed) = changed_holds(job, &changes, caller, &view)?;
            changes.check_type(job, &view)?;
            let mut altered = changes.judged(job, caller, alteration.owner, &view)?;
            if let Some(index) = job.id.index() {
                let is_given = |name| changes.given.description.get(name).is_some();
                Arc::make_mut(&mut altered.description).append_index(index, is_given);
            }
            if let Some(comment) = &changes.comment {
                altered.comment = (!comment.is_empty()).then(|| comment.clone());
            }
            altered.holds.extend(added);
            holds::released(&altered, &removed, now)
        })?;
        self.limit_slots(members);
        if let Some(variables) = changes.variables {
            self.effects.changes.push(Change::Variables(members.array, list::join(variables)));
        }
        let mut running = self.live_members(members);
        running.retain(|job| job.running().is_some() && !alteration.changes.is_empty());
        running.iter().try_for_each(|job| {
            self.alter(caller, &job.id.to_string(), alteration, now).map_err(
                |Rejection { code, text }| {
                    let text = format!("{text} (for {}; the waiting members are changed)", job.id);
                    Rejection { code, text }
                },
            )
        })
    }

    /// qmove. Of an array it moves the members that wait.
    pub fn move_job(
        &mut self,
        caller: &Caller,
        id: &str,
        destination: &str,
        owner: &Submitter,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let view = self.view.clone();
        let members = self.members_named(caller, id, None)?;
        let job = match view.cluster.find_array(id) {
            Some(array) => &array.job,
            None => waiting(&view, caller, id)?,
        };
        let (queue, server) = destination.split_once('@').unwrap_or((destination, ""));
        let server = server.split(':').next().unwrap_or_default();
        if !server.is_empty() && !view.cluster.server.is_same_host(&server.into()) {
            let detail = "Lanai moves no job to another server; submit it there";
            return Err(Code::NOT_SUPPORTED.because(detail));
        }
        if queue == job.credentials.class.as_str() {
            return Err(Code::ALREADY_IN_QUEUE.plain());
        }
        let move_one = |job: &Job| match job.is_queued() {
            true => Ok(Job { modified: now, ..moved(job, queue, owner, &view)? }),
            false => Ok(job.clone()),
        };
        match members {
            Some(members) => self.edit_members(&members, move_one)?,
            None => self.save(move_one(job)?),
        }
        self.effects.wants_pass = true;
        Ok(())
    }

    /// qorder: two jobs trade their places in the listing, their queue times and their queues.
    pub fn swap_jobs(
        &mut self,
        caller: &Caller,
        [first, second]: [(&str, &Submitter); 2],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let view = self.view.clone();
        let jobs = (waiting(&view, caller, first.0)?, waiting(&view, caller, second.0)?);
        let in_place_of = |job: &Job, other: &Job, owner| {
            let mut job = match &other.credentials.class {
                queue if *queue == job.credentials.class => job.clone(),
                queue => moved(job, queue.as_str(), owner, &view)?,
            };
            Arc::make_mut(&mut job.description).rank = Some(other.rank());
            Ok::<_, Rejection>(Job { eligible_since: other.eligible_since, modified: now, ..job })
        };
        let swapped =
            [in_place_of(jobs.0, jobs.1, first.1)?, in_place_of(jobs.1, jobs.0, second.1)?];
        swapped.into_iter().for_each(|job| self.save(job));
        self.outdate_passes();
        Ok(())
    }
}

/// `qalter -x n1/0+n1/1+n2/0` keeps a job to these hosts. The server picks the cores.
fn host_list(exec_host: &str) -> Attribute {
    let hosts = exec_host.split('+').filter_map(|entry| entry.split('/').next());
    Attribute::resource("Resource_List", HOST_LIST, hosts.unique().join("+"))
}

fn waiting<'a>(view: &'a View, caller: &Caller, id: &str) -> Result<&'a Job, Rejection> {
    let job = controlled(view, caller, id)?;
    match job.state {
        JobState::Queued { .. } => Ok(job),
        JobState::Complete(_) => Err(already_complete()),
        JobState::Arriving | JobState::Running(_) => Err(Code::WRONG_STATE.plain()),
    }
}

pub(super) fn queue_of<'a>(job: &Job, view: &'a View) -> Result<&'a Queue, Rejection> {
    let queue = view.cluster.queue(&job.credentials.class);
    queue.map(Arc::as_ref).ok_or_else(|| Code::UNKNOWN_QUEUE.plain())
}

/// Those to add, and those to release.
fn changed_holds(
    job: &Job,
    changes: &Changes,
    caller: &Caller,
    view: &View,
) -> Result<(BTreeSet<Hold>, BTreeSet<Hold>), Rejection> {
    if !changes.sets_holds {
        return Ok(<_>::default());
    }
    let (before, after) = (&job.holds & &NAMED_HOLDS.into(), &changes.given.holds);
    let needed = match before.symmetric_difference(after).max() {
        Some(Hold::System) => Role::Manager,
        Some(Hold::Operator) => Role::Operator,
        _ => Role::User,
    };
    if caller.role(view) < needed {
        return Err(refused(
            "-h replaces all holds, and the job has or would get one that is not yours",
        ));
    }
    Ok((after - &before, &before - after))
}

/// The job's queue with the limits that the job has from defaults: those must not change in passing.
fn queue_as_it_was(job: &Job, view: &View) -> Result<Queue, Rejection> {
    let mut queue = queue_of(job, view)?.clone();
    let inherited = job.description.own_and_inherited().1.iter();
    let limits =
        inherited.filter(|(name, _)| resources::is_limit(name)).map(|(name, value)| Setting {
            name: Key::ResourcesDefault.to_string().into(),
            resource: Some(name.clone()),
            value: Value::Text(value.clone()),
        });
    queue.settings.0.splice(..0, limits);
    Ok(queue)
}

pub(super) fn own_resources(job: &Job) -> ResourceList {
    ResourceList(job.description.own_and_inherited().0.to_vec())
}

/// The defaults of the old queue stay behind.
fn moved(job: &Job, queue: &str, owner: &Submitter, view: &View) -> Result<Job, Rejection> {
    let own = own_resources(job);
    let (queue, resources) = admission::route(view, owner, job, queue, own)?;
    let mut moved = readmitted(job, job.clone(), &resources, queue, owner, view)?;
    if moved.holds.remove(&Hold::Routing) {
        moved.comment = None;
    }
    Ok(moved)
}

/// `job`, which was `before`, with the request and the credentials that qsub would now give it.
pub(super) fn readmitted(
    before: &Job,
    mut job: Job,
    resources: &ResourceList,
    queue: &Queue,
    owner: &Submitter,
    view: &View,
) -> Result<Job, Rejection> {
    let description = Arc::make_mut(&mut job.description);
    let extensions = JobAttribute::Extensions;
    let keeps_qos = before.description.resource("qos") == resources.get("qos")
        && before.description.get(extensions) == description.get(extensions);
    description.ignored.clear();
    job.credentials.group = owner.chosen_group(description.get(JobAttribute::GroupList))?;
    (job.credentials.class, job.credentials.qos) = (queue.name.clone(), QosName::DEFAULT);
    let mut request = resolve(resources, description, &job.credentials, queue, view)?;
    // It may be from setqos.
    if keeps_qos {
        request.options.qos.clone_from(&before.request.options.qos);
    }
    job.request = Arc::new(request);
    if job.holds.remove(&Hold::Stranded) {
        job.comment = None;
    }
    Ok(credentials::complete(job, owner, &view.policy.credentials))
}
