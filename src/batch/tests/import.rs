//! Taking over a stopped Torque's state.

use std::sync::Arc;

use itertools::Itertools;

use crate::batch::import::{Destination, Imported, SavedJob, SavedState, import};
use crate::batch::testing::{Bench, START, declared};
use crate::batch::{Change, Errand, Stored};
use crate::model::{Cluster, ExitStatus, Hold, JobId, Key, SystemPriority, Zone};
use crate::syntax::torque_state::{Record, parse};
use crate::syntax::{Source, checkpoint};
use crate::wire::list;

const NODES: &str = "n1 np=4 gpus=2\nn2 np=4";
const MAUI_CFG: &str = "QOSCFG[high] PRIORITY=5\nUSERCFG[alice] QLIST=high";

/// `words` are `name=value`. Those after `|` are attributes, and `a.b` is a resource.
fn record(words: &str) -> Record {
    let element = |word: &str| {
        let (name, value) = word.split_once('=').unwrap();
        name.rsplit('.').fold(value.to_owned(), |inner, name| format!("<{name}>{inner}</{name}>"))
    };
    let (fields, attributes) = words.split_once('|').unwrap_or((words, ""));
    let [fields, attributes] =
        [fields, attributes].map(|it| it.split_whitespace().map(element).join(""));
    parse("x", &format!("<x>{fields}<attributes>{attributes}</attributes></x>")).unwrap()
}

/// A job of alice's in `batch`. The first of two attributes of one name counts.
fn job(id: &str, state: &str, attributes: &str) -> SavedJob {
    let usual = format!("Job_Owner=alice@head server=head ctime={} Variable_List=A=1", START.0);
    let record = record(&format!("jobid={id}.head queue=batch {state} | {attributes} {usual}"));
    SavedJob {
        record,
        script: Some("true".into()).filter(|_| !id.ends_with(']') || id.ends_with("[]")),
    }
}

const QUEUED: &str = "state=1 substate=10";
const HELD: &str = "state=2 substate=20";
const RUNNING: &str = "state=4 substate=42";
const COMPLETE: &str = "state=6 substate=59";

fn torque(jobs: Vec<SavedJob>) -> SavedState {
    let batch = "name=batch | queue_type=Execution enabled=1 started=1 total_jobs=8 \
                 resources_default.walltime=3600 resources_assigned.nodect=2";
    SavedState {
        server: record(
            "nextjobid=23 | server_state=0 scheduling=true default_queue=batch keep_completed=300",
        ),
        queues: vec![record(batch)],
        nodes: declared(NODES, "").nodes,
        jobs,
        ..SavedState::default()
    }
}

fn imported(saved: &SavedState, attached: Option<&Stored>, maui_ck: &str) -> Imported {
    let checkpoint = checkpoint::parse(&Source::new("maui.ck", maui_ck), &mut Vec::new());
    let destination = Destination {
        cluster: Cluster::new("elsewhere".into()),
        declared: declared(NODES, MAUI_CFG),
        attached,
        checkpoint: Some(&checkpoint),
        groups: &|_| None,
        zone: Zone::utc(),
        now: START,
    };
    import(saved, destination)
}

/// The server that starts on what was imported.
fn served(imported: &Imported) -> Bench {
    let applied = imported.changes.iter().rev().find_map(|change| match change {
        Change::Applied(files) => Some(files.clone()),
        _ => None,
    });
    let stored = Stored { cluster: imported.view.cluster.clone(), applied };
    let mut bench = Bench::resume(stored, declared(NODES, MAUI_CFG), START);
    bench.report_all();
    bench
}

fn take_over(saved: &SavedState) -> Bench {
    let imported = imported(saved, None, "");
    assert_eq!(imported.left_behind, [""; 0]);
    served(&imported)
}

fn id(text: &str) -> JobId {
    text.parse().unwrap()
}

#[test]
fn settings_queues_and_nodes_are_carried_over_and_the_rest_is_named() {
    let mut saved = torque(Vec::new());
    saved.queues.push(record(
        "name=gpu | acl_user_enable=1 acl_users=ann,ben req_information_max.lprocs=4",
    ));
    (saved.node_states, saved.node_notes) = ("n2 1\n".into(), "n2 bad fan\nn3 gone\n".into());
    let imported = imported(&saved, None, "");
    let notes = imported.notes.iter().map(|note| note.split(" is left out").next().unwrap());
    assert_eq!(
        notes.collect_vec(),
        ["queue gpu: req_information_max is stored, but not in force", "node n3: note = gone"]
    );

    let mut bench = served(&imported);
    let (cluster, n2) = (bench.view().cluster.clone(), bench.view().node(&"n2".into()).unwrap());
    assert_eq!((n2.offline, n2.note.as_deref()), (true, Some("bad fan")));
    assert_eq!(cluster.queue(&"gpu".into()).unwrap().settings.list(Key::AclUsers), ["ann", "ben"]);
    let job = bench.submit("");
    assert_eq!((job, bench.job(job).request.walltime.0), (JobId(23), 3600));
}

