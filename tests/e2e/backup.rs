//! `lanai backup` and `lanai restore`.

use crate::support::{Shell, assert_contains, folder_with};

/// Job 0 runs after the backup, job 1 still waits, and job 2 comes too late for it.
const FIRST_LIFE: &str = r#"set -e
    for job in 0 1; do echo 'echo $PBS_JOBID >>runs' | qsub -d . -h; done
    lanai backup copy.db
    lanai restore copy.db 2>refusal || true
    echo true | qsub -h
    qrls 0
    until grep -qs ';E;0' home/server_priv/accounting/*; do sleep 0.02; done"#;

const SECOND_LIFE: &str = r#"set -e
    qrls 0 1; qstat -f -1 | grep -E '^Job|job_state|comment'
    qmgr -c 'set server scheduling = true'
    until qstat 1 | grep -q ' C '; do sleep 0.02; done
    echo true | qsub -h"#;

fn in_sandbox(shell: &Shell, script: &str) -> String {
    shell.with("SCRIPT", script).ok(r#"lanai sandbox --home home -- sh -c "$SCRIPT""#)
}

#[test]
fn a_backup_of_a_live_server_is_restored_and_no_job_or_number_comes_twice() {
    let folder = folder_with(&[]);
    let shell = Shell::new(folder.path());
    let at_home = shell.with("LANAI_HOME", "home");
    assert_contains(&in_sandbox(&shell, FIRST_LIFE), &["to copy.db: ", "unfinished jobs 2."]);
    assert_contains(&shell.read("refusal"), &["another server holds"]);
    assert_eq!(shell.ok("stat -c %a copy.db"), "600\n");

    at_home.run("lanai backup home").refused(1, &["home is a folder"]);

    let start = || shell.run("lanai sandbox --home home -- true");
    shell.ok("rm home/lanai.db");
    start().refused(1, &["lanai.db", "it is missing", "lanai restore FILE"]);
    shell.ok("cp copy.db home/lanai.db");
    start().refused(1, &["its next job is 2, but the server here had come to 3"]);
    at_home.run("lanai restore refusal").refused(1, &["nothing is restored"]);
    at_home.run("lanai restore --next-job 2 copy.db").refused(1, &["jobs below 3 exist"]);

    let said = at_home.ok("lanai restore copy.db");
    assert_contains(&said, &["since (1): 0\n", "The next job is 3.", "/home/replaced-"]);
    let held = "0.localhost\n    job_state = H\n    comment = it was started or deleted after";
    assert_contains(&in_sandbox(&shell, SECOND_LIFE), &[held, "job_state = Q", "\n3.localhost\n"]);
    assert_eq!(shell.read("runs"), "0.localhost\n1.localhost\n");

    let elsewhere = shell.with("LANAI_HOME", "new").ok("lanai restore copy.db");
    assert_contains(&elsewhere, &["The next job is 100002."]);
    at_home.ok("lanai restore --empty");
    assert_eq!(in_sandbox(&shell, "qstat; echo true | qsub -h"), "4.localhost\n");
}
