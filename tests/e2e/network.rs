//! `lanai serve` and `lanai mom` on hosts of their own, over TCP.

use crate::support::{AWAIT_GO, Lab, assert_contains, wait_until};

fn start_mom(lab: &Lab, node: &str) {
    let config = "mkdir -p /var/spool/torque/mom_priv; echo '$usecp *:/tmp /tmp' >/var/spool/torque/mom_priv/config";
    lab.on(node).ok(config);
    lab.start(node, "lanai mom --server head");
}

/// `node1` and `node2` run moms; `stranger` is in no list.
fn cluster() -> Lab {
    let lab = Lab::new(&["node1", "node2", "stranger"], "node1 np=2\nnode2 np=2");
    lab.start_server();
    start_mom(&lab, "node1");
    start_mom(&lab, "node2");
    lab.wait_for_nodes();
    lab
}

#[test]
#[ignore = "needs root"]
fn a_job_runs_on_its_node_as_its_user() {
    let lab = cluster();
    let [ann, ben] = ["ann", "ben"].map(|user| lab.on("head").as_user(user));
    assert_eq!(ann.run_job("-l nodes=node2", "hostname; id -un; id -G"), "node2\nann\n2001\n");
    assert_eq!(ann.ok("stat -c %U STDIN.o0"), "ann\n");

    let id = ben.submit("-l nodes=2:ppn=2 -v SECRET=hidden", "echo >ready; sleep 600");
    ben.wait_for_line("ready");
    assert_contains(&ben.ok(&format!("qstat -f -1 {id}")), &["SECRET=hidden"]);
    assert!(!ann.ok(&format!("qstat -f -1 {id}")).contains("Variable_List"));
    ann.run(&format!("qdel {id}")).refused(159, &["Unauthorized Request"]);
    ann.run("pbsnodes -o node1").refused(1, &["Unauthorized Request"]);
    ben.ok(&format!("qdel {id}"));
    assert_eq!(ben.wait_for(&id, "C")["exit_status"], "271");
}

#[test]
#[ignore = "needs root"]
fn only_root_on_a_known_host_is_believed() {
    let lab = cluster();
    let on = |host| lab.on(host).with("PBS_DEFAULT", "head");
    assert_contains(&on("node1").ok("qstat -B"), &["head"]);
    on("node1").as_user("ann").run("qstat -B").refused(1, &["no trqauthd"]);
    on("stranger").run("qstat -B").refused(162, &["not a known host", "submit_hosts"]);

    lab.start("stranger", "lanai mom --server head -A node1");
    wait_until("the server refuses the false mom", || {
        lab.on("head").read("../logs/head").contains("at an address of node1")
    });

    lab.on("head").ok("qmgr -c 'set server submit_hosts = stranger'");
    assert_contains(&on("stranger").ok("qstat -B"), &["head"]);
    on("stranger").run("pbsnodes -o node1").refused(1, &["Unauthorized Request"]);
}

#[test]
#[ignore = "needs root"]
fn a_job_outlives_both_its_mom_and_the_server() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    let id = ann.submit("-l nodes=node1", &format!("echo run >>runs; {AWAIT_GO}; echo done"));
    ann.wait_for_line("runs");
    lab.kill_server();
    lab.on("node1").ok("kill -9 $(cat /var/spool/lanai/moms/node1/mom.pid)");
    ann.ok("touch go");
    ann.wait_for_line("STDIN.o0");
    start_mom(&lab, "node1");
    lab.start_server();
    assert_eq!([ann.output(&id), ann.read("runs")], ["done\n", "run\n"]);
    assert_eq!(ann.run_job("-l nodes=node2", "hostname"), "node2\n");
}
