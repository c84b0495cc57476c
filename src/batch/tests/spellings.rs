//! The ways to write a generic resource, alone, together and as a queue's default.

use crate::batch::testing::Bench;

fn bench() -> Bench {
    Bench::new("n1 np=8 gpus=4\nn2 np=8 gpus=4", "NODECFG[GLOBAL] GRES=matlab:4,abaqus:9")
}

#[test]
fn every_spelling_of_two_gpus() {
    let spellings = [
        "-W x=GRES:gpu@2",
        "-W x=GRES:gpu:2",
        "-W x=GRES:gpu+2",
        "-W x=gres=GPUS@2",
        "-W x=\"GRES:ngpus@2\"",
        "-W x=”GRES:ngpus@2”",
        "-W x=\\\"GRES:gpu@2\\\"",
        "-W x='GRES':'gpu@2'",
        "-W x=GRES:gpu@2/NODE",
        "-W x=NACCESSPOLICY:SHARED;GRES:gpu@2",
        "-l gres=gpu:2",
        "-l gres=gpus:2:shared",
        "-l gpus=2",
        "-l gpus=2:exclusive_process",
        "-l ngpus=2",
        "-l nodes=1:gpus=2",
        "-l nodes=1:GPU=2",
        "-l nodes=1:ppn=1:gpus=2:exclusive_process",
        "-l select=1:ncpus=1:ngpus=2",
    ];
    for options in spellings {
        assert_eq!(bench().gets(options), "n2:1 gpu 0,1", "{options}");
    }
}

#[test]
fn no_count_means_one_and_0_means_none() {
    for options in ["-W x=GRES:gpu", "-l gres=gpu", "-l nodes=1:gpus", "-l gres=gpu:shared"] {
        assert_eq!(bench().gets(options), "n2:1 gpu 0", "{options}");
    }
    for options in ["-W x=GRES:gpu@0", "-l gpus=0", "-l nodes=1:gpus=0", "-l gres=tape:0"] {
        assert_eq!(bench().gets(options), "n2:1", "{options}");
    }
}

#[test]
fn three_signs_separate_resources() {
    for list in ["matlab+2%abaqus+5%gpu", "matlab@2,abaqus@5,gpu", "gpu:matlab:2:abaqus:5"] {
        let mut bench = bench();
        let job = bench.submit(&format!("-W x=GRES:{list}"));
        assert_eq!(bench.holding(job), "n2:1 gpu 0");
        let expected = [("matlab".into(), 2), ("abaqus".into(), 5)].into();
        assert_eq!(bench.allocation(job).unwrap().floating, expected);
    }
}

#[test]
fn a_job_has_the_first_mode_that_it_names() {
    use crate::model::GpuMode::{ExclusiveProcess, Shared};
    for (options, mode, ignored) in [
        ("-l nodes=1:gpus=1", None, ""),
        ("-l nodes=1:gpus=1:default,gres=gpu:1:shared", Some(Shared), ""),
        ("-l gpus=1:exclusive_thread", Some(ExclusiveProcess), ""),
        ("-l nodes=1:gpus=1:exclusive+1:gpus=1:shared", Some(ExclusiveProcess), "GPU mode shared"),
        ("-l nodes=1:gpus=1:reseterr", None, "GPU mode reseterr"),
    ] {
        let mut bench = bench();
        let id = bench.submit(options);
        let job = bench.job(id);
        let found = (job.request.options.gpu_mode, job.description.ignored.join(", "));
        assert_eq!(found, (mode, ignored.into()), "{options}");
    }
}

#[test]
fn spellings_that_agree_are_one_request() {
    let cases = [
        ("-l gpus=2 -W x=GRES:gpu@2", "n2:1 gpu 0,1"),
        ("-l nodes=1:ppn=2,gpus=1 -W x=GRES:gpu@1", "n2:2 gpu 0,1"),
        ("-l nodes=1:ppn=2:gpus=1 -W x=GRES:gpu@1", "n2:2 gpu 0"),
        ("-l nodes=1:ppn=2:gpus=2 -W x=GRES:gpu@1", "n2:2 gpu 0,1"),
        ("-l nodes=1:ppn=2,gpus=1 -W x=GRES:gpu@1/node", "n2:2 gpu 0"),
        ("-l nodes=2:gpus=1 -W x=GRES:gpu@2/job", "n1:1 gpu 0 + n2:1 gpu 0"),
        ("-l procs=2,gres=gpu:1/task -W x=GRES:gpu@2/job", "n2:2 gpu 0,1"),
    ];
    for (options, expected) in cases {
        assert_eq!(bench().gets(options), expected, "{options}");
    }
}

