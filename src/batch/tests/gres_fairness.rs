//! Sharing GPUs out: the limits of queues and credentials, what they count for, and who gives way.

use super::preemption::{ROLES, doomed};
use super::reservations::assert_waits;
use crate::batch::testing::{Bench, START};
use crate::model::CredentialKind;
use crate::sched::{Ranking, equivalents};

const NODES: &str = "g[1-2] np=8 gpus=4\nn1 np=8";

/// Each comes to four GPUs.
const FOUR_GPUS: [&str; 8] = [
    "-l nodes=1:gpus=4",
    "-l nodes=2:ppn=2:gpus=2",
    "-l nodes=1:gpus=1+1:gpus=3",
    "-l select=2:ngpus=2",
    "-l procs=4,gpus=1",
    "-l gres=gpu:4",
    "-l procs=16 -W x=GRES:gpu@2/node",
    "-l nodes=2 -W x=GRES:ngpus@4/job",
];

#[test]
fn a_queue_bounds_the_total_however_the_job_and_the_limit_are_spelled() {
    for limit in ["gpus = ", "ngpus = ", "gres = gpu:"] {
        let mut bench = Bench::new(NODES, "");
        let (min, max) = (format!("resources_min.{limit}"), format!("resources_max.{limit}"));
        bench.add_queue("exact", &[&format!("{min}4"), &format!("{max}4")]);
        bench.add_queue("small", &[&format!("{max}3")]);
        bench.add_queue("large", &[&format!("{min}5")]);
        for job in FOUR_GPUS {
            bench.submit(&format!("-h -q exact {job}"));
            for (queue, words) in [("small", "at most 3"), ("large", "at least 5")] {
                let text = bench.refusal(&format!("-q {queue} {job}"));
                let expected = format!("4 gpu in all, and queue {queue} takes {words}");
                assert!(text.contains(&expected), "{job}: {text}");
            }
        }
    }
}

#[test]
fn a_minimum_keeps_out_jobs_without_gpus_unless_a_default_gives_them_one() {
    let mut bench = Bench::new(NODES, "");
    bench.add_queue("gpu", &["resources_min.gpus = 1"]);
    assert!(bench.refusal("-q gpu -l nodes=g1:ppn=8").contains("asks for 0 gpu in all"));
    bench.qmgr("set queue gpu resources_default.gres = gpu:1").unwrap();
    assert_eq!(bench.gets("-q gpu"), "g2:1 gpu 0");
    assert!(bench.refusal("-q gpu -l gpus=0").contains("at least 1 (resources_min.gpus)"));
}

#[test]
fn the_server_s_maximum_holds_where_a_queue_has_none_for_that_resource() {
    let mut bench = Bench::new(NODES, "NODECFG[GLOBAL] GRES=lic:4");
    bench.qmgr("set server resources_max.gres = gpu:0%lic:2").unwrap();
    bench.add_queue("gpu", &["resources_max.gpus = 2"]);
    assert!(bench.refusal("-l gpus=1").contains("at most 0"));
    assert_eq!(bench.gets("-l nodes=g1:ppn=8"), "g1:8 gpu 0,1,2,3");
    assert_eq!(bench.gets("-q gpu -l gpus=2"), "g2:1 gpu 0,1");
    assert!(bench.refusal("-q gpu -l software=lic:3").contains("3 lic in all"));
}