#[test]
fn running_jobs_keep_their_cores_and_gpus_and_the_others_wait_for_them() {
    let mut bench = take_over(&torque(vec![
        job("1", RUNNING, "exec_host=n1/3 x=GRES:gpu@1"),
        job(
            "2",
            RUNNING,
            "exec_host=n1/1+n2/0-1 exec_gpus=n1-gpu/0 Resource_List.nodes=1:gpus=1+1:ppn=2",
        ),
        job("3", QUEUED, "Resource_List.nodes=1:gpus=1"),
        job("4", HELD, "Hold_Types=3"),
    ]));
    let holding = |bench: &Bench| ["1", "2", "3"].map(|job| bench.holding(id(job)));
    assert_eq!(holding(&bench), ["n1:1 gpu 1", "n1:1 gpu 0 + n2:2", "waits"]);
    assert!(bench.orders.iter().all(|order| !matches!(order.errand, Errand::Start(_))));
    assert_eq!(bench.job(id("4")).holds, [Hold::User, Hold::Operator].into());
    assert_eq!(bench.view().cluster.full_id(id("2")), "2.head");
    bench.finish(id("2"));
    assert_eq!(holding(&bench), ["n1:1 gpu 1", "waits", "n1:1 gpu 0"]);
}

#[test]
fn a_suspended_job_waits_for_the_job_that_has_its_cores() {
    let suspended = format!("{RUNNING} server_flags=8737");
    let jobs = [("1", &*suspended), ("2", RUNNING)];
    let all = "exec_host=n2/0-3 Resource_List.nodes=1:ppn=4";
    let mut bench = take_over(&torque(jobs.map(|(id, state)| job(id, state, all)).into()));
    bench.advance(600);
    assert_eq!(bench.state(id("1")), 'S');
    bench.finish(id("2"));
    assert_eq!(bench.state(id("1")), 'R');
}

#[test]
fn a_start_that_was_under_way_is_asked_about() {
    let bench = take_over(&torque(vec![job("1", "state=4 substate=40", "exec_host=n2/0")]));
    assert!(bench.orders.iter().any(|order| matches!(order.errand, Errand::Inquire(_))));
}

#[test]
fn commas_in_an_environment_stay_in_their_values() {
    let saved = torque(vec![job("1", QUEUED, r"Variable_List=A=1,2,B=x\y,,z,_C=")]);
    let variables =
        imported(&saved, None, "").changes.into_iter().find_map(|change| match change {
            Change::Variables(_, variables) => Some(list::split(&variables)),
            _ => None,
        });
    assert_eq!(variables.unwrap(), ["A=1,2", r"B=x\y,,z", "_C="]);
}

#[test]
fn dependencies_go_on_from_where_they_were() {
    let mut bench = take_over(&torque(vec![
        job("1", RUNNING, "exec_host=n2/0 depend=beforeok:3.head"),
        job("2", COMPLETE, "exec_host=n2/1 exit_status=1"),
        job("3", HELD, "Hold_Types=4 depend=afterok:1.head,afternotok:2.head"),
        job("4", HELD, "Hold_Types=4 depend=afterok:2.head"),
        job("5", HELD, "Hold_Types=4 depend=afterok:0.head"),
    ]));
    let states = |bench: &Bench| ["3", "4", "5"].map(|job| bench.state(id(job)));
    assert_eq!(states(&bench), ['H'; 3]);
    bench.finish(id("1"));
    assert_eq!(states(&bench), ['R', 'H', 'H']);
    assert_eq!(
        bench.job(id("4")).comment.as_deref(),
        Some("depend=afterok:2.head can never be met")
    );
}

