//! Taking over what Maui kept in maui.ck.

use std::sync::Arc;

use itertools::Itertools;

use crate::batch::maui::Instruction;
use crate::batch::maui::setres::SetReservation;
use crate::batch::{Batch, Caller, Change, Standing};
use crate::model::{Administrative, Hold, Job, JobState, Timestamp};
use crate::syntax::checkpoint::{Checkpoint, SavedJob, SavedReservation};
use crate::wire::Rejection;

/// Stands for whoever made a reservation under Maui.
const MAKER: &str = "maui.ck";

impl Batch {
    /// Each version of the file counts once, so what Lanai's commands do afterwards lasts.
    pub fn adopt_checkpoint(&mut self, checkpoint: &Checkpoint, now: Timestamp) {
        if self.applied.checkpoint >= Some(checkpoint.written) {
            return;
        }
        self.applied.checkpoint = Some(checkpoint.written);
        self.effects.changes.push(Change::Applied(self.applied.clone()));
        checkpoint.jobs.iter().for_each(|job| self.restore_job(job, checkpoint.written, now));

        let all = self.view.cluster.reservations.clone();
        for old in all.administrative.iter().filter(|it| it.user.as_str() == MAKER) {
            self.release_administrative(&old.name());
        }
        for saved in checkpoint.reservations.iter().filter(|it| it.interval.end > now) {
            if let Err(refusal) = self.restore_reservation(saved, checkpoint.written, now) {
                let (name, why) = (format!("{}.{}", saved.base, saved.serial), refusal.detail());
                self.alert(format!("RESERVATIONLOST:  {name} of maui.ck is left out: {why}"));
            }
        }
    }

    fn restore_job(&mut self, saved: &SavedJob, written: Timestamp, now: Timestamp) {
        let known = self.view.cluster.jobs.get(&saved.id).filter(|job| job.submitted <= written);
        let Some(known) = known else { return };
        let mut job = Job { system_priority: saved.priority, ..(**known).clone() };
        if self.view.duty.is_attached() {
            job.holds.retain(|hold| !matches!(hold, Hold::User | Hold::System | Hold::Batch));
        }
        job.holds.extend(&saved.holds);
        if let Some(qos) = saved.qos.clone().filter(|it| self.view.policy.credentials.knows_qos(it))
        {
            Arc::make_mut(&mut job.request).options.qos = Some(qos.clone());
            job.credentials.qos =
                self.view.policy.credentials.qos_for(&job.credentials, Some(&qos));
        }
        // Maui's count also stands still while a limit blocks the job.
        if matches!(job.state, JobState::Queued { .. }) {
            job.eligible_since = job.eligible_since.max(written - saved.queue_time);
        }
        if job != **known {
            self.save(Job { modified: now, ..job });
            self.effects.wants_pass = true;
        }
    }

    /// `setres` reads its words, and it then gets back its times and its name.
    fn restore_reservation(
        &mut self,
        saved: &SavedReservation,
        written: Timestamp,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let words = SetReservation {
            expression: saved.hosts.clone(),
            name: Some(saved.base.to_string()),
            access_lists: saved.access_lists.clone(),
            job_attributes: saved.job_attributes.clone(),
            resources: saved.resources.clone(),
            charge: saved.charge.clone(),
            ..SetReservation::default()
        };
        let host = self.view.cluster.server.clone();
        let maker = Caller { user: MAKER.into(), host, standing: Standing::Owner };
        let name = Box::new(words).carry_out(self, &maker, now)?.name;
        let newest = self.view.cluster.reservations.administrative.last();
        let Some(mut made) = newest.map(|it| (**it).clone()) else { return Ok(()) };
        self.release_administrative(&name);
        Arc::make_mut(&mut made.rules).flags = saved.flags;
        // For `TASKS` Maui lists the nodes that it chose, and node1 would match node10 too.
        let listed = saved.hosts.split([' ', ',', '|']).collect_vec();
        if made.tasks.len() > saved.node_count && listed.len() == saved.node_count {
            made.tasks.retain(|(node, _)| listed.iter().any(|it| node.is_same_host(&(*it).into())));
        }
        let all = &self.view.cluster.reservations.administrative;
        let is_taken = all.iter().any(|it| (&it.base, it.serial) == (&saved.base, saved.serial));
        let serial = if is_taken { made.serial } else { saved.serial };
        self.reserve(Administrative { serial, created: written, interval: saved.interval, ..made });
        Ok(())
    }
}