#[test]
fn a_limit_on_a_type_binds_the_jobs_that_could_get_that_type() {
    let gres_conf = "NodeName=g1 Name=gpu Type=a100 File=/dev/nvidia[0-3]\n\
                     NodeName=g2 Name=gpu Type=k80 File=/dev/nvidia[0-3]";
    let mut bench = Bench::with_gres(NODES, "", gres_conf);
    let admitted = |bench: &mut Bench, queue: &str| {
        let asks = ["gpu:a100:2", "gpu:a100:3", "gpu:k80:4", "gpu:2", "gpu:3"];
        asks.map(|ask| bench.qsub("alice", &format!("-h -q {queue} -l gres={ask}")).is_ok())
    };
    for (queue, limit, expected) in [
        ("a", "max.gres = gpu:a100:2", [true, false, true, true, false]),
        ("b", "max.gres = gpu:2:a100%gpu:k80:3", [true, false, false, true, false]),
        ("c", "max.gres = gpu:h100:1", [true; 5]),
        ("d", "min.gres = gpu:a100:3", [false, true, false, false, false]),
    ] {
        bench.add_queue(queue, &[&format!("resources_{limit}")]);
        assert_eq!(admitted(&mut bench, queue), expected, "{limit}");
    }
    assert_eq!(
        bench.refusal("-q a -l gres=gpu:3"),
        "the job asks for 3 gpu in all, and queue a takes at most 2 gpu:a100 (resources_max.gres); \
         ask for fewer or for another type, or use another queue"
    );
    assert!(bench.refusal("-q d -l gres=gpu:4").contains("x=GRES:gpu:a100@3/job"));
    bench.qmgr("set server resources_max.gpus = 3").unwrap();
    assert_eq!(admitted(&mut bench, "a"), [true, false, false, true, false]);
}

#[test]
fn routing_goes_by_the_gpus_that_the_job_brings() {
    let mut bench = Bench::new(NODES, "");
    bench.add_queue("many", &["resources_min.gpus = 3"]);
    bench.add_queue("few", &["resources_min.gpus = 1", "resources_default.gres = gpu:1"]);
    bench.add_queue("entry", &["queue_type = route", "route_destinations = \"many,few,batch\""]);
    let others = [("-l nodes=1:gpus=2", "few"), ("-W x=GRES:gpu@1", "few"), ("", "batch")];
    for (options, queue) in FOUR_GPUS.map(|it| (it, "many")).into_iter().chain(others) {
        let job = bench.submit(&format!("-h -q entry {options}"));
        assert_eq!(bench.job(job).credentials.class.as_str(), queue, "{options}");
    }
    bench.qmgr("set queue entry resources_max.gpus = 3").unwrap();
    assert!(bench.refusal("-q entry -l gpus=4").contains("queue entry takes at most 3"));
}

/// qstat's letters for jobs of these users and options, which come in this order.
fn states(bench: &mut Bench, jobs: &[(&str, &str)]) -> String {
    let jobs: Vec<_> = jobs.iter().map(|(user, it)| bench.qsub(user, it).unwrap()).collect();
    jobs.into_iter().map(|job| bench.state(job)).collect()
}

#[test]
fn maxgres_holds_on_every_credential_and_for_every_spelling() {
    let holders = [
        "USERCFG[DEFAULT]",
        "GROUPCFG[alice]",
        "ACCOUNTCFG[a]",
        "CLASSCFG[batch]",
        "QOSCFG[DEFAULT]",
    ];
    for (holder, options) in holders.into_iter().cycle().zip(FOUR_GPUS) {
        let mut bench = Bench::new(NODES, &format!("{holder} MAXGRES[GPUS]=4"));
        let [first, second] = [options, "-l gpus=1"].map(|it| bench.submit(&format!("-A a {it}")));
        let reason =
            "has 4 gpu running, it needs 1 gpu, and the limit is 4 gpu (MAXGRES[GPUS], maui.cfg:1)";
        assert_waits(&bench, second, reason);
        bench.finish(first);
        assert_eq!(bench.state(second), 'R', "{holder}");
    }
}

#[test]
fn each_resource_has_its_own_limit_and_spare_gpus_count_in_none() {
    let config = "NODECFG[GLOBAL] GRES=lic:9\nUSERCFG[DEFAULT] MAXGRES[gpu]=1 MAXGRES[lic]=2\n\
                  USERCFG[bob] MAXGRES[gpu]=0";
    let jobs = [
        ("alice", "-l nodes=g1:ppn=8,software=lic:2"),
        ("alice", "-l gpus=1"),
        ("alice", "-l gpus=1"),
        ("alice", "-l software=lic"),
        ("bob", "-l gpus=1"),
        ("bob", "-l software=lic:2"),
        ("bob", "-l software=lic"),
    ];
    assert_eq!(states(&mut Bench::new(NODES, config), &jobs), "RRQQQRQ");
}

