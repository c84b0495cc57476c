//! What showq prints.

use super::*;
use crate::batch::maui::showq::JobList;

#[test]
fn showq_has_three_sections() {
    assert_snapshot!(shown(&busy(), "showq"), @r"
    ACTIVE JOBS--------------------
    JOBNAME            USERNAME      STATE  PROC   REMAINING            STARTTIME

    2                       bob    Running     1    00:42:50  Mon Jan  5 12:00:00
    0                     alice    Running     8     3:57:50  Mon Jan  5 12:00:00
    1                     alice    Running     8  1:02:57:50  Mon Jan  5 12:00:00

         3 Active Jobs      17 of   24 Processors Active (70.83%)
                             3 of    3 Nodes Active      (100.00%)

    IDLE JOBS----------------------
    JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME

    3                     alice       Idle    16     2:00:00  Mon Jan  5 12:00:00
    4                       bob       Idle     2     1:00:00  Mon Jan  5 12:00:00

    2 Idle Jobs

    BLOCKED JOBS----------------
    JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME

    5                     carol       Hold     1 99:23:59:59  Mon Jan  5 12:00:00

    Total Jobs: 6   Active Jobs: 3   Idle Jobs: 2   Blocked Jobs: 1
    ");
}

#[test]
fn showq_counts_in_the_singular_and_leaves_out_nodes_of_one_core() {
    let mut bench = Bench::new("n1", "");
    bench.qsub("a-very-long-name", "").unwrap();
    bench.submit("-l walltime=10");
    assert_snapshot!(shown(&bench, "showq").replace(" \n", "_\n"), @r"
    ACTIVE JOBS--------------------
    JOBNAME            USERNAME      STATE  PROC   REMAINING            STARTTIME

    0                  a-very-long-name    Running     1 99:23:59:59  Mon Jan  5 12:00:00

         1 Active Job        1 of    1 Processors Active (100.00%)

    IDLE JOBS----------------------
    JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME

    1                     alice       Idle     1    00:00:10  Mon Jan  5 12:00:00

    1 Idle Job_

    BLOCKED JOBS----------------
    JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME


    Total Jobs: 2   Active Jobs: 1   Idle Jobs: 1   Blocked Jobs: 0
    ");
}

#[test]
fn showq_details_each_section() {
    let bench = busy();
    let tables = ["-r", "-i -p DEFAULT", "-b", "-bv", "-iv -u bob", "-i -u nobody"];
    assert_snapshot!(tables.map(|it| shown(&bench, &format!("showq {it}"))).join("--\n"), @r"
               JobName  S Par  Effic  XFactor  Q      User    Group    MHost Procs   Remaining            StartTime

                     2  R DEF ------      1.0 DE       bob      bob       g2     1    00:42:50  Mon Jan  5 12:00:00
                     0  R DEF ------      1.0 DE     alice    alice       c1     8     3:57:50  Mon Jan  5 12:00:00
                     1  R DEF ------      1.0 DE     alice    alice       g1     8  1:02:57:50  Mon Jan  5 12:00:00

      3 Jobs      17 of    24 Processors Active (70.83%)
    --
    Partition: DEFAULT
               JobName    Priority  XFactor  Q      User    Group  Procs     WCLimit     Class      SystemQueueTime

                     3*          2      1.0  -     alice    alice     16     2:00:00     batch  Mon Jan  5 12:00:00
                     4           2      1.0  -       bob      bob      2     1:00:00     batch  Mon Jan  5 12:00:00

    Jobs: 2  Total Backlog:  34.00 ProcHours  (1.42 Hours)
    --
               JobName      User               Reason

                     5     carol 'Hold'
    --
               JobName      User               Reason

                     5     carol 'Hold'  it has a user hold, which qrls releases
    --
               JobName    Priority  XFactor  Q      User    Group  Procs     WCLimit     Class      SystemQueueTime

                     4           2      1.0  -       bob      bob      2     1:00:00     batch  Mon Jan  5 12:00:00  it needs 2 cores on a node, the most free on a suitable one is 0; in use by job 0

    Jobs: 1  Total Backlog:  2.00 ProcHours  (0.08 Hours)
    --
               JobName    Priority  XFactor  Q      User    Group  Procs     WCLimit     Class      SystemQueueTime


    Jobs: 0  Total Backlog:  0.00 ProcHours  (0.00 Hours)
    ");
}

#[test]
fn of_like_jobs_only_those_with_room_are_about_to_start() {
    let mut bench = Bench::new("n1 np=2", "");
    bench.qmgr("set server scheduling = False").unwrap();
    for _ in 0..4 {
        bench.submit("-l walltime=60");
    }
    let mut view = bench.view().clone();
    view.cluster.settings = Bench::new("n1", "").view().cluster.settings.clone();
    let asked = Asked { view: &view, caller: &caller("root"), now: START };
    let list = ListJobs { explain: true, ..ListJobs::default() }.answer(&asked).unwrap();
    let starting =
        list.eligible.jobs.iter().map(|it| it.reason.as_ref().unwrap().wait == Wait::Starting);
    assert_eq!(starting.collect_vec(), [true, true, false, false]);
}

#[test]
fn showq_marks_how_a_job_came_to_run_and_names_its_partition() {
    let text = shown(&marked(), "showq -r");
    let rows = text.lines().filter_map(|row| row.get(17..25)).filter(|it| it.contains(" R "));
    let expected = ["0  R eas", "1- R eas", "4+ R eas", "5* R eas", "6_ R eas"];
    assert_eq!(rows.sorted().collect_vec(), expected);
}

#[test]
fn brief_rows_read_back_as_they_were() {
    let bench = busy();
    let question = parse::<showq::Args>("showq").question();
    let caller = caller("root");
    let list = question.answer(&Asked { view: bench.view(), caller: &caller, now: bench.now });
    let (list, json) = list.map(|it| (format!("{:?}", it.running.jobs), json!(it))).unwrap();
    assert!(json["running"][0].is_array(), "{json}");
    let read: JobList = serde_json::from_value(json).unwrap();
    assert_eq!(format!("{:?}", read.running.jobs), list);
}
