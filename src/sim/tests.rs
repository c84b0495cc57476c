use itertools::Itertools;

use super::figures::Waits;
use super::workload::Rows;
use super::*;
use crate::batch::testing::{Bench, START, declared};
use crate::batch::{Declared, accounting, workload as records};
use crate::batch::{Event, Step};
use crate::model::{Finished, JobId, Seconds, Zone};
use crate::sched::Pass;
use crate::syntax::{Source, qmgr};
use crate::wire::Attribute;

const GPU_NODES: &str = include_str!("../../conf/sim-gpus/nodes");

fn read(text: &str, walltimes: Walltimes) -> anyhow::Result<Workload> {
    let mut rows = Rows::default();
    rows.read("trace", text.as_bytes())?;
    rows.into_workload(walltimes)
}

/// Jobs of a submit time, run time, width, estimate and user, who has a group and a queue of the
/// same number. The trace begins at noon.
fn swf(jobs: &[[i64; 5]]) -> Workload {
    let row = |[at, run, width, estimate, user]: &[i64; 5]| {
        format!("1 {at} 0 {run} {width} -1 -1 -1 {estimate} -1 1 {user} {user} -1 {user} -1 -1 -1")
    };
    let text = format!("; UnixStartTime: {}\n{}", START.0, jobs.iter().map(row).join("\n"));
    read(&text, Walltimes::AsAsked).unwrap()
}

/// Jobs of a submit time, run time and `-l` options, with a walltime of a day.
fn logged(jobs: &[(i64, u64, &str)]) -> Workload {
    let rows = jobs.iter().enumerate().map(|(id, (at, run, options))| {
        let (at, asked) = (START.0 + at, options.replace(',', " Resource_List."));
        format!(
            "01/05/2026 12:00:00;E;{id};qtime={at} resources_used.walltime={run} \
             Resource_List.walltime=24:00:00 Resource_List.{asked}\n"
        )
    });
    read(&rows.collect::<String>(), Walltimes::AsAsked).unwrap()
}

fn stage(site: Declared, workload: &Workload) -> Stage {
    Stage::new(site, Zone::utc(), workload.start(), &mut Vec::new()).unwrap()
}

fn run(nodes: &str, maui_cfg: &str, workload: &Workload) -> History {
    replay(stage(declared(nodes, maui_cfg), workload), workload, Pass::DRIFT, drop)
}

fn mix(nodes: &str, maui_cfg: &str, mix: Mix) -> Workload {
    let site = Stage::new(declared(nodes, maui_cfg), Zone::utc(), Mix::START, &mut Vec::new());
    mix.generate(site.unwrap().view())
}

/// In the order of submission.
fn waits(history: &History) -> Vec<u64> {
    history.jobs.iter().sorted_by_key(|job| job.id).map(|job| job.wait.0).collect()
}

fn told(remarks: &Remarks) -> String {
    remarks.iter().join("\n")
}

#[test]
fn the_figures_are_those_worked_out_by_hand() {
    let jobs = [[0, 100, 2, 200, 1], [10, 50, 4, 60, 1], [20, 5, 1, 30, 2], [20, 5, 1, 500, 2]];
    let history = run("n1 np=4", "", &swf(&jobs));
    assert_eq!(waits(&history), [0, 90, 0, 130]);
    let figures = Figures::of("site", &history);
    let Waits { mean_wait_s, median_wait_s, max_wait_s, mean_bounded_slowdown, .. } = figures.all;
    assert_eq!((mean_wait_s, median_wait_s, max_wait_s, figures.span_s), (55.0, 0, 130, 155));
    assert_eq!(mean_bounded_slowdown, (1.0 + 2.8 + 1.0 + 13.5) / 4.0);
    assert!((figures.core_utilization - 410.0 / 620.0).abs() < 1e-9);
    let groups = figures.by_size.iter().chain(&figures.by_queue);
    let groups = groups.map(|it| format!("{} {}", it.name, it.waits.mean_wait_s)).join(", ");
    assert_eq!(groups, "1 65, 2 0, 3-4 90, queue1 45, queue2 65");
}

