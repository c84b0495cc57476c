//! How much of each reservation its jobs have used. It is sampled, and a restart begins anew.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Reservation, Slot, View, lay_reservations};
use crate::model::{ReservationName, Timestamp};

/// In core-seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservedUse {
    pub used: u64,
    pub reserved: u64,
}

/// By base name and start, since the names of standing instances shift.
#[derive(Clone, Debug, Default)]
pub struct ReservedUses {
    sampled: Timestamp,
    sums: HashMap<(ReservationName, Timestamp), ReservedUse>,
}

impl ReservedUses {
    /// Those of `view`, with the time since its last sample.
    pub fn until(view: &View, now: Timestamp) -> Self {
        let before = &view.reserved_uses;
        let mut sums = HashMap::new();
        for it in lay_reservations(view, now).iter().filter(|it| it.interval.contains(now)) {
            let from = before.sampled.max(view.since).max(it.interval.start);
            let (sum, more) = (before.of(it).unwrap_or_default(), use_since(it, from, view, now));
            let (used, reserved) = (sum.used + more.used, sum.reserved + more.reserved);
            sums.insert(key(it), ReservedUse { used, reserved });
        }
        Self { sampled: now, sums }
    }

    pub fn of(&self, reservation: &Reservation) -> Option<ReservedUse> {
        self.sums.get(&key(reservation)).copied()
    }
}

fn key(reservation: &Reservation) -> (ReservationName, Timestamp) {
    let name = if reservation.is_standing() { &reservation.base } else { &reservation.name };
    (name.clone(), reservation.interval.start)
}

/// By the jobs that still run.
fn use_since(it: &Reservation, from: Timestamp, view: &View, now: Timestamp) -> ReservedUse {
    it.shares.iter().fold(ReservedUse::default(), |sum, share| {
        let node = &view.inventory.host(share.host).name;
        let uses = view.cluster.running_on(node).filter_map(|(job, run)| {
            it.admits(job, &view.terms(job), job.held_interval(run, now))?;
            let here = run.allocation.share_on(node).filter(|_| run.suspended.is_none())?;
            Some(here.cores.count() * now.since(from.max(run.started)).0)
        });
        let reserved = share.amounts.get(Slot::CORES) * now.since(from).0;
        let used = reserved.min(uses.sum());
        ReservedUse { used: sum.used + used, reserved: sum.reserved + reserved }
    })
}
