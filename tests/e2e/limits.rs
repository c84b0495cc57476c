//! Limits and QOS levels, as the commands show and change them.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

const CONFIG: &str = "CLASSCFG[batch] MAXJOB=1 MAXPROCPERUSER=4 QLIST=free
QOSCFG[free] QFLAGS=IGNJOBPERUSER
QOSCFG[closed] PRIORITY=7";

#[test]
fn a_blocked_job_is_explained_and_setqos_frees_it() {
    let cluster = Sandbox::start(CONFIG, "n1 np=4");
    cluster.wait_for(&cluster.submit("", "sleep 600"), "R");
    let id = cluster.submit("", "sleep 600");
    assert_contains(
        &cluster.ok("diagnose -q -l hard -v"),
        &[
            "violates active HARD MAXJOB limit of 1 for class batch  (R: 1, U: 1)\n",
            "waits because class batch has 1 job running, and the limit is 1 job (MAXJOB, ",
        ],
    );
    assert!(!cluster.ok("diagnose -q -l off").contains("violates"));
    let blocked: Value = serde_json::from_str(&cluster.ok("diagnose -q --json")).unwrap();
    assert_eq!(blocked[0]["reason"]["holder"], json!({"kind": "class", "name": "batch"}));
    assert_contains(&cluster.ok("diagnose -c"), &["0.00  MAXJOB=1:1\n  MAXPROCPERUSER=4,4\n"]);
    assert_contains(&cluster.ok("diagnose -Q free"), &[" OMAXJOB=-1\n  Classes:  batch\n"]);

    cluster.run("diagnose -u nobody-here").refused(1, &["cannot locate user"]);
    cluster.run(&format!("setqos nosuch {id}")).refused(1, &["invalid QOS specified"]);
    cluster.run(&format!("setqos closed {id}")).refused(1, &["(QOSList: DEFAULT:free)"]);
    assert_eq!(cluster.ok(&format!("setqos free {id}")), "\njob QOS adjusted\n");
    cluster.wait_for(&id, "R");
}
