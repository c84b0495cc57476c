//! What the commands say of GPUs.

use insta::assert_snapshot;

use super::{ask, lines, parse, shown};
use crate::batch::maui::showgres::GresList;
use crate::batch::testing::Bench;
use crate::cli::showgres;
use crate::model::{GpuUse, NodeGres};
use crate::wire::{GresReport, Operator};

/// On g1 a job has all cores. On g2 job 1 runs, and job 2 waits for it. g3 is reserved, g4 down.
fn cluster() -> Bench {
    let mut bench = Bench::with_gres(
        "g[1-4] np=4\ncpu np=4",
        "NODECFG[GLOBAL] GRES=abaqus:10\nSRCFG[lab] PERIOD=INFINITY HOSTLIST=g3 USERLIST=bob",
        "NodeName=g[1-2] Name=gpu Type=a100 File=/dev/nvidia[0-2] Cores=0-3\n\
         NodeName=g[3-4] Name=gpu Type=k80 File=/dev/nvidia[0,2]",
    );
    bench.qmgr("set node g4 state = offline").unwrap();
    bench.mark("g1-gpu/2", Operator::Add, Some("fan")).unwrap();
    bench.submit("-l nodes=g1:ppn=4:gpus=1,walltime=3600");
    bench.submit("-l nodes=g2:gpus=2,walltime=600,software=abaqus");
    bench.submit("-l nodes=g2:gpus=3:a100,walltime=600");
    bench
}

fn showgres(bench: &Bench, line: &str) -> Result<String, String> {
    let args: showgres::Args = parse(line);
    ask(bench, "alice", args.question()).map(|list: GresList| args.render(&list))
}

#[test]
fn showgres_draws_every_device() {
    assert_snapshot!(showgres(&cluster(), "showgres --color=never").unwrap(), @r"
    NODE  STATE    IDLE CORES  GPUS
    g1    Busy            0/4  [0 a100 alice:0 ] [1 a100 stranded] [2 a100 withheld]
    g2    Running         3/4  [0 a100 alice:1 ] [1 a100 alice:1 ] [2 a100 reserved]
    g3    Idle            4/4  [0 k80 reserved ] [2 k80 reserved ]
    g4    Drained         4/4  [0 k80 down     ] [2 k80 down     ]

    10 GPUs: 0 free, 3 used, 3 reserved, 1 stranded, 1 withheld, 2 down
      6 a100: 0 free, 3 used, 1 reserved, 1 stranded, 1 withheld
      4 k80: 0 free, 0 used, 2 reserved, 0 stranded, 2 down

    g1-gpu/2  withheld (offline: fan); a100; near cores 0-3

    abaqus: 1 of 10 in use, floating
    ");
}

#[test]
fn showgres_narrows_explains_and_paints() {
    let bench = cluster();
    let text = showgres(&bench, "showgres -v --color=always g2 g3").unwrap();
    for part in
        ["(for job 2)", "(by reservation lab.0.0)", "\x1b[35m[2 k80 reserved ]\x1b[0m", "5 GPUs"]
    {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(showgres(&bench, "showgres -t k80").unwrap().contains("4 GPUs"));
    let refusal = showgres(&bench, "showgres -t t4").unwrap_err();
    assert_eq!(refusal, "no GPU has the type t4; the types are: a100, k80");
    assert_eq!(showgres(&Bench::new("n1", ""), "showgres").unwrap(), "no GPUs\n");
}

#[test]
fn the_reserved_cell_is_of_the_type_that_the_waiting_job_needs() {
    let gres_conf = "Name=gpu Type=a100 File=/dev/nvidia[0-1]\nName=gpu Type=k80 File=/dev/nvidia2";
    let mut bench = Bench::with_gres("n1 np=4", "", gres_conf);
    bench.submit("-l gres=gpu:a100:1,walltime=600");
    bench.submit("-l gres=gpu:a100:2,walltime=600");
    let text = showgres(&bench, "showgres --color=never").unwrap();
    assert!(text.contains("[0 a100 alice:0 ] [1 a100 reserved] [2 k80 free     ]"), "{text}");
}

#[test]
fn a_node_without_memory_strands_its_gpus() {
    let mut bench = Bench::new("n1 np=4 gpus=2", "");
    bench.submit("-l mem=32gb");
    assert_eq!(lines(&bench, "checknode n1", &["GPU 1"]), "GPU 1:      free");
    bench.submit("-l mem=32700mb");
    let stranded = "GPU 1:      stranded (jobs have taken its node's memory)";
    assert_eq!(lines(&bench, "checknode n1", &["GPU 1"]), stranded);
}

#[test]
fn checknode_shows_held_gpus_beside_their_use_and_what_is_amiss() {
    let mut bench = Bench::with_gres("n1 np=4 gpus=4", "", "Name=gpu File=/dev/nvidia[0,2]");
    bench.submit("-l nodes=1:gpus=2");
    let busy =
        GpuUse { percent: Some(87), memory: crate::model::Bytes::from_mb(91), processes: vec![7] };
    let report = GresReport {
        has: NodeGres::default(),
        faults: [(2, "it is lost".into())].into(),
        uses: [(0, busy), (2, GpuUse::default())].into(),
        problems: vec!["gres.conf:3: error: bad".into()],
    };
    bench.report_gres("n1", &report);
    assert_snapshot!(lines(&bench, "checknode n1", &["GPU", "ALERT"]), @r"
    GPU 0:      job 0 (alice); 87% busy, 91 MB in 1 process
    GPU 2:      job 0 (alice), then withheld (down: it is lost); no process uses it
    ALERT:  the nodes file has 4, gres.conf:1 has 2 (0,2); the smaller count holds: 2 gpu
    ALERT:  on the node, gres.conf:3: error: bad
    ");
}

#[test]
fn showq_counts_gpus_only_when_verbose() {
    let bench = cluster();
    assert!(!shown(&bench, "showq").contains("GPU"));
    let text = shown(&bench, "showq -v");
    for part in
        ["12:00:00  2 GPUs\n", "12:00:00  3 a100 GPUs  it ", "3 of    7 GPUs Active       (42.86%)"]
    {
        assert!(text.contains(part), "{part} in {text}");
    }
}
