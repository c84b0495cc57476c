//! Finding out what this host lets the mom confine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use procfs::ProcessCGroup;
use procfs::process::{MountInfo, Process};

use super::{Concern, Hierarchy, MemoryLimit, Version};
use crate::model::Bytes;
use crate::mom::secret;

#[derive(Debug, Default)]
pub struct Powers {
    pub hierarchies: Vec<Hierarchy>,
    /// What it cannot confine, and why.
    pub gaps: Vec<String>,
}

impl Powers {
    pub fn find() -> Self {
        let own = Process::myself().and_then(|it| Ok((it.mountinfo()?.0, it.cgroups()?.0)));
        let (mounts, cgroups) = own.unwrap_or_default();
        let mut powers = Self::default();
        for concern in [Concern::Cores, Concern::Memory, Concern::Gpus, Concern::Processes] {
            match locate(concern, &mounts, &cgroups).and_then(tried) {
                Ok(hierarchy) => powers.hierarchies.push(hierarchy),
                Err(error) => powers.gaps.push(format!("{concern}: {error:#}")),
            }
        }
        powers
    }
}

/// Under version 1, jobs go below the mom's own cgroup, and so stay within its limits. Under
/// version 2 a cgroup with processes can have no limited ones below it, so they go at the top.
fn locate(
    concern: Concern,
    mounts: &[MountInfo],
    own: &[ProcessCGroup],
) -> anyhow::Result<Hierarchy> {
    let controller = concern.controller(Version::V1).unwrap_or_default();
    let own = own.iter().find(|it| it.controllers.iter().any(|name| name == controller));
    // A later mount may hide an earlier one.
    let of_type = |kind| mounts.iter().rev().filter(move |mount| mount.fs_type == kind);
    let is_cgroup = |folder: &PathBuf| folder.join("cgroup.procs").exists();
    let below = |mount: &MountInfo| {
        Some(mount.mount_point.join(Path::new(&own?.pathname).strip_prefix(&mount.root).ok()?))
    };
    let first = of_type("cgroup").filter(|mount| mount.super_options.contains_key(controller));
    if let Some(parent) = first.filter_map(below).find(is_cgroup) {
        return Ok(Hierarchy { concern, version: Version::V1, parent });
    }
    let parent = of_type("cgroup2").map(|mount| mount.mount_point.clone()).find(is_cgroup);
    let parent = parent.context("no cgroup for it is mounted")?;
    if let Some(controller) = concern.controller(Version::V2) {
        let offered = fs::read_to_string(parent.join("cgroup.controllers")).unwrap_or_default();
        let is_offered = offered.split_whitespace().any(|name| name == controller);
        ensure!(is_offered, "{} has no controller {controller}", parent.display());
    }
    Ok(Hierarchy { concern, version: Version::V2, parent })
}

/// A container may show cgroups that it cannot change.
fn tried(hierarchy: Hierarchy) -> anyhow::Result<Hierarchy> {
    let trial = hierarchy.cgroup(&format!("lanai-trial-{}", secret()?));
    trial.create()?;
    let result = match hierarchy.concern {
        Concern::Cores => trial.bind(&hierarchy.cores()),
        Concern::Memory => trial.limit(MemoryLimit { resident: Bytes::from_mb(1), swap: Bytes(0) }),
        Concern::Gpus => trial.deny(&[]),
        Concern::Processes => Ok(()),
    };
    trial.remove().and(result).map(|()| hierarchy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_concern_takes_the_version_that_has_its_controller() {
        let top = tempfile::tempdir().unwrap();
        for folder in ["cpu,cpuacct/mom", "unified"] {
            fs::create_dir_all(top.path().join(folder)).unwrap();
            fs::write(top.path().join(folder).join("cgroup.procs"), "").unwrap();
        }
        fs::write(top.path().join("unified/cgroup.controllers"), "memory pids\n").unwrap();
        let top = top.path().display().to_string();
        let mounts = [
            format!("1 0 0:1 /box {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct"),
            format!("2 0 0:2 / {top}/hidden rw - cgroup cgroup rw,devices"),
            format!("3 0 0:3 / {top}/unified rw - cgroup2 cgroup2 rw"),
        ];
        let mounts = mounts.map(|line| MountInfo::from_line(&line).unwrap());
        let own = [("cpuacct", "/box/mom"), ("devices", "/")].map(|(name, path)| ProcessCGroup {
            hierarchy: 1,
            controllers: vec![name.into()],
            pathname: path.into(),
        });
        let found = |concern| match locate(concern, &mounts, &own) {
            Ok(it) => format!("{} {}", it.version, it.parent.display()).replace(&top, ""),
            Err(error) => error.to_string().replace(&top, ""),
        };
        assert_eq!(found(Concern::Processes), "v1 /cpu,cpuacct/mom");
        assert_eq!([found(Concern::Memory), found(Concern::Gpus)], ["v2 /unified"; 2]);
        assert_eq!(found(Concern::Cores), "/unified has no controller cpuset");
    }
}
