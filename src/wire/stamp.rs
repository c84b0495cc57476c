//! Which run of a job a message between Lanai's server and Lanai's mom is about.
//!
//! Torque's messages name only the job, so one that is late or repeated would be taken for its next
//! run. The stamp follows the user name of a request, as in `PBS_Server/2.1`, which neither daemon
//! otherwise reads from the other. Without a stamp, a message is about whichever run there is.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The job's `start_count`.
    pub start: u32,
    /// How many suspensions and resumptions of that run have been asked for.
    pub step: u32,
}

impl Stamp {
    pub fn sign(stamp: Option<Self>, user: &str) -> String {
        stamp.map_or_else(|| user.into(), |Self { start, step }| format!("{user}/{start}.{step}"))
    }

    pub fn of(user: &str) -> Option<Self> {
        let (start, step) = user.split_once('/')?.1.split_once('.')?;
        Some(Self { start: start.parse().ok()?, step: step.parse().ok()? })
    }

    /// Whether both may be of one run.
    pub fn agree(one: Option<Self>, other: Option<Self>) -> bool {
        one.zip(other).is_none_or(|(one, other)| one.start == other.start)
    }

    /// Whether a suspension or a resumption is to be done: not if a later one has overtaken it.
    pub fn advance(latest: &mut Option<Self>, asked: Option<Self>) -> bool {
        let Some((latest, asked)) = latest.as_mut().zip(asked) else { return true };
        latest.step = latest.step.max(asked.step);
        latest.step == asked.step
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_reads_back_and_torques_names_have_none() {
        let stamp = Some(Stamp { start: 2, step: 1 });
        assert_eq!(Stamp::sign(stamp, "PBS_Server"), "PBS_Server/2.1");
        assert_eq!(["PBS_Server/2.1", "PBS_Server", "a/b.c"].map(Stamp::of), [stamp, None, None]);
    }
}
