//! The limits that only the sum over a job's processes and hosts can break.

use std::sync::Arc;

use tokio::time::sleep;

use super::Mom;
use super::confinement::Confinement;
use super::control::Control;
use super::job::Stage;
use super::launch::Launch;
use super::spool::{End, Verdict};
use crate::model::{ExitStatus, Usage};
use crate::syntax::mom_config::Limit;

/// Looks at the jobs once per `$check_poll_time`, while there are any.
pub async fn watch(mom: Arc<Mom>) {
    let mut jobs = mom.jobs.subscribe();
    loop {
        mom.release_orphans().await;
        drop(jobs.wait_for(|jobs| !jobs.is_empty()).await);
        sleep(mom.settings.place.settings().poll_time()).await;
        mom.measure_jobs().await;
        for (name, job) in jobs.borrow().iter().filter(|(_, job)| job.stage == Stage::Running) {
            let launch = job.launch.as_ref().filter(|_| !job.is_sister());
            if let Some(end) = launch.and_then(|launch| excess(launch, job.usage)) {
                let _ = mom.spool.job(name).write(&Verdict(end));
                job.signal(Control::Condemn);
            }
        }
    }
}

/// The words are Torque's.
fn excess(launch: &Launch, usage: Usage) -> Option<End> {
    let (job, settings) = (&launch.job, launch.place.settings());
    let cpu_time = job.duration("cput").filter(|_| settings.enforces(Limit::CpuTime));
    // Where a cgroup limits memory, address space that is never used does not count.
    let counts_space = settings.enforces(Limit::VirtualMemory)
        && !launch.is_sandbox()
        && Confinement::of(launch).memory_limit().is_none();
    let space = job.size("vmem").filter(|_| counts_space);
    let limits = [
        (ExitStatus::OVER_CPU_TIME, "cput", usage.cpu_time.0, cpu_time.map(|it| it.0)),
        (ExitStatus::OVER_MEMORY, "vmem", usage.virtual_memory.0, space.map(|it| it.0)),
    ];
    limits.into_iter().find_map(|(status, name, used, limit)| {
        let limit = limit.filter(|limit| used > *limit)?;
        Some(End::failure(status, format!("job killed: {name} {used} exceeded limit {limit}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Bytes, Seconds};
    use crate::mom::launch::tests::launch;

    #[test]
    fn a_limit_is_broken_only_by_more_than_it_allows() {
        let launch = launch(&[("Resource_List.cput", "00:01:00"), ("Resource_List.vmem", "1kb")]);
        let verdict = |seconds, bytes| {
            let (cpu_time, virtual_memory) = (Seconds(seconds), Bytes(bytes));
            let end = excess(&launch, Usage { cpu_time, virtual_memory, ..Usage::default() })?;
            Some(format!("{} {}", end.status.0, end.reasons[0]))
        };
        assert_eq!(verdict(60, 1024), None);
        assert_eq!(verdict(61, 0).unwrap(), "-12 job killed: cput 61 exceeded limit 60");
        assert_eq!(verdict(0, 1025).unwrap(), "-10 job killed: vmem 1025 exceeded limit 1024");
    }
}
