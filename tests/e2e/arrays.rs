//! Arrays, dependencies, staging, mail and the accounting log.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Sandbox, assert_contains, eventually};

#[test]
fn an_array_runs_across_a_crash_and_releases_what_waits_for_it() {
    let cluster = Sandbox::start("", "n1 np=4");
    let array = cluster.submit("-h -N a -t 1-3,9%2", "echo $PBS_ARRAYID $PBS_JOBNAME");
    let last = cluster.submit("-W 'depend=afterokarray:0[][3]'", "true");
    let doomed = cluster.submit("-W 'depend=afterok:0[2]'", "true");
    assert!(array.starts_with("0[]."), "{array}");
    let explained = ["3 of the members of array 0[] to end with status 0", "(pending)"];
    assert_contains(&cluster.ok("checkjob 1"), &explained);
    cluster.ok("qdel -t 2 '0[]'");
    assert_contains(&cluster.ok("checkjob '0[]'"), &["Array 0[]: 4 members; 3 waiting, 0 running"]);
    cluster.crash("server.pid");
    cluster.ok("until qrls '0[]'; do sleep 0.1; done");
    assert_eq!(cluster.wait_for(&last, "C")["exit_status"], "0");
    assert_eq!(cluster.wait_for(&doomed, "C")["exit_status"], "271");
    assert_eq!(cluster.ok("cat a.o0-*"), "1 a-1\n3 a-3\n9 a-9\n");
    assert_eq!(cluster.ok("qstat | grep -c ' C '; qstat -t | grep -c ' C '"), "3\n6\n");

    let kinds = "cut -d';' -f2 $LANAI_HOME/server_priv/accounting/* | sort | tr -d '\n'";
    eventually(|| {
        Some(cluster.ok(kinds)).filter(|it| it.ends_with("EEEEQQQQQQSSSS")).ok_or(cluster.ok(kinds))
    });
}

#[test]
fn mail_goes_to_sendmail_with_its_addresses_as_arguments() {
    let cluster = Sandbox::start("", "n1");
    let sendmail = cluster.home.join("sendmail");
    fs::write(
        &sendmail,
        "#!/bin/sh\n{ echo \"$*\"; cat; } >\"$0.new\"; mv \"$0.new\" \"$0.out\"\n",
    )
    .unwrap();
    fs::set_permissions(&sendmail, fs::Permissions::from_mode(0o755)).unwrap();
    cluster.ok(&format!("qmgr -c 'set server sendmail_path = {}'", sendmail.display()));
    cluster.submit("-m e -M a@example.org,b", "exit 3");
    let mail = eventually(|| {
        fs::read_to_string(sendmail.with_extension("out")).map_err(|it| it.to_string())
    });
    assert!(mail.starts_with("-f adm a@example.org b\nTo: a@example.org,b\n"), "{mail}");
    assert_contains(&mail, &["\nExecution terminated\nExit_status=3\n"]);
}

#[test]
fn files_are_staged_and_a_job_without_them_ends_with_the_reason() {
    let cluster = Sandbox::start("", "n1");
    cluster.ok("mkdir node results; echo data >input");
    let staging = "-d . -W stagein=$PWD/node/in@head:$PWD/input -W \"stageout=$PWD/node/*.out@head:$PWD/results\"";
    cluster.run_job(staging, "tr a-z A-Z <node/in | tee node/1.out >node/2.out");
    assert_eq!(cluster.ok("cat input results/1.out results/2.out; ls node"), "data\nDATA\nDATA\n");

    let job = cluster.submit("-W stagein=$PWD/node/in@head:$PWD/missing", "true");
    let comment = cluster.wait_for(&job, "C")["comment"].to_string();
    assert_contains(&comment, &["cannot stage in", "missing"]);
}

#[test]
fn a_job_without_its_folder_ends_once_with_the_reason() {
    let cluster = Sandbox::start("", "n1");
    cluster.ok("mkdir gone");
    let id = cluster.submit("-h -o out -e err -d gone", "true");
    cluster.ok(&format!("rmdir gone; qrls {id}"));
    let job = cluster.wait_for(&id, "C");
    assert_eq!(job["start_count"], "1");
    assert_contains(&job["comment"].to_string(), &["cannot enter", "gone"]);
}
