//! Queues: defaults, limits, access lists and routing, and qmgr's changes to them.

use crate::batch::testing::{Bench, caller};
use crate::model::{Key, Seconds};
use crate::syntax::{Source, qmgr};
use crate::wire::Code;

fn bench(batch: &[&str]) -> Bench {
    let mut bench = Bench::new("n1 np=8 gpus=2 fast\nn2 np=8", "");
    for setting in batch {
        bench.qmgr(&format!("set queue batch {setting}")).unwrap();
    }
    bench
}

#[track_caller]
fn lands_in(bench: &mut Bench, options: &str) -> String {
    let job = bench.submit(options);
    bench.job(job).credentials.class.to_string()
}

#[test]
fn the_job_beats_the_queue_and_the_queue_the_server() {
    let mut bench = bench(&["resources_default.walltime = 100"]);
    bench.qmgr("set server resources_default.walltime = 200").unwrap();
    bench.add_queue("bare", &[]);
    let jobs = ["-l walltime=50", "", "-q bare"].map(|options| bench.submit(options));
    assert_eq!(jobs.map(|job| bench.job(job).request.walltime), [50, 100, 200].map(Seconds));
}

#[test]
fn a_default_count_of_nodes_is_not_added_to_procs() {
    let mut bench = bench(&["resources_default.nodes = 1:ppn=2"]);
    assert_eq!([bench.gets(""), bench.gets("-l procs=3")], ["n2:2", "n2:3"]);
}

#[test]
fn neednodes_and_acl_hosts_confine_a_queue() {
    assert_eq!(bench(&["resources_default.neednodes = fast"]).gets("-l nodes=2"), "n1:2");
    let mut bench = bench(&["acl_hosts = n1"]);
    assert_eq!(bench.gets("-l nodes=2"), "n1:2");
    assert_eq!(
        bench.refusal("-l nodes=n2"),
        "the job needs node n2, which lacks a feature or is not for its queue"
    );
}

#[test]
fn limits_hold_at_their_very_value() {
    let cases = [
        ("max.walltime = 1:00:00", "walltime=3600", "walltime=3601", "01:00:01", "most 01:00:00"),
        ("max.mem = 1gb", "mem=1024mb", "mem=1025mb", "1025mb", "most 1gb"),
        ("max.nodect = 1", "nodes=1:ppn=4", "nodes=n1+n2", "2", "most 1"),
        ("max.procct = 4", "nodes=2:ppn=2", "procs=5", "5", "most 4"),
        ("min.nodes = 2", "nodes=2", "nodes=1:ppn=4", "1", "least 2"),
    ];
    for (limit, within, beyond, asked, bound) in cases {
        let mut bench = bench(&[&format!("resources_{limit}")]);
        bench.submit(&format!("-l {within}"));
        let key = limit.split(' ').next().unwrap();
        assert_eq!(
            bench.refusal(&format!("-l {beyond}")),
            format!(
                "the job asks for {}={asked}, and queue batch takes at {bound} (resources_{key})",
                &key[4..]
            )
        );
    }
}

#[test]
fn the_servers_maximum_holds_where_the_queue_has_none() {
    let mut bench = bench(&["resources_max.walltime = 200"]);
    bench.qmgr("set server resources_max.walltime = 100").unwrap();
    bench.add_queue("bare", &[]);
    assert_eq!(lands_in(&mut bench, "-l walltime=150"), "batch");
    assert_eq!(
        bench.qsub("alice", "-q bare -l walltime=150").unwrap_err().code,
        Code::EXCEEDS_LIMITS
    );
}

#[test]
fn access_lists_hold_once_they_are_enabled() {
    for kind in ["user", "group"] {
        let mut bench = bench(&[&format!("acl_{kind}s = bob")]);
        bench.submit("");
        bench.qmgr(&format!("set queue batch acl_{kind}_enable = true")).unwrap();
        bench.qsub("bob", "").unwrap();
        assert_eq!(bench.refusal(""), format!("alice is not in the acl_{kind}s of queue batch"));
    }
    let mut bench = bench(&["acl_host_enable = true", "acl_hosts = login*"]);
    assert_eq!(bench.refusal(""), "head is not in the acl_hosts of queue batch");
}

#[test]
fn a_closed_or_unknown_queue_is_named() {
    let mut bench = bench(&["enabled = false"]);
    assert_eq!(bench.refusal(""), "queue batch takes no jobs now (enabled = False)");
    assert_eq!(
        bench.refusal("-q bacth"),
        "requested queue not found: \"bacth\"; did you mean batch?"
    );
    bench.qmgr("unset server default_queue").unwrap();
    assert_eq!(bench.refusal(""), "name a queue with -q; the queues are: batch");
}

