//! Which GPUs a job gets, and what it sees of them.

use crate::support::{GPU_CLUSTER, Sandbox, assert_contains};

const SHOW_SELECTOR: &str = r#"echo "[${CUDA_VISIBLE_DEVICES-unset}]""#;

#[test]
fn a_gpu_job_runs_on_the_node_that_has_gpus_and_sees_its_numbers() {
    let cluster = Sandbox::start("NODECFG[g1] GRES=gpu:2", "c1 np=8\ng1 np=8\nc2 np=8");
    let id = cluster.submit("-W x=GRES:gpu@2", "cat $PBS_NODEFILE $PBS_GPUFILE; env");
    let output = cluster.output(&id);
    assert!(output.starts_with("g1\ng1-gpu0\ng1-gpu1\n"), "{output}");
    assert_contains(&output, &["\nCUDA_VISIBLE_DEVICES=0,1\n", "\nCUDA_DEVICE_ORDER=PCI_BUS_ID\n"]);
    let job = cluster.job(&id);
    assert_eq!([&job["exec_host"], &job["exec_gpus"]], ["g1/0", "g1-gpu/0+g1-gpu/1"]);
}

#[test]
fn a_job_on_two_nodes_holds_its_share_of_each() {
    let cluster = Sandbox::start("", "g1 np=4 gpus=2\ng2 np=4 gpus=2");
    let first = cluster.submit("-l nodes=g1:gpus=1", "sleep 600");
    cluster.wait_for(&first, "R");
    let script = format!("cat $PBS_NODEFILE $PBS_GPUFILE; {SHOW_SELECTOR}");
    let output = cluster.run_job("-l nodes=g1:ppn=2:gpus=1+g2:gpus=1", &script);
    assert_eq!(output, "g1\ng1\ng2\ng1-gpu1\ng2-gpu0\n[1]\n");
}

#[test]
fn the_user_cannot_choose_the_visible_devices() {
    let cluster = Sandbox::start("", "c1 np=4\ng1 np=4 gpus=2");
    let user = cluster.with("CUDA_VISIBLE_DEVICES", "0,1,7");
    for (options, seen) in [
        ("-V -W x=GRES:gpu@1", "[0]\n"),
        ("-v CUDA_VISIBLE_DEVICES=1 -W x=GRES:gpu@1", "[0]\n"),
        ("-V -l nodes=g1", "[]\n"),
        ("-l nodes=g1", "[]\n"),
        ("-l nodes=c1", "[unset]\n"),
    ] {
        assert_eq!(user.run_job(options, SHOW_SELECTOR), seen, "{options}");
    }
}

#[test]
fn many_jobs_never_share_a_device() {
    let cluster = Sandbox::start("GRESCFG[gpu] SCOPE=NODE", "g1 np=8 gpus=3\ng2 np=8 gpus=2");
    // mkdir fails if another job holds the lock.
    let script = "set -e; mkdir $(cat $PBS_GPUFILE); sleep 0.05; rmdir $(cat $PBS_GPUFILE)
                  sort -u $PBS_GPUFILE | wc -l";
    let shapes = [(1, 1), (1, 2), (2, 1), (1, 3), (1, 1), (2, 2)].into_iter().cycle().take(30);
    let submit = |(nodes, gpus): (u32, u32)| {
        let options = format!("-h -d . -l nodes={nodes} -W x=GRES:gpu@{gpus}");
        (cluster.submit(&options, script), format!("{}\n", nodes * gpus))
    };
    let (ids, counts): (Vec<_>, Vec<_>) = shapes.map(submit).unzip();
    cluster.ok(&format!("qrls {}", ids.join(" ")));
    assert_eq!(ids.iter().map(|id| cluster.output(id)).collect::<Vec<_>>(), counts);
}

#[test]
fn a_request_that_could_never_run_is_refused_with_the_reason() {
    let cluster = Sandbox::start("GRESCFG[gpu] SCOPE=TASK", "g1 np=8 gpus=2\ng2 np=8 gpus=2");
    cluster.qsub("-W x=GRES:gpu@3", "true").refused(190, &["3 gpu", "has 2"]);
    cluster.qsub("-l nodes=2:ppn=8 -W x=GRES:gpu@1", "true").refused(190, &["8 gpu", "gpu@2/node"]);
    cluster.qsub("-W x=GRES:tape", "true").refused(190, &["tape", "gpu"]);
    assert_eq!(cluster.ok("qstat"), "");
}

#[test]
fn the_example_sites_gpu_queue_gives_one_gpu_by_default() {
    let cluster = Sandbox::on(GPU_CLUSTER);
    assert_eq!(cluster.run_job("-q gpu", SHOW_SELECTOR), "[0]\n");
    assert_eq!(cluster.run_job("-q gpu -W x=GRES:gpu@2", SHOW_SELECTOR), "[0,1]\n");
}

#[test]
fn the_example_site_keeps_a_core_for_the_gpu_queue_and_short_jobs() {
    let cluster = Sandbox::on(GPU_CLUSTER);
    cluster.wait_for(&cluster.submit("-l nodes=gpu1:ppn=7", "sleep 600"), "R");
    let long = cluster.submit("-l nodes=gpu1", "sleep 600");
    assert_eq!(cluster.run_job("-l nodes=gpu1,walltime=10:00", SHOW_SELECTOR), "[]\n");
    assert_eq!(cluster.run_job("-l nodes=gpu1 -q gpu", SHOW_SELECTOR), "[0]\n");
    assert_eq!(cluster.job(&long)["job_state"], "Q");
}
