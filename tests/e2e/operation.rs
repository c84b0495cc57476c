//! What an administrator sees of the server as a whole.

use crate::support::{Sandbox, assert_contains};

#[test]
fn diagnose_and_the_node_trace_describe_a_sandbox_that_ignores_test_mode() {
    let config = "SERVERMODE TEST\nSERVERNAME lab\nRMCFG[torque] TYPE=PBS\nNODECFG[n1] CFGMEM=2048";
    let cluster = Sandbox::start(config, "n1 np=2 ib");
    let id = cluster.submit("-l nodes=1:ppn=2:ib,walltime=4:00:00", "sleep 600");
    cluster.wait_for(&id, "R");
    cluster.submit("-h", "true");

    let jobs = cluster.ok("diagnose -j -v");
    let row = "0                   Running DEF    2 DEF     4:00:00 1    2 ";
    let request = "   [NONE] [NONE] [NONE]    >=0    >=0    NC0   [batch:1] [ib]\n";
    let totals = "\n\n\nTotal Jobs: 2  Active Jobs: 1\n";
    assert_contains(&jobs, &[row, request, "Hold ALL", "job '1' waits because", totals]);
    assert_eq!(cluster.ok("diagnose -j 1").lines().count(), 4);
    cluster.run("diagnose -j 7").refused(1, &["cannot locate job '7'"]);

    assert_contains(&cluster.ok("diagnose -S"), &["Scheduler[lab]", "Jobs: 2 (1 active)"]);
    assert_contains(&cluster.ok("diagnose -R"), &["RM[torque]  type: 'PBS'  state: 'Active'\n"]);
    let configuration = cluster.ok("showconfig");
    assert_contains(&configuration, &["\nSCHEDCFG[lab] ", "/stats/\n", "/lanai.db\n"]);
    let trace = cluster.ok("schedctl -n");
    assert_eq!(trace.split_whitespace().count(), 21);
    assert_contains(&trace, &["COMPUTENODE AVAILABLE 0 n1 torque ", " 2048M ", " [ib] [batch:2] "]);
}
