//! From the text of maui.cfg to the settings and the problems.

mod control;
mod credentials;
mod standing;
mod topology;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{Bytes, GresName, Scope};
use crate::syntax::{self, Severity, Source, examples};

fn with_nodes(config: &str, nodes: Option<&str>) -> reader::Reading {
    let mut problems = Vec::new();
    let nodes = nodes.map(|text| syntax::nodes::parse(&Source::new("nodes", text), &mut problems));
    let file = syntax::maui_cfg::parse(&Source::new("maui.cfg", config), &mut problems);
    let mut reading = read(&file.lines, nodes.as_deref());
    reading.problems.splice(..0, problems);
    reading
}

fn clean(config: &str) -> Policy {
    let reading = with_nodes(config, None);
    assert_eq!(reading.problems.iter().join("\n"), "");
    reading.policy
}

/// Checks that there is one problem for each of `expected`, and that it says that.
#[track_caller]
fn complains(config: &str, nodes: Option<&str>, expected: &[&str]) -> Policy {
    let reading = with_nodes(config, nodes);
    let said = reading.problems.iter().map(ToString::to_string).collect_vec();
    assert_eq!(said.len(), expected.len(), "{said:#?}");
    for (said, expected) in said.iter().zip(expected) {
        assert!(said.contains(expected), "{said}");
    }
    reading.policy
}

fn gres(policy: &Policy, node: &str) -> String {
    policy.node(&node.into()).gres.iter().map(|(name, it)| format!("{name}:{}", it.count)).join(",")
}

#[test]
fn the_grammar_s_examples_hold() {
    examples::check(include_str!("../../../grammar/maui-cfg.ebnf"), |text| {
        let mut problems = with_nodes(text, None).problems.into_iter();
        problems.find(|it| it.severity == Severity::Error).map(|error| error.message)
    });
}

#[test]
fn a_bad_name_among_the_admin_hosts_admits_no_more_of_them() {
    let hosts = |config, errors: &[&str]| complains(config, None, errors).operation.admin_hosts;
    assert_eq!(hosts("ADMINHOSTS a/b login c/d", &["a/b", "c/d"]), Some(vec!["login".into()]));
    assert_eq!(hosts("ADMINHOSTS a/b", &["a/b"]), Some(Vec::new()));
}

#[test]
fn admin_lists_take_commas_and_all_in_any_case() {
    let policy = clean("ADMINS root,ann bob\nADMIN2 [NONE]\n admin3 all");
    let level = |user: &str| policy.admin_level(&user.into());
    assert_eq!(["root", "ann", "bob"].map(level), [Some(AdminLevel::Admin1); 3]);
    assert_eq!(level("eve"), Some(AdminLevel::Admin3));
}

#[test]
fn the_last_plain_line_wins_and_says_so() {
    let policy = complains("ADMIN2 ann\nADMIN2 bob", None, &["2: warning: this ADMIN2 replaces"]);
    assert_eq!(policy.admins[&AdminLevel::Admin2], Admins::Users(vec!["bob".into()]));
}

#[test]
fn serverhost_wins_over_schedcfg() {
    assert_eq!(clean("SERVERHOST a\nSCHEDCFG[s] SERVER=b").server_host, Some("a".into()));
    let policy = clean("SCHEDCFG[s] SERVER=sss://b:42559");
    assert_eq!(policy.server_host, Some("b".into()));
}

#[test]
fn only_the_index_of_the_whole_cluster_is_in_force() {
    let config = "JOBNODEMATCHPOLICY[0] EXACTNODE\nJOBNODEMATCHPOLICY[big] EXACTPROC";
    let policy = complains(config, None, &["JOBNODEMATCHPOLICY[big] is not in force"]);
    assert_eq!(policy.node_match, NodeMatch { exact_node: true, exact_proc: false });
}

#[test]
fn what_lanai_does_anyway_is_quiet() {
    clean(
        "RMCFG[base] TYPE=PBS\nRMTYPE[x] PBS\nAMCFG[bank] TYPE=NONE\nSERVERMODE NORMAL\n\
         BACKFILLPOLICY FIRSTFIT\nRESERVATIONPOLICY CURRENTHIGHEST\nRESERVATIONDEPTH[0] 1\n\
         QUEUETIMEWEIGHT 1\nNODEACCESSPOLICY SHARED\nENABLEMULTIREQJOBS on\nRMPOLLINTERVAL 30",
    );
}

#[test]
fn what_served_a_separate_scheduler_is_quiet() {
    clean(
        "SERVERPORT 42559\nRMHOST[0] head\nRMCFG[base] HOST=head PORT=15001 TIMEOUT=90\n\
         CHECKPOINTEXPIRATIONTIME -1\nJOBAGGREGATIONTIME 00:00:10\nCLIENTCFG[a] CSKEY=b",
    );
}

#[test]
fn each_skipped_name_gets_its_reason() {
    for (line, reason) in [
        ("BACKFILLPOLICY SOME", "write one of FIRSTFIT, BESTFIT"),
        ("RESERVATIONDEPTH deep", "error: `deep` is not a number"),
        ("SERVERMODE TEST", "starts paused"),
        ("RMCFG[b] PORT=15051", "--listen 0.0.0.0:15051"),
        ("SCHEDCFG[s] FBSERVER=b", "NOT SUPPORTED"),
        ("USECPUTIME TRUE", "had no effect in Maui"),
        ("USERCFG[u] OMAXJOB=1", "had no effect in Maui"),
        ("AMCFG[b] TYPE=GOLD", "NOT SUPPORTED"),
        ("RMCFG[b] TYPE=LL", "NOT SUPPORTED"),
        ("FSDEPHT 7", "unknown parameter FSDEPHT; did you mean FSDEPTH?"),
        ("NODECGF[n] GRES=a", "did you mean NODECFG?"),
        ("TASKCOUNT=4", "belongs on a line of SRCFG"),
        ("NODECFG[n] GERS=a", "did you mean GRES?"),
        ("USERCFG[u] DEFAULT.FEATURES=a", "belongs on a line of CLASSCFG"),
    ] {
        complains(line, None, &[reason]);
    }
}

