//! `diagnose`, also called as `mdiag`. Each topic has a file.

mod credentials;
mod fairshare;
mod jobs;
mod nodes;
mod priority;
mod queue;
mod reservations;
mod system;

use std::process::ExitCode;

use super::maui::Common;
use crate::model::CredentialKind;

/// Show what the scheduler knows about one topic
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    topic: Topic,
    /// Only this job, node, reservation or credential
    name: Option<String>,
    /// With -q: the limits to judge by (off, soft or hard)
    #[arg(short = 'l', value_name = "LEVEL")]
    level: Option<String>,
    /// Say more
    #[arg(short = 'v')]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Topic {
    /// Accounts
    #[arg(short = 'a')]
    accounts: bool,
    /// Classes
    #[arg(short = 'c')]
    classes: bool,
    /// Fairshare
    #[arg(short = 'f')]
    fairshare: bool,
    /// Groups
    #[arg(short = 'g')]
    groups: bool,
    /// Jobs
    #[arg(short = 'j')]
    jobs: bool,
    /// Frames
    #[arg(short = 'm')]
    frames: bool,
    /// Nodes
    #[arg(short = 'n')]
    nodes: bool,
    /// Priorities
    #[arg(short = 'p')]
    priority: bool,
    /// Why jobs are blocked
    #[arg(short = 'q')]
    queue: bool,
    /// QOS levels
    #[arg(short = 'Q')]
    qos: bool,
    /// Reservations
    #[arg(short = 'r')]
    reservations: bool,
    /// The resource manager
    #[arg(short = 'R')]
    manager: bool,
    /// The scheduler itself
    #[arg(short = 'S')]
    system: bool,
    /// Partitions; with another topic, only the partition named
    #[arg(short = 't', value_name = "PARTITION", num_args = 0..=1)]
    partition: Option<Option<String>>,
    /// Users
    #[arg(short = 'u')]
    users: bool,
}

type Show = fn(&Args) -> anyhow::Result<ExitCode>;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let topic = &args.topic;
    let topics: [(bool, Show); 14] = [
        (topic.accounts, |args| credentials::run(args, CredentialKind::Account)),
        (topic.classes, |args| credentials::run(args, CredentialKind::Class)),
        (topic.groups, |args| credentials::run(args, CredentialKind::Group)),
        (topic.qos, |args| credentials::run(args, CredentialKind::Qos)),
        (topic.users, |args| credentials::run(args, CredentialKind::User)),
        (topic.fairshare, fairshare::run),
        (topic.jobs, jobs::run),
        (topic.frames, nodes::frames),
        (topic.nodes, nodes::run),
        (topic.priority, priority::run),
        (topic.queue, queue::run),
        (topic.reservations, reservations::run),
        (topic.manager, system::manager),
        (topic.system, system::run),
    ];
    match topics.iter().filter(|(chosen, _)| *chosen).collect::<Vec<_>>()[..] {
        [] => nodes::partitions(&args),
        [(_, show)] => show(&args),
        _ => anyhow::bail!("name one topic at a time"),
    }
}
