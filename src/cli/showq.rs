//! `showq`.

use std::process::ExitCode;

use super::maui::format::{duration, job_state, offset, percent, ratio};
use super::maui::{Common, Page, gpus, put};
use crate::batch::maui::showq::{Details, JobList, ListJobs, ListedJob, Occupancy, Section};
use crate::batch::maui::{Progress, Reason};
use crate::model::{HostName, JobFlag, QosName, Timestamp, UserName, Zone};
use crate::policy::ShownUnit;
use crate::sched::Wait;
use crate::sys::clock;

/// List the jobs that run, wait or are blocked
#[derive(clap::Args)]
pub struct Args {
    /// Only running jobs, in detail
    #[arg(short, group = "section")]
    running: bool,
    /// Only idle jobs, with their priorities
    #[arg(short, group = "section")]
    idle: bool,
    /// Only blocked jobs, with the reasons
    #[arg(short, group = "section")]
    blocked: bool,
    /// Only this user's jobs
    #[arg(short)]
    user: Option<UserName>,
    /// Only this partition's jobs
    #[arg(short)]
    partition: Option<String>,
    /// Add each job's GPUs, and say why it waits
    #[arg(short)]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let list = args.common.ask(args.question())?;
    args.common.show(&list, |list| args.render(list, &clock::local_zone()))
}

impl Args {
    fn section(&self) -> Option<Section> {
        (self.running.then_some(Section::Running))
            .or(self.idle.then_some(Section::Eligible))
            .or(self.blocked.then_some(Section::Blocked))
    }

    pub(super) fn question(&self) -> ListJobs {
        ListJobs {
            only: self.section(),
            user: self.user.clone(),
            partition: self.partition.clone(),
            explain: self.verbose,
            is_brief: !self.verbose && !self.common.json && self.section().is_none(),
        }
    }

    pub(super) fn render(&self, list: &JobList, zone: &Zone) -> String {
        let mut tables = Tables { args: self, list, zone, page: Page::default() };
        match self.section() {
            None => tables.overview(),
            Some(Section::Running) => tables.running(),
            Some(Section::Eligible) => tables.idle(),
            Some(Section::Blocked) => tables.blocked(),
        }
        tables.page.finish()
    }
}

struct Tables<'a> {
    args: &'a Args,
    list: &'a JobList,
    zone: &'a Zone,
    page: Page,
}

