//! The attributes of the server, of queues and of nodes that change what becomes of a job.

use crate::batch::testing::{Bench, caller};
use crate::batch::{attributes_for_mom, status};
use crate::model::{ExitStatus, GpuMode, JobState};
use crate::wire::{Attribute, Code};

fn bench(nodes: &str, qmgr: &str) -> Bench {
    let mut bench = Bench::new(nodes, "");
    bench.qmgr(qmgr).unwrap();
    bench
}

fn of_node(bench: &Bench, name: &str) -> String {
    let node = status::nodes(bench.view(), "n1", &[]).unwrap().remove(0);
    Attribute::find(&node.attributes, name).map(|it| it.text().into()).unwrap_or_default()
}

#[test]
fn resources_available_bounds_what_runs_together() {
    for (setting, options, running, whose) in [
        (
            "server resources_available.ncpus = 5",
            "-l procs=2",
            2,
            "the server's resources_available.ncpus",
        ),
        (
            "queue batch resources_available.mem = 3gb",
            "-l mem=1gb",
            3,
            "the queue's resources_available.mem",
        ),
        (
            "queue batch resources_available.nodect = 1",
            "-l nodes=1:ppn=4",
            1,
            "the queue's resources_available.nodect",
        ),
    ] {
        let mut bench = bench("n1 np=4\nn2 np=4", &format!("set {setting}"));
        let jobs = [(); 4].map(|()| bench.submit(options));
        assert_eq!(jobs.iter().filter(|job| bench.state(**job) == 'R').count(), running);
        assert!(bench.why(jobs[3]).contains(whose), "{}", bench.why(jobs[3]));
    }
}

#[test]
fn jobs_that_share_a_node_count_it_once() {
    let mut bench = bench("n1 np=4\nn2 np=4", "set queue batch resources_available.nodect = 2");
    let jobs = [(); 8].map(|()| bench.submit("-l nodes=1"));
    assert_eq!(jobs.map(|job| bench.state(job)), ['R'; 8]);
}

#[test]
fn a_mom_may_say_that_its_node_is_busy_or_larger_or_sick() {
    let mut bench = bench("n1 np=1", "set server auto_node_np = true, note_append_on_error = true");
    bench.report("n1", &["state=busy", "ncpus=6"]);
    let job = bench.submit("");
    assert_eq!(
        (bench.state(job), [of_node(&bench, "state"), of_node(&bench, "np")]),
        ('Q', ["busy".into(), "6".into()])
    );
    (0..2).for_each(|_| bench.report("n1", &["message=ERROR fan"]));
    bench.report_all();
    assert_eq!((bench.state(job), of_node(&bench, "note")), ('R', "ERROR fan".into()));
}

#[test]
fn a_wide_job_is_reserved_on_a_node_that_is_busy_for_now() {
    let mut bench = Bench::new("n1 np=2\nn2 np=2", "");
    bench.submit("-l nodes=n1:ppn=2,walltime=600");
    bench.report("n1", &["state=busy", "lanai=1"]);
    let wide = bench.submit("-l nodes=2:ppn=2,walltime=600");
    let long = bench.submit("-l walltime=900");
    let ahead =
        crate::sched::Wait::Behind { job: wide, start: bench.now + crate::model::Seconds(600) };
    assert_eq!(bench.wait(long), Some(ahead), "{}", bench.why(wide));
}

#[test]
fn a_queue_adds_its_features_and_the_server_its_gpu_mode_and_resources() {
    let qmgr = "set queue batch features_required = ib
        set server default_gpu_mode = exclusive_process, extra_resc = project";
    for nodes in ["n1 gpus=1 ib\nn2 gpus=1", "n2 gpus=1\nn1 gpus=1 ib"] {
        let mut bench = bench(nodes, qmgr);
        let job = bench.submit("-l nodes=1:gpus=1,project=x");
        assert_eq!(bench.holding(job), "n1:1 gpu 0");
        assert_eq!(bench.job(job).request.options.gpu_mode, Some(GpuMode::ExclusiveProcess));
        assert_eq!(bench.job(job).description.resource("project"), Some("x"));
        assert_eq!(bench.qsub("alice", "-l projekt=x").unwrap_err().code, Code::UNKNOWN_RESOURCE);
    }
}

#[test]
fn a_deleted_job_gets_the_servers_status_for_that() {
    let mut bench = bench("n1", "set server exit_code_canceled_job = 300");
    let jobs = [(); 2].map(|()| bench.submit(""));
    jobs.into_iter().for_each(|job| bench.qdel("alice", job).unwrap());
    bench.bury();
    for job in jobs {
        assert!(
            matches!(&bench.job(job).state, JobState::Complete(it) if it.exit_status == ExitStatus(300))
        );
    }
}

#[test]
fn a_refused_purge_deletes_nothing_and_owner_purge_allows_it() {
    let mut bench = Bench::new("n1", "");
    let array = bench.submit("-h -t 1-200");
    let purge = |bench: &mut Bench| {
        bench.batch.delete(&caller("alice"), "all", Some("delpurge=1"), bench.now)
    };
    assert_eq!(purge(&mut bench).unwrap_err().code, Code::NOT_PERMITTED);
    assert_eq!(bench.view().cluster.member_count(array).waiting, 200);
    bench.qmgr("set server owner_purge = true").unwrap();
    purge(&mut bench).unwrap();
    assert_eq!(bench.view().cluster.member_count(array).waiting, 0);
}

#[test]
fn only_the_mom_is_told_a_jobs_x_authority() {
    let mut bench = Bench::new("n1", "");
    let id = bench.submit("-W interactive=2000 -W forward_x11=MIT:5ec4e7:0");
    let (view, job) = (bench.view(), bench.job(id));
    let has_it =
        |attributes: Vec<Attribute>| attributes.iter().any(|it| it.text().contains("5ec4e7"));
    assert!(has_it(attributes_for_mom(view, "head", job, job.running().unwrap(), b"")));
    assert!(!has_it(status::job(view, job, &[], bench.now, || None).attributes));

    let mut bench = Bench::new("n1", "");
    let batch_job = bench.submit("-W forward_x11=MIT:5ec4e7:0");
    let (view, job) = (bench.view(), bench.job(batch_job));
    assert!(!has_it(attributes_for_mom(view, "head", job, job.running().unwrap(), b"")));
}
