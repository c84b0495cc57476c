//! The figures that `diagnose -S` and the Prometheus endpoint show.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::Progress;
use super::showgres::GpuTotals;
use super::showq::{Occupancy, occupancy};
use crate::model::{GresName, Job, QueueName, Seconds, Timestamp};
use crate::sched::{Pass, Slot, View};

/// The daemon's answer to [`super::Message::Measure`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figures {
    #[serde(flatten)]
    pub load: Load,
    /// These three count since the daemon started.
    pub pass_seconds: Durations,
    pub commit_seconds: Durations,
    pub wait_seconds: Durations,
    /// Where the Prometheus endpoint listens.
    pub endpoint: Option<SocketAddr>,
}

/// What a view tells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    pub as_of: Timestamp,
    pub started: Timestamp,
    pub scheduling: bool,
    pub queues: BTreeMap<QueueName, QueueLoad>,
    /// How many jobs each kind of [`crate::sched::Wait`] blocks.
    pub blocked_by: BTreeMap<String, u64>,
    pub nodes: Supply,
    pub cores: Supply,
    pub gpus: GpuTotals,
    /// Idle GPUs that eligible jobs could use but for their node's cores or memory.
    pub missed_gpus: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueLoad {
    pub running: u64,
    pub suspended: u64,
    pub eligible: u64,
    pub blocked: u64,
    /// Members of arrays that are not jobs yet.
    pub dormant: u64,
    /// These three are of the eligible jobs.
    pub wanted_cores: u64,
    pub wanted_gpus: u64,
    pub longest_wait: Seconds,
}

impl QueueLoad {
    pub fn by_state(&self) -> [(&'static str, u64); 5] {
        [
            ("running", self.running),
            ("suspended", self.suspended),
            ("eligible", self.eligible),
            ("blocked", self.blocked),
            ("dormant", self.dormant),
        ]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Supply {
    pub free: u64,
    pub used: u64,
    pub down: u64,
}

impl Supply {
    fn new(all: u64, Occupancy { up, in_use }: Occupancy) -> Self {
        Self { free: up - in_use, used: in_use, down: all - up }
    }

    pub fn by_state(self) -> [(&'static str, u64); 3] {
        [("free", self.free), ("used", self.used), ("down", self.down)]
    }
}

impl Load {
    /// It costs one pass and one walk over the jobs. So eligible jobs get no reasons, which would
    /// take a search of the nodes for each shape.
    pub fn of(view: &View, now: Timestamp) -> Self {
        let (pass, cluster, inventory) = (Pass::run(view, now), &view.cluster, &view.inventory);
        let mut queues: BTreeMap<_, _> =
            cluster.queues.iter().map(|it| (it.name.clone(), QueueLoad::default())).collect();
        let mut blocked_by = BTreeMap::<&str, u64>::new();
        for job in cluster.jobs.values() {
            let queue = queue_of(job, &mut queues);
            let blocker = match Progress::of(job, now) {
                Progress::Complete => continue,
                Progress::Running => {
                    queue.running += 1;
                    continue;
                }
                Progress::Suspended => {
                    queue.suspended += 1;
                    continue;
                }
                Progress::Stranded => Some("impossible"),
                _ => pass.blocked(job).map(<&str>::from),
            };
            if let Some(kind) = blocker {
                queue.blocked += 1;
                *blocked_by.entry(kind).or_default() += 1;
            } else {
                let gpus = inventory.gres_total(&job.request, &GresName::GPU);
                queue.eligible += 1;
                queue.wanted_cores = queue.wanted_cores.saturating_add(job.request.cores());
                queue.wanted_gpus = queue.wanted_gpus.saturating_add(gpus);
                queue.longest_wait = queue.longest_wait.max(now.since(job.eligible_since));
            }
        }
        for group in cluster.arrays.values().flat_map(|array| &array.dormant) {
            queue_of(&group.pattern, &mut queues).dormant += group.indexes.count();
        }
        let (cores, nodes) = occupancy(view, None);
        let all_cores = inventory.hosts().map(|(_, host)| host.capacity.get(Slot::CORES)).sum();
        Self {
            as_of: now,
            started: view.since,
            scheduling: view.is_scheduling(),
            queues,
            blocked_by: blocked_by.into_iter().map(|(kind, jobs)| (kind.into(), jobs)).collect(),
            nodes: Supply::new(cluster.nodes.len() as u64, nodes),
            cores: Supply::new(all_cores, cores),
            gpus: GpuTotals::within(&pass, None),
            missed_gpus: pass.missed_gpus(),
        }
    }
}

fn queue_of<'a>(job: &Job, queues: &'a mut BTreeMap<QueueName, QueueLoad>) -> &'a mut QueueLoad {
    queues.entry(job.credentials.class.clone()).or_default()
}

/// A histogram, in seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    pub count: u64,
    pub sum: f64,
    pub last: f64,
    pub longest: f64,
    /// Each upper bound, with how many lay between the bound before and it.
    pub buckets: Vec<(f64, u64)>,
}

impl Durations {
    /// The bounds must rise.
    pub fn new(bounds: &[f64]) -> Self {
        Self { buckets: bounds.iter().map(|bound| (*bound, 0)).collect(), ..Self::default() }
    }

