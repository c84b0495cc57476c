//! Changing the configuration of a running server.

use crate::batch::maui::Instruction;
use crate::batch::maui::schedctl::Schedctl;
use crate::batch::testing::{Bench, caller, declared};
use crate::model::{Hold, Seconds};
use crate::sched::Pass;
use crate::syntax::Source;
use crate::wire::Rejection;

const NODES: &str = "n1 np=4";

fn reload(bench: &mut Bench, maui_cfg: &str) {
    bench.batch.reload(declared(NODES, maui_cfg), bench.now).unwrap();
    bench.settle();
}

fn amend(bench: &mut Bench, line: &str) -> Result<Vec<String>, Rejection> {
    let result = bench.batch.amend(line);
    bench.settle();
    result
}

fn value(bench: &Bench, name: &str) -> String {
    bench.view().policy.parameters().into_iter().find(|it| it.name == name).unwrap().value
}

fn schedctl(bench: &mut Bench, switch: Schedctl) {
    switch.carry_out(&mut bench.batch, &caller("root"), bench.now).unwrap();
    bench.settle();
}

#[test]
fn a_reload_strands_a_job_and_the_next_frees_it() {
    let mut bench = Bench::new(NODES, "NODECFG[n1] GRES=gpu:2");
    let running = bench.submit("-W x=GRES:gpu@1");
    let waiting = bench.submit("-W x=GRES:gpu@2");
    reload(&mut bench, "NODECFG[n1] GRES=gpu:1");
    assert!(bench.job(waiting).holds.contains(&Hold::Stranded));
    reload(&mut bench, "NODECFG[n1] GRES=gpu:3");
    assert_eq!([running, waiting].map(|job| bench.holding(job)), ["n1:1 gpu 0", "n1:1 gpu 1,2"]);
}

#[test]
fn a_new_error_keeps_the_old_configuration() {
    let mut bench = Bench::new(NODES, "QUEUETIMEWEIGHT 3");
    let mut files = declared(NODES, "QUEUETIMEWEIGHT 4");
    let source = Source::new("maui.cfg", "DEFERTIME soon");
    files.problems.push(source.span_of(&source.text).error("not a duration"));
    let refusal = bench.batch.reload(files, bench.now).unwrap_err();
    assert!(refusal.text.ends_with("maui.cfg:1: error: not a duration"), "{refusal}");
    assert_eq!(value(&bench, "QUEUETIMEWEIGHT"), "3");
}

#[test]
fn an_amendment_lasts_until_the_file_changes_its_own_mind() {
    let mut bench = Bench::new(NODES, "QUEUETIMEWEIGHT 3");
    amend(&mut bench, "QUEUETIMEWEIGHT 20").unwrap();
    reload(&mut bench, "QUEUETIMEWEIGHT 3\nXFACTORWEIGHT 1");
    assert_eq!(value(&bench, "QUEUETIMEWEIGHT"), "20");
    reload(&mut bench, "QUEUETIMEWEIGHT 4");
    assert_eq!(value(&bench, "QUEUETIMEWEIGHT"), "4");
}

#[test]
fn an_amended_limit_is_in_force_at_once_and_a_bad_one_is_refused() {
    let mut bench = Bench::new(NODES, "USERCFG[alice] MAXJOB=1");
    let second = [(); 2].map(|()| bench.submit(""))[1];
    for bad in ["NOSUCH 1", "USERCFG[alice] MAXJOB=many", "USERCFG[alice] MAXJOBZ=2", "A 1\nB 2"] {
        assert!(amend(&mut bench, bad).is_err(), "{bad}");
    }
    assert_eq!(bench.holding(second), "waits");
    amend(&mut bench, "USERCFG[alice] MAXJOB=2").unwrap();
    assert_eq!(bench.holding(second), "n1:1");
}

#[test]
fn a_pause_voids_a_pass_that_was_under_way() {
    let mut bench = Bench::new(NODES, "");
    schedctl(&mut bench, Schedctl::Pause);
    let job = bench.submit("");
    Schedctl::Resume { after: Seconds(0) }
        .carry_out(&mut bench.batch, &caller("root"), bench.now)
        .unwrap();
    let plan = Pass::run(bench.view(), bench.now).into_plan();
    assert_eq!(plan.starts.len(), 1);
    schedctl(&mut bench, Schedctl::Pause);
    bench.batch.carry_out(plan, bench.now);
    assert_eq!(bench.holding(job), "waits");
}

#[test]
fn a_step_is_one_pass_and_a_resumption_may_be_delayed() {
    let mut bench = Bench::new(NODES, "");
    schedctl(&mut bench, Schedctl::Pause);
    let first = bench.submit("");
    schedctl(&mut bench, Schedctl::Step);
    let second = bench.submit("");
    schedctl(&mut bench, Schedctl::Resume { after: Seconds(60) });
    assert_eq!([first, second].map(|job| bench.holding(job)), ["n1:1", "waits"]);
    bench.advance(60);
    assert_eq!(bench.holding(second), "n1:1");
}
