//! GPUs that gres.conf describes, and taking one out of service.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

const SITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/conf/gpu-devices");
const SHOW: &str = "cat $PBS_GPUFILE; echo $CUDA_VISIBLE_DEVICES";

#[test]
fn the_example_site_hands_out_devices_by_number_and_type() {
    let cluster = Sandbox::on(SITE);
    let checked = cluster.ok(&format!("lanai check {SITE}"));
    assert_contains(
        &checked,
        &["GPU 2: a100, near cores 12-17, linked to 3", "0 errors, 0 warnings"],
    );
    assert_eq!(cluster.run_job("-W x=GRES:gpu:k80@2", SHOW), "old1-gpu0\nold1-gpu2\n0,2\n");
    assert_eq!(cluster.run_job("-l gres=gpu:3g.20gb", SHOW), "mig1-gpu1013\n1013\n");
    cluster.qsub("-l gres=gpu:h100", "true").refused(190, &["h100", "3g.20gb, a100, k80"]);
}

#[test]
fn one_gpu_goes_offline_and_back_while_the_other_works() {
    let cluster = Sandbox::on(SITE);
    cluster.ok("pbsnodes -o -N 'bad fan' old1-gpu/0");
    cluster.crash("server.pid");
    assert_eq!(cluster.run_job("-l gres=gpu:k80", SHOW), "old1-gpu2\n2\n");
    let listed = cluster.ok("pbsnodes -l -n old1");
    assert_eq!(listed, "old1-gpu/0           offline                    bad fan\n");
    let shown: Value = serde_json::from_str(&cluster.ok("showgres --json old1")).unwrap();
    assert_eq!([&shown["totals"]["free"], &shown["totals"]["withheld"]], [&json!(1); 2]);

    let both = cluster.submit("-l gres=gpu:k80:2", SHOW);
    assert_contains(&cluster.ok(&format!("checkjob {both}")), &["old1-gpu/0 (offline: bad fan)"]);
    cluster.ok("pbsnodes -c old1-gpu/0");
    assert_eq!(cluster.output(&both), "old1-gpu0\nold1-gpu2\n0,2\n");
}

#[test]
fn maui_s_commands_speak_of_gpus() {
    let cluster = Sandbox::on(SITE);
    cluster.ok("pbsnodes -o gpu1-gpu/3");
    cluster.wait_for(&cluster.submit("-l gres=gpu:k80,walltime=1:00:00", "sleep 600"), "R");
    let waiting = cluster.submit("-l gres=gpu:k80:2", "true");
    for (command, parts) in [
        ("showbf", ["10 GPUs available for ", "9 GPUs available with no timelimit"]),
        ("showbf -v", ["node old1 has 1 GPU available for ", "node gpu1 has 3 GPUs available"]),
        (
            &format!("showstart {waiting}"),
            ["It requires 2 k80 GPUs, and waits because", "in use by job"],
        ),
        ("showstats", ["Current Active/Total GPUs:             1/11 ", "Dedicated GPUHours:"]),
        ("showstats -u -v", ["GPUs GPUHours", "     1     0.00"]),
        (
            "diagnose -n",
            ["'gpu1' GPU 3 is withheld (offline)", "Total GPUs: 12  (9 free, 1 used, 1 reserved"],
        ),
        ("diagnose -f", ["GPU Charge:", "0 processors"]),
    ] {
        assert_contains(&cluster.ok(command), &parts);
    }
}

#[test]
fn a_faulty_gres_conf_takes_no_node_out_of_service() {
    let file = "NodeName=a1 Name=gpu File=/dev/dri/renderD[128-129] Cores=0-99\n\
                Name=gpu File=n2:/dev/nvidia0";
    let nodes = "a1 np=4\nn2 np=4 gpus=1";
    let cluster = Sandbox::with_files(&[("maui.cfg", ""), ("nodes", nodes), ("gres.conf", file)]);
    let log = cluster.ok("cat $LANAI_HOME/sandbox.log");
    assert_contains(&log, &["gres.conf:1: error: core 99", "gres.conf:2: error", "NodeName=n2"]);
    let amd = "echo $ROCR_VISIBLE_DEVICES ${CUDA_VISIBLE_DEVICES-unset}";
    assert_eq!(cluster.run_job("-l nodes=a1:gpus=2", amd), "0,1 unset\n");
    assert_eq!(cluster.run_job("-l nodes=n2:gpus=1", SHOW), "n2-gpu0\n0\n");
}
