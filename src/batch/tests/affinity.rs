//! Which GPUs and cores a job gets: types, near cores, links and withheld devices.

use itertools::Itertools;

use crate::batch::testing::Bench;
use crate::model::{HostShare, JobId};
use crate::wire::Operator;

const STRICT: &str = "GRESCFG[gpu] AFFINITY=STRICT";

/// One GPU for each entry, which holds the rest of its line.
fn gres_conf(gpus: &[&str]) -> String {
    gpus.iter()
        .enumerate()
        .map(|(n, rest)| format!("Name=gpu File=/dev/nvidia{n} {rest}\n"))
        .join("")
}

fn quarters(nodes: &str, maui_cfg: &str) -> Bench {
    let gpus = ["Cores=0-5", "Cores=6-11", "Cores=12-17", "Cores=18-23"];
    Bench::with_gres(nodes, maui_cfg, &gres_conf(&gpus))
}

/// `cores 0,6 gpus 0-1` for each host.
fn numbers(bench: &Bench, job: JobId) -> String {
    let share = |it: &HostShare| format!("cores {} gpus {}", it.cores, it.gpus);
    bench.allocation(job).map_or("waits".into(), |it| it.hosts.iter().map(share).join(" + "))
}

fn gets(bench: &mut Bench, options: &str) -> String {
    let job = bench.submit(options);
    numbers(bench, job).trim_end().into()
}

#[test]
fn cores_are_dealt_evenly_over_the_near_cores_of_the_gpus() {
    let on_empty = |options| gets(&mut quarters("n1 np=24\nn2 np=24", ""), options);
    let (two, six) = ("cores 0,6 gpus 0-1", "cores 0-2,6-8 gpus 0-1");
    assert_eq!(on_empty("-l nodes=1:ppn=2:gpus=2"), two);
    assert_eq!(on_empty("-l nodes=2:ppn=2:gpus=2"), format!("{two} + {two}"));
    assert_eq!(on_empty("-l nodes=2:ppn=6:gpus=2"), format!("{six} + {six}"));
    assert_eq!(on_empty("-l procs=4 -W x=GRES:gpu@2/node"), "cores 0-1,6-7 gpus 0-1");
}

#[test]
fn a_job_takes_far_cores_rather_than_wait_and_spares_the_idle_gpus() {
    let mut bench = quarters("n1 np=24", "");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=9:gpus=1"), "cores 0-6,12,18 gpus 0");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=5:gpus=1"), "cores 7-11 gpus 1");
}

#[test]
fn a_job_without_gpus_avoids_the_cores_near_idle_ones() {
    let mut bench = Bench::with_gres("n1 np=8", "", &gres_conf(&["Cores=0-3"]));
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=5"), "cores 0,4-7 gpus");
    let mut bench = quarters("n1 np=24", "");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=20"), "cores 0-4,6-10,12-16,18-22 gpus");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=2:gpus=2"), "cores 5,11 gpus 0-1");
}

#[test]
fn linked_gpus_and_those_of_one_socket_go_together() {
    let sockets = ["Cores=0-3", "Cores=4-7", "Cores=0-3", "Cores=4-7"];
    let mut bench = Bench::with_gres("n1 np=8", "", &gres_conf(&sockets));
    assert_eq!(gets(&mut bench, "-l nodes=1:gpus=1"), "cores 0 gpus 0");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=2:gpus=2"), "cores 4-5 gpus 1,3");

    let links = ["Links=-1,0,0,2", "Links=0,-1,2,0", "Links=0,2,-1,0", "Links=2,0,0,-1"];
    let mut bench = Bench::with_gres("n1 np=8", "", &gres_conf(&links));
    assert_eq!(bench.gets("-l nodes=1:gpus=1"), "n1:1 gpu 0");
    assert_eq!(bench.gets("-l nodes=1:gpus=1"), "n1:1 gpu 3");
    assert_eq!(bench.gets("-l nodes=1:gpus=2"), "n1:1 gpu 1,2");
}

#[test]
fn strict_affinity_refuses_what_no_gpu_is_near_enough_to() {
    let mut bench = quarters("n1 np=24", STRICT);
    let refusal = bench.refusal("-l nodes=1:ppn=7:gpus=1");
    let reason = "(AFFINITY=STRICT at maui.cfg:1), and finds at most 6 cores near 1 gpu";
    assert!(refusal.contains(reason), "{refusal}");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=24:gpus=1"), "cores 0-23 gpus 0");
}

