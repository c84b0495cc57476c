//! `checkjob`: Maui's lines first, then Lanai's own.

mod additions;
mod request;
mod verdict;

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::format::{NONE, Span, bracketed, duration, server_state};
use super::maui::{Common, Page, policy_level, put};
use crate::batch::maui::Progress;
use crate::batch::maui::checkjob::{Access, CheckJob, JobReport};
use crate::model::{Hold, HostName, JobFlag, ReservationName, Seconds, SystemPriority, Zone};
use crate::sched::Level;
use crate::sys::clock;

/// Maui tells a relative system priority from an absolute one by adding this.
const RELATIVE_PRIORITY: i64 = 2_000_000_000;

/// Show what a job asks for, what it holds, and why it waits
#[derive(clap::Args)]
pub struct Args {
    /// `12` or `12.head`
    job: String,
    /// Print one line of NAME=value pairs
    #[arg(short = 'A')]
    pairs: bool,
    /// The limits to judge a waiting job by: off, soft or hard
    // The full path keeps clap from taking `off` for an absent option.
    #[arg(short, default_value = "soft", value_parser = policy_level)]
    level: std::option::Option<Level>,
    /// Try a waiting job on this node alone
    #[arg(short)]
    node: Option<HostName>,
    /// Say whether these reservations admit the job
    #[arg(short, value_name = "RESERVATION", value_delimiter = ',')]
    reservations: Vec<ReservationName>,
    /// Add the tasks, the usage, and what each node could do for a waiting job
    #[arg(short)]
    verbose: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let job = args.common.ask(args.question())?;
    args.common.show(&job, |job| args.render(job, &clock::local_zone()))
}

impl Args {
    pub(super) fn question(&self) -> CheckJob {
        CheckJob {
            job: self.job.clone(),
            level: self.level,
            node: self.node.clone(),
            reservations: self.reservations.clone(),
        }
    }

    pub(super) fn render(&self, job: &JobReport, zone: &Zone) -> String {
        let (verbose, of_one_node) = (self.verbose, self.node.is_some());
        let mut sheet = Sheet { job, zone, verbose, of_one_node, page: Page::default() };
        sheet.page.blank();
        sheet.page.blank();
        if self.pairs {
            sheet.pairs();
        } else {
            sheet.heading();
            sheet.request();
            sheet.settings();
            sheet.standing();
            sheet.verdict();
            sheet.additions();
        }
        sheet.page.blank();
        sheet.page.finish()
    }
}

struct Sheet<'a> {
    job: &'a JobReport,
    zone: &'a Zone,
    verbose: bool,
    of_one_node: bool,
    page: Page,
}

