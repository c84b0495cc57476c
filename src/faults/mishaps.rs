//! What goes wrong with machines and clocks.

use fastrand::Rng;

use super::Count;
use super::moms::Trouble;
use super::world::{Event, SECOND, STORM, World};
use crate::model::ExitStatus;

/// Each story has its own mix, and some lack a kind of fault, so that the others get further.
#[derive(Debug)]
pub struct Weather {
    pub mishaps: u8,
    /// In a hundred messages.
    pub losses: u8,
    pub lateness: u8,
    /// In a hundred passes and commits.
    pub slowness: u8,
    pub crashes: u8,
}

impl Weather {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut up_to = |most| if rng.u8(..4) == 0 { 0 } else { rng.u8(1..=most) };
        Self {
            mishaps: up_to(8),
            losses: up_to(25),
            lateness: up_to(35),
            slowness: up_to(60),
            crashes: up_to(3),
        }
    }
}

impl World {
    pub fn strike(&mut self) {
        match self.rng.u8(..10) {
            0 => self.crash(),
            1 | 2 => self.step_clock(),
            3 | 4 => self.trouble(Trouble::MomKilled),
            5..=7 => self.trouble(Trouble::CutOff),
            8 => self.trouble(Trouble::PowerCut),
            _ => self.trouble(Trouble::Reinstalled),
        }
    }

    fn step_clock(&mut self) {
        let step = self.one_of(&[10, 100, 4000]) * self.one_of(&[-1, 1]);
        self.note(format_args!("the server's clock steps by {step} s"));
        self.count(Count::ClockSteps);
        self.skew += step;
        self.audit.windows.clear();
        self.audit.steps.push((self.boots, self.server.is_some(), step));
    }

    fn trouble(&mut self, trouble: Trouble) {
        let node = self.rng.usize(..self.moms.len());
        if !self.moms[node].is_reachable() {
            return;
        }
        self.note(format_args!("n{node}: {trouble:?}"));
        self.count(Count::NodeFaults);
        self.moms[node].trouble = Some(trouble);
        if matches!(trouble, Trouble::PowerCut | Trouble::Reinstalled) {
            for process in self.listed_by(node) {
                if self.processes[process].is_alive() {
                    self.end(process, ExitStatus::LOST);
                }
                let it = &mut self.processes[process];
                if trouble == Trouble::Reinstalled && it.first == node {
                    it.is_spooled = false;
                    self.audit.wiped.insert(it.attempt);
                }
            }
        }
        let longest = self.one_of(&[5 * SECOND, STORM, STORM]);
        let duration = self.rng.u64(1..longest).min(STORM - self.now);
        self.after(duration, Event::Mend { node });
    }

    pub fn mend(&mut self, node: usize) {
        self.note(format_args!("n{node} is back"));
        if self.moms[node].trouble.take() != Some(Trouble::CutOff) {
            self.start_mom(node);
        }
    }
}
