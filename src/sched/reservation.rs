//! Reservations that are not a job's: which resources of which hosts, when, and for whom.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::calendar::Instance;
use super::matcher::Share;
use super::{Amounts, Shortage, Wait};
use crate::model::{
    Affinity, Applicant, Interval, Job, JobFlag, ReservationFlag, ReservationName,
    ReservationOrigin, ReservationRules, Seconds, Timestamp, Zone,
};
use crate::policy::Terms;

#[derive(Debug)]
pub struct Reservation {
    pub name: ReservationName,
    /// The name without its numbers.
    pub base: ReservationName,
    pub origin: ReservationOrigin,
    pub interval: Interval,
    pub rules: Arc<ReservationRules>,
    pub shares: Vec<Share>,
    /// What it holds counts as kept for idle GPUs.
    pub(super) is_for_gpu_jobs: bool,
    /// On its hosts or, if it needs none, in the pool.
    pub tasks: u64,
    pub floating: Amounts,
    /// `None` for one that `setres` made.
    pub(super) instance: Option<Instance>,
}

impl Reservation {
    pub fn is_standing(&self) -> bool {
        self.instance.is_some()
    }

    pub fn has(&self, flag: ReservationFlag) -> bool {
        self.rules.flags.contains(flag)
    }

    /// Whether it holds floating resources alone. It then admits only jobs that ask for one.
    pub(super) fn is_hostless(&self) -> bool {
        self.shares.is_empty() && !self.floating.is_zero()
    }

    /// Whether the job asks for one of its generic resources, and it holds floating ones.
    pub fn pools_for(&self, job: &Job) -> bool {
        !self.floating.is_zero()
            && job.request.gres.iter().any(|need| self.rules.task.gres.contains_key(&need.name))
    }

    /// The affinity of a job that would run over `interval`, or `None` if it is kept out.
    pub fn admits(&self, job: &Job, terms: &Terms, interval: Interval) -> Option<Affinity> {
        self.admits_for(job, terms, self.interval.overlap(interval))
    }

    fn admits_for(&self, job: &Job, terms: &Terms, overlap: Seconds) -> Option<Affinity> {
        let may_try = match &terms.reservation {
            Some(name) => self.answers_to(name, job.submitted),
            None => !self.has(ReservationFlag::ByName),
        };
        let (credentials, request) = (&job.credentials, &*job.request);
        let applicant = Applicant { credentials, request, flags: terms.flags, overlap };
        let is_of_use = || !self.is_hostless() || self.pools_for(job);
        (may_try && is_of_use()).then(|| self.rules.acl.admits(&applicant)).flatten()
    }

    /// Whether a job that was submitted at that time means this one by `name`.
    ///
    /// The numbers of standing instances shift with each period. So `day.2.0` means the instance
    /// that had this name at the submission, and every later one.
    pub fn answers_to(&self, name: &ReservationName, submitted: Timestamp) -> bool {
        let Some(numbers) = name.as_str().strip_prefix(self.base.as_str()) else { return false };
        let Some(numbers) = numbers.strip_prefix('.') else { return numbers.is_empty() };
        let Some(Instance { frame, .. }) = self.instance else { return *name == self.name };
        let (index, serial) = numbers.split_once('.').unwrap_or((numbers, "0"));
        match (index.parse::<u64>(), serial.parse::<u64>()) {
            (Ok(0), Ok(_)) => true,
            (Ok(index), Ok(_)) if frame.end < Timestamp::NEVER => {
                let periods = Seconds(frame.end.since(frame.start).0.saturating_mul(index));
                submitted < frame.end - periods
            }
            _ => false,
        }
    }

    /// Whether OWNERPREEMPT lets the job displace preemptees here, while this is active.
    pub fn lets_preempt(&self, job: &Job) -> bool {
        self.has(ReservationFlag::OwnerPreempt)
            && job.credentials.each().any(|it| Some(&it) == self.rules.owner.as_ref())
    }

    /// The start times from which it may let in a job that it kept out before.
    pub(super) fn openings(&self) -> impl Iterator<Item = Timestamp> + '_ {
        let Interval { start, end } = self.interval;
        let short_overlaps = self.rules.acl.time_limits().map(move |limit| end - limit);
        short_overlaps.chain([start, end]).filter(|moment| *moment < Timestamp::NEVER)
    }

    fn would_hold(&self, job: &Job, terms: &Terms) -> bool {
        let inside = Interval::starting(self.interval.start, job.request.walltime);
        self.admits(job, terms, inside).is_some()
    }

    fn cited(&self) -> Cited {
        Cited { name: self.name.clone(), origin: self.origin.clone(), interval: self.interval }
    }
}

