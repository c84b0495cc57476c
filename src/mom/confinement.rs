//! What a job is confined to on this host, and the cgroups that see to it.

use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use itertools::Itertools;
use nix::sys::stat::{major, minor};

use super::cgroup::{Cgroup, Concern, Hierarchy, MemoryLimit};
use super::gpus::Card;
use super::launch::Launch;
use super::spool::End;
use crate::model::{Bytes, ExitStatus, Usage};
use crate::syntax::mom_config::Limit;
use crate::sys::bpf::Device;

const NVIDIA_MAJOR: u32 = 195;

/// It follows from the launch alone, so the mom and each shepherd come to the same.
pub struct Confinement<'a> {
    launch: &'a Launch,
    name: String,
}

impl<'a> Confinement<'a> {
    pub fn of(launch: &'a Launch) -> Self {
        let run: String = launch.cookie.chars().filter(char::is_ascii_hexdigit).take(8).collect();
        Self { launch, name: format!("lanai-{}-{}-{run}", launch.id.number(), launch.job.rank) }
    }

    fn hierarchy(&self, concern: Concern) -> Option<&'a Hierarchy> {
        self.launch.hierarchies.iter().find(|hierarchy| hierarchy.concern == concern)
    }

    fn cgroup(&self, concern: Concern) -> Option<Cgroup<'a>> {
        Some(self.hierarchy(concern)?.cgroup(&self.name))
    }

    fn cgroups(&self) -> impl Iterator<Item = Cgroup<'a>> {
        let distinct = self.launch.hierarchies.iter().unique_by(|hierarchy| &hierarchy.parent);
        distinct.map(|hierarchy| hierarchy.cgroup(&self.name))
    }

    /// Says what it has left unconfined.
    pub fn build(&self) -> anyhow::Result<Vec<String>> {
        let mut gaps = Vec::new();
        for hierarchy in &self.launch.hierarchies {
            let cgroup = hierarchy.cgroup(&self.name);
            cgroup.create()?;
            match hierarchy.concern {
                Concern::Cores => {
                    let (own, all) = (self.launch.job.own_cores(), hierarchy.cores());
                    let exist = own.common(&all) == own;
                    if !exist {
                        gaps.push(format!("cores: it holds {own} and the node has {all}"));
                    }
                    cgroup.bind(if exist { &own } else { &all })?;
                }
                Concern::Memory => self.memory_limit().map_or(Ok(()), |it| cgroup.limit(it))?,
                Concern::Gpus => match self.foreign_devices() {
                    Ok(devices) if devices.is_empty() => {}
                    Ok(devices) => cgroup.deny(&devices)?,
                    Err(gap) => gaps.push(format!("gpus: {gap}")),
                },
                Concern::Processes => {}
            }
        }
        Ok(gaps)
    }

    pub fn entrances(&self) -> io::Result<Vec<fs::File>> {
        self.cgroups().map(|cgroup| cgroup.entrance()).collect()
    }

    /// Kills whatever is left in them, and says what went wrong.
    pub fn remove(&self) -> Option<String> {
        let failures = self.cgroups().filter_map(|cgroup| cgroup.remove().err()).collect_vec();
        failures.first().map(ToString::to_string)
    }

    /// Whether the job can open no GPU but its own.
    pub fn hides_gpus(&self) -> bool {
        self.hierarchy(Concern::Gpus).is_some() && self.foreign_devices().is_ok()
    }

    /// Where nobody hands out the GPUs, all may use them.
    fn foreign_devices(&self) -> Result<Vec<Device>, String> {
        let Launch { job, cards, .. } = self.launch;
        if !job.is_told_of_gpus() {
            return Ok(Vec::new());
        }
        let own = job.own_gpus().cloned().unwrap_or_default();
        if let Some(unknown) = own.iter().find(|it| cards.iter().all(|card| card.number != *it)) {
            return Err(format!("the device file of GPU {unknown} is not known"));
        }
        let (own, others): (Vec<&Card>, Vec<_>) =
            cards.iter().partition(|it| own.contains(it.number));
        let files = others.iter().flat_map(|card| &card.files).unique();
        let files = files.filter(|file| !own.iter().any(|card| card.files.contains(file)));
        files.filter_map(|file| device(file).transpose()).collect()
    }

    /// This host's part of `mem` and `vmem`, or `pmem` and `pvmem` for each of its cores.
    pub fn memory_limit(&self) -> Option<MemoryLimit> {
        let (job, settings) = (&self.launch.job, self.launch.place.settings());
        self.hierarchy(Concern::Memory).filter(|_| settings.enforces(Limit::Memory))?;
        let cores = u128::from(job.own_cores().count());
        let all: u128 = job.cores.iter().map(|(_, cores)| u128::from(cores.count())).sum();
        let scaled = |resource, divisor: u128| {
            let bytes = (u128::from(job.size(resource)?.0) * cores).checked_div(divisor)?;
            Some(Bytes(bytes.try_into().unwrap_or(u64::MAX)))
        };
        let planned = job.share().map(|share| share.memory).filter(|memory| memory.0 > 0);
        let resident = planned.or(scaled("mem", all).max(scaled("pmem", 1)));
        let total = scaled("vmem", all).max(scaled("pvmem", 1));
        let resident = resident.or(total.filter(|_| settings.enforces(Limit::VirtualMemory)))?;
        let swap = Bytes(total.unwrap_or(resident).0.saturating_sub(resident.0));
        Some(MemoryLimit { resident, swap })
    }

    /// The job's end, if the kernel has killed a process of it for want of memory.
    pub fn overdraft(&self) -> Option<End> {
        let limit = self.memory_limit()?.resident;
        let reason = format!("job killed: mem exceeded limit {limit} on {}", self.launch.node);
        let has_run_out = self.cgroup(Concern::Memory)?.has_run_out();
        has_run_out.then(|| End::failure(ExitStatus::OVER_MEMORY, reason))
    }

    /// The kernel's figures miss no process, and count shared memory once.
    pub fn correct(&self, sampled: Usage) -> Usage {
        let cpu_time = self.cgroup(Concern::Processes).and_then(|cgroup| cgroup.cpu_time());
        let memory = self.cgroup(Concern::Memory).and_then(|cgroup| cgroup.memory());
        Usage {
            cpu_time: cpu_time.unwrap_or(sampled.cpu_time),
            memory: memory.unwrap_or(sampled.memory),
            ..sampled
        }
    }
}

