//! What a shepherd needs to know to run a job, read from the attributes of QueueJob.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::spool::JobName;
use crate::model::{GroupName, HostName, Numbers, Seconds, UserName};
use crate::syntax::mom_config::JobSettings;
use crate::wire::{Attribute, Code, Rejection, hosts, list};

pub const DEFAULT_PATH: &str = "/bin:/usr/bin";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub id: JobName,
    pub job: JobSpec,
    pub node: HostName,
    pub manager_port: u16,
    pub place: Place,
    /// `PBS_JOBCOOKIE`, which also marks the job's processes.
    pub cookie: String,
    /// All GPUs of the node, as the mom last saw them. None in a sandbox.
    #[serde(default)]
    pub cards: Vec<super::gpus::Card>,
}

/// Where jobs run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Node { environment: Vec<(String, String)>, settings: JobSettings },
    Sandbox { home: OsString, path: OsString },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    pub queue: String,
    pub user: UserName,
    pub group: Option<GroupName>,
    /// This node is the first.
    pub cores: Vec<(HostName, Numbers)>,
    pub gpus: Vec<(HostName, Numbers)>,
    /// `Resource_List.nodes`.
    pub nodes: Option<String>,
    pub walltime: Option<Seconds>,
    pub variables: Vec<(OsString, OsString)>,
    /// `Shell_Path_List`.
    pub shells: String,
    pub arguments: String,
    pub umask: Option<u32>,
    pub output_path: OsString,
    pub error_path: OsString,
    /// The stream whose file takes both.
    pub joined_into: Option<Stream>,
    pub kept: Vec<Stream>,
    /// What the job asks for that this mom cannot do.
    pub unsupported: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub fn letter(self) -> char {
        match self {
            Self::Stdout => 'o',
            Self::Stderr => 'e',
        }
    }

    pub fn spool_suffix(self) -> &'static str {
        match self {
            Self::Stdout => "OU",
            Self::Stderr => "ER",
        }
    }
}

impl Launch {
    pub fn has_login_shell(&self) -> bool {
        matches!(&self.place, Place::Node { settings, .. } if !settings.skip_login)
    }

    pub fn is_sandbox(&self) -> bool {
        matches!(self.place, Place::Sandbox { .. })
    }
}

impl JobSpec {
    pub fn read(attributes: &[Attribute]) -> Result<Self, Rejection> {
        let find = |name: &str| Attribute::find(attributes, name).filter(|it| !it.value.is_empty());
        let text = |name: &str| find(name).map(|found| found.text().into_owned());
        let missing = |name: &str| Code::BAD_VALUE.because(format!("the job has no {name}"));
        let path = |name| Ok(OsStr::from_bytes(&find(name).ok_or(missing(name))?.value).into());
        let variables = find("Variable_List").map(|found| list::split(&found.value));
        let variables: Vec<_> = (variables.iter().flatten().map(|item| list::variable(item)))
            .map(|(name, value)| (name.trim_ascii(), value))
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, value)| (OsStr::from_bytes(name).into(), OsStr::from_bytes(value).into()))
            .collect();
        let keeps =
            |stream: &Stream| text("Keep_Files").is_some_and(|it| it.contains(stream.letter()));
        let asks_for = |name: &&str| {
            find(name).is_some_and(|it| it.value != "0" && !it.value.eq_ignore_ascii_case(b"false"))
                || (*name == "PBS_O_ROOTDIR" && variables.iter().any(|(it, _)| it == *name))
        };
        let unsupported = ["interactive", "stagein", "stageout", "PBS_O_ROOTDIR"];
        Ok(Self {
            name: text("Job_Name").unwrap_or("STDIN".into()),
            queue: text("queue").unwrap_or_default(),
            user: text("euser").ok_or(missing("euser"))?.as_str().into(),
            group: text("egroup").as_deref().map(Into::into),
            cores: parsed(find("exec_host"), hosts::parse_exec_host)?
                .ok_or(missing("exec_host"))?,
            gpus: parsed(find("exec_gpus"), hosts::parse_exec_gpus)?.unwrap_or_default(),
            nodes: text("Resource_List.nodes"),
            walltime: parsed(find("Resource_List.walltime"), duration)?,
            shells: text("Shell_Path_List").unwrap_or_default(),
            arguments: text("job_arguments").unwrap_or_default(),
            umask: parsed(find("umask"), umask)?,
            output_path: path("Output_Path")?,
            error_path: path("Error_Path")?,
            joined_into: match text("Join_Path").as_deref() {
                Some("oe") => Some(Stream::Stdout),
                Some("eo") => Some(Stream::Stderr),
                _ => None,
            },
            kept: Stream::BOTH.into_iter().filter(keeps).collect(),
            unsupported: unsupported.into_iter().find(asks_for).map(Into::into),
            variables,
        })
    }

    /// The last value that `Variable_List` gives to `name`.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_os_str())
    }

    /// The GPUs of this node, by the name that the server has for it.
    pub fn own_gpus(&self) -> Option<&Numbers> {
        let (own, _) = self.cores.first()?;
        self.gpus.iter().find(|(host, _)| host == own).map(|(_, numbers)| numbers)
    }
}

