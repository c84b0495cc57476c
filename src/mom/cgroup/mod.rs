//! Control groups of both versions.
//!
//! When it starts, the mom [`find`]s a [`Hierarchy`] for each [`Concern`] and tries it. A job then
//! has one [`Cgroup`] in each. Under version 2 they are all the same folder.

mod find;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
pub use find::Powers;
use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Numbers, Seconds};
use crate::syntax::gres_conf::numbers;
use crate::sys::bpf::{self, Device};
use crate::sys::process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Concern {
    Cores,
    Memory,
    Gpus,
    /// Measuring CPU time, and knowing every process.
    Processes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Version {
    V1,
    V2,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hierarchy {
    pub concern: Concern,
    pub version: Version,
    /// Where the cgroups of jobs are made.
    pub parent: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    pub resident: Bytes,
    pub swap: Bytes,
}

impl Concern {
    fn controller(self, version: Version) -> Option<&'static str> {
        match (self, version) {
            (Self::Cores, _) => Some("cpuset"),
            (Self::Memory, _) => Some("memory"),
            (Self::Gpus, Version::V1) => Some("devices"),
            (Self::Processes, Version::V1) => Some("cpuacct"),
            (Self::Gpus | Self::Processes, Version::V2) => None,
        }
    }
}

/// It need not exist.
pub struct Cgroup<'a> {
    hierarchy: &'a Hierarchy,
    folder: PathBuf,
}

/// The kernel takes each value in one write, to a file that it has made.
fn set(folder: &Path, file: &str, value: impl ToString) -> anyhow::Result<()> {
    let (path, value) = (folder.join(file), value.to_string());
    let file = File::options().append(true).open(&path);
    file.and_then(|mut file| file.write_all(value.as_bytes()))
        .with_context(|| format!("cannot write {value} to {}", path.display()))
}

impl Hierarchy {
    pub fn cgroup(&self, name: &str) -> Cgroup<'_> {
        Cgroup { hierarchy: self, folder: self.parent.join(name) }
    }

    /// Those that jobs can be bound to.
    pub fn cores(&self) -> Numbers {
        let file = match self.version {
            Version::V1 => "cpuset.cpus",
            Version::V2 => "cpuset.cpus.effective",
        };
        let list = fs::read_to_string(self.parent.join(file)).unwrap_or_default();
        numbers(list.trim()).unwrap_or_default()
    }
}