/// `None` for a file that is not there, unless NVIDIA's library would make it for any user.
fn device(file: &str) -> Result<Option<Device>, String> {
    match fs::metadata(file) {
        Ok(found) if found.file_type().is_char_device() => {
            let [major, minor] = [major(found.rdev()), minor(found.rdev())].map(|it| it as u32);
            Ok(Some(Device { major, minor }))
        }
        Ok(_) => Err(format!("{file} is not a character device")),
        Err(_) => {
            let minor = file.strip_prefix("/dev/nvidia").and_then(|number| number.parse().ok());
            Ok(minor.map(|minor| Device { major: NVIDIA_MAJOR, minor }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Vendor;
    use crate::mom::cgroup::Version;
    use crate::mom::launch::tests::launch;

    fn confinable(attributes: &[(&str, &str)]) -> Launch {
        let hierarchy = |concern| Hierarchy { concern, version: Version::V2, parent: "/x".into() };
        Launch {
            hierarchies: [Concern::Memory, Concern::Gpus].map(hierarchy).into(),
            ..launch(attributes)
        }
    }

    #[test]
    fn a_host_gets_its_part_of_the_memory() {
        let limit = |given: &[(&str, &str)]| {
            let launch = confinable(&[given, &[("exec_host", "n1/0-2+n2/0")]].concat());
            let limit = Confinement::of(&launch).memory_limit()?;
            Some((limit.resident.mb(), limit.swap.mb()))
        };
        let [mem, pmem, vmem] = ["Resource_List.mem", "Resource_List.pmem", "Resource_List.vmem"];
        assert_eq!(limit(&[]), None);
        assert_eq!(limit(&[(mem, "400mb")]), Some((300, 0)));
        assert_eq!(limit(&[(mem, "400mb"), (pmem, "200mb")]), Some((600, 0)));
        assert_eq!(limit(&[(mem, "400mb"), (vmem, "800mb")]), Some((300, 300)));
        assert_eq!(limit(&[(vmem, "800mb")]), Some((600, 0)));
        let planned = r#"{"shares":[{"tasks":3,"memory":1048576}]}"#;
        assert_eq!(limit(&[("lanai", planned), (mem, "400mb")]), Some((1, 0)));
    }

    #[test]
    fn a_job_is_kept_from_the_files_that_only_other_gpus_have() {
        let denied = |gpus, variables| {
            let files = [["/dev/nvidia90", "/dev/null"], ["/dev/nvidia90", "/dev/zero"]];
            let files = files.into_iter().chain([["/dev/nvidia91", "/gone"]]);
            let cards = (0..).zip(files).map(|(number, files)| {
                let (vendor, files) = (Vendor::Nvidia, files.map(Into::into).into());
                Card { number, vendor, files, uuid: None, rank: None }
            });
            let launch = confinable(&[("exec_gpus", gpus), ("Variable_List", variables)]);
            let launch = Launch { cards: cards.collect(), ..launch };
            let devices = Confinement::of(&launch).foreign_devices();
            let shown = |it: &Device| format!("{}:{}", it.major, it.minor);
            devices.map_or_else(|gap| gap, |devices| devices.iter().map(shown).join(" "))
        };
        assert_eq!(denied("n1-gpu/0", ""), "1:5 195:91");
        assert_eq!(denied("", "CUDA_VISIBLE_DEVICES="), "195:90 1:3 1:5 195:91");
        assert_eq!(denied("", ""), "");
        assert_eq!(denied("n1-gpu/7", ""), "the device file of GPU 7 is not known");
    }
}
