//! Jobs of one shape fare alike. With few exceptions, what is free only shrinks during a pass, so
//! a shape that has failed need not be tried again until the next of those.

use foldhash::HashSet;

use super::Pass;
use super::entrant::Entrant;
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

#[derive(Default)]
pub struct Shapes(HashSet<Shape>);

impl Shapes {
    pub fn has(&self, entrant: &Entrant, pass: &Pass) -> bool {
        !self.0.is_empty() && self.0.contains(&pass.shape(entrant))
    }

    pub fn add(&mut self, shape: Shape) {
        self.0.insert(shape);
    }
}

impl Pass<'_> {
    pub(super) fn shape(&self, entrant: &Entrant) -> Shape {
        let &Entrant { form, party, walltime, .. } = entrant;
        let (levels_given_up, reliefs) = (self.levels_given_up(entrant), self.board.reliefs);
        let submitted = self.queue.form(entrant).is_confined.then(|| entrant.job.submitted);
        Shape { form, party, walltime, levels_given_up, reliefs, submitted }
    }
}