#[test]
fn each_row_that_is_not_replayed_as_it_is_gets_counted() {
    let workload = swf(&[
        [50, 90, 1, 60, 1],
        [0, 60, 1, 60, 1],
        [0, 0, 1, 60, 1],
        [0, 5, 1, -1, 1],
        [0, 5, 9, 60, 1],
    ]);
    assert_eq!(
        told(&workload.unusable),
        "1: no estimate; --exact-walltimes takes run times instead (trace:5)\n\
         1: no run time, or one of zero (trace:4)"
    );
    let history = run("n1", "", &workload);
    assert_eq!((waits(&history), history.jobs[1].run_time), (vec![0, 10], Seconds(60)));
    assert_eq!(
        told(&history.adjusted),
        "1: ended at the walltime, which the run time exceeds (trace:2)"
    );
    assert!(
        told(&history.not_run).starts_with("1: refused: the job needs 9"),
        "{:?}",
        history.not_run
    );
}

#[test]
fn a_trace_without_estimates_says_the_way_out() {
    let row = "1 0 0 70 2 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1";
    let error = read(row, Walltimes::AsAsked).err().unwrap().to_string();
    assert!(error.contains("no usable job") && error.contains("--exact-walltimes"), "{error}");
    assert_eq!(read(row, Walltimes::Exact).unwrap().jobs[0].1.walltime, Some(Seconds(70)));
}

#[test]
fn any_line_end_ends_a_row() {
    let rows =
        ["\r", "\r\n", "\n", ""].map(|end| format!("1 0 0 7 2 1 1 1 9 1 1 1 1 1 1 1 1 1{end}"));
    let workload = read(&rows.concat(), Walltimes::AsAsked).unwrap();
    assert_eq!((workload.jobs.len(), workload.unusable.count()), (4, 0));
}

#[test]
fn the_machine_of_one_file_holds_for_the_next() {
    let mut rows = Rows::default();
    rows.read("first", "; MaxProcs: 40".as_bytes()).unwrap();
    rows.read("second", "1 0 0 7 2 1 1 1 9 1 1 1 1 1 1 1 1 1".as_bytes()).unwrap();
    assert_eq!(rows.into_workload(Walltimes::AsAsked).unwrap().nodes[0].cores, 40);
}

#[test]
fn the_header_describes_the_nodes() {
    let cores = |header: &str| {
        let text = format!("{header}\n1 0 0 70 6 -1 -1 -1 99 -1 1 1 1 -1 -1 -1 -1 -1");
        read(&text, Walltimes::AsAsked).unwrap().nodes.iter().map(|it| it.cores).collect_vec()
    };
    assert_eq!(cores("; MaxNodes: 3\n; MaxProcs: 8"), [3, 3, 2]);
    assert_eq!([cores("; MaxNodes: 2"), cores("; MaxProcs: 8")], [vec![1, 1], vec![8]]);
    assert_eq!([cores("; MaxProcs: 100000"), cores("")], [vec![50_000; 2], vec![6]]);
}

#[test]
fn limits_follow_the_users_groups_and_queues_of_the_trace() {
    let workload = swf(&[[0, 100, 1, 100, 1], [0, 100, 1, 100, 1], [0, 100, 1, 100, 2]]);
    for subject in ["USERCFG[user1]", "GROUPCFG[group1]", "CLASSCFG[queue1]"] {
        assert_eq!(waits(&run("n1 np=4", &format!("{subject} MAXJOB=1"), &workload)), [0, 100, 0]);
    }
}

#[test]
fn fairshare_lets_the_modest_user_go_first() {
    let workload = swf(&[[0, 1000, 1, 1000, 1], [1, 100, 1, 100, 1], [2, 100, 1, 100, 2]]);
    let shares = "FSPOLICY DEDICATEDPS\nFSUSERWEIGHT 100\nUSERCFG[DEFAULT] FSTARGET=50";
    assert_eq!(waits(&run("n1", "", &workload)), [0, 999, 1098]);
    assert_eq!(waits(&run("n1", shares, &workload)), [0, 1099, 998]);
}

