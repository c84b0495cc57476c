//! `SRCFG`.

use chrono::{Weekday, WeekdaySet};

use super::*;
use crate::model::{AclMark, AclTest, Affinity, Comparison, ReservedTask, Seconds};

fn one(attributes: &str) -> Standing {
    clean(&format!("SRCFG[r] HOSTLIST=n {attributes}")).standing.remove(0)
}

fn hours(count: u64) -> Seconds {
    Seconds(count * 3600)
}

#[test]
fn by_default_it_takes_whole_nodes_all_day_for_nobody() {
    let standing = one("");
    let all_day = Period::Day { days: WeekdaySet::ALL, start: Seconds(0), end: Seconds(0) };
    assert_eq!((standing.period, standing.depth, standing.task_count), (all_day, 2, None));
    assert_eq!(
        (standing.rules.task.clone(), standing.rules.acl.0.len()),
        (ReservedTask::default(), 0)
    );
}

#[test]
fn each_period_reads_its_own_times() {
    let days = WeekdaySet::from_array([Weekday::Mon, Weekday::Fri]);
    let night = one("DAYS=Monday,FRI STARTTIME=22:00:00 ENDTIME=6:00:00");
    assert_eq!(night.period, Period::Day { days, start: hours(22), end: hours(6) });
    let week = one("WSTARTTIME=1:08:00:00 WENDTIME=7:00:00:00 PERIOD=week");
    assert_eq!(week.period, Period::Week { start: hours(32), end: Seconds::WEEK });
    assert_eq!(one("PERIOD=INFINITY DAYS=ALL").period, Period::Infinity);
}

#[test]
fn what_surprises_warns_and_the_reservation_stays() {
    for (attributes, warning) in [
        ("WSTARTTIME=1", "WSTARTTIME is ignored with PERIOD=DAY"),
        ("PERIOD=WEEK ENDTIME=5:00:00:00", "ENDTIME is ignored with PERIOD=WEEK"),
        ("DAYS=SUN PERIOD=INFINITY", "DAYS is ignored with PERIOD=INFINITY"),
        ("DAYS=MON-FRI", "not a range"),
        ("MAXTIME=10:30", "hours and minutes"),
        ("USERLIST=ALL", "not everybody"),
        ("USERLIST=a b", "`b` is not ATTRIBUTE=value"),
        ("PARTITION=east", "no node is in the partition east"),
        ("FLAGS=TIMEFLEX", "means nothing"),
        ("RESOURCES=GRES=tape", "no node or pool has the resource tape"),
    ] {
        let policy = complains(&format!("SRCFG[r] TASKCOUNT=1 {attributes}"), None, &[warning]);
        assert_eq!(policy.standing.len(), 1);
    }
}

#[test]
fn lines_merge_and_only_access_lists_add_up() {
    let config = "SRCFG[b] HOSTLIST=x USERLIST=ann MAXTIME=1\nSRCFG[a] NODEFEATURES=[f][g] DEPTH=7\n\
                  SRCFG[b] HOSTLIST=y USERLIST=bob MAXTIME=2";
    let policy = complains(config, None, &["HOSTLIST replaces", "MAXTIME replaces"]);
    let [b, a] = &policy.standing[..] else { panic!() };
    assert_eq!((a.depth, a.features.iter().join(" "), b.origin.line), (7, "f g".into(), 1));
    assert!(b.hosts.len() == 1 && b.hosts[0].matches(&"Y1".into()));
    let user = |name: &str| AclTest::User(name.into());
    let tests = b.rules.acl.0.iter().map(|entry| entry.test.clone()).collect_vec();
    assert_eq!(tests, [user("ann"), AclTest::Overlap(Comparison::AtMost, Seconds(2)), user("bob")]);
}

#[test]
fn every_mark_is_read() {
    use AclMark::*;
    let standing =
        one("GROUPLIST=a-b:b=|c-,d+ ACCOUNTLIST=*e,f! CLASSLIST=!g QOSLIST=h^ TIMELIMIT=<60*");
    let read = standing.rules.acl.0.iter().map(|it| (it.test.clone(), it.mark)).collect_vec();
    let right = [
        (AclTest::Group("a-b".into()), Plain(Affinity::Positive)),
        (AclTest::Group("b".into()), Plain(Affinity::Neutral)),
        (AclTest::Group("c".into()), Plain(Affinity::Negative)),
        (AclTest::Group("d".into()), Plain(Affinity::Positive)),
        (AclTest::Account("e".into()), Required),
        (AclTest::Account("f".into()), Refused),
        (AclTest::Class("g".into()), Refused),
        (AclTest::Qos("h".into()), Excepted),
        (AclTest::Overlap(Comparison::Less, Seconds(60)), Required),
    ];
    assert_eq!(read, right);
}

