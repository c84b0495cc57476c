use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::stock::{Health, Mom};
use super::{Site, assert_has};
use crate::batch::maui::checknode::CheckNode;
use crate::batch::maui::{Asked, Question};
use crate::batch::testing::{START, caller};

#[test]
fn a_start_without_an_answer_is_neither_lost_nor_repeated() {
    for has_started in [true, false] {
        let mut site = Site::new("n1 np=1", "");
        site.server.health = Health::DiesAtStart { has_started };
        let (first, second) = (site.submit(""), site.submit(""));
        site.advance(30);
        site.server.health = Health::Up;
        site.advance(10);
        assert_eq!(site.states(&[&first, &second]), "RQ");
        assert_eq!(site.sent("run").len(), if has_started { 1 } else { 2 });
    }
}

#[test]
fn a_start_that_a_crash_kept_from_the_server_is_made_again() {
    let mut site = Site::new("n1 np=1", "");
    let job = site.server.qsub("alice", "");
    site.survey();
    site.decide();
    site = site.restart("");
    assert_eq!((site.states(&[&job]).as_str(), site.sent("run").len()), ("R", 1));
}

#[test]
fn nothing_is_decided_while_the_server_is_away() {
    let mut site = Site::new("n1 np=1", "JOBMAXOVERRUN 0");
    let (first, second) = (site.submit("-l walltime=10"), site.submit(""));
    site.server.health = Health::Down;
    site.advance(100);
    assert_eq!(site.why(&second), "pbs_server does not answer");
    site.server.set(&first, &[("Resource_List.walltime", "01:00:00")]);
    site.server.health = Health::Up;
    site.advance(20);
    site.server.jobs.remove(&first);
    site.settle();
    assert_eq!((site.sent("delete").len(), site.states(&[&second]).as_str()), (0, "R"));
}

#[test]
fn a_job_that_changes_just_before_its_start_is_left_alone() {
    for change in [("job_state", "H"), ("Resource_List.nodes", "1:ppn=9")] {
        let mut site = Site::new("n1 np=1", "");
        let job = site.server.qsub("alice", "");
        site.survey();
        site.decide();
        site.server.set(&job, &[change]);
        site.make_calls();
        site.settle();
        assert_eq!(site.server.changes, [""; 0]);
    }
}

#[test]
fn a_node_that_fails_is_avoided_and_the_job_keeps_its_place() {
    for fault in [Mom::Refuses, Mom::Bounces] {
        let mut site = Site::new("good np=1\nbad np=1", "");
        site.server.moms.insert("bad", fault);
        let (first, second) = (site.submit(""), site.submit(""));
        assert_eq!(site.sent("run"), ["0 bad:ppn=1", "0 good:ppn=1"]);
        assert_eq!(
            (site.job(&first).setbacks.failed_starts, site.job(&first).eligible_since),
            (0, START)
        );
        let asked = Asked { view: site.view(), caller: &caller("root"), now: START };
        let node = CheckNode { node: "bad".into() }.answer(&asked).unwrap();
        assert_has(&node.avoided.unwrap(), "is left alone until");
        site.advance(600);
        assert!(site.sent("run").len() < 9, "{:?}", site.sent("run"));
        assert!(site.job(&second).holds.is_empty());
        site.server.moms.clear();
        site.advance(700);
        assert_eq!(site.states(&[&first, &second]), "RR");
    }
}

#[test]
fn a_job_that_fails_everywhere_is_held_in_the_end() {
    let mut site = Site::new("a np=1\nb np=1\nc np=1", "DEFERCOUNT 2");
    site.server.moms.extend(["a", "b", "c"].map(|node| (node, Mom::Bounces)));
    let job = site.submit("");
    site.advance(60);
    assert_has(&site.why(&job), "3 starts failed");
}

#[test]
fn a_job_that_fails_where_others_run_does_not_keep_the_node_from_them() {
    let mut site = Site::new("n1 np=2", "DEFERCOUNT 2");
    let poison = site.submit("-W Job_Name=poison -l nodes=1:ppn=2");
    let other = site.submit("");
    site.advance(35);
    assert_eq!(site.states(&[&other]), "R");
    site.end(&other);
    site.advance(30);
    assert_has(&site.why(&poison), "3 starts failed");
    assert!(site.view().cluster.nodes[0].is_usable());
}

#[test]
fn nodes_follow_the_server_s_word() {
    for state in ["down", "offline,job-exclusive", "busy", "state-unknown"] {
        let mut site = Site::new("n1 np=1", "");
        site.server.states.insert("n1", state);
        let job = site.submit("");
        assert_has(&site.why(&job), "n1");
        site.server.states.clear();
        site.advance(200);
        assert_eq!(site.sent("run"), ["0 n1:ppn=1"], "{state}");
    }
}

#[derive(Clone, Debug)]
enum Step {
    Submit(&'static str),
    End(usize),
    Requeue(usize),
    Survey,
    Decide,
    Call,
    Die(bool),
    Recover,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    let requests = vec!["-l gpus=1", "-l gpus=2", "-l nodes=2:ppn=1:gpus=1", "-l nodes=1:ppn=2"];
    prop_oneof![
        4 => prop::sample::select(requests).prop_map(Step::Submit),
        3 => (0..8_usize).prop_map(Step::End),
        1 => (0..8_usize).prop_map(Step::Requeue),
        4 => Just(Step::Survey),
        4 => Just(Step::Decide),
        4 => Just(Step::Call),
        1 => any::<bool>().prop_map(Step::Die),
        2 => Just(Step::Recover),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn no_gpu_is_ever_named_to_two_running_jobs(steps in prop::collection::vec(step(), 0..80)) {
        let policy = "NODECFG[DEFAULT] GRES=gpu:2";
        let mut site = Site::new("n1 np=4 gpus=2\nn10 np=4 gpus=2\nm np=4", policy);
        for step in steps {
            let running = |site: &Site| -> Vec<String> {
                site.server.jobs.keys().filter(|id| site.server.get(id, "job_state") == "R").cloned().collect()
            };
            match step {
                Step::Submit(options) => drop(site.server.qsub("alice", options)),
                Step::End(at) => running(&site).get(at).into_iter().for_each(|id| site.server.end(id)),
                Step::Requeue(at) => running(&site).get(at).into_iter().for_each(|id| site.server.requeue(id, "0")),
                Step::Survey => site.survey(),
                Step::Decide => site.decide(),
                Step::Call if site.view().attachment.is_current => site.make_calls(),
                Step::Call => {}
                Step::Die(has_started) => site.server.health = Health::DiesAtStart { has_started },
                Step::Recover => site.server.health = Health::Up,
                Step::Restart => site = site.restart(policy),
            }
            let mut named = std::collections::HashSet::new();
            for id in running(&site) {
                let get = |name| site.server.get(&id, name);
                let told = get("Variable_List").split_once("DEVICES=").unwrap().1.split('\\').map(|it| it.trim_matches(','));
                for (host, _) in crate::wire::hosts::parse_exec_host(get("exec_host")).unwrap() {
                    let assigned = get("exec_gpus").split('+').filter_map(|it| it.strip_prefix(&format!("{host}-gpu/")));
                    let gpus: std::collections::BTreeSet<_> = told.clone().chain(assigned).filter(|it| !it.is_empty()).collect();
                    for gpu in gpus {
                        prop_assert!(named.insert(format!("{host}/{gpu}")), "{host}/{gpu} in {:#?}", site.server.jobs);
                    }
                }
            }
        }
    }
}