#[test]
fn a_standing_reservation_keeps_jobs_out_until_it_ends() {
    let day = "SRCFG[day] STARTTIME=8:00:00 ENDTIME=17:00:00 HOSTLIST=n1 USERLIST=user2";
    let workload = swf(&[[0, 100, 1, 100, 1], [0, 100, 1, 100, 2]]);
    assert_eq!(waits(&run("n1", day, &workload)), [5 * 3600, 0]);
}

#[test]
fn a_requeued_job_starts_again_and_a_suspended_one_goes_on() {
    let workload = swf(&[[0, 1000, 1, 1000, 1], [400, 100, 1, 100, 2]]);
    for (manner, wait) in [("REQUEUE", 500), ("SUSPEND", 100)] {
        let maui_cfg = format!(
            "PREEMPTPOLICY {manner}\nQOSWEIGHT 1\nUSERCFG[user1] QDEF=low\nUSERCFG[user2] QDEF=high\n\
             QOSCFG[low] QFLAGS=PREEMPTEE\nQOSCFG[high] PRIORITY=1000 QFLAGS=PREEMPTOR"
        );
        let history = run("n1", &maui_cfg, &workload);
        assert_eq!((waits(&history), history.preemptions), (vec![wait, 0], 1), "{manner}");
    }
}

#[test]
fn jobs_that_can_never_start_are_given_up_with_the_reason() {
    const LONG: i64 = 40 * 86_400;
    let workload = swf(&[[0, LONG, 4, LONG, 2], [0, 100, 4, 100, 1], [0, 100, 1, 100, 1]]);
    let cases = [
        ("USERCFG[user1] MAXPROC=2", "MAXPROC", 1),
        ("SRCFG[all] PERIOD=INFINITY HOSTLIST=n1 USERLIST=user2", "reservation all", 2),
        ("USERCFG[user1] JOBFLAGS=ADVRES", "only inside a reservation", 2),
    ];
    for (maui_cfg, reason, count) in cases {
        let history =
            replay(stage(declared("n1 np=4", maui_cfg), &workload), &workload, Seconds::DAY, drop);
        let told = told(&history.not_run);
        assert!(told.contains("never started, because") && told.contains(reason), "{told}");
        assert_eq!((history.not_run.count(), history.jobs.len() as u64), (count, 3 - count));
    }
}

#[test]
fn a_site_with_queues_of_its_own_routes_the_jobs_of_others() {
    let commands = "create queue route queue_type = route, enabled = true, started = true
        set queue route route_destinations = work
        create queue work queue_type = execution, enabled = true, started = true, max_queuable = 1
        set server default_queue = route, scheduling = false";
    let commands = qmgr::changes(&Source::new("qmgr", commands), &mut Vec::new());
    let site = Declared { qmgr: Some(commands), ..declared("n1 np=2", "") };
    let workload = swf(&[[0, 100, 1, 100, 1]; 2]);
    let history = replay(stage(site, &workload), &workload, Pass::DRIFT, drop);
    assert_eq!(waits(&history), [0, 101]);
    assert!(told(&history.adjusted).starts_with("2: sent to another queue"));
}

#[test]
fn gpus_are_stranded_only_for_lack_of_cores_or_memory_while_a_job_waits_for_them() {
    let stranded = |running: &str, waiting: &str| {
        let workload = logged(&[(0, 7200, running), (3600, 60, waiting)]);
        let history = run("n1 np=8 gpus=4\nn2 np=1 other", "NODECFG[n1] CFGMEM=8gb", &workload);
        assert_eq!(waits(&history), [0, 3600], "{running} {waiting}");
        Figures::of("site", &history).stranded_gpu_hours.round()
    };
    assert_eq!(stranded("nodes=n1:ppn=8", "nodes=1:gpus=1"), 4.0);
    assert_eq!(stranded("nodes=n1:ppn=7:gpus=1", "nodes=1:ppn=2:gpus=1"), 3.0);
    assert_eq!(stranded("nodes=n1,mem=7gb", "nodes=1:gpus=1,mem=2gb"), 4.0);
    assert_eq!(stranded("nodes=n1:ppn=8", "nodes=1:ppn=2"), 0.0);
    assert_eq!(stranded("nodes=n1:ppn=2:gpus=1", "nodes=1:ppn=8:gpus=4"), 0.0);
}

