//! Partitions and allocation policies, from maui.cfg to the commands.

use crate::support::{Sandbox, assert_contains};

#[test]
fn a_job_runs_in_its_partition_and_the_commands_show_where() {
    let config = "NODEALLOCATIONPOLICY[old] FIRSTAVAILABLE\nNODECFG[n[1-2]] PARTITION=old FRAME=3";
    let cluster = Sandbox::start(config, "n1 np=2\nn2 np=2\nn3 np=2");
    let id = cluster.submit("-W x=PARTITION:old", "sleep 600");
    cluster.wait_for(&id, "R");
    assert_eq!(cluster.job(&id)["exec_host"], "n1/0");
    assert_contains(&cluster.ok("showstate"), &["Frame      01: [ ]XXX\nFrame      03: [A][ ]\n"]);
    assert_contains(&cluster.ok("diagnose -t"), &["         old [batch 3:4]\n"]);
    assert_contains(&cluster.ok("diagnose -n -t old"), &["Total Nodes: 2  (Active: 1  Idle: 1"]);
}
