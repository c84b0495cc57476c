//! The order of starts, the first waiting job's reservation, and what may pass it.

use crate::batch::testing::Bench;

#[test]
fn equal_jobs_start_in_the_order_of_submission() {
    let mut bench = Bench::new("n1 np=1", "");
    let jobs = ["alice", "bob", "alice", "carol"].map(|user| bench.qsub(user, "").unwrap());
    for (turn, job) in jobs.iter().enumerate() {
        let states: String = jobs.iter().map(|job| bench.state(*job)).collect();
        assert_eq!(states, format!("{}R{}", "C".repeat(turn), "Q".repeat(3 - turn)));
        bench.finish(*job);
    }
}

#[test]
fn a_later_job_passes_only_if_it_ends_in_time() {
    let mut bench = Bench::new("n1 np=4", "");
    let running = bench.submit("-l procs=2,walltime=100");
    let top = bench.submit("-l procs=4,walltime=100");
    let [too_long, in_time] = ["-l walltime=101", "-l walltime=100"].map(|it| bench.submit(it));
    assert_eq!([top, too_long, in_time].map(|job| bench.state(job)), ['Q', 'Q', 'R']);
    bench.advance(100);
    bench.finish(running);
    bench.finish(in_time);
    assert_eq!([top, too_long].map(|job| bench.state(job)), ['R', 'Q']);
}

#[test]
fn a_long_job_may_have_what_the_top_job_leaves() {
    let mut bench = Bench::new("n1 np=4", "");
    bench.submit("-l procs=2,walltime=100");
    bench.submit("-l procs=3,walltime=100");
    assert_eq!([bench.gets(""), bench.gets("")], ["n1:1", "waits"]);
}

#[test]
fn only_the_first_waiting_job_has_a_reservation() {
    let mut bench = Bench::new("n1 np=2\nn2 np=2", "");
    for cores in [1, 2] {
        bench.submit(&format!("-l nodes=n1:ppn={cores},walltime=100"));
        bench.submit(&format!("-l nodes=n2:ppn={cores},walltime=100"));
    }
    assert_eq!([bench.gets("-l nodes=n1"), bench.gets("-l nodes=n2")], ["waits", "n2:1"]);
}

#[test]
fn the_reservation_holds_gpus_memory_and_licences() {
    let asks = [("gpus=1", "gpus=2"), ("mem=32gb", "mem=64gb"), ("gres=lic:1", "gres=lic:2")];
    for (half, all) in asks {
        let mut bench = Bench::new("n1 np=8 gpus=2", "NODECFG[GLOBAL] GRES=lic:2");
        bench.submit(&format!("-l {half},walltime=100"));
        bench.submit(&format!("-l {all},walltime=100"));
        let jobs = [&format!("-l {half}"), "", &format!("-l {half},walltime=50")];
        assert_eq!(jobs.map(|it| bench.gets(it) == "waits"), [true, false, false], "{half}");
    }
}

#[test]
fn spare_gpus_never_delay_the_top_job() {
    let mut bench = Bench::new("n1 np=4 gpus=2\nn2 np=4 gpus=2", "");
    let running = bench.submit("-l nodes=n2:gpus=2,walltime=100");
    let top = bench.submit("-l nodes=2:gpus=2,walltime=100");
    assert_eq!(bench.gets("-l nodes=1:ppn=4,walltime=101"), "waits");
    let whole = bench.submit("-l nodes=1:ppn=4,walltime=100");
    assert_eq!(bench.holding(whole), "n1:4 gpu 0,1");
    bench.advance(100);
    bench.finish(running);
    bench.finish(whole);
    assert_eq!(bench.state(top), 'R');
}

#[test]
fn an_early_end_starts_the_top_job_at_once() {
    let mut bench = Bench::new("n1 np=2", "");
    let [running, top] = ["-l walltime=1000", "-l procs=2"].map(|it| bench.submit(it));
    bench.finish(running);
    assert_eq!(bench.state(top), 'R');
}

#[test]
fn a_job_past_its_walltime_keeps_its_devices() {
    let mut bench = Bench::new("n1 np=2 gpus=1", "");
    let [_, next] = [(); 2].map(|()| bench.submit("-l gpus=1,walltime=10"));
    bench.advance(100);
    assert_eq!(bench.state(next), 'Q');
}

#[test]
fn a_job_that_is_held_or_needs_a_down_node_reserves_nothing() {
    let mut bench = Bench::new("n1 np=2\nn2 np=2", "");
    bench.qmgr("set node n2 state = offline").unwrap();
    bench.submit("-l walltime=100");
    bench.submit("-h -l procs=2");
    bench.submit("-l procs=4");
    assert_eq!(bench.gets(""), "n1:1");
}

#[test]
fn a_job_that_must_be_alone_waits_for_an_empty_node_and_keeps_it() {
    let mut bench = Bench::new("n1 np=4", "");
    let [first, alone] = ["-l walltime=100", "-l nodes=1#excl"].map(|it| bench.submit(it));
    assert_eq!(bench.state(alone), 'Q');
    bench.finish(first);
    assert_eq!([bench.holding(alone), bench.gets("-l walltime=1")], ["n1:1", "waits"]);
}
