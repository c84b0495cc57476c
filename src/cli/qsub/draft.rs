//! A job as its options describe it, and the attributes that say so to the server.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use itertools::Itertools;
use nix::unistd::{Gid, Uid};

use super::options::{Effect, Options};
use super::origin::{Origin, bytes};
use super::start_time;
use crate::model::{Bytes, HostName, JobAttribute as Kept};
use crate::syntax::assignments::{self, EXTENSIONS};
use crate::syntax::quantity;
use crate::syntax::task_request::{self, TaskRequest};
use crate::sys::accounts;
use crate::wire::terminal::SECRET_VARIABLE;
use crate::wire::{Attribute, list};

const HOLDS: &str = "Hold_Types";
const CHOSEN_ID: &str = "job_id";
const ARRAYS: &str = "for an array, which is -J in PBS Pro, write -t";
/// The job gets these as `PBS_O_HOME` and so on.
const DESCRIBED: [&str; 7] = ["HOME", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ", "LANG"];

/// Values by name, in the order in which the names first came.
#[derive(Default)]
struct Table(Vec<(BString, BString)>);

impl Table {
    fn as_list(&self) -> BString {
        list::join(self.0.iter().map(|(name, value)| bstr::join("=", [name, value])))
    }

    fn get(&self, wanted: &str) -> Option<&BString> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
    }

    fn set(&mut self, name: impl Into<BString>, value: impl Into<BString>) {
        let (name, value) = (name.into(), value.into());
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name, value)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Script,
    CommandLine,
}

pub struct Draft<'a> {
    origin: &'a Origin,
    attributes: Table,
    resources: Table,
    /// Where `-l gres=` was last given.
    gres_level: Option<Level>,
    variables: Table,
    /// The `;`-separated items of `-W x=`.
    extensions: Vec<(Level, BString)>,
    /// The values of `-L`.
    tasks: Vec<(Level, String)>,
    export_all: bool,
    start_folder: Option<PathBuf>,
    work_folder: Option<PathBuf>,
    pub queue: String,
    pub server: Option<String>,
    pub quiet: bool,
    pub retry_seconds: Option<u64>,
    pub interactive: bool,
    pub forwards_x: bool,
}

fn name(attribute: Kept) -> &'static str {
    attribute.into()
}

impl<'a> Draft<'a> {
    /// With the defaults of a new job.
    pub fn new(origin: &'a Origin, job_name: &str, command_line: &[u8]) -> Self {
        let (mut draft, config) = (Self::blank(origin), &origin.config);
        let flag = |on| if on { "TRUE" } else { "FALSE" };
        for (attribute, default) in [
            (name(Kept::Checkpoint), config.checkpoint.as_deref().unwrap_or("u")),
            (HOLDS, "n"),
            (name(Kept::JoinPath), "n"),
            (name(Kept::KeepFiles), "n"),
            (name(Kept::MailPoints), "a"),
            (name(Kept::Priority), "0"),
            (name(Kept::Rerunable), flag(!config.not_rerunnable)),
            (name(Kept::FaultTolerant), flag(config.fault_tolerant)),
            (name(Kept::JobRadix), "0"),
            (name(Kept::Name), job_name),
            ("submit_host", origin.host.as_str()),
        ] {
            draft.attributes.set(attribute, default);
        }
        if !command_line.is_empty() {
            draft.attributes.set(name(Kept::SubmitArgs), command_line);
        }
        if config.sends_group {
            draft
                .attributes
                .set(name(Kept::GroupList), accounts::group_name(Gid::current()).as_str());
        }
        if config.sends_uid {
            draft.variables.set("PBS_O_UID", Uid::current().to_string());
        }
        draft
    }

    pub fn blank(origin: &'a Origin) -> Self {
        Self {
            origin,
            attributes: Table::default(),
            tasks: Vec::new(),
            retry_seconds: origin.config.retry_seconds,
            resources: Table::default(),
            gres_level: None,
            variables: Table::default(),
            extensions: Vec::new(),
            export_all: false,
            start_folder: None,
            work_folder: None,
            queue: String::new(),
            server: None,
            quiet: false,
            interactive: false,
            forwards_x: false,
        }
    }

    /// A later option replaces an earlier one, so the script's must come first.
    pub fn apply(&mut self, options: &Options, level: Level) -> Result<(), String> {
        options.0.iter().try_for_each(|(flag, value)| {
            (self.take(flag.effect, value, level))
                .map_err(|reason| format!("illegal {} value {value:?}: {reason}", flag.name))
        })
    }

    /// What no single option shows.
    pub fn check(&self) -> Result<(), String> {
        let has = |attribute| self.attributes.get(attribute).is_some();
        match has(CHOSEN_ID) && !has(name(Kept::ProxyUser)) {
            true => Err(format!("The -J option can only be used in conjunction with -P; {ARRAYS}")),
            false => Ok(()),
        }
    }