#[test]
fn resources_give_the_size_of_a_task() {
    let task = |resources: &str| {
        let ReservedTask { cores, memory, gres, .. } =
            one(&format!("RESOURCES={resources}")).rules.task.clone();
        (cores, memory.mb(), gres.get(&GresName::GPU).copied())
    };
    assert_eq!(task("PROCS:1,GRES=gpu:2"), (Some(1), 0, Some(2)));
    assert_eq!(task("GRES:gpu+MEM=1gb;PROCS=2"), (Some(2), 1024, Some(1)));
    assert_eq!(task("MEM:512"), (Some(0), 512, None));
    assert_eq!(["PROCS:-1", "PROCS=ALL", "PROCS=[ALL]"].map(task), [(None, 0, None); 3]);
}

#[test]
fn one_unreadable_value_leaves_the_whole_reservation_out() {
    for bad in
        ["TASKCOUNT=two", "DEPTH=367", "USERLIST=", "USERLIST='a", "TIMELIMIT=><60", "DAYS[1]=MON"]
    {
        let config = format!("SRCFG[r] HOSTLIST=n\nSRCFG[r] {bad}\nSRCFG[s] TASKCOUNT=1");
        let policy = complains(&config, None, &["2: error", "1: warning: SRCFG[r] is left out"]);
        assert_eq!(policy.standing.iter().map(|it| &it.name).join(" "), "s");
    }
    let late =
        complains("SRCFG[r] TASKCOUNT=1 ENDTIME=30:00:00", None, &["error: ENDTIME 30:00:00"]);
    assert!(late.standing.is_empty());
}

#[test]
fn a_reservation_of_nothing_is_left_out() {
    for attributes in ["USERLIST=a", "TASKCOUNT=0", "HOSTLIST=n RESOURCES=PROCS:0"] {
        let policy = complains(&format!("SRCFG[r] {attributes}"), None, &["reserves nothing"]);
        assert!(policy.standing.is_empty());
    }
}

#[test]
fn host_expressions_are_held_against_the_nodes() {
    let check = |list: &str, expected: &[&str]| {
        complains(&format!("SRCFG[r] {list}"), Some("n1.lab\nn2\nn10\nn11 ib"), expected);
    };
    check(
        "HOSTLIST=n1",
        &["`n1` also matches n10, n11, as in Maui; for whole names only, write ^n1$"],
    );
    check("HOSTLIST=n2,m1", &["`m1` matches no node"]);
    check("HOSTLIST=^n[10-11]$", &["character class"]);
    check("NODEFEATURES=fast", &["no node has the NODEFEATURES fast"]);
    check("HOSTLIST=n,^n1$,n1|n10|n11,ALL NODEFEATURES=ib", &[]);
}

#[test]
fn old_lines_are_attributes_and_the_last_list_holds() {
    let old = "SRHOSTLIST[0] a b\nSRUSERLIST[0] ann\nSRUSERLIST[0] bob eve\nSRMAXTIME[0] 60\n\
               SRDAYS[0] MON FRI\nSRSTARTTIME[0] 8:00:00\nSRTASKCOUNT[0] 2\nSRPRIORITY[0] -3";
    let old = complains(old, None, &["SRUSERLIST replaces"]).standing.remove(0);
    let new = one("MAXTIME=60* USERLIST=bob,eve DAYS=MON,FRI STARTTIME=8:00:00 PRIORITY=-3");
    assert_eq!((old.name.as_str(), old.hosts.len(), old.task_count), ("0", 2, Some(2)));
    assert_eq!((old.period, old.rules), (new.period, new.rules));
    let spoilt = "SRHOSTLIST[r] a\nSRDEPTH[r] x";
    assert!(complains(spoilt, None, &["2: error", "is left out"]).standing.is_empty());
}

#[test]
fn values_follow_their_grammar() {
    crate::syntax::examples::check(include_str!("../../../grammar/reservation.ebnf"), |text| {
        let source = crate::syntax::Source::new("maui.cfg", &format!("SRCFG[r] HOSTLIST=n {text}"));
        let lines = crate::syntax::maui_cfg::parse(&source, &mut Vec::new()).lines;
        crate::policy::read(&lines, None).problems.first().map(ToString::to_string)
    });
}
