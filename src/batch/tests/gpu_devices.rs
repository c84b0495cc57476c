//! Which GPUs a node has, by gres.conf and by its mom, and which of them are withheld.

use itertools::Itertools;

use crate::batch::testing::{Bench, declared, declared_with_gres};
use crate::model::{ConfigLine, Gpu, GpuUse, NodeGres};
use crate::syntax::{Source, gres_conf, maui_cfg, nodes};
use crate::wire::{GresReport, Operator};

/// Number, type, near cores and links of each GPU.
fn gpus(bench: &Bench, node: &str) -> String {
    let inventory = &bench.view().inventory;
    let index = inventory.find(&node.into()).unwrap();
    let gpus = &inventory.host(index).gpus;
    assert_eq!(inventory.gpus(index), gpus.len() as u64);
    let row = |Gpu { number, kind, near_cores, linked }: &Gpu| {
        let row = format!("{number}|{}|{near_cores}|{linked}", kind.iter().join(""));
        row.trim_end_matches('|').to_owned()
    };
    gpus.iter().map(row).join(" ")
}

fn disagreements(bench: &Bench) -> String {
    bench.view().inventory.hosts().flat_map(|(_, host)| &host.disagreements).join("\n")
}

fn withheld(bench: &Bench) -> String {
    let withheld = bench.view().node(&"n1".into()).unwrap().withheld_gpus();
    withheld.iter().map(|(number, why)| format!("{number} {why}")).join("; ")
}

fn detected(numbers: &[u32]) -> GresReport {
    let near = Gpu { kind: Some("a100".into()), near_cores: (4..16).collect(), ..Gpu::numbered(0) };
    let gpus = numbers.iter().map(|&number| Gpu { number, ..near.clone() }).collect();
    GresReport { has: NodeGres { gpus, ..<_>::default() }, ..<_>::default() }
}

fn problems(nodes: &str, maui_cfg: &str, gres: &str) -> Vec<String> {
    let mut problems = Vec::new();
    let nodes = nodes::parse(&Source::new("nodes", nodes), &mut problems);
    let lines = maui_cfg::parse(&Source::new("maui.cfg", maui_cfg), &mut problems).lines;
    let gres = gres_conf::parse(&Source::new("gres.conf", gres), &mut problems);
    problems.extend(crate::policy::read_site(&lines, gres, Some(&nodes)).problems);
    problems
        .iter()
        .map(|it| format!("{}: {}: {}", it.span.line(), it.severity, it.message))
        .collect()
}

#[test]
fn gres_conf_gives_numbers_types_cores_and_links() {
    let bench = Bench::with_gres(
        "n[1-3] np=8\ncpu np=8",
        "",
        "NodeName=n[1-2] Name=gpu Type=A100 File=/dev/nvidia2 Cores=4-7 Links=2,-1\n\
         NodeName=n[1-2] Name=gpu Type=a100 File=/dev/nvidia0 Cores=0-3 Links=-1,2\n\
         NodeName=n3 Name=gpu Type=k80 Count=2\nNodeName=n3 Name=gpu Type=t4",
    );
    assert_eq!(gpus(&bench, "n2"), "0|a100|0-3|2 2|a100|4-7|0");
    assert_eq!(gpus(&bench, "n3"), "0|k80 1|k80 2|t4");
    assert_eq!(gpus(&bench, "cpu"), "");
}

#[test]
fn lines_without_a_node_hold_for_the_nodes_that_count_gpus_or_else_for_all() {
    let file = "Name=gpu File=/dev/nvidia[0,2]";
    let both = |nodes, maui_cfg| {
        let bench = Bench::with_gres(nodes, maui_cfg, file);
        [gpus(&bench, "n1"), gpus(&bench, "n2")]
    };
    assert_eq!(both("n1 gpus=2\nn2", ""), ["0 2", ""]);
    assert_eq!(both("n1\nn2", "NODECFG[n2] GRES=gpu:2"), ["", "0 2"]);
    assert_eq!(both("n1\nn2", ""), ["0 2", "0 2"]);
}

