//! Admission and scheduling agree on GPU jobs, as judged by a search that shares no code with them.

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::properties::seeded;
use crate::batch::testing::Bench;

#[derive(Clone, Debug)]
struct Node {
    cores: u32,
    /// Each GPU's type, and the half of the cores that it is near.
    gpus: Vec<(&'static str, u32)>,
}

#[derive(Clone, Debug)]
struct Site {
    nodes: Vec<Node>,
    keep: u32,
    strict: bool,
}

#[derive(Clone, Debug)]
struct Ask {
    /// `None` lets the tasks lie anywhere.
    hosts: Option<u32>,
    /// On each host, or else in all.
    tasks: u32,
    gpus: u32,
    scope: &'static str,
    kind: Option<&'static str>,
}

fn site() -> impl Strategy<Value = Site> {
    let gpus = vec((select(&["big", "small"][..]), 0..2_u32), 0..=4);
    let node = (1..=4_u32, gpus).prop_map(|(half, gpus)| Node { cores: 2 * half, gpus });
    (vec(node, 1..=3), 0..=2_u32, any::<bool>()).prop_map(|(nodes, keep, strict)| Site {
        nodes,
        keep,
        strict,
    })
}

fn ask() -> impl Strategy<Value = Ask> {
    let hosts = select(&[None, Some(1), Some(1), Some(2)][..]);
    let kind = select(&[None, None, Some("big")][..]);
    (hosts, 1..=6_u32, 1..=3_u32, select(&["task", "node", "job"][..]), kind)
        .prop_map(|(hosts, tasks, gpus, scope, kind)| Ask { hosts, tasks, gpus, scope, kind })
}

impl Node {
    fn near(&self, half: u32) -> std::ops::Range<u32> {
        half * self.cores / 2..(half + 1) * self.cores / 2
    }
}

impl Site {
    fn bench(&self) -> Bench {
        let nodes = self.nodes.iter().enumerate();
        let file = nodes.clone().map(|(n, node)| format!("n{n} np={}\n", node.cores)).join("");
        let gpus = nodes.flat_map(|(n, node)| {
            node.gpus.iter().enumerate().map(move |(at, (kind, half))| {
                let near = node.near(*half).join(",");
                format!("NodeName=n{n} Name=gpu Type={kind} File=/dev/nvidia{at} Cores={near}\n")
            })
        });
        let affinity = if self.strict { "STRICT" } else { "PREFER" };
        let cfg = format!("GRESCFG[gpu] KEEPCORES={} AFFINITY={affinity}", self.keep);
        Bench::with_gres(&file, &cfg, &gpus.collect::<String>())
    }

    fn may_give(&self, node: &Node, ask: &Ask, cores: u32, chosen: &[usize]) -> bool {
        let gpus = || chosen.iter().map(|at| node.gpus[*at]);
        let near = gpus().flat_map(|(_, half)| node.near(half)).unique().count() as u32;
        let unkept = node.cores.saturating_sub(self.keep * node.gpus.len() as u32);
        let leaves_enough = cores <= unkept + self.keep * chosen.len() as u32;
        let is_near = !self.strict || chosen.is_empty() || cores <= near;
        gpus().all(|(kind, _)| ask.kind.is_none_or(|it| it == kind))
            && (cores == node.cores || cores < node.cores && leaves_enough && is_near)
    }

    /// Tries every way to lay the job out. A total for the job is spread evenly.
    fn could_run(&self, ask: &Ask) -> bool {
        let shares_of = |node: &Node| {
            let subsets = (0..node.gpus.len()).powerset();
            let shares = (1..=node.cores).cartesian_product(subsets.collect_vec());
            let allowed = shares.filter(|(cores, chosen)| self.may_give(node, ask, *cores, chosen));
            let sizes = allowed.map(|(cores, chosen)| Some((cores, chosen.len() as u32)));
            sizes.unique().chain([None]).collect_vec()
        };
        self.nodes.iter().map(shares_of).multi_cartesian_product().any(|shares| {
            let (cores, gpus): (Vec<_>, Vec<_>) = shares.into_iter().flatten().unzip();
            let has_tasks = match ask.hosts {
                Some(hosts) => cores == vec![ask.tasks; hosts as usize],
                None => cores.iter().sum::<u32>() == ask.tasks,
            };
            let is_even = || gpus.iter().array_combinations().all(|[a, b]| a.abs_diff(*b) <= 1);
            has_tasks
                && match ask.scope {
                    "task" => cores.iter().zip(&gpus).all(|(n, gpus)| *gpus == n * ask.gpus),
                    "node" => gpus.iter().all(|gpus| *gpus == ask.gpus),
                    _ => gpus.iter().sum::<u32>() == ask.gpus && is_even(),
                }
        })
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn every_admitted_job_starts_and_no_refused_one_could(site in site(), ask in ask()) {
        let layout = ask.hosts.map_or("procs=".into(), |hosts| format!("nodes={hosts}:ppn="));
        let kind = ask.kind.map_or(String::new(), |kind| format!(":{kind}"));
        let options = format!("-l {layout}{} -W x=GRES:gpu{kind}@{}/{}", ask.tasks, ask.gpus, ask.scope);
        let mut bench = site.bench();
        let Ok(job) = bench.qsub("alice", &options) else {
            prop_assert!(!site.could_run(&ask), "{options} was refused");
            return Ok(());
        };
        prop_assert_eq!(bench.state(job), 'R', "{}", bench.why(job));
        for share in &bench.allocation(job).unwrap().hosts {
            let node = &site.nodes[share.node.as_str()[1..].parse::<usize>().unwrap()];
            let chosen = share.gpus.iter().map(|number| number as usize).collect_vec();
            let cores = share.cores.count() as u32;
            prop_assert!(site.may_give(node, &ask, cores, &chosen), "{share:?}");
            let is_near = |core| chosen.iter().any(|at| node.near(node.gpus[*at].1).contains(&core));
            let is_bound = site.strict && !chosen.is_empty() && cores < node.cores;
            prop_assert!(!is_bound || share.cores.iter().all(is_near), "{share:?}");
        }
    }
}
