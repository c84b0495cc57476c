//! What holds on any cluster, whatever is submitted and whenever jobs end.

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::batch::testing::{Bench, caller};
use crate::batch::{Submitter, status};
use crate::model::{HostShare, JobId, Timestamp};
use crate::sched::{Pass, Wait};
use crate::wire::{Attribute, Manage, ObjectKind, Verb};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 400,
        ..ProptestConfig::default()
    }
}

const LICENCES: u64 = 3;
const SCRATCH: u64 = 4;

/// n0 has a core and a GPU that only bob may use, and a lunch hour for carol and short jobs.
const RESERVATIONS: [&str; 2] = [
    "SRCFG[b] PERIOD=INFINITY HOSTLIST=n0 TASKCOUNT=1 RESOURCES=PROCS:1,GRES=gpu:1 USERLIST=bob",
    "SRCFG[c] STARTTIME=12:05:00 ENDTIME=12:20:00 HOSTLIST=n0 TASKCOUNT=1 RESOURCES=PROCS:1 \
     USERLIST=carol,bob MAXTIME=00:02:00",
];

const GPU_RULES: &[&str] =
    &["", "KEEPCORES=1", "KEEPCORES=1 KEEPMEM=8gb LENDTIME=300", "AFFINITY=STRICT"];

/// Under any rule, the GPUs of n0 have types and near cores.
const DEVICES: &str = "NodeName=n0 Name=gpu Type=big File=/dev/nvidia0 Cores=0-1
NodeName=n0 Name=gpu Type=small File=/dev/nvidia1 Cores=2-3";

#[derive(Clone, Debug)]
struct Site {
    nodes: String,
    reserved: [bool; 2],
    gpu_rule: &'static str,
}

fn site() -> impl Strategy<Value = Site> {
    let others = vec((1..=4, 0..=3, select(&["", "ib"][..])), 0..=3);
    (others, any::<[bool; 2]>(), select(GPU_RULES)).prop_map(|(others, reserved, gpu_rule)| {
        let nodes = [(4, 2, "ib")].into_iter().chain(others).enumerate();
        let mut lines = nodes.map(|(at, (np, gpus, it))| format!("n{at} np={np} gpus={gpus} {it}"));
        Site { nodes: lines.join("\n"), reserved, gpu_rule }
    })
}

impl Site {
    fn bench(&self) -> Bench {
        let gres =
            format!("NODECFG[GLOBAL] GRES=lic:{LICENCES}\nNODECFG[DEFAULT] GRES=disk:{SCRATCH}");
        let chosen = RESERVATIONS.iter().zip(self.reserved).filter(|it| it.1).map(|it| *it.0);
        let cfg = chosen.chain([gres.as_str()]).join("\n");
        match self.gpu_rule {
            "" => Bench::new(&self.nodes, &cfg),
            rule => Bench::with_gres(&self.nodes, &format!("{cfg}\nGRESCFG[gpu] {rule}"), DEVICES),
        }
    }
}

fn options() -> impl Strategy<Value = String> {
    let part = "[12](:ppn=[1-3])?(:ib)?(:gpus=[012])?|n[01](:ppn=2)?";
    let tasks = format!(
        "nodes=({part})(\\+({part}))?(#excl)?|procs=[1-6]|ncpus=[1-4]|nodes=1:ppn=[24],procs=[12]"
    );
    let gres = "(gpu|gpu:big|lic|disk)@[1-3](/task|/node|/job)?";
    let pattern =
        format!("-l ({tasks}),walltime=[1-9]00(,mem=[2-6]0gb)?( -W x=GRES:{gres}(,{gres})?)?");
    proptest::string::string_regex(&pattern).unwrap()
}