#[test]
fn a_routing_queue_takes_the_first_destination_that_fits() {
    let mut bench = bench(&["resources_max.walltime = 1000"]);
    bench.add_queue("short", &["resources_max.walltime = 100", "from_route_only = true"]);
    let route = ["queue_type = route", "route_destinations = \"short,batch\""];
    bench.add_queue("in", &[route[0], route[1], "resources_default.walltime = 500"]);
    assert_eq!(lands_in(&mut bench, "-q in -l walltime=100"), "short");
    assert_eq!(lands_in(&mut bench, "-q in"), "batch");
    let refusal = bench.refusal("-q in -l walltime=2000");
    assert!(refusal.contains("queue short takes at most") && refusal.contains("queue batch takes"));
    assert_eq!(
        bench.refusal("-q short"),
        "queue short takes jobs only from a routing queue; submit to that"
    );
}

#[test]
fn a_loop_of_routing_queues_ends() {
    let mut bench = bench(&[]);
    bench.add_queue("a", &["queue_type = route", "route_destinations = b"]);
    bench.add_queue("b", &["queue_type = route", "route_destinations = a"]);
    assert_eq!(bench.qsub("alice", "-q a").unwrap_err().code, Code::NOT_ROUTABLE);
    bench.qmgr("set queue b route_destinations += batch").unwrap();
    assert_eq!(lands_in(&mut bench, "-q a"), "batch");
}

#[test]
fn a_default_that_would_fail_every_job_is_refused() {
    let defaults = [
        "gres = gpu@",
        "nodes = 1:ppn=x",
        "nodes = 0",
        "procs = 0",
        "walltime = 0",
        "feature = a|b",
    ];
    for default in defaults {
        let refusal = bench(&[]).qmgr(&format!("set queue batch resources_default.{default}"));
        assert_eq!(refusal.map_err(|it| it.code), Err(Code::BAD_VALUE), "{default}");
    }
}

/// Runs one command as root, and gives its warning.
fn warning(bench: &mut Bench, command: &str) -> Option<String> {
    let commands = qmgr::changes(&Source::new("qmgr", command), &mut Vec::new());
    bench.batch.manage(&caller("root"), &commands[0].1, bench.now).unwrap()
}

#[test]
fn a_setting_that_is_not_in_force_says_so() {
    let cases = [
        ("resources_max.walltime = 10", None),
        ("checkpoint_dir = /tmp", Some("checkpoint_dir")),
        ("max_running = -1", Some("a number below 0")),
        ("resources_max.gres = gpu:2", None),
        ("resources_max.nodes = 2:ppn=8", Some("a limit that is not a number")),
    ];
    for (setting, idle) in cases {
        let expected = idle.map(|what| format!("{what} is stored, but not in force"));
        assert_eq!(warning(&mut bench(&[]), &format!("set queue batch {setting}")), expected);
    }
    for (command, words) in [
        ("set queue batch req_information_max.lprocs = 4", "is stored, but not in force"),
        ("set server resources_available.vmem = 1gb", "is stored, but not in force"),
        ("set server acl_host_enable = false", "is stored, but not in force"),
        ("set server mom_job_sync = true", "is stored, but not in force"),
        ("set server tcp_timeout = 6", "is stored, but Lanai has no need of it"),
        ("create node n9 ntype = time-shared", "is not in force, and is not kept"),
        ("create node n9 TTL = 2030-01-01T00:00:00Z", "is not in force, and is not kept"),
    ] {
        assert!(warning(&mut bench(&[]), command).unwrap().ends_with(words), "{command}");
    }
}

#[test]
fn a_change_is_made_whole_or_not_at_all() {
    let mut bench = bench(&[]);
    bench.add_queue("busy", &[]);
    bench.submit("-q busy");
    let before = bench.view().cluster.queues.clone();
    assert!(bench.qmgr("set queue batch started = false, kill_delay = soon").is_err());
    let mut on_all = qmgr::changes(&Source::new("qmgr", "s q x queue_type = r"), &mut Vec::new());
    on_all[0].1.name.clear();
    assert!(bench.batch.manage(&caller("root"), &on_all[0].1, bench.now).is_err());
    assert_eq!(bench.view().cluster.queues, before);
}

#[test]
fn a_queue_is_deleted_only_when_its_jobs_have_ended() {
    let mut bench = bench(&[]);
    let job = bench.submit("");
    let refusal = bench.qmgr("delete queue batch").unwrap_err();
    assert_eq!(refusal.detail(), "job 0 is in it; wait or qdel");
    bench.finish(job);
    bench.qmgr("delete queue batch").unwrap();
    assert!(bench.view().cluster.queues.is_empty());
}

#[test]
fn job_numbers_never_go_back() {
    let mut bench = bench(&[]);
    bench.qmgr("set server next_job_number = 100").unwrap();
    assert_eq!(bench.submit("").0, 100);
    bench.qmgr("set server next_job_number = 5").unwrap();
    assert_eq!(bench.submit("").0, 101);
    assert_eq!(bench.view().cluster.settings.count(Key::NextJobNumber), None);
}

#[test]
fn keep_completed_is_never_negative() {
    let mut bench = Bench::new("n1", "");
    for change in ["server keep_completed = -1", "queue batch keep_completed -= 1"] {
        let refusal = bench.qmgr(&format!("set {change}")).unwrap_err();
        assert!(refusal.text.contains("0 or more"), "{refusal}");
    }
    let job = bench.submit("");
    bench.finish(job);
    assert_eq!(bench.state(job), 'C');
}
