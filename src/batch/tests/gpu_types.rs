//! Asking for a type of GPU.

use crate::batch::testing::Bench;

const GRES: &str = "NodeName=mix Name=gpu Type=v100 File=/dev/nvidia[0-1]
NodeName=mix Name=gpu Type=A100 File=/dev/nvidia[2,4]
NodeName=mig Name=gpu Type=1g.5gb MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[21-22]";

fn cluster() -> Bench {
    Bench::with_gres("mix np=8\nmig np=8", "NODECFG[mix] GRES=matlab:1", GRES)
}

#[test]
fn every_spelling_of_a_type_gets_its_devices() {
    for options in [
        "-W x=GRES:gpu:a100@2",
        "-W x=GRES:GPU:A100+2/node",
        "-W x=GRES:gpu@2:a100",
        "-W x=GRES:matlab,gpu:a100@2",
        "-l gres=gpu:a100:2",
        "-l gres=gpu:a100:2:matlab",
        "-l gres=gpu:a100:2:shared",
        "-l gres=gpu:shared:a100:2",
        "-l gres=gpus:2:a100",
        "-l gpus=2:a100",
        "-l nodes=1:gpus=2:a100",
        "-l nodes=1:a100:gpus=2:exclusive_process",
        "-l nodes=1:a100,gpus=2",
        "-l nodes=1:gpus=2 -W x=GRES:gpu:a100@2",
    ] {
        assert_eq!(cluster().gets(options), "mix:1 gpu 2,4", "{options}");
    }
    assert_eq!(cluster().gets("-l gres=gpu:1g.5gb"), "mig:1 gpu 1022");
}

#[test]
fn a_number_a_mode_and_a_resource_are_no_types() {
    for options in ["-l gres=gpu:3", "-l gres=gpu:shared:3", "-l gres=gpu:3:matlab"] {
        let mut bench = cluster();
        let job = bench.submit(options);
        assert_eq!(bench.job(job).request.options.gpu_type, None, "{options}");
        assert_eq!(bench.allocation(job).unwrap().hosts[0].gpus.count(), 3, "{options}");
    }
}

#[test]
fn a_type_that_cannot_be_meant_is_refused_with_the_way_out() {
    let two = "a job's GPUs are all of one type, but it names a100 and v100; keep one";
    for (options, refusal) in [
        ("-W x=GRES:gpu:a100@1,gpu:v100@1", two),
        ("-l gres=gpu:a100:v100", two),
        ("-l nodes=1:gpus=1:a100+1:gpus=1:v100", two),
        (
            "-l gres=gpu:h100:2",
            "h100 is neither a type of GPU nor a resource; the types are 1g.5gb, a100, v100, and \
             the resources are gpu, matlab",
        ),
        ("-l gres=a100:2", "a100 is a type of GPU; write gpu:a100@2"),
        ("-l gres=gpu:1:a100:2", "gres=gpu:1:a100:2 counts its GPUs twice; write gpu:a100@2"),
    ] {
        assert_eq!(cluster().refusal(options), refusal, "{options}");
    }
    let refusal = cluster().refusal("-W x=GRES:gpu:a100@3");
    assert!(refusal.ends_with("write gpu:a100@2/node"), "{refusal}");
}

#[test]
fn a_queue_s_default_type_goes_with_its_default_count() {
    let mut bench = cluster();
    bench.add_queue("fast", &["resources_default.gres = gpu:a100:1"]);
    assert_eq!(bench.gets("-q fast"), "mix:1 gpu 2");
    let own = bench.submit("-q fast -l gpus=1");
    assert_eq!(bench.job(own).request.options.gpu_type, None);
}

#[test]
fn a_feature_that_is_also_a_type_keeps_its_nodes() {
    let gets = |nodes| Bench::with_gres(nodes, "", GRES).gets("-l nodes=1:gpus=1:a100");
    assert_eq!(gets("mix np=8 a100\nmig"), "mix:1 gpu 2");
    assert_eq!(gets("mix np=8\nmig\nold gpus=1 a100"), "old:1 gpu 0");
}

#[test]
fn a_site_that_ignores_gpus_ignores_their_types() {
    let mut bench = Bench::new("n1", "GRESCFG[gpu] IGNORE=TRUE");
    assert_eq!(bench.gets("-l gres=gpu:k80:2"), "n1:1");
}
