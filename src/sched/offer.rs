//! What a host has for one job over one interval.

use std::rc::Rc;

use super::HostIndex;
use super::amounts::{Amounts, Slot};

#[derive(Clone, Debug)]
pub struct Offer {
    pub host: HostIndex,
    pub free: Amounts,
    /// `None` where the job may take any part of `free`.
    pub ties: Option<Rc<Ties>>,
}

/// How the cores and memory that a job may take of a host depend on the GPUs that it takes there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ties {
    pub cores: Option<Kept>,
    pub memory: Option<Kept>,
    /// Under strict affinity, the most cores near one GPU, near two, and so on.
    pub near_cores: Option<Vec<u64>>,
    /// A job that takes this many cores has the whole node, and nothing binds it.
    pub whole: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kept {
    pub per_gpu: u64,
    /// What a job may have beyond what is kept for its own GPUs.
    pub unkept: u64,
}

impl Kept {
    pub fn allowance(self, gpus: u64) -> u64 {
        self.unkept.saturating_add(self.per_gpu.saturating_mul(gpus))
    }
}

impl Ties {
    pub fn near(&self, gpus: u64) -> Option<u64> {
        let (near, at) = (self.near_cores.as_ref()?, gpus.checked_sub(1)?);
        Some(usize::try_from(at).ok().and_then(|at| near.get(at)).copied().unwrap_or(0))
    }

    fn allow(&self, cores: u64, memory: u64, gpus: u64) -> bool {
        self.whole == Some(cores)
            || self.cores.is_none_or(|kept| cores <= kept.allowance(gpus))
                && self.memory.is_none_or(|kept| memory <= kept.allowance(gpus))
                && self.near(gpus).is_none_or(|near| cores <= near)
    }
}

impl Offer {
    pub fn untied(host: HostIndex, free: Amounts) -> Self {
        Self { host, free, ties: None }
    }

    /// Whether the ties let a job take `share`.
    pub fn allows(&self, share: &Amounts) -> bool {
        let [cores, memory, gpus] = TIED.map(|slot| share.get(slot));
        self.ties.as_ref().is_none_or(|ties| ties.allow(cores, memory, gpus))
    }

    /// How many of `task`, up to `most`, fit beside `base`, for a job that may get `more_gpus` here.
    pub fn room(&self, task: &Amounts, base: &Amounts, most: u64, more_gpus: u64) -> u64 {
        let fit = self.free.times(task, base).min(most);
        let Some(ties) = &self.ties else { return fit };
        // More tasks may pass where fewer do not: they bring GPUs, or fill the node.
        let passes = |tasks: &u64| {
            let [cores, memory, gpus] = TIED.map(|slot| base.get(slot) + task.get(slot) * tasks);
            let most = gpus.saturating_add(more_gpus).min(self.free.get(Slot::GPU));
            ties.allow(cores, memory, most)
        };
        (1..=fit).rev().find(passes).unwrap_or(0)
    }
}

const TIED: [Slot; 3] = [Slot::CORES, Slot::MEMORY, Slot::GPU];
