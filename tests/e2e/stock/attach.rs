//! `lanai attach` as the scheduler of Torque's own pbs_server, of any release.

use std::env;
use std::path::PathBuf;

use crate::support::{AWAIT_GO, Lab, Shell, assert_contains, eventually, wait_until};

const MAKE_HOME: &str = r#"set -e
umask 022; mkdir /var/spool/torque; cd /var/spool/torque
mkdir -p aux mom_logs mom_priv/jobs server_logs job_logs server_priv
mkdir -m 1777 spool undelivered checkpoint
echo head >server_name; echo PATH=/bin:/usr/bin >pbs_environment
printf '$pbsserver head\n$usecp *:/tmp /tmp\n$source_login_batch false\n' >mom_priv/config
echo '$status_update_time 3' >>mom_priv/config
[ ! -e "$TORQUE/sbin/trqauthd" ] || echo '$cuda_visible_devices true' >>mom_priv/config
cd server_priv
mkdir jobs queues arrays accounting credentials hostlist disallowed_types
mkdir acl_svr acl_hosts acl_users acl_groups"#;

const SET_UP: &str = "create queue batch queue_type = execution,enabled = true,started = true
set server default_queue = batch,scheduling = true,keep_completed = 600,query_other_jobs = true";

const ONE_GPU: &str = "-W x=GRES:gpu@1";

struct Cluster {
    lab: Lab,
    root: Shell,
    ann: Shell,
}

/// `gpus` is what the server is told of each node's two.
fn cluster(nodes: &[&str], gpus: &str) -> Cluster {
    let torque = PathBuf::from(env::var_os("LANAI_TORQUE").expect("set LANAI_TORQUE"));
    let lab = Lab::new(nodes, "");
    let on = |host| {
        let shell =
            lab.on(host).with("TORQUE", &torque).with("LD_LIBRARY_PATH", torque.join("lib"));
        shell.with_commands(&torque.join("bin")).with_commands(&torque.join("sbin"))
    };
    let root = on("head").with("MAUIHOMEDIR", lab.folder().join("site"));
    root.ok(MAKE_HOME);
    root.ok("echo 'NODECFG[DEFAULT] GRES=gpu:2\nRMPOLLINTERVAL 2' >>../site/maui.cfg");
    root.ok(
        "(! command -v trqauthd || trqauthd; echo y | pbs_server -t create) >../logs/head 2>&1",
    );
    wait_until("the server answers", || root.run("qstat -B").code == 0);
    root.with("SET_UP", SET_UP).ok("echo \"$SET_UP\" | qmgr");
    for node in nodes {
        root.ok(&format!("qmgr -c 'create node {node} np=4{gpus}'"));
    }
    // A mom takes calls only from the nodes that there were when it started.
    for node in nodes {
        on(node).ok(&format!("{MAKE_HOME}; pbs_mom >/dev/null 2>&1"));
    }
    wait_until("the nodes are up", || root.ok("pbsnodes -l").is_empty());
    Cluster { lab, ann: root.as_user("ann"), root }
}

impl Cluster {
    fn attribute(&self, job: &str, name: &str) -> String {
        self.root.ok(&format!("qstat -f -1 {job} | sed -n 's/^ *{name} = //p'")).trim().into()
    }

    fn wait_for(&self, job: &str, name: &str, part: &str) {
        eventually(|| match self.attribute(job, name) {
            value if value.contains(part) => Ok(()),
            value => Err(format!("for `{part}` in the {name} of {job}, which is `{value}`")),
        });
    }

    /// The job notes what it sees in a file of its name, and runs until it is told to end.
    fn submit(&self, name: &str, options: &str) -> String {
        let script = format!("echo \"[$CUDA_VISIBLE_DEVICES] $CUDA\" >>{name}; {AWAIT_GO}");
        self.ann.submit(&format!("-N {name} {options}"), &script)
    }
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn each_job_sees_its_own_gpus_whoever_numbers_them() {
    for gpus in [",gpus=2", ""] {
        let cluster = cluster(&["node1", "node10"], gpus);
        let Cluster { root, ann, .. } = &cluster;
        root.run("showq").refused(1, &["only a stock pbs_server"]);
        root.ok("maui");
        let on_node1 = format!("-l nodes=node1 {ONE_GPU}");
        let first = cluster.submit("a", &format!("{on_node1} -v CUDA=/opt,CUDA_VISIBLE_DEVICES=1"));
        assert_eq!(ann.wait_for_line("a"), "[0] /opt");
        let assigned = if gpus.is_empty() { "" } else { "node1-gpu/0" };
        assert_eq!(cluster.attribute(&first, "exec_gpus"), assigned);
        cluster.submit("b", &format!("-l nodes=node1+node10 {ONE_GPU}"));
        assert_eq!(ann.wait_for_line("b"), "[1] ");

        let forced = cluster.submit("c", &format!("-h {ONE_GPU}"));
        root.ok(&format!("qrun -H node10 {forced}"));
        let last = cluster.submit("d", ONE_GPU);
        cluster.wait_for(&last, "comment", "Not Running: it needs 1 gpu");
        root.ok(&format!("canceljob {first}"));
        assert_eq!(ann.wait_for_line("d"), "[0] ");
        assert_eq!(cluster.attribute(&last, "comment"), "");
    }
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn a_scheduler_that_is_not_root_outlasts_a_bad_node_and_its_server() {
    let cluster = cluster(&["node1", "node2"], "");
    let Cluster { lab, root, ann } = &cluster;
    let prologue = "/var/spool/torque/mom_priv/prologue";
    lab.on("node2")
        .ok(&format!("printf '#!/bin/sh\\nexit 2\\n' >{prologue}; chmod 500 {prologue}"));
    root.ok("qmgr -c 'set server managers += ben@head' && chown ben ../site");
    root.as_user("ben").ok("maui");
    let first = cluster.submit("a", "");
    cluster.wait_for(&first, "exec_host", "node1");
    let log = root.ok("cat ../site/lanai-attach/stderr.log");
    assert_contains(&log, &["node 'node2' is left alone", "came back"]);

    root.run("qterm -t quick");
    wait_until("the server has gone", || root.run("pgrep -x pbs_server").code != 0);
    root.ok("pbs_server >>../logs/head 2>&1");
    wait_until("the server answers", || root.run("qstat -B").code == 0);
    let second = cluster.submit("b", "-l nodes=node1");
    ann.wait_for_line("b");
    ann.ok("touch go");
    cluster.wait_for(&second, "job_state", "C");
    assert_eq!(ann.ok("cat a b"), "[] \n[] \n");
}
