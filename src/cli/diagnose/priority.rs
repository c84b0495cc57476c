//! `diagnose -p`.

use std::process::ExitCode;

use itertools::Itertools;

use super::Args;
use crate::batch::maui::priorities::{ListPriorities, Priorities, RankedJob};
use crate::cli::maui::{Page, put};
use crate::policy::{Component, Term};
use crate::sched::{Breakdown, WeightedTerm};

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let partition = args.topic.partition.clone().flatten();
    let question = ListPriorities { jobs: args.name.clone(), partition: partition.clone() };
    let partition = partition.as_deref().unwrap_or("ALL");
    args.common.show(&args.common.ask(question)?, |list| render(list, partition))
}

fn render(list: &Priorities, partition: &str) -> String {
    if list.jobs.is_empty() {
        return "no idle jobs in queue\n\n".into();
    }
    let mut page = Page::default();
    put!(page, "diagnosing job priority information (partition: {partition})");
    page.blank();
    let headings = list.weights.iter().map(|it| {
        group(component_heading(it.component), it.terms.iter().map(|it| term_heading(it.term)))
    });
    put!(page, "{:<20} {:>10}* {}", "Job", "PRIORITY", headings.format(""));
    let weights =
        list.weights.iter().map(|it| group(it.weight, it.terms.iter().map(|it| it.weight)));
    put!(page, "{:>20} {:>10}  {}", "Weights", "--------", weights.format(""));
    page.blank();
    for job in &list.jobs {
        let mark = if job.system_priority.is_some() { '*' } else { ' ' };
        put!(page, "{:<20} {:>10}{mark} {}", job.id.to_string(), job.priority, parts(job));
    }
    page.blank();
    put!(page, "{:<20} {:>10}  {}", "Percent Contribution", "--------", contributions(list));
    page.blank();
    page.line("* indicates system prio set on job");
    page.blank();
    page.finish()
}

/// Each component's part of the whole, and its terms: credentials as they are, others weighted.
fn parts(job: &RankedJob) -> String {
    let whole = job.components.iter().map(size).sum();
    let groups = job.components.iter().map(|part| {
        let shown = |term: &WeightedTerm| match part.component {
            Component::Credentials => term.value,
            _ => points(part, term),
        };
        group(percent(size(part), whole), part.terms.iter().map(shown).map(figure))
    });
    groups.collect()
}

/// How much each component and term moves the priorities of all jobs together, up or down.
fn contributions(list: &Priorities) -> String {
    let whole = list.jobs.iter().flat_map(|job| &job.components).map(size).sum();
    let groups = list.weights.iter().enumerate().map(|(at, weights)| {
        let parts = || list.jobs.iter().filter_map(|job| job.components.get(at));
        let terms = (0..weights.terms.len()).map(|term| {
            let sizes = parts().filter_map(|part| Some(points(part, part.terms.get(term)?).abs()));
            percent(sizes.sum(), whole)
        });
        group(percent(parts().map(size).sum(), whole), terms)
    });
    groups.collect()
}

fn size(part: &Breakdown) -> f64 {
    (part.weight as f64 * part.value).abs()
}

fn points(part: &Breakdown, term: &WeightedTerm) -> f64 {
    part.weight as f64 * term.weight as f64 * term.value
}

fn percent(part: f64, whole: f64) -> String {
    figure(if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

/// In five columns, where dropping the decimal makes it fit: `1000.`.
fn figure(value: f64) -> String {
    let mut text = format!("{:.1}", value + 0.0);
    text.truncate((text.len().saturating_sub(2)).max(5));
    text
}

fn group<T: std::fmt::Display>(
    head: impl std::fmt::Display,
    cells: impl Iterator<Item = T>,
) -> String {
    format!(" {head:>5}({})", cells.map(|cell| format!("{cell:>5}")).join(":"))
}

fn component_heading(component: Component) -> &'static str {
    match component {
        Component::Credentials => "Cred",
        Component::Fairshare => "FS",
        Component::Service => "Serv",
        Component::Target => "Targ",
        Component::Resources => "Res",
        Component::Usage => "Usage",
    }
}

fn term_heading(term: Term) -> &'static str {
    match term {
        Term::User | Term::UserShare => "User",
        Term::Group | Term::GroupShare => "Group",
        Term::Account | Term::AccountShare => "Accnt",
        Term::Qos | Term::QosShare => "QOS",
        Term::Class | Term::ClassShare => "Class",
        Term::QueueTime | Term::QueueTimeTarget => "QTime",
        Term::Expansion | Term::ExpansionTarget => "XFctr",
        Term::SoftViolation => "SPVio",
        Term::Bypass => "Bypas",
        Term::Nodes => "Node",
        Term::Cores => "Proc",
        Term::Memory => "Mem",
        Term::Swap => "Swap",
        Term::Disk => "Disk",
        Term::CoreSeconds => "PS",
        Term::Equivalents => "PE",
        Term::UserCores => "UProc",
        Term::UserJobs => "UJob",
        Term::Walltime => "WTime",
        Term::Gres => "GRes",
        Term::Consumed => "Cons",
        Term::Remaining => "Rem",
        Term::PercentConsumed => "PerC",
        Term::ExecutionTime => "ExeT",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_figure_loses_its_decimal_but_never_a_digit() {
        let texts = [-0.0, 10.26, 1000.0, -146.45, 10_000.0, 1e8].map(super::figure);
        assert_eq!(texts, ["0.0", "10.3", "1000.", "-146.", "10000", "100000000"]);
    }
}
