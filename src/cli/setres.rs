//! `setres`.

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::{Common, Page, put};
use super::output;
use crate::batch::maui::setres::{Created, SetReservation};
use crate::model::CredentialKind::{Account, Class, Group, Qos, User};

/// Reserve nodes, for maintenance or for some users
#[derive(clap::Args)]
#[command(after_help = "TIME is HH[:MM[:SS]][_MO[/DD[/YY]]], as in 14:30_06/20, or +DURATION.\n\
    DURATION is [DD:]HH:MM:SS or seconds. A LIST is a:b:c. Without a LIST nobody is admitted.")]
pub struct Args {
    /// Regular expressions for the nodes, ALL, or TASKS==n; GLOBAL for floating resources alone
    #[arg(required = true)]
    expression: Vec<String>,
    /// Its name, which gets a number added
    #[arg(short)]
    name: Option<String>,
    /// Its start [default: now]
    #[arg(short, value_name = "TIME")]
    start: Option<String>,
    /// Its end [default: never]
    #[arg(short, value_name = "TIME", conflicts_with = "duration")]
    end: Option<String>,
    /// Its length
    #[arg(short)]
    duration: Option<String>,
    /// Admit these users
    #[arg(short, value_name = "LIST")]
    users: Vec<String>,
    /// Admit these groups
    #[arg(short, value_name = "LIST")]
    groups: Vec<String>,
    /// Admit these accounts
    #[arg(short, value_name = "LIST")]
    accounts: Vec<String>,
    /// Admit these queues
    #[arg(short, short_alias = 'q', value_name = "LIST")]
    classes: Vec<String>,
    /// Admit these QOS levels
    #[arg(short = 'Q', value_name = "LIST")]
    qos: Vec<String>,
    /// Admit jobs with this attribute: PREEMPTEE
    #[arg(short, value_name = "LIST")]
    job_attributes: Option<String>,
    /// Only nodes with all of a:b, or with one of a|b
    #[arg(short)]
    features: Option<String>,
    /// Only nodes of this partition
    #[arg(short)]
    partition: Option<String>,
    /// The size of a task, as in PROCS=2,MEM=4gb,GRES=gpu:1 [default: a node's cores]
    #[arg(short)]
    resources: Option<String>,
    /// At most this many tasks
    #[arg(short = 't', value_name = "COUNT")]
    most_tasks: Option<u64>,
    /// Only nodes of one set, as in ONEOF:FEATURE:rack1,rack2
    #[arg(short = 'N')]
    node_set: Option<String>,
    /// Who answers for it; the user, else the group, is its owner
    #[arg(short = 'A', value_name = "ACCOUNT[,GROUP[,USER]]")]
    charge: Option<String>,
    /// BYNAME, DEDICATEDRESOURCE, FORCE, OWNERPREEMPT, PREEMPTEE or SINGLEUSE
    #[arg(short = 'x', value_name = "LIST")]
    flags: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let lists = [
        (User, args.users),
        (Group, args.groups),
        (Account, args.accounts),
        (Qos, args.qos),
        (Class, args.classes),
    ];
    let lists = lists.into_iter().flat_map(|(kind, all)| all.into_iter().map(move |it| (kind, it)));
    let created = args.common.instruct(Box::new(SetReservation {
        expression: args.expression.join(" "),
        name: args.name,
        start: args.start,
        end: args.end,
        duration: args.duration,
        access_lists: lists.collect(),
        job_attributes: args.job_attributes,
        features: args.features,
        partition: args.partition,
        resources: args.resources,
        most_tasks: args.most_tasks,
        node_set: args.node_set,
        charge: args.charge,
        flags: args.flags,
    }))?;
    created.warnings.iter().for_each(|it| output::complain(format_args!("WARNING:  {it}")));
    args.common.show(&created, render)
}

fn render(created: &Created) -> String {
    let Created { name, nodes, .. } = created;
    // Of whole nodes, Maui counts each core as a task here.
    let tasks = if created.whole_nodes { created.cores } else { created.tasks };
    let mut places = nodes.iter().map(|node| (node.name.as_str(), node.tasks)).collect_vec();
    // To Maui the floating resources lie on a node of that name.
    places.extend(places.is_empty().then_some(("GLOBAL", tasks)));
    let plural = if places.len() == 1 { "" } else { "s" };
    let mut page = Page::default();
    put!(page, "reservation '{name}' created on {} node{plural} ({tasks} tasks)", places.len());
    places.iter().for_each(|(node, tasks)| put!(page, "{node}:{tasks}"));
    created.floating.iter().for_each(|(name, count)| put!(page, "floating {name}:{count}"));
    format!("reservation created\n\n\n{}\n\n", page.finish())
}
