//! The most that a host has for anybody, moment by moment, as far as jobs decide that.

use super::room::{Need, Room};
use crate::model::{Interval, Seconds, Timestamp};

/// One step for now, and one for each later start or end of a booking. The last lasts for ever.
#[derive(Debug)]
pub struct Skyline(Vec<(Timestamp, Room)>);

impl Skyline {
    pub fn new(
        now: Timestamp,
        bookings: impl Iterator<Item = Interval>,
        room_at: impl Fn(Timestamp) -> Room,
    ) -> Self {
        let later = bookings.flat_map(|it| [it.start, it.end]).filter(|moment| *moment > now);
        let mut moments: smallvec::SmallVec<[_; 16]> = later.chain([now]).collect();
        moments.sort_unstable();
        moments.dedup();
        Self(moments.iter().map(|moment| (*moment, room_at(*moment))).collect())
    }

    /// Takes in a new booking, which starts now or later.
    pub fn amend(&mut self, booked: Interval, room_at: impl Fn(Timestamp) -> Room) {
        let [first, last] = [booked.start, booked.end].map(|moment| {
            let at = self.step_at(moment);
            if self.0[at].0 < moment {
                self.0.insert(at + 1, (moment, self.0[at].1));
                return at + 1;
            }
            at
        });
        self.0[first..=last].iter_mut().for_each(|(moment, room)| *room = room_at(*moment));
    }

    pub fn steps(&self) -> &[(Timestamp, Room)] {
        &self.0
    }

    fn step_at(&self, moment: Timestamp) -> usize {
        self.0.partition_point(|(from, _)| *from <= moment).saturating_sub(1)
    }

    pub fn next_step(&self, moment: Timestamp) -> Option<Timestamp> {
        self.0.get(self.step_at(moment) + 1).map(|(from, _)| *from)
    }

    pub fn holds(&self, need: &Need, interval: Interval) -> bool {
        let at = self.step_at(interval.start);
        need.can_start_in(&self.0[at].1) && self.obstacle(need, at, interval.end).is_none()
    }

    /// The first start from `from` on that [`Skyline::holds`].
    pub fn first_fit(&self, need: &Need, from: Timestamp, length: Seconds) -> Option<Timestamp> {
        let mut at = self.step_at(from);
        loop {
            at += self.0[at..].iter().position(|(_, room)| need.can_start_in(room))?;
            let start = self.0[at].0.max(from);
            match self.obstacle(need, at, start + length) {
                None => return Some(start),
                Some(step) => at = step,
            }
        }
    }

    /// The first step after `at` that stops a job which runs until `end`.
    fn obstacle(&self, need: &Need, at: usize, end: Timestamp) -> Option<usize> {
        let mut met = self.0[at + 1..].iter().take_while(|(from, _)| *from < end);
        met.position(|(_, room)| !need.can_go_on_in(room)).map(|further| at + 1 + further)
    }
}
