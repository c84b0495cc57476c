//! Routing queues, the limits and access lists that send a job on, and who may submit.

use crate::batch::testing::{Bench, caller, declared};
use crate::batch::{Arrays, Caller, Event, Shown, Standing, Step, Submitter};
use crate::model::JobId;
use crate::wire::{Attribute, Code};

const NODES: &str = "n1 np=2\nn2 np=8";

/// `in` routes to `batch`, which has these settings.
fn bench(batch: &str) -> Bench {
    let mut bench = Bench::new(NODES, "");
    bench.add_queue("in", &["queue_type = route", "route_destinations = batch"]);
    bench.qmgr(&format!("set queue batch {batch}")).unwrap();
    bench
}

fn places<const N: usize>(bench: &Bench, jobs: [JobId; N]) -> [String; N] {
    jobs.map(|job| format!("{} {}", bench.state(job), bench.job(job).credentials.class))
}

#[test]
fn a_job_waits_in_the_routing_queue_until_its_destination_has_room() {
    let mut bench = bench("max_user_queuable = 1, resources_default.walltime = 60");
    let jobs = [(); 3].map(|()| bench.submit("-q in"));
    let bobs = bench.qsub("bob", "-q in").unwrap();
    assert_eq!(places(&bench, [jobs[0], jobs[1], bobs]), ["R batch", "Q in", "R batch"]);
    assert!(bench.why(jobs[1]).ends_with("user alice@head, queue batch (max_user_queuable = 1)"));
    assert_eq!(bench.qsub("alice", "-q batch").unwrap_err().code, Code::USER_QUEUE_FULL);
    bench = bench.restart(declared(NODES, ""));
    bench.finish(jobs[0]);
    bench.advance(1);
    assert_eq!(places(&bench, jobs), ["C batch", "R batch", "Q in"]);
    assert_eq!(bench.job(jobs[1]).request.walltime.0, 60);
}

#[test]
fn an_array_trickles_through_a_limit() {
    let mut bench = bench("max_queuable = 2");
    assert_eq!(bench.qsub("alice", "-t 1-3").unwrap_err().code, Code::QUEUE_FULL);
    let array = bench.submit("-q in -t 1-500");
    bench.advance(1);
    bench.finish(array.member(1));
    bench.advance(1);
    assert_eq!(
        places(&bench, [2, 3, 4].map(|it| array.member(it))),
        ["R batch", "R batch", "Q in"]
    );
}

#[test]
fn a_disabled_destination_is_waited_for_within_the_lifetime() {
    let mut bench = bench("enabled = false");
    bench.qmgr("set queue in route_lifetime = 100").unwrap();
    let first = bench.submit("-q in");
    bench.advance(50);
    let second = bench.submit("-q in");
    assert_eq!(bench.qsub("alice", "-q in -l nodes=3:ppn=8").unwrap_err().code, Code::NOT_ROUTABLE);
    bench.advance(50);
    assert!(bench.job(first).comment.as_ref().unwrap().starts_with("Time in Route Queue Expired"));
    bench.qmgr("set queue batch enabled = true").unwrap();
    bench.advance(1);
    assert_eq!(places(&bench, [first, second]), ["C in", "R batch"]);
}

#[test]
fn a_held_job_stays_only_where_the_queue_says_so() {
    let mut bench = bench("started = true");
    let early = bench.submit("-q in -h");
    bench.qmgr("set queue in route_held_jobs = false").unwrap();
    let late = bench.submit("-q in -h");
    bench.advance(1);
    assert_eq!(places(&bench, [early, late]), ["H batch", "H in"]);
    bench.batch.release(&caller("alice"), "1", &[], bench.now).unwrap();
    bench.advance(1);
    bench.advance(1);
    assert_eq!(places(&bench, [late]), ["R batch"]);
}

#[test]
fn a_destination_is_passed_over_if_it_lacks_the_nodes_or_bars_the_type() {
    let mut bench = bench("acl_hosts = n1, disallowed_types = job_array");
    bench.add_queue("wide", &[]);
    bench.qmgr("set queue in route_destinations += wide").unwrap();
    let jobs =
        ["-l nodes=1:ppn=2", "-l nodes=1:ppn=4"].map(|it| bench.submit(&format!("-q in {it}")));
    let member = bench.submit("-q in -t 1").member(1);
    assert_eq!(places(&bench, [jobs[0], jobs[1], member]), ["R batch", "R wide", "R wide"]);
    assert_eq!(bench.qsub("alice", "-t 1").unwrap_err().code, Code::NO_ARRAYS);
}

#[test]
fn the_server_limits_a_users_jobs_in_all_queues() {
    let mut bench = bench("started = false");
    bench.qmgr("set server max_user_queuable = 3").unwrap();
    bench.submit("-t 1-2");
    assert_eq!(bench.qsub("alice", "-q in -t 1-2").unwrap_err().code, Code::USER_QUEUE_FULL);
    bench.submit("");
    bench.qsub("bob", "").unwrap();
}

