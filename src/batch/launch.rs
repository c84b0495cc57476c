//! What a mom is told of a job.

use bstr::BString;
use itertools::Itertools;

use super::resources::{self, Reader};
use super::stock_moms;
use crate::model::{Allocation, Duty, Job, JobAttribute, JobId, MomKind, Run, Scope, Vendor};
use crate::sched::{View, has_prefix_clash};
use crate::wire::{Attribute, Particulars, ShareOfHost, hosts, list};

/// A stock mom refuses a job with an attribute that it does not know.
const FOR_MOM: &[JobAttribute] = &[
    JobAttribute::Name,
    JobAttribute::Checkpoint,
    JobAttribute::ErrorPath,
    JobAttribute::OutputPath,
    JobAttribute::JoinPath,
    JobAttribute::KeepFiles,
    JobAttribute::Shell,
    JobAttribute::Arguments,
    JobAttribute::Umask,
    JobAttribute::FaultTolerant,
    JobAttribute::JobRadix,
    JobAttribute::Stagein,
    JobAttribute::Stageout,
    JobAttribute::Interactive,
    JobAttribute::InterCmd,
    JobAttribute::ForwardX11,
    JobAttribute::Jobtype,
];

const GPU_SELECTORS: [&str; 2] = [Vendor::Nvidia.selector(), Vendor::Amd.selector()];

/// The attributes of the QueueJob request that starts `job`. Its obituary goes to `server`,
/// which is `host` or `host:port`.
pub fn attributes_for_mom(
    view: &View,
    server: &str,
    job: &Job,
    run: &Run,
    variables: &[u8],
) -> Vec<Attribute> {
    let (credentials, allocation) = (&job.credentials, &run.allocation);
    let nodes = || allocation.hosts.iter().filter_map(|share| view.node(&share.node));
    let variables = with_index(job.id, variables.into());
    let [exec_host, exec_port] = stock_moms::hosts_and_ports(view, allocation);
    let mut attributes = vec![
        Attribute::new("Job_Owner", format_args!("{}@{}", credentials.user, job.submit_host)),
        Attribute::new("queue", &credentials.class),
        Attribute::new("server", server),
        exec_host,
        exec_port,
        Attribute::bytes("Variable_List", with_gpu_selector(view, allocation, &variables)),
        Attribute::new("euser", &credentials.user),
        Attribute::new("egroup", job.effective_group()),
        Attribute::new("hashname", stock_moms::file_stem(&view.cluster, job.id)),
        Attribute::new("start_time", run.started.0),
    ];
    let misread = nodes().any(|node| node.mom == MomKind::Stock) && has_prefix_clash(allocation);
    let gpus = hosts::exec_gpus(allocation).filter(|_| !misread);
    attributes.extend(gpus.map(|gpus| Attribute::new("exec_gpus", gpus)));
    attributes.extend(stock_moms::cgroup_attributes(view, job, allocation));

    let described = job.description.attributes.iter().filter(|(name, _)| FOR_MOM.contains(name));
    let is_interactive = job.description.get(JobAttribute::Interactive).is_some();
    let described =
        described.filter(|(name, _)| is_interactive || *name != JobAttribute::ForwardX11);
    attributes.extend(described.map(|(name, value)| Attribute::new(name.into(), value)));
    let limits =
        job.description.resources.iter().filter(|it| resources::reader(&it.0) == Reader::Both);
    attributes
        .extend(limits.map(|(name, value)| Attribute::resource("Resource_List", name, value)));
    attributes.extend(credentials.account.iter().map(|it| Attribute::new("Account_Name", it)));
    let mode = job.request.options.gpu_mode.filter(|_| allocation.has_gpus());
    attributes.extend(mode.map(|mode| Attribute::new("gpu_flags", mode as u8)));
    if nodes().all(|node| node.mom == MomKind::Lanai) {
        let gres = job.description.resource("gres");
        attributes.extend(gres.map(|gres| Attribute::resource("Resource_List", "gres", gres)));
        let json = serde_json::to_string(&particulars(view, job, allocation));
        attributes.extend(json.map(|json| Attribute::new(Particulars::ATTRIBUTE, json)));
    }
    attributes
}

/// A member's environment. The one that it shares may be from a qsub -V inside another member.
pub(super) fn with_index(id: JobId, variables: BString) -> BString {
    let Some(index) = id.index() else { return variables };
    let others = list::split(&variables).into_iter().filter(|it| !it.starts_with(b"PBS_ARRAYID="));
    list::join([format!("PBS_ARRAYID={index}").into()].into_iter().chain(others))
}

fn particulars(view: &View, job: &Job, allocation: &Allocation) -> Particulars {
    let shares = allocation.hosts.iter().map(|it| ShareOfHost {
        tasks: it.tasks,
        memory: it.memory,
        gpu_files: view.policy.gres_conf.of(&it.node).files.clone(),
    });
    let per_task = job.request.gres.iter().find(|it| it.name.is_gpu() && it.scope == Scope::Task);
    Particulars {
        shares: shares.collect(),
        gpus_per_task: per_task.map(|need| need.count),
        submitted: (job.setbacks.requeues > 0).then_some(job.submitted),
    }
}

/// Replaces the user's choice of GPUs by those that the job holds on every one of its hosts.
///
/// A mom that reads `exec_gpus` overrides this with its own host's share. One that does not gives
/// all hosts this list, which is why it names no GPU that any of them lacks.
pub(super) fn with_gpu_selector(view: &View, allocation: &Allocation, variables: &[u8]) -> BString {
    // A site that declares no GPUs shares them out in its own way, as does another scheduler.
    if view.duty == Duty::ServeOnly
        || view.inventory.hosts().all(|(host, _)| view.inventory.gpus(host) == 0)
    {
        return variables.into();
    }
    let mut items = list::split(variables);
    items
        .retain(|item| !GPU_SELECTORS.iter().any(|name| list::variable(item).0 == name.as_bytes()));
    if stock_moms::confines_gpus(view, allocation) || view.attachment.confines(allocation) {
        return list::join(items);
    }
    let hosts = allocation.hosts.iter().filter_map(|share| {
        Some((view.inventory.host(view.inventory.find(&share.node)?), &share.gpus))
    });
    let hosts = hosts.filter(|(host, _)| !host.gpus.is_empty()).collect_vec();
    let everywhere = hosts.iter().map(|(_, gpus)| (*gpus).clone()).reduce(|a, b| a.common(&b));
    let everywhere = everywhere.unwrap_or_default();
    for vendor in [Vendor::Nvidia, Vendor::Amd] {
        if hosts.iter().any(|(host, _)| host.vendor == vendor) {
            let list = everywhere.iter().map(|number| vendor.usual_ordinal(number)).join(",");
            items.push(format!("{}={list}", vendor.selector()).into());
        }
    }
    list::join(items)
}
