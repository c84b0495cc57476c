//! The query commands, from their arguments to their text, on a bench.

mod checkjob_text;
mod gpu_text;
mod showq_text;

use clap::FromArgMatches;
use insta::assert_snapshot;
use itertools::Itertools;
use serde_json::json;

use crate::batch::maui::showq::ListJobs;
use crate::batch::maui::{Asked, Progress, Question};
use crate::batch::testing::{Bench, START, caller};
use crate::cli::{checkjob, checknode, showq, showres};
use crate::model::{ExitStatus, Hold, JobId, JobState, Seconds, SystemPriority, Zone};
use crate::sched::Wait;

const NODES: &str = "c1 np=8 ib\ng1 np=8 gpus=2\ng2 np=8 gpus=4";
const MAUI_CFG: &str = "ADMIN3 carol
NODECFG[g2] GRES=gpu:2,matlab:3
SRCFG[keep] PERIOD=INFINITY HOSTLIST=g2 TASKCOUNT=2 RESOURCES=PROCS:1 USERLIST=bob";

fn parse<A: clap::Args + FromArgMatches>(line: &str) -> A {
    let command = A::augment_args(clap::Command::new("test"));
    A::from_arg_matches(&command.try_get_matches_from(line.split(' ')).unwrap()).unwrap()
}

/// The answer as it arrives through JSON.
fn ask<Q: Question>(bench: &Bench, user: &str, question: Q) -> Result<Q::Answer, String> {
    let asked = Asked { view: bench.view(), caller: &caller(user), now: bench.now };
    let answer = question.answer(&asked).map_err(|refusal| refusal.detail().to_owned())?;
    Ok(serde_json::from_str(&serde_json::to_string(&answer).unwrap()).unwrap())
}

fn run(bench: &Bench, user: &str, line: &str) -> Result<String, String> {
    let zone = Zone::utc();
    Ok(match line.split(' ').next().unwrap() {
        "showq" => {
            let args: showq::Args = parse(line);
            args.render(&ask(bench, user, args.question())?, &zone)
        }
        "showres" => {
            let args: showres::Args = parse(line);
            args.render(&ask(bench, user, args.question())?, &zone)
        }
        "checkjob" => {
            let args: checkjob::Args = parse(line);
            args.render(&ask(bench, user, args.question())?, &zone)
        }
        _ => {
            let args: checknode::Args = parse(line);
            args.render(&ask(bench, user, args.question())?)
        }
    })
}

#[track_caller]
fn shown(bench: &Bench, line: &str) -> String {
    run(bench, "root", line).unwrap()
}

#[track_caller]
fn lines(bench: &Bench, line: &str, starts: &[&str]) -> String {
    shown(bench, line).lines().filter(|it| starts.iter().any(|s| it.starts_with(s))).join("\n")
}

/// Jobs 0 to 2 run, 3 has a reservation, 4 waits behind it, and 5 is held.
fn busy() -> Bench {
    let mut bench = Bench::new(NODES, MAUI_CFG);
    for (user, options) in [
        ("alice", "-l nodes=1:ppn=8:ib,walltime=4:00:00 -A physics"),
        ("alice", "-l nodes=1:ppn=8,walltime=27:00:00 -W x=GRES:gpu@1"),
        ("bob", "-l nodes=1:ppn=1,pmem=200mb,walltime=00:45:00 -W x=GRES:gpu@1"),
        ("alice", "-l nodes=2:ppn=8,walltime=2:00:00"),
        ("bob", "-l nodes=1:ppn=2:ib,walltime=1:00:00"),
        ("carol", "-h"),
    ] {
        bench.qsub(user, options).unwrap();
    }
    bench.advance(130);
    bench
}

/// Jobs 2 and 3 wait, and 4 to 6 are backfilled. Carol's are preemptees; 6 is over a soft limit.
fn marked() -> Bench {
    let maui_cfg = "NODECFG[n1] PARTITION=east\nQOSCFG[low] QFLAGS=PREEMPTEE\n\
                    USERCFG[carol] QLIST=low QDEF=low\nUSERCFG[bob] MAXJOB=1,2";
    let mut bench = Bench::new("n1 np=8", maui_cfg);
    let jobs = [("bob", 1, 900), ("carol", 1, 900), ("alice", 8, 900), ("alice", 8, 900)];
    for (user, cores, time) in
        jobs.into_iter().chain(["alice", "carol", "bob"].map(|it| (it, 1, 60)))
    {
        bench.qsub(user, &format!("-l nodes=1:ppn={cores},walltime={time}")).unwrap();
    }
    bench
}

