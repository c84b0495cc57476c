//! `-W depend=` and `-a`.

use crate::batch::testing::{Bench, START, caller, declared};
use crate::batch::{Alteration, Submitter, depend};
use crate::model::{ExitStatus, JobId};
use crate::wire::{Attribute, Code, Rejection};

const NODES: &str = "n1 np=16";
const KINDS: [&str; 4] = ["", "ok", "notok", "any"];

impl Bench {
    fn after(&mut self, dependencies: &str) -> JobId {
        self.submit(&format!("-W depend={dependencies}"))
    }

    fn fates(&self, jobs: &[JobId]) -> String {
        jobs.iter().map(|job| self.state(*job)).collect()
    }

    fn alter_one(&mut self, id: JobId, name: &str, value: &str) -> Result<(), Rejection> {
        let (caller, group) = (caller("alice"), "alice".into());
        let owner = &Submitter { caller, is_root: false, group, other_groups: vec![] };
        let changes = &[Attribute::new(name, value)];
        let alteration = Alteration { changes, owner, variables: "".into() };
        let result = self.batch.alter(&owner.caller, &id.to_string(), &alteration, self.now);
        self.settle();
        result
    }
}

#[test]
fn the_after_kinds_judge_alike_before_the_end_and_long_after_it() {
    for (status, fates) in [(Some(0), "RRCR"), (Some(1), "RCRR"), (None, "CCRR")] {
        let mut bench = Bench::new(NODES, "");
        let first = bench.submit("-h");
        let early = KINDS.map(|kind| bench.after(&format!("after{kind}:0.head")));
        bench = bench.restart(declared(NODES, ""));
        assert_eq!(bench.fates(&early), "HHHH");
        match status {
            None => bench.qdel("alice", first).unwrap(),
            Some(status) => {
                bench.batch.release(&caller("alice"), "0", &[], bench.now).unwrap();
                bench.settle();
                assert_eq!(bench.fates(&early), "RHHH");
                bench.end(first, ExitStatus(status));
            }
        }
        assert_eq!(bench.fates(&early), fates);
        bench.advance(1000);
        assert_eq!(bench.state(first), '-');
        let late = KINDS.map(|kind| bench.after(&format!("after{kind}:0")));
        assert_eq!(bench.fates(&late), fates);
        assert!(bench.view().dependents.is_empty());
    }
}

#[test]
fn a_job_says_what_it_waits_for_and_why_it_ended() {
    let mut bench = Bench::new(NODES, "");
    let [first, second] = [bench.submit(""), bench.submit("")];
    let job = bench.after("afterok:0:1");
    assert_eq!(
        bench.why(job),
        "it needs job 0 to end with status 0 (depend=afterok:0), and for 1 more"
    );
    let shown = [job, first].map(|id| depend::attribute(bench.view(), bench.job(id)).unwrap());
    assert_eq!(shown, ["afterok:0.head:1.head", "beforeok:2.head"]);
    bench.end(second, ExitStatus(3));
    assert_eq!(
        bench.job(job).comment.as_deref(),
        Some("Job deleted as result of dependency on job 1.head (afterok:1, which failed)")
    );
}

#[test]
fn a_long_chain_falls_at_once() {
    let mut bench = Bench::new(NODES, "");
    bench.qmgr("set server keep_completed = 0").unwrap();
    let first = bench.submit("");
    for number in 0..200 {
        bench.after(&format!("afterok:{number}"));
    }
    let clean_up = bench.after("afterany:200");
    bench.end(first, ExitStatus(1));
    assert_eq!((bench.view().cluster.jobs.len(), bench.state(clean_up)), (1, 'R'));
}

#[test]
fn the_array_kinds_count_members() {
    let mut bench = Bench::new(NODES, "");
    let array = bench.submit("-t 1-3%1");
    let kinds = [
        "afterstartarray:0[]",
        "afterokarray:0[]",
        "afterokarray:0[][2]",
        "afternotokarray:0[][1]",
        "afternotokarray:0[]",
        "afterany:0",
    ];
    let jobs = kinds.map(|kind| bench.after(kind));
    let early = bench.submit("-h -W depend=beforeanyarray:0[][2]");
    assert_eq!(
        bench.why(jobs[2]),
        "it needs 2 of the members of array 0[] to end with status 0 (depend=afterokarray:0[][2])"
    );
    bench.finish(array.member(1));
    assert_eq!((bench.fates(&jobs), bench.state(early)), ("HHHHCH".into(), 'H'));
    bench.end(array.member(2), ExitStatus(1));
    assert_eq!((bench.fates(&jobs), bench.state(early)), ("RCHRCH".into(), 'C'));
    bench.finish(array.member(3));
    assert_eq!(bench.fates(&jobs), "RCRRCR");
    bench.advance(301);
    bench.advance(10);
    let late =
        ["afterokarray:0[][2]", "afterokarray:0[]", "afterok:0[3]"].map(|it| bench.after(it));
    assert_eq!(bench.fates(&late), "RCR");
}

