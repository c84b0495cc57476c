//! Who may do what. `op` is an operator and `boss` a manager.

use crate::batch::testing::{Bench, caller};
use crate::batch::{Caller, Standing, Submitter, select, status};
use crate::model::JobId;
use crate::syntax::{Source, qmgr};
use crate::wire::{Attribute, Code, Operator, Rejection};

/// With a held job of alice's, number 0.
fn bench() -> Bench {
    let mut bench = Bench::new("n1 np=8", "");
    bench.qmgr("set server operators = op@head\nset server managers = boss@*").unwrap();
    bench.submit("-h");
    bench
}

fn allowed(action: impl Fn(&mut Bench, &Caller) -> Result<(), Rejection>) -> Vec<&'static str> {
    let may = |user: &&str| match action(&mut bench(), &caller(user)) {
        Ok(()) => true,
        Err(refusal) => {
            assert_eq!(refusal.code, Code::NOT_PERMITTED, "{refusal}");
            false
        }
    };
    ["alice", "bob", "op", "boss", "root"].into_iter().filter(may).collect()
}

#[test]
fn the_owner_and_the_staff_delete_and_only_the_staff_purges() {
    let delete = |how| allowed(|bench, who| bench.batch.delete(who, "0", how, bench.now));
    assert_eq!(delete(None), ["alice", "op", "boss", "root"]);
    assert_eq!(delete(Some("delpurge=1")), ["op", "boss", "root"]);
}

#[test]
fn qdel_all_takes_only_ones_own_jobs() {
    let mut bench = bench();
    let own = bench.qsub("bob", "-h").unwrap();
    bench.batch.delete(&caller("bob"), "all", None, bench.now).unwrap();
    assert_eq!([bench.state(JobId(0)), bench.state(own)], ['H', 'C']);
}

#[test]
fn each_hold_needs_its_role_to_be_set_and_lifted() {
    let cases: [(_, &[_]); 3] = [
        ("u", &["alice", "op", "boss", "root"]),
        ("o", &["op", "boss", "root"]),
        ("us", &["boss", "root"]),
    ];
    for (letters, users) in cases {
        let types = [Attribute::new("Hold_Types", letters)];
        assert_eq!(allowed(|bench, who| bench.batch.hold(who, "0", &types, bench.now)), users);
        assert_eq!(allowed(|bench, who| bench.batch.release(who, "0", &types, bench.now)), users);
    }
}

#[test]
fn a_job_starts_when_its_last_hold_is_lifted() {
    let (mut bench, operators) = (bench(), [Attribute::new("Hold_Types", "o")]);
    bench.batch.hold(&caller("op"), "0", &operators, bench.now).unwrap();
    for (user, types, state) in [("alice", &[][..], 'H'), ("op", &operators, 'R')] {
        bench.batch.release(&caller(user), "0", types, bench.now).unwrap();
        bench.settle();
        assert_eq!(bench.state(JobId(0)), state);
    }
}

#[test]
fn operators_switch_things_and_managers_configure_them() {
    let manage = |command| {
        let commands = qmgr::changes(&Source::new("qmgr", command), &mut Vec::new());
        allowed(|bench, who| bench.batch.manage(who, &commands[0].1, bench.now).map(drop))
    };
    for command in ["set node n1 state = offline", "set queue batch started = false"] {
        assert_eq!(manage(command), ["op", "boss", "root"]);
    }
    for command in ["set server scheduling = true, managers += op@*", "create queue q", "d n n1"] {
        assert_eq!(manage(command), ["boss", "root"]);
    }
}

#[test]
fn without_query_other_jobs_users_see_only_their_own() {
    let stat = |bench: &mut Bench, who: &Caller| {
        bench.qmgr("set server query_other_jobs = false").unwrap();
        let listed = select(bench.view(), who, &[], bench.now)?.len();
        let named = status::jobs_named(bench.view(), who, "0").map(drop);
        assert_eq!(listed, usize::from(named.is_ok()));
        named
    };
    assert_eq!(allowed(stat), ["alice", "op", "boss", "root"]);
}

#[test]
fn select_compares_users_states_and_amounts() {
    let mut bench = bench();
    bench.qsub("bob", "-l mem=2gb").unwrap();
    bench.qsub("bob", "-l mem=512mb").unwrap();
    let chosen = |criterion: Attribute| {
        let jobs = select(bench.view(), &caller("carol"), &[criterion], bench.now).unwrap();
        jobs.iter().map(|job| job.id.0).collect::<Vec<_>>()
    };
    assert_eq!(chosen(Attribute::new("User_List", "bob@head,carol")), [1, 2]);
    assert_eq!(chosen(Attribute::new("job_state", "QH")), [0]);
    let memory = Attribute::resource("Resource_List", "mem", "1gb");
    assert_eq!(chosen(memory.with(Operator::Above)), [1]);
}

#[test]
fn root_and_other_hosts_submit_only_once_they_are_listed() {
    let mut bench = bench();
    assert!(bench.qsub("root", "").unwrap_err().text.ends_with("set server acl_roots += root"));
    bench.qmgr("set server acl_roots += root").unwrap();
    bench.qsub("root", "").unwrap();

    let caller = Caller { user: "bob".into(), host: "login".into(), standing: Standing::Remote };
    let remote = Submitter { caller, is_root: false, group: "bob".into(), other_groups: vec![] };
    let refusal = bench.batch.admit(&remote, "", &[], bench.now).unwrap_err();
    assert!(refusal.text.ends_with("set server submit_hosts += login"));
    bench.qmgr("set server submit_hosts += login").unwrap();
    bench.batch.admit(&remote, "", &[], bench.now).unwrap();
}

#[test]
fn only_the_owner_and_the_staff_signal_a_job() {
    let signal = |bench: &mut Bench, who: &Caller| {
        let running = bench.submit("");
        crate::batch::recipient(bench.view(), who, &running.to_string()).map(drop)
    };
    assert_eq!(allowed(signal), ["alice", "op", "boss", "root"]);
}

#[test]
fn no_attribute_of_a_job_takes_a_control_character() {
    let mut bench = bench();
    let names = ["Job_Name", "Account_Name", "Output_Path", "Mail_Users", "group_list", "x"];
    for text in ["a\nb", "a\rb", "a\x1b[2Jb", "a\0b", "a\u{9b}b"] {
        let resource = Attribute::resource("Resource_List", "other", text);
        for attribute in names.map(|name| Attribute::new(name, text)).into_iter().chain([resource])
        {
            let refusal = bench.qsub_with("alice", "", &[attribute]).unwrap_err();
            assert!(refusal.text.ends_with("holds a control character"), "{refusal}");
        }
        let refusal = bench.qsub_with("alice", text, &[]).unwrap_err();
        assert!(!refusal.text.contains(char::is_control), "{refusal}");
    }
    bench.batch.delete(&caller("op"), "0", Some("a\nb"), bench.now).unwrap();
    assert_eq!(bench.job(JobId(0)).comment.as_deref(), Some("deleted by op@head: a b"));
}

#[test]
fn a_job_runs_only_as_its_submitter_and_in_their_groups() {
    assert_eq!(bench().refusal("-W User_List=bob"), "a job of alice runs as alice; drop -u");
    assert_eq!(
        bench().refusal("-W group_list=wheel"),
        "alice is not in group \"wheel\", only in alice"
    );
    assert_eq!(bench().qsub("alice", "-W euser=root").unwrap_err().code, Code::UNKNOWN_ATTRIBUTE);
}