    fn take(&mut self, effect: Effect, value: &[u8], level: Level) -> Result<(), String> {
        let text = || value.to_str().map_err(|_| "it is not UTF-8 text".to_owned());
        match effect {
            Effect::Set(attribute, form) => {
                form.check(text()?)?;
                self.attributes.set(name(attribute), value);
            }
            Effect::Send(attribute) => self.attributes.set(attribute, text()?),
            Effect::Enable(attribute) => self.attributes.set(name(attribute), "TRUE"),
            Effect::Hold => self.attributes.set(HOLDS, "u"),
            Effect::Stream(attribute) => {
                let stream = self.origin.stream(self.current_folder(), value)?;
                self.attributes.set(name(attribute), stream);
            }
            Effect::StartTime => {
                self.attributes.set("Execution_Time", start_time::epoch(text()?)?.to_string());
            }
            Effect::Tasks => {
                task_request::parse(text()?)?;
                self.tasks.retain(|(from, _)| *from == level);
                self.tasks.push((level, text()?.into()));
            }
            Effect::Retry => {
                self.retry_seconds = Some(text()?.parse().map_err(|_| "write a whole number")?);
            }
            Effect::Resources => {
                for (resource, amount) in assignments::resources(value)? {
                    // As with `x=GRES`, those of one level add up, or a job would lose its GPU.
                    let adds = resource == "gres" && self.gres_level.replace(level) == Some(level);
                    let earlier = self.resources.get(&resource).filter(|_| adds);
                    let amount = bstr::join(",", earlier.into_iter().chain([&amount]));
                    self.resources.set(resource, amount);
                }
            }
            Effect::Attributes => {
                for (attribute, value) in assignments::attributes(value)? {
                    self.take_attribute(&attribute, value, level)?;
                }
            }
            Effect::Variables => {
                for (variable, value) in assignments::variables(value)? {
                    let value = value.or_else(|| self.origin.variable(&variable).cloned());
                    self.variables.set(variable, value.unwrap_or_default());
                }
            }
            Effect::ExportAll => self.export_all = true,
            Effect::StartFolder => self.start_folder = Some(self.origin.existing_folder(value)?),
            Effect::WorkFolder => self.work_folder = Some(self.origin.existing_folder(value)?),
            Effect::Destination => {
                let (queue, server) = text()?.split_once('@').unzip();
                self.queue = queue.unwrap_or(text()?).into();
                self.server = server.map(Into::into);
            }
            Effect::Quiet => self.quiet = true,
            Effect::Interactive => self.interactive = true,
            Effect::Command if level == Level::Script => {
                return Err("it belongs on the command line, with its command".into());
            }
            Effect::Command => {}
            Effect::ForwardX => self.forwards_x = true,
            Effect::RootFolder if value.starts_with(b"/") => {
                self.variables.set("PBS_O_ROOTDIR", value)
            }
            Effect::RootFolder => return Err("write the whole path of a folder on the node".into()),
            Effect::ChosenId if text()?.parse::<u32>().is_ok() => {
                self.attributes.set(CHOSEN_ID, value)
            }
            Effect::ChosenId => return Err(format!("it takes a job's number, with -P; {ARRAYS}")),
        }
        Ok(())
    }

    fn take_attribute(
        &mut self,
        attribute: &str,
        value: BString,
        level: Level,
    ) -> Result<(), String> {
        match (attribute, self.attributes.get(attribute)) {
            (EXTENSIONS | "X", _) => {
                let items =
                    value.split_str(";").map(<[u8]>::trim_ascii).filter(|item| !item.is_empty());
                for item in items {
                    self.extensions.retain(|(from, old)| *from == level || key(old) != key(item));
                    self.extensions.push((level, item.into()));
                }
            }
            ("interactive", _) => {
                self.interactive =
                    quantity::flag(&value.to_str_lossy()).or(Err("write true or false"))?
            }
            ("stagein" | "stageout", Some(earlier)) => {
                self.attributes.set(attribute, bstr::join(",", [earlier, &value]));
            }
            // The attribute is decimal.
            ("umask", _) => {
                let mask = quantity::umask(&value.to_str_lossy());
                let mask = mask.filter(|mask| *mask <= 0o777).ok_or("write a mask such as 027")?;
                self.attributes.set(attribute, mask.to_string());
            }
            _ => self.attributes.set(attribute, value),
        }
        Ok(())
    }

    /// Tells the job's mom where this qsub waits, and how to know it.
    pub fn await_call(&mut self, port: u16, secret: &str, command: Option<BString>) {
        self.attributes.set(name(Kept::Interactive), port.to_string());
        self.attributes.set(name(Kept::Rerunable), "FALSE");
        self.variables.set(SECRET_VARIABLE, secret);
        if let Some(command) = command {
            self.attributes.set(name(Kept::InterCmd), command);
        }
    }

    pub fn forward_x(&mut self, authority: String) {
        self.attributes.set(name(Kept::ForwardX11), authority);
    }

    /// Torque's qsub changes to the folder of `-d` as soon as it reads that option.
    fn current_folder(&self) -> &PathBuf {
        self.start_folder.as_ref().unwrap_or(&self.origin.folder)
    }