/// Whether the job runs only inside reservations.
pub(super) fn is_confined(terms: &Terms) -> bool {
    terms.flags.contains(JobFlag::AdvRes) || terms.reservation.is_some()
}

/// Why a job that runs only inside a reservation waits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "problem")]
pub enum Confinement {
    Missing {
        name: ReservationName,
    },
    NotAdmitted {
        reservation: Cited,
    },
    /// It names none.
    NoneAdmits,
    NotBegun {
        reservation: Cited,
    },
    EndsTooSoon {
        reservation: Cited,
        walltime_that_fits: Seconds,
    },
    Full {
        reservation: Cited,
        shortage: Shortage,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cited {
    pub name: ReservationName,
    pub origin: ReservationOrigin,
    pub interval: Interval,
}

impl Confinement {
    pub fn describe(&self, zone: &Zone) -> String {
        let inside = |it: &Cited| {
            format!("it runs only inside reservation {} ({})", it.name, it.origin.describe(zone))
        };
        match self {
            Self::Missing { name } => {
                format!("it runs only inside reservation {name}, and there is none of that name")
            }
            Self::NotAdmitted { reservation } => {
                format!("{}, whose access list does not admit it", inside(reservation))
            }
            Self::NoneAdmits => "it runs only inside a reservation, and none admits it".into(),
            Self::NotBegun { reservation: it } => {
                format!("{}, which starts at {}", inside(it), zone.format(it.interval.start))
            }
            Self::EndsTooSoon { reservation: it, walltime_that_fits } => format!(
                "{}, which ends at {}; a walltime of at most {walltime_that_fits} would fit",
                inside(it),
                zone.format(it.interval.end)
            ),
            Self::Full { reservation, shortage } => {
                format!("{}, where it {}", inside(reservation), shortage.for_now())
            }
        }
    }
}

/// ` from .. to ..`, or nothing for a reservation that is always there.
pub(super) fn during(origin: &ReservationOrigin, interval: Interval, zone: &Zone) -> String {
    let from = format!(" from {}", zone.format(interval.start));
    match (origin, interval.end) {
        (ReservationOrigin::Config(_), Timestamp::NEVER) => String::new(),
        (_, Timestamp::NEVER) => format!("{from} on"),
        (_, end) => format!("{from} to {}", zone.format(end)),
    }
}

/// Why a job that runs only inside a reservation has none to wait for.
pub fn objection(reservations: &[Arc<Reservation>], job: &Job, terms: &Terms) -> Option<Wait> {
    if !is_confined(terms) || reservations.iter().any(|it| it.would_hold(job, terms)) {
        return None;
    }
    let Some(name) = &terms.reservation else {
        return Some(Wait::Confined(Confinement::NoneAdmits));
    };
    Some(Wait::Confined(match reservations.iter().find(|it| it.answers_to(name, job.submitted)) {
        Some(named) => Confinement::NotAdmitted { reservation: named.cited() },
        None => Confinement::Missing { name: name.clone() },
    }))
}

/// Why a job that runs only inside a reservation finds too little there now.
pub(super) fn lack_of_room(
    reservations: &[Arc<Reservation>],
    job: &Job,
    terms: &Terms,
    now: Timestamp,
    shortage: &Shortage,
) -> Option<Wait> {
    let open = || reservations.iter().filter(|it| is_confined(terms) && it.would_hold(job, terms));
    let first = open().min_by_key(|it| (it.interval.start.max(now), -it.interval.end.0))?;
    let reservation = first.cited();
    // One instance may begin where another ends.
    let mut end = first.interval.end;
    while let Some(next) = open().find(|it| it.interval.contains(end)) {
        end = next.interval.end;
    }
    Some(Wait::Confined(if first.interval.start > now {
        Confinement::NotBegun { reservation }
    } else if end < now + job.request.walltime {
        let reservation = Cited { interval: Interval { end, ..first.interval }, ..reservation };
        Confinement::EndsTooSoon { reservation, walltime_that_fits: end.since(now) }
    } else {
        Confinement::Full { reservation, shortage: shortage.clone() }
    }))
}
