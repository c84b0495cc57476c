//! The clusters with 4,000 queued jobs, on which Maui and Slurm were measured too.

use itertools::Itertools;

use super::stage::{NOON, Site, Stage, resource};
use crate::wire::Attribute;

const NODES: u64 = 1000;
const QUEUED: usize = 4000;
const POLICY: &str = include_str!("../../benches/maui.cfg");
const GPU_POLICY: &str = include_str!("../../benches/gpus.cfg");
const SIZES: [&str; 8] =
    ["1", "1:ppn=2", "1:ppn=4", "1:ppn=8", "1:ppn=12", "1:ppn=16", "2:ppn=12", "2:ppn=16"];
const DOUBLED: [&str; 8] =
    ["1:ppn=2", "1:ppn=4", "1:ppn=8", "1:ppn=16", "2:ppn=12", "2:ppn=16", "3:ppn=16", "4:ppn=16"];

/// What the site says of the two GPUs that every tenth node has.
#[derive(Clone, Copy)]
pub enum Gpus {
    Counted,
    /// With types, near cores and links, and under `benches/gpus.cfg`.
    Described,
}

fn devices() -> String {
    let lines = (0..NODES).step_by(10).flat_map(|n| {
        let each = ["0 Cores=0-7 Links=-1,2", "1 Cores=8-15 Links=2,-1"];
        each.map(|rest| format!("NodeName=n{n} Name=gpu Type=a100 File=/dev/nvidia{rest}"))
    });
    lines.collect_vec().join("\n")
}

impl Stage {
    /// 1,000 busy nodes of 16 cores, just after ten jobs have ended.
    pub fn busy(gpus: Gpus) -> anyhow::Result<Self> {
        let line = |n| {
            let gpus = if n % 10 == 0 { " gpus=2" } else { "" };
            format!("n{n} np=16 rack{} pod{} p_{}{gpus}", n / 50, n / 250, n / 500)
        };
        let (maui_cfg, gres_conf) = match gpus {
            Gpus::Counted => (POLICY.into(), String::new()),
            Gpus::Described => (format!("{POLICY}{GPU_POLICY}"), devices()),
        };
        let nodes = (0..NODES).map(line).join("\n");
        let mut stage = Self::new(&Site { nodes, maui_cfg, gres_conf, gigabytes: 64 }, NOON)?;
        stage.fill_with(Self::submit_varied)?;
        Ok(stage)
    }

    /// The same nodes under no more policy than Maui was measured with, and jobs twice as wide.
    pub fn beside_maui() -> anyhow::Result<Self> {
        let site = Site {
            nodes: (0..NODES).map(|n| format!("n{n} np=16")).join("\n"),
            maui_cfg: "BACKFILLPOLICY FIRSTFIT\nNODEALLOCATIONPOLICY MINRESOURCE".into(),
            gres_conf: String::new(),
            gigabytes: 64,
        };
        let mut stage = Self::new(&site, NOON)?;
        stage.fill_with(|stage| {
            let (user, attributes) = (stage.random.u64(..200), stage.size_and_walltime(DOUBLED));
            stage.submit(user, user % 20, &attributes).map(drop)
        })?;
        Ok(stage)
    }

    fn fill_with(&mut self, submit: fn(&mut Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        loop {
            (self.queued()..QUEUED).try_for_each(|_| submit(self))?;
            if self.start_jobs() == 0 {
                return self.end_ten_jobs();
            }
        }
    }

    /// Four full nodes of 16 cores, where every queued job gets a reservation.
    pub fn planning() -> anyhow::Result<Self> {
        let site = Site {
            nodes: (0..4).map(|n| format!("n{n} np=16")).join("\n"),
            maui_cfg: format!("BACKFILLPOLICY FIRSTFIT\nRESERVATIONDEPTH {QUEUED}"),
            gres_conf: String::new(),
            gigabytes: 64,
        };
        let mut stage = Self::new(&site, NOON)?;
        for _ in 0..8 {
            stage.submit(0, 0, &[resource("nodes", "1:ppn=8"), resource("walltime", "3600")])?;
        }
        stage.start_jobs();
        for _ in 0..QUEUED {
            let attributes = stage.size_and_walltime(SIZES);
            stage.submit(0, 0, &attributes)?;
        }
        stage.start_jobs();
        Ok(stage)
    }

    fn size_and_walltime(&mut self, sizes: [&str; 8]) -> Vec<Attribute> {
        vec![
            resource("nodes", sizes[self.random.usize(..sizes.len())]),
            resource("walltime", format!("{}:00", self.random.u64(10..=1440))),
        ]
    }

    fn submit_varied(&mut self) -> anyhow::Result<()> {
        let user = self.random.u64(..200);
        let mut attributes = self.size_and_walltime(SIZES);
        attributes.push(resource("pmem", format!("{}gb", self.random.u64(1..=3))));
        attributes.push(Attribute::new("Account_Name", format!("a{}", user % 10)));
        match self.random.u64(..20) {
            0 => attributes.push(resource("gres", "gpu:1/node")),
            1..=3 => attributes.push(resource("qos", "low")),
            4 if user < 20 => attributes.push(resource("qos", "high")),
            _ => {}
        }
        self.submit(user, user % 20, &attributes).map(drop)
    }
}
