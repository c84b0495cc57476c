//! A disk that fills up, and a network that parts.

use crate::crashes::{assert_each_ran_once, submit_while};
use crate::support::{AWAIT_GO, Lab, assert_contains, eventually, wait_until};

fn cluster(nodes: &[&str]) -> Lab {
    let lab = Lab::new(nodes, &nodes.iter().map(|it| format!("{it} np=2\n")).collect::<String>());
    lab.start_server();
    nodes.iter().for_each(|node| lab.start_mom(node, "$pbsserver head\n$status_update_time 1"));
    lab.wait_for_nodes();
    lab
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_stops_the_server_and_loses_nothing_that_was_acknowledged() {
    let lab = cluster(&["node1"]);
    let (root, ann) = (lab.on("head"), lab.on("head").as_user("ann").with("PBS_CLIENTRETRY", "0"));
    root.ok("lanai backup /var/spool/copy.db; cp /var/spool/copy.db /tmp");
    root.ok(
        "mount -o remount,size=$(($(df --output=used /var/spool | tail -1) + 400))k /var/spool",
    );
    let has_stopped = || root.read("../logs/head").contains("cannot write the store");
    let acknowledged = submit_while(&ann, 200, || !has_stopped());
    assert_contains(&root.read("../logs/head"), &["make room and start again", "disk is full"]);

    wait_until("the server is gone", || {
        root.run("flock -n /var/spool/lanai/server.pid true").code == 0
    });
    root.run("cat /dev/zero >/var/spool/filler");
    root.run("lanai backup /var/spool/copy.db").refused(1, &["disk is full"]);
    root.ok("cmp /var/spool/copy.db /tmp/copy.db");

    root.ok("mount -o remount,size=64m /var/spool");
    lab.start_server();
    assert_each_ran_once(&ann, &acknowledged);
}

#[test]
#[ignore = "needs root"]
fn a_node_that_is_cut_off_finishes_its_job_and_gets_the_next_when_it_is_back() {
    let lab = cluster(&["node1", "node2"]);
    let ann = lab.on("head").as_user("ann");
    let submit = |node, script: &str| {
        ann.submit(&format!("-d . -l nodes={node}"), &format!("echo $PBS_JOBID >>runs; {script}"))
    };
    let first = submit("node1", AWAIT_GO);
    ann.wait_for_line("runs");
    lab.plug("node1", false);
    // So that calls fail as soon as nobody answers for the address.
    lab.on("head").ok("ip neigh flush dev eth0; touch go");
    let [second, third] = ["node1", "node2"].map(|node| submit(node, ""));
    ann.output(&third);
    eventually(|| match ann.job(&second)["comment"].as_str() {
        Some(comment) if comment.contains("node1 could not be reached") => Ok(()),
        other => Err(format!("for the reason in {other:?}")),
    });
    assert_eq!(ann.job(&first)["job_state"], "R");
    lab.plug("node1", true);
    assert_each_ran_once(&ann, &[first, second, third]);
}