#[test]
fn a_node_has_its_own_gres_or_else_the_default() {
    let policy = clean(
        "NODECFG[DEFAULT] GRES=gpu:4 CFGMEM=2gb\nNODECFG[n[09-10]] GRES=NGPUS:2,matlab\n\
         NODECFG[N10.lab] RESOURCES=gpu:1,tape:3 CFGMEM=512\nNODECFG[bare]\n\
         NODECFG[GLOBAL] GRES=abaqus:10",
    );
    assert_eq!(policy.nodes.iter().map(|(name, _)| name).join(" "), "n09 n10 bare");
    assert_eq!(gres(&policy, "n09"), "gpu:2,matlab:9999");
    assert_eq!(gres(&policy, "n10"), "gpu:1,matlab:9999,tape:3");
    assert_eq!([gres(&policy, "bare"), gres(&policy, "other")], ["gpu:4", "gpu:4"]);
    let memory = |node: &str| policy.node(&node.into()).memory.map(Bytes::mb);
    assert_eq!(["n09", "n10"].map(memory), [Some(2048), Some(512)]);
    let pool = &policy.floating[&"abaqus".into()];
    assert_eq!((pool.count, pool.origin.to_string()), (10, "maui.cfg:5".into()));
}

#[test]
fn a_gres_list_with_an_error_is_left_out() {
    for (list, error) in [
        ("a:1,gpu", "`gpu` needs a count"),
        ("gpu:4097", "not a count from 0 to 4096"),
        ("gpu:a100:2", "cannot have a type such as `a100`; write gpu:2"),
        ("gpu@2", "a count follows a colon"),
        ("gpu:2:a:1", "put commas between"),
        ("", "is missing"),
    ] {
        let policy = complains(&format!("NODECFG[n1] GRES={list}"), None, &[error]);
        assert_eq!((policy.nodes.len(), gres(&policy, "n1")), (1, String::new()));
    }
}

#[test]
fn a_resource_is_floating_or_a_node_s_but_not_both() {
    let config = "NODECFG[GLOBAL] GRES=a:1,gpu:2,b:1\nNODECFG[n1] GRES=a:2";
    let errors =
        ["1: error: a is a floating resource here, but a node's in maui.cfg:2", "nodes file"];
    let policy = complains(config, Some("n1 gpus=1"), &errors);
    assert_eq!(policy.floating.keys().join(" "), "b");
}

#[test]
fn grescfg_sets_the_scope_and_ignores() {
    let policy = clean("GRESCFG[gpus] SCOPE=node\nGRESCFG[tape] IGNORE=on SCOPE=AUTO");
    assert_eq!(policy.gres[&GresName::GPU].scope.as_ref().unwrap().0, Scope::Node);
    assert_eq!(policy.gres[&"tape".into()], GresRule { scope: None, ignore: true });
    complains("GRESCFG[gpi] SCOPE=JOB", Some("n1 gpus=1"), &["resource gpi; did you mean gpu?"]);
}

#[test]
fn nodecfg_is_held_against_the_nodes_file() {
    let nodes = Some("n[1-2] gpus=2\nn3 gpus=4\nn4");
    let lacks = "1: warning: NODECFG names n5, n6, which the nodes file lacks";
    let disagrees =
        "gpu:4 disagrees with gpus=2 in the nodes file for n1, n2; the smaller count, 2,";
    complains("NODECFG[n[1-6]] GRES=gpu:4", nodes, &[lacks, disagrees]);
}

#[test]
fn lines_that_maui_botched_are_listed_as_changed() {
    let config =
        "ADMIN1 a b\nadmin2 a\n ADMIN3 a\nNODECFG[n] GRES=a\nNODECFG[GLOBAL] GRES=b\n fsdepth 1";
    let changes = with_nodes(config, None).changes;
    assert_eq!(changes.iter().map(|change| change.line.line).collect_vec(), [2, 3, 4, 6, 6]);
}

#[test]
fn the_number_of_nodes_is_bounded() {
    let config = "NODECFG[a[1-60000]]\nNODECFG[b[1-60000]]";
    assert_eq!(complains(config, None, &["2: error: NODECFG names more than"]).nodes.len(), 60_000);
}

fn jumble() -> impl Strategy<Value = String> {
    let start = "(SRCFG\\[a\\] (HOSTLIST|DAYS|RESOURCES|USERLIST|TIMELIMIT|ENDTIME)=|NODECFG\\[|\
                 NODECFG\\[n\\] GRES=|ADMIN1 |SCHEDCFG SERVER=|#INCLUDE|n1 )";
    let rest = "(PROCS|GRES|gpu|np|[0-9]{1,2}|[\\[\\]=:,;'\"\\\\#!*<^ \r\n\u{a0}éß-]){0,12}";
    proptest::string::string_regex(&format!("({start}{rest}\n){{1,3}}")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_problem_marks_real_text_and_has_a_way_out(text in jumble()) {
        for problem in with_nodes(&text, Some(&text)).problems {
            prop_assert!(problem.span.source.text.get(problem.span.bytes.clone()).is_some());
            prop_assert!(problem.help.is_some(), "{problem}");
        }
    }
}
