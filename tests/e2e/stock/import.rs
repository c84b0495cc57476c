//! `lanai import` after a real pbs_server, whose jobs run on.

use super::{SETS_SELECTOR, SHOW_EACH_HOST, Torque, words};
use crate::support::{AWAIT_GO, Lab, QMGR, assert_contains, wait_until};

const MAKE_SERVER_HOME: &str = r#"set -e
rm ../site/nodes ../site/qmgr
cd /var/spool/torque
mkdir -p server_logs job_logs server_priv; cd server_priv
mkdir accounting acl_groups acl_hosts acl_svr acl_users arrays credentials jobs queues"#;

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn jobs_that_run_on_stock_moms_finish_after_an_import() {
    let (torque, nodes) = (Torque::V6_1, ["node1", "node2"]);
    let lab = Lab::new(&nodes, "");
    let root = torque.log_in(&lab);
    let ann = root.as_user("ann");
    root.ok(MAKE_SERVER_HOME);
    torque.start(&lab, "head", "pbs_server -f -t create");
    wait_until("pbs_server answers", || root.run("qstat -B").code == 0);
    root.with("QMGR", QMGR).ok(r#"echo "$QMGR" | qmgr && qmgr -c 'set server scheduling = true'"#);
    for node in nodes {
        root.ok(&format!("qmgr -c 'create node {node} np=4,gpus=2'"));
        torque.make_home(&lab, node, SETS_SELECTOR);
        torque.start(&lab, node, "pbs_mom");
    }
    lab.wait_for_nodes();

    let both = ann.submit("-l nodes=2:gpus=2", &format!("{AWAIT_GO}; {SHOW_EACH_HOST}"));
    let early = ann.submit("", "until [ -e early ]; do sleep 0.02; done; echo >ended; exit 7");
    let member = format!("echo $PBS_ARRAYID >>members; {AWAIT_GO}");
    let array = ann.submit("-t 1-3%1 -j oe", &member);
    let follower = ann.submit(&format!("-W depend=afterok:{both}"), "echo after");
    let last = ann.submit(&format!("-W 'depend=afterokarray:{array}'"), "cat members");
    let waiting =
        ann.with("A", "1,2").submit("-V -l nodes=1:gpus=1", "echo $A $CUDA_VISIBLE_DEVICES");
    let held = ann.submit("-h", "echo released");
    wait_until("the array's first member runs", || root.run("qrun '2[1]'").code == 0);
    root.ok(&format!("qrun {both} {early} && pbsnodes -N 'new fan' node2"));
    for job in [&both, &early, "'2[1]'"] {
        wait_until("it runs", || root.ok(&format!("qstat -f {job}")).contains("substate = 42"));
    }

    let import = "lanai import --site ../site";
    root.run(import).refused(1, &["pbs_server is running"]);
    root.run("qterm -t quick");
    ann.ok("touch early");
    ann.wait_for_line("ended");
    wait_until("pbs_server is gone", || !root.ok(&format!("{import} -n")).contains("is running"));
    let said = words(&root.ok(import));
    assert_contains(&said, &["Running jobs 3", "Arrays 1"]);
    assert!(!said.contains("job 0") && !said.contains("left out"), "{said}");

    lab.start_server();
    assert_eq!(ann.wait_for(&early, "C")["exit_status"], "7");
    assert_contains(&words(&ann.ok("pbsnodes node2")), &["note = new fan"]);
    let states =
        [&both, &follower, &last, &waiting, &held].map(|id| ann.job(id)["job_state"].clone());
    assert_eq!(states, ["R", "H", "H", "Q", "H"]);
    ann.ok(&format!("touch go; qrls {held}"));
    assert_eq!(ann.output(&both), "node1 [1,0]\nnode2 [1,0]\n");
    let outputs = [&follower, &last, &waiting, &held].map(|id| ann.output(id));
    assert_eq!(outputs, ["after\n", "1\n2\n3\n", "1,2 0\n", "released\n"]);
    assert_eq!(ann.submit("-h", "true"), "7.head");
}
