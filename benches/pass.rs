//! The time of one pass over 4,000 queued jobs on 1,000 nodes, under `benches/maui.cfg`.

use std::hint::black_box;
use std::io::Write;
use std::time::Instant;

use lanai::bench::BusyCluster;

const PASSES: usize = 201;

fn main() -> anyhow::Result<()> {
    let cluster = BusyCluster::new()?;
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
    Ok(writeln!(std::io::stdout(), "a pass ({jobs}): median {median:.2?}, slowest {slowest:.2?}")?)
}
