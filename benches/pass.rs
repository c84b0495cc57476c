//! The time of one pass over 4,000 queued jobs on 1,000 nodes, under `benches/maui.cfg`.

use std::hint::black_box;
use std::io::Write;
use std::time::Instant;

use lanai::bench::{BusyCluster, Gpus};

const PASSES: usize = 201;

fn main() -> anyhow::Result<()> {
    for (gpus, title) in
        [(Gpus::Counted, "a pass"), (Gpus::Described, "with devices, affinity and topology")]
    {
        let cluster = BusyCluster::new(gpus)?;
        let time_one = |_| {
            let start = Instant::now();
            black_box(cluster.pass());
            start.elapsed()
        };
        let mut times: Vec<_> = (0..PASSES).map(time_one).collect();
        times.sort();
        let (running, queued, starts) = (cluster.running(), cluster.queued(), cluster.pass());
        let (median, slowest) = (times[PASSES / 2], times[PASSES - 1]);
        let jobs = format!("{running} running, {queued} queued, {starts} started");
        writeln!(
            std::io::stdout(),
            "{title} ({jobs}): median {median:.2?}, slowest {slowest:.2?}"
        )?;
    }
    Ok(())
}
