//! What Torque's own moms need beyond the common protocol: those before 6.1, and those with cgroups.

use std::sync::Arc;

use itertools::Itertools;

use super::{Batch, Obituary};
use crate::model::{
    Allocation, Bytes, Cluster, Hardware, HostName, HostShare, Job, JobAttribute, JobId, JobState,
    Numbers, Series, Timestamp,
};
use crate::sched::View;
use crate::syntax::quantity;
use crate::syntax::staging;
use crate::wire::{Attribute, CopyFiles, Direction, FilePair, Object, hosts};

/// A mom cuts the stem of a job's files to this many bytes.
const LONGEST_STEM: usize = 61;
/// The kind of a [`FilePair`] that is stdout or stderr.
const STANDARD_FILE: u8 = 1;
const STAGED_FILE: u8 = 3;

/// Torque's `hashname`, the stem of the job's files on its mom: `12.head`, `12-3.head`.
pub fn file_stem(cluster: &Cluster, job: JobId) -> String {
    cluster.full_id(job).replace('[', "-").replace(']', "").chars().take(LONGEST_STEM).collect()
}

/// `exec_host` and `exec_port`, which for 4.2 have an entry for each core.
pub fn hosts_and_ports(view: &View, allocation: &Allocation) -> [Attribute; 2] {
    let first = allocation.first_host().and_then(|host| view.node(host)?.platform.stock.as_ref());
    let port = |share: &HostShare| view.node(&share.node).map(|node| node.spec.ports.manager);
    let (hosts, ports) = if first.is_some_and(|mom| mom.series == Series::From4_2) {
        let shares = allocation.hosts.iter();
        let slots = shares.flat_map(|share| share.cores.iter().map(move |core| (share, core)));
        let hosts = slots.clone().map(|(share, core)| format!("{}/{core}", share.node)).join("+");
        (hosts, slots.filter_map(|(share, _)| port(share)).join("+"))
    } else {
        (hosts::exec_host(allocation), allocation.hosts.iter().filter_map(port).join("+"))
    };
    [Attribute::new("exec_host", hosts), Attribute::new("exec_port", ports)]
}

/// A host of a job whose mom has cgroups.
struct Confined<'a> {
    share: &'a HostShare,
    hardware: &'a Hardware,
}

/// A mom takes the first entry that its name occurs in, so `node1` must come before `node10`.
fn confined<'a>(view: &'a View, allocation: &'a Allocation) -> Vec<Confined<'a>> {
    let hosts = allocation.hosts.iter().filter_map(|share| {
        let hardware = view.node(&share.node)?.platform.stock.as_ref()?.cgroups.as_ref()?;
        Some(Confined { share, hardware })
    });
    hosts.sorted_by_key(|host| host.hardware.name.len()).collect()
}

/// Whether the job can open only its own GPUs, which CUDA then counts from 0.
pub fn confines_gpus(view: &View, allocation: &Allocation) -> bool {
    confined(view, allocation).iter().any(|host| host.hardware.confines_gpus)
}

/// What moms with cgroups fill them with. They start no job without it.
pub fn cgroup_attributes(view: &View, job: &Job, allocation: &Allocation) -> Vec<Attribute> {
    let hosts = confined(view, allocation);
    if hosts.is_empty() {
        return Vec::new();
    }
    let by_host = |name, numbers: fn(&Confined) -> Numbers| {
        let mut entries =
            hosts.iter().map(|host| format!("{}:{}", host.hardware.name, numbers(host)));
        Attribute::new(name, entries.join("+"))
    };
    let mut attributes = vec![
        by_host("cpuset_string", |host| host.hardware.processors_of(&host.share.cores)),
        // Memory is counted by the host, so the job may need any part of it.
        by_host("memset_string", |host| host.hardware.memory_nodes.clone()),
    ];
    if allocation.has_gpus() && confines_gpus(view, allocation) {
        attributes.push(by_host("gpus_reserved", |host| host.share.gpus.clone()));
    }
    attributes.extend(memory_limits(job, &hosts));
    attributes
}

