//! The summary for a terminal.

use itertools::Itertools;

use crate::cli::output::printable;
use crate::sim::{Figures, Remarks, Workload, headlines, span_in_words};

const MOST_REMARKS: usize = 8;

pub fn summary(sites: &[Figures], workload: &Workload, source: &str) -> String {
    let mut lines = vec![format!("{} jobs from {source}", workload.jobs.len())];
    lines.extend(sites.iter().map(|it| {
        format!("{}: {}, for {}", it.site, it.size_in_words(), span_in_words(it.span_s as f64))
    }));
    lines.push(String::new());
    lines.extend(table(sites));
    lines.extend(remarks("Unusable rows", &workload.unusable));
    for it in sites {
        lines.extend(remarks(&format!("Jobs not run on {}", it.site), it.not_run));
        lines.extend(remarks(&format!("Jobs adjusted on {}", it.site), it.adjusted));
    }
    lines.iter().map(|line| format!("{}\n", printable(line.trim_end()))).collect()
}

fn table(sites: &[Figures]) -> Vec<String> {
    let names = sites.iter().map(|it| it.site.to_owned()).collect_vec();
    let width = |name: &String| if names.len() > 1 { name.chars().count().max(10) } else { 10 };
    let row = |label: &str, values: &[String], change: &str| {
        let cells = values.iter().zip(&names).map(|(it, name)| format!("{it:>0$}", width(name)));
        format!("{label:<22} {}  {change:>8}", cells.format("  "))
    };
    let heading = (names.len() > 1).then(|| row("", &names, "change"));
    let rows = headlines(sites).into_iter().map(|line| {
        row(line.label, &line.values, line.change.as_ref().map_or("", |change| &change.words))
    });
    heading.into_iter().chain(rows).collect()
}

fn remarks(heading: &str, remarks: &Remarks) -> Vec<String> {
    let kinds = remarks.iter().len();
    let head = [String::new(), format!("{heading}: {}", remarks.count())];
    let each = remarks.iter().take(MOST_REMARKS).map(|remark| format!("  {remark}"));
    let more = kinds.checked_sub(MOST_REMARKS).filter(|more| *more > 0);
    let more = more.map(|more| format!("  --json has {more} more reasons"));
    head.into_iter().filter(|_| kinds > 0).chain(each).chain(more).collect()
}
