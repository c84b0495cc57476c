//! What a shepherd needs to know to run a job, read from the attributes of QueueJob.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use itertools::Itertools;
use nix::unistd::{Uid, User};
use serde::{Deserialize, Serialize};

use super::cgroup::Hierarchy;
use super::errand::Seat;
use super::spool::JobName;
use super::{Mom, Settings};
use crate::model::{
    Bytes, GpuMode, GroupName, HostName, MomPorts, Numbers, Seconds, UserName, Vendor,
};
use crate::net::Endpoint;
use crate::site::Home;
use crate::syntax::mom_config::JobSettings;
use crate::syntax::quantity;
use crate::syntax::staging::{self, StagedFile};
use crate::wire::{Attribute, Code, Particulars, Rejection, ShareOfHost, Stamp, hosts, list};

pub const DEFAULT_PATH: &str = "/bin:/usr/bin";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub id: JobName,
    pub job: JobSpec,
    pub node: HostName,
    pub manager_port: u16,
    #[serde(default)]
    pub socket: PathBuf,
    pub place: Place,
    /// `PBS_JOBCOOKIE`, which also marks the job's processes.
    pub cookie: String,
    /// All GPUs of the node, as the mom last saw them. None in a sandbox.
    #[serde(default)]
    pub cards: Vec<super::gpus::Card>,
    #[serde(default)]
    pub hierarchies: Vec<Hierarchy>,
}

/// Where jobs run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Node {
        environment: Vec<(String, String)>,
        settings: JobSettings,
    },
    Sandbox {
        home: OsString,
        path: OsString,
        #[serde(default)]
        settings: JobSettings,
    },
}

impl Place {
    pub fn settings(&self) -> &JobSettings {
        let (Self::Node { settings, .. } | Self::Sandbox { settings, .. }) = self;
        settings
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    pub queue: String,
    pub user: UserName,
    pub group: Option<GroupName>,
    pub cores: Vec<(HostName, Numbers)>,
    pub gpus: Vec<(HostName, Numbers)>,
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
    #[serde(default)]
    pub stage_in: Vec<StagedFile>,
    #[serde(default)]
    pub stage_out: Vec<StagedFile>,
    /// What the job asks for that this mom cannot do.
    pub unsupported: Option<String>,
    /// This node's place in `cores`. The first runs the script.
    #[serde(default)]
    pub rank: usize,
    /// Where the moms of `cores` listen.
    #[serde(default)]
    pub ports: Vec<u16>,
    /// `Resource_List`.
    #[serde(default)]
    pub resources: Vec<(String, String)>,
    #[serde(default)]
    pub account: String,
    /// When the server started this run, by its clock.
    #[serde(default)]
    pub started: i64,
    #[serde(default)]
    pub stamp: Option<Stamp>,
    /// It goes on when it loses a host other than its first.
    #[serde(default)]
    pub is_fault_tolerant: bool,
    /// That of `qsub -T`.
    pub kind: Option<String>,
    pub interactive: Option<Interactive>,
    pub particulars: Option<Particulars>,
    pub gpu_mode: Option<GpuMode>,
}

/// Where `qsub -I` waits, and the command of its `-x`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interactive {
    pub host: HostName,
    pub port: u16,
    pub command: Option<String>,
    /// That of `-X`, as `PROTOCOL:COOKIE:SCREEN`.
    pub authority: Option<String>,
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
    pub(super) fn new(mom: &Mom, id: JobName, job: JobSpec, cookie: String) -> Self {
        let Settings { node, socket, place, ports, .. } = &mom.settings;
        let (node, socket, place) = (node.clone(), socket.clone(), place.clone());
        let mut cards = mom.gpus.cards();
        if cards.is_empty() && !mom.settings.is_sandbox() {
            cards = super::gpus::unexamined(job.share().map(|share| &share.gpu_files));
        }
        Self {
            id,
            job,
            node,
            manager_port: ports.manager,
            socket,
            place,
            cookie,
            cards,
            hierarchies: mom.powers.hierarchies.clone(),
        }
    }

    /// The mom of the job's host with this rank.
    pub fn mom_of(&self, rank: usize) -> Endpoint {
        let (host, port) = (self.job.host(rank), self.job.ports.get(rank).copied());
        match &self.place {
            Place::Node { .. } => Endpoint::Tcp(host, port.unwrap_or(MomPorts::default().manager)),
            Place::Sandbox { home, .. } => Endpoint::Unix(Home::at(home.into()).mom_socket(&host)),
        }
    }

