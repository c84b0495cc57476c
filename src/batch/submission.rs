//! Reading the attributes of a QueueJob request.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::resources::{self, ResourceList, bad_value};
use super::{holds, mail, proxy};
use crate::model::{
    AccountName, Description, Hold, HostName, JobAttribute, JobId, QueueName, Settings, Timestamp,
    UserName, Value,
};
use crate::syntax::{quantity, staging};
use crate::wire::{Attribute, Code, Rejection, list};

/// The longest value of an attribute that is kept in memory.
const MAX_TEXT: usize = 64 << 10;
/// The most that all such values of a job may have together.
const MAX_DESCRIPTION: usize = 512 << 10;
/// The start of the year 10000.
const LAST_TIME: i64 = 253_402_300_800;

/// Stock clients send these, and the server knows better or has no use for them.
const DROPPED: [&str; 4] = ["submit_host", "request_version", "gpu_flags", "idle_slot_limit"];
/// Torque's attributes for checkpoints and for Crays.
const IDLE: &str = "checkpoint_dir checkpoint_name checkpoint_restart_status copy_on_rerun \
    external_nodes login_node_id login_property multi_req_alps reservation_id";

#[derive(Debug, Default)]
pub struct Submitted {
    pub description: Description,
    pub resources: ResourceList,
    pub account: Option<AccountName>,
    pub holds: BTreeSet<Hold>,
    /// As it was written.
    pub depend: Option<String>,
    /// `-J`.
    pub chosen_id: Option<String>,
    variables: Vec<BString>,
}

impl Submitted {
    pub fn read(
        attributes: &[Attribute],
        user: &UserName,
        server: &Settings,
    ) -> Result<Self, Rejection> {
        check_total_size(attributes)?;
        let mut submitted = Self::default();
        for attribute in attributes {
            match attribute.name.as_str() {
                "Variable_List" => submitted.variables.extend(list::split(&attribute.value)),
                // It has several lines, and says no more than `L_Request`.
                "req_information" => {}
                "submit_args" => {
                    let text = attribute.text().replace(char::is_control, " ");
                    let kept: String = text.chars().take(MAX_TEXT).collect();
                    submitted.description.set(JobAttribute::SubmitArgs, &kept);
                }
                "Resource_List" if resources::is_extra(attribute, server) => {
                    let name = attribute.resource.as_deref().unwrap_or_default();
                    submitted.resources.set(name, checked_text(attribute)?.into());
                }
                _ => submitted.add(attribute, checked_text(attribute)?, user)?,
            }
        }
        if submitted.description.get(JobAttribute::Interactive).is_some() {
            if Attribute::find(attributes, "job_array_request").is_some() {
                return Err(Code::BAD_VALUE.because("interactive job can not be job array"));
            }
            submitted.description.set(JobAttribute::Rerunable, "False");
        }
        if let (Some(_), None) = (
            submitted.description.get(JobAttribute::ForwardX11),
            submitted.description.get(JobAttribute::Interactive),
        ) {
            submitted.description.ignored.push("-X without -I".into());
        }
        if submitted.variables.iter().any(|item| item.contains(&0)) {
            return Err(Code::BAD_VALUE.because("a variable cannot hold a zero byte"));
        }
        let has = |name| Attribute::find(attributes, name).is_some();
        if has("req_information") && !has("L_Request") {
            return Err(Code::NOT_SUPPORTED.because("-L needs Lanai's qsub, or that of Torque 6.1"));
        }
        submitted.add_task_requests()?;
        Ok(submitted)
    }

