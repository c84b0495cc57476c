//! Jobs of one shape fare alike. With few exceptions, what is free only shrinks during a pass, so
//! a shape that has failed need not be tried again until the next of those.

use foldhash::HashMap;

use super::entrant::Entrant;
use super::{Level, Pass};
use crate::model::{Seconds, Timestamp};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    form: u32,
    party: u32,
    walltime: Seconds,
    levels_given_up: usize,
    reliefs: u32,
    /// It decides which instances of a standing reservation a numbered name means.
    submitted: Option<Timestamp>,
}

/// A shape that has failed.
pub struct Failure {
    shape: Shape,
    /// It holds only while the board has just so many bookings.
    only_at: Option<usize>,
}

/// What a job has failed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    Room,
    /// It may have had room, in a place that a limit or its moms did not allow. Any booking can
    /// steer the next job to another.
    AllowedPlace,
}

#[derive(Default)]
pub struct Shapes(HashMap<Shape, Option<usize>>);

impl Shapes {
    pub fn has(&self, entrant: &Entrant, pass: &Pass) -> bool {
        let holds = |only_at: &Option<_>| only_at.is_none_or(|it| it == pass.board.booked.len());
        !self.0.is_empty() && self.0.get(&pass.shape(entrant)).is_some_and(holds)
    }

    pub fn add(&mut self, Failure { shape, only_at }: Failure) {
        self.0.insert(shape, only_at);
    }
}

impl Pass<'_> {
    pub(super) fn failure(&self, entrant: &Entrant, lack: Lack) -> Failure {
        let only_at = (lack == Lack::AllowedPlace).then_some(self.board.booked.len());
        Failure { shape: self.shape(entrant), only_at }
    }

    /// For a search that heeds the limits on nodes, and does not tell why it has failed.
    pub(super) fn failure_within_node_limits(&self, entrant: &Entrant) -> Failure {
        let most_hosts = entrant.job.request.tasks();
        let may_bind = self.throttle.overspread(entrant.job, most_hosts, Level::Soft).is_some();
        self.failure(entrant, if may_bind { Lack::AllowedPlace } else { Lack::Room })
    }

    pub(super) fn shape(&self, entrant: &Entrant) -> Shape {
        let &Entrant { form, party, walltime, .. } = entrant;
        let (levels_given_up, reliefs) = (self.levels_given_up(entrant), self.board.reliefs);
        let submitted = self.queue.form(entrant).is_confined.then(|| entrant.job.submitted);
        Shape { form, party, walltime, levels_given_up, reliefs, submitted }
    }
}
