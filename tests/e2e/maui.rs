//! Maui's query commands against a running server.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

#[test]
fn the_queries_agree_on_who_holds_the_gpus() {
    let cluster = Sandbox::start("NODECFG[g1] GRES=gpu:2", "g1 np=8");
    let first = cluster.submit("-l walltime=1:00:00 -W x=GRES:gpu@2", "sleep 600");
    cluster.wait_for(&first, "R");
    let second = cluster.submit("-l walltime=1:00:00 -W x=GRES:gpu@1", "true");

    assert_contains(&cluster.ok("showq"), &["Active Jobs: 1   Idle Jobs: 1   Blocked Jobs: 0\n"]);
    assert_contains(&cluster.ok("showres"), &["Job R", "Job I", "\n2 reservations located\n"]);
    assert_contains(
        &cluster.ok("checknode g1"),
        &["gpu: 2 configured, 2 in use", "GPU 1:      job 0"],
    );
    let waiting = cluster.ok(&format!("checkjob {second}"));
    assert_contains(&waiting, &["\nWaits because ", "in use by job 0; its start is reserved for"]);
    let job: Value =
        serde_json::from_str(&cluster.ok(&format!("checkjob --json {first}"))).unwrap();
    assert_eq!(job["allocation"]["hosts"][0]["gpus"], json!([0, 1]));

    let refusal = "ERROR:    'checkjob' failed\nERROR:  cannot locate job '9'\n\n";
    cluster.run("checkjob 9").refused(1, &[refusal]);
    let usage = ["Usage: showq [FLAGS]\n", "\n  -b", "\nERROR:  unexpected argument '-Z' found\n"];
    cluster.run("showq -Z").refused(1, &usage);
    assert_contains(&cluster.ok("showq --help"), &["\n  -b"]);
    assert_eq!(cluster.ok("showq --version 2>&1 >/dev/null").trim(), "maui client version 3.3.1");
}
