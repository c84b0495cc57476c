//! Requests that only read. They work on the published view, so nothing waits for them.

use std::sync::Arc;

use super::{Server, lock};
use crate::batch::{self, Caller, status};
use crate::model::Job;
use crate::sys::clock;
use crate::wire::{Answer, Attribute, Body, Code, Message, ObjectKind, Rejection, Reply, Version};

/// The encoded reply. It may block on the store.
pub fn answer(
    server: &Server,
    caller: &Caller,
    version: Version,
    body: &Body,
) -> Result<Vec<u8>, Rejection> {
    let (view, now) = (server.engine.view(), clock::now());
    let list_jobs = |jobs: Vec<&Arc<Job>>, wanted: &[Attribute]| {
        let objects = jobs.into_iter().map(|job| {
            let may_read = || caller.controls(job, &view).then_some(job.id);
            let variables = || lock(&server.reader).variables(may_read()?).ok();
            status::job(&view, job, wanted, now, variables)
        });
        Ok(Reply::encode_status(version, objects))
    };
    let answer = match body {
        Body::Status { kind, name, wanted } => Answer::Status(match kind {
            ObjectKind::Job => return list_jobs(status::jobs_named(&view, caller, name)?, wanted),
            ObjectKind::Server => vec![status::server(&view, wanted)],
            ObjectKind::Queue => status::queues(&view, name, wanted)?,
            ObjectKind::Node => status::nodes(&view, name, wanted)?,
        }),
        Body::SelectStatus { criteria, wanted } => {
            return list_jobs(batch::select(&view, caller, criteria, now)?, wanted);
        }
        Body::SelectJobs { criteria } => {
            let jobs = batch::select(&view, caller, criteria, now)?;
            Answer::Selected(jobs.iter().map(|job| view.cluster.full_id(job.id)).collect())
        }
        _ => return Err(Code::UNKNOWN_REQUEST.plain()),
    };
    Ok(Reply::new(version, Ok(answer)).encode())
}
