//! The lines that Maui does not have.

use itertools::Itertools;

use super::Sheet;
use crate::batch::maui::checkjob::GresReport;
use crate::cli::maui::put;
use crate::model::{ExitStatus, GpuUse, GresNeed, HostShare, MemberCount, Scope, ScopeSource};

impl Sheet<'_> {
    pub(super) fn additions(&mut self) {
        let job = self.job;
        for gres in &job.gres {
            let GresNeed { name, count, scope, .. } = &gres.need;
            put!(
                self.page,
                "GRES: {name}@{count}/{scope} ({}): {}",
                source(gres),
                arithmetic(gres)
            );
        }
        let shares = job.allocation.iter().flat_map(|allocation| &allocation.hosts);
        for share in shares.filter(|share| !share.gpus.is_empty()) {
            put!(self.page, "GPUs on {}: {}{}", share.node, share.gpus.list(), spares(share));
            let Some(uses) = job.gpu_use.get(&share.node) else { continue };
            let busy = uses.values().filter(|it| !it.processes.is_empty()).count();
            let each =
                uses.iter().map(|(number, it)| format!("{number}: {}", gpu_use(it))).join("; ");
            put!(self.page, "GPU use on {}: {busy} of {} ({each})", share.node, share.gpus.count());
        }
        if let Some(mode) = job.gpu_mode {
            put!(self.page, "GPU mode: {mode}");
        }
        if let Some((array, count)) = job.id.array().zip(job.array) {
            let MemberCount { waiting, running, succeeded, failed, unstarted } = count;
            put!(
                self.page,
                "Array {array}: {} members; {waiting} waiting, {running} running, \
                 {succeeded} succeeded, {failed} failed, {unstarted} deleted before they ran",
                count.all()
            );
        }
        if !job.dependencies.is_empty() {
            let mut all =
                job.dependencies.iter().map(|(it, prospect)| format!("{it} ({prospect})"));
            put!(self.page, "Dependencies: {}", all.join(", "));
        }
        if !job.ignored.is_empty() {
            put!(self.page, "Not in force: {}", job.ignored.join(", "));
        }
        if let Some(time) = job.predicted_run_time {
            let user = &job.user;
            put!(
                self.page,
                "Predicted run time: {time}, from the last jobs of {user} (BFPREDICTRUNTIME)"
            );
        }
        if let Some(reason) = &job.reason {
            let start = job.reservation.iter().map(|claim| self.zone.format(claim.start));
            let start = start.map(|date| format!("; its start is reserved for {date}")).join("");
            put!(self.page, "Waits because {}{start}", reason.text);
            let foreseen =
                job.earliest_start.filter(|start| *start > job.now && job.reservation.is_none());
            if let Some(start) = foreseen {
                put!(
                    self.page,
                    "Earliest start: {}, unless jobs ahead of it go first",
                    self.zone.format(start)
                );
            }
            if let Some(smaller) = job.would_start_now.describe() {
                put!(self.page, "It would start now with {smaller}");
            }
        }
        if let (Some(ended), Some(status)) = (job.ended, job.exit_status) {
            put!(self.page, "EndTime: {}", self.zone.format(ended));
            put!(self.page, "Exit status: {}{}", status.0, meaning(status, job.started.is_some()));
        }
    }
}

fn source(gres: &GresReport) -> String {
    let GresNeed { name, scope, scope_from, .. } = &gres.need;
    match (scope_from, &gres.origin) {
        (ScopeSource::Written, _) => "as written".into(),
        (ScopeSource::Configured, Some(line)) => format!("GRESCFG[{name}] SCOPE at {line}"),
        (ScopeSource::Configured, None) => format!("GRESCFG[{name}] SCOPE when it was submitted"),
        (ScopeSource::Auto, _) if *scope == Scope::Task => "AUTO, since per task fits".into(),
        (ScopeSource::Auto, _) => "AUTO, since per task cannot fit".into(),
        (ScopeSource::Floating, _) => "floating resources and software count per job".into(),
    }
}

fn arithmetic(gres: &GresReport) -> String {
    let GresNeed { name, count, scope, .. } = &gres.need;
    match (scope, gres.times.zip(gres.total)) {
        (Scope::Job, _) => format!("{count} {name} in all"),
        (_, None) => format!("{count} {name} on each node that it gets"),
        (_, Some((1, total))) => format!("1 {scope} x {count} = {total} {name}"),
        (_, Some((times, total))) => format!("{times} {scope}s x {count} = {total} {name}"),
    }
}

fn gpu_use(GpuUse { percent, memory, processes }: &GpuUse) -> String {
    match percent {
        _ if processes.is_empty() => "idle".into(),
        Some(percent) => format!("{percent}%, {}mb", memory.mb()),
        None => format!("{}mb", memory.mb()),
    }
}

fn spares(share: &HostShare) -> String {
    match (share.gpus.count().saturating_sub(share.spare_gpus), share.spare_gpus) {
        (_, 0) => String::new(),
        (0, _) => " (came with the whole node)".into(),
        (asked, spare) => format!(" ({asked} asked for, {spare} came with the whole node)"),
    }
}

fn meaning(status: ExitStatus, has_run: bool) -> String {
    match status {
        _ if !has_run => " (it never started)".into(),
        ExitStatus::OVER_WALLTIME => " (it ran past its walltime)".into(),
        ExitStatus::OVER_MEMORY => " (it used more memory than it asked for)".into(),
        ExitStatus::OVER_CPU_TIME => " (it used more CPU time than it asked for)".into(),
        ExitStatus::LOST => " (its node lost it)".into(),
        ExitStatus(..0) => " (its node could not run it to the end)".into(),
        ExitStatus(code @ 257..) => format!(" (killed by signal {})", code - 256),
        ExitStatus(_) => String::new(),
    }
}
