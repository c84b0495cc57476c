//! `showstats -u`, `-g`, `-a`, `-c` and `-q`.

use super::{HOUR, percent};
use crate::batch::maui::showstats::{Activity, CredentialReport, CredentialRow};
use crate::cli::maui::{Page, put};
use crate::model::{CredentialKind, Zone};

const SPANS: &str = "         |------ Active ------|--------------------------------- Completed \
                     -----------------------------------|";
const HEADINGS: &str = "Jobs Procs ProcHours Jobs    %    PHReq    %    PHDed    %   FSTgt  AvgXF  \
                        MaxXF  AvgQH  Effic  WCAcc";

pub fn render(report: &CredentialReport, verbose: bool, zone: &Zone) -> String {
    let mut page = Page::default();
    put!(page, "statistics initialized {}", zone.format(report.since));
    page.blank();
    page.line(SPANS);
    let kind = match report.kind {
        CredentialKind::Account => "acct".into(),
        kind => kind.to_string(),
    };
    let has_gpus = verbose && (report.total.running.gpus > 0 || report.total.gpu_seconds() > 0.0);
    let if_gpus = |columns: String| if has_gpus { columns } else { String::new() };
    put!(page, "{kind:9} {HEADINGS}{}", if_gpus("  GPUs GPUHours".into()));
    for it in &report.credentials {
        let (gpus, hours) = (it.activity.running.gpus, it.activity.gpu_seconds() / HOUR);
        put!(page, "{}{}", row(it, &report.total), if_gpus(format!(" {gpus:5} {hours:8.2}")));
    }
    page.finish() + "\n\n"
}

fn row(row: &CredentialRow, total: &Activity) -> String {
    let Activity { running, completed: done } = row.activity;
    let figure = |value: Option<f64>, width: usize, decimals: usize| {
        value.map_or("-".repeat(width), |value| format!("{value:width$.decimals$}"))
    };
    let if_done = |value: f64| (done.jobs > 0).then_some(value);
    let (jobs, requested) = (done.jobs as f64, done.requested_core_seconds);
    let dedicated = Some(row.activity.dedicated_core_seconds()).filter(|it| *it > 0.0);
    let columns = [
        format!("{:9} {:4} {:5}", row.name, running.jobs, running.cores),
        figure(Some(running.core_seconds_left / HOUR), 9, 2),
        figure(if_done(jobs), 4, 0),
        figure(if_done(percent(jobs, total.completed.jobs as f64)), 6, 2),
        figure(if_done(requested / HOUR), 6, 1),
        figure(if_done(percent(requested, total.completed.requested_core_seconds)), 6, 2),
        figure(dedicated.map(|it| it / HOUR), 6, 1),
        figure(dedicated.map(|it| percent(it, total.dedicated_core_seconds())), 6, 2),
        figure(row.fairshare_target.as_ref().map(|target| target.value), 5, 2),
        figure(done.per_job(done.expansion), 6, 2),
        figure(if_done(done.max_expansion), 6, 2),
        figure(done.per_job(done.queue_seconds as f64 / HOUR), 6, 2),
        figure(row.activity.efficiency().map(|share| 100.0 * share), 6, 2),
        figure(done.per_job(100.0 * done.accuracy), 6, 2),
    ];
    columns.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::maui::showstats::Running;

    #[test]
    fn what_is_not_known_is_dashed() {
        let [core_seconds, cpu_seconds, core_seconds_left] = [72.0, 72.0, 21_528.0];
        let running = Running {
            jobs: 1,
            cores: 1,
            core_seconds,
            cpu_seconds,
            core_seconds_left,
            ..Running::default()
        };
        let activity = Activity { running, ..Activity::default() };
        assert_eq!(
            row(&CredentialRow { name: "gpu".into(), fairshare_target: None, activity }, &activity),
            "gpu          1     1      5.98 ---- ------ ------ ------    0.0 100.00 ----- ------ \
             ------ ------ 100.00 ------"
        );
    }
}