fn parsed<T>(
    attribute: Option<&Attribute>,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Rejection> {
    let Some(attribute) = attribute else { return Ok(None) };
    let (name, text) = (attribute.full_name(), attribute.text());
    let unreadable = || Code::BAD_VALUE.because(format!("cannot read {name} {text:?}"));
    parse(&text).map(Some).ok_or_else(unreadable)
}

/// A server sends `HH:MM:SS`.
fn duration(text: &str) -> Option<Seconds> {
    let add = |sum: u64, part: &str| sum.checked_mul(60)?.checked_add(part.parse().ok()?);
    text.split(':').try_fold(0, add).map(Seconds)
}

/// qsub turns `022` into `18`.
fn umask(text: &str) -> Option<u32> {
    let radix = if text.starts_with('0') { 8 } else { 10 };
    u32::from_str_radix(text, radix).ok().map(|mask| mask & 0o777)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn spec(more: &[(&str, &str)]) -> Result<JobSpec, Rejection> {
        let least = [
            ("Job_Name", "train"),
            ("euser", "user"),
            ("exec_host", "n1/0"),
            ("Output_Path", "head:/work/train.o7"),
            ("Error_Path", "head:/work/train.e7"),
        ];
        let attribute = |&(name, value): &(&str, &str)| match name.split_once('.') {
            Some((name, resource)) => Attribute::resource(name, resource, value),
            None => Attribute::new(name, value),
        };
        JobSpec::read(&more.iter().chain(&least).map(attribute).collect::<Vec<_>>())
    }

    /// Job 7.head on the real node n1, with these attributes before the needed ones.
    pub fn launch(attributes: &[(&str, &str)]) -> Launch {
        Launch {
            id: JobName::new("7.head").unwrap(),
            job: spec(attributes).unwrap(),
            node: "n1".into(),
            manager_port: 15003,
            place: Place::Node { environment: Vec::new(), settings: JobSettings::default() },
            cookie: "C00C1E".into(),
            cards: Vec::new(),
        }
    }

    #[test]
    fn a_missing_or_unreadable_attribute_is_named() {
        let detail = |name, value| spec(&[(name, value)]).unwrap_err().detail().to_owned();
        assert_eq!(detail("euser", ""), "the job has no euser");
        assert_eq!(detail("exec_gpus", "n1/0"), "cannot read exec_gpus \"n1/0\"");
        assert_eq!(
            detail("Resource_List.walltime", "soon"),
            "cannot read Resource_List.walltime \"soon\""
        );
    }

    #[test]
    fn numbers_are_read_as_a_server_writes_them() {
        let job = spec(&[("Resource_List.walltime", "100:01:02"), ("umask", "18")]).unwrap();
        assert_eq!((job.walltime, job.umask), (Some(Seconds(360_062)), Some(0o22)));
        assert_eq!(umask("0027"), Some(0o27));
        assert_eq!(duration("18446744073709551615:00"), None);
    }

    #[test]
    fn a_node_takes_only_the_gpus_of_its_exact_name() {
        let own = |gpus| spec(&[("exec_gpus", gpus)]).unwrap().own_gpus().map(Numbers::list);
        assert_eq!(own("n10-gpu/0+n1-gpu/3+n1-gpu/1").as_deref(), Some("1,3"));
        assert_eq!(own("n10-gpu/0"), None);
    }

    #[test]
    fn what_cannot_be_done_is_noticed() {
        let unsupported = |name, value| spec(&[(name, value)]).unwrap().unsupported;
        assert_eq!(unsupported("stageout", "a@head:b").as_deref(), Some("stageout"));
        assert_eq!(unsupported("Variable_List", "PBS_O_ROOTDIR=/x").unwrap(), "PBS_O_ROOTDIR");
        assert_eq!(unsupported("interactive", "False"), None);
    }
}