impl Sheet<'_> {
    fn tasks(&self) -> u64 {
        self.job.parts.iter().map(|part| part.tasks).fold(0, u64::saturating_add)
    }

    fn pairs(&mut self) {
        let job @ JobReport { id, user, group, queue, .. } = self.job;
        let flags = self.flags().join(";");
        let nodes = match &job.allocation {
            Some(allocation) => allocation.hosts.len() as u64,
            None => job.parts.iter().filter_map(|part| part.nodes).fold(0, u64::saturating_add),
        };
        put!(
            self.page,
            "NAME={id};STATE={};UNAME={user};GNAME={group};ACCOUNT={};RCLASS={queue};WCLIMIT={};\
             QUEUETIME={};STARTTIME={};TASKS={};NODES={nodes};RFEATURES={};FLAGS={};",
            server_state(job.state),
            job.account.as_ref().map_or(NONE, |account| account.as_str()),
            job.walltime.0,
            job.submitted.0,
            job.started.unwrap_or_default().0,
            self.tasks(),
            bracketed(job.parts.iter().take(1).flat_map(|part| &part.features)),
            if flags.is_empty() { NONE } else { &flags }
        );
    }

    fn heading(&mut self) {
        let job @ JobReport { id, user, group, queue, qos, .. } = self.job;
        match self.verbose {
            true => put!(self.page, "checking job {id} (RM job '{}')", job.full_id),
            false => put!(self.page, "checking job {id}"),
        }
        self.page.blank();
        let expected = if job.state == Progress::Retrying { "  EState: Deferred" } else { "" };
        put!(self.page, "State: {}{expected}", server_state(job.state));
        let account = job.account.iter().map(|account| format!("  account:{account}")).join("");
        put!(self.page, "Creds:  user:{user}  group:{group}{account}  class:{queue}  qos:{qos}");

        let start = job.started.or(job.ended).unwrap_or(job.now);
        let eligible = job.eligible_since.map_or(Seconds(0), |since| start.since(since));
        put!(self.page, "WallTime: {} of {}", duration(job.time_used), duration(job.walltime));
        put!(self.page, "SubmitTime: {}", self.zone.format(job.submitted));
        let (total, eligible) = (duration(start.since(job.submitted)), duration(eligible));
        put!(self.page, "  (Time Queued  Total: {total}  Eligible: {eligible})");
        self.page.blank();
        if let Some(started) = job.started {
            put!(self.page, "StartTime: {}", self.zone.format(started));
        }
        put!(self.page, "Total Tasks: {}", self.tasks());
    }

    fn named_nodes(&self) -> Vec<String> {
        let parts = self.job.parts.iter();
        parts.filter_map(|part| Some(format!("{}:{}", part.node.as_ref()?, part.tasks))).collect()
    }

    /// In Maui's order, and then those that it does not list.
    fn flags(&self) -> Vec<String> {
        const ORDER: [&str; 10] = [
            "BACKFILL",
            "SPAN",
            "ADVRES",
            "NOQUEUE",
            "HOSTLIST",
            "RESTARTABLE",
            "PREEMPTEE",
            "PREEMPTOR",
            "DEDICATEDNODE",
            "SPVIOLATION",
        ];
        let (job, manner) = (self.job, self.job.manner.unwrap_or_default());
        let implied = [
            ("BACKFILL", manner.backfilled),
            ("HOSTLIST", !self.named_nodes().is_empty()),
            ("SPVIOLATION", manner.over_soft_limit),
        ];
        let implied = implied.iter().filter(|(_, holds)| *holds).map(|(word, _)| word.to_string());
        let own = job.flags.iter().map(|flag| match (flag, &job.confined_to) {
            (JobFlag::AdvRes, Some(name)) => format!("{flag}:{name}"),
            _ => flag.to_string(),
        });
        let place = |word: &String| ORDER.iter().take_while(|it| !word.starts_with(**it)).count();
        implied.chain(own).sorted_by_key(place).collect()
    }

    fn settings(&mut self) {
        let job = self.job;
        self.page.blank();
        self.page.blank();
        put!(self.page, "IWD: {NONE}  Executable:  {NONE}");
        put!(self.page, "Bypass: {}  StartCount: {}", job.bypassed, job.start_count);
        put!(
            self.page,
            "PartitionMask: {}",
            job.partitions.as_ref().map_or("[ALL]".into(), bracketed)
        );
        let since = if job.stands_still { Some(job.now) } else { job.eligible_since };
        if let Some(since) = since.filter(|it| self.verbose && *it != job.submitted) {
            put!(self.page, "SystemQueueTime: {}", self.zone.format(since));
            self.page.blank();
        }
        let (flags, named) = (self.flags(), self.named_nodes());
        if flags.is_empty() {
            return;
        }
        put!(self.page, "Flags:       {}", flags.join(" "));
        if job.flags.contains(JobFlag::Preemptee) {
            self.page.line("Attr:        PREEMPTEE");
        }
        if named.is_empty() {
            self.page.blank();
        } else {
            self.page.line("HostList: ");
            self.node_rows("  ", &named);
        }
    }

    /// Four to a line. A full last line is followed by an empty one.
    fn node_rows(&mut self, indent: &str, nodes: &[String]) {
        nodes.chunks(4).for_each(|row| put!(self.page, "{indent}{}", bracketed(row)));
        if nodes.len().is_multiple_of(4) {
            self.page.line(indent);
        }
    }

    /// Its reservation, holds and priority.
    fn standing(&mut self) {
        let job = self.job;
        for Access { reservation, granted } in &job.access {
            let verdict = if *granted { "granted" } else { "denied" };
            self.page.blank();
            put!(self.page, "NOTE:  job {verdict} access to reservation '{reservation}'");
        }
        if let Some(claim) = &job.reservation {
            let Span { start, end, length } = Span::of(claim, job.now);
            put!(self.page, "Reservation '{}' ({start} -> {end}  Duration: {length})", claim.name);
        }
        match (job.state, &job.comment) {
            (Progress::Retrying, cause) => {
                let cause = cause.as_deref().unwrap_or_default();
                put!(self.page, "job is deferred.  Reason:  RMFailure  ({cause})");
                self.page.line("Holds:    Defer  (hold reason:  RMFailure)");
            }
            (Progress::Stranded, _) => {
                self.page.line("Holds:    Batch  (hold reason:  NoResources)")
            }
            // Maui has no line for the user hold of `qsub -h`.
            (_, comment)
                if job.holds.contains(&Hold::Batch) || job.holds.contains(&Hold::System) =>
            {
                let known =
                    [(Hold::Batch, "Batch"), (Hold::System, "System"), (Hold::User, "User")];
                let set = known.iter().filter(|(hold, _)| job.holds.contains(hold));
                put!(self.page, "Holds:    {}  ", set.map(|(_, word)| word).join("  "));
                comment.iter().for_each(|comment| put!(self.page, "Messages:  {comment}"));
            }
            (_, Some(comment)) => put!(self.page, "Messages:  {comment}"),
            (_, None) => {}
        }
        let system = job.system_priority.map(|priority| match priority {
            SystemPriority::Absolute(value) => value,
            SystemPriority::Relative(value) => RELATIVE_PRIORITY + value,
        });
        let system = system.map(|value| format!("  SystemPriority:  {value}")).unwrap_or_default();
        let (equivalents, priority) = (job.core_equivalents, job.priority);
        put!(self.page, "PE:  {equivalents:.2}  StartPriority:  {priority}{system}");
        if job.system_priority.is_some() {
            self.page.blank();
        }
    }
}
