//! Lanai's mom beside Torque's, and under Torque's commands.

use super::*;
use crate::interactive::use_a_shell;

/// Ends the stock moms of these nodes, and starts Lanai's on their files.
fn change_to_lanais_moms(lab: &Lab, nodes: &[&str]) {
    for node in nodes {
        let stop = "pid=$(cat /var/spool/torque/mom_priv/mom.lock); kill -9 $pid";
        lab.on(node).ok(&format!("{stop}; while [ -e /proc/$pid ]; do sleep 0.01; done"));
        lab.start(node, "lanai mom");
        let shown = || lab.on("head").ok(&format!("pbsnodes {node}"));
        wait_until("Lanai's mom reports", || shown().contains("lanai="));
    }
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn either_qsub_gets_a_shell_from_the_other_mom() {
    let stock_mom = cluster(&["node1"], SETS_SELECTOR);
    use_a_shell(&stock_mom.lab.on("head").as_user("ann"));
    let stock_qsub = cluster(&["node1"], SETS_SELECTOR);
    change_to_lanais_moms(&stock_qsub.lab, &["node1"]);
    use_a_shell(&stock_qsub.ann);
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn torques_pbsdsh_and_prologues_find_lanais_mom_as_they_found_its_own() {
    const NODES: [&str; 2] = ["node1", "node2"];
    const HOOK: &str = r#"#!/bin/sh
        echo ${0##*/} $# $2 $3 $4 $PBS_NODENUM $PBS_NP $PBS_MSHOST $PBS_RESOURCE_NODES
        [ $# = 8 ] && echo $6 $7 || echo $8 $9 ${10}"#;
    const SCRIPT: &str = r#"show='echo $(hostname) $PBS_NODENUM $PBS_VNODENUM $CUDA_VISIBLE_DEVICES $PWD'
        for options in '-n 3' '-h node2/1' '-c 1' '-n 9' '-h nowhere'; do
            $PBSDSH $options sh -c "$show; sleep 0.2; exit 2" 2>&1; echo $?
        done; exit 4"#;
    let Cluster { lab, ann, .. } = cluster(&NODES, SETS_SELECTOR);
    let install = r#"cd /var/spool/torque/mom_priv
        for name in prologue epilogue; do printenv HOOK >$name; chmod 755 $name; done"#;
    lab.on("node1").with("HOOK", HOOK).ok(install);
    let run = |pbsdsh: PathBuf| {
        let options = "-N same -A lab -v PBSDSH -l nodes=node1:ppn=2+node2:ppn=2:gpus=1";
        ann.wait_for(&ann.with("PBSDSH", pbsdsh).submit(options, SCRIPT), "C");
        // Lanai goes on to say where a host was looked for.
        ann.ok("sed 's/ among .*//' same.o*; rm same.o*")
    };
    let torques = Torque::V6_1.prefix().join("bin/pbsdsh");
    let expected = run(torques.clone());
    assert_contains(&expected, &["prologue 8 ann", "node2 1 3 0", "task 3 exit status 2", "lab 4"]);
    change_to_lanais_moms(&lab, &NODES);
    assert_eq!(run(torques), expected);
    assert_eq!(run(lab.folder().join("bin/pbsdsh")), expected);
}
