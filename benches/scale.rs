//! The real server with 10,000 nodes: `cargo bench --features bench --bench scale [-- QUEUED]`.
//!
//! It runs in private namespaces, where it is root, each node has a loopback address in /etc/hosts,
//! and no other network exists. That takes `unshare`, `mount` and `ip`.

mod support;

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, ensure};
use lanai::bench::{Moms, Stage};
use support::{LANAI, megabytes, percentile, run, say, time, wait_until};

/// As that of real moms.
const REPORT_PERIOD: Duration = Duration::from_secs(45);
const SUBMISSIONS: usize = 500;
const LISTINGS: usize = 5;

fn main() -> anyhow::Result<()> {
    if !support::is_inside() {
        let folder = tempfile::tempdir()?;
        let mut private = Command::new("unshare");
        private.args(["--map-root-user", "--net", "--mount"]).env("LANAI_HOME", folder.path());
        return support::run_inside(private.current_dir(&folder));
    }
    let queued = support::words().first().map_or(Ok(100_000), |count| count.parse())?;
    let moms = Stage::write_large_site(queued, &env::current_dir()?)?;
    fs::write("hosts", moms.hosts_file())?;
    fs::write("job.sh", "#!/bin/sh\n")?;
    run("mount", &["--bind", "hosts", "/etc/hosts"])?;
    run("ip", &["link", "set", "lo", "up"])?;

    // The first start takes in the site's files, and ends as in a crash.
    drop(Server::start()?);
    moms.listen()?;
    let began = Instant::now();
    let server = Server::start()?;
    say!("restart with {queued} queued: a job is accepted after {:.1?}", began.elapsed());
    moms.report_all(Duration::ZERO)?;
    wait_until(|| Ok(moms.are_introduced()))?;
    say!("all moms have reported and been greeted after {:.1?}", began.elapsed());

    let before = server.cpu_time()?;
    let took = time(|| moms.report_all(REPORT_PERIOD))?;
    let share = (server.cpu_time()? - before).div_duration_f64(took);
    say!("each mom reports once in {took:.0?}: {:.1}% of a core", 100.0 * share);
    ensure!(run(LANAI, &["pbsnodes", "-l"])?.is_empty(), "some nodes are down");

    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let traffic = scope.spawn(|| keep_busy(&moms, &is_over));
        let measured = during_passes(&server, queued);
        is_over.store(true, Ordering::Relaxed);
        measured.and(traffic.join().ok().context("the moms failed")?)
    })?;
    ensure!(moms.starts() > 0, "no job was started, so the passes say little");
    Ok(())
}

/// Reports go on, and a job ends each second.
fn keep_busy(moms: &Moms, is_over: &AtomicBool) -> anyhow::Result<()> {
    let seconds = REPORT_PERIOD.as_secs() as usize;
    for part in (0..seconds).cycle().take_while(|_| !is_over.load(Ordering::Relaxed)) {
        moms.end_a_job()?;
        moms.report_part(part, seconds, Duration::from_secs(1))?;
    }
    Ok(())
}

/// Each new job asks for a pass, so one follows the other.
fn during_passes(server: &Server, queued: usize) -> anyhow::Result<()> {
    let timed = |number| {
        thread::sleep(Duration::from_millis(20));
        time(|| submit(number))
    };
    let mut times = (0..SUBMISSIONS).map(timed).collect::<anyhow::Result<Vec<_>>>()?;
    let [median, slow, slowest] = [50, 99, 100].map(|percent| percentile(&mut times, percent));
    say!("qsub: median {median:.1?}, 99th percentile {slow:.1?}, longest {slowest:.1?}");
    let [now, peak] = megabytes(server.pid())?;
    say!("server: {now} MB resident, {peak} MB at its peak");

    let list = |number| {
        submit(number)?;
        let mut listing = String::new();
        let took = time(|| run(LANAI, &["showq"]).map(|text| listing = text))?;
        ensure!(listing.lines().count() > queued, "showq lacks jobs");
        Ok(took)
    };
    let mut times = (0..LISTINGS).map(list).collect::<anyhow::Result<Vec<_>>>()?;
    let [median, slowest] = [50, 100].map(|percent| percentile(&mut times, percent));
    let [now, peak] = megabytes(server.pid())?;
    say!("showq: median {median:.2?}, longest {slowest:.2?}; then {now} MB, {peak} MB at the peak");
    Ok(())
}

fn submit(number: usize) -> anyhow::Result<String> {
    let request = format!("nodes=2:ppn=32:gpus=4,walltime={}", 3600 + number);
    run(LANAI, &["qsub", "-l", &request, "-m", "n", "job.sh"])
}

/// It is killed when dropped.
struct Server(Child);

impl Server {
    /// Returns once it has accepted a job.
    fn start() -> anyhow::Result<Self> {
        let mut command = Command::new(LANAI);
        command.args(["serve", ".", "--name=head", "--listen=127.0.0.1:15001"]);
        let mut server = Self(command.stderr(File::create("server.log")?).spawn()?);
        wait_until(|| {
            ensure!(server.0.try_wait()?.is_none(), "{}", fs::read_to_string("server.log")?);
            Ok(UnixStream::connect("server.sock").is_ok())
        })?;
        run(LANAI, &["qmgr", "-c", "set server acl_roots = root"])?;
        submit(0).map(|_| server)
    }

    fn pid(&self) -> i32 {
        self.0.id().cast_signed()
    }

    fn cpu_time(&self) -> anyhow::Result<Duration> {
        let stat = procfs::process::Process::new(self.pid())?.stat()?;
        Ok(Duration::from_millis((stat.utime + stat.stime) * 1000 / procfs::ticks_per_second()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