#[test]
fn past_the_soft_limit_gpus_go_to_others_first_and_cores_are_still_to_be_had() {
    let mut bench = Bench::new(NODES, "USERCFG[DEFAULT] MAXGRES[gpu]=4,6");
    let [_, bobs] = ["alice", "bob"].map(|user| bench.qsub(user, "-l gpus=4").unwrap());
    let greedy = bench.submit("-l gpus=2");
    let modest = bench.qsub("carol", "-l gpus=4").unwrap();
    bench.finish(bobs);
    assert_eq!([greedy, modest].map(|job| bench.state(job)), ['Q', 'R']);
    bench.finish(modest);
    assert_eq!(bench.state(greedy), 'R');
    assert_eq!(states(&mut bench, &[("alice", "-l gpus=1"), ("alice", "")]), "QR");
}

#[test]
fn maxigres_bounds_the_gpus_that_eligible_jobs_wait_for() {
    let mut bench = Bench::new(NODES, "USERCFG[alice] MAXIGRES[gpu]=3");
    bench.qsub("bob", "-l nodes=2:gpus=4").unwrap();
    let [_, blocked, last] = [2, 2, 1].map(|gpus| bench.submit(&format!("-l gpus={gpus}")));
    assert_waits(&bench, blocked, "has 2 gpu waiting ahead of it, it needs 2 gpu");
    assert_waits(&bench, last, "in use by job 0");
}

#[test]
fn a_gres_limit_takes_a_second_dimension_and_an_override() {
    let config =
        "CLASSCFG[batch] MAXGRES[gpu:USER]=1\nQOSCFG[big] OMAXGRES[gpu]=2\nUSERCFG[bob] QDEF=big";
    let jobs = ["alice", "alice", "carol", "bob", "bob", "bob"].map(|user| (user, "-l gpus=1"));
    assert_eq!(states(&mut Bench::new(NODES, config), &jobs), "RQRRRQ");
}

#[test]
fn a_limit_of_two_dimensions_names_who_before_where() {
    for (limit, whose) in [
        ("USERCFG[alice] MAXGRES[gpu:CLASS]=1", "user alice in class batch"),
        ("CLASSCFG[batch] MAXGRES[gpu:USER]=1", "user alice in class batch"),
        ("USERCFG[alice] MAXGRES[gpu:GROUP]=1", "user alice in group alice"),
    ] {
        let mut bench = Bench::new(NODES, limit);
        let [_, second] = [(); 2].map(|()| bench.submit("-l gpus=1"));
        assert_waits(&bench, second, &format!("{whose} has 1 gpu running, it needs 1 gpu"));
    }
}

#[test]
fn scattered_tasks_do_not_take_a_count_per_node_past_the_limit() {
    let mut bench = Bench::new(NODES, "USERCFG[alice] MAXGRES[gpu]=2");
    let [first, _] =
        ["g1", "g2"].map(|it| bench.qsub("bob", &format!("-l nodes={it}:ppn=4")).unwrap());
    let job = bench.submit("-l procs=8,nallocpolicy=firstavailable -W x=GRES:gpu@2/node");
    assert_eq!(bench.state(job), 'Q');
    assert_waits(&bench, job, "it alone needs 4 gpu");
    bench.finish(first);
    assert_eq!(bench.holding(job), "g1:8 gpu 0,1");
}

#[test]
fn the_gpus_of_a_suspended_job_count_once() {
    let config = format!("{ROLES}PREEMPTPOLICY SUSPEND\nUSERCFG[bob] MAXGRES[gpu]=3");
    let mut bench = Bench::new(NODES, &config);
    let victim = bench.qsub("bob", "-l nodes=g1:ppn=8:gpus=2").unwrap();
    let urgent = bench.submit("-l nodes=g1");
    let waiting = bench.qsub("bob", "-l gpus=2").unwrap();
    assert_eq!([victim, waiting].map(|job| bench.state(job)), ['S', 'Q']);
    bench.advance(60);
    bench.finish(urgent);
    assert_eq!(states(&mut bench, &[("bob", "-l gpus=1")]), "R");
}

