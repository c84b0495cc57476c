//! `conf/gpu-affinity` and `conf/gpu-keep`.

use crate::support::{Sandbox, assert_contains};

#[test]
fn cores_are_dealt_over_the_gpus_of_each_host() {
    let cluster = Sandbox::on(concat!(env!("CARGO_MANIFEST_DIR"), "/conf/gpu-affinity"));
    for (options, slots) in [
        ("-l nodes=1:ppn=2:gpus=2", "n2/0,6"),
        ("-l nodes=2:ppn=2:gpus=2", "n2/0,6+n1/0,6"),
        ("-l nodes=2:ppn=6:gpus=2", "n2/0-2,6-8+n1/0-2,6-8"),
        ("-l procs=4 -W x=GRES:gpu@2/node", "n2/0-1,6-7"),
    ] {
        let id = cluster.submit(options, "echo $CUDA_VISIBLE_DEVICES");
        assert_eq!(cluster.output(&id), "0,1\n");
        assert_eq!(cluster.wait_for(&id, "C")["exec_host"], slots);
    }
}

#[test]
fn cpu_jobs_strand_no_gpu() {
    let cluster = Sandbox::on(concat!(env!("CARGO_MANIFEST_DIR"), "/conf/gpu-keep"));
    cluster.qsub("-l nodes=1:ppn=16", "true").refused(190, &["KEEPCORES", "can have 8 cores"]);
    cluster.qsub("-l mem=50gb", "true").refused(190, &["KEEPMEM", "can have 48gb"]);
    cluster.wait_for(&cluster.submit("-l procs=16", "sleep 600"), "R");
    let waiting = cluster.submit("", "true");
    assert_contains(&cluster.ok(&format!("checkjob {waiting}")), &["is kept for idle GPUs"]);

    assert_eq!(cluster.run_job("-l nodes=1:ppn=8,walltime=30:00", "echo lent"), "lent\n");
    for _ in 0..4 {
        cluster.wait_for(&cluster.submit("-l nodes=1:ppn=2:gpus=1", "sleep 600"), "R");
    }
    let whole = cluster.run_job("-l nodes=1:ppn=8:gpus=4", "echo $CUDA_VISIBLE_DEVICES");
    assert_eq!(whole, "0,1,2,3\n");
}
