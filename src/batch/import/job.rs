//! One saved job.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use itertools::Itertools;

use super::{Import, SavedJob};
use crate::batch::resolve::resolve;
use crate::batch::submission::Submitted;
use crate::batch::{Caller, Change, Standing, Submitter, credentials, depend, routing};
use crate::model::{
    Credentials, Dependency, Ending, GroupName, Hold, Job, JobAttribute, JobId, JobState, Prospect,
    QosName, QueueType, Timestamp, UserName,
};
use crate::syntax::torque_state::Record;
use crate::wire::{Attribute, list};

/// What the server has noted of a job, as against what its owner asked for, and what is saved in
/// another form than qsub sends.
const NOT_SUBMITTED: &str = "Hold_Types Job_Owner Resource_List.neednodes Resource_List.nodect \
    Resource_List.procct User_List Variable_List alt_id checkpoint_dir comment comp_time cookie \
    copy_on_rerun cpuset_string ctime depend egroup etime euser exec_gpus exec_host exec_mics \
    exec_port exit_status gpus_reserved hashname hop_count idle_slot_limit job_array_id job_id \
    job_state memset_string mics_reserved mtime proxy_user qtime queue queue_rank queue_type \
    resources_used sched_hint security server session_id start_count start_time substate \
    system_start_time total_runtime";

const HOLD_BITS: [(u32, Hold); 3] = [(1, Hold::User), (2, Hold::Operator), (4, Hold::System)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Its qsub has not been answered.
    Arriving,
    Waiting,
    Running,
    Over,
}

impl Stage {
    pub(super) fn of(record: &Record) -> Option<Self> {
        let is_being_requeued = matches!(record.field("substate"), Some(60..=63));
        Some(match record.field::<u8>("state")? {
            0 => Self::Arriving,
            1..=3 => Self::Waiting,
            4 => Self::Running,
            5 if is_being_requeued => Self::Waiting,
            5 if record.attribute::<i64>("exit_status").is_none() => Self::Running,
            5 | 6 => Self::Over,
            _ => return None,
        })
    }
}

pub(super) fn ending(record: &Record) -> Ending {
    match (record.attribute::<i64>("exit_status"), record.attribute::<String>("exec_host")) {
        (Some(0), _) => Ending::Succeeded,
        (_, Some(_)) => Ending::Failed,
        (_, None) => Ending::Unstarted,
    }
}

fn as_submitted(record: &Record) -> impl Iterator<Item = &Attribute> {
    // A server with cgroups adds it to each job that it starts. Only with -L is it the request.
    let is_derived = record.attribute("request_version") != Some(2);
    record.attributes.iter().filter(move |it| {
        let is_noted = |name: &str| name == it.name || name == it.full_name();
        !(NOT_SUBMITTED.split(' ').any(is_noted) || is_derived && it.name == "req_information")
    })
}

/// Torque saves the list without escapes, so only a comma before `NAME=` is taken to end a value.
pub(super) fn variables(record: &Record) -> BString {
    let saved = BString::from(record.attribute::<String>("Variable_List").unwrap_or_default());
    let is_new = |piece: &[u8]| {
        let name = piece.split_once_str("=").map_or(&[][..], |(name, _)| name);
        name.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_')
            && !name.iter().any(u8::is_ascii_whitespace)
    };
    let items = saved.split_str(",").map(<[u8]>::to_vec).coalesce(|item, piece| {
        if is_new(&piece) { Err((item, piece)) } else { Ok([item, piece].join(&b',')) }
    });
    list::join(items)
}

