//! Events, workload records and statistics.

use itertools::Itertools;

use crate::batch::maui::showgrid::GridStatistics;
use crate::batch::maui::showstats::*;
use crate::batch::maui::{Asked, Instruction, Question};
use crate::batch::testing::{Bench, START, caller, declared};
use crate::batch::{Event, Stored, workload};
use crate::model::{CredentialKind, ExitStatus, Finished, JobId, Seconds};

fn ask<Q: Question>(bench: &Bench, question: Q) -> Q::Answer {
    question.answer(&Asked { view: bench.view(), caller: &caller("root"), now: bench.now }).unwrap()
}

fn fields(bench: &Bench, id: JobId) -> Vec<String> {
    let record = workload::record(Finished::of(bench.job(id)).unwrap(), bench.view());
    record.split_whitespace().map(Into::into).collect()
}

fn alerts(bench: &Bench) -> Vec<String> {
    let alerts = bench.events.iter().filter(|event| matches!(event, Event::Alert(_)));
    alerts.map(Event::to_string).collect()
}

fn delete(bench: &mut Bench, id: JobId, extension: Option<&str>) {
    bench.batch.delete(&caller("root"), &id.to_string(), extension, bench.now).unwrap();
    bench.settle();
    bench.bury();
}

#[test]
fn a_record_has_mauis_44_fields_whatever_the_user_wrote() {
    let mut bench = Bench::new("n1 np=4 fast", "RMCFG[base] TYPE=PBS");
    let id = bench.submit("-l nodes=1:ppn=4:fast,walltime=600,pmem=100mb");
    bench.advance(60);
    bench.end(id, ExitStatus(3));
    let mut job = (**bench.job(id)).clone();
    job.credentials.account = Some("a b\nc".into());
    bench.batch.save(job);
    let (start, end) = (START.0, bench.now.0);
    let expected = format!(
        "{id} 0 4 alice alice 600 Completed [batch:1] {start} {start} {start} {end} [NONE] [NONE] \
         [NONE] >= 100M >= 0M [fast] {start} 4 4 [NONE]:DEFAULT [RESTARTABLE] a_b_c [NONE] [NONE] 0 \
         0.00 DEFAULT 1 100M 0M 0M 0 2140000000 n1 base [NONE] [NONE] [DEFAULT] [NONE] [NONE]"
    );
    assert_eq!(fields(&bench, id).join(" "), expected);
    assert_eq!(
        workload::feedback(Finished::of(bench.job(id)).unwrap()).join(" "),
        format!(
            "{id} alice [NONE] Completed [NONE] {start} {start} {end} 1.000000 600 4 400 0.000000 \
             0.000000 0 0"
        )
    );
}

#[test]
fn jobs_that_did_not_end_by_themselves_are_not_completed() {
    let mut bench = Bench::new("n1 np=4", "");
    let [cancelled, overrun, lost, failed] = [(); 4].map(|()| bench.submit("-r n"));
    delete(&mut bench, cancelled, None);
    bench.end(overrun, ExitStatus::OVER_WALLTIME);
    bench.end(lost, ExitStatus::LOST);
    bench.end(failed, ExitStatus(1));
    let states = [cancelled, overrun, lost, failed].map(|id| fields(&bench, id).remove(6));
    assert_eq!(states, ["Removed", "Removed", "Vacated", "Completed"]);
    let done = ask(&bench, SchedulerStatistics).completed;
    assert_eq!((done.successful, done.jobs), (1, 4));
    let kinds =
        alerts(&bench).into_iter().map(|it| it.split(":  job '").next().unwrap().to_owned());
    assert_eq!(kinds.sorted().collect_vec(), ["JOBCORRUPTION", "JOBWCVIOLATION"]);
}

