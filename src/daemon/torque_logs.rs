//! The two logs that lie as in Torque's home, a file for each day: accounting, and the server's
//! log of jobs, which tracejob reads.

use std::fs;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;

use super::recorder::append;
use crate::batch::{Event, accounting};
use crate::model::{Key, Timestamp};
use crate::sched::View;
use crate::site::Home;

pub fn write(home: &Home, view: &View, events: &[Event], now: Timestamp) {
    let (mut records, mut lines) = (String::new(), String::new());
    let time = view.zone.local(now).format("%m/%d/%Y %H:%M:%S").to_string();
    for event in events {
        if let Event::Job(step, job) = event {
            records.extend(accounting::record(step, job, view, now));
            let (id, words) = (view.cluster.full_id(job.id), event.to_string());
            // 8 is Torque's class of events for jobs.
            lines += &format!(
                "{time};08;PBS_Server;Job;{id};{}\n",
                words.replace(char::is_control, " ")
            );
        }
    }
    let logs = [
        (home.accounting(), Key::AccountingKeepDays, records),
        (home.server_logs(), Key::LogKeepDays, lines),
    ];
    for (folder, keep_days, text) in logs.into_iter().filter(|(.., text)| !text.is_empty()) {
        let path = folder.join(accounting::file_name(now, &view.zone));
        let days = view.cluster.settings.number(keep_days).filter(|it| *it > 0 && !path.exists());
        if let Err(error) = append(&path, |_| text.clone()) {
            tracing::warn!("cannot write {}: {error}; the records are: {text}", path.display());
        }
        for old in
            days.into_iter().flat_map(|days| older(&folder, view.zone.local(now).date(), days))
        {
            if let Err(error) = fs::remove_file(&old) {
                tracing::warn!("cannot remove {} ({keep_days}): {error}", old.display());
            }
        }
    }
}

/// The files of the days that lie more than `days` before `today`.
fn older(folder: &Path, today: NaiveDate, days: i64) -> Vec<PathBuf> {
    let is_old = |file: &fs::DirEntry| {
        let day = NaiveDate::parse_from_str(&file.file_name().to_string_lossy(), "%Y%m%d");
        day.is_ok_and(|day| (today - day).num_days() > days)
    };
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(is_old)
        .map(|it| it.path())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::testing::Bench;

    #[test]
    fn a_new_day_removes_only_the_days_that_are_too_old() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().into());
        for folder in [home.accounting(), home.server_logs()] {
            fs::create_dir_all(&folder).unwrap();
            for name in ["20260102", "20260103", "20260101.gz"] {
                fs::write(folder.join(name), "").unwrap();
            }
        }
        let mut bench = Bench::new("n1", "");
        bench.qmgr("set server log_keep_days = 2").unwrap();
        bench.submit("-h");
        write(&home, bench.view(), &bench.events, bench.now);
        let count = |folder: PathBuf| fs::read_dir(folder).unwrap().count();
        assert_eq!((count(home.accounting()), count(home.server_logs())), (4, 3));
        assert!(!home.server_logs().join("20260102").exists());
        let log = fs::read_to_string(home.server_logs().join("20260105")).unwrap();
        assert!(
            log.ends_with("\n01/05/2026 12:00:00;08;PBS_Server;Job;0.head;job 0 is held (user)\n"),
            "{log}"
        );
    }
}