#[test]
fn gpus_that_come_unasked_are_not_in_use() {
    let workload = logged(&[(0, 100, "nodes=1:ppn=2"), (0, 100, "nodes=1:gpus=1")]);
    let history = run("n1 np=2 gpus=2", "", &workload);
    assert_eq!(Figures::of("site", &history).gpu_utilization, 0.25);
}

/// The server with all of its timers and moms' reports. Gives the waits, and its records of both kinds.
fn serve(nodes: &str, maui_cfg: &str, workload: &Workload) -> (Vec<u64>, [String; 2]) {
    let mut bench = Bench::new(nodes, maui_cfg);
    let mut coming = workload.jobs.iter().map(|(_, job)| job).peekable();
    let run_time = |id: JobId| workload.jobs[id.0 as usize].1.run_time;
    loop {
        let ends = bench
            .view()
            .cluster
            .running()
            .map(|(job, run)| (run.started + run_time(job.id), job.id));
        let ends = ends.collect_vec();
        let moments = ends.iter().map(|(at, _)| *at).chain(coming.peek().map(|job| job.submitted));
        let Some(now) = moments.min() else { break };
        bench.advance(now.since(bench.now).0);
        ends.iter().filter(|(at, _)| *at == now).for_each(|(_, id)| bench.finish(*id));
        for job in coming.peeking_take_while(|job| job.submitted == now) {
            let resources =
                job.resources.iter().map(|(name, value)| (name.as_str(), value.to_string()));
            let resources = resources.chain([("walltime", job.walltime.unwrap().to_string())]);
            let attributes =
                resources.map(|(name, it)| Attribute::resource("Resource_List", name, it));
            bench.qsub_with(job.user.as_str(), "", &attributes.collect_vec()).unwrap();
        }
    }
    let ended = bench.events.iter().filter_map(|event| match event {
        Event::Job(Step::Ended, job) => Finished::of(job),
        _ => None,
    });
    let ended = ended.sorted_by_key(|it| it.job.id).collect_vec();
    let maui = ended.iter().map(|it| records::record(*it, bench.view())).collect();
    let torque = ended
        .iter()
        .flat_map(|it| accounting::record(&Step::Ended, it.job, bench.view(), bench.now));
    let waits = ended.iter().map(|it| it.run.started.since(it.job.submitted).0);
    (waits.collect(), [maui, torque.collect()])
}

#[test]
fn a_replay_decides_as_the_server_does_and_so_does_a_replay_of_its_records() {
    let nodes = "n1 np=4\nn2 np=4\nn3 np=8";
    let policies = [
        "",
        "BACKFILLPOLICY SHORTESTFIRST\nBFPREDICTRUNTIME TRUE",
        "XFACTORWEIGHT 1000\nRESERVATIONDEPTH 3\nUSERCFG[DEFAULT] MAXJOB=2",
        "SRCFG[lunch] STARTTIME=12:30:00 ENDTIME=13:00:00 HOSTLIST=n3 MAXTIME=00:10:00",
    ];
    for (maui_cfg, seed) in policies.into_iter().zip(1..) {
        let mut workload = mix(nodes, "", Mix { jobs: 60, seed, load: 1.5 });
        // In a tenth of the time, since the server looks every 30 seconds.
        for (_, job) in &mut workload.jobs {
            job.submitted = START + Seconds(job.submitted.since(Mix::START).0 / 10);
            job.run_time = Seconds(job.run_time.0.div_ceil(10));
            job.walltime = job.walltime.map(|it| Seconds(it.0 / 10));
        }
        let (served, logs) = serve(nodes, maui_cfg, &workload);
        assert!(served.iter().filter(|wait| **wait > 0).count() > 10);
        assert_eq!(waits(&run(nodes, maui_cfg, &workload)), served, "{maui_cfg}");
        for log in logs.iter().filter(|_| !maui_cfg.contains("MAXJOB")) {
            let twice = read(&log.repeat(2), Walltimes::AsAsked).unwrap();
            assert_eq!(twice.unusable.count(), 60);
            assert_eq!(waits(&run(nodes, maui_cfg, &twice)), served, "{maui_cfg}");
        }
    }
}