    pub fn has_login_shell(&self) -> bool {
        let JobSettings { skip_login, skip_interactive_login, .. } = self.place.settings();
        let skips =
            if self.job.interactive.is_some() { skip_interactive_login } else { skip_login };
        !skips && !self.is_sandbox()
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
        };
        let cores =
            parsed(find("exec_host"), hosts::parse_exec_host)?.ok_or(missing("exec_host"))?;
        let [entries, ports] = ["exec_host", "exec_port"].map(|it| text(it).unwrap_or_default());
        let entries = entries.split('+').filter_map(|entry| Some(entry.rsplit_once('/')?.0));
        let ports = entries.zip(ports.split('+')).unique_by(|(host, _)| *host);
        let resources = attributes.iter().filter(|it| it.name == "Resource_List");
        let resources = resources.filter_map(|it| Some((it.resource.clone()?, it.text().into())));
        // The server vouches for this host, and the user for any other that the job names.
        let owner = text("Job_Owner").unwrap_or_default();
        let port = find("interactive").filter(|_| asks_for(&"interactive"));
        let interactive = parsed(port, |port| port.parse().ok())?.map(|port| Interactive {
            host: owner.rsplit('@').next().unwrap_or_default().into(),
            port,
            command: text("inter_cmd"),
            authority: text("forward_x11"),
        });
        Ok(Self {
            cores,
            rank: 0,
            stamp: None,
            ports: ports.map_while(|(_, port)| port.parse().ok()).collect(),
            resources: resources.collect(),
            account: text("Account_Name").unwrap_or_default(),
            started: parsed(find("start_time"), |time| time.parse().ok())?.unwrap_or(0),
            is_fault_tolerant: asks_for(&"fault_tolerant"),
            kind: text("jobtype"),
            interactive,
            // A stock server also sends 1, for one thread, when the job has named no mode.
            gpu_mode: match parsed(find("gpu_flags"), |it| it.parse::<u32>().ok())?
                .map(|it| it % 1000)
            {
                Some(0) => Some(GpuMode::Shared),
                Some(3) => Some(GpuMode::ExclusiveProcess),
                Some(1)
                    if text("Resource_List.nodes").is_some_and(|it| it.contains(":exclusive")) =>
                {
                    Some(GpuMode::ExclusiveProcess)
                }
                _ => None,
            },
            particulars: parsed(find(Particulars::ATTRIBUTE), |it| serde_json::from_str(it).ok())?,
            name: text("Job_Name").unwrap_or("STDIN".into()),
            queue: text("queue").unwrap_or_default(),
            user: text("euser").ok_or(missing("euser"))?.as_str().into(),
            group: text("egroup").as_deref().map(Into::into),
            gpus: parsed(find("exec_gpus"), hosts::parse_exec_gpus)?.unwrap_or_default(),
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
            stage_in: parsed(find("stagein"), |it| staging::parse(it).ok())?.unwrap_or_default(),
            stage_out: parsed(find("stageout"), |it| staging::parse(it).ok())?.unwrap_or_default(),
            unsupported: None,
            variables,
        })
    }

    /// The last value that `Variable_List` gives to `name`.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_os_str())
    }

    pub fn resource(&self, wanted: &str) -> Option<&str> {
        self.resources.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    /// As in Torque, a limit of zero is none.
    pub fn size(&self, resource: &str) -> Option<Bytes> {
        quantity::size(self.resource(resource)?).ok().filter(|size| size.0 > 0)
    }

    pub fn duration(&self, resource: &str) -> Option<Seconds> {
        duration(self.resource(resource)?).filter(|time| time.0 > 0)
    }

    /// Asks the user database.
    pub fn is_run_by(&self, uid: Uid) -> bool {
        let user = User::from_name(self.user.as_str()).ok().flatten();
        user.map_or(self.user.as_str() == uid.to_string(), |user| user.uid == uid)
    }

    /// The name is empty if the job has no such host.
    pub fn host(&self, rank: usize) -> HostName {
        self.cores.get(rank).map_or("".into(), |(host, _)| host.clone())
    }

    pub fn has_seat(&self, Seat { rank, core }: Seat) -> bool {
        let has = |cores: &Numbers| core.is_none_or(|core| (core as u64) < cores.count());
        self.cores.get(rank).is_some_and(|(_, cores)| has(cores))
    }

    /// That of this node, if the server is Lanai's.
    pub fn share(&self) -> Option<&ShareOfHost> {
        self.particulars.as_ref()?.shares.get(self.rank)
    }

    /// Whether the server has given it GPUs, or said that it gets none.
    pub fn is_told_of_gpus(&self) -> bool {
        let is_emptied =
            |vendor: Vendor| self.variable(vendor.selector()).is_some_and(OsStr::is_empty);
        !self.gpus.is_empty() || [Vendor::Nvidia, Vendor::Amd].into_iter().any(is_emptied)
    }

    pub fn own_cores(&self) -> Numbers {
        self.cores.get(self.rank).map(|(_, cores)| cores.clone()).unwrap_or_default()
    }

    /// How many of the job's cores are on the hosts before this node.
    pub fn cores_before(&self) -> u64 {
        self.cores.iter().take(self.rank).map(|(_, cores)| cores.count()).sum()
    }

    /// The GPUs of this node, by the name that the server has for it.
    pub fn own_gpus(&self) -> Option<&Numbers> {
        let (own, _) = self.cores.get(self.rank)?;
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
    quantity::umask(text).map(|mask| mask & 0o777)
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
            socket: "/spool/mom.sock".into(),
            place: Place::Node { environment: Vec::new(), settings: JobSettings::default() },
            cookie: "C00C1E".into(),
            cards: Vec::new(),
            hierarchies: Vec::new(),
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
    fn each_host_has_one_port_however_often_it_is_named() {
        let job = spec(&[("exec_host", "a/0+a/1+b/0"), ("exec_port", "15003+15003+16003")]);
        assert_eq!(job.unwrap().ports, [15003, 16003]);
    }
}