    fn add(&mut self, attribute: &Attribute, text: &str, user: &UserName) -> Result<(), Rejection> {
        let name = attribute.name.as_str();
        match (name, &attribute.resource, name.parse()) {
            // Moab's spelling.
            ("Resource_List", Some(it), _) if it == "depend" => self.depend = Some(text.into()),
            ("Resource_List", Some(resource), _) => {
                self.resources.set(resource, resources::normalize(name, resource, text)?);
            }
            ("Account_Name", ..) => self.account = (!text.is_empty()).then(|| text.into()),
            ("depend", ..) => self.depend = Some(text.into()),
            ("Execution_Time", ..) => {
                let time = text.parse().ok().filter(|time| (0..LAST_TIME).contains(time));
                let time =
                    time.ok_or_else(|| bad_value(name, text, "expected seconds since 1970"))?;
                self.description.start_after = Some(Timestamp(time));
            }
            ("Hold_Types", ..) => self.holds = holds::parse(text)?,
            (proxy::CHOSEN_ID, ..) => self.chosen_id = Some(text.into()),
            (proxy::OWNER, ..) => {
                let owner = text.split('@').next().map(UserName::from);
                self.description.submitter = owner.filter(|owner| owner != user);
            }
            (proxy::USERS, ..)
                if text.split(',').all(|it| it.split('@').next() == Some(user.as_str())) => {}
            (proxy::USERS, ..) => {
                return Err(
                    Code::BAD_USER.because(format!("a job of {user} runs as {user}; drop -u"))
                );
            }
            (_, _, Ok(JobAttribute::UserKillDelay)) if text.parse::<u32>().is_err() => {
                return Err(bad_value(name, text, "expected a number of seconds"));
            }
            (_, _, Ok(JobAttribute::Interactive))
                if !matches!(text.parse(), Ok(1024..=u16::MAX)) =>
            {
                return Err(bad_value(name, text, "expected the port at which qsub -I waits"));
            }
            (_, _, Ok(JobAttribute::JoinPath)) if !matches!(text, "oe" | "eo" | "n") => {
                return Err(bad_value(name, text, "expected oe, eo or n"));
            }
            (
                _,
                _,
                Ok(
                    flag @ (JobAttribute::Rerunable
                    | JobAttribute::FaultTolerant
                    | JobAttribute::NodeExclusive),
                ),
            ) => {
                let value =
                    quantity::flag(text).map_err(|_| bad_value(name, text, "expected y or n"))?;
                self.description.set(flag, &Value::Flag(value).to_string());
            }
            (_, _, Ok(files @ (JobAttribute::Stagein | JobAttribute::Stageout))) => {
                staging::parse(text).map_err(|reason| bad_value(name, text, reason))?;
                self.description.set(files, text);
            }
            (_, _, Ok(JobAttribute::MailUsers)) => {
                let unusable = mail::addresses(text).filter(|it| !mail::is_address(it));
                self.description.ignored.extend(unusable.map(|it| format!("mail to {it}").into()));
                self.description.set(JobAttribute::MailUsers, text);
            }
            (_, _, Ok(JobAttribute::ProxyUser)) => {
                let (proxy, group) = text.split_once(':').unwrap_or((text, ""));
                if proxy != user.as_str() {
                    return Err(
                        Code::BAD_USER.because(format!("the job is {user}'s, not {proxy}'s"))
                    );
                }
                self.description.set(JobAttribute::ProxyUser, proxy);
                if !group.is_empty() {
                    self.description.set(JobAttribute::GroupList, group);
                }
            }
            (_, _, Ok(known)) => self.description.set(known, text),
            _ if DROPPED.contains(&name) => {}
            _ if IDLE.split(' ').any(|it| it == name) => self.description.ignored.push(name.into()),
            _ => {
                let detail = format!("a job has no attribute {name:?}; check the -W options");
                return Err(Code::UNKNOWN_ATTRIBUTE.because(detail));
            }
        }
        Ok(())
    }

    fn variable(&self, wanted: &str) -> Option<&str> {
        let mut pairs = self.variables.iter().map(|item| list::variable(item));
        pairs.find(|(name, _)| *name == wanted.as_bytes())?.1.to_str().ok()
    }

    /// Gives the job a name, and the full paths of its two output files.
    pub fn complete_paths(&mut self, id: JobId, host: &HostName) {
        let name = self.description.get(JobAttribute::Name).filter(|name| !name.is_empty());
        let name = name.unwrap_or("STDIN").to_owned();
        let folder = (self.variable("PBS_O_WORKDIR"))
            .or(self.description.get(JobAttribute::InitWorkDir))
            .or(self.variable("PBS_O_HOME"))
            .map_or("$HOME".into(), |folder| folder.trim_end_matches('/').to_owned());
        for (attribute, letter) in [(JobAttribute::OutputPath, 'o'), (JobAttribute::ErrorPath, 'e')]
        {
            let given = self.description.get(attribute).filter(|path| !path.is_empty());
            let mut path = given.map_or_else(|| format!("{host}:{folder}/"), str::to_owned);
            if !path.split('/').next().is_some_and(|first| first.contains(':')) {
                let base = if path.starts_with('/') { String::new() } else { format!("{folder}/") };
                path = format!("{host}:{base}{path}");
            }
            if path.ends_with('/') {
                path = format!("{path}{}.{letter}{}", name.replace('/', "_"), id.number());
            }
            self.description.set(attribute, &path);
        }
        self.description.set(JobAttribute::Name, &name);
    }

    /// `Variable_List`, with what the server adds.
    pub fn variables(&self, queue: &QueueName, server: &HostName, host: &HostName) -> BString {
        let own = self.variables.iter().filter(|item| !item.starts_with(b"PBS_O_QUEUE="));
        let missing = [("PBS_O_HOST", host), ("PBS_O_SERVER", server)]
            .into_iter()
            .filter(|(name, _)| self.variable(name).is_none())
            .map(|(name, value)| format!("{name}={value}").into());
        let first = BString::from(format!("PBS_O_QUEUE={queue}"));
        list::join([first].into_iter().chain(own.cloned()).chain(missing))
    }
}

fn check_total_size(attributes: &[Attribute]) -> Result<(), Rejection> {
    let kept =
        attributes.iter().filter(|it| !matches!(&*it.name, "Variable_List" | "req_information"));
    match kept.map(|it| it.name.len() + it.value.len().min(MAX_TEXT)).sum::<usize>() {
        ..=MAX_DESCRIPTION => Ok(()),
        size => Err(Code::BAD_VALUE.because(format!(
            "the job's attributes have {size} bytes, above the limit of {MAX_DESCRIPTION}"
        ))),
    }
}

/// The value as text that is safe to store, log and show.
pub fn checked_text(attribute: &Attribute) -> Result<&str, Rejection> {
    let fault = match attribute.value.to_str() {
        _ if attribute.value.len() > MAX_TEXT => format!("is longer than {MAX_TEXT} bytes"),
        Err(_) => "is not UTF-8 text".into(),
        Ok(text) if text.contains(char::is_control) => "holds a control character".into(),
        Ok(text) => return Ok(text),
    };
    Err(Code::BAD_VALUE.because(format!("the value of {:?} {fault}", attribute.full_name())))
}