#[test]
fn a_gpu_that_was_asked_for_is_charged_as_so_many_processors() {
    for (measure, cores) in [("DEDICATEDPS", 1.0), ("DEDICATEDPES", 1.0), ("UTILIZEDPS", 0.0)] {
        let config = format!("FSPOLICY {measure}\nFSINTERVAL 1:00:00\nGRESCFG[gpus] CHARGE=7.5");
        let mut bench = Bench::new(NODES, &config);
        let asked = bench.submit("-l nodes=g1:ppn=2:gpus=2");
        let spare = bench.qsub("bob", "-l nodes=g2:ppn=8").unwrap();
        assert_eq!(equivalents(&bench.job(asked).request, &bench.view().inventory), 17.0);
        bench.advance(10);
        [asked, spare].into_iter().for_each(|job| bench.finish(job));
        let window = &bench.view().cluster.fairshare.windows[&START];
        let usage = ["alice", "bob"].map(|user| window.of(CredentialKind::User, user));
        assert_eq!(usage, [150.0 + 20.0 * cores, 80.0 * cores], "{measure}");
    }
}

#[test]
fn gresweight_counts_every_generic_resource_under_resweight() {
    let config = "NODECFG[GLOBAL] GRES=lic:9\nRESWEIGHT 10\nGRESWEIGHT 3\nGRESCAP 8";
    let mut bench = Bench::new(NODES, config);
    let others = [("", 1), ("-l nodes=1:gpus=1,software=lic:2", 90), ("-l software=lic:9", 240)];
    for (options, priority) in FOUR_GPUS.map(|it| (it, 120)).into_iter().chain(others) {
        let job = bench.submit(&format!("-h {options}"));
        assert_eq!(Ranking::new(bench.view(), bench.now).priority(bench.job(job)), priority);
    }
}

#[test]
fn victims_are_those_whose_gpus_add_up_on_one_node() {
    let mut bench = Bench::new(NODES, ROLES);
    let jobs = [
        ("bob", "g1:gpus=2"),
        ("carol", "g1:gpus=2"),
        ("bob", "g2:gpus=2"),
        ("bob", "g2:gpus=1"),
        ("bob", "g2:ppn=2"),
    ];
    let [_, _, two, one, _] =
        jobs.map(|(user, nodes)| bench.qsub(user, &format!("-l nodes={nodes}")).unwrap());
    let urgent = bench.submit("-l nodes=1:gpus=4");
    assert_eq!(doomed(&bench), [two, one]);
    bench.bury();
    assert_eq!(bench.holding(urgent), "g2:1 gpu 0,1,2,3");
}

#[test]
fn a_licence_is_taken_from_a_victim_on_another_node() {
    let mut bench = Bench::new(NODES, &format!("{ROLES}NODECFG[GLOBAL] GRES=lic:1"));
    let holder = bench.qsub("bob", "-l nodes=n1,software=lic").unwrap();
    bench.qsub("bob", "-l nodes=g1").unwrap();
    let urgent = bench.submit("-l nodes=g1,software=lic");
    assert_eq!(doomed(&bench), [holder]);
    bench.bury();
    assert_eq!(bench.state(urgent), 'R');
}

#[test]
fn only_a_job_whose_cores_are_lacking_is_suspended() {
    let config = format!("{ROLES}PREEMPTPOLICY SUSPEND\nNODECFG[GLOBAL] GRES=lic:1");
    let mut bench = Bench::new(NODES, &config);
    let victims = ["g1:ppn=8:gpus=2", "g2:ppn=8:gpus=4", "n1,software=lic"]
        .map(|nodes| bench.qsub("bob", &format!("-l nodes={nodes}")).unwrap());
    let hopeless = ["-l nodes=1:gpus=3", "-l nodes=g2,software=lic"].map(|it| bench.submit(it));
    assert_eq!(victims.map(|job| bench.state(job)), ['R'; 3]);
    hopeless.into_iter().for_each(|job| bench.qdel("alice", job).unwrap());
    assert_eq!(bench.gets("-l nodes=1:gpus=2"), "g1:1 gpu 2,3");
    assert_eq!(victims.map(|job| bench.state(job)), ['S', 'R', 'R']);
}
