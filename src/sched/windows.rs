//! What a finished pass leaves free: for `showbf`, and for a new reservation.

use serde::{Deserialize, Serialize};

use super::amounts::{Amounts, Slot};
use super::timeline::{Layer, Timeline};
use super::{HostIndex, Pass, Reservation, View};
use crate::model::{
    AccountName, AclEntry, AclTest, Bytes, Credentials, GroupName, Interval, JobId, Options,
    QosName, QueueName, ReservationFlag, ReservationName, ReservedTask, Seconds, Timestamp,
    UserName,
};
use crate::policy::Terms;

/// Somebody who would submit a job. `None` stands for whatever an access list wants.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seeker {
    pub user: Option<UserName>,
    pub group: Option<GroupName>,
    pub account: Option<AccountName>,
    pub class: Option<QueueName>,
    pub qos: Option<QosName>,
    pub cores: u64,
    pub memory_per_core: Bytes,
}

/// What a host has free from now on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opening {
    pub cores: u64,
    pub gpus: u64,
    /// Each is `None` if the node has not told its size.
    pub memory: Option<Bytes>,
    pub disk: Option<Bytes>,
    pub swap: Option<Bytes>,
    /// `None` for ever.
    pub duration: Option<Seconds>,
    pub ended_by: Option<Blocker>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocker {
    Job(JobId),
    Reservation(ReservationName),
}

impl Seeker {
    pub(super) fn task(&self) -> Amounts {
        Amounts::default().with(Slot::CORES, 1).with(Slot::MEMORY, self.memory_per_core.0)
    }

    /// `DEFAULT` stands in for each credential that is not named.
    fn terms(&self, view: &View) -> Terms {
        let credentials = Credentials {
            user: self.user.clone().unwrap_or("DEFAULT".into()),
            group: self.group.clone().unwrap_or("DEFAULT".into()),
            account: self.account.clone(),
            class: self.class.clone().unwrap_or("DEFAULT".into()),
            qos: self.qos.clone().unwrap_or(QosName::DEFAULT),
        };
        view.policy.credentials.terms(&credentials, &Options::default())
    }

    fn matches(&self, entry: &AclEntry, overlap: Seconds) -> bool {
        let is = |same: Option<bool>| same.unwrap_or(entry.admits());
        match &entry.test {
            AclTest::User(name) => is(self.user.as_ref().map(|it| it == name)),
            AclTest::Group(name) => is(self.group.as_ref().map(|it| it == name)),
            AclTest::Account(name) => is(self.account.as_ref().map(|it| it == name)),
            AclTest::Class(name) => is(self.class.as_ref().map(|it| it == name)),
            AclTest::Qos(name) => is(self.qos.as_ref().map(|it| it == name)),
            AclTest::Flag(_) => false,
            AclTest::Overlap(comparison, limit) => comparison.holds(overlap, *limit),
            AclTest::Cores(comparison, limit) | AclTest::Tasks(comparison, limit) => {
                comparison.holds(self.cores.max(1), *limit)
            }
        }
    }

    fn is_kept_out(&self, reservation: &Reservation, interval: Interval) -> bool {
        let overlap = reservation.interval.overlap(interval);
        reservation.has(ReservationFlag::ByName)
            || reservation.rules.acl.judge(|entry| self.matches(entry, overlap)).is_none()
    }

    /// A reservation or a planned job that a job over `interval` would meet; the last to begin.
    fn blocker(&self, timeline: &Timeline, interval: Interval) -> Option<Blocker> {
        let reservations = (timeline.reservations.iter())
            .filter(|(it, _)| self.is_kept_out(it, interval))
            .map(|(it, _)| (it.interval, Blocker::Reservation(it.name.clone())));
        let planned = timeline.bookings.iter().filter(|it| it.layer == Layer::PlannedJobs);
        let all = reservations.chain(planned.map(|it| (it.interval, Blocker::Job(it.job.id))));
        let met = all.filter(|(other, _)| other.overlaps(interval));
        met.max_by_key(|(other, _)| other.start).map(|(_, blocker)| blocker)
    }
}

impl Pass<'_> {
    /// What the seeker could have of a host from now on, from the greatest `size` to the longest time.
    pub fn openings_on(
        &self,
        host: HostIndex,
        seeker: &Seeker,
        size: fn(&Opening) -> u64,
    ) -> Vec<Opening> {
        let (timeline, now) = (&self.board.hosts[host.0], self.now);
        let ends = timeline.horizons(now);
        let (core, terms) = (seeker.task(), seeker.terms(self.view));
        let opening = |end: Timestamp| {
            // MAXTIME=INFINITY admits a job of any length.
            let interval = Interval { start: now, end: end.min(now + Seconds::INFINITY) };
            let keeps_out = |it: &Reservation| seeker.is_kept_out(it, interval);
            let free = timeline.free_outside(interval, Layer::PlannedJobs, keeps_out);
            let free = self.board.left_to(seeker, &terms, host, interval, free);
            let is_limited = end < Timestamp::NEVER;
            let longer = Interval { start: now, end: end + Seconds(1) };
            let bytes =
                |slot| self.view.inventory.host(host).known(slot).map(|_| Bytes(free.get(slot)));
            Opening {
                cores: free.times(&core, &Amounts::default()),
                gpus: free.get(Slot::GPU),
                memory: bytes(Slot::MEMORY),
                disk: bytes(Slot::DISK),
                swap: bytes(Slot::SWAP),
                duration: is_limited.then(|| end.since(now)),
                ended_by: is_limited.then(|| seeker.blocker(timeline, longer)).flatten(),
            }
        };
        let mut openings: Vec<Opening> = Vec::new();
        for next in ends.map(opening).filter(|it| it.cores > 0 && size(it) > 0) {
            openings.retain(|shorter| size(shorter) > size(&next));
            openings.push(next);
        }
        openings
    }

    /// What keeps the seeker from a host's idle cores now.
    pub fn blocker_on(&self, host: HostIndex, seeker: &Seeker) -> Option<Blocker> {
        let now = Interval::starting(self.now, Seconds(1));
        let has_idle_cores = self.board.idle_cores(host) > 0;
        seeker.blocker(&self.board.hosts[host.0], now).filter(|_| has_idle_cores)
    }

    /// Whether a node limit, an access policy or the load keeps the seeker from idle cores now.
    pub fn rules_close(&self, host: HostIndex, seeker: &Seeker) -> bool {
        let now = Interval::starting(self.now, Seconds(1));
        let idle = self.board.hosts[host.0].idle_at(self.now);
        let left = self.board.left_to(seeker, &seeker.terms(self.view), host, now, idle);
        self.board.idle_cores(host) > 0 && left.get(Slot::CORES) == 0
    }

    /// How many such tasks fit on a host beside running jobs and all reservations.
    pub fn unclaimed_tasks(&self, host: HostIndex, task: &ReservedTask, over: Interval) -> u64 {
        let free = self.board.hosts[host.0].free_outside(over, Layer::Reservations, |_| true);
        free.times(&self.view.inventory.task_on(task, host), &Amounts::default())
    }
}