/// Whether carol, who is in the groups carol and lab, may submit from `host`.
fn admits(bench: &mut Bench, host: &str) -> bool {
    let standing = if host == "head" { Standing::Local } else { Standing::Remote };
    let caller = Caller { user: "carol".into(), host: host.into(), standing };
    let (group, other_groups) = ("carol".into(), vec!["lab".into()]);
    let submitter = Submitter { caller, is_root: false, group, other_groups };
    bench.batch.admit(&submitter, "", &[], bench.now).is_ok()
}

#[test]
fn access_lists_may_be_sloppy_or_alternatives() {
    let mut bench = bench("acl_group_enable = true, acl_groups = lab");
    for (change, is_admitted) in [
        ("set queue batch started = true", false),
        ("set server acl_group_sloppy = true", true),
        ("set queue batch acl_user_enable = true, acl_users = bob", false),
        ("set queue batch acl_logic_or = true", true),
        ("set queue batch acl_groups = other", false),
        ("set queue batch acl_users += carol", true),
    ] {
        bench.qmgr(change).unwrap();
        assert_eq!(admits(&mut bench, "head"), is_admitted, "{change}");
    }
}

#[test]
fn hosts_may_submit_for_all_or_for_some() {
    let mut bench = bench("started = true");
    let hosts = ["n1", "n2", "a", "b", "c", "d"];
    assert_eq!(hosts.map(|host| admits(&mut bench, host)), [false; 6]);
    let lists = "submit_hosts = a, acl_user_hosts = \"carol@b,bob@d\", acl_group_hosts = lab@c";
    bench
        .qmgr(&format!("set server allow_node_submit = true, node_submit_exceptions = n2, {lists}"))
        .unwrap();
    assert_eq!(hosts.map(|host| admits(&mut bench, host)), [true, false, true, true, true, false]);
}

#[test]
fn only_a_manager_submits_for_another_user() {
    let mut bench = bench("started = true");
    bench.qmgr("set server managers = carol@head, operators = alice@head").unwrap();
    let for_bob = [Attribute::new("proxy_user", "bob:lab")];
    let owner = |user| caller(user).acting_for(&mut for_bob.to_vec(), bench.view());
    assert_eq!([owner("root"), owner("carol"), owner("bob")], [(); 3].map(|()| Ok(caller("bob"))));
    assert_eq!(owner("alice").unwrap_err().code, Code::BAD_USER);
    assert_eq!(bench.qsub("bob", "-W proxy_user=bob:lab").unwrap_err().code, Code::BAD_GROUP);
}

#[test]
fn a_routing_queue_with_jobs_in_it_can_be_changed_but_keeps_its_type() {
    let mut bench = bench("started = true");
    bench.qmgr("set queue in started = false").unwrap();
    let job = bench.submit("-q in");
    let refusal = bench.qmgr("set queue in queue_type = execution").unwrap_err();
    assert_eq!(refusal.code, Code::QUEUE_BUSY);
    bench.qmgr("set queue in started = true").unwrap();
    bench.advance(1);
    assert_eq!(places(&bench, [job]), ["R batch"]);
}

#[test]
fn a_queue_that_has_only_dormant_members_is_not_empty() {
    let mut bench = bench("started = false");
    bench.qmgr("set queue batch enabled = false").unwrap();
    bench.submit("-q in -t 1-101");
    bench.qmgr("set queue batch enabled = true").unwrap();
    bench.advance(1);
    assert!(
        bench.view().cluster.jobs.values().all(|job| job.credentials.class.as_str() == "batch")
    );
    assert_eq!(bench.qmgr("delete queue in").unwrap_err().code, Code::QUEUE_BUSY);
}

#[test]
fn jobs_that_outlive_their_route_together_are_each_aborted_once() {
    let mut bench = bench("enabled = false");
    bench.qmgr("set queue in route_lifetime = 10").unwrap();
    for _ in 0..3 {
        bench.submit("-q in");
        bench.advance(1);
    }
    bench.advance(60);
    let aborts = bench.events.iter().filter(|it| matches!(it, Event::Job(Step::Aborted, _)));
    assert_eq!(aborts.count(), 3);
}

#[test]
fn members_that_wait_for_room_are_still_of_an_array() {
    let mut bench = bench("disallowed_types = job_array");
    bench.add_queue("small", &["max_queuable = 2"]);
    bench.qmgr("set queue in route_destinations += small").unwrap();
    let array = bench.submit("-q in -t 1-3");
    bench.advance(2);
    assert_eq!(
        places(&bench, [1, 2, 3].map(|it| array.member(it))),
        ["R small", "R small", "Q in"]
    );
    let shown = Shown::new(bench.view(), "", Arrays::Summarized);
    assert_eq!(shown.view.cluster.jobs[&array].credentials.class.as_str(), "small");
}

#[test]
fn a_limit_on_memory_holds_in_every_spelling() {
    let mut bench = bench("resources_max.mem = 1gb");
    for request in ["mem=1200mb", "select=2:mem=600mb"] {
        assert!(bench.refusal(&format!("-l {request}")).contains("resources_max.mem"), "{request}");
    }
    bench.submit("-l select=2:mem=500mb");
}
