//! Which of a host's idle GPUs and cores suit a job best.

use std::cmp::Reverse;

use itertools::Itertools;
use smallvec::SmallVec;

use super::devices::Idle;
use crate::model::{Gpu, Numbers};

type Gpus<'a> = SmallVec<[&'a Gpu; 8]>;

/// No node has this many cards, and the search for a close group grows with the cube of it.
const MOST_COMPARED: usize = 64;

pub struct Wish {
    pub cores: u64,
    pub gpus: u64,
    /// Each core is to be near one of the GPUs.
    pub strict: bool,
}

/// The GPUs of `idle` come in order of preference, which decides where nothing else does.
pub fn choose_gpus<'a>(idle: &Idle<'a>, wish: &Wish) -> Gpus<'a> {
    let count = usize::try_from(wish.gpus).unwrap_or(usize::MAX).min(idle.gpus.len());
    let has_layout = |gpu: &&Gpu| !gpu.near_cores.is_empty() || !gpu.linked.is_empty();
    let is_plain =
        !idle.gpus.iter().any(has_layout) && idle.gpus.iter().map(|it| &it.kind).all_equal();
    if count == 0 || is_plain || idle.gpus.len() > MOST_COMPARED {
        return idle.gpus[..count].into();
    }
    let reachable = by_near_cores(idle);
    let pool = if wish.strict && reachable.len() >= count { &reachable } else { &idle.gpus };
    let groups = pool.iter().map(|seed| grow(seed, pool, count));
    let widest = reachable.get(..count).map(Gpus::from);
    let best = groups.chain(widest).min_by_key(|group| {
        let near = near_cores(group, &idle.cores).count().min(wish.cores);
        let served = group.iter().filter(|gpu| !near_cores(&[gpu], &idle.cores).is_empty()).count();
        let inside: Closeness = group.iter().map(|gpu| closeness(gpu, group)).sum();
        // Breaking up the smallest group of close GPUs leaves the larger ones for larger jobs.
        let around: Closeness = group.iter().map(|gpu| closeness(gpu, &idle.gpus)).sum();
        let first = (wish.strict && near < wish.cores, Reverse(inside), Reverse((near, served)));
        (first, around)
    });
    best.unwrap_or_default()
}

/// `count` GPUs of `pool`, each as close to those before it as can be.
fn grow<'a>(seed: &'a Gpu, pool: &[&'a Gpu], count: usize) -> Gpus<'a> {
    let mut group = Gpus::from_slice(&[seed]);
    while group.len() < count {
        let others = pool.iter().filter(|gpu| group.iter().all(|it| it.number != gpu.number));
        let Some(next) = others.min_by_key(|gpu| Reverse(closeness(gpu, &group))) else { break };
        group.push(next);
    }
    group
}

/// How many others a GPU shares its type with, is linked to, and shares a socket with.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Closeness([usize; 3]);

impl std::iter::Sum for Closeness {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self(std::array::from_fn(|at| a.0[at] + b.0[at])))
    }
}

fn closeness(gpu: &Gpu, others: &[&Gpu]) -> Closeness {
    let to = |other: &&Gpu| {
        let same_socket = !gpu.near_cores.is_empty() && gpu.near_cores == other.near_cores;
        Closeness(
            [gpu.kind == other.kind, gpu.linked.contains(other.number), same_socket]
                .map(usize::from),
        )
    };
    others.iter().filter(|other| other.number != gpu.number).map(to).sum()
}

/// A GPU of which nobody has said is near all cores.
fn near_cores(gpus: &[&Gpu], free: &Numbers) -> Numbers {
    if gpus.iter().any(|gpu| gpu.near_cores.is_empty()) {
        return free.clone();
    }
    free.common(&gpus.iter().fold(Numbers::default(), |all, gpu| all.with(&gpu.near_cores)))
}

/// The GPUs that have an idle core near them, each adding as many such cores as can be.
fn by_near_cores<'a>(idle: &Idle<'a>) -> Gpus<'a> {
    let mut rest: Gpus = idle.gpus.clone();
    rest.retain(|gpu| !near_cores(&[gpu], &idle.cores).is_empty());
    let (mut chosen, mut uncovered) = (Gpus::new(), idle.cores.clone());
    while !uncovered.is_empty()
        && let Some(at) =
            rest.iter().position_min_by_key(|gpu| Reverse(near_cores(&[gpu], &uncovered).count()))
    {
        uncovered = uncovered.without(&near_cores(&[rest[at]], &uncovered));
        chosen.push(rest.remove(at));
    }
    chosen.extend(rest);
    chosen
}

/// The most idle cores near one GPU, near two, and so on.
pub fn near_cores_by_count(idle: &Idle) -> Vec<u64> {
    let covered = by_near_cores(idle).into_iter().scan(Numbers::default(), |all, gpu| {
        *all = all.with(&near_cores(&[gpu], &idle.cores));
        Some(all.count())
    });
    covered.collect()
}

/// Deals `count` of the `free` cores over the job's GPUs. What is missing then comes from the
/// others, so that the GPUs that are `left_idle` keep near cores as evenly as can be.
pub fn choose_cores(free: &Numbers, count: u64, own: &[&Gpu], left_idle: &[&Gpu]) -> Numbers {
    let near = deal(own, count, |gpu| free.common(&gpu.near_cores).iter().collect());
    let (rest, missing) = (free.without(&near), count - near.count());
    if missing == 0 {
        return near;
    }
    let to_spare = rest.count().saturating_sub(missing);
    let spared =
        deal(left_idle, to_spare, |gpu| rest.common(&gpu.near_cores).iter().rev().collect());
    near.with(&rest.without(&spared).lowest(missing))
}

/// Each GPU in turn takes the next of its own cores, until there are `count` or none is left.
fn deal(gpus: &[&Gpu], count: u64, cores_of: impl Fn(&Gpu) -> Vec<u32>) -> Numbers {
    let placed = gpus.iter().filter(|gpu| !gpu.near_cores.is_empty());
    let mut hands = placed.map(|gpu| cores_of(gpu).into_iter()).collect_vec();
    let mut dealt = foldhash::HashSet::default();
    while !hands.is_empty() {
        hands
            .retain_mut(|hand| (dealt.len() as u64) < count && hand.any(|core| dealt.insert(core)));
    }
    dealt.into_iter().collect()
}
