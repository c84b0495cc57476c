//! qalter, qmove, qorder, qrun and qrerun.

use crate::batch::testing::{Bench, caller};
use crate::batch::{Alteration, Attempt, Change, Delivery, Errand, Submitter, status};
use crate::model::{JobAttribute, JobId, Seconds};
use crate::wire::{Attribute, Code, Operator, Rejection, hosts};

const NODES: &str = "n1 np=4 gpus=2\nn2 np=4 gpus=2";
const DONE: Delivery = Delivery::Present { session: None };

fn paused() -> Bench {
    let mut bench = Bench::new(NODES, "");
    bench.qmgr("set server scheduling = false").unwrap();
    bench
}

fn alice() -> Submitter {
    let other_groups = vec!["lab".into()];
    Submitter { caller: caller("alice"), is_root: false, group: "alice".into(), other_groups }
}

/// `-NAME` is a resource.
fn attribute(text: &str) -> Attribute {
    let (name, value) = text.split_once('=').unwrap();
    match name.strip_prefix('-') {
        Some(resource) => Attribute::resource("Resource_List", resource, value),
        None => Attribute::new(name, value),
    }
}

impl Bench {
    fn modify(&mut self, user: &str, id: JobId, changes: &[Attribute]) -> Result<(), Rejection> {
        let alteration = Alteration { changes, owner: &alice(), variables: "A=1,B=2".into() };
        let result = self.batch.alter(&caller(user), &id.to_string(), &alteration, self.now);
        self.settle();
        result
    }

    fn qalter(&mut self, user: &str, id: JobId, changes: &str) -> Result<(), Rejection> {
        self.modify(user, id, &changes.split(' ').map(attribute).collect::<Vec<_>>())
    }

    fn qmove(&mut self, id: JobId, queue: &str) -> Result<(), Rejection> {
        self.batch.move_job(&caller("alice"), &id.to_string(), queue, &alice(), self.now)
    }

    fn qrun(&mut self, id: JobId, hosts: &str) -> Result<String, Rejection> {
        self.batch.run_job(&caller("root"), &id.to_string(), hosts, self.now)?;
        self.settle();
        Ok(self.holding(id))
    }

    fn amendments(&self) -> Vec<Vec<Attribute>> {
        let sent = self.orders.iter().filter_map(|order| match &order.errand {
            Errand::Amend(_, attributes) => Some(attributes.clone()),
            _ => None,
        });
        sent.collect()
    }
}

#[test]
fn qrun_takes_the_hosts_cores_and_gpus_of_its_list() {
    let mut bench = paused();
    let [first, second, third] = ["-l nodes=2:ppn=2"; 3].map(|it| bench.submit(it));
    assert_eq!(bench.qrun(first, "n2:ppn=2:gpus=1+n1:ppn=2").unwrap(), "n1:2 + n2:2 gpu 0");
    assert_eq!(hosts::exec_host(bench.allocation(first).unwrap()), "n2/0-1+n1/0-1");
    assert_eq!(bench.qrun(second, "n2:gpus=1+n2+n1/3").unwrap(), "n1:1 + n2:2 gpu 1");
    let codes = ["n2", "n9", "n1:ppn=5", "n1:gpus=3", "n1:ppn=0", "n1:ppn=2", "+"]
        .map(|hosts| bench.qrun(third, hosts).unwrap_err().code.0);
    assert_eq!(codes, [15046, 15064, 15064, 15064, 15016, 15046, 15064]);
    assert_eq!(bench.qrun(first, "n1").unwrap_err().code, Code::WRONG_STATE);
    let by_user = bench.batch.run_job(&caller("alice"), &third.to_string(), "", bench.now);
    assert_eq!(by_user.unwrap_err().code, Code::NOT_PERMITTED);
}

#[test]
fn qrun_gives_a_job_what_the_list_does_not_count() {
    for (options, hosts, holding) in [
        ("-l nodes=2:ppn=2:gpus=1", "n1:ppn=2+n2:ppn=2", "n1:2 gpu 0 + n2:2 gpu 0"),
        ("-l nodes=1:ppn=3:gpus=2", "n2", "n2:3 gpu 0,1"),
        ("-l ncpus=2 -W x=GRES:gpu@1", "n2:ppn=2", "n2:2 gpu 0"),
        ("-l ncpus=2", "n1", "n1:2"),
        ("-l nodes=n2 -h", "", "n2:1"),
    ] {
        let mut bench = paused();
        let id = bench.submit(options);
        assert_eq!(bench.qrun(id, hosts).unwrap(), holding, "{options}");
    }
}