#[test]
fn each_step_of_a_job_is_told_once() {
    let mut bench = Bench::new("n1", "");
    let id = bench.submit("-h -l walltime=60");
    bench.batch.release(&caller("alice"), &id.to_string(), &[], bench.now).unwrap();
    bench.settle();
    bench.advance(5);
    bench.batch.rerun(id, "by a test".into(), bench.now).unwrap();
    bench.bury();
    delete(&mut bench, id, Some("delpurge=1"));
    let steps = [
        "is submitted by alice@head to batch (cores 1, walltime 00:01:00)",
        "is held (user)",
        "is released",
        "starts on n1",
        "is requeued: by a test",
        "starts on n1",
        "is to be deleted for root@head",
        "ends after 00:00:00 with status 271 (Removed): purged",
    ];
    let told = bench.events.iter().map(Event::to_string).collect_vec();
    assert_eq!(told, steps.map(|step| format!("job {id} {step}")));
    bench.advance(5);
    let report = ask(&bench, SchedulerStatistics);
    assert_eq!((report.completed.requeued_core_seconds, report.core_seconds_in_use), (5.0, 5));
}

#[test]
fn a_job_that_alone_exceeds_a_limit_is_told_of_at_intervals() {
    let policy = "NOTIFICATIONPROGRAM tell\nNOTIFICATIONINTERVAL 100\nUSERCFG[alice] MAXPROC=2";
    let mut bench = Bench::new("n1 np=4", policy);
    let [.., wide] = [2, 2, 3].map(|cores| bench.submit(&format!("-l nodes=1:ppn={cores}")));
    (0..6).for_each(|_| bench.advance(30));
    let alerts = alerts(&bench);
    assert_eq!(alerts.len(), 2);
    assert!(alerts.iter().all(|it| it.starts_with(&format!("job {wide} violates active HARD"))));
}

#[test]
fn ended_jobs_count_by_credential_and_by_cell() {
    let mut bench = Bench::new("n1 np=4", "PLOTMAXPROC 2");
    let first = bench.submit("-l nodes=1:ppn=4,walltime=200");
    let second = bench.qsub("bob", "-l walltime=100").unwrap();
    bench.advance(100);
    bench.end(first, ExitStatus(0));
    bench.advance(50);
    bench.end(second, ExitStatus(0));

    let users = CredentialStatistics { kind: CredentialKind::User, name: None, all: false };
    let rows = ask(&bench, users).credentials.into_iter().map(|row| {
        let done = row.activity.completed;
        (row.name, done.core_seconds, done.queue_seconds, done.expansion)
    });
    assert_eq!(
        rows.collect_vec(),
        [("alice".into(), 400.0, 0, 0.5), ("bob".into(), 50.0, 100, 1.5)]
    );
    let cells = ask(&bench, GridStatistics).cells.into_iter().map(|it| (it.cores, it.walltime.0));
    assert_eq!(cells.collect_vec(), [(1, 120), (2, 240)]);
}

#[test]
fn node_times_leave_out_an_outage_of_the_server_and_begin_anew_at_a_reset() {
    let mut bench = Bench::new("n1 np=4", "");
    bench.advance(30);
    bench.submit("-l walltime=9999");
    bench.advance(30);
    let stored = Stored { cluster: bench.view().cluster.clone(), applied: Some(<_>::default()) };
    let mut bench = Bench::resume(stored, declared("n1 np=4", ""), bench.now + Seconds(1000));
    bench.report_all();
    bench.advance(10);
    let figures = |bench: &Bench| {
        let (all, node) =
            (ask(bench, SchedulerStatistics), &ask(bench, NodeStatistics)[0].nodes[0]);
        (all.since, all.active.0, all.core_seconds_up, all.core_seconds_in_use, node.time_busy.0)
    };
    assert_eq!(figures(&bench), (START, 70, 280, 40, 40));

    assert!(ResetStatistics.carry_out(&mut bench.batch, &caller("alice"), bench.now).is_err());
    let reset = ResetStatistics.carry_out(&mut bench.batch, &caller("root"), bench.now).unwrap();
    bench.settle();
    bench.advance(5);
    assert_eq!(figures(&bench), (reset.since, 5, 20, 5, 5));
}
