use super::Site;
use super::stock::{Stock, values};
use crate::batch::testing::START;
use crate::model::{Duty, Seconds};

const MEMBERS: usize = 1200;

impl Site {
    /// With the held array `0[]`, which has not changed for a while.
    fn with_long_queue() -> Self {
        let mut server = Stock::new("n1 np=2");
        let id = server.qsub("alice", "-h -l nodes=1:ppn=2");
        let member = server.jobs.remove(&id).unwrap();
        server.jobs.extend((0..MEMBERS).map(|index| (format!("0[{index}]"), member.clone())));
        server.now = START + Seconds(600);
        Self::attach(server, "", Duty::Attach)
    }

    fn glance(&mut self) {
        let now = self.server.now + Seconds(5);
        self.server.now = now;
        let result = self.liaison.glance(&mut self.server, now);
        self.report(result);
        self.decide();
        self.make_calls();
    }

    fn count_held(&self) -> usize {
        self.view().cluster.jobs.values().filter(|job| !job.holds.is_empty()).count()
    }
}

#[test]
fn a_glance_finds_new_started_and_ended_jobs_without_a_list() {
    let mut site = Site::with_long_queue();
    let lists = site.server.lists;
    let (forced, waiting) = (site.server.qsub("bob", "-h"), site.server.qsub("bob", "-l procs=2"));
    let routed = site.server.qsub("bob", "");
    site.server.set(&routed, &[("queue", "route"), ("queue_type", "R")]);
    // Neither this start nor the end leaves a time of change.
    site.server.qrun(&forced, "n1").unwrap();
    site.server.jobs.get_mut(&forced).unwrap().extend(values(&[("mtime", "1")]));
    site.glance();
    assert!(site.job(&forced).running().is_some() && site.job(&waiting).is_queued());
    assert_eq!(site.view().cluster.find_job(&routed), None);
    site.server.jobs.remove(&forced);
    site.glance();
    assert_eq!((site.states(&[&waiting]).as_str(), site.server.lists), ("R", lists));
    assert!(site.server.jobs_read < MEMBERS + 20, "{}", site.server.jobs_read);
}

#[test]
fn a_glance_finds_a_release_that_leaves_no_time_of_change() {
    let mut site = Site::with_long_queue();
    site.server.jobs.get_mut("0[7]").unwrap().extend(values(&[("job_state", "Q")]));
    site.glance();
    assert_eq!(site.states(&["0[7]"]), "R");
}

#[test]
fn a_new_job_does_not_wait_until_a_changed_array_is_read() {
    let mut site = Site::with_long_queue();
    site.submit("");
    (0..MEMBERS).for_each(|index| site.server.set(&format!("0[{index}]"), &[("job_state", "Q")]));
    let new = site.submit("-l walltime=60");
    assert_eq!(site.states(&[&new]), "R");
    assert!((MEMBERS / 2..MEMBERS).contains(&site.count_held()));
    let now = site.server.now;
    while site.liaison.has_backlog() {
        let result = site.liaison.read_on(&mut site.server, now);
        site.report(result);
    }
    assert_eq!(site.count_held(), 0);
}

#[test]
fn every_job_that_others_have_started_is_read_before_the_next_pass() {
    let mut site = Site::with_long_queue();
    (0..MEMBERS).for_each(|index| site.server.set(&format!("0[{index}]"), &[("job_state", "Q")]));
    site.server.qrun(&format!("0[{}]", MEMBERS - 1), "n1:ppn=2").unwrap();
    site.settle();
    assert_eq!((site.view().cluster.running().count(), site.sent("run").len()), (1, 0));
}

#[test]
fn a_survey_finds_the_waiting_jobs_that_have_gone() {
    let mut site = Site::with_long_queue();
    (0..100).for_each(|index| drop(site.server.jobs.remove(&format!("0[{index}]"))));
    site.settle();
    assert_eq!(
        site.view().cluster.jobs.values().filter(|it| it.is_queued()).count(),
        MEMBERS - 100
    );
}
