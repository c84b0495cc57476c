//! Workload records, the log, a site's programs and the statistics.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{QMGR, Sandbox, assert_contains, eventually, folder_with};

fn once_it_has(path: &Path, part: &str) -> String {
    eventually(|| {
        let text = fs::read_to_string(path).unwrap_or_default();
        if text.contains(part) { Ok(text) } else { Err(format!("no {part} in {text}")) }
    })
}

#[test]
fn a_jobs_end_is_recorded_and_its_statistics_survive_a_crash() {
    let policy = "LOGFILE maui.log\nFEEDBACKPROGRAM note\nNOTIFICATIONPROGRAM note";
    let note = "#!/bin/sh\necho \"$# $*\" >> \"$0.out\"\n";
    let files = [("maui.cfg", policy), ("nodes", "n1"), ("qmgr", QMGR), ("tools/note", note)];
    let site = folder_with(&files);
    fs::set_permissions(site.path().join("tools/note"), fs::Permissions::from_mode(0o755)).unwrap();
    let (cluster, notes) = (Sandbox::on(site.path()), site.path().join("tools/note.out"));
    cluster.run_job("-A physics", "true");
    assert!(once_it_has(&notes, " [NONE] Completed ").starts_with("16 "));
    cluster.ok("setres -n course -s +1:00:00 -d 60 n1");
    once_it_has(&notes, "\n1 RESERVATIONCREATED:  course.0 User course ");

    let day = fs::read_dir(cluster.home.join("stats")).unwrap().next().unwrap().unwrap();
    let records = fs::read_to_string(day.path()).unwrap();
    let widths: Vec<_> = records.lines().map(|line| line.split_whitespace().count()).collect();
    assert_eq!(widths, [2, 45, 44]);
    let log = once_it_has(&cluster.home.join("log/maui.log"), "with status 0 (Completed)");
    assert_contains(&log, &["is submitted by", "starts on n1"]);

    cluster.crash("server.pid");
    let counted = "\nSuccessful/Completed Jobs:             1/1         (100.000%)\n";
    assert_contains(&cluster.ok("until showstats; do sleep 0.1; done"), &[counted]);
    assert_contains(&cluster.ok("showstats -a"), &["\nphysics      0     0      0.00    1 100.00"]);
    assert_contains(&cluster.ok("showstats -n -S"), &["\nSystem Summary:    1 Nodes "]);
    assert_contains(&cluster.ok("showgrid JOBCOUNT"), &["\nTotal Jobs:                       1\n"]);
    cluster.run("showstats -u nobody").refused(1, &["cannot locate user 'nobody'"]);
    assert_contains(&cluster.ok("resetstats"), &["statistics reset on "]);
    assert_contains(&cluster.ok("showgrid PHRUN --json"), &["\"cells\": []"]);
}

#[test]
fn a_record_that_cannot_be_written_is_logged() {
    let cluster = Sandbox::start("FEEDBACKPROGRAM /bin/true", "n1");
    fs::write(cluster.home.join("stats"), "").unwrap();
    cluster.run_job("", "true");
    let log = once_it_has(&cluster.home.join("server.log"), "; the record is: ");
    assert_contains(&log, &["FEEDBACKPROGRAM /bin/true belongs to the live site"]);
}
