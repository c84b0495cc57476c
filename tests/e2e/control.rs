//! Holds, requeue and suspension, with real processes.

use std::fs;

use crate::support::{Sandbox, assert_contains, eventually};

/// Waits until the process whose id is in `file` has this state in `/proc`.
fn wait_for_process(cluster: &Sandbox, file: &str, state: &str) {
    eventually(|| {
        let pid = fs::read_to_string(cluster.folder.join(file)).unwrap_or_default();
        let status = fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap_or_default();
        status.contains(state).then_some(()).ok_or(format!("for {state} in {status}"))
    });
}

#[test]
fn a_suspended_job_stands_still_beyond_its_walltime_and_goes_on() {
    let cluster = Sandbox::start("", "n1");
    let script = "cd $PBS_O_WORKDIR; setsid sleep 600 & echo $! > pid; wait; echo finished";
    let id = cluster.submit("-l walltime=8", script);
    wait_for_process(&cluster, "pid", "(sleeping)");
    cluster.ok(&format!("qsig -s suspend {id}"));
    cluster.wait_for(&id, "S");
    wait_for_process(&cluster, "pid", "(stopped)");
    assert_eq!(cluster.run_job("", "echo the core is free"), "the core is free\n");
    // The scheduler lets ten seconds pass.
    cluster.ok(&format!("qsig -s resume {id}"));
    wait_for_process(&cluster, "pid", "(sleeping)");
    cluster.ok("kill $(cat pid)");
    assert_eq!(cluster.output(&id), "finished\n");
}

#[test]
fn a_suspended_job_gets_its_sigterm() {
    let cluster = Sandbox::start("", "n1");
    let script = "cd $PBS_O_WORKDIR; trap 'exit 7' TERM; sleep 600 & echo $! > pid; wait";
    let id = cluster.submit("", script);
    wait_for_process(&cluster, "pid", "(sleeping)");
    cluster.ok(&format!("mjobctl -s {id}"));
    wait_for_process(&cluster, "pid", "(stopped)");
    assert_contains(&cluster.ok(&format!("canceljob {id}")), &["' cancelled\n"]);
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "7");
}

#[test]
fn a_requeued_job_obeys_its_hold_and_runs_again() {
    let cluster = Sandbox::start("", "n1");
    let script = "cd $PBS_O_WORKDIR; test -e pid && exec echo again; echo $$ > pid; sleep 600";
    let id = cluster.submit("", script);
    wait_for_process(&cluster, "pid", "(sleeping)");
    assert_eq!(cluster.ok(&format!("sethold -b {id}")), "\njob holds adjusted\n");
    cluster.ok(&format!("mjobctl -R {id}"));
    assert_eq!(cluster.wait_for(&id, "H")["Hold_Types"], "s");
    assert_contains(&cluster.ok("showhold; mjobctl -q state ALL"), &[" Batch ", ">BatchHold<"]);
    assert_contains(
        &cluster.ok("mjobctl -m SysPrio=5 ALL; mjobctl -q Hold ALL"),
        &["adjusted", ">8<"],
    );
    assert_eq!(cluster.ok("releasehold 999 2>errors || echo failed"), "failed\n");
    assert_contains(&cluster.read("errors"), &["cannot locate job '999'"]);
    cluster.ok("releasehold ALL");
    assert_eq!(cluster.output(&id), "again\n");
}

#[test]
fn the_children_of_a_deleted_job_have_its_whole_delay() {
    let cluster = Sandbox::start("", "n1 np=2");
    let child = |on_term: &str| {
        format!("sh -c 'trap \"{on_term}\" TERM; echo >$PBS_JOBNAME; sleep 600'; true")
    };
    let tidy = cluster.submit("-d . -N tidy -K 600", &child("sleep 3; echo saved"));
    let stubborn = cluster.submit("-d . -N stubborn -K 1", &child(""));
    for (id, name) in [(&tidy, "tidy"), (&stubborn, "stubborn")] {
        cluster.wait_for_line(name);
        cluster.ok(&format!("qdel {id}"));
    }
    for id in [&tidy, &stubborn] {
        assert_eq!(cluster.wait_for(id, "C")["exit_status"], "271");
    }
    assert_eq!(cluster.read("tidy.o0"), "saved\n");
}