    fn work_folder(&self) -> BString {
        bytes(self.work_folder.as_ref().unwrap_or(self.current_folder()))
    }

    pub fn into_attributes(mut self, server: Option<&HostName>) -> Vec<Attribute> {
        self.attributes.set(name(Kept::InitWorkDir), self.work_folder());
        self.attributes.set("Variable_List", self.variable_list(server));
        if !self.tasks.is_empty() {
            let typed = self.tasks.iter().map(|(_, text)| format!("-L {text}")).join(" ");
            let parts = task_request::parse_all(&typed).unwrap_or_default();
            let spelled_out = parts.iter().enumerate().map(spell_out).join("\n");
            self.attributes.set("req_information", spelled_out);
            self.attributes.set(name(Kept::TaskRequest), typed);
        }
        let (output, error) = (name(Kept::OutputPath), name(Kept::ErrorPath));
        let joined = match self.attributes.get(name(Kept::JoinPath)).map(|join| join.as_slice()) {
            Some(b"oe") => self.attributes.get(output).map(|path| (error, path.clone())),
            Some(b"eo") => self.attributes.get(error).map(|path| (output, path.clone())),
            _ => None,
        };
        if let Some((stream, path)) = joined {
            self.attributes.set(stream, path);
        }
        self.into_list()
    }

    /// For qalter: nothing but what the options say.
    pub fn into_changes(mut self) -> Vec<Attribute> {
        if !self.variables.0.is_empty() {
            self.attributes.set("Variable_List", self.variables.as_list());
        }
        self.into_list()
    }

    fn into_list(mut self) -> Vec<Attribute> {
        if !self.extensions.is_empty() {
            let items = self.extensions.iter().map(|(_, item)| item);
            self.attributes.set(EXTENSIONS, bstr::join(";", items));
        }
        let plain = (self.attributes.0.into_iter())
            .map(|(name, value)| Attribute::bytes(&name.to_str_lossy(), value));
        let resources = self.resources.0.into_iter().map(|(resource, value)| Attribute {
            resource: Some(resource.to_string()),
            ..Attribute::bytes("Resource_List", value)
        });
        plain.chain(resources).collect()
    }

    fn variable_list(&self, server: Option<&HostName>) -> BString {
        let mut all = Table::default();
        all.set("PBS_O_HOME", "/");
        for variable in DESCRIBED {
            if let Some(value) = self.origin.variable(variable) {
                all.set(format!("PBS_O_{variable}"), value.clone());
            }
        }
        if let Some(folder) = &self.start_folder {
            all.set("PBS_O_INITDIR", bytes(folder));
        }
        all.set("PBS_O_WORKDIR", self.work_folder());
        all.set("PBS_O_HOST", self.origin.host.as_str());
        if let Some(server) =
            self.origin.config.server_host.as_deref().or(server.map(HostName::as_str))
        {
            all.set("PBS_O_SERVER", server);
        }
        // Inside a job, the PBS_O_ variables describe that job's submission and not this one.
        let exported = (self.origin.environment.iter())
            .filter(|(variable, _)| self.export_all && !variable.starts_with(b"PBS_O_"));
        for (variable, value) in exported.chain(&self.variables.0) {
            all.set(variable.clone(), value.clone());
        }
        all.as_list()
    }
}

/// A `-L` as Torque's server reads it, which does not look at `L_Request`.
fn spell_out((index, part): (usize, &TaskRequest)) -> String {
    let kb =
        |size: Option<Bytes>, times| size.map(|it| format!("{}kb", it.kb().saturating_mul(times)));
    let filled = |text: String| Some(text).filter(|text| !text.is_empty());
    let lines = [
        ("task count", Some(part.tasks.to_string())),
        ("lprocs", Some(part.cores.map_or("all".into(), |cores| cores.to_string()))),
        ("total_mem", kb(part.memory, part.tasks)),
        ("mem", kb(part.memory, 1)),
        ("total_swap", kb(part.swap, part.tasks)),
        ("swap", kb(part.swap, 1)),
        ("disk", kb(part.disk, 1)),
        ("gpus", (part.gpus > 0).then(|| part.gpus.to_string())),
        ("max tpn", part.most_per_node.map(|most| most.to_string())),
        ("thread usage policy", Some("allowthreads".into())),
        ("placement type", part.place.map(Into::into)),
        ("gres", filled(part.gres.join(","))),
        ("features", filled(part.features.join(","))),
    ];
    let mut lines =
        lines.iter().filter_map(|(key, it)| Some(format!("      {key}: {}\n", it.as_ref()?)));
    format!("    req[{index}]\n{}", lines.join(""))
}

/// The `gres` of `GRES:gpu@2`.
fn key(extension: &[u8]) -> Vec<u8> {
    let key = extension.iter().take_while(|byte| !b":=".contains(byte));
    key.map(u8::to_ascii_lowercase).collect()
}