impl Cgroup<'_> {
    fn pick<T>(&self, first: T, second: T) -> T {
        if self.hierarchy.version == Version::V1 { first } else { second }
    }

    pub fn create(&self) -> anyhow::Result<()> {
        let Hierarchy { concern, version, parent } = self.hierarchy;
        if let Some(controller) = concern.controller(*version).filter(|_| *version == Version::V2) {
            set(parent, "cgroup.subtree_control", format!("+{controller}"))?;
        }
        match fs::create_dir(&self.folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                bail!("cannot make a cgroup in {}: {error}", parent.display())
            }
            _ => Ok(()),
        }
    }

    pub fn bind(&self, cores: &Numbers) -> anyhow::Result<()> {
        if self.hierarchy.version == Version::V1 {
            let banks = fs::read_to_string(self.hierarchy.parent.join("cpuset.mems"))?;
            set(&self.folder, "cpuset.mems", banks.trim())?;
        }
        set(&self.folder, "cpuset.cpus", cores)
    }

    pub fn limit(&self, MemoryLimit { resident, swap }: MemoryLimit) -> anyhow::Result<()> {
        set(&self.folder, self.pick("memory.limit_in_bytes", "memory.max"), resident.0)?;
        let both = ("memory.memsw.limit_in_bytes", resident.0.saturating_add(swap.0));
        let (file, bytes) = self.pick(both, ("memory.swap.max", swap.0));
        // A kernel may count no swap.
        if self.folder.join(file).exists() { set(&self.folder, file, bytes) } else { Ok(()) }
    }

    pub fn deny(&self, devices: &[Device]) -> anyhow::Result<()> {
        match self.hierarchy.version {
            Version::V1 => devices.iter().try_for_each(|Device { major, minor }| {
                set(&self.folder, "devices.deny", format!("c {major}:{minor} rwm"))
            }),
            Version::V2 => bpf::deny(&self.folder, devices).context("cannot attach a BPF program"),
        }
    }

    /// A process enters by writing `0` to it.
    pub fn entrance(&self) -> io::Result<File> {
        File::options().write(true).open(self.folder.join("cgroup.procs"))
    }

    /// From a file of lines such as `oom_kill 1`.
    fn figure(&self, file: &str, name: &str) -> Option<u64> {
        let text = fs::read_to_string(self.folder.join(file)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?.parse().ok()
    }

    pub fn cpu_time(&self) -> Option<Seconds> {
        let time = match self.hierarchy.version {
            Version::V1 => {
                let text = fs::read_to_string(self.folder.join("cpuacct.usage")).ok()?;
                Duration::from_nanos(text.trim().parse().ok()?)
            }
            Version::V2 => Duration::from_micros(self.figure("cpu.stat", "usage_usec")?),
        };
        Some(Seconds(time.as_secs()))
    }

    /// Without the cache of files, which the kernel takes back when it needs to.
    pub fn memory(&self) -> Option<Bytes> {
        let [own, shared] = self.pick(["total_rss", "total_shmem"], ["anon", "shmem"]);
        let shared = self.figure("memory.stat", shared).unwrap_or(0);
        Some(Bytes(self.figure("memory.stat", own)?.saturating_add(shared)))
    }

    pub fn has_run_out(&self) -> bool {
        self.figure(self.pick("memory.oom_control", "memory.events"), "oom_kill") > Some(0)
    }

    /// Kills what is still in it. A process that waits for a dead disk keeps it in being.
    pub fn remove(&self) -> anyhow::Result<()> {
        const ROUNDS: u32 = 200;
        for _ in 0..ROUNDS {
            if fs::remove_dir(&self.folder).is_ok() || !self.folder.exists() {
                return Ok(());
            }
            let members = fs::read_to_string(self.folder.join("cgroup.procs")).unwrap_or_default();
            for pid in members.lines().filter_map(|line| line.parse().ok()) {
                process::signal(pid, libc::SIGKILL);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        bail!("{} has processes that cannot be killed", self.folder.display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files are named and laid out as in the kernel's manual.
    #[test]
    fn version_2_is_set_and_read_through_its_own_files() {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir(top.path().join("job")).unwrap();
        let events = "low 0\nhigh 0\nmax 35\noom 1\noom_kill 1\noom_group_kill 0\n";
        for (file, text) in [
            ("cgroup.subtree_control", ""),
            ("cpuset.cpus.effective", "0-3,8\n"),
            ("job/cpuset.cpus", ""),
            ("job/memory.max", ""),
            ("job/memory.swap.max", ""),
            ("job/memory.events", events),
            ("job/memory.stat", "anon_thp 1\nanon 4096\nfile 99999\nshmem 1024\n"),
            ("job/cpu.stat", "usage_usec 2999999\nuser_usec 7\n"),
        ] {
            fs::write(top.path().join(file), text).unwrap();
        }
        let (concern, version, parent) = (Concern::Memory, Version::V2, top.path().into());
        let hierarchy = Hierarchy { concern, version, parent };
        let cgroup = hierarchy.cgroup("job");
        cgroup.create().unwrap();
        cgroup.bind(&hierarchy.cores()).unwrap();
        cgroup.limit(MemoryLimit { resident: Bytes(8192), swap: Bytes(0) }).unwrap();
        let files = ["../cgroup.subtree_control", "cpuset.cpus", "memory.max", "memory.swap.max"];
        let written = files.map(|file| fs::read_to_string(cgroup.folder.join(file)).unwrap());
        assert_eq!(written, ["+memory", "0-3,8", "8192", "0"]);
        assert_eq!((cgroup.cpu_time(), cgroup.memory()), (Some(Seconds(2)), Some(Bytes(5120))));
        assert!(cgroup.has_run_out());
    }
}