#[test]
fn checknode_times_each_state() {
    let mut bench = Bench::new("n1 np=4", "");
    bench.advance(30);
    bench.submit("-l walltime=600");
    bench.advance(20);
    bench.submit("-l walltime=600");
    bench.advance(10);
    let running = lines(&bench, "checknode n1", &["State", "Total"]);
    bench.qmgr("set node n1 state = offline").unwrap();
    bench.advance(5);
    assert_snapshot!(running + "\n" + &lines(&bench, "checknode n1", &["State"]), @r"
    State:   Running  (in current state for 00:00:30)
    Total Time: 00:01:00  Up: 00:01:00 (100.00%)  Active: 00:00:30 (50.00%)
    State:   Drained  (in current state for 00:00:05)
    ");
}

#[test]
fn checknode_shows_the_settings_of_nodecfg() {
    let config = "NODECFG[n1] MAXLOAD=90 MAXJOB=3 NODETYPE=fast PROCSPEED=2400 CFGDISK=500";
    let starts = ["Configured", "Speed", "Location", "NodeType", "Policies"];
    assert_eq!(
        lines(&Bench::new("n1", config), "checknode -v n1", &starts),
        "Configured Resources: PROCS: 1  MEM: 64G  DISK: 500M\n\
         Speed:      1.00  Load:       0.000 (MaxLoad: 90.00) (ProcSpeed: 2400)\n\
         Location:   Partition: DEFAULT  Frame/Slot:  1/1\n\
         NodeType:   fast\n\
         Policies:   MAXJOB=3  "
    );
}

#[test]
fn stranded_and_retried_jobs_are_blocked() {
    let mut bench = Bench::new("n1 np=4\nn2 np=1", "");
    bench.qmgr("set server scheduling = False").unwrap();
    bench.submit("-l nodes=1:ppn=4");
    bench.qmgr("set node n1 np = 2\nset server scheduling = True").unwrap();
    let retried = bench.submit("-l nodes=1:ppn=2");
    bench.end(retried, ExitStatus::RETRY);
    let sheets = ["checkjob 0", "checkjob 1"]
        .map(|it| lines(&bench, it, &["State", "Holds", "job is", "cannot", "Waits"]));
    assert_snapshot!(lines(&bench, "showq", &["0  ", "1  "]) + "\n" + &sheets.join("\n"), @r"
    0                     alice  BatchHold     4 99:23:59:59  Mon Jan  5 12:00:00
    1                     alice   Deferred     2 99:23:59:59  Mon Jan  5 12:00:00
    State: Idle
    Holds:    Batch  (hold reason:  NoResources)
    cannot select job 0 for partition DEFAULT (job hold active)
    Waits because it needs 4 cores on a node, the largest has 2
    State: Idle  EState: Deferred
    job is deferred.  Reason:  RMFailure  (n1 could not start it: exit status -3)
    Holds:    Defer  (hold reason:  RMFailure)
    cannot select job 1 for partition DEFAULT (job hold active)
    Waits because it is tried again at Mon Jan  5 12:00:02: n1 could not start it: exit status -3
    ");
}

#[test]
fn a_suspended_job_uses_no_cores_and_no_walltime() {
    let mut bench = Bench::new("n1 np=4 gpus=1", "");
    let id = bench.submit("-l walltime=600,gpus=1");
    bench.advance(100);
    let (mut view, mut job) = (bench.view().clone(), (**bench.job(id)).clone());
    let JobState::Running(run) = &mut job.state else { panic!("it has not started") };
    run.suspended = Some(START + Seconds(40));
    view.cluster.jobs.insert(id, job.into());
    let asked = Asked { view: &view, caller: &caller("root"), now: bench.now };

    let list = ListJobs::default().answer(&asked).unwrap();
    assert_eq!((list.cores.in_use, list.running.jobs[0].state), (0, Progress::Suspended));
    assert_eq!(list.running.jobs[0].deadline, Some(START + Seconds(660)));
    let node = parse::<checknode::Args>("checknode n1").question().answer(&asked).unwrap();
    assert_eq!((node.in_use.cores, node.gpus[0].holder.is_some()), (0, true));
}

#[test]
fn checkjob_gives_the_prediction_of_a_waiting_job() {
    let mut bench = Bench::new("n1", "BFPREDICTRUNTIME TRUE");
    for seconds in [60, 120] {
        let job = bench.submit("");
        bench.advance(seconds);
        bench.finish(job);
    }
    let jobs = [(); 2].map(|()| bench.submit(""));
    let [running, waiting] =
        jobs.map(|it| lines(&bench, &format!("checkjob {it}"), &["Predicted"]));
    assert_eq!(running, "");
    assert!(waiting.starts_with("Predicted run time: 00:01:30, from the last jobs of alice"));
}

#[test]
fn pairs_fit_on_one_line() {
    let bench = busy();
    let pairs = ["checkjob -A 0", "checknode -A g2"].map(|line| lines(&bench, line, &["NAME="]));
    assert_snapshot!(pairs.join("\n"), @r"
    NAME=0;STATE=Running;UNAME=alice;GNAME=alice;ACCOUNT=physics;RCLASS=batch;WCLIMIT=14400;QUEUETIME=1767614400;STARTTIME=1767614400;TASKS=8;NODES=1;RFEATURES=[ib];FLAGS=RESTARTABLE;
    NAME=g2;STATE=Running;OS=[NONE];ARCH=[NONE];CPROC=8;APROC=7;SPEED=1.00;CPULOAD=0.00;
    ");
}

#[test]
fn checknode_shows_holders_reservations_and_a_conflict() {
    let mut bench = busy();
    bench.report("g2", &["opsys=linux", "loadave=1.5", "totmem=70gb", "availmem=68gb"]);
    assert_snapshot!(shown(&bench, "checknode G2.example.org"), @r"
    checking node g2

    State:   Running  (in current state for 00:02:10)
    Configured Resources: PROCS: 8  MEM: 64G  SWAP: 70G  gpu: 2  matlab: 3
    Utilized   Resources: SWAP: 2048M
    Dedicated  Resources: PROCS: 1  MEM: 200M  gpu: 1
    Opsys:         linux  Arch:      [NONE]
    Speed:      1.00  Load:       1.500
    Network:    [DEFAULT]
    Features:   [NONE]
    Attributes: [Batch]
    Classes:    [batch 7:8]
    GRES:       gpu: 2 configured, 1 in use
    GRES:       matlab: 3 configured, 0 in use
    GPU 0:      job 2 (bob)
    GPU 1:      free

    Total Time: 00:02:10  Up: 00:02:10 (100.00%)  Active: 00:02:10 (100.00%)

    Reservations:
      User 'keep.0.0'(x2)  -00:02:10 ->   INFINITY (  INFINITY)
        Blocked Resources@00:00:00    Procs: 1/2 (50.00%)
        Blocked Resources@00:42:50    Procs: 2/2 (100.00%)
      Job '2'(x1)  -00:02:10 -> 00:42:50 (00:45:00)
    JobList:  2
    ALERT:  the nodes file has gpus=4 but NODECFG has gpu:2 (maui.cfg:2); the smaller count holds
    ");
}

#[test]
fn checknode_alerts_to_overlapping_reservations_and_shows_the_note() {
    let daily = "SRCFG[a] PERIOD=DAY DEPTH=1 STARTTIME=13:00:00 ENDTIME=14:00:00 HOSTLIST=n1";
    let mut bench =
        Bench::new("n1 np=4", &format!("{daily}\nSRCFG[b] PERIOD=INFINITY HOSTLIST=n1"));
    bench.qmgr("set node n1 state = offline\nset node n1 note = \"fan broken\"").unwrap();
    assert_snapshot!(lines(&bench, "checknode n1", &["State", "  ", "NOTE", "ALERT"]), @r"
    State:   Drained  (in current state for 00:00:00)
      User 'a.0.0'(x1)  1:00:00 -> 2:00:00 (1:00:00)
        Blocked Resources@1:00:00     Procs: 4/4 (100.00%)
      User 'b.0.0'(x1)  00:00:00 ->   INFINITY (  INFINITY)
        Blocked Resources@00:00:00    Procs: 4/4 (100.00%)
    NOTE:    node message 'fan broken'
    ALERT:  node is overcommitted at time 1:00:00 (P: -4)
    ");
}

#[test]
fn showres_lists_by_reservation_or_by_node() {
    let bench = busy();
    let lists = ["showres -s -g -r", "showres -v 3.head", "showres -n", "showres -nv keep.0.0"];
    assert_snapshot!(lists.map(|line| shown(&bench, line)).join("--\n"), @r"
    Reservations

    ReservationID       Type S       Start         End    Duration    N/P    StartTime

    0                    Job R   -00:02:10     3:57:50     4:00:00    1/8    Mon Jan  5 12:00:00
    1                    Job R   -00:02:10  1:02:57:50  1:03:00:00    1/8    Mon Jan  5 12:00:00
    2                    Job R   -00:02:10    00:42:50    00:45:00    1/1    Mon Jan  5 12:00:00
    3                    Job I  1:02:57:50  1:04:57:50     2:00:00    2/16   Tue Jan  6 15:00:00
    keep.0.0            User -   -00:02:10    INFINITY    INFINITY    1/2    Mon Jan  5 12:00:00

    5 reservations located

    --
    Reservations

    ReservationID       Type S       Start         End    Duration    N/P    StartTime

    3                    Job I  1:02:57:50  1:04:57:50     2:00:00    2/16   Tue Jan  6 15:00:00 2026

    1 reservation located

    --
    reservations on Mon Jan  5 12:02:10

                NodeName       Type      ReservationID   JobState Task       Start    Duration            StartTime

                      c1        Job                  0    Running    8   -00:02:10     4:00:00  Mon Jan  5 12:00:00
                      c1        Job                  3       Idle    8  1:02:57:50     2:00:00  Tue Jan  6 15:00:00
                      g1        Job                  1    Running    8   -00:02:10  1:03:00:00  Mon Jan  5 12:00:00
                      g1        Job                  3       Idle    8  1:02:57:50     2:00:00  Tue Jan  6 15:00:00
                      g2       User           keep.0.0        N/A    2   -00:02:10    INFINITE  Mon Jan  5 12:00:00
                      g2        Job                  2    Running    1   -00:02:10    00:45:00  Mon Jan  5 12:00:00
    6 nodes reserved
    --
    reservations on Mon Jan  5 12:02:10

                NodeName       Type      ReservationID   JobState Task       Start    Duration                 StartTime

                      g2       User           keep.0.0        N/A    2   -00:02:10    INFINITE  Mon Jan  5 12:00:00 2026
    1 nodes reserved
    ");
}

#[test]
fn a_user_sees_the_reservations_that_name_them_or_are_in_their_way() {
    let mut bench = busy();
    let sees = |bench: &Bench, user| run(bench, user, "showres").unwrap().contains("keep.0.0");
    assert_eq!(["alice", "bob", "dave"].map(|user| sees(&bench, user)), [true, true, false]);
    bench.qsub("dave", "-l nodes=c1").unwrap();
    assert!(!sees(&bench, "dave"));
}

#[test]
fn details_are_for_owners_and_administrators() {
    let bench = busy();
    for line in ["showq -i", "showq -r", "checkjob 2", "checknode c1"] {
        let refusal = run(&bench, "alice", line).unwrap_err();
        assert!(refusal.contains("not authorized") && refusal.contains("ADMIN3"), "{refusal}");
        assert_eq!(run(&bench, "carol", line), run(&bench, "root", line));
    }
    for line in ["showq", "showq -b", "checkjob 0", "showres -n"] {
        assert_eq!(run(&bench, "alice", line).unwrap(), shown(&bench, line));
    }
    let running = ask(&bench, "bob", ListJobs::default()).unwrap().running;
    assert_eq!(
        running.jobs.iter().map(|job| job.details.is_some()).collect_vec(),
        [true, false, false]
    );
}

#[test]
fn unknown_names_are_refused() {
    let bench = busy();
    let lines = ["checkjob 99", "checkjob 0.elsewhere", "checknode n9", "showq -p x"];
    assert_snapshot!(lines.map(|line| run(&bench, "root", line).unwrap_err()).join("\n"), @r"
    cannot locate job '99'
    cannot locate job '0.elsewhere'
    cannot locate node 'n9'
    cannot locate partition 'x'; the partitions are: DEFAULT
    ");
}

#[test]
fn mauis_common_options_change_nothing() {
    let bench = busy();
    let line = "showq -C a.cfg -D 3 -F fUI -P 1 --keyfile=k --loglevel=2 --port=9 --format=x";
    assert_eq!(shown(&bench, line), shown(&bench, "showq"));
}

#[test]
fn the_json_is_plain_data() {
    let question = parse::<showres::Args>("showres keep.0.0").question();
    let list = serde_json::to_value(ask(&busy(), "root", question).unwrap()).unwrap();
    let expected = json!([{
        "name": "keep.0.0", "kind": "reservation", "origin": {"file": "maui.cfg", "line": 3},
        "start": START.0, "end": null,
        "nodes": [{"node": "g2", "tasks": 2, "cores": 2, "memory": 0, "gres": {}}],
    }]);
    assert_eq!(list["reservations"], expected);
}