#[test]
fn the_smaller_count_holds_and_the_lowest_numbers_stay() {
    let file = "NodeName=n1 Name=gpu File=/dev/nvidia[5,1,3]";
    let bench = Bench::with_gres("n1 gpus=4", "NODECFG[n1] GRES=gpu:2", file);
    assert_eq!(gpus(&bench, "n1"), "1 3");
    let told = "the nodes file has 4, maui.cfg:1 has 2, gres.conf:1 has 3 (1,3,5); the smaller \
                count holds: 2 gpu";
    assert_eq!(disagreements(&bench), told);
    let warning = format!("gres.conf:1: warning: the sources disagree about n1: {told}");
    assert!(problems("n1 gpus=4", "NODECFG[n1] GRES=gpu:2", file).contains(&warning));
}

#[test]
fn other_resources_are_counted() {
    let file = "Name=scratch Count=1K\nNodeName=n1 Name=scratch Count=1\nName=matlab Count=4";
    let mut bench = Bench::with_gres("n1 np=8", "NODECFG[n1] GRES=matlab:1", file);
    assert_eq!(bench.gets("-l gres=scratch:1025%matlab"), "n1:1");
    assert_eq!(bench.gets("-l gres=matlab"), "waits");
}

#[test]
fn a_contradiction_names_its_line_once() {
    let file = "NodeName=n[1-2] Name=gpu File=/dev/nvidia[0-1] Cores=0-8 Type=matlab\n\
                NodeName=n[1-3] Name=gpu File=/dev/nvidia[1-2]\nNodeName=n1 Name=gpu Count=2";
    let expected = [
        "gres.conf:1: error: core 8 is beyond n1, which has 0-7",
        "gres.conf:1: error: matlab is the name of a resource, so it is no type",
        "gres.conf:2: error: /dev/nvidia1 is the GPU of gres.conf:1 again",
        "gres.conf:2: warning: NodeName names n3, which the nodes file lacks",
        "gres.conf:3: error: this line has no File, but others for the node's GPUs do",
    ];
    let found = problems("n[1-2] np=8", "NODECFG[GLOBAL] GRES=matlab:1", file);
    assert_eq!(found.into_iter().sorted().collect_vec(), expected);
}

#[test]
fn a_reload_brings_a_new_gres_conf_and_changeparam_keeps_it() {
    let mut bench = Bench::new("n1 np=8", "");
    let files = declared_with_gres("n1 np=8", "", "Name=gpu File=/dev/nvidia3");
    bench.batch.reload(files, bench.now).unwrap();
    bench.batch.amend("BACKFILLPOLICY NONE").unwrap();
    assert_eq!(gpus(&bench, "n1"), "3");
}

#[test]
fn what_a_mom_detects_is_remembered_while_it_is_down() {
    let mut bench = Bench::new("n1 np=8", "");
    bench.report_gres("n1", &detected(&[0, 2]));
    let stored = serde_json::to_string(bench.view().node(&"n1".into()).unwrap()).unwrap();
    let mut cluster = bench.view().cluster.clone();
    cluster.nodes = [serde_json::from_str(&stored).unwrap()].into_iter().collect();
    let stored = crate::batch::Stored { cluster, applied: None };
    let mut bench = Bench::resume(stored, declared("n1 np=8", ""), bench.now);
    assert_eq!(gpus(&bench, "n1"), "0|a100|4-7 2|a100|4-7");
    assert_eq!(bench.gets("-l nodes=1:gpus=2"), "waits");
}

#[test]
fn the_central_file_and_the_mom_complete_each_other() {
    let with = |file, seen: &GresReport| {
        let mut bench = Bench::with_gres("n1 np=8", "", file);
        bench.report_gres("n1", seen);
        (gpus(&bench, "n1"), disagreements(&bench))
    };
    let seen = detected(&[0, 2]);
    assert_eq!(with("Name=gpu Type=big Count=2", &seen), ("0|big|4-7 2|big|4-7".into(), "".into()));
    assert_eq!(with("AutoDetect=off\nName=gpu File=/dev/nvidia1", &seen), ("1".into(), "".into()));
    let (gpus, told) = with("Name=gpu File=/dev/nvidia[0-1] Cores=0", &seen);
    assert_eq!(gpus, "0|a100|0");
    assert_eq!(
        told,
        "gres.conf:1 has 2 (0-1), the mom detects 2 (0,2); only the devices in both lists count: 1 gpu"
    );
    let mut own = seen.clone();
    own.has.declared_at = Some(ConfigLine { file: "gres.conf".into(), line: 1 });
    assert_eq!(with("AutoDetect=off", &own).0, "0|a100|4-7 2|a100|4-7");
}

