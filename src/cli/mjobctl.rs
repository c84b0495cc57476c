//! `mjobctl`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, bail};
use itertools::Itertools;
use quick_xml::escape::escape;
use strum::VariantNames;

use super::maui::format::job_state;
use super::maui::{Common, Page, put};
use super::{sethold, setspri};
use crate::batch::maui::holds::{AdjustHolds, Direction};
use crate::batch::maui::mjobctl::{
    Action, ControlJobs, Fact, FactValue, JobFact, QueryJobs, Selection,
};
use crate::model::{Hold, SystemPriority};

/// Cancel, requeue, suspend, resume, change or query jobs
#[derive(clap::Args)]
// Here -C is not the common option.
#[command(mut_arg("_without_effect", |option| option.short(None)))]
#[command(group(clap::ArgGroup::new("action").required(true)))]
pub struct Args {
    /// Cancel
    #[arg(short, group = "action")]
    cancel: bool,
    /// Checkpoint, which is refused: no mom takes one
    #[arg(short = 'C', group = "action")]
    checkpoint: bool,
    /// Kill, and queue again
    #[arg(short = 'R', group = "action")]
    requeue: bool,
    /// Suspend
    #[arg(short, group = "action")]
    suspend: bool,
    /// Resume, as soon as the job's cores are free
    #[arg(short, group = "action")]
    resume: bool,
    /// Set Hold, QOS or SysPrio
    #[arg(short, group = "action", value_name = "ATTRIBUTE=VALUE")]
    modify: Option<String>,
    /// Print an attribute, such as State or StartTime
    #[arg(short, group = "action", value_name = "ATTRIBUTE", value_parser = fact)]
    query: Option<Fact>,
    /// A job id, a regular expression or ALL
    #[arg(value_name = "JOBS")]
    jobs: String,
    #[command(flatten)]
    common: Common,
}

fn fact(name: &str) -> Result<Fact, String> {
    name.parse().map_err(|_| format!("write one of {}", Fact::VARIANTS.join(", ")))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { jobs, common, .. } = args;
    if let Some(attribute) = args.query {
        let facts = common.ask(QueryJobs { jobs, attribute })?;
        return common.show(&facts, |facts| render(attribute, facts));
    }
    if let Some(assignment) = &args.modify {
        return modify(&common, jobs, assignment);
    }
    let (action, verb) = match () {
        () if args.cancel => (Action::Cancel, "cancel"),
        () if args.checkpoint => (Action::Checkpoint, "checkpoint"),
        () if args.requeue => (Action::Requeue, "requeue"),
        () if args.suspend => (Action::Suspend, "suspend"),
        () => (Action::Resume, "resume"),
    };
    let verdicts = common.instruct(ControlJobs { jobs: Selection::Expression(jobs), action })?;
    common.report(&verdicts, verb, |ids| {
        let line = |id| match action {
            Action::Cancel => format!("job '{id}' cancelled\n"),
            Action::Checkpoint | Action::Requeue | Action::Suspend => {
                format!("job {id} successfully preempted\n")
            }
            Action::Resume => format!("job {id} resumes when its cores are free\n"),
        };
        format!("\n{}\n", ids.iter().map(line).join(""))
    })
}

fn modify(common: &Common, jobs: String, assignment: &str) -> anyhow::Result<ExitCode> {
    let (name, value) = assignment.split_once('=').context("write -m ATTRIBUTE=VALUE")?;
    match name.to_lowercase().as_str() {
        "qos" => super::setqos::change(common, value, jobs),
        "hold" => {
            let (holds, direction) = (holds(value)?, Direction::Set);
            sethold::adjust(common, AdjustHolds { jobs, holds, direction })
        }
        "sysprio" => {
            let priority = value.parse().with_context(|| format!("{value:?} is no priority"))?;
            setspri::set(common, jobs, SystemPriority::Absolute(priority))
        }
        _ => bail!("{name:?} cannot be changed; write Hold, QOS or SysPrio"),
    }
}

fn holds(name: &str) -> anyhow::Result<BTreeSet<Hold>> {
    Ok(match name.to_lowercase().as_str() {
        "user" => [Hold::User].into(),
        "system" => [Hold::System].into(),
        "batch" => [Hold::Batch].into(),
        "all" => sethold::all_holds(Direction::Set),
        _ => bail!("{name:?} is no hold; write User, System, Batch or All"),
    })
}

fn render(attribute: Fact, facts: &[JobFact]) -> String {
    let mut page = Page::default();
    page.blank();
    for JobFact { id, value } in facts {
        let value = match value {
            FactValue::Unset => "[NONE]".into(),
            FactValue::Flag(flag) => flag.to_string().to_uppercase(),
            FactValue::Number(number) => number.to_string(),
            FactValue::Text(text) => escape(text).into_owned(),
            FactValue::Holds(holds) => holds.iter().map(bit).dedup().sum::<u8>().to_string(),
            FactValue::State { state } => job_state(*state).into(),
        };
        put!(page, r#"<job name="{id}"><attr name="{attribute}">{value}</attr></job>"#);
    }
    page.finish()
}

/// Maui prints holds as a mask.
fn bit(hold: &Hold) -> u8 {
    match hold {
        Hold::User => 2,
        Hold::StartTime | Hold::Routing => 0,
        Hold::Operator | Hold::System | Hold::Server | Hold::Dependency | Hold::SlotLimit => 4,
        Hold::Batch | Hold::Stranded => 8,
    }
}