#[derive(Clone, Debug)]
enum Event {
    Submit(&'static str, String),
    End(Index),
    Delete(Index),
    Wait(u64),
}

fn event() -> impl Strategy<Value = Event> {
    let user = select(&["alice", "bob", "carol"][..]);
    prop_oneof![
        8 => (user, options()).prop_map(|(user, options)| Event::Submit(user, options)),
        1 => any::<Index>().prop_map(Event::End),
        1 => any::<Index>().prop_map(Event::Delete),
        2 => (1..300_u64).prop_map(Event::Wait),
    ]
}

fn jobs_in(bench: &Bench, state: char) -> Vec<JobId> {
    bench.view().cluster.jobs.keys().copied().filter(|job| bench.state(*job) == state).collect()
}

/// Lets time pass, with each job ending at its walltime.
fn run_for(bench: &mut Bench, seconds: u64, check: &mut impl FnMut(&Bench)) {
    let end = bench.now + crate::model::Seconds(seconds);
    while bench.now < end {
        let ends = |bench: &Bench| {
            let running = bench.view().cluster.running();
            running.map(|(job, run)| (run.started + job.request.walltime, job.id)).collect_vec()
        };
        let planned =
            Pass::run(bench.view(), bench.now).planned.first().map(|it| it.interval.start);
        let opening = planned.filter(|start| *start > bench.now);
        let next = ends(bench).iter().map(|it| it.0).chain(opening).fold(end, Timestamp::min);
        // All obituaries of one second come before its pass.
        bench.now = next;
        for (_, job) in ends(bench).into_iter().filter(|(at, _)| *at <= next) {
            let host = bench.allocation(job).unwrap().first_host().unwrap().clone();
            bench.batch.ended(job, &host, crate::batch::Obituary::read(0, &[]), next);
        }
        bench.report_all();
        check(bench);
    }
}

fn assert_nothing_is_held_twice(bench: &Bench, site: &Site) {
    let cluster = &bench.view().cluster;
    for node in &cluster.nodes {
        let of = |counts: &dyn Fn(&str) -> bool| -> Vec<&HostShare> {
            let runs = cluster.running().filter(|(job, _)| counts(job.credentials.user.as_str()));
            runs.filter_map(|(_, run)| run.allocation.share_on(node.name())).collect()
        };
        let shares = of(&|_| true);
        let cores = shares.iter().flat_map(|share| share.cores.iter()).collect_vec();
        let gpus = shares.iter().flat_map(|share| share.gpus.iter()).collect_vec();
        assert!(cores.iter().all_unique() && cores.iter().all(|it| *it < node.spec.cores));
        assert!(gpus.iter().all_unique() && gpus.iter().all(|it| Some(*it) < node.spec.gpus));
        assert!(shares.iter().all(|share| share.cores.count() >= share.tasks));
        assert!(shares.iter().map(|share| share.memory.0).sum::<u64>() <= 64 << 30);
        assert!(shares.iter().flat_map(|share| share.gres.values()).sum::<u64>() <= SCRATCH);
        if site.reserved[0] && node.name().as_str() == "n0" {
            let outsiders = of(&|user| user != "bob");
            assert!(outsiders.iter().map(|share| share.cores.count()).sum::<u64>() <= 3);
            assert!(outsiders.iter().map(|share| share.gpus.count()).sum::<u64>() <= 1);
        }
    }
    let licences = cluster.running().flat_map(|(_, run)| run.allocation.floating.values());
    assert!(licences.sum::<u64>() <= LICENCES);
}

/// The job with the reservation, and the start that it was promised.
#[derive(Default)]
struct Promise(Option<(JobId, Timestamp)>);

impl Promise {
    fn check(&mut self, bench: &Bench) {
        let pass = Pass::run(bench.view(), bench.now);
        let planned = pass.planned.first().map(|it| (it.job.id, it.interval.start));
        if let Some((job, start)) = self.0.filter(|(job, _)| bench.state(*job) == 'Q') {
            let kept = planned.is_some_and(|now| now.0 == job && now.1 <= start);
            assert!(kept, "job {job} was to start at {start:?}, and now {planned:?}");
        }
        self.0 = planned;
        for job in jobs_in(bench, 'Q') {
            let wait = pass.explain(bench.job(job)).unwrap();
            let has_cause = match &wait {
                Wait::Busy { holders, .. } => !holders.is_empty(),
                other => {
                    matches!(other, Wait::Reserved { .. } | Wait::Behind { .. } | Wait::Node { .. })
                }
            };
            assert!(has_cause, "job {job}: {wait:?}");
        }
    }
}

fn attribute_text() -> impl Strategy<Value = String> {
    let words = "gpu|GRES|ppn|gpus|mem|host|n0|ib|lic|task|job|excl|shared|0|1|4294967295|9{20}|pb";
    prop_oneof![
        proptest::string::string_regex(&format!("(({words})[:=+@/,;#%.”é ]?){{1,7}}")).unwrap(),
        "(4294967295|1)(:(ppn|gpus)=(4294967295|1)){0,2}(\\+4294967295:ppn=4294967295){0,2}",
        "(gpu|lic|disk)@(4294967295|1)(/task|/node|/job)?",
        "\\PC{0,8}",
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn nothing_is_overbooked_the_top_job_keeps_its_start_and_every_job_ends(
        site in site(),
        events in vec(event(), 1..25),
    ) {
        let (mut bench, mut promise) = (site.bench(), Promise::default());
        let mut check = |bench: &Bench| {
            assert_nothing_is_held_twice(bench, &site);
            promise.check(bench);
        };
        for event in events {
            let one = |state, index: Index| {
                let jobs = jobs_in(&bench, state);
                (!jobs.is_empty()).then(|| *index.get(&jobs))
            };
            match event {
                Event::Submit(user, options) => drop(bench.qsub(user, &options)),
                Event::End(index) => one('R', index).into_iter().for_each(|it| bench.finish(it)),
                Event::Delete(index) => {
                    one('Q', index).into_iter().for_each(|it| bench.qdel("root", it).unwrap())
                }
                Event::Wait(seconds) => run_for(&mut bench, seconds, &mut check),
            }
            check(&bench);
        }
        run_for(&mut bench, 11 * 3600, &mut check);
        prop_assert_eq!(jobs_in(&bench, 'R'), []);
        for job in jobs_in(&bench, 'Q') {
            let for_ever = matches!(bench.wait(job), Some(Wait::Reserved { .. }));
            prop_assert!(for_ever && site.reserved[0], "job {job}: {}", bench.why(job));
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_admitted_job_starts_on_the_empty_cluster(site in site(), options in options()) {
        let mut bench = Site { reserved: [false; 2], ..site }.bench();
        if let Ok(job) = bench.qsub("alice", &options) {
            prop_assert_eq!(bench.state(job), 'R', "{}", bench.why(job));
        }
    }

    #[test]
    fn any_text_is_refused_with_a_reason_or_runs(
        default in (select(NAMES), attribute_text()),
        resources in vec((select(NAMES), attribute_text()), 1..3),
    ) {
        let mut bench = Site { nodes: "n0 np=4 gpus=2 ib".into(), reserved: [false; 2], gpu_rule: "" }.bench();
        let attributes = vec![Attribute::resource("resources_default", default.0, default.1)];
        let change =
            Manage { verb: Verb::Set, kind: ObjectKind::Queue, name: "batch".into(), attributes };
        let set = bench.batch.manage(&caller("root"), &change, bench.now);
        prop_assert!(set.err().is_none_or(|refusal| refusal.text.contains("MSG=")));

        let attributes = resources.iter().map(|(name, text)| match *name {
            "x" => Attribute::new("x", format!("GRES:{text}")),
            _ => Attribute::resource("Resource_List", name, text),
        });
        let (caller, group) = (caller("alice"), "alice".into());
        let alice = Submitter { caller, is_root: false, group, other_groups: vec![] };
        match bench.batch.admit(&alice, "", &attributes.collect_vec(), bench.now) {
            Err(refusal) => prop_assert!(refusal.text.contains("MSG="), "{refusal}"),
            Ok(admitted) => {
                let job = admitted.job.id;
                bench.batch.receive(admitted).unwrap();
                prop_assert_eq!(bench.why(job), "its script is still arriving");
                bench.batch.finish_arrival(job).unwrap();
                bench.settle();
                let shown = status::job(bench.view(), bench.job(job), &[], bench.now, || None);
                prop_assert!(Attribute::find(&shown.attributes, "exec_host").is_some());
            }
        }
    }
}

const NAMES: &[&str] = &[
    "nodes",
    "select",
    "host",
    "procs",
    "ncpus",
    "tpn",
    "mem",
    "pmem",
    "walltime",
    "cput",
    "gres",
    "gpus",
    "software",
    "feature",
    "neednodes",
    "x",
];
