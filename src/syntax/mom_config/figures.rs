//! The numbers of `mom_priv/config` that take arithmetic: factors on time, and bounds on load.

use serde::{Deserialize, Serialize};

use crate::model::{Load, Seconds};

/// In thousandths, and above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Factor(u64);

impl Factor {
    pub const ONE: Self = Self(1000);

    pub(super) fn read(text: &str) -> Result<Self, &'static str> {
        let factor = text.parse::<f64>().ok().filter(|factor| (0.001..=1000.0).contains(factor));
        factor.map(|it| Self((it * 1000.0).round() as u64)).ok_or("a factor from 0.001 to 1000")
    }

    pub fn times(self, time: Seconds) -> Seconds {
        Seconds(time.0.saturating_mul(self.0) / Self::ONE.0)
    }

    /// The real time that counts for `limit`.
    pub fn undo(self, limit: Seconds) -> Seconds {
        Seconds(limit.0.saturating_mul(Self::ONE.0).div_ceil(self.0))
    }
}

/// A node is busy from when its load reaches `max` until it is below `ideal`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoadRule {
    pub max: Threshold,
    pub ideal: Threshold,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Threshold {
    pub fixed: Option<Load>,
    /// It holds while the node has jobs.
    pub automatic: Option<Formula>,
}

/// `c*1.5` or `t+2`: from the node's cores, or from those that its jobs hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Formula {
    counts_held: bool,
    step: Option<(Operation, Load)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
enum Operation {
    Add = b'+',
    Subtract = b'-',
    Multiply = b'*',
    Divide = b'/',
}

pub(super) fn load(text: &str) -> Result<Load, &'static str> {
    let load = text.parse::<f64>().ok().filter(|load| load.is_finite() && *load >= 0.0);
    load.map(Load::new).ok_or("a load such as 8.5")
}

impl Formula {
    pub(super) fn read(text: &str) -> Result<Self, &'static str> {
        let read = || {
            let step = match text.strip_prefix(['c', 't'])? {
                "" => None,
                rest => Some((Operation::from_repr(rest.as_bytes()[0])?, load(&rest[1..]).ok()?)),
            };
            Some(Self { counts_held: text.starts_with('t'), step })
        };
        read().ok_or("c or t, then one of + - * / and a number")
    }
}

impl Threshold {
    fn value(self, cores: u64, held: u64) -> Option<f64> {
        let Some(Formula { counts_held, step }) = self.automatic.filter(|_| held > 0) else {
            return self.fixed.map(Load::value);
        };
        let base = if counts_held { held } else { cores } as f64;
        Some(step.map_or(base, |(operation, number)| match operation {
            Operation::Add => base + number.value(),
            Operation::Subtract => base - number.value(),
            Operation::Multiply => base * number.value(),
            Operation::Divide => base / number.value(),
        }))
    }
}

impl LoadRule {
    /// Either threshold stands in for the other.
    pub fn is_busy(self, was_busy: bool, load: f64, cores: u64, held: u64) -> bool {
        let [max, ideal] = [self.max, self.ideal].map(|it| it.value(cores, held));
        let reaches = |threshold: Option<f64>| threshold.is_some_and(|it| load >= it);
        reaches(max.or(ideal)) || was_busy && reaches(ideal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_scales_use_up_and_limits_down() {
        let factor = Factor::read("1.5").unwrap();
        assert_eq!([factor.times(Seconds(10)), factor.undo(Seconds(10))], [15, 7].map(Seconds));
        assert!(["0", "-1", "NaN", "fast"].into_iter().all(|it| Factor::read(it).is_err()));
    }

    #[test]
    fn a_node_stays_busy_until_its_load_is_ideal() {
        let fixed = |load| Threshold { fixed: Some(Load::new(load)), automatic: None };
        let mut rule = LoadRule { max: fixed(8.0), ideal: fixed(6.0) };
        let mut is_busy = false;
        let states = [7.0, 8.0, 6.0, 5.9, 7.0].map(|load| {
            is_busy = rule.is_busy(is_busy, load, 16, 0);
            is_busy
        });
        assert_eq!(states, [false, true, true, false, false]);
        rule.max.automatic = Formula::read("t+1").ok();
        assert_eq!([0, 2, 3].map(|held| rule.is_busy(false, 3.0, 16, held)), [false, true, false]);
        assert!(!LoadRule::default().is_busy(true, 99.0, 1, 1));
        assert!(["", "x", "té", "c*", "t%2"].into_iter().all(|it| Formula::read(it).is_err()));
    }
}
