//! GPUs and licences in reservations, and licences in the plans of waiting jobs.

use super::reservations::{assert_waits, setres, setres_as};
use crate::batch::maui::claim::Claim;
use crate::batch::maui::showres::ListReservations;
use crate::batch::maui::{Asked, Question};
use crate::batch::testing::{Bench, caller, declared};
use crate::model::JobId;
use crate::sched::Pass;

const NODES: &str = "g1 np=8 gpus=2\nn1 np=8";
const POOL: &str = "NODECFG[GLOBAL] GRES=lic:4\n";
const HOUR: u64 = 3600;

fn with_pool(more: &str) -> Bench {
    Bench::new(NODES, &format!("{POOL}{more}"))
}

fn takes(bench: &mut Bench, user: &str, licences: u64, hours: u64) -> JobId {
    bench.qsub(user, &format!("-l walltime={hours}:00:00,software=lic:{licences}")).unwrap()
}

/// `x.0 gpu:1 lic:2` for each reservation that showres lists.
fn listed(bench: &Bench) -> Vec<String> {
    let asked = Asked { view: bench.view(), caller: &caller("root"), now: bench.now };
    let question = ListReservations { name: None, partition: None, by_node: false };
    let line = |claim: &Claim| {
        let counts = claim.gres().into_iter().map(|(name, count)| format!(" {name}:{count}"));
        claim.name.clone() + &counts.collect::<String>()
    };
    question.answer(&asked).unwrap().reservations.iter().map(line).collect()
}

#[test]
fn a_reserved_gpu_goes_only_to_those_admitted_not_even_as_a_spare() {
    for task in ["PROCS:1,GRES=gpu:1", "GRES=gpu:1"] {
        let line = format!("SRCFG[x] PERIOD=INFINITY TASKCOUNT=1 RESOURCES={task} USERLIST=bob");
        let (standing, mut by_command) = (with_pool(&line), with_pool(""));
        setres(&mut by_command, &format!("-n x -u bob -r {task} TASKS==1"));
        for mut bench in [standing, by_command] {
            let cores = if task.starts_with("PROCS") { 7 } else { 8 };
            let first = bench.submit(&format!("-l nodes=g1:ppn={cores} -W x=GRES:gpu@1"));
            assert_eq!(bench.holding(first), format!("g1:{cores} gpu 0"));
            bench.finish(first);
            let [_, second] = [(); 2].map(|()| bench.submit("-W x=GRES:gpu@1"));
            assert_waits(&bench, second, "is 0; reservation x.0");
            let bobs = bench.qsub("bob", "-W x=GRES:gpu@1").unwrap();
            assert_eq!(bench.holding(bobs), "g1:1 gpu 1");
        }
    }
}

#[test]
fn a_standing_reservation_of_licences_needs_no_node() {
    let mut bench = with_pool("SRCFG[x] PERIOD=INFINITY RESOURCES=GRES=lic:3 USERLIST=bob");
    assert_eq!(listed(&bench), ["x.0.0 lic:3"]);
    let [first, second] = [(); 2].map(|()| takes(&mut bench, "alice", 1, 1));
    let bobs = takes(&mut bench, "bob", 3, 1);
    assert_eq!([first, second, bobs].map(|job| bench.state(job)), ['R', 'Q', 'R']);
    bench.finish(bobs);
    assert_waits(
        &bench,
        second,
        "needs 1 lic in all, finds 0 free; reservation x.0.0 (maui.cfg:2)",
    );
    let larger = takes(&mut bench, "alice", 2, 1);
    assert_waits(&bench, larger, "finds 1 free; reservation x.0.0");
}

#[test]
fn each_task_on_a_node_holds_its_licences() {
    let task = "PROCS:1,GRES=gpu:1,lic:1";
    let standing = with_pool(&format!("SRCFG[x] PERIOD=INFINITY TASKCOUNT=2 RESOURCES={task}"));
    assert_eq!(listed(&standing), ["x.0.0 gpu:2 lic:2"]);
    let mut bench = with_pool("");
    setres(&mut bench, &format!("-n x -r {task} TASKS==2"));
    assert_eq!(listed(&bench), ["x.0 gpu:2 lic:2"]);
    let job = takes(&mut bench, "alice", 3, 1);
    assert_waits(&bench, job, "reservation x.0");
}

