//! A job as the server's status reply describes it.

use std::str::FromStr;

use bstr::ByteSlice;
use smol_str::SmolStr;

use crate::batch::Obituary;
use crate::model::{
    AccountName, Description, ExitStatus, GroupName, HostName, Job, JobAttribute, JobId, Numbers,
    QueueName, Timestamp, Usage, UserName,
};
use crate::wire::{Attribute, Object, hosts, list};

/// The attributes that the scheduler or its commands read.
const DESCRIBED: [JobAttribute; 6] = [
    JobAttribute::Name,
    JobAttribute::Priority,
    JobAttribute::Rerunable,
    JobAttribute::GroupList,
    JobAttribute::NodeExclusive,
    JobAttribute::Extensions,
];

/// It stands in the resources for `-L`, which Torque keeps apart from them.
pub const NUMA_REQUEST: &str = "req_information";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    Queued,
    /// By a hold, a dependency or a start time, or on its way to a queue.
    Held,
    Running,
    Suspended,
    /// It still has its hosts, and is being ended or requeued.
    Leaving,
    Complete,
}

#[derive(Clone, Debug)]
pub struct Sighting {
    pub id: JobId,
    pub phase: Phase,
    pub created: Timestamp,
    pub eligible: Option<Timestamp>,
    pub user: UserName,
    pub submit_host: HostName,
    pub group: GroupName,
    pub account: Option<AccountName>,
    pub queue: QueueName,
    pub description: Description,
    /// This and what follows may be left from an earlier run.
    pub started: Option<Timestamp>,
    pub hosts: Vec<(HostName, Numbers)>,
    pub gpus: Vec<(HostName, Numbers)>,
    /// The `CUDA_VISIBLE_DEVICES` in its variables, if that is a list of numbers.
    pub told_gpus: Option<Numbers>,
    pub session: Option<u32>,
    pub usage: Option<Usage>,
    pub exit_status: Option<ExitStatus>,
}

/// `12[3]` of `12[3].head`. An array itself is no job.
pub fn job_id(name: &str) -> Option<JobId> {
    name.split('.').next()?.parse().ok().filter(|id: &JobId| !id.is_array())
}

/// An attribute's value, safe to store, log and show.
pub fn text(object: &Object, name: &str) -> Option<SmolStr> {
    Attribute::find(&object.attributes, name).map(clean).filter(|text| !text.is_empty())
}

pub fn number<N: FromStr>(object: &Object, name: &str) -> Option<N> {
    Attribute::find(&object.attributes, name)?.text().trim().parse().ok()
}

fn clean(attribute: &Attribute) -> SmolStr {
    attribute.text().chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl Sighting {
    pub fn read(id: JobId, job: &Object) -> Self {
        let moment = |name| number(job, name).map(Timestamp);
        let owner = text(job, "Job_Owner").unwrap_or_default();
        let (owner, submit_host) = owner.split_once('@').unwrap_or((&owner, ""));
        let user = text(job, "euser").unwrap_or(owner.into());
        let hosts = text(job, "exec_host").and_then(|it| hosts::parse_exec_host(&it));
        let gpus = text(job, "exec_gpus").and_then(|it| hosts::parse_exec_gpus(&it));
        let Obituary { usage, session, .. } = Obituary::read(0, &job.attributes);
        Self {
            id,
            phase: Phase::of(job, hosts.is_some()),
            created: moment("ctime").unwrap_or_default(),
            eligible: moment("etime"),
            user: user.as_str().into(),
            submit_host: submit_host.into(),
            group: text(job, "egroup").unwrap_or(user).as_str().into(),
            account: text(job, "Account_Name").map(|name| name.as_str().into()),
            queue: text(job, "queue").unwrap_or_default().as_str().into(),
            description: description(job),
            started: moment("start_time"),
            hosts: hosts.unwrap_or_default(),
            gpus: gpus.unwrap_or_default(),
            told_gpus: told_gpus(job),
            session: session.filter(|session| *session > 0),
            usage: job.attributes.iter().any(|it| it.name == "resources_used").then_some(usage),
            exit_status: number(job, "exit_status").map(ExitStatus),
        }
    }

    /// Whether `job` was made from the same words.
    pub fn describes(&self, job: &Job) -> bool {
        let (seen, known) = (&self.description, &job.description);
        (self.created, &self.queue, &self.user)
            == (job.submitted, &job.credentials.class, &job.credentials.user)
            && (&seen.resources, &seen.attributes) == (&known.resources, &known.attributes)
            && (self.account.is_none() || self.account == job.credentials.account)
    }
}

impl Phase {
    fn of(job: &Object, has_hosts: bool) -> Self {
        let is_being_requeued = matches!(number(job, "substate"), Some(60..=63));
        match (text(job, "job_state").as_deref(), has_hosts) {
            (Some("C"), _) => Self::Complete,
            (Some("R" | "S" | "Q"), true) if is_being_requeued => Self::Leaving,
            (Some("Q"), _) if !is_being_requeued => Self::Queued,
            (Some("R"), true) => Self::Running,
            (Some("S"), true) => Self::Suspended,
            (Some("E"), true) => Self::Leaving,
            _ => Self::Held,
        }
    }

    pub fn holds_hosts(self) -> bool {
        matches!(self, Self::Running | Self::Suspended | Self::Leaving)
    }
}

fn description(job: &Object) -> Description {
    let nodes = text(job, "Resource_List.nodes");
    let resource = |attribute: &Attribute| {
        let value = clean(attribute);
        match (attribute.name.as_str(), attribute.resource.as_deref()?) {
            // The server's own notes, which come and go.
            ("Resource_List", "procct") => None,
            ("Resource_List", "neednodes") if nodes.is_some() => None,
            ("Resource_List", name) => Some((name.into(), value)),
            (NUMA_REQUEST, "task_count.0") if nodes.is_none() => Some((NUMA_REQUEST.into(), value)),
            _ => None,
        }
    };
    let mut resources: Vec<(SmolStr, SmolStr)> =
        job.attributes.iter().filter_map(resource).collect();
    resources.sort();
    let attributes = DESCRIBED.iter().filter_map(|name| Some((*name, text(job, name.into())?)));
    Description {
        resources: resources.into(),
        attributes: attributes.collect(),
        ..Description::default()
    }
}

fn told_gpus(job: &Object) -> Option<Numbers> {
    const NAME: &str = "CUDA_VISIBLE_DEVICES";
    let variables = &Attribute::find(&job.attributes, "Variable_List")?.value;
    let items = variables.contains_str(NAME).then(|| list::split(variables))?;
    let (_, value) =
        items.iter().map(|it| list::variable(it)).rfind(|it| it.0 == NAME.as_bytes())?;
    value.to_str().ok()?.split(',').map(|number| number.parse().ok()).collect()
}