#[test]
fn an_array_waits_and_falls_as_a_whole() {
    let mut bench = Bench::new("n1 np=3", "");
    let first = bench.submit("");
    let [good, bad] =
        ["ok", "notok"].map(|it| bench.submit(&format!("-t 1-999 -W depend=after{it}:0")));
    let of_dormant = bench.after("afterok:1[999]");
    bench.finish(first);
    let count = |array| bench.view().cluster.member_count(array);
    assert_eq!((count(good).running, count(bad).unstarted), (3, 999));
    assert!(bench.view().cluster.pattern_of(good.member(999)).unwrap().holds.is_empty());
    bench.batch.delete(&caller("alice"), "1[]", Some("array_range=999"), bench.now).unwrap();
    bench.settle();
    assert_eq!(bench.state(of_dormant), 'C');
}

#[test]
fn the_before_kinds_fill_an_on() {
    let mut bench = Bench::new(NODES, "");
    let last = bench.after("on:2");
    assert_eq!(bench.qsub("bob", "-W depend=before:0").unwrap_err().code, Code::BAD_DEPENDENCY);
    let first = bench.after("beforeok:0");
    assert_eq!(bench.refusal("-W depend=afterok:0,before:0"), "job 0 would wait for itself");
    bench.finish(first);
    assert_eq!(
        bench.why(last),
        "it needs 1 more job to name it in a before dependency (depend=on:1)"
    );
    let second = bench.after("beforeany:0");
    assert_eq!(bench.state(last), 'H');
    bench.end(second, ExitStatus(1));
    assert_eq!(bench.state(last), 'R');
    assert_eq!(
        bench.refusal("-W depend=before:0"),
        "for before:0, job 0 must wait with depend=on:COUNT"
    );
}

#[test]
fn a_set_is_released_when_it_is_whole() {
    let mut bench = Bench::new(NODES, "");
    let set = [bench.after("synccount:2"), bench.after("syncwith:0")];
    assert_eq!(bench.fates(&set), "HH");
    let last = bench.after("syncwith:0");
    assert_eq!((bench.fates(&set), bench.state(last)), ("RR".into(), 'R'));
    let set = [bench.after("synccount:2"), bench.after("syncwith:3")];
    bench.qdel("alice", set[0]).unwrap();
    assert_eq!(bench.fates(&set), "CC");
}

#[test]
fn what_names_nothing_is_refused() {
    let mut bench = Bench::new(NODES, "");
    bench.submit("");
    bench.submit("-t 1-3");
    for (options, reason) in [
        ("-W depend=afterok:9", "this server has no job \"9\", and no record of its end"),
        ("-l depend=afterok:1[4]", "this server has no job \"1[4]\", and no record of its end"),
        ("-W depend=afterokarray:0", "job 0 is no array; leave out \"array\""),
        ("-W depend=afterokarray:1[][4]", "array 1[] has only 3 members"),
        ("-t 1-2 -W depend=on:1", "an array cannot have on; use the after kinds"),
    ] {
        assert_eq!(bench.refusal(options), reason);
    }
}

#[test]
fn qalter_changes_a_kind_and_a_manager_may_release() {
    let mut bench = Bench::new(NODES, "");
    bench.submit("");
    let [job, other] = [bench.after("afterok:0,afterany:0"), bench.after("afterok:1")];
    assert_eq!(
        bench.alter_one(job, "depend", "after:2").unwrap_err().detail(),
        "job 1 would wait for itself"
    );
    bench.alter_one(job, "depend", "afterok").unwrap();
    assert_eq!(
        depend::attribute(bench.view(), bench.job(job)).unwrap(),
        "afterany:0.head,beforeok:2.head"
    );
    bench.alter_one(job, "depend", "afterany").unwrap();
    bench.batch.release(&caller("alice"), "2", &[], bench.now).unwrap();
    bench.settle();
    assert_eq!(bench.fates(&[job, other]), "RH");
    bench
        .batch
        .release(&caller("root"), "2", &[Attribute::new("Hold_Types", "s")], bench.now)
        .unwrap();
    bench.settle();
    assert_eq!(bench.state(other), 'R');
    let array = bench.submit("-t 1-500 -W depend=afterok:0");
    bench.qdel("alice", array).unwrap();
    assert!(bench.view().dependents.is_empty());
}

#[test]
fn a_job_waits_for_its_start_time_across_a_restart() {
    let mut bench = Bench::new(NODES, "");
    let at = |seconds| format!("-W Execution_Time={}", START.0 + seconds);
    let array = bench.submit(&format!("-t 1-2 {}", at(100)));
    let jobs =
        [bench.submit(&at(-5)), array.member(2), bench.submit(&at(100)), bench.submit(&at(100))];
    assert_eq!(bench.why(jobs[2]), "it is not to start before Mon Jan  5 12:01:40 (-a)");
    bench = bench.restart(declared(NODES, ""));
    bench.alter_one(jobs[3], "Execution_Time", &(START.0 + 200).to_string()).unwrap();
    bench.advance(99);
    assert_eq!(bench.fates(&jobs), "RWWW");
    bench.advance(1);
    assert_eq!(bench.fates(&jobs), "RRRW");
    assert_eq!(bench.job(jobs[2]).eligible_since, bench.now);
}