/// A mom reads its limits from `req_information`: here one task on each host, which has all of that
/// host's share.
fn memory_limits(job: &Job, hosts: &[Confined]) -> Vec<Attribute> {
    let size = |name| job.description.resource(name).and_then(|it| quantity::size(it).ok());
    let cores: u64 = hosts.iter().map(|host| host.share.cores.count()).sum();
    let limits = |host: &Confined| {
        let own = host.share.cores.count();
        let of_whole = size("vmem").map(|vmem| vmem.0 / cores.max(1));
        let per_core = size("pvmem").map(|it| it.0).max(of_whole);
        let memory = host.share.memory;
        // It refuses a job whose memory and swap together are less than its memory.
        (memory, per_core.map_or(Bytes(0), |it| Bytes(it.saturating_mul(own)).max(memory)))
    };
    let groups = hosts.iter().map(|host| (limits(host), &host.hardware.name)).into_group_map();
    if groups.keys().all(|limits| *limits == (Bytes(0), Bytes(0))) {
        return Vec::new();
    }
    let mut attributes = Vec::new();
    for (index, ((memory, with_swap), names)) in groups.into_iter().sorted().enumerate() {
        let entry = |key: &str, value: String| {
            Attribute::resource("req_information", &format!("{key}.{index}"), value)
        };
        attributes.push(entry("task_count", names.len().to_string()));
        attributes.push(entry("lprocs", "1".into()));
        let sizes = [("memory", memory), ("swap", with_swap)].into_iter().filter(|it| it.1.0 > 0);
        attributes.extend(sizes.map(|(key, it)| entry(key, format!("{}kb", it.0.div_ceil(1024)))));
        attributes.extend(names.iter().map(|name| entry("hostlist", format!("{name}:ppn=1"))));
    }
    attributes
}

/// What makes a mom before 6.1 deliver a job's output; `None` if there is nothing to copy.
pub fn output_to_copy(cluster: &Cluster, job: &Job) -> Option<CopyFiles> {
    let words = &job.description;
    let (joined, kept) = (words.get(JobAttribute::JoinPath), words.get(JobAttribute::KeepFiles));
    let streams =
        [('o', JobAttribute::OutputPath, "OU"), ('e', JobAttribute::ErrorPath, "ER")].into_iter();
    let files = streams.filter_map(|(letter, path, suffix)| {
        let goes_elsewhere = joined.is_some_and(|it| it.ends_with(letter) && it.len() == 2)
            || kept.is_some_and(|it| it.contains(letter));
        let remote = words.get(path).filter(|it| !goes_elsewhere && !it.ends_with(":/dev/null"))?;
        let local = format!("{}.{suffix}", file_stem(cluster, job.id));
        Some(FilePair { kind: STANDARD_FILE, local, remote: remote.into() })
    });
    copy_request(cluster, job, Direction::Out, files.chain(staged(job, JobAttribute::Stageout)))
}

/// The files of `stagein`, which any stock mom is told to fetch before it gets the job.
pub fn input_to_copy(cluster: &Cluster, job: &Job) -> Option<CopyFiles> {
    copy_request(cluster, job, Direction::In, staged(job, JobAttribute::Stagein))
}

fn staged(job: &Job, list: JobAttribute) -> impl Iterator<Item = FilePair> {
    let files = job.description.get(list).into_iter().flat_map(staging::parse).flatten();
    files.map(|file| FilePair {
        kind: STAGED_FILE,
        remote: format!("{}:{}", file.host, file.remote),
        local: file.local,
    })
}

fn copy_request(
    cluster: &Cluster,
    job: &Job,
    direction: Direction,
    files: impl Iterator<Item = FilePair>,
) -> Option<CopyFiles> {
    let copy = CopyFiles {
        job: cluster.full_id(job.id),
        owner: job.credentials.user.to_string(),
        user: job.credentials.user.to_string(),
        group: job.effective_group().to_string(),
        direction,
        files: files.collect(),
    };
    (!copy.files.is_empty()).then_some(copy)
}

impl Batch {
    /// Takes what a mom before 6.1 answers to [`super::Errand::AskUsage`].
    pub fn take_usage(&mut self, from: &HostName, jobs: &[Object], now: Timestamp) {
        for Object { name, attributes, .. } in jobs {
            let Some(mut job) = self.view.cluster.find_job(name).map(|job| (**job).clone()) else {
                continue;
            };
            let JobState::Running(run) = &mut job.state else { continue };
            if run.allocation.first_host() == Some(from) {
                let Obituary { usage, session, .. } = Obituary::read(0, attributes);
                (run.usage, run.session) = (Some(usage), session.or(run.session));
                let id = job.id;
                self.view.cluster.jobs.insert(id, Arc::new(job));
                self.check_usage(id, now);
            }
        }
    }
}
