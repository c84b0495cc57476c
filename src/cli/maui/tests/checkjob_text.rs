//! What checkjob prints.

use super::*;

#[test]
fn checkjob_shows_a_running_job() {
    let text = shown(&busy(), "checkjob -v 1.head");
    assert!(text.starts_with("\n\nchecking") && text.ends_with(")\n\n"));
    assert_snapshot!(text, @r"
    checking job 1 (RM job '1.head')

    State: Running
    Creds:  user:alice  group:alice  class:batch  qos:DEFAULT
    WallTime: 00:02:10 of 1:03:00:00
    SubmitTime: Mon Jan  5 12:00:00
      (Time Queued  Total: 00:00:00  Eligible: 00:00:00)

    StartTime: Mon Jan  5 12:00:00
    Total Tasks: 8

    Req[0]  TaskCount: 8  Partition: DEFAULT
    Network: [NONE]  Memory >= 0  Disk >= 0  Swap >= 0
    Opsys: [NONE]  Arch: [NONE]  Features: [NONE]
    Exec:  ''  ExecSize: 0  ImageSize: 0
    Dedicated Resources Per Task: PROCS: 1
    Utilized Resources Per Task:  [NONE]
    Avg Util Resources Per Task:  PROCS: 0.00
    Max Util Resources Per Task:  [NONE]
    NodeAccess: SHARED
    TasksPerNode: 8  NodeCount: 1
    Allocated Nodes:
    [g1:8]
    Task Distribution: g1,g1,g1,g1,g1,g1,g1,g1


    IWD: [NONE]  Executable:  [NONE]
    Bypass: 0  StartCount: 1
    PartitionMask: [ALL]
    Flags:       RESTARTABLE

    Reservation '1' (-00:02:10 -> 1:02:57:50  Duration: 1:03:00:00)
    PE:  8.00  StartPriority:  1
    GRES: gpu@1/node (AUTO, since per task cannot fit): 1 node x 1 = 1 gpu
    GPUs on g1: 0,1 (1 asked for, 1 came with the whole node)
    ");
}

#[test]
fn checkjob_says_why_a_job_waits() {
    let bench = busy();
    let from_standing = |line| shown(&bench, line).split_once("RESTARTABLE").unwrap().1.to_owned();
    assert_snapshot!(["checkjob 3", "checkjob -v 4", "checkjob 5"].map(from_standing).join("--"), @r"
    Reservation '3' (1:02:57:50 -> 1:04:57:50  Duration: 2:00:00)
    PE:  16.00  StartPriority:  2
    job cannot run in partition DEFAULT (insufficient idle procs available: 7 < 16)

    Waits because it needs 8 cores on a node, the most free on a suitable one is 7; in use by jobs 2, 0, 1; its start is reserved for Tue Jan  6 15:00:00

    --

    PE:  2.00  StartPriority:  2
    job cannot run in partition DEFAULT (idle procs do not meet requirements : 0 of 2 procs found)
    idle procs:   7  feasible procs:   0

    Rejection Reasons: [Features     :    2][State        :    1]

    Detailed Node Availability Information:

    c1                       rejected : State
    g1                       rejected : Features
    g2                       rejected : Features
    Waits because it needs 2 cores on a node, the most free on a suitable one is 0; in use by job 0
    Earliest start: Mon Jan  5 16:00:00, unless jobs ahead of it go first

    --

    PE:  1.00  StartPriority:  2
    cannot select job 5 for partition DEFAULT (non-idle state 'Hold')

    Waits because it has a user hold, which qrls releases
    ");
}

#[test]
fn checkjob_explains_each_scope() {
    let maui_cfg = "NODECFG[GLOBAL] GRES=abaqus:5\nNODECFG[DEFAULT] GRES=tape:4\n\
                    GRESCFG[tape] SCOPE=NODE";
    let mut bench = Bench::new(NODES, maui_cfg);
    let requests = [
        "-l nodes=2:ppn=2 -W x=GRES:gpu@1",
        "-l nodes=2:ppn=2 -W x=GRES:gpu@3/job",
        "-l nodes=1:gpus=4+1:gpus=1",
        "-l procs=3 -W x=GRES:tape@2,abaqus@2",
        "-l gres=gpu:1:reseterr",
    ];
    let explained = requests.map(|options| {
        let job = bench.submit(&format!("-h {options}"));
        lines(&bench, &format!("checkjob {job}"), &["GRES", "Not in force"])
    });
    assert_snapshot!(explained.join("\n"), @r"
    GRES: gpu@1/task (AUTO, since per task fits): 4 tasks x 1 = 4 gpu
    GRES: gpu@3/job (as written): 3 gpu in all
    GRES: gpu@4/node (as written): 1 node x 4 = 4 gpu
    GRES: gpu@1/node (as written): 1 node x 1 = 1 gpu
    GRES: tape@2/node (GRESCFG[tape] SCOPE at maui.cfg:3): 2 tape on each node that it gets
    GRES: abaqus@2/job (floating resources and software count per job): 2 abaqus in all
    GRES: gpu@1/task (AUTO, since per task fits): 1 task x 1 = 1 gpu
    Not in force: GPU mode reseterr
    ");
}

#[test]
fn checkjob_shows_how_much_of_its_gpus_a_job_uses() {
    let mut bench = Bench::new("n1 np=4 gpus=3", "");
    let job = bench.submit("-l nodes=1:gpus=2:exclusive");
    bench.advance(45);
    let busy = r#"{"percent":87,"memory":95420416,"processes":[7]}"#;
    let uses = format!(r#"lanai_gres={{"uses":{{"0":{busy},"1":{{"percent":0}},"2":{{}}}}}}"#);
    bench.report("n1", &["lanai=1", &uses]);
    assert_snapshot!(lines(&bench, &format!("checkjob {job}"), &["GPU"]), @r"
    GPUs on n1: 0,1
    GPU use on n1: 1 of 2 (0: 87%, 91mb; 1: idle)
    GPU mode: exclusive_process
    ");
}

#[test]
fn checkjob_remembers_a_finished_job() {
    let mut bench = busy();
    bench.qmgr("set server keep_completed = 300").unwrap();
    bench.end(JobId(2), ExitStatus::signalled(9));
    bench.advance(60);
    let starts = ["State", "WallTime", "Reservation", "GPUs", "EndTime", "Exit"];
    assert_snapshot!(lines(&bench, "checkjob 2", &starts), @r"
    State: Completed
    WallTime: 00:02:10 of 00:45:00
    GPUs on g2: 0
    EndTime: Mon Jan  5 12:02:10
    Exit status: 265 (killed by signal 9)
    ");
}

#[test]
fn checkjob_flags_how_a_job_came_to_run() {
    let bench = marked();
    let flags = ["checkjob 0", "checkjob 5", "checkjob 6"].map(|it| lines(&bench, it, &["Flags"]));
    assert_snapshot!(flags.join("\n"), @r"
    Flags:       RESTARTABLE
    Flags:       BACKFILL RESTARTABLE PREEMPTEE
    Flags:       BACKFILL RESTARTABLE SPVIOLATION
    ");
}

#[test]
fn checkjob_shows_partitions_holds_and_a_system_priority() {
    let mut bench = Bench::new("n1\nn2", "NODECFG[n1] PARTITION=east\nNODECFG[n2] PARTITION=west");
    let id = bench.submit("-h -W x=PARTITION:west");
    let (mut view, mut job) = (bench.view().clone(), (**bench.job(id)).clone());
    job.holds.insert(Hold::System);
    job.system_priority = Some(SystemPriority::Absolute(10));
    view.cluster.jobs.insert(id, job.into());
    let args: checkjob::Args = parse("checkjob 0");
    let asked = Asked { view: &view, caller: &caller("root"), now: bench.now };
    let text = args.render(&args.question().answer(&asked).unwrap(), &Zone::utc());
    for line in ["PartitionMask: [west]\n", "Holds:    System  User  \n", "  SystemPriority:  10\n"]
    {
        assert!(text.contains(line), "{line} is not in {text}");
    }
}

#[test]
fn checkjob_tries_a_job_on_one_node_or_in_a_reservation() {
    let bench = busy();
    assert_eq!(
        lines(&bench, "checkjob -n g1 4", &["c1", "g1", "g2"]),
        "g1                       rejected : Features"
    );
    assert_snapshot!(["4", "3"].map(|job| lines(&bench, &format!("checkjob -r keep.0.0 {job}"), &["NOTE"])).join("\n"), @r"
    NOTE:  job granted access to reservation 'keep.0.0'
    NOTE:  job denied access to reservation 'keep.0.0'
    ");
    for line in ["checkjob -n n9 4", "checkjob -r keep.0.0,other 4"] {
        assert!(run(&bench, "root", line).unwrap_err().starts_with("cannot locate"));
    }
}

#[test]
fn checkjob_looks_past_the_limits_that_its_level_leaves_out() {
    let verdicts = |maui_cfg| {
        let mut bench = Bench::new("n1 np=2", &format!("BACKFILLPOLICY NONE\n{maui_cfg}"));
        bench.qsub("bob", "").unwrap();
        bench.qsub("bob", "").unwrap();
        ["soft", "HARD", "o"].map(|level| {
            shown(&bench, &format!("checkjob -l {level} 1")).contains("job can run in partition")
        })
    };
    assert_eq!(verdicts("USERCFG[bob] MAXJOB=1,2"), [false, true, true]);
    assert_eq!(verdicts("USERCFG[bob] MAXJOB=1"), [false, false, true]);
}

#[test]
fn checkjob_gives_the_request_and_a_verdict_for_each_partition_as_maui_does() {
    let mut bench = Bench::new("n1 np=4 ib\nn2 np=4\nn3", "NODECFG[n3] PARTITION=east");
    bench.submit("-h -l nodes=n1:ppn=2+n2,mem=600mb,pvmem=300mb,file=100mb,opsys=linux");
    bench.submit("-h -l nodes=1:ppn=2,pmem=50mb -W x=NODESET:ONEOF:FEATURE:ib");
    let starts = ["Req", "Net", "Opsys", "Dedicated", "NodeSet", "NodeCount", "TasksPer", "cannot"];
    let sheets = ["checkjob -v 0", "checkjob -v 1"].map(|it| lines(&bench, it, &starts));
    assert_snapshot!(sheets.join("\n"), @r"
    Req[0]  TaskCount: 3  Partition: ALL
    Network: [NONE]  Memory >= 0  Disk >= 100M  Swap >= 300M
    Opsys: linux  Arch: [NONE]  Features: [NONE]
    Dedicated Resources Per Task: PROCS: 1  MEM: 200M  SWAP: 300M  DISK: 100M
    NodeCount: 0
    cannot select job 0 for partition DEFAULT (non-idle state 'Hold')
    cannot select job 0 for partition east (non-idle state 'Hold')
    Req[0]  TaskCount: 2  Partition: ALL
    Network: [NONE]  Memory >= 50M  Disk >= 0  Swap >= 0
    Opsys: [NONE]  Arch: [NONE]  Features: [NONE]
    Dedicated Resources Per Task: PROCS: 1  MEM: 50M
    NodeSet=ONEOF:FEATURE:ib
    TasksPerNode: 2  NodeCount: 1
    cannot select job 1 for partition DEFAULT (non-idle state 'Hold')
    cannot select job 1 for partition east (non-idle state 'Hold')
    ");
}

/// As Maui 3.3.1 printed them.
#[test]
fn checkjob_counts_nodes_and_their_tasks_as_maui_does() {
    let exact = "JOBNODEMATCHPOLICY EXACTNODE";
    let cases = [
        ("", "-h -l nodes=2", "NodeCount: 0", ""),
        ("", "-h -l nodes=2:ppn=1", "TasksPerNode: 1  NodeCount: 0", ""),
        ("", "-h -l nodes=1:ppn=2", "TasksPerNode: 2  NodeCount: 1", ""),
        ("", "-h -l nodes=n1:ppn=2", "NodeCount: 0", ""),
        ("", "-h -l ncpus=3", "NodeCount: 1", "NodeCount: 1"),
        ("", "-l nodes=2", "NodeCount: 1", "NodeCount: 1"),
        ("", "-l nodes=1:ppn=1", "TasksPerNode: 1  NodeCount: 1", ""),
        ("", "-l nodes=2:ppn=1", "TasksPerNode: 1  NodeCount: 1", "NodeCount: 1"),
        ("", "-l nodes=n1+n2", "NodeCount: 2", "NodeCount: 2"),
        (exact, "-h -l nodes=2", "NodeCount: 2", "NodeCount: 2"),
        (exact, "-h -l nodes=2:ppn=1", "TasksPerNode: 1  NodeCount: 2", ""),
        (exact, "-h -l nodes=n1+n2", "NodeCount: 0", ""),
    ];
    for (maui_cfg, options, verbose, plain) in cases {
        let mut bench = Bench::new("n1 np=4\nn2 np=4", maui_cfg);
        bench.submit(options);
        let shown =
            ["checkjob -v 0", "checkjob 0"].map(|it| lines(&bench, it, &["TasksPer", "NodeCount"]));
        assert_eq!(shown, [verbose, plain], "{maui_cfg} {options}");
    }
}