impl Import<'_> {
    pub(super) fn take_job(&mut self, id: JobId, saved: &SavedJob) {
        let record = &saved.record;
        let taken = match Stage::of(record) {
            None => Err("its file has no state".into()),
            Some(Stage::Arriving) => {
                return self.notes.push(format!("job {id} is left out: its qsub had not finished"));
            }
            Some(Stage::Over) if id.array().is_some() => return,
            Some(Stage::Over) => return self.batch.keep_ending([id].into_iter(), ending(record)),
            _ if id.array().is_some_and(|it| !self.batch.view.cluster.arrays.contains_key(&it)) => {
                Err("its array is not carried over".into())
            }
            Some(Stage::Waiting) => self.waiting_job(id, saved),
            Some(Stage::Running) => self.running_job(id, saved),
        };
        match taken {
            Ok(job) => {
                self.batch.enter_gpus(&job);
                self.replace(job);
            }
            Err(why) => self.left_behind.push(format!("job {id}: {why}")),
        }
    }

    /// Also for an array's template.
    pub(super) fn waiting_job(&mut self, id: JobId, saved: &SavedJob) -> Result<Job, String> {
        let record = &saved.record;
        let is_interactive = record.attribute::<String>("interactive").is_some();
        if saved.script.is_none() && id.array().is_none() && !is_interactive {
            return Err("its script is missing".into());
        }
        let mut job = self.resolved(id, record, &as_submitted(record).cloned().collect_vec())?;
        if record.attribute::<String>("Variable_List").is_none() {
            self.hold(&mut job, Hold::User, "Torque's file has lost its environment".into());
        }
        self.keep_payload(id, saved);
        Ok(job)
    }

    /// It holds its cores whatever it asked for, so what cannot be understood is only left out.
    fn running_job(&mut self, id: JobId, saved: &SavedJob) -> Result<Job, String> {
        let (record, mut attributes) = (&saved.record, Vec::new());
        for attribute in as_submitted(record) {
            match Submitted::read(
                std::slice::from_ref(attribute),
                &"".into(),
                &self.batch.view.cluster.settings,
            ) {
                Ok(_) => attributes.push(attribute.clone()),
                Err(it) => self.notes.push(format!(
                    "job {id}: {} is left out: {}",
                    attribute.full_name(),
                    it.detail()
                )),
            }
        }
        let mut job = self.resolved(id, record, &attributes).or_else(|why| {
            self.notes.push(format!("job {id} runs on, but cannot be requeued: {why}"));
            let is_request = |it: &Attribute| it.name == "x" || it.resource.is_some();
            attributes.retain(|it| !is_request(it) || it.resource.as_deref() == Some("walltime"));
            attributes.push(Attribute::new("Rerunable", "False"));
            self.resolved(id, record, &attributes)
        })?;
        job.state = JobState::Running(Box::new(self.run(&job, record)?));
        if saved.script.is_none() && id.array().is_none() && job.is_rerunnable() {
            self.notes.push(format!("job {id} runs on, but cannot be requeued: it has no script"));
            Arc::make_mut(&mut job.description).set(JobAttribute::Rerunable, "False");
        }
        self.keep_payload(id, saved);
        Ok(job)
    }

    fn keep_payload(&mut self, id: JobId, saved: &SavedJob) {
        let changes = &mut self.batch.effects.changes;
        changes.push(Change::Variables(id, variables(&saved.record)));
        changes.extend(saved.script.clone().map(|script| Change::ScriptPart(id, script)));
    }

    fn resolved(&self, id: JobId, record: &Record, given: &[Attribute]) -> Result<Job, String> {
        let view = &self.batch.view;
        let text = |name| record.attribute::<String>(name);
        let owner = text("Job_Owner").ok_or("its file names no owner")?;
        let (owner, host) = owner.split_once('@').unwrap_or((&owner, view.cluster.server.as_str()));
        let user: UserName = text("euser").as_deref().unwrap_or(owner).into();
        let group: GroupName = text("egroup").as_deref().unwrap_or(user.as_str()).into();
        let (primary, other_groups) = match (self.groups)(&user) {
            Some(groups) if text("group_list").is_some() => (groups.primary, groups.others),
            groups => (group.clone(), groups.map(|it| it.others).unwrap_or_default()),
        };
        let caller = Caller { user: user.clone(), host: host.into(), standing: Standing::Local };
        let submitter = Submitter { caller, is_root: false, group: primary, other_groups };

        let mut submitted = Submitted::read(given, &user, &view.cluster.settings)
            .map_err(|it| it.detail().to_owned())?;
        submitted.complete_paths(id, &submitter.caller.host);
        let name: String = record.field("queue").unwrap_or_default();
        let queue = view.cluster.queue(&name.as_str().into());
        let queue = queue.ok_or_else(|| format!("there is no queue {name:?}"))?;
        let (own, account, class) = (submitted.resources, submitted.account, queue.name.clone());
        let credentials = Credentials { user, group, account, class, qos: QosName::DEFAULT };
        let request = resolve(&own, &mut submitted.description, &credentials, queue, view)
            .map_err(|it| it.detail().to_owned())?;

        let time = |name| record.attribute(name).map(Timestamp);
        let submitted_at = time("ctime").unwrap_or(self.now);
        let bits = record.attribute::<u32>("Hold_Types").unwrap_or(0);
        let holds = HOLD_BITS.iter().filter(|(bit, _)| bits & bit != 0).map(|(_, hold)| *hold);
        let job = Job {
            id,
            credentials,
            process_group: None,
            submit_host: submitter.caller.host.clone(),
            request: Arc::new(request),
            description: Arc::new(submitted.description),
            holds: holds.collect(),
            comment: None,
            submitted: submitted_at,
            eligible_since: time("etime").unwrap_or(submitted_at),
            modified: self.now,
            start_count: (record.attribute("start_count"))
                .unwrap_or_else(|| record.attribute::<String>("exec_host").is_some().into()),
            setbacks: <_>::default(),
            system_priority: None,
            state: JobState::QUEUED,
        };
        let mut job = credentials::complete(job, &submitter, &view.policy.credentials);
        if queue.kind() == Some(QueueType::Route) {
            routing::detain(&mut job, queue, &submitter, "it has not been routed yet".into());
        }
        Ok(job)
    }

    fn hold(&mut self, job: &mut Job, hold: Hold, why: String) {
        self.notes.push(format!("job {} is held: {why}", job.id));
        job.holds.insert(hold);
        job.comment = Some(why);
    }

    /// Once all jobs are there. Torque's system hold on a job with dependencies stands for them.
    pub(super) fn take_dependencies(&mut self, id: JobId, record: &Record) {
        let cluster = &self.batch.view.cluster;
        let saved: String = record.attribute("depend").unwrap_or_default();
        let Some(job) = cluster.job_or_pattern(id).filter(|it| it.id == id && it.is_queued())
        else {
            return;
        };
        let waits = job.holds.contains(&Hold::System);
        let is_open = |item: &&str| match item.split(':').next().unwrap_or_default() {
            "" => false,
            "synccount" => true,
            // Of the others, the job that they name has the matching `after`.
            kind if kind.starts_with("before") => kind.ends_with("array"),
            _ => waits,
        };
        let open = saved.split(',').filter(is_open).join(",");
        if open.is_empty() {
            return;
        }
        let mut job = (**job).clone();
        let is_lost = |it: &Dependency| cluster.prospect(it) == Prospect::Lost;
        match depend::read(&open, &job, cluster) {
            Ok(all) if all.iter().any(is_lost) => {
                self.hold(&mut job, Hold::System, format!("depend={open} can never be met"));
            }
            Ok(all) => {
                let holds_back = |it: &Dependency| {
                    !matches!(it, Dependency::SyncCount { .. } | Dependency::BeforeMembers(..))
                };
                if all.iter().any(holds_back) {
                    job.holds.remove(&Hold::System);
                }
                job.holds.insert(Hold::Dependency);
                Arc::make_mut(&mut job.description).dependencies = all;
            }
            Err(it) => self.hold(&mut job, Hold::System, format!("depend={open}: {}", it.detail())),
        }
        self.replace(job);
    }
}