    pub fn add(&mut self, seconds: f64) {
        self.count += 1;
        self.sum += seconds;
        (self.last, self.longest) = (seconds, self.longest.max(seconds));
        if let Some((_, count)) = self.buckets.iter_mut().find(|(bound, _)| seconds <= *bound) {
            *count += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::testing::Bench;

    fn load(bench: &Bench) -> Load {
        Load::of(bench.view(), bench.now)
    }

    #[test]
    fn every_job_core_and_node_counts_in_one_state() {
        let mut bench = Bench::new("g1 np=4 gpus=2\nc[1-2] np=2", "USERCFG[bob] MAXJOB=1");
        bench.add_queue("idle", &[]);
        bench.qmgr("set node c2 state = offline").unwrap();
        let ended = bench.submit("-l walltime=60");
        bench.finish(ended);
        bench.qsub("bob", "-l nodes=g1:ppn=3:gpus=1,walltime=900").unwrap();
        bench.qsub("bob", "-l walltime=900").unwrap();
        bench.submit("-h");
        bench.submit("-l nodes=1:ppn=4:gpus=2,walltime=900");
        bench.advance(70);
        bench.submit("-l nodes=1:ppn=3,walltime=900");

        let load = load(&bench);
        let batch = QueueLoad {
            running: 1,
            eligible: 2,
            blocked: 2,
            wanted_cores: 7,
            wanted_gpus: 2,
            longest_wait: Seconds(70),
            ..QueueLoad::default()
        };
        let queues = [("batch".into(), batch), ("idle".into(), QueueLoad::default())];
        assert_eq!(load.queues, queues.into());
        assert_eq!(load.blocked_by, [("held".into(), 1), ("limit".into(), 1)].into());
        assert_eq!(load.cores, Supply { free: 3, used: 3, down: 2 });
        assert_eq!(load.nodes, Supply { free: 1, used: 1, down: 1 });
    }

    #[test]
    fn all_members_of_an_array_count() {
        let mut bench = Bench::new("n1 np=2", "");
        bench.submit("-t 1-100000 -l walltime=60");
        let queue = load(&bench).queues[&"batch".into()];
        assert_eq!((queue.running, queue.eligible + queue.dormant), (2, 99_998));
    }

    #[test]
    fn idle_gpus_are_missed_while_an_eligible_job_lacks_the_cores_beside_them() {
        let mut bench = Bench::new("g1 np=2 gpus=3", "");
        let gpus = |bench: &Bench| (load(bench).gpus.stranded, load(bench).missed_gpus);
        let greedy = bench.submit("-l nodes=1:ppn=2:gpus=1,walltime=900");
        bench.submit("-l walltime=60");
        bench.submit("-h -l nodes=1:gpus=1");
        assert_eq!(gpus(&bench), (2, 0));
        bench.submit("-l nodes=1:ppn=2:gpus=1,walltime=60");
        assert_eq!(gpus(&bench), (2, 2));
        bench.finish(greedy);
        assert_eq!(gpus(&bench), (0, 3), "one core is free, and the job needs two");
    }

    #[test]
    fn a_duration_counts_in_the_first_bucket_that_holds_it() {
        let mut durations = Durations::new(&[1.0, 10.0]);
        [1.0, 20.0, 0.5, 3.0].into_iter().for_each(|seconds| durations.add(seconds));
        let buckets = vec![(1.0, 2), (10.0, 1)];
        assert_eq!(durations, Durations { count: 4, sum: 24.5, last: 3.0, longest: 20.0, buckets });
    }
}
