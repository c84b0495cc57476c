//! The cluster of a story, and the files that describe it.

use fastrand::Rng;
use itertools::Itertools;

use super::Plant;
use crate::batch::Declared;
use crate::model::HostName;
use crate::syntax::{Source, maui_cfg, nodes, qmgr};

pub const LICENCES: u64 = 2;
pub const MEMORY_GB: u64 = 16;
/// For how many seconds a node is down before its jobs are given up.
pub const PATIENCE: u64 = 30;

const QMGR: &str = "create queue batch queue_type = execution, enabled = true, started = true
    set server default_queue = batch, keep_completed = 30, node_check_rate = 50";

/// ann preempts, and bob may be preempted.
const ROLES: &str = "QOSWEIGHT 1
    QOSCFG[urgent] PRIORITY=1000 QFLAGS=PREEMPTOR
    QOSCFG[scavenger] PRIORITY=10 QFLAGS=PREEMPTEE
    USERCFG[ann] QDEF=urgent
    USERCFG[bob] QDEF=scavenger";

const RESERVATION: &str =
    "SRCFG[c] PERIOD=INFINITY HOSTLIST=n0 TASKCOUNT=1 RESOURCES=PROCS:1,GRES=gpu:1 USERLIST=cy";

#[derive(Debug)]
pub struct Site {
    pub nodes: Vec<Machine>,
    pub rules: Rules,
    preemption: &'static str,
    on_failure: &'static str,
}

#[derive(Debug)]
pub struct Machine {
    pub name: HostName,
    pub cores: u64,
    pub gpus: u64,
}

/// What a reload may change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// The most jobs, cores and GPUs of one user.
    pub limits: Option<[u64; 3]>,
    /// Whether a core and a GPU of n0 are cy's.
    pub is_reserved: bool,
    pub lacks_last_node: bool,
}

impl Rules {
    pub fn draw(rng: &mut Rng) -> Self {
        Self {
            limits: rng.bool().then(|| [rng.u64(1..4), rng.u64(4..7), rng.u64(2..4)]),
            is_reserved: rng.u8(..3) == 0,
            lacks_last_node: rng.u8(..6) == 0,
        }
    }
}

impl Site {
    pub fn draw(rng: &mut Rng) -> Self {
        let others = (0..rng.u8(1..3)).map(|_| (rng.u64(2..5), rng.u64(..3))).collect_vec();
        let machine =
            |(at, (cores, gpus))| Machine { name: format!("n{at}").as_str().into(), cores, gpus };
        Self {
            nodes: [(4, 2)].into_iter().chain(others).enumerate().map(machine).collect(),
            rules: Rules::draw(rng),
            preemption: if rng.bool() { "REQUEUE" } else { "SUSPEND" },
            on_failure: ["REQUEUE", "REQUEUE", "CANCEL", "IGNORE"][rng.usize(..4)],
        }
    }

    pub fn position(&self, name: &HostName) -> usize {
        self.nodes.iter().take_while(|node| node.name != *name).count()
    }

    pub fn read(&self, plant: Option<Plant>) -> Declared {
        let Self { rules, preemption, on_failure, .. } = self;
        let limits = rules.limits.filter(|_| plant != Some(Plant::LimitsUnread));
        let limits = limits.map(|[jobs, cores, gpus]| {
            format!("USERCFG[DEFAULT] MAXJOB={jobs} MAXPROC={cores} MAXGRES[gpu]={gpus}")
        });
        let is_reserved = rules.is_reserved && plant != Some(Plant::ReservationUnread);
        let policy = format!(
            "{ROLES}\nNODECFG[GLOBAL] GRES=lic:{LICENCES}\nPREEMPTPOLICY {preemption}
            JOBACTIONONNODEFAILURE {on_failure}\nJOBACTIONONNODEFAILUREDURATION {PATIENCE}\n{}\n{}",
            limits.unwrap_or_default(),
            if is_reserved { RESERVATION } else { "" },
        );
        let listed = self.nodes.iter().dropping_back(rules.lacks_last_node.into());
        let listed =
            listed.map(|it| format!("{} np={} gpus={}", it.name, it.cores, it.gpus)).join("\n");

        let mut problems = Vec::new();
        let nodes = nodes::parse(&Source::new("nodes", &listed), &mut problems);
        let lines = maui_cfg::parse(&Source::new("maui.cfg", &policy), &mut problems).lines;
        let qmgr = Some(qmgr::changes(&Source::new("qmgr", QMGR), &mut problems));
        let reading = crate::policy::read_site(&lines, Vec::new(), Some(&nodes));
        problems.extend(reading.problems);
        Declared { policy: reading.policy, nodes, qmgr, problems }
    }
}
