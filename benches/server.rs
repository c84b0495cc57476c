//! How soon a job starts, and what a long queue costs in memory: `cargo bench --bench server`.
//!
//! It runs itself as the command of a sandbox on conf/gpu-cluster, and uses the real commands.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, ensure};
use nix::sys::stat::Mode;

const SAMPLES: usize = 20;
const QUEUED: usize = 4000;
const MEMBERS: usize = 1_000_000;
const SUBMITTERS: usize = 4;
const INSIDE: &str = "--inside-sandbox";

fn main() -> anyhow::Result<()> {
    if !env::args().any(|word| word == INSIDE) {
        let folder = tempfile::tempdir()?;
        let mut sandbox = Command::new(env!("CARGO_BIN_EXE_lanai"));
        sandbox.args(["sandbox", concat!(env!("CARGO_MANIFEST_DIR"), "/conf/gpu-cluster"), "--"]);
        let status = sandbox.arg(env::current_exe()?).arg(INSIDE).current_dir(&folder).status()?;
        ensure!(status.success(), "the sandbox ended with {status}");
        return Ok(());
    }
    submit_to_start()?;
    memory_of_idle_moms()?;
    large_array()?;
    memory_with_a_long_queue()
}

fn run(program: &str, args: &[&str]) -> anyhow::Result<String> {
    let output = Command::new(program).args(args).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{program} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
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
        while !run("qstat", &["-f", id.trim()])?.contains("job_state = C") {
            thread::sleep(Duration::from_millis(20));
        }
    }
    delays.sort();
    let median = (delays[SAMPLES / 2 - 1] + delays[SAMPLES / 2]) / 2;
    let longest = delays[SAMPLES - 1];
    writeln!(
        io::stdout(),
        "submit to start: median {median:.1?}, longest {longest:.1?}, of {SAMPLES}"
    )?;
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
    writeln!(
        io::stdout(),
        "array of {MEMBERS}: accepted in {took:.1?}; the server grew from {before} to {after} MB"
    )?;
    run("qdel", &[id.trim()])?;
    run("qmgr", &["-c", "set server scheduling = true"]).map(drop)
}

/// What is resident now, and the most that was.
fn server_megabytes() -> anyhow::Result<[u64; 2]> {
    let home = env::var_os("LANAI_HOME").context("no LANAI_HOME")?;
    let pid = fs::read_to_string(Path::new(&home).join("server.pid"))?.trim().parse()?;
    let status = procfs::process::Process::new(pid)?.status()?;
    let (now, peak) = status.vmrss.zip(status.vmhwm).context("the server has no memory figures")?;
    Ok([now, peak].map(|kilobytes| kilobytes.div_ceil(1024)))
}

/// The largest, after they have run the jobs above.
fn memory_of_idle_moms() -> anyhow::Result<()> {
    let home = env::var_os("LANAI_HOME").context("no LANAI_HOME")?;
    let mut largest = 0;
    for mom in fs::read_dir(Path::new(&home).join("moms"))? {
        let pid = fs::read_to_string(mom?.path().join("mom.pid"))?.trim().parse()?;
        let resident = procfs::process::Process::new(pid)?.status()?.vmrss;
        largest = resident.context("the mom has no memory figures")?.max(largest);
    }
    writeln!(io::stdout(), "idle mom: {} MB resident", largest.div_ceil(1024))?;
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
    thread::scope(|scope| {
        let submitters = [(); SUBMITTERS].map(|()| scope.spawn(submit_share));
        submitters.into_iter().try_for_each(|it| it.join().ok().context("a submitter failed")?)
    })?;
    let queued = run("qstat", &["-f"])?.matches("job_state = Q").count();
    ensure!(queued == QUEUED, "{queued} jobs are queued, not {QUEUED}");
    run("showq", &[])?;

    let [now, peak] = server_megabytes()?;
    writeln!(
        io::stdout(),
        "server with {QUEUED} jobs queued: {now} MB resident, {peak} MB at its peak"
    )?;
    Ok(())
}
