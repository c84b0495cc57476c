//! KEEPCORES, KEEPMEM and LENDTIME, and the packing of GPU jobs.

use itertools::Itertools;

use crate::batch::testing::Bench;
use crate::model::JobId;

const KEEP_ONE: &str = "GRESCFG[gpu] KEEPCORES=1";

fn running(bench: &Bench, jobs: &[JobId]) -> usize {
    jobs.iter().filter(|job| bench.state(**job) == 'R').count()
}

fn flood(bench: &mut Bench, count: usize, options: &str) -> Vec<JobId> {
    (0..count).map(|_| bench.submit(options)).collect_vec()
}

#[test]
fn cpu_jobs_leave_a_core_for_each_idle_gpu() {
    let mut bench = Bench::new("n1 np=32 gpus=4", KEEP_ONE);
    let jobs = flood(&mut bench, 32, "-l nodes=1:ppn=1");
    assert_eq!(running(&bench, &jobs), 28);
    assert_eq!(
        bench.why(jobs[31]),
        "it needs what is kept for idle GPUs, 1 core for each (KEEPCORES at maui.cfg:1); it can \
         have 0 cores on a GPU node, and more only with more GPUs; in use by jobs 0, 1, 2, 3, 4, 5 \
         and 22 more"
    );
    for gpu in 0..4 {
        assert_eq!(bench.gets("-l nodes=1:ppn=1:gpus=1"), format!("n1:1 gpu {gpu}"));
    }
}

#[test]
fn a_greedy_gpu_job_leaves_cores_for_the_other_gpus() {
    let mut bench = Bench::new("n1 np=24 gpus=4", "GRESCFG[gpu] KEEPCORES=2");
    let refusal = bench.refusal("-l nodes=1:ppn=19:gpus=1");
    assert!(refusal.contains("it can have 18 cores on a GPU node"), "{refusal}");
    assert_eq!(bench.gets("-l nodes=1:ppn=20:gpus=2"), "n1:20 gpu 0,1");
    assert_eq!(bench.gets("-l nodes=1:ppn=3:gpus=1"), "waits");
    assert_eq!(bench.gets("-l nodes=1:ppn=4:gpus=2,walltime=60"), "n1:4 gpu 2,3");
}

#[test]
fn nothing_is_kept_for_a_gpu_in_use() {
    let mut bench = Bench::new("n1 np=8 gpus=2", "GRESCFG[gpu] KEEPCORES=2");
    assert_eq!(bench.gets("-l nodes=1:ppn=1:gpus=2"), "n1:1 gpu 0,1");
    assert_eq!(bench.gets("-l nodes=1:ppn=4"), "n1:4");
    assert_eq!(bench.gets("-l nodes=1:ppn=3"), "n1:3");
}

#[test]
fn memory_is_kept_too() {
    let mut bench = Bench::new("n1 np=32 gpus=4", "GRESCFG[gpu] KEEPMEM=4gb");
    let refusal = bench.refusal("-l mem=49gb");
    assert!(refusal.contains("4gb of memory for each (KEEPMEM at maui.cfg:1)"), "{refusal}");
    assert_eq!(bench.gets("-l mem=48gb"), "n1:1");
    assert_eq!(bench.gets("-l mem=1gb"), "waits");
    assert_eq!(bench.gets("-l nodes=1:gpus=1,mem=4gb"), "n1:1 gpu 0");
}

#[test]
fn a_whole_node_job_passes_only_with_a_gpu_or_if_it_is_short() {
    let cfg = "GRESCFG[gpu] KEEPCORES=1 LENDTIME=00:30:00";
    for whole in ["nodes=1:ppn=8", "nodes=1:ppn=1,naccesspolicy=singlejob"] {
        let bench = || Bench::new("n1 np=8 gpus=2", cfg);
        let refusal = bench().refusal(&format!("-l {whole},walltime=1801"));
        assert!(refusal.ends_with("or a walltime of at most 00:30:00"), "{refusal}");
        assert!(bench().gets(&format!("-l {whole},walltime=1800")).ends_with("gpu 0,1"));
        assert!(bench().gets(&format!("-l {whole} -W x=GRES:gpu@1")).ends_with("gpu 0,1"));
    }
    assert_eq!(Bench::new("n1 np=8 gpus=2", cfg).gets("-l nodes=1:ppn=8:gpus=1"), "n1:8 gpu 0");
}

#[test]
fn a_whole_node_job_without_gpus_goes_to_a_node_without() {
    let mut bench = Bench::new("c1 np=8\nn1 np=8 gpus=2", KEEP_ONE);
    assert_eq!(bench.gets("-l nodes=1:ppn=8"), "c1:8");
    assert_eq!(bench.gets("-l nodes=1:ppn=8"), "waits");
}

