use super::stock::Stock;
use super::{Site, assert_has};
use crate::batch::attach::watch::Findings;
use crate::model::Duty;

const POLICY: &str = "RMPOLLINTERVAL 10\nJOBMAXOVERRUN 0\nNODECFG[n1] GRES=gpu:1";

impl Site {
    /// A job that the other scheduler starts between two polls.
    fn started_by_maui(&mut self, options: &str, hosts: &str) {
        let job = self.server.qsub("alice", options);
        self.server.qrun(&job, hosts).unwrap();
        self.settle();
    }
}

#[test]
fn the_report_has_each_difference_with_its_reason() {
    let mut site = Site::attach(Stock::new("n1 np=4\nn2 np=4"), POLICY, Duty::Watch);
    site.started_by_maui("-l nodes=n2,walltime=1", "n2");
    site.started_by_maui("-W x=GRES:gpu@1", "n2");
    site.started_by_maui("-W x=GRES:gpu@1", "n1");
    site.started_by_maui("-W x=GRES:gpu@1", "n1");
    site.submit("-l nodes=n1");
    site.submit("-W x=GRES:gpu@2");
    site.advance(14);
    assert_eq!(Findings::of(site.view()).differences.len(), 2);
    site.advance(90);

    let report = Findings::of(site.view()).to_string();
    for line in [
        "Starts that Lanai would have made too: 2\n",
        "Different decisions: 3\n",
        "job 1 was started on n2:1; Lanai would use n1:1: there it ",
        "job 3 was started on n1:1; Lanai would have it wait: it needs 1 gpu",
        "job 4 was left waiting; Lanai would start it on n1:1",
        "Double-booked GPUs: 1\n",
        "GPU 0 of n1 is double-booked: job 3 joined job 2",
        "job 5: the job needs 2 gpu",
    ] {
        assert_has(&report, line);
    }
    assert_eq!(site.server.changes, [""; 0]);
}

#[test]
fn gpus_that_were_double_booked_before_the_watch_are_found() {
    let mut server = Stock::new("n1 np=4");
    for _ in 0..2 {
        let job = server.qsub("alice", "-l gpus=1");
        server.qrun(&job, "n1").unwrap();
    }
    let findings = Findings::of(Site::attach(server, POLICY, Duty::Watch).view());
    assert_eq!((findings.double_bookings.len(), findings.differences.len()), (1, 0));
}
