//! `showstart`.

use std::process::ExitCode;

use super::maui::{Common, format, gpus};
use crate::batch::maui::showstart::{Estimate, EstimateStart};
use crate::model::Zone;
use crate::sys::clock;

/// Show when a job can start
#[derive(clap::Args)]
pub struct Args {
    /// A job id, such as 12 or 12.head
    job: String,
    #[command(flatten)]
    common: Common,
}

pub fn run(Args { job, common }: Args) -> anyhow::Result<ExitCode> {
    common.show(&common.ask(EstimateStart { job })?, |estimate| {
        render(estimate, &clock::local_zone())
    })
}

fn render(estimate: &Estimate, zone: &Zone) -> String {
    let Estimate { now, job, procs, walltime, start, partition, .. } = estimate;
    let when = |moment| format!("{:>11} on {}", format::offset(moment, *now), zone.format(moment));
    let plural = if *procs == 1 { "" } else { "s" };
    let waits = estimate.reason.as_ref().map(|it| format!(", and waits because {}", it.text));
    let gpus = estimate
        .gpus
        .as_ref()
        .map(|it| format!("It requires {}{}\n", gpus::of_job(it), waits.unwrap_or_default()));
    format!(
        "job {job} requires {procs} proc{plural} for {}\n\
         Earliest start in      {}\n\
         Earliest completion in {}\n\
         Best Partition: {partition}\n{}\n",
        format::duration(*walltime),
        when(*start),
        when(*start + *walltime),
        gpus.unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{JobId, Seconds, Timestamp};

    #[test]
    fn it_prints_what_maui_printed() {
        let estimate = Estimate {
            now: Timestamp(1_798_200_070),
            job: JobId(8),
            procs: 24,
            gpus: None,
            reason: None,
            walltime: Seconds(7200),
            start: Timestamp(1_798_214_411),
            certain: true,
            partition: "DEFAULT".into(),
        };
        assert_eq!(
            render(&estimate, &Zone::utc()),
            "job 8 requires 24 procs for 2:00:00\n\
             Earliest start in          3:59:01 on Fri Dec 25 16:00:11\n\
             Earliest completion in     5:59:01 on Fri Dec 25 18:00:11\n\
             Best Partition: DEFAULT\n\n"
        );
    }
}
