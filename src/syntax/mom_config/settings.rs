//! What `mom_priv/config` can set.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Factor, LoadRule};
use crate::model::{HostName, Seconds, Usage};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct MomConfig {
    /// The host, and the port if one is given.
    pub servers: Vec<(HostName, Option<u16>)>,
    /// `$mom_host`.
    pub name: Option<HostName>,
    pub node: NodeSettings,
    pub jobs: JobSettings,
}

/// The part that only the mom needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSettings {
    /// `$status_update_time`.
    pub status_time: Option<Seconds>,
    pub health: HealthCheck,
    pub arch: Option<String>,
    pub opsys: Option<String>,
    /// `size[fs=FOLDER]`.
    pub sized_folder: Option<String>,
    pub load: LoadRule,
    pub variable_attributes: Vec<VariableAttribute>,
    /// `$remote_reconfig`.
    pub takes_remote_config: bool,
}

/// `$varattr`: a command whose output is part of the node's status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableAttribute {
    /// How long its output is good; `None` for ever.
    pub life: Option<Seconds>,
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    pub script: Option<String>,
    /// It runs before each so many statuses; with 0 only when the mom starts.
    pub interval: u32,
    pub at_job_start: bool,
    pub at_job_end: bool,
    /// `$down_on_error`.
    pub marks_down: bool,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self {
            script: None,
            interval: 1,
            at_job_start: false,
            at_job_end: false,
            marks_down: false,
        }
    }
}

/// The part that a shepherd needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSettings {
    /// `mom_priv` itself, where prologues and epilogues lie.
    pub hook_folder: OsString,
    /// `$prologalarm`.
    pub hook_time: Seconds,
    /// `$reduce_prolog_checks`.
    pub trusts_hooks: bool,
    pub presetup_prologue: Option<String>,
    /// `$source_login_batch false`.
    pub skip_login: bool,
    /// `$source_login_interactive false`.
    pub skip_interactive_login: bool,
    /// `$job_starter`.
    pub starter: Option<String>,
    /// `$tmpdir`.
    pub scratch: Option<String>,
    pub node_file_suffix: String,
    /// `$job_output_file_umask`.
    pub umask: Option<u32>,
    pub shared_folders: Vec<SharedFolder>,
    /// `$spool_as_final_name`.
    pub writes_in_place: bool,
    /// `$attempt_to_make_dir`.
    pub makes_output_folder: bool,
    /// `$rcpcmd`, in words.
    pub copy_command: Vec<String>,
    /// `$check_poll_time`.
    pub poll_time: Seconds,
    /// `$max_join_job_wait_time`.
    pub join_time: Seconds,
    /// `$job_oom_score_adjust`.
    pub oom_score: Option<i16>,
    pub unenforced: Vec<Limit>,
    /// `$cputmult` and `$wallmult`.
    pub cpu_factor: Factor,
    pub wall_factor: Factor,
    /// `$xauthpath`.
    pub xauth: Option<String>,
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            hook_folder: OsString::new(),
            hook_time: Seconds(300),
            trusts_hooks: false,
            presetup_prologue: None,
            skip_login: false,
            skip_interactive_login: false,
            starter: None,
            scratch: None,
            node_file_suffix: String::new(),
            umask: None,
            shared_folders: Vec::new(),
            writes_in_place: false,
            makes_output_folder: false,
            copy_command: Vec::new(),
            poll_time: Seconds(45),
            join_time: Seconds(600),
            oom_score: None,
            unenforced: Vec::new(),
            cpu_factor: Factor::ONE,
            wall_factor: Factor::ONE,
            xauth: None,
        }
    }
}

impl JobSettings {
    pub fn poll_time(&self) -> Duration {
        Duration::from_secs(self.poll_time.0)
    }

    /// What `used` counts for on this node.
    pub fn charged(&self, used: Usage) -> Usage {
        let (cpu_time, walltime) =
            (self.cpu_factor.times(used.cpu_time), self.wall_factor.times(used.walltime));
        Usage { cpu_time, walltime, ..used }
    }

    pub fn enforces(&self, limit: Limit) -> bool {
        !self.unenforced.contains(&limit)
    }
}

/// What `$ignwalltime`, `$igncput`, `$ignmem` and `$ignvmem` turn off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Walltime,
    CpuTime,
    Memory,
    VirtualMemory,
}

/// `$usecp`: a folder of other hosts that this one has mounted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedFolder {
    /// A name, or `*` and the end of one.
    pub hosts: String,
    pub there: String,
    pub here: String,
}
