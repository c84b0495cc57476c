//! Watching another scheduler: where Lanai would have decided differently, and why.

use std::collections::HashMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::runs::allocation;
use super::sighting::Sighting;
use crate::batch::maui::{Asked, Question};
use crate::batch::{Batch, Timer};
use crate::model::{Allocation, Duty, Finding, Hold, JobId, JobState, Seconds, Timestamp};
use crate::policy::AdminLevel;
use crate::sched::{Disregard, Pass, Plan, View};
use crate::wire::{Code, Rejection};

/// The log has the earlier ones.
const KEPT_FINDINGS: usize = 100_000;
/// Beyond its poll interval, the other scheduler gets this long to do the same.
const SLACK: Seconds = Seconds(5);

/// What the passes keep wanting to do to each job: since when, or `None` once it is noted.
pub type Intents = HashMap<JobId, Option<Timestamp>>;

/// `n1:4+n2:4`.
fn hosts(allocation: &Allocation) -> String {
    let shares = allocation.hosts.iter().map(|share| format!("{}:{}", share.node, share.tasks));
    shares.sorted().join("+")
}

impl Batch {
    pub(super) fn note_finding(&mut self, finding: Finding, now: Timestamp) {
        self.alert(finding.to_string());
        let findings = &mut self.view.attachment.findings;
        findings.push_back((now, finding));
        if findings.len() > KEPT_FINDINGS {
            findings.pop_front();
        }
    }

    /// Runs a pass on what the other scheduler saw, in which the `started` jobs still wait.
    pub(super) fn compare_starts(&mut self, started: &[Sighting], now: Timestamp) {
        let Some(last) = started.iter().map(|seen| seen.started.unwrap_or(now)).max() else {
            return;
        };
        let mut view = self.view.clone();
        let later = self.view.cluster.jobs.values().filter(|job| job.submitted > last);
        later
            .filter(|job| job.running().is_none())
            .for_each(|job| drop(view.cluster.jobs.remove(&job.id)));
        let (pass, survey) = (Pass::run(&view, now), Pass::survey(&view, now));
        let plan = Pass::run(&view, now).into_plan();
        for (seen, job) in
            started.iter().filter_map(|it| Some((it, view.cluster.jobs.get(&it.id)?)))
        {
            let actual = allocation(&job.request, seen, &view);
            let (id, there) = (job.id, hosts(&actual));
            let finding = match plan.starts.iter().find(|start| start.job.id == id) {
                Some(start) if hosts(&start.allocation) == there => {
                    self.view.attachment.agreements += 1;
                    continue;
                }
                Some(start) => {
                    let among = |host| actual.share_on(&view.inventory.host(host).name).is_some();
                    let reason = match survey.force(job, Disregard::Order, among) {
                        Ok(_) => "both have room, and it ranks the nodes otherwise".into(),
                        Err(wait) => format!("there {}", wait.describe(&view.zone)),
                    };
                    let instead = hosts(&start.allocation);
                    Finding::WouldPlaceElsewhere { job: id, hosts: there, instead, reason }
                }
                None => {
                    let reason = pass.explain(job).map(|wait| wait.describe(&view.zone));
                    Finding::WouldWait { job: id, hosts: there, reason: reason.unwrap_or_default() }
                }
            };
            self.note_finding(finding, now);
        }
    }

    /// In the place of carrying a plan out.
    pub(in crate::batch) fn note_intents(&mut self, plan: &Plan, now: Timestamp) {
        let patience = Seconds(self.view.policy.attach.poll_interval.0.saturating_add(SLACK.0));
        let starts = plan.starts.iter().map(|start| {
            let (job, hosts) = (start.job.id, hosts(&start.allocation));
            (job, Finding::WouldStart { job, hosts, backfilled: start.manner.backfilled })
        });
        let preemptions = (plan.preemptions.iter())
            .map(|it| (it.victim, Finding::WouldPreempt { job: it.victim, by: it.by }));
        let earlier = std::mem::take(&mut self.mirror.intents);
        // A job is noted once, even if it loses its turn and gets it again.
        let is_noted = |(id, since): &(&JobId, &Option<Timestamp>)| {
            since.is_none() && self.view.cluster.jobs.contains_key(*id)
        };
        self.mirror.intents = earlier.iter().filter(is_noted).map(|(id, _)| (*id, None)).collect();
        for (job, finding) in starts.chain(preemptions) {
            let Some(since) = earlier.get(&job).copied().unwrap_or(Some(now)) else { continue };
            let is_due = now.since(since) >= patience;
            self.mirror.intents.insert(job, (!is_due).then_some(since));
            if is_due {
                self.note_finding(finding, since);
            } else {
                self.timers.insert((since + patience, Timer::Pass));
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListFindings;

#[derive(Debug, Serialize, Deserialize)]
pub struct Findings {
    pub since: Timestamp,
    pub agreements: u64,
    pub differences: Vec<Noted>,
    pub double_bookings: Vec<Noted>,
    /// The waiting jobs that can never run, each with the reason.
    pub impossible: Vec<(JobId, String)>,
    since_text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Noted {
    pub at: Timestamp,
    /// With the time.
    pub text: String,
    pub finding: Finding,
}

impl Findings {
    pub fn of(view: &View) -> Self {
        let noted = view.attachment.findings.iter().cloned().map(|(at, finding)| Noted {
            at,
            text: format!("{}  {finding}", view.zone.format(at)),
            finding,
        });
        let (double_bookings, differences) =
            noted.partition(|it| matches!(it.finding, Finding::DoubleBooked { .. }));
        let impossible = view.cluster.jobs.values().filter(|job| {
            matches!(job.state, JobState::Queued { .. }) && job.holds.contains(&Hold::Stranded)
        });
        Self {
            since: view.since,
            agreements: view.attachment.agreements,
            differences,
            double_bookings,
            impossible: impossible
                .map(|it| (it.id, it.comment.clone().unwrap_or_default()))
                .collect(),
            since_text: view.zone.format(view.since),
        }
    }
}

impl Question for ListFindings {
    type Answer = Findings;

    fn answer(self, &Asked { view, caller, .. }: &Asked) -> Result<Findings, Rejection> {
        caller.require_admin(AdminLevel::Admin3, view)?;
        let idle = || Code::WRONG_STATE.because("nobody is watching; start `lanai attach --watch`");
        (view.duty == Duty::Watch).then(|| Findings::of(view)).ok_or_else(idle)
    }
}

/// The report.
impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Watching since {}", self.since_text)?;
        writeln!(f, "Starts that Lanai would have made too: {}", self.agreements)?;
        let lines = |noted: &[Noted]| noted.iter().map(|it| it.text.clone()).collect_vec();
        let held = self.impossible.iter().map(|(job, why)| format!("job {job}: {why}")).collect();
        let parts = [
            ("Different decisions", lines(&self.differences)),
            ("Double-booked GPUs", lines(&self.double_bookings)),
            ("Waiting jobs that Lanai would hold", held),
        ];
        parts.iter().try_for_each(|(title, lines)| {
            writeln!(f, "\n{title}: {}", lines.len())?;
            lines
                .iter()
                .try_for_each(|line| writeln!(f, "  {}", line.replace(char::is_control, " ")))
        })
    }
}
