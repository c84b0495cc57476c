//! What the benchmarks that run the real commands share.

// Each benchmark uses a part.
#![allow(dead_code)]

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, ensure};

pub const LANAI: &str = env!("CARGO_BIN_EXE_lanai");
const INSIDE: &str = "--inside";

/// The arguments, without the options that cargo adds.
pub fn words() -> Vec<String> {
    env::args().skip(1).filter(|word| !word.starts_with('-')).collect()
}

/// Whether this is the run that [`run_inside`] has started.
pub fn is_inside() -> bool {
    env::args().any(|word| word == INSIDE)
}

/// Runs this benchmark again, as the last arguments of `wrapper`.
pub fn run_inside(wrapper: &mut Command) -> anyhow::Result<()> {
    // Cargo adds folders to it, which each program that starts would search.
    wrapper.env_remove("LD_LIBRARY_PATH");
    let status = wrapper.arg(env::current_exe()?).arg(INSIDE).args(words()).status()?;
    ensure!(status.success(), "{} ended with {status}", wrapper.get_program().display());
    Ok(())
}

pub fn run(program: &str, args: &[&str]) -> anyhow::Result<String> {
    let output = Command::new(program).args(args).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

pub fn time<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<Duration> {
    let start = Instant::now();
    work().map(|_| start.elapsed())
}

pub fn wait_until(mut is_done: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed() < Duration::from_secs(300), "nothing came of five minutes");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Does `work` on so many threads at once.
pub fn in_loops<T: Send>(
    loops: usize,
    work: impl Fn() -> anyhow::Result<T> + Sync,
) -> anyhow::Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..loops).map(|_| scope.spawn(&work)).collect();
        threads.into_iter().map(|it| it.join().ok().context("a loop failed")?).collect()
    })
}

/// The one that so many percent of `times` do not exceed.
pub fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1]
}

/// What is resident now, and the most that was.
pub fn megabytes(pid: i32) -> anyhow::Result<[u64; 2]> {
    let status = procfs::process::Process::new(pid)?.status()?;
    let (now, peak) = status.vmrss.zip(status.vmhwm).context("there are no memory figures")?;
    Ok([now, peak].map(|kilobytes| kilobytes.div_ceil(1024)))
}

/// Prints a line, with the arguments of `format!`.
macro_rules! say {
    ($($format:tt)*) => {
        std::io::Write::write_all(&mut std::io::stdout(), (format!($($format)*) + "\n").as_bytes())?
    };
}
pub(crate) use say;
