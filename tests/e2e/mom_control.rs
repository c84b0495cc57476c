//! What `mom_priv/config`, momctl and `pbsnodes -m` make a mom do.

use crate::support::{Sandbox, assert_contains, wait_until};

#[test]
fn a_mom_reports_its_load_and_attributes_and_takes_another_config() {
    let cluster = Sandbox::start("", "n1 np=2");
    assert_contains(
        &cluster.ok("momctl -h n1 -l -u"),
        &["Machine (", "      Core 1 (1 threads)\n"],
    );
    cluster
        .ok("umask 022; echo 'arch other' >other; echo '$remote_reconfig on' | tee -a other >last");
    cluster.run("momctl -h n1 -r $PWD/other").refused(1, &["$remote_reconfig"]);

    cluster.configure("n1", "$max_load 0\n$varattr -1 echo a=1; echo b=2\n$remote_reconfig true");
    assert_contains(&cluster.ok("pbsnodes n1"), &["state = busy", "varattr=a=1;b=2,"]);
    let id = cluster.submit("", "echo ran");
    assert_eq!(cluster.job(&id)["job_state"], "Q");
    assert_eq!(cluster.ok("momctl -h n1 -r $PWD/other"), "reconfig successful on n1\n");
    assert_eq!(cluster.output(&id), "ran\n");

    cluster.ok("momctl -h n1 -r LOCAL:last");
    wait_until("the mom has read it", || !cluster.ok("pbsnodes n1").contains("arch="));
    assert_eq!(cluster.ok("cat $LANAI_HOME/mom_priv/config"), "$remote_reconfig on\n");
}

#[test]
fn a_fast_node_counts_more_time_and_a_job_type_has_its_own_prologue() {
    let cluster = Sandbox::start("", "n1");
    cluster.configure("n1", "$wallmult 600");
    cluster.install("prologue", "echo plain");
    cluster.install("prologue.gpu", "echo typed");
    let id = cluster.submit("-T gpu -l walltime=600", "sleep 600");
    let job = cluster.wait_for(&id, "C");
    assert_eq!([&job["exit_status"], &job["jobtype"]], ["-11", "gpu"]);
    assert!(job["resources_used"]["walltime"].as_str().unwrap() >= "00:10:00", "{job:#}");
    assert_eq!(cluster.read("STDIN.o0"), "typed\n");
}

#[test]
fn a_node_sleeps_by_the_sites_program_and_wakes() {
    let cluster = Sandbox::start("", "n1");
    cluster.run("pbsnodes -m suspend n1").refused(1, &["power state for n1", "power is missing"]);
    assert_contains(&cluster.ok("pbsnodes n1"), &["power_state = Running"]);
    cluster.install("power", &format!("echo $1 >{}/asked", cluster.folder.display()));
    cluster.ok("pbsnodes -m hibernate n1");
    assert_eq!(cluster.wait_for_line("asked"), "Hibernate");
    assert_contains(&cluster.ok("pbsnodes n1"), &["state = down", "power_state = Hibernate"]);
    let id = cluster.submit("", "echo awake");
    cluster.ok("pbsnodes -m running n1");
    assert_eq!(cluster.output(&id), "awake\n");
}

#[test]
fn a_completed_job_runs_again_and_tracejob_tells_of_both_runs() {
    let cluster = Sandbox::start("", "n1");
    let id = cluster.submit("-d .", "echo >>runs; wc -l <runs");
    assert_eq!(cluster.output(&id), "1\n");
    cluster.ok("qrerun -m 'once more' 0");
    assert_eq!(cluster.output(&id), "2\n");
    wait_until("both ends are logged", || {
        cluster.ok("tracejob -a 0").matches("job 0 ends").count() == 2
    });
    assert_contains(
        &cluster.ok("tracejob 0"),
        &[" S    job 0 starts on n1", "once more", " A    queue=batch"],
    );
}
