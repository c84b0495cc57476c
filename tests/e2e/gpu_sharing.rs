//! `conf/gpu-reservations` and `conf/gpu-fairness`.

use crate::support::{Sandbox, assert_contains};

fn site(name: &str) -> Sandbox {
    Sandbox::on(format!("{}/conf/{name}", env!("CARGO_MANIFEST_DIR")))
}

#[track_caller]
fn assert_waits(cluster: &Sandbox, id: &str, reason: &str) {
    assert_contains(&cluster.ok(&format!("checkjob {id}")), &[reason]);
}

#[test]
fn reserved_gpus_and_licences_wait_for_the_debug_queue() {
    let cluster = site("gpu-reservations");
    let all_else = cluster.submit("-l nodes=2:gpus=3,software=abaqus:8", "sleep 600");
    cluster.wait_for(&all_else, "R");
    assert_waits(&cluster, &cluster.submit("-l gpus=1", "true"), "reservation debug.0.0");
    let licensed = cluster.submit("-l software=abaqus", "true");
    assert_waits(&cluster, &licensed, "reservation licences.0.0");
    let options = "-q debug -l gpus=1,software=abaqus:2";
    assert_eq!(cluster.run_job(options, "echo $CUDA_VISIBLE_DEVICES"), "3\n");

    let task = "PROCS=2,GRES=gpu:1,abaqus:1";
    let created = cluster.ok(&format!("setres -n course -s +2:00:00 -r {task} TASKS==3"));
    assert_contains(&created, &["(3 tasks)\n", "\nfloating abaqus:3\n"]);
    for command in ["showres -v", "diagnose -r"] {
        let lines = ["    GRES: gpu:2\n", "    GRES: abaqus:2\n", "    GRES: abaqus:3 gpu:3\n"];
        assert_contains(&cluster.ok(command), &lines);
    }
}