#[test]
fn a_gpu_that_vanishes_is_withheld_until_it_returns_or_is_given_up() {
    let mut bench = Bench::new("n1 np=8", "");
    bench.report_gres("n1", &detected(&[0, 1, 2]));
    for _ in 0..2 {
        bench.report_gres("n1", &detected(&[0]));
        assert_eq!(withheld(&bench).matches("down: the node no longer has it").count(), 2);
    }
    bench.mark("n1-gpu/2", Operator::Subtract, None).unwrap();
    bench.report_gres("n1", &detected(&[0, 1]));
    assert_eq!((gpus(&bench, "n1"), withheld(&bench)), ("0|a100|4-7 1|a100|4-7".into(), "".into()));
    bench.report_gres("n1", &detected(&[0, 1022]));
    assert_eq!(withheld(&bench), "", "a card was divided on purpose");
}

#[test]
fn a_fault_and_a_stranger_s_process_withhold_a_gpu() {
    let mut bench = Bench::new("n1 np=8", "");
    let mut seen = detected(&[0, 1, 2]);
    bench.report_gres("n1", &seen);
    assert_eq!(bench.gets("-l nodes=1:gpus=1"), "n1:1 gpu 0");
    seen.faults.insert(2, "it is lost".into());
    seen.uses =
        [0, 1].map(|gpu| (gpu, GpuUse { processes: vec![70 + gpu], ..<_>::default() })).into();
    bench.report_gres("n1", &seen);
    assert_eq!(withheld(&bench), "1 busy: in use outside any job, by pid 71; 2 down: it is lost");
    bench.report_gres("n1", &detected(&[0, 1, 2]));
    assert_eq!(withheld(&bench), "");
}

#[test]
fn a_withheld_gpu_is_named_beside_the_jobs_or_reservations_in_the_way() {
    let reservation = "SRCFG[x] PERIOD=INFINITY TASKCOUNT=1 RESOURCES=GRES=gpu:1 USERLIST=bob";
    for (maui_cfg, cause) in [("", "in use by job 0"), (reservation, "reservation x.0.0")] {
        let mut bench = Bench::new("n1 np=8 gpus=2", maui_cfg);
        bench.mark("n1-gpu/1", Operator::Add, Some("fan")).unwrap();
        let [_, second] = [(); 2].map(|()| bench.submit("-l nodes=1:gpus=1"));
        let why = bench.why(second);
        assert!(
            why.contains(cause) && why.ends_with("; withheld: n1-gpu/1 (offline: fan)"),
            "{why}"
        );
        let [_, without_gpu] = [(); 2].map(|()| bench.submit("-l nodes=1:ppn=6"));
        assert!(!bench.why(without_gpu).contains("withheld"));
    }
}

#[test]
fn a_garbled_report_takes_nothing_out_of_service() {
    let mut bench = Bench::new("n1 np=8", "");
    bench.report_gres("n1", &detected(&[0]));
    bench.report("n1", &["lanai=1", "lanai_gres={"]);
    assert_eq!(bench.gets("-l nodes=1:gpus=1"), "n1:1 gpu 0");
}

#[test]
fn an_admin_s_mark_outlasts_a_restart() {
    let mut bench = Bench::new("n1 np=8 gpus=4", "");
    bench.mark("n1-gpu/1,3", Operator::Add, Some("fan")).unwrap();
    bench.mark("n1-gpu/3", Operator::Subtract, None).unwrap();
    let mut stored = bench.changes.iter().rev().filter_map(|change| match change {
        crate::batch::Change::Node(node) => Some(node),
        _ => None,
    });
    assert_eq!(stored.next().unwrap().offline_gpus, [(1, "fan".into())].into());
    let mut bench = bench.restart(declared("n1 np=8 gpus=4", ""));
    assert_eq!(withheld(&bench), "1 offline: fan");
    let refusal = bench.mark("n1-gpu/3-4", Operator::Add, None).unwrap_err();
    assert_eq!(refusal.detail(), "n1 has no GPU 4; it has 0-3");
    assert_eq!(withheld(&bench), "1 offline: fan");
}