impl Tables<'_> {
    fn overview(&mut self) {
        let JobList { cores, nodes, running, eligible, blocked, .. } = self.list;
        let [running, eligible, blocked] = [running, eligible, blocked].map(|rows| &rows.jobs);
        let plural = |count| if count == 1 { ' ' } else { 's' };
        let share =
            |Occupancy { up, in_use }| (format!("{in_use:4} of {up:4}"), percent(in_use, up));
        let (active, idle, held) = (running.len(), eligible.len(), blocked.len());

        self.section("ACTIVE JOBS--------------------", ["REMAINING", "STARTTIME"], running);
        let count = format!("{active} Active Job{}   ", plural(active));
        let (figures, part) = share(*cores);
        put!(self.page, "{count:>21} {figures} Processors Active ({part})");
        if nodes.up != cores.up {
            let (figures, part) = share(*nodes);
            put!(self.page, "{:21} {figures} Nodes Active      ({part})", "");
        }
        let gpus = self.list.gpus;
        if self.args.verbose && gpus.total > 0 {
            let (figures, part) = share(Occupancy { up: gpus.up(), in_use: gpus.used });
            put!(self.page, "{:21} {figures} GPUs Active       ({part})", "");
        }
        self.page.blank();

        self.section("IDLE JOBS----------------------", ["WCLIMIT", "QUEUETIME"], eligible);
        put!(self.page, "{idle} Idle Job{}", plural(idle));
        self.page.blank();

        self.section("BLOCKED JOBS----------------", ["WCLIMIT", "QUEUETIME"], blocked);
        put!(
            self.page,
            "Total Jobs: {}   Active Jobs: {active}   Idle Jobs: {idle}   Blocked Jobs: {held}",
            active + idle + held
        );
        for (array, count) in &self.list.unlisted {
            put!(self.page, "Array {array} has {count} more members waiting");
        }
    }

    fn section(&mut self, title: &str, [span, moment]: [&str; 2], jobs: &[ListedJob]) {
        self.page.line(title);
        put!(self.page, "JOBNAME            USERNAME      STATE  PROC {span:>11} {moment:>20}");
        self.page.blank();
        for job @ ListedJob { id, user, cores, .. } in jobs {
            let (span, moment) = match job.started.zip(job.deadline) {
                Some((started, deadline)) => (offset(deadline, self.list.now), started),
                None => (duration(job.walltime), job.submitted),
            };
            let (state, date) = (job_state(job.state), self.zone.format(moment));
            let reason = self.reason(job);
            self.page.line(format_args!(
                "{id:<18} {user:>8} {state:>10} {cores:5} {span:>11}  {date}{reason}"
            ));
        }
        self.page.blank();
    }

    fn running(&mut self) {
        self.partition("partition");
        let (verbose, unit) = (self.args.verbose, self.list.shown_unit);
        let (heading, noun, Occupancy { up, in_use }) = match unit {
            ShownUnit::Cores => ("Procs", "Processors", self.list.cores),
            ShownUnit::Nodes => ("Nodes", "Nodes", self.list.nodes),
        };
        let if_verbose = |text: &str| if verbose { format!(" {text:>6}") } else { String::new() };
        put!(
            self.page,
            "           JobName  S{} Par  Effic  XFactor  Q      User    Group    MHost {heading}   \
             Remaining            StartTime",
            if_verbose("prio")
        );
        self.page.blank();
        for (job, details) in detailed(&self.list.running.jobs) {
            let (ListedJob { id, user, cores, .. }, Details { group, qos, .. }) = (job, details);
            let started = job.started.unwrap_or(self.list.now);
            let size = details.nodes.filter(|_| unit == ShownUnit::Nodes).unwrap_or(*cores);
            put!(
                self.page,
                "{id:>18}{} {:.1}{} {:>3.3} {:>6} {:8.1} {qos:>2.2} {user:>9} {group:>8} {:>8} \
                 {size:5} {:>11}  {}{}",
                mark(details),
                job_state(job.state),
                if_verbose(&details.priority.to_string()),
                details.partition.as_str(),
                efficiency(job, details),
                expansion(job, job.submitted, started),
                details.first_node.as_ref().map_or("-", HostName::as_str),
                offset(job.deadline.unwrap_or(started), self.list.now),
                self.zone.format(started),
                self.reason(job)
            );
        }
        self.page.blank();
        let (count, part) = (self.list.running.jobs.len(), percent(in_use, up));
        put!(self.page, "{count:3} Jobs   {in_use:5} of {up:5} {noun} Active ({part})");
    }

    fn idle(&mut self) {
        self.partition("Partition");
        self.page.line(
            "           JobName    Priority  XFactor  Q      User    Group  Procs     WCLimit     \
             Class      SystemQueueTime",
        );
        self.page.blank();
        let jobs = &self.list.eligible.jobs;
        for (job, details) in detailed(jobs) {
            let (ListedJob { id, user, cores, .. }, Details { group, queue, .. }) = (job, details);
            put!(
                self.page,
                "{id:>18}{}{:11} {:8.1} {:>2.2} {user:>9} {group:>8} {cores:6}{:>12} \
                 {queue:>9}  {}{}",
                if details.reserved_start.is_some() { '*' } else { ' ' },
                details.priority,
                expansion(job, details.eligible_since, self.list.now),
                if details.qos == QosName::DEFAULT { "-" } else { details.qos.as_str() },
                duration(job.walltime),
                self.zone.format(details.eligible_since),
                self.reason(job)
            );
        }
        self.page.blank();
        let core_hours = |job: &ListedJob| job.cores as f64 * job.walltime.0 as f64 / 3600.0;
        let backlog = jobs.iter().fold(0.0, |sum, job| sum + core_hours(job));
        let (count, hours) = (jobs.len(), ratio(backlog, self.list.cores.up));
        put!(
            self.page,
            "Jobs: {count}  Total Backlog:  {backlog:.2} ProcHours  ({hours:.2} Hours)"
        );
    }

    fn blocked(&mut self) {
        self.page.line("           JobName      User               Reason");
        self.page.blank();
        for job @ ListedJob { id, user, .. } in &self.list.blocked.jobs {
            let reason = match (job.state, job.reason.as_deref()) {
                (Progress::Held, _) => format!("'Hold'{}", self.reason(job)),
                (Progress::Retrying, _) | (_, None) => {
                    format!("state '{}'{}", job_state(job.state), self.reason(job))
                }
                (_, Some(Reason { wait: Wait::Limit(breach), .. })) => {
                    breach.in_maui_words(breach.level) + &self.reason(job)
                }
                (_, Some(reason)) => reason.text.clone(),
            };
            put!(self.page, "{id:>18} {user:>9} {reason}");
        }
    }

    fn partition(&mut self, label: &str) {
        if let Some(name) = self.args.partition.as_ref().filter(|name| *name != "ALL") {
            put!(self.page, "{label}: {name}");
        }
    }

    /// What `-v` adds to a row.
    fn reason(&self, job: &ListedJob) -> String {
        let reason = job.reason.as_ref().map(|reason| reason.text.clone());
        let parts = job
            .gpus
            .as_deref()
            .map(gpus::of_job)
            .into_iter()
            .chain(reason)
            .filter(|_| self.args.verbose);
        parts.map(|part| format!("  {part}")).collect()
    }
}

/// Whoever may ask for a detailed table gets the details of every job.
fn detailed(jobs: &[ListedJob]) -> impl Iterator<Item = (&ListedJob, &Details)> {
    jobs.iter().filter_map(|job| Some((job, job.details.as_deref()?)))
}

/// What follows a running job's number.
fn mark(details: &Details) -> char {
    let manner = details.manner.unwrap_or_default();
    match (manner.backfilled, details.flags.contains(JobFlag::Preemptee)) {
        _ if manner.over_soft_limit => '_',
        (true, true) => '*',
        (true, false) => '+',
        (false, true) => '-',
        (false, false) => ' ',
    }
}

/// The percentage of its cores' time that a job has used.
fn efficiency(job: &ListedJob, details: &Details) -> String {
    details.usage.filter(|usage| usage.walltime.0 > 0).map_or("------".into(), |usage| {
        let offered = usage.walltime.0.saturating_mul(job.cores);
        format!("{:.2}", ratio(usage.cpu_time.0 as f64, offered) * 100.0)
    })
}

/// The expansion factor: waiting and walltime together, in walltimes.
fn expansion(job: &ListedJob, from: Timestamp, to: Timestamp) -> f64 {
    1.0 + ratio(to.since(from).0 as f64, job.walltime.0)
}