#[test]
fn a_refusal_for_strict_affinity_counts_the_cores_of_the_host_that_the_job_names() {
    let gres_conf = "NodeName=n1 Name=gpu File=/dev/nvidia0 Cores=0-1\n\
                     NodeName=n2 Name=gpu File=/dev/nvidia0 Cores=0-5";
    let mut bench = Bench::with_gres("n[1-2] np=8", STRICT, gres_conf);
    let refusal = bench.refusal("-l nodes=n1:ppn=4:gpus=1");
    assert!(refusal.contains("finds at most 2 cores near 1 gpu"), "{refusal}");
    assert_eq!(gets(&mut bench, "-l nodes=n2:ppn=4:gpus=1"), "cores 0-3 gpus 0");
}

#[test]
fn under_strict_affinity_a_job_waits_for_near_cores_and_backfill_leaves_them() {
    let mut bench = Bench::with_gres("n1 np=8", STRICT, &gres_conf(&["Cores=0-3"]));
    let far = bench.submit("-l nodes=1:ppn=3,walltime=60");
    let first = bench.submit("-l nodes=1:ppn=2,walltime=600");
    assert_eq!(numbers(&bench, first), "cores 0,7 gpus ");
    bench.finish(far);
    let waiting = bench.submit("-l nodes=1:ppn=4:gpus=1,walltime=600");
    let why = bench.why(waiting);
    assert!(why.ends_with("at most 3 cores near 1 gpu; in use by job 1"), "{why}");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=4,walltime=9000"), "waits");
    assert_eq!(gets(&mut bench, "-l nodes=1:ppn=3,walltime=9000"), "cores 4-6 gpus");
    bench.finish(first);
    assert_eq!(numbers(&bench, waiting), "cores 0-3 gpus 0");
}

fn mixed() -> Bench {
    Bench::with_gres("n1 np=8", "", &gres_conf(&["Type=v100", "Type=a100", "Type=a100"]))
}

#[test]
fn a_job_gets_the_type_that_it_asks_for() {
    let mut bench = mixed();
    let refusal = bench.refusal("-W x=GRES:gpu:v100@2");
    assert!(refusal.contains("needs 2 gpu:v100 on a node, the largest has 1"), "{refusal}");
    assert_eq!(bench.gets("-W x=GRES:gpu:a100@2"), "n1:1 gpu 1,2");
    let waiting = bench.submit("-W x=GRES:gpu:a100@1");
    assert!(bench.why(waiting).starts_with("it needs 1 gpu:a100"), "{}", bench.why(waiting));
    assert_eq!(bench.gets("-W x=GRES:gpu@1"), "n1:1 gpu 0");
}

#[test]
fn gpus_of_any_type_are_of_one_type_where_they_can_be() {
    assert_eq!(mixed().gets("-W x=GRES:gpu@2"), "n1:1 gpu 1,2");
    assert_eq!(mixed().gets("-W x=GRES:gpu@3"), "n1:1 gpu 0,1,2");
}

#[test]
fn backfill_leaves_the_type_that_a_reserved_job_waits_for() {
    let mut bench = mixed();
    let first = bench.submit("-l walltime=600 -W x=GRES:gpu:a100@1");
    let waiting = bench.submit("-l walltime=600 -W x=GRES:gpu:a100@2");
    assert_eq!(bench.gets("-l walltime=9000 -W x=GRES:gpu@1"), "n1:1 gpu 0");
    assert_eq!(bench.gets("-l walltime=9000 -W x=GRES:gpu@1"), "waits");
    bench.finish(first);
    assert_eq!(bench.holding(waiting), "n1:1 gpu 1,2");
}

#[test]
fn an_offline_gpu_is_passed_over_and_the_others_stay_in_use() {
    let mut bench = Bench::new("n1 np=8 gpus=3", "");
    let first = bench.submit("-l nodes=1:gpus=1");
    bench.mark("n1-gpu/0", Operator::Add, None).unwrap();
    assert_eq!(bench.gets("-l nodes=1:gpus=2"), "n1:1 gpu 1,2");
    bench.finish(first);
    let waiting = bench.submit("-l nodes=1:gpus=3");
    assert_eq!(bench.why(waiting), "it needs GPUs that are withheld: n1-gpu/0 (offline)");
    assert_eq!(bench.gets("-l nodes=1:gpus=1"), "waits");
}
