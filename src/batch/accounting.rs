//! The lines of Torque's accounting log.

use std::fmt::{Display, Write};

use super::Step;
use crate::model::{Job, JobAttribute, JobState, Run, Timestamp, Zone};
use crate::sched::View;
use crate::wire::hosts;

pub fn file_name(now: Timestamp, zone: &Zone) -> String {
    zone.local(now).format("%Y%m%d").to_string()
}

/// The line for a step of `job`, if Torque writes one.
pub fn record(step: &Step, job: &Job, view: &View, now: Timestamp) -> Option<String> {
    let mut fields = Fields::default();
    let kind = match step {
        Step::Submitted | Step::Moved => {
            fields.add("queue", &job.credentials.class);
            'Q'
        }
        Step::Started => {
            fields.start(job, job.last_run()?);
            // Torque's ends in a blank.
            fields.0.push(' ');
            'S'
        }
        Step::Ended => {
            fields.start(job, job.last_run()?);
            fields.end(job)?;
            'E'
        }
        Step::Deleted { by } => {
            fields.add("requestor", by);
            'D'
        }
        Step::Requeued { .. } => 'R',
        Step::Aborted => 'A',
        _ => return None,
    };
    let date = view.zone.local(now).format("%m/%d/%Y %H:%M:%S");
    Some(format!("{date};{kind};{};{}\n", view.cluster.full_id(job.id), fields.0))
}

#[derive(Default)]
struct Fields(String);

impl Fields {
    /// Readers split at blanks and semicolons.
    fn add(&mut self, name: impl Display, value: impl Display) {
        let is_gap = |c: char| c.is_whitespace() || c.is_control() || c == ';';
        let gap = if self.0.is_empty() { "" } else { " " };
        let _ = write!(self.0, "{gap}{}", format!("{name}={value}").replace(is_gap, "_"));
    }

    fn start(&mut self, job: &Job, run: &Run) {
        let who = &job.credentials;
        self.add("user", &who.user);
        self.add("group", job.effective_group());
        who.account.iter().for_each(|account| self.add("account", account));
        self.add("jobname", job.description.get(JobAttribute::Name).unwrap_or("STDIN"));
        self.add("queue", &who.class);
        self.add("ctime", job.submitted.0);
        self.add("qtime", job.submitted.0);
        self.add("etime", job.eligible_since.0);
        self.add("start_count", job.start_count);
        self.add("start", run.started.0);
        self.add("owner", format_args!("{}@{}", job.owner(), job.submit_host));
        self.add("exec_host", hosts::exec_host(&run.allocation));
        let gpus: u64 = run.allocation.hosts.iter().map(|share| share.gpus.count()).sum();
        // `-l gpus=` may count for each task or node, and this one is the job's total.
        for (name, value) in job.description.resources.iter().filter(|(name, _)| name != "gpus") {
            self.add(format_args!("Resource_List.{name}"), value);
        }
        let resource = |name| job.description.resource(name);
        if let (Some(nodes), None) = (resource("nodes"), resource("neednodes")) {
            self.add("Resource_List.neednodes", nodes);
        }
        if gpus > 0 {
            self.add("Resource_List.gpus", gpus);
        }
    }

    fn end(&mut self, job: &Job) -> Option<()> {
        let JobState::Complete(outcome) = &job.state else { return None };
        let run = outcome.run.as_ref()?;
        let (shares, usage) = (&run.allocation.hosts, run.usage.unwrap_or_default());
        self.add("session", run.session.unwrap_or(0));
        self.add("total_execution_slots", shares.iter().map(|it| it.cores.count()).sum::<u64>());
        self.add("unique_node_count", shares.len());
        self.add("end", outcome.ended.0);
        self.add("Exit_status", outcome.exit_status.0);
        self.add("resources_used.cput", usage.cpu_time.0);
        self.add("resources_used.vmem", format_args!("{}kb", usage.virtual_memory.kb()));
        // A job that was lost with its node has no last word from its mom.
        let walltime = run.usage.map_or_else(|| run.time_used(outcome.ended), |it| it.walltime);
        self.add("resources_used.walltime", walltime);
        self.add("resources_used.mem", format_args!("{}kb", usage.memory.kb()));
        self.add("resources_used.energy_used", 0);
        Some(())
    }
}
