//! `tracejob`: a job's lines in the accounting log, the server's log, and the logs of Torque's daemons.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use chrono::{Days, Local, NaiveDateTime};
use itertools::Itertools;

use super::output::{self, printable};
use crate::site::{Home, torque_home};

/// Where a message starts on its line.
const INDENT: usize = 26;
/// Torque's classes of events, from the lowest bit on.
const EVENTS: [&str; 9] =
    ["error", "system", "admin", "job", "job_usage", "security", "sched", "debug", "debug2"];

/// Show what the logs say of jobs
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// How many days to look at, from today back
    #[arg(short = 'n', default_value_t = 1)]
    days: u16,
    /// Read the logs under this folder, not under Lanai's and Torque's homes
    #[arg(short = 'p', value_name = "FOLDER")]
    home: Option<PathBuf>,
    /// Wrap lines at this width
    #[arg(short, default_value_t = 0)]
    width: usize,
    /// Leave out the accounting log
    #[arg(short = 'a')]
    no_accounting: bool,
    /// Leave out the server's log
    #[arg(short = 's')]
    no_server: bool,
    /// Leave out the mom's log
    #[arg(short = 'm')]
    no_mom: bool,
    /// Leave out the scheduler's log
    #[arg(short = 'l')]
    no_scheduler: bool,
    /// Leave out a class of events, such as debug, or those of a hexadecimal mask
    #[arg(short = 'f', value_name = "CLASS", value_parser = event_mask)]
    hidden: Vec<u32>,
    /// Leave out messages that occur more often than -c says
    #[arg(short = 'z')]
    no_repeats: bool,
    /// The limit of -z
    #[arg(short = 'c', value_name = "COUNT", default_value_t = 15)]
    repeats: usize,
    /// Print no error messages
    #[arg(short, overrides_with = "verbose")]
    quiet: bool,
    /// Say of each file what came of it
    #[arg(short)]
    verbose: bool,
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

