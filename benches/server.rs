//! How soon a job starts, and what a long queue costs in memory: `cargo bench --bench server`.
//!
//! It runs itself as the command of a sandbox on conf/gpu-cluster, and uses the real commands.

mod support;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, ensure};
use nix::sys::stat::Mode;
use support::{LANAI, in_loops, megabytes, percentile, run, say, wait_until};

const SAMPLES: usize = 20;
const QUEUED: usize = 4000;
const MEMBERS: usize = 1_000_000;
const SUBMITTERS: usize = 4;

fn main() -> anyhow::Result<()> {
    if !support::is_inside() {
        let folder = tempfile::tempdir()?;
        let site = concat!(env!("CARGO_MANIFEST_DIR"), "/conf/gpu-cluster");
        let mut sandbox = Command::new(LANAI);
        return support::run_inside(sandbox.args(["sandbox", site, "--"]).current_dir(&folder));
    }
    submit_to_start()?;
    memory_of_idle_moms()?;
    large_array()?;
    memory_with_a_long_queue()
}

/// From calling qsub to the first command of the script, on an idle cluster.
fn submit_to_start() -> anyhow::Result<()> {
    fs::write("start.sh", "#!/bin/sh\necho >started\n")?;
    nix::unistd::mkfifo("started", Mode::S_IRWXU)?;
    let pipe = fs::File::options().read(true).write(true).open("started")?;
    let mut starts = BufReader::new(pipe).lines();
    let mut delays = Vec::new();
    for _ in 0..SAMPLES {
        let called = Instant::now();
        let id = run("qsub", &["-d", ".", "-W", "x=GRES:gpu@1", "start.sh"])?;
        starts.next().transpose()?;
        delays.push(called.elapsed());
        wait_until(|| Ok(run("qstat", &["-f", id.trim()])?.contains("job_state = C")))?;
    }
    let (median, longest) = (percentile(&mut delays, 50), percentile(&mut delays, 100));
    say!("submit to start: median {median:.1?}, longest {longest:.1?}, of {SAMPLES}");
    Ok(())
}

/// With scheduling off, so that no member starts.
fn large_array() -> anyhow::Result<()> {
    fs::write("wait.sh", "#!/bin/sh\nsleep 3000\n")?;
    run("qmgr", &["-c", "set server scheduling = false"])?;
    let (before, called) = (server_megabytes()?[0], Instant::now());
    let id = run("qsub", &["-t", &format!("1-{MEMBERS}"), "wait.sh"])?;
    let (took, after) = (called.elapsed(), server_megabytes()?[0]);
    let counts = run("qstat", &["-B", "-f"])?;
    ensure!(counts.contains(&format!("Queued:{MEMBERS} ")), "not all are queued: {counts}");
    say!("array of {MEMBERS}: accepted in {took:.1?}; the server grew from {before} to {after} MB");
    run("qdel", &[id.trim()])?;
    run("qmgr", &["-c", "set server scheduling = true"]).map(drop)
}

fn home() -> anyhow::Result<PathBuf> {
    Ok(env::var_os("LANAI_HOME").context("no LANAI_HOME")?.into())
}

fn megabytes_of(pid_file: &Path) -> anyhow::Result<[u64; 2]> {
    megabytes(fs::read_to_string(pid_file)?.trim().parse()?)
}

fn server_megabytes() -> anyhow::Result<[u64; 2]> {
    megabytes_of(&home()?.join("server.pid"))
}

/// The largest, after they have run the jobs above.
fn memory_of_idle_moms() -> anyhow::Result<()> {
    let mut largest = 0;
    for mom in fs::read_dir(home()?.join("moms"))? {
        largest = megabytes_of(&mom?.path().join("mom.pid"))?[0].max(largest);
    }
    say!("idle mom: {largest} MB resident");
    Ok(())
}

fn memory_with_a_long_queue() -> anyhow::Result<()> {
    run("qsub", &["-q", "gpu", "-l", "nodes=cpu1:ppn=16+2:ppn=8:gpus=2", "wait.sh"])?;
    let submit_share = || {
        (0..QUEUED / SUBMITTERS).try_for_each(|number| {
            let walltime = format!("walltime={}", 600 + number);
            run("qsub", &["-l", &walltime, "-W", "x=GRES:gpu@1", "wait.sh"]).map(drop)
        })
    };
    in_loops(SUBMITTERS, submit_share)?;
    let queued = run("qstat", &["-f"])?.matches("job_state = Q").count();
    ensure!(queued == QUEUED, "{queued} jobs are queued, not {QUEUED}");
    run("showq", &[])?;

    let [now, peak] = server_megabytes()?;
    say!("server with {QUEUED} jobs queued: {now} MB resident, {peak} MB at its peak");
    Ok(())
}
