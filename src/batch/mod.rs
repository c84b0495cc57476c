//! The batch server as a state machine.
//!
//! A [`Batch`] is told what happens (a request, a plan, word from a mom, the time) and changes
//! its [`View`]. What follows collects in [`Effects`]: [`Change`]s for the store, and [`Order`]s
//! for moms that may go out only once those changes are durable. Queries read a view alone.

mod access;
pub mod accounting;
mod admission;
mod alter;
mod amend;
mod arrays;
pub mod attach;
mod attributes;
mod clock;
mod conditions;
mod control;
mod credentials;
mod defer;
mod depend;
mod enforce;
mod events;
mod fairshare;
mod gpu_states;
mod gres;
mod gres_limits;
mod holds;
pub mod import;
mod launch;
mod life;
pub mod mail;
mod manage;
pub mod maui;
mod members;
mod nodes;
mod options;
mod outage;
mod plan;
mod power;
mod preempt;
mod proxy;
mod reload;
mod rerun;
mod reservations;
mod resolve;
mod resources;
pub mod restore;
mod routing;
mod run;
mod run_times;
mod select;
mod shown;
mod startup;
mod statistics;
pub mod status;
mod stock_moms;
mod submission;
mod task_request;
mod tasks;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod usage_rates;
pub mod workload;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use access::{Caller, Role, Standing, host_matches};
pub use admission::{Admitted, Submitter};
pub use alter::Alteration;
use bstr::BString;
pub use control::{Recipient, checkpoint, recipient};
pub use events::{Event, Step};
use imbl::Vector;
pub use launch::attributes_for_mom;
pub use life::{Delivery, Obituary};
pub use preempt::Pause;
pub use select::select;
pub use shown::{Arrays, Shown};
pub use startup::{AppliedFiles, Declared, Stored, dry_run};
pub use stock_moms::{input_to_copy, output_to_copy};

use crate::model::{HostName, Job, JobId, Node, Queue, Reservations, Settings, Timestamp};
use crate::sched::View;
use crate::wire::Stamp;

pub struct Batch {
    view: View,
    setup: Setup,
    applied: AppliedFiles,
    /// The errors that the files had when they were last read.
    tolerated: Vec<String>,
    meter: fairshare::Meter,
    timers: BTreeSet<(Timestamp, Timer)>,
    /// Jobs so recently forgotten that a mom's status may still list them.
    departed: BTreeSet<JobId>,
    /// Where and when the start of a deferred job failed.
    deferred: HashMap<JobId, (HostName, Timestamp)>,
    agenda: conditions::Agenda,
    mirror: attach::Mirror,
    vigil: enforce::Vigil,
    census: statistics::Census,
    commons: crate::model::Commons,
    /// A queue, a node's size or the policy has changed since queued jobs were last checked.
    reconfigured: bool,
    effects: Effects,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    Cluster,
    /// Its owner may submit, root too.
    Sandbox,
}

#[derive(Debug, Default)]
pub struct Effects {
    pub changes: Vec<Change>,
    pub orders: Vec<Order>,
    /// For a batch server or a scheduler apart from this daemon.
    pub calls: Vec<attach::Call>,
    /// To be told of once the changes are durable.
    pub events: Vec<Event>,
    /// Something happened that may let a job start.
    pub wants_pass: bool,
}

#[derive(Clone, Debug)]
pub enum Change {
    Job(Arc<Job>),
    Variables(JobId, BString),
    /// Goes after what the job has of its script.
    ScriptPart(JobId, Vec<u8>),
    DropScript(JobId),
    /// A job or an array.
    DropJob(JobId),
    /// It replaces the job that arrived under its id.
    Array(Arc<crate::model::Array>),
    /// A page of [`crate::model::Endings`].
    Endings(JobId, u64),
    DropEndings(JobId),
    /// The fairshare window that starts then.
    Usage(Timestamp, Arc<crate::model::UsageWindow>),
    DropUsage(Timestamp),
    Charged(Option<Arc<crate::model::Charged>>),
    Statistic(Box<crate::model::StatisticsRow>),
    DropStatistics,
    ServerName(HostName),
    NextJob(JobId),
    Settings(Arc<Settings>),
    Queues(Vector<Arc<Queue>>),
    Node(Arc<Node>),
    DropNode(HostName),
    Remains(Arc<crate::model::Remains>),
    Reservations(Arc<Reservations>),
    Applied(AppliedFiles),
}

