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
    let created = cluster.ok("setres -n solver -s +9:00:00 -r GRES=abaqus:4 GLOBAL");
    assert_contains(&created, &["created on 1 node (1 tasks)\nGLOBAL:1\nfloating abaqus:4\n"]);
}

#[test]
fn gpu_jobs_are_routed_limited_and_charged_by_their_total() {
    let cluster = site("gpu-fairness");
    assert_eq!(cluster.job(&cluster.submit("-l nodes=1:ppn=2", "true"))["queue"], "cpu");
    let too_many = cluster.qsub("-l nodes=2:ppn=2:gpus=3", "true");
    assert_contains(&too_many.stderr, &["6 gpu in all, and queue gpu takes at most 4"]);

    let within =
        ["-l nodes=2 -W x=GRES:gpu@2", "-l gpus=2"].map(|it| cluster.submit(it, "sleep 600"));
    for id in &within {
        assert_eq!(cluster.wait_for(id, "R")["queue"], "gpu");
    }
    assert_contains(&cluster.ok(&format!("checkjob {}", within[0])), &["PE:  34.00"]);
    let beyond = cluster.submit("-l gpus=1", "sleep 600");
    assert_waits(&cluster, &beyond, "has 6 gpu running, it needs 1 gpu, and the limit is 6 gpu");
    assert_contains(&cluster.ok("diagnose -u"), &["MAXGRES[gpu:CLASS]=4,6", "MAXIGRES[gpu]=8"]);
    cluster.ok(&format!("qdel {}", within[1]));
    cluster.wait_for(&beyond, "R");
}

#[test]
fn a_scavenger_gives_up_the_gpus_that_the_gpu_queue_needs() {
    let cluster = site("gpu-fairness");
    let scavenger = cluster.submit("-q scavenger -l nodes=gpu1:gpus=2", "sleep 600");
    cluster.wait_for(&scavenger, "R");
    let urgent = cluster.submit("-l nodes=gpu1:gpus=3", "sleep 600");
    cluster.wait_for(&urgent, "R");
    cluster.wait_for(&scavenger, "Q");
}
