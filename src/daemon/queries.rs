//! Requests that only read. They work on the published view, so nothing waits for them.

use std::sync::Arc;

use super::{Server, lock};
use crate::batch::{self, Arrays, Caller, Shown, status};
use crate::model::{Hold, Job};
use crate::sched::View;
use crate::sys::clock;
use crate::wire::{Answer, Attribute, Body, Code, Message, ObjectKind, Rejection, Reply, Version};

/// How many dormant members one reply lists, with some of their attributes and with all.
const MOST_ROWS: u64 = 1_000_000;
const MOST_IN_FULL: u64 = 100_000;

fn shown(view: &View, body: &Body, extension: Option<&str>) -> Shown {
    let (name, is_full) = match body {
        Body::Status { name, wanted, .. } => (name.as_str(), wanted.is_empty()),
        Body::SelectStatus { wanted, .. } => ("", wanted.is_empty()),
        _ => ("", false),
    };
    let arrays = match (body, extension) {
        (Body::Status { kind, .. }, _) if *kind != ObjectKind::Job => return Shown::plain(view),
        (_, Some(text)) if text.starts_with("summarize_arrays") => Arrays::Summarized,
        _ => Arrays::Listed { most: if is_full { MOST_IN_FULL } else { MOST_ROWS } },
    };
    Shown::new(view, name, arrays)
}

/// The encoded reply. It may block on the store.
pub fn answer(
    server: &Server,
    caller: &Caller,
    version: Version,
    body: &Body,
    extension: Option<&str>,
) -> Result<Vec<u8>, Rejection> {
    let shown = shown(&server.engine.view(), body, extension);
    let (view, now) = (shown.view.clone(), clock::now());
    let is_wanted = |job: &&Arc<Job>| {
        extension != Some("exec_queue_only") || !job.holds.contains(&Hold::Routing)
    };
    let list_jobs = |mut jobs: Vec<&Arc<Job>>, wanted: &[Attribute]| {
        jobs.retain(is_wanted);
        let objects = shown.entries(jobs).map(|job| {
            let may_read = || caller.controls(&job, &view).then_some(job.id);
            let variables = || lock(&server.reader).variables(may_read()?).ok();
            status::job(&view, &job, wanted, now, variables)
        });
        Ok(Reply::encode_status(version, objects))
    };
    let answer = match body {
        Body::Status { kind, name, wanted } => Answer::Status(match kind {
            ObjectKind::Job => return list_jobs(status::jobs_named(&view, caller, name)?, wanted),
            ObjectKind::Server => {
                vec![status::server(&view, wanted, &lock(&server.arrivals).rates(now))]
            }
            ObjectKind::Queue => status::queues(&view, name, wanted)?,
            ObjectKind::Node => status::nodes(&view, name, wanted)?,
        }),
        Body::SelectStatus { criteria, wanted } => {
            return list_jobs(batch::select(&view, caller, criteria, now)?, wanted);
        }
        Body::SelectJobs { criteria } => {
            let mut jobs = batch::select(&view, caller, criteria, now)?;
            jobs.retain(is_wanted);
            Answer::Selected(shown.entries(jobs).map(|job| view.cluster.full_id(job.id)).collect())
        }
        _ => return Err(Code::UNKNOWN_REQUEST.plain()),
    };
    Ok(Reply::new(version, Ok(answer)).encode())
}