#[test]
fn a_mix_follows_its_seed_and_its_load() {
    let generate = |seed| mix(GPU_NODES, "", Mix { jobs: 300, seed, load: 0.2 });
    assert!(generate(1).jobs == generate(1).jobs && generate(1).jobs != generate(2).jobs);
    let history = run(GPU_NODES, "", &generate(1));
    let Figures { all, core_utilization, gpu_utilization, .. } = Figures::of("site", &history);
    assert_eq!(all.jobs, 300);
    for share in [core_utilization, gpu_utilization] {
        assert!((0.12..=0.2).contains(&share), "{share}");
    }
}

#[test]
fn an_offline_node_has_no_part_in_a_mix() {
    let wish = Mix { jobs: 50, seed: 1, load: 0.5 };
    let offline = Source::new("qmgr", "set node n2 state = offline");
    let qmgr = Some(qmgr::changes(&offline, &mut Vec::new()));
    let site = Declared { qmgr, ..declared("n1 np=16 gpus=2\nn2 np=64 gpus=8", "") };
    let stage = Stage::new(site, Zone::utc(), Mix::START, &mut Vec::new()).unwrap();
    assert_eq!(stage.view().usable_hosts().count(), 1);
    assert!(wish.generate(stage.view()).jobs == mix("n1 np=16 gpus=2", "", wish).jobs);
}

#[test]
fn kept_cores_strand_a_tenth_of_the_gpu_hours() {
    let sites = [
        include_str!("../../conf/sim-gpus/maui.cfg"),
        include_str!("../../conf/sim-gpus/counted.cfg"),
    ];
    let workload = mix(GPU_NODES, sites[0], Mix { jobs: 400, seed: 1, load: 0.75 });
    let [kept, counted] = sites.map(|maui_cfg| {
        let history = run(GPU_NODES, maui_cfg, &workload);
        assert_eq!(history.jobs.len(), 400);
        Figures::of("site", &history).stranded_gpu_hours
    });
    assert!(counted > 10.0 && kept < counted / 10.0, "{kept} of {counted}");
}

#[test]
fn the_page_stands_alone_and_shows_no_markup_of_the_trace() {
    let mut workload = logged(&[(0, 100, "nodes=1:gpus=1"), (0, 100, "nodes=<script>")]);
    workload.jobs[0].1.user = "<script>".into();
    let history = run("n1 gpus=1", "", &workload);
    let sites = [Figures::of("<script>", &history), Figures::of("other", &history)];
    let page = report::page(&sites, &workload, "<script>").unwrap();
    assert_eq!(page.matches("<svg").count(), 6);
    assert!(["<script", "src=", "href=", "url("].iter().all(|it| !page.contains(it)));
}

#[test]
fn a_job_behind_a_lasting_and_a_passing_reservation_runs_when_that_ends() {
    let cfg = "SRCFG[a] PERIOD=INFINITY HOSTLIST=n0 USERLIST=bob
        SRCFG[b] PERIOD=WEEK WSTARTTIME=1:13:00:00 WENDTIME=3:00:00:00 HOSTLIST=n1 USERLIST=bob";
    let history = run("n0 np=1\nn1 np=1", cfg, &swf(&[[0, 60, 1, 7200, 1]]));
    assert_eq!(waits(&history), [36 * 3600]);
}

#[test]
fn a_replay_ends_although_two_jobs_preempt_each_other_in_turn() {
    let cfg = "QOSCFG[DEFAULT] QFLAGS=PREEMPTOR,PREEMPTEE\nUSERCFG[DEFAULT] FSTARGET=50
        FSPOLICY DEDICATEDPS\nFSUSERWEIGHT 1000000\nQUEUETIMEWEIGHT 0\nCREDWEIGHT 1\nUSERWEIGHT 1
        USERCFG[DEFAULT] PRIORITY=100000000";
    let jobs = [1, 2].map(|user| [0, 36_000, 1, 36_000, user]);
    let history = run("n1 np=1", cfg, &swf(&jobs));
    assert!(told(&history.not_run).contains("preempted 1000 times"), "{}", history.preemptions);
    assert_eq!(history.jobs.len(), 1);
}
