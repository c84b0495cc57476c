//! `showstats -s`.

use super::{HOUR, percent};
use crate::batch::maui::showstats::{Activity, SchedulerReport};
use crate::cli::maui::{Page, format, put};
use crate::model::{Zone, quotient};

const UNKNOWN: &str = "<N/A>";

pub fn render(report: &SchedulerReport, verbose: bool, zone: &Zone) -> String {
    let mut page = Page::default();
    page.blank();
    if verbose {
        let year = zone.local(report.now).format("%Y");
        put!(page, "current scheduler time: {} {year}", zone.format(report.now));
        page.blank();
    }
    let (active, since) = (format::duration(report.active), zone.format(report.since));
    put!(page, "maui active for   {active:>11}  stats initialized on {since}");
    if verbose {
        let (passes, started) = (report.passes, zone.format(report.server_started));
        put!(page, "statistics for iteration {passes:5}  scheduler started on {started}");
    }

    // Each paragraph's lines, with whether plain `showstats` has them.
    let paragraphs = [jobs(report), core_hours(report), occupancy(report), averages(report)];
    for paragraph in paragraphs.into_iter().chain(gpus(report)) {
        page.blank();
        for (_, label, figures) in paragraph.iter().filter(|(always, ..)| *always || verbose) {
            put!(page, "{label:31}{figures}");
        }
    }
    page.finish()
}

type Line = (bool, &'static str, String);

fn share(part: f64, whole: f64, decimals: usize) -> String {
    format!("{part:9.decimals$}/{whole:<9.decimals$} ({:.3}%)", percent(part, whole))
}

fn count(part: u64, whole: u64) -> String {
    share(part as f64, whole as f64, 0)
}

fn jobs(report: &SchedulerReport) -> Vec<Line> {
    let done = &report.completed;
    let pair = |mean: Option<f64>, most: f64| format!("{:9.2}/{most:<9.2}", mean.unwrap_or(0.0));
    let mean_wait = done.per_job(done.queue_seconds as f64 / HOUR);
    let expansion = quotient(done.expansion_by_core_seconds, done.core_seconds);
    let bypasses = done.per_job(done.bypasses as f64);
    vec![
        (true, "Eligible/Idle Jobs:", count(report.eligible_jobs, report.waiting_jobs)),
        (true, "Active Jobs:", format!("{:9}", report.running.jobs)),
        (true, "Successful/Completed Jobs:", count(done.successful, done.jobs)),
        (false, "Preempt Jobs:", format!("{:9}", done.requeues)),
        (true, "Avg/Max QTime (Hours):", pair(mean_wait, done.max_queue_seconds as f64 / HOUR)),
        (true, "Avg/Max XFactor:", pair(expansion, done.max_expansion)),
        (false, "Avg/Max Bypass:", pair(bypasses, done.max_bypasses as f64)),
    ]
}

fn core_hours(report: &SchedulerReport) -> Vec<Line> {
    let [dedicated, total] =
        [report.core_seconds_in_use, report.core_seconds_up].map(|it| it as f64 / HOUR);
    let lost = report.completed.requeued_core_seconds / HOUR;
    vec![
        (true, "Dedicated/Total ProcHours:", share(dedicated, total, 2)),
        (false, "Preempt/Dedicated ProcHours:", share(lost, dedicated, 2)),
    ]
}

fn occupancy(SchedulerReport { cores, nodes, .. }: &SchedulerReport) -> Vec<Line> {
    vec![
        (true, "Current Active/Total Procs:", count(cores.in_use, cores.up)),
        (false, "Current Active/Total Nodes:", count(nodes.in_use, nodes.up)),
    ]
}

fn gpus(&SchedulerReport { gpus, running, completed, .. }: &SchedulerReport) -> Option<Vec<Line>> {
    let hours = Activity { running, completed }.gpu_seconds() / HOUR;
    let lines = vec![
        (true, "Current Active/Total GPUs:", count(gpus.used, gpus.up())),
        (true, "Current Stranded/Total GPUs:", count(gpus.stranded, gpus.up())),
        (true, "Dedicated GPUHours:", format!("{hours:9.2}")),
    ];
    (gpus.total > 0).then_some(lines)
}

fn averages(report: &SchedulerReport) -> Vec<Line> {
    let (running, completed) = (report.running, report.completed);
    let percentage = |it: Option<f64>| {
        it.map_or(format!("{UNKNOWN:>9}"), |share| format!("{:8.3}%", 100.0 * share))
    };
    let accuracy = completed.per_job(completed.accuracy);
    let quietest = percentage(report.quietest.map(|it| it.utilization))
        + &report.quietest.map(|it| format!(" (on iteration {})", it.pass)).unwrap_or_default();
    // How long the cluster needs for the backlog, if jobs and its use stay as they have been.
    let capacity = report.cores.up as f64 * HOUR;
    let utilization = quotient(report.core_seconds_in_use as f64, report.core_seconds_up as f64);
    let estimate = accuracy.zip(utilization).and_then(|(accuracy, utilization)| {
        quotient(report.backlog_core_seconds * accuracy, capacity * utilization)
    });
    let mean = report.mean_backlog_core_seconds.and_then(|work| quotient(work, capacity));
    let [estimate, mean] =
        [estimate, mean].map(|it| it.map_or(UNKNOWN.into(), |hours| format!("{hours:.2}")));
    let efficiency = Activity { running, completed }.efficiency();
    vec![
        (true, "Avg WallClock Accuracy:", percentage(accuracy)),
        (true, "Avg Job Proc Efficiency:", percentage(efficiency)),
        (false, "Min System Utilization:", quietest),
        (true, "Est/Avg Backlog (Hours):", format!("{estimate:>9}/{mean:8}")),
    ]
}