#[test]
fn a_scheduler_sets_the_comment_the_variables_and_the_nodes() {
    let mut bench = paused();
    let id = bench.submit("-l nodes=2");
    assert_eq!(bench.qalter("alice", id, "comment=mine").unwrap_err().code, Code::READ_ONLY);
    bench.qalter("root", id, "comment=waits -neednodes=n2:ppn=2").unwrap();
    assert_eq!(bench.job(id).comment.as_deref(), Some("waits"));
    for (operator, list) in [(Operator::Add, "A=1,B=3,C=4"), (Operator::Set, "B=3,C=4")] {
        bench.modify("root", id, &[attribute("Variable_List=B=3,C=4").with(operator)]).unwrap();
        let stored = bench.changes.iter().rev().find_map(|change| match change {
            Change::Variables(_, stored) => Some(stored),
            _ => None,
        });
        assert_eq!(stored.unwrap(), list);
    }
    assert_eq!(bench.qrun(id, "").unwrap(), "n2:2");
    bench.qalter("root", id, "-neednodes=2").unwrap();
    assert_eq!(bench.amendments(), [] as [Vec<Attribute>; 0]);
}

#[test]
fn a_refused_qalter_changes_nothing() {
    let mut bench = paused();
    bench.qmgr("set queue batch resources_max.walltime = 10:00:00").unwrap();
    let id = bench.submit("-l nodes=1:ppn=2");
    let before = bench.job(id).clone();
    for (user, change, code) in [
        ("alice", "-nodes=3:ppn=4", Code::EXCEEDS_LIMITS),
        ("root", "x=GRES:gpu@9", Code::EXCEEDS_LIMITS),
        ("alice", "-walltime=11:00:00", Code::EXCEEDS_LIMITS),
        ("alice", "-walltime=soon", Code::BAD_VALUE),
        ("alice", "group_list=wheel", Code::BAD_GROUP),
        ("alice", "Hold_Types=s", Code::NOT_PERMITTED),
        ("bob", "Priority=1", Code::NOT_PERMITTED),
    ] {
        let refusal = bench.qalter(user, id, &format!("Job_Name=new {change}")).unwrap_err();
        assert_eq!((refusal.code, bench.job(id)), (code, &before), "{change}");
    }
    bench.qalter("root", id, "-walltime=11:00:00 group_list=lab Hold_Types=u").unwrap();
    let job = bench.job(id);
    assert_eq!((job.request.walltime, job.effective_group().as_str()), (Seconds(39_600), "lab"));
    assert_eq!(bench.state(id), 'H');
}

#[test]
fn a_smaller_request_starts_at_once() {
    let mut bench = Bench::new(NODES, "");
    bench.qmgr("set queue batch resources_default.nodes = 2:ppn=4").unwrap();
    bench.submit("-l nodes=n1");
    let id = bench.submit("-N old");
    bench.qalter("alice", id, "-procs=2 -gpus=1 Job_Name=new Output_Path=/logs/").unwrap();
    assert_eq!(bench.job(id).request.cores(), 2);
    assert!(bench.holding(id).contains("gpu"));
    let path = bench.job(id).description.get(JobAttribute::OutputPath).unwrap();
    assert_eq!(path, format!("head:/logs/new.o{id}"));
}

#[test]
fn a_new_walltime_is_sent_until_the_mom_has_it() {
    let mut bench = Bench::new(NODES, "");
    let id = bench.submit("-l walltime=1:00:00");
    let refusal = bench.qalter("alice", id, "-nodes=2").unwrap_err();
    assert_eq!(refusal.text, "Cannot modify attribute while job running  Resource_List.nodes");
    let longer = "-walltime=2:00:00";
    assert_eq!(bench.qalter("alice", id, longer).unwrap_err().code, Code::NOT_PERMITTED);
    bench.qalter("root", id, longer).unwrap();
    assert_eq!(bench.job(id).request.walltime, Seconds(7200));

    let (attempt, first) = (Attempt::of(bench.job(id)), bench.amendments().remove(0));
    assert_eq!(first[0], attribute("-walltime=02:00:00"));
    bench.batch.amended(attempt, &first, Delivery::InDoubt, bench.now);
    bench.advance(5);
    assert_eq!(bench.amendments().len(), 2);

    bench.qalter("alice", id, "-walltime=30:00").unwrap();
    let latest = bench.amendments().remove(2);
    for sent in [&latest, &first, &latest] {
        bench.batch.amended(attempt, sent, DONE, bench.now);
    }
    bench.advance(60);
    assert_eq!(bench.amendments()[2..], [latest.clone(), latest]);
    assert!(!bench.job(id).running().unwrap().is_amended);
}

