//! How fast jobs go in and through: `cargo bench --bench throughput`.
//!
//! It runs the real commands in a sandbox of four nodes with 16 cores. With the argument `sbatch`
//! it times the idle Slurm whose commands are on the PATH, in a folder under the shared home.

mod support;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs, thread};

use anyhow::{Context, ensure};
use support::{LANAI, in_loops, percentile, run, say, time, wait_until};

const JOBS: usize = 1000;
const LOOPS: usize = 4;
const SAMPLES: usize = 20;

/// A batch system's words.
struct System {
    submit: &'static str,
    hold: &'static str,
    array: &'static str,
    /// Prints nothing once all jobs have ended.
    list: &'static str,
    cancel: &'static str,
}

const TORQUE: System = System {
    submit: "qsub -l nodes=1,walltime=00:01:00 -m n -o /dev/null -e /dev/null",
    hold: "-h",
    array: "-t",
    list: "qselect -s TQHWRE",
    cancel: "qdel",
};

const SLURM: System = System {
    submit: "sbatch --parsable -n 1 -t 1 -o /dev/null -e /dev/null",
    hold: "--hold",
    array: "--array",
    list: "squeue --noheader --me",
    cancel: "scancel",
};

fn main() -> anyhow::Result<()> {
    let is_slurm = support::words() == ["sbatch"];
    if support::is_inside() {
        return if is_slurm { SLURM } else { TORQUE }.measure();
    }
    if is_slurm {
        let folder = tempfile::tempdir_in(env::home_dir().context("there is no home")?)?;
        return support::run_inside(Command::new("env").current_dir(&folder));
    }
    let site = tempfile::tempdir()?;
    fs::write(site.path().join("maui.cfg"), "BACKFILLPOLICY FIRSTFIT\n")?;
    fs::write(site.path().join("nodes"), "n1 np=16\nn2 np=16\nn3 np=16\nn4 np=16\n")?;
    support::run_inside(Command::new(LANAI).args(["sandbox", ".", "--"]).current_dir(&site))
}

fn call(line: &str, more: &[&str]) -> anyhow::Result<String> {
    let words: Vec<_> = line.split(' ').chain(more.iter().copied()).collect();
    run(words[0], &words[1..])
}

/// Writes job.sh, which adds what `command` prints to the empty file that is returned.
fn script(command: &str) -> anyhow::Result<PathBuf> {
    let marks = env::current_dir()?.join("marks");
    fs::write(&marks, "")?;
    fs::write("job.sh", format!("#!/bin/sh\n{command} >>'{}'\n", marks.display()))?;
    Ok(marks)
}

fn rate(took: Duration) -> f64 {
    JOBS as f64 / took.as_secs_f64()
}

impl System {
    fn measure(&self) -> anyhow::Result<()> {
        let mut delays = self.delays()?;
        let (median, longest) = (percentile(&mut delays, 50), percentile(&mut delays, 100));
        say!("submit to start: median {median:.1?}, longest {longest:.1?}, of {SAMPLES}");
        say!("submissions in {LOOPS} loops: {:.0} a second", rate(self.submissions()?));
        let singly = || (0..JOBS).try_for_each(|_| call(self.submit, &["job.sh"]).map(drop));
        say!("{JOBS} jobs end to end: {:.0} a second", rate(self.end_to_end(singly)?));
        let array = || call(self.submit, &[self.array, &format!("1-{JOBS}"), "job.sh"]).map(drop);
        say!("as one array: {:.0} a second", rate(self.end_to_end(array)?));
        Ok(())
    }

    fn drain(&self) -> anyhow::Result<()> {
        wait_until(|| Ok(call(self.list, &[])?.is_empty()))
    }

    /// From calling the command to the script's first instruction.
    fn delays(&self) -> anyhow::Result<Vec<Duration>> {
        let mut random = fastrand::Rng::with_seed(1);
        let sample = |_| {
            let marks = script("date +%s.%N")?;
            // Uneven, so as not to fall in step with a scheduler's cycle.
            thread::sleep(Duration::from_millis(random.u64(500..1500)));
            let called = SystemTime::now().duration_since(UNIX_EPOCH)?;
            call(self.submit, &["job.sh"])?;
            wait_until(|| Ok(fs::metadata(&marks)?.len() > 0))?;
            self.drain()?;
            let started = Duration::from_secs_f64(fs::read_to_string(&marks)?.trim().parse()?);
            Ok(started.saturating_sub(called))
        };
        (0..SAMPLES).map(sample).collect()
    }

    /// Of held jobs, one command each.
    fn submissions(&self) -> anyhow::Result<Duration> {
        let submit = |_| call(self.submit, &[self.hold, "job.sh"]);
        let mut printed: Vec<String> = Vec::new();
        let took = time(|| {
            in_loops(LOOPS, || (0..JOBS / LOOPS).map(submit).collect()).map(|all| printed = all)
        })?;
        call(self.cancel, &printed.iter().flat_map(|ids| ids.lines()).collect::<Vec<_>>())?;
        self.drain().map(|()| took)
    }

    /// Until the queue shows that all have ended. Each job leaves one byte.
    fn end_to_end(&self, submit: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<Duration> {
        let marks = script("/bin/true; echo")?;
        let runs = || anyhow::Ok(usize::try_from(fs::metadata(&marks)?.len())?);
        let took = time(|| {
            submit()?;
            wait_until(|| Ok(runs()? >= JOBS))?;
            self.drain()
        })?;
        ensure!(runs()? == JOBS, "{JOBS} jobs have run {} times", runs()?);
        Ok(took)
    }
}