fn event_mask(text: &str) -> Result<u32, String> {
    let named = EVENTS.iter().position(|name| *name == text).map(|bit| 1 << bit);
    let mask = || u32::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    named.or_else(mask).ok_or_else(|| format!("write one of {}", EVENTS.join(", ")))
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Log {
    Accounting = b'A',
    Server = b'S',
    Mom = b'M',
    Scheduler = b'L',
}

struct Entry {
    time: String,
    log: Log,
    events: u32,
    job: String,
    message: String,
}

impl Entry {
    /// `time;type;job;text` in the accounting log, `time;events;daemon;class;job;text` in others.
    fn read(log: Log, line: &str) -> Option<Self> {
        let fields = line.splitn(if log == Log::Accounting { 4 } else { 6 }, ';').collect_vec();
        let (time, events, job, message) = match (log, fields.as_slice()) {
            (Log::Accounting, [time, _, job, text]) => (time, 0, job, text),
            (_, [time, events, _, _, job, text]) => {
                (time, u32::from_str_radix(events, 16).unwrap_or(0), job, text)
            }
            _ => return None,
        };
        Some(Self {
            time: (*time).into(),
            log,
            events,
            job: (*job).into(),
            message: (*message).into(),
        })
    }

    /// `12` stands for `12.head` and for the members of `12[]`, but not for `120`.
    fn is_of(&self, job: &str) -> bool {
        let rest = self.job.strip_prefix(job.split("[]").next().unwrap_or(job));
        rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn moment(&self) -> Option<NaiveDateTime> {
        NaiveDateTime::parse_from_str(self.time.split('.').next()?, "%m/%d/%Y %H:%M:%S").ok()
    }

    fn text(&self, width: usize) -> String {
        let room = if width == 0 { usize::MAX } else { width.saturating_sub(INDENT) };
        let message = printable(&self.message);
        let mut lines = message.split(' ').map(String::from).coalesce(|line, word| {
            let fits = word.is_empty() || line.len() + 1 + word.len() <= room;
            if fits { Ok(format!("{line} {word}")) } else { Err((line, word)) }
        });
        let (time, log) = (printable(&self.time), char::from(self.log as u8));
        format!("{time:<20} {log:<5}{}\n", lines.join(&format!("\n{:INDENT$}", "")))
    }
}

impl Args {
    fn files(&self) -> Vec<(Log, PathBuf)> {
        let homes = match (&self.home, Home::named()) {
            (Some(home), _) => vec![home.clone()],
            (None, Some(home)) if home.store().exists() => vec![home.path().into()],
            (None, _) => vec![torque_home(), Home::find().path().into()],
        };
        let logs = [
            (Log::Accounting, "server_priv/accounting", self.no_accounting),
            (Log::Server, "server_logs", self.no_server),
            (Log::Mom, "mom_logs", self.no_mom),
            (Log::Scheduler, "sched_logs", self.no_scheduler),
        ];
        let folders = homes.iter().cartesian_product(logs).filter(|(_, (.., left_out))| !left_out);
        let today = Local::now().date_naive();
        let days = (0..self.days).rev().map(|age| (today - Days::new(age.into())).format("%Y%m%d"));
        (folders.cartesian_product(days))
            .map(|((home, (log, folder, _)), day)| (log, home.join(folder).join(day.to_string())))
            .collect()
    }

    fn trace(&self, job: &str) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (log, path) in self.files() {
            let (news, is_routine) = match read(log, &path, job) {
                Ok(found) if found.is_empty() => ("No matching job records located".into(), true),
                Ok(found) => {
                    entries.extend(found);
                    ("Successfully located matching job records".into(), true)
                }
                Err(error) => (error.to_string(), error.kind() == ErrorKind::NotFound),
            };
            if self.verbose || !(is_routine || self.quiet) {
                output::complain(format_args!("{}: {news}", path.display()));
            }
        }
        let counts = entries.iter().map(|entry| entry.message.clone()).counts();
        entries.retain(|entry| {
            let is_repeated = self.no_repeats && counts[&entry.message] > self.repeats;
            !is_repeated && self.hidden.iter().all(|mask| mask & entry.events == 0)
        });
        entries.sort_by_cached_key(Entry::moment);
        entries
    }
}

fn read(log: Log, path: &Path, job: &str) -> io::Result<Vec<Entry>> {
    let lines = BufReader::new(File::open(path)?).split(b'\n');
    let entries = lines.filter_map_ok(|line| Entry::read(log, &String::from_utf8_lossy(&line)));
    entries.filter_ok(|entry| entry.is_of(job)).collect()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    for job in &args.jobs {
        let entries = args.trace(job);
        // An array has several.
        let by_job = entries.iter().into_group_map_by(|entry| &entry.job);
        for id in entries.iter().map(|entry| &entry.job).unique() {
            let lines = by_job[id].iter().map(|entry| entry.text(args.width)).join("");
            output::print(&format!("\nJob: {}\n\n{lines}", printable(id)))?;
        }
        if entries.is_empty() && !args.quiet {
            let advice = "-n DAYS looks further back, and -v names the files";
            output::complain(format_args!("{job}: No matching job records located; {advice}"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_as_torque_prints_them() {
        let line = "12/25/2026 15:54:14;S;0.head;user=alice group=alice jobname=s.sh queue=batch ";
        let started = Entry::read(Log::Accounting, line).unwrap();
        let wrapped = "12/25/2026 15:54:14  A    user=alice group=alice
                          jobname=s.sh queue=batch \n";
        assert_eq!(started.text(60), wrapped);
        let line = "12/25/2026 15:54:13.290;256;PBS_Server.91;Job;0.head;enqueuing; hop 1";
        let queued = Entry::read(Log::Server, line).unwrap();
        assert_eq!(queued.text(0), "12/25/2026 15:54:13.290 S    enqueuing; hop 1\n");
        assert!(queued.moment().is_some() && queued.moment() < started.moment());
    }

    #[test]
    fn a_number_stands_for_its_job_alone() {
        let entry = Entry::read(Log::Accounting, "t;Q;12[3].head;").unwrap();
        assert!(
            ["12", "12[]", "12[].head", "12[3]", "12[3].head"].iter().all(|it| entry.is_of(it))
        );
        assert!(!["1", "120", "12[4]", "12.other"].iter().any(|it| entry.is_of(it)));
    }
}