#[test]
fn short_jobs_borrow_kept_cores_and_delay_no_long_one() {
    let mut bench = Bench::new("n1 np=8 gpus=2", "GRESCFG[gpu] KEEPCORES=1 LENDTIME=00:30:00");
    let first = bench.submit("-l nodes=1:ppn=6,walltime=600");
    let next = bench.submit("-l nodes=1:ppn=6,walltime=9000");
    assert_eq!(bench.gets("-l nodes=1:ppn=1,walltime=1801"), "waits");
    assert_eq!(bench.gets("-l nodes=1:ppn=2,walltime=1800"), "n1:2");
    bench.finish(first);
    assert_eq!(bench.holding(next), "n1:6");
}

#[test]
fn a_gpu_job_gets_its_kept_cores_while_others_are_lent() {
    let mut bench = Bench::new("n1 np=8 gpus=4", "GRESCFG[gpu] KEEPCORES=2 LENDTIME=00:30:00");
    assert_eq!(bench.gets("-l nodes=1:ppn=5,walltime=600"), "n1:5");
    assert_eq!(bench.gets("-l nodes=1:ppn=2:gpus=1,walltime=9000"), "n1:2 gpu 0");
}

#[test]
fn backfill_leaves_what_a_reserved_job_must_keep() {
    let mut bench = Bench::new("n1 np=8 gpus=2", KEEP_ONE);
    let first = bench.submit("-l nodes=1:ppn=4:gpus=2,walltime=600");
    let next = bench.submit("-l nodes=1:ppn=6,walltime=600");
    let late = bench.submit("-l nodes=1:ppn=1,walltime=9000");
    assert!(bench.why(late).starts_with("it would delay job 1"), "{}", bench.why(late));
    bench.finish(first);
    assert_eq!(bench.holding(next), "n1:6");
}

#[test]
fn cores_reserved_for_gpu_jobs_count_as_kept() {
    let cores_left = |reservation: &str| {
        let cfg = format!(
            "GRESCFG[gpu] KEEPCORES=2\nSRCFG[r] PERIOD=INFINITY HOSTLIST=n1 TASKCOUNT=1 {reservation}"
        );
        let mut bench = Bench::new("n1 np=12 gpus=2", &cfg);
        bench.add_queue("cuda", &["resources_default.gres = gpu:1"]);
        let jobs = flood(&mut bench, 12, "-l nodes=1");
        running(&bench, &jobs)
    };
    assert_eq!(cores_left("RESOURCES=PROCS:4 CLASSLIST=gpu"), 8);
    assert_eq!(cores_left("RESOURCES=PROCS:3 CLASSLIST=cuda"), 8);
    assert_eq!(cores_left("RESOURCES=PROCS:4,GRES=gpu:1 USERLIST=bob"), 8);
    assert_eq!(cores_left("RESOURCES=PROCS:4 CLASSLIST=debug"), 4);
}

#[test]
fn packed_tasks_and_totals_for_the_job_keep_cores_on_each_host() {
    let bench = || Bench::new("n1 np=8 gpus=4\nn2 np=8 gpus=4", KEEP_ONE);
    assert_eq!(bench().gets("-l procs=7"), "n1:3 + n2:4");
    assert_eq!(bench().gets("-l procs=6 -W x=GRES:gpu@2/job"), "n2:6 gpu 0,1");
    assert_eq!(bench().gets("-l procs=10 -W x=GRES:gpu@2/job"), "n1:2 gpu 0 + n2:8 gpu 0");
    assert_eq!(bench().gets("-l nodes=1:ppn=7:gpus=3+1:ppn=4"), "n1:4 + n2:7 gpu 0,1,2");
    assert!(bench().refusal("-l nodes=2:ppn=6 -W x=GRES:gpu@3/job").contains("KEEPCORES"));
}

#[test]
fn small_gpu_jobs_pack_so_that_a_whole_node_job_starts() {
    let mut bench = Bench::new(&(1..=2).map(|n| format!("n{n} np=32 gpus=4\n")).join(""), "");
    let small = flood(&mut bench, 4, "-l nodes=1:ppn=1:gpus=1");
    let hosts = small.iter().map(|job| bench.allocation(*job).unwrap().first_host());
    assert_eq!(hosts.unique().count(), 1);
    assert!(bench.gets("-l nodes=1:ppn=4:gpus=4").ends_with("gpu 0,1,2,3"));
}

#[test]
fn a_waiting_large_job_holds_gpus_against_a_stream_of_small_ones() {
    let mut bench = Bench::new("n1 np=32 gpus=8", "");
    let small = "-l nodes=1:ppn=1:gpus=1,walltime=600";
    let first = flood(&mut bench, 8, small);
    let large = bench.submit("-l nodes=1:ppn=8:gpus=8,walltime=600");
    for job in first {
        bench.advance(10);
        assert_eq!(bench.gets(small), "waits");
        assert_eq!(bench.state(large), 'Q');
        bench.finish(job);
    }
    assert_eq!(bench.holding(large), "n1:8 gpu 0,1,2,3,4,5,6,7");
}