#[test]
fn a_moved_job_has_the_defaults_and_limits_of_its_new_queue() {
    let mut bench = paused();
    bench.qmgr("set queue batch resources_default.walltime = 5:00:00").unwrap();
    bench.add_queue("short", &["resources_default.walltime = 60", "resources_max.walltime = 90"]);
    let [plain, long] = ["-l nodes=1", "-l walltime=100"].map(|it| bench.submit(it));
    bench.qmgr("set queue batch resources_default.walltime = 6:00:00").unwrap();
    bench.qalter("alice", plain, "-mem=1gb").unwrap();
    assert_eq!(bench.job(plain).request.walltime, Seconds(5 * 3600));
    bench.qmove(plain, "short").unwrap();
    let job = bench.job(plain);
    assert_eq!((job.credentials.class.as_str(), job.request.walltime), ("short", Seconds(60)));
    let codes = ["short", "nosuch", "batch", "short@other"]
        .map(|queue| bench.qmove(long, queue).unwrap_err().code.0);
    assert_eq!(codes, [15038, 15020, 15127, 15031]);
}

#[test]
fn qdel_keeps_a_message_and_forgets_completed_jobs() {
    let mut bench = paused();
    bench.qmgr("set server keep_completed = 60").unwrap();
    let [gone, kept] = [""; 2].map(|it| bench.submit(it));
    let mut qdel = |user, id: &str, extension| {
        bench.batch.delete(&caller(user), id, Some(extension), bench.now).map_err(|it| it.code)
    };
    assert_eq!(qdel("alice", &gone.to_string(), "wrong\ninput"), Ok(()));
    assert_eq!(qdel("alice", "", "purgecomplete=1"), Err(Code::NOT_PERMITTED));
    assert_eq!(qdel("root", "", "purgecomplete=1"), Ok(()));
    assert_eq!([gone, kept].map(|id| bench.state(id)), ['-', 'Q']);
    let comment = bench.view().history[0].comment.as_deref();
    assert_eq!(comment, Some("deleted by alice@head: wrong input"));
}

#[test]
fn qorder_trades_two_places() {
    let mut bench = paused();
    let [first, second, third] = ["-l nodes=2:ppn=4"; 3].map(|it| bench.submit(it));
    let (owner, ids) = (alice(), [first, third].map(|id| id.to_string()));
    let pair = [(ids[0].as_str(), &owner), (ids[1].as_str(), &owner)];
    bench.batch.swap_jobs(&caller("alice"), pair, bench.now).unwrap();
    let listed = status::jobs_named(bench.view(), &caller("alice"), "").unwrap();
    assert_eq!(listed.iter().map(|job| job.id).collect::<Vec<_>>(), [third, second, first]);
    bench.qmgr("set server scheduling = true").unwrap();
    assert_eq!([first, second, third].map(|id| bench.state(id)), ['Q', 'Q', 'R']);
}

#[test]
fn only_force_requeues_a_job_whose_node_is_down() {
    let mut bench = paused();
    let id = bench.submit("");
    let qrerun = |bench: &mut Bench, extension| {
        bench.batch.rerun_for(&caller("root"), &id.to_string(), extension, bench.now).unwrap();
        bench.state(id)
    };
    assert_eq!(qrerun(&mut bench, None), 'Q');
    bench.qrun(id, "n1").unwrap();
    bench.batch.mark_down(&"n1".into());
    assert_eq!(qrerun(&mut bench, None), 'R');
    assert_eq!(qrerun(&mut bench, Some("force")), 'Q');
}

#[test]
fn an_operator_keeps_a_job_to_the_hosts_of_an_exec_host() {
    for node in ["n1", "n2"] {
        let mut bench = paused();
        let (job, change) = (bench.submit("-l procs=2"), format!("exec_host={node}/0+{node}/3"));
        assert_eq!(bench.qalter("alice", job, &change).unwrap_err().code, Code::READ_ONLY);
        bench.qalter("root", job, &change).unwrap();
        assert_eq!(bench.qalter("root", job, "Job_Owner=bob").unwrap_err().code, Code::READ_ONLY);
        bench.qmgr("set server scheduling = true").unwrap();
        assert_eq!(bench.holding(job), format!("{node}:2"));
    }
}