#[test]
fn an_array_goes_on_with_the_members_that_torque_had_not_made() {
    let mut saved = torque(vec![
        job("6[]", QUEUED, "job_array_request=0-5%2"),
        job("6[1]", COMPLETE, ""),
        job("6[2]", RUNNING, "exec_host=n2/0"),
        job("6[3]", HELD, "Hold_Types=17"),
        job("7", HELD, "Hold_Types=4 depend=afteranyarray:6[].head"),
    ]);
    saved.arrays.push(record(
        "parent_id=6[].head range=0-5 slot_limit=2 highest_id_created=3 number_failed=1",
    ));
    let mut bench = take_over(&saved);
    let states = |bench: &Bench| (0..6).map(|it| bench.state(id("6[]").member(it))).join("");
    assert_eq!(states(&bench), "--RHRH");
    let count = bench.view().cluster.member_count(id("6[]"));
    assert_eq!((count.failed, count.succeeded, count.waiting), (1, 1, 2));
    for member in ["6[2]", "6[4]", "6[5]"] {
        bench.end(id(member), ExitStatus(0));
    }
    assert_eq!(bench.state(id("7")), 'H');
    bench.qdel("alice", id("6[3]")).unwrap();
    assert_eq!(bench.state(id("7")), 'R');
}

#[test]
fn an_array_that_qsub_would_refuse_for_its_size_is_left_behind() {
    let mut saved = torque(vec![job("6[]", QUEUED, "")]);
    saved.arrays.push(record("parent_id=6[].head range=0-2147483647"));
    let Imported { left_behind, view, .. } = imported(&saved, None, "");
    assert_eq!(left_behind, ["job 6[]: it has 2147483648 members, and the limit is 4000000"]);
    assert!(view.cluster.arrays.is_empty());
}

#[test]
fn a_waiting_job_that_cannot_be_understood_is_left_behind_but_a_running_one_is_not() {
    let saved = torque(vec![
        job("1", QUEUED, "x=GRES:gpu@3"),
        SavedJob { script: None, ..job("2", QUEUED, "") },
        job("3", RUNNING, "exec_host=n9/0"),
        job("4", RUNNING, "exec_host=n2/0-1 x=GRES:matlab@1 site_note=1"),
        job("5[1]", QUEUED, ""),
    ]);
    let Imported { left_behind, notes, view, .. } = imported(&saved, None, "");
    let named = [
        "job 1: the job needs 3 gpu",
        "job 2: its script",
        "job 3: it runs on n9",
        "job 5[1]: its array",
    ];
    assert!(
        left_behind.len() == 4
            && left_behind.iter().zip(named).all(|(it, start)| it.starts_with(start)),
        "{left_behind:#?}"
    );
    assert!(notes[0].starts_with("job 4: site_note is left out"), "{notes:#?}");
    assert!(notes[1].starts_with("job 4 runs on, but cannot be requeued"), "{notes:#?}");
    let running =
        view.cluster.running().map(|(job, run)| (job.id, run.allocation.hosts[0].cores.count()));
    assert_eq!(running.collect_vec(), [(JobId(4), 2)]);
}

#[test]
fn mauis_holds_priorities_and_reservations_are_carried_over() {
    let (now, end) = (START.0, START.0 + 3600);
    let maui_ck = format!(
        "JOB 1 {now} <job Hold=\"4\" QOSReq=\"high\" SysPrio=\"2000000050\"></job>\n\
         RESERVATION work.0 {now} <res HostExp=\"n2\" NodeCount=\"1\" starttime=\"{now}\" endtime=\"{end}\"></res>\n"
    );
    let mut bench = served(&imported(&torque(vec![job("1", QUEUED, "")]), None, &maui_ck));
    let job = bench.job(id("1")).clone();
    assert_eq!((&job.holds, job.credentials.qos.as_str()), (&[Hold::System].into(), "high"));
    assert_eq!(job.system_priority, Some(SystemPriority::Relative(50)));
    assert_eq!(bench.gets("-l nodes=n2"), "waits");
}

#[test]
fn what_lanai_attach_has_decided_is_carried_over() {
    let mut earlier = Bench::new("n1 np=4 gpus=2", "");
    let [gone, running, _] = [(); 3].map(|()| earlier.submit("-l nodes=1:gpus=1"));
    let mut cluster = earlier.view().cluster.clone();
    cluster.jobs.remove(&gone);
    let mut held = cluster.jobs[&JobId(2)].clone();
    Arc::make_mut(&mut held).holds.insert(Hold::Batch);
    cluster.jobs.insert(held.id, held);

    let asks = "Resource_List.nodes=1:gpus=1";
    let saved =
        torque(vec![job("1", RUNNING, &format!("exec_host=n1/1 {asks}")), job("2", QUEUED, asks)]);
    let bench = served(&imported(&saved, Some(&Stored { cluster, applied: None }), ""));
    assert_eq!((bench.holding(running).as_str(), bench.state(JobId(2))), ("n1:1 gpu 1", 'H'));
}
