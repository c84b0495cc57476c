//! Stock moms before 6.1, which keep a job that has ended until the server has tidied up after it.
//!
//! The output is copied before the obituary is stored, and the job deleted from the mom after that.
//! A server that dies on the way has not answered the obituary, so the mom sends it again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Server;
use super::courier::USER;
use crate::batch::{Obituary, output_to_copy};
use crate::model::{JobId, JobState, MomKind, Node};
use crate::net::{CallError, Peer};
use crate::wire::{
    Answer, Body, Code, Manage, ManageAction, ObjectKind, Rejection, Request, Stamp, Verb,
};

/// After five minutes the mom would repeat its obituary, and a second copy would begin.
const TIME_TO_COPY: Duration = Duration::from_secs(280);

impl Server {
    /// Stores the obituary of a job that runs on `node`, whatever mom that has.
    pub(super) async fn end_job(
        &self,
        node: Arc<Node>,
        job: JobId,
        stamp: Option<Stamp>,
        mut obituary: Obituary,
    ) -> Result<(), Rejection> {
        if node.mom == MomKind::Stock && node.platform.stock.is_none() {
            return Err(Code::BUSY.because("its mom has not yet told which release it is"));
        }
        if node.needs_tending() && !obituary.exit_status.asks_for_retry() {
            let failure = self.copy_output(&node, job).await.err();
            obituary.reason = obituary.reason.or(failure);
        }
        let host = node.name().clone();
        let end = move |batch: &mut crate::batch::Batch, now| {
            batch.run_ended(job, stamp, &host, obituary, now);
            let state = batch.view().cluster.jobs.get(&job).map(|job| &job.state);
            Ok(state.is_none_or(|state| matches!(state, JobState::Complete(_))))
        };
        match self.engine.run(end).await? {
            _ if !node.needs_tending() => {}
            true => self.delete_from(&node, job).await,
            // A DeleteJob might meet the job's next start there.
            false => return Err(run_is_over()),
        }
        Ok(())
    }

    /// For the obituary of a job that does not run on its sender.
    pub(super) async fn dismiss_stray(&self, sender: Peer) -> Result<(), Rejection> {
        for node in self.engine.view().cluster.nodes.iter().filter(|node| node.needs_tending()) {
            if self.trust.is_mom_of(sender, node.name()).await {
                return Err(run_is_over());
            }
        }
        Ok(())
    }

    async fn copy_output(&self, node: &Node, job: JobId) -> Result<(), String> {
        let cluster = self.engine.view().cluster;
        let Some(files) = cluster.jobs.get(&job).and_then(|job| output_to_copy(&cluster, job))
        else {
            return Ok(());
        };
        let copying = self.ask_and_wait(node, Request::new(USER, Body::CopyFiles(files)));
        let trouble = match timeout(TIME_TO_COPY, copying).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(CallError::Rejected(refusal))) => refusal.text,
            Ok(Err(CallError::Unanswered(error))) => error.to_string(),
            Err(_) => return Err(format!("{} was still copying its output", node.name())),
        };
        let words: Vec<_> = trouble.split_whitespace().collect();
        Err(format!("{} could not deliver its output: {}", node.name(), words.join(" ")))
    }

    async fn delete_from(&self, node: &Node, job: JobId) {
        let name = self.engine.view().cluster.full_id(job);
        let job = Manage { verb: Verb::Delete, kind: ObjectKind::Job, name, attributes: vec![] };
        let request = Request::new(USER, Body::Manage(ManageAction::DeleteJob, job));
        if let Err(error) = self.ask(node, request).await {
            // The mom will repeat the obituary, and then be told to drop the job.
            tracing::info!("cannot delete a finished job from {}: {error}", node.name());
        }
    }

    pub(super) async fn ask_usage(&self, node: &Node) {
        let all = Body::Status { kind: ObjectKind::Job, name: String::new(), wanted: Vec::new() };
        if let Ok(Answer::Status(jobs)) = self.ask(node, Request::new(USER, all)).await {
            let name = node.name().clone();
            self.engine.tell(move |batch, now| batch.take_usage(&name, &jobs, now));
        }
    }
}

/// A refusal of its obituary makes such a mom drop the job.
fn run_is_over() -> Rejection {
    Code::UNKNOWN_JOB.because("that run of the job is over")
}
