//! What real servers answered to a poll: the status of the server, its queues, jobs and nodes.

use super::Site;
use super::stock::Stock;
use crate::batch::attach::Line;
use crate::model::{Cluster, Duty, Timestamp};
use crate::wire::{Body, CallError, Object, Reply};

struct Recording {
    replies: &'static str,
    /// Every request but those for a status.
    changes: Vec<Body>,
}

impl Line for Recording {
    fn call(
        &mut self,
        body: Body,
        _: Option<&str>,
        each: &mut dyn FnMut(Object),
    ) -> Result<(), CallError> {
        let Body::Status { kind, name, .. } = body else {
            self.changes.push(body);
            return Ok(());
        };
        let reply = self.replies.lines().nth(kind as usize).unwrap();
        let mut named = |object: Object| {
            if name.is_empty() || object.name == name {
                each(object);
            }
        };
        Ok(Reply::decode_each(&mut reply.as_bytes(), &mut named).map(drop)?)
    }
}

/// The scheduler after the poll, and the job and hosts of its one start.
fn replay(replies: &'static str, recorded_at: i64) -> (Site, String) {
    let mut clock = Stock::new("");
    clock.now = Timestamp(recorded_at);
    let mut site = Site::resume(clock, Cluster::new("".into()), None, "", Duty::Attach);
    let mut line = Recording { replies, changes: Vec::new() };
    let result = site
        .liaison
        .survey(&mut line, site.server.now)
        .and_then(|()| site.liaison.survey_nodes(&mut line));
    site.report(result);
    site.decide();
    assert_eq!(site.calls.len(), 1);
    site.liaison.make(site.calls.remove(0).unwrap(), &mut line, site.batch.view()).unwrap();
    let Some(Body::RunJob { job, hosts }) = line.changes.pop() else { panic!("no start") };
    (site, format!("{job} {hosts}"))
}

#[test]
fn torque_2_5_is_sent_the_start_that_maui_sent() {
    let (site, start) = replay(include_str!("poll-2.5.dis"), 1_798_199_170);
    assert_eq!(start, "5.head node10:ppn=2+node2:ppn=2");
    assert!(!site.view().attachment.moms_select_gpus);
    assert_eq!(site.view().cluster.nodes[0].memory.unwrap().kb(), 24_681_188);
}

#[test]
fn torque_6_1_is_sent_the_start_that_maui_sent() {
    let (site, start) = replay(include_str!("poll-6.1.dis"), 1_798_199_170);
    assert_eq!(start, "22.head node10:ppn=2+node2:ppn=2");
    assert_eq!(site.gpus("0"), "node1:0,1");
}
