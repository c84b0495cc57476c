//! Admission against a search through every placement, on tiny clusters.

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::properties::seeded;
use crate::batch::testing::Bench;
use crate::model::Scope;

#[derive(Clone, Debug)]
struct Host {
    cores: u64,
    gpus: u64,
    features: &'static str,
}

#[derive(Clone, Debug)]
struct Part {
    count: u64,
    ppn: u64,
    feature: &'static str,
}

#[derive(Clone, Debug)]
struct Case {
    hosts: Vec<Host>,
    /// None for `procs=`.
    parts: Vec<Part>,
    procs: u64,
    gpus: u64,
    scope: Scope,
}

fn case() -> impl Strategy<Value = Case> {
    let host = (1..=4_u64, 0..=3_u64, select(&["", "a", "b", "a b"][..]))
        .prop_map(|(cores, gpus, features)| Host { cores, gpus, features });
    let part = (select(&[1, 1, 2][..]), 1..=2_u64, select(&["", "", "a", "b"][..]))
        .prop_map(|(count, ppn, feature)| Part { count, ppn, feature });
    let scopes = [(Scope::Task, 1), (Scope::Node, 2), (Scope::Job, 7)];
    let gpus =
        select(scopes.to_vec()).prop_flat_map(|(scope, most)| (Just(scope), 0..=most as u64));
    (vec(host, 2..=4), vec(part, 0..=3), 1..=6_u64, gpus)
        .prop_map(|(hosts, parts, procs, (scope, gpus))| Case { hosts, parts, procs, gpus, scope })
}

impl Case {
    fn nodes_file(&self) -> String {
        let line = |(at, it): (usize, &Host)| {
            format!("n{at} np={} gpus={} {}", it.cores, it.gpus, it.features)
        };
        self.hosts.iter().enumerate().map(line).join("\n")
    }

    fn options(&self) -> String {
        let part = |it: &Part| format!("{}:ppn={}:{}", it.count, it.ppn, it.feature);
        let mut parts = self.parts.iter().map(|it| part(it).trim_end_matches(':').to_owned());
        let tasks = match parts.join("+") {
            parts if parts.is_empty() => format!("procs={}", self.procs),
            parts => format!("nodes={parts}"),
        };
        format!("-l {tasks},gres=gpu:{}/{}", self.gpus, self.scope)
    }

    /// Every way to give each task a host, as the number of tasks on each host.
    fn layouts(&self) -> Vec<Vec<u64>> {
        // A piece is some tasks on one host: its size, its feature, and whether it shuns others.
        let mut pieces = Vec::new();
        for part in &self.parts {
            let apart = part.ppn > 1 || self.gpus > 0;
            pieces.extend((0..part.count).map(|_| (part.ppn, part.feature, apart)));
        }
        if self.parts.is_empty() {
            pieces.extend((0..self.procs).map(|_| (1, "", false)));
        }
        let choices = pieces.iter().map(|(_, feature, _)| {
            self.hosts.iter().positions(|host| host.features.contains(feature)).collect_vec()
        });
        let layout = |hosts: Vec<usize>| {
            let placed = || hosts.iter().zip(&pieces);
            let mut tasks = vec![0; self.hosts.len()];
            placed().for_each(|(host, piece)| tasks[*host] += piece.0);
            placed().filter(|it| it.1.2).map(|it| it.0).all_unique().then_some(tasks)
        };
        choices.multi_cartesian_product().filter_map(layout).collect()
    }

    fn fits(&self, tasks: &[u64]) -> bool {
        let used = || self.hosts.iter().zip(tasks).filter(|(_, tasks)| **tasks > 0);
        used().all(|(host, tasks)| *tasks <= host.cores)
            && match self.scope {
                Scope::Task => used().all(|(host, tasks)| tasks * self.gpus <= host.gpus),
                Scope::Node => used().all(|(host, _)| self.gpus <= host.gpus),
                Scope::Job => used().map(|(host, _)| host.gpus).sum::<u64>() >= self.gpus,
            }
    }
}

proptest! {
    #![proptest_config(seeded(800))]

    #[test]
    fn a_job_is_refused_only_if_no_placement_exists_and_else_starts_in_one(case in case()) {
        let mut bench = Bench::new(&case.nodes_file(), "");
        let possible = case.layouts().into_iter().filter(|tasks| case.fits(tasks)).collect_vec();
        match bench.qsub("alice", &case.options()) {
            Err(refusal) => prop_assert!(possible.is_empty(), "{}: {refusal}", case.options()),
            Ok(job) => {
                let allocation = bench.allocation(job);
                prop_assert!(allocation.is_some(), "{}: {}", case.options(), bench.why(job));
                let share = |at| allocation.unwrap().share_on(&format!("n{at}").as_str().into());
                let shares = || (0..case.hosts.len()).map(share);
                let tasks = shares().map(|it| it.map_or(0, |it| it.cores.count())).collect_vec();
                prop_assert!(possible.contains(&tasks), "{}", bench.holding(job));
                let times = match case.scope {
                    Scope::Task => tasks.iter().sum(),
                    Scope::Node => shares().flatten().count() as u64,
                    Scope::Job => 1,
                };
                let gpus: u64 = shares().flatten().map(|share| share.gpus.count()).sum();
                prop_assert_eq!(gpus, case.gpus * times);
            }
        }
    }
}