#[test]
fn spellings_that_disagree_are_refused() {
    let cases = [
        ("-l gpus=1 -W x=GRES:gpu@2", "gpus=1 and x=GRES:gpu@2 ask for different numbers of gpu"),
        ("-l gpus=0 -W x=GRES:gpu", "gpus=0 and x=GRES:gpu ask for different numbers of gpu"),
        ("-l nodes=1:gpus=1,gpus=2", ":gpus=1 and gpus=2 ask for different numbers of gpu"),
        ("-l gres=gpu:1,gpus:2", "gres=gpu:1,gpus:2 gives two different numbers of gpu"),
        (
            "-l nodes=1:gpus=1:ngpus=2",
            "\"1:gpus=1:ngpus=2\": a part gives two figures for its GPUs",
        ),
        (
            "-l software=matlab,gres=matlab:2",
            "gres=matlab:2 and software=matlab ask for different numbers of matlab",
        ),
    ];
    for (options, expected) in cases {
        assert_eq!(bench().refusal(options), format!("{expected}; keep one of them"));
    }
}

#[test]
fn a_disagreement_names_the_scope_that_the_site_chose() {
    let mut bench = Bench::new("n1 np=8 gpus=4", "GRESCFG[gpu] SCOPE=TASK");
    assert_eq!(
        bench.refusal("-l nodes=1:ppn=4:gpus=1 -W x=GRES:gpu@1"),
        ":gpus=1 and x=GRES:gpu@1 (per task, by maui.cfg:1) ask for different numbers of gpu; \
         keep one of them"
    );
}

#[test]
fn a_malformed_request_is_shown_how_to_write_it() {
    let like = "write it like gpu@2 or gpu@2/node,matlab";
    let cases = [
        ("-l gpus=two", "\"two\": expected a count, as in gpus=2 or gpus=2/node".into()),
        ("-W x=GRES:gpu=2", format!("\"GRES:gpu=2\": \"=2\" cannot be read; {like}")),
        (
            "-l gres=gpu/core",
            format!("\"gpu/core\": expected task, node or job at \"core\"; {like}"),
        ),
        ("-l matlab=1", "if it is a generic resource, write gres=matlab:COUNT".into()),
        ("-l gpu=1", "did you mean gpus?".into()),
    ];
    for (options, expected) in cases {
        assert_eq!(bench().refusal(options), expected);
    }
}

fn with_default(default: &str) -> Bench {
    let mut bench = bench();
    bench.qmgr(&format!("set queue batch resources_default.{default}")).unwrap();
    bench
}

#[test]
fn a_queues_default_gives_way_to_every_spelling() {
    for default in ["gres = gpu:1", "gpus = 1", "nodes = 1:gpus=1"] {
        let gets = |options| with_default(default).gets(options);
        assert_eq!(gets(""), "n2:1 gpu 0");
        for options in ["-l gpus=2", "-l gres=gpu:2", "-W x=GRES:gpu@2", "-l nodes=1:gpus=2"] {
            assert_eq!(gets(options), "n2:1 gpu 0,1", "{default} and {options}");
        }
        assert_eq!(gets("-l ncpus=8,gpus=0"), "n2:8", "{default}");
    }
}

#[test]
fn a_queues_default_applies_per_resource() {
    let mut bench = with_default("gres = gpu:1");
    let job = bench.submit("-l gres=matlab");
    assert_eq!(bench.holding(job), "n2:1 gpu 0");
    assert_eq!(bench.allocation(job).unwrap().floating[&"matlab".into()], 1);
}

#[test]
fn the_queues_default_beats_the_servers_in_another_spelling() {
    let mut bench = with_default("gres = gpu:1");
    bench.qmgr("set server resources_default.gpus = 3").unwrap();
    assert_eq!(bench.gets(""), "n2:1 gpu 0");
}