#[test]
fn licences_that_are_reserved_for_later_are_lent_until_then_across_a_restart() {
    let mut before = with_pool("");
    setres(&mut before, "-n x -u bob -s +2:00:00 -d 1:00:00 -r GRES=lic:3 GLOBAL");
    let mut bench = before.restart(declared(NODES, POOL));
    let [long, short] = [3, 2].map(|hours| takes(&mut bench, "alice", 2, hours));
    assert_eq!([long, short].map(|job| bench.state(job)), ['Q', 'R']);
    assert_waits(&bench, long, "reservation x.0 (set by root");
    bench.finish(short);
    bench.advance(3 * HOUR);
    assert_eq!(bench.state(long), 'R');
}

#[test]
fn a_job_confined_to_reserved_licences_runs_on_any_node_while_they_last() {
    let mut bench = with_pool("");
    setres(&mut bench, "-n x -u alice -s +1:00:00 -d 2:00:00 -r GRES=lic:2 GLOBAL");
    let inside = |bench: &mut Bench, hours| {
        bench.submit(&format!("-l walltime={hours}:00:00,software=lic:2,advres=x.0"))
    };
    let [long, first, second] = [3, 1, 1].map(|hours| inside(&mut bench, hours));
    let start = Pass::run(bench.view(), bench.now).plan_of(first).map(|it| it.interval.start);
    assert_eq!(start.map(|start| start.since(bench.now).0), Some(HOUR));
    bench.advance(HOUR);
    assert_eq!([long, first, second].map(|job| bench.state(job)), ['Q', 'R', 'Q']);
    let without = bench.submit("-l advres=x.0,walltime=60");
    assert_waits(&bench, without, "does not admit it");
}

#[test]
fn setres_takes_only_licences_that_exist_and_by_tasks_only_free_ones() {
    let mut bench = with_pool("");
    takes(&mut bench, "alice", 3, 1);
    let mut refusal = |line| setres_as(&mut bench, "root", line).unwrap_err();
    assert!(refusal("-r GRES=lic:5 GLOBAL").contains("5 lic in all, and the floating pool has 4"));
    assert!(refusal("-r GRES=lic:1 TASKS==2").contains("only 1 of 2 lic are free"));
    setres(&mut bench, "-n later -s +1:00:00 -r GRES=lic:1 TASKS==2");
    assert_eq!(listed(&bench), ["0 lic:3", "later.0 lic:2"]);
}

#[test]
fn a_waiting_job_holds_its_licences_against_backfill() {
    let mut bench = with_pool("");
    let running = takes(&mut bench, "alice", 2, 2);
    let waiting = takes(&mut bench, "alice", 4, 1);
    let [long, short] = [3, 1].map(|hours| takes(&mut bench, "bob", 1, hours));
    assert_eq!([waiting, long, short].map(|job| bench.state(job)), ['Q', 'Q', 'R']);
    assert_waits(&bench, long, "it would delay job 1");
    assert_eq!(listed(&bench), ["0 lic:2", "1 lic:4", "3 lic:1"]);
    [running, short].into_iter().for_each(|job| bench.finish(job));
    assert_eq!([waiting, long].map(|job| bench.state(job)), ['R', 'Q']);
}

#[test]
fn a_reservation_of_more_than_the_pool_or_on_needless_hosts_warns() {
    let config = format!("{POOL}SRCFG[x] HOSTLIST=n1 TASKCOUNT=3 RESOURCES=GRES=lic:2");
    let said = declared(NODES, &config).problems.into_iter().map(|it| it.message);
    let expected = [
        "it asks for 6 lic, and the pool has 4 (maui.cfg:1)",
        "the reservation holds only floating resources, on no node",
    ];
    assert_eq!(said.collect::<Vec<_>>(), expected);
}

#[test]
fn a_wait_for_licences_names_every_reservation_that_holds_them() {
    for length in ["", "-d 5:00:00"] {
        let mut bench = with_pool("NODECFG[GLOBAL] GRES=lic:4,other:1");
        for (name, held) in [("x", "lic:2"), ("y", "other:1"), ("z", "lic:1")] {
            setres(&mut bench, format!("{length} -n {name} -u bob -r GRES={held} GLOBAL").trim());
        }
        let job = takes(&mut bench, "alice", 2, 1);
        assert_waits(&bench, job, "finds 1 free; reservation x.0");
        assert!(bench.why(job).ends_with(", together with z.0"), "{}", bench.why(job));
    }
}