/// Something to tell or ask the mom of `node`.
#[derive(Clone, Debug)]
pub struct Order {
    pub node: Arc<Node>,
    pub errand: Errand,
    /// The run that it is about, for Lanai's mom.
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Debug)]
pub enum Errand {
    /// Hand the job over. The result comes back as a [`Delivery`].
    Start(Arc<Job>),
    /// Ask whether the mom has the job. The result comes back as a [`Delivery`].
    Inquire(Attempt),
    Stop {
        job: String,
        force: Force,
    },
    /// Suspend or resume the job. The result comes back to [`Batch::paused`].
    Pause(Attempt, Pause),
    /// Pass on what qalter has changed. The result comes back to [`Batch::amended`].
    Amend(Attempt, Vec<crate::wire::Attribute>),
    /// Ask a mom before 6.1 what its jobs use. The result comes back to [`Batch::take_usage`].
    AskUsage,
    /// Send the list of all moms.
    Introduce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Force {
    #[strum(serialize = "SIGTERM")]
    Ask,
    #[strum(serialize = "SIGKILL")]
    Kill,
    /// The job will run again.
    #[strum(serialize = "SIGKILL")]
    Rerun,
}

/// One start of a job, so that late news of an earlier one is not taken for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    pub job: JobId,
    pub number: u32,
}

impl Attempt {
    pub fn of(job: &Job) -> Self {
        Self { job: job.id, number: job.start_count }
    }
}

fn stamp(job: &Job) -> Option<Stamp> {
    job.running().map(|run| Stamp { start: job.start_count, step: run.steps })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Forget(JobId),
    Departed(JobId),
    Judge(JobId),
    Pardon(JobId),
    Route,
    Kill(Attempt),
    Inquire(Attempt),
    Pursue(Attempt),
    Amend(Attempt),
    Enforce,
    Sample,
    RefreshRanks,
    CheckNodes,
    Resume,
    Reprieve,
    Pass,
    ExpireReservations,
}

impl Batch {
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Hands over what has followed from the events since the last call.
    pub fn take_effects(&mut self, now: Timestamp) -> Effects {
        if std::mem::take(&mut self.reconfigured) {
            self.take_inventory();
            self.touch_all_nodes();
            self.review_qos(now);
            self.hold_stranded_jobs(now);
            self.agenda.routes = true;
            self.effects.wants_pass = true;
        }
        self.work_off_agenda(now);
        self.charge_usage(now);
        self.note_reservations(now);
        self.keep_statistics(now);
        self.learn_run_times();
        self.delegate(now);
        std::mem::take(&mut self.effects)
    }

    /// When [`Batch::tick`] next has work.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Ends the periodic looks at nodes and jobs, for a new server whose moms never fail.
    pub fn stop_patrols(&mut self) {
        self.timers.clear();
    }

    pub fn tick(&mut self, now: Timestamp) {
        while self.next_timer().is_some_and(|at| at <= now) {
            match self.timers.pop_first().map(|(_, timer)| timer) {
                Some(Timer::Route) => self.route_detained(now),
                Some(Timer::Pardon(job)) => self.pardon_nodes(job),
                Some(Timer::Judge(job)) => drop(self.agenda.unjudged.insert(job)),
                Some(Timer::Forget(id)) => self.forget_if_due(id, now),
                Some(Timer::Departed(job)) => drop(self.departed.remove(&job)),
                Some(Timer::Kill(attempt)) => self.stop(attempt, Force::Kill, now),
                Some(Timer::Inquire(attempt)) => self.inquire(attempt),
                Some(Timer::Enforce) => self.enforce(now),
                Some(Timer::Sample) => self.take_sample(now),
                Some(Timer::Pursue(attempt)) => self.pursue(attempt, now),
                Some(Timer::Amend(attempt)) => self.tell_of_amendment(attempt),
                Some(Timer::RefreshRanks) => self.refresh_ranks(now),
                Some(Timer::ExpireReservations) => self.expire_reservations(now),
                Some(Timer::Reprieve) => self.reprieve_nodes(now),
                Some(Timer::Pass) => self.effects.wants_pass = true,
                Some(Timer::Resume) => self.set_paused(false),
                // The server that Lanai is attached to tells which nodes are down.
                Some(Timer::CheckNodes) if self.view.duty.is_attached() => {}
                Some(Timer::CheckNodes) => self.check_nodes(now),
                None => {}
            }
        }
    }

    fn save(&mut self, job: Job) {
        let job = Arc::new(self.commons.share(job));
        if let Some(before) = self.view.cluster.jobs.insert(job.id, job.clone()) {
            self.note_steps(&before, &job);
        }
        self.effects.changes.push(Change::Job(job));
    }

    fn order(&mut self, node: &HostName, errand: Errand) {
        self.order_about(None, node, errand);
    }

    fn order_about(&mut self, stamp: Option<Stamp>, node: &HostName, errand: Errand) {
        let Some(node) = self.view.node(node).cloned() else { return };
        let stamp = stamp.filter(|_| node.mom == crate::model::MomKind::Lanai);
        self.effects.orders.push(Order { node, errand, stamp });
    }
}
