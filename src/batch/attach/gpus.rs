//! Which GPUs each job holds, when the server may have a say in that.

use itertools::Itertools;

use super::sighting::Sighting;
use crate::batch::Batch;
use crate::model::{
    Allocation, Finding, HostName, HostShare, Job, JobId, JobState, Numbering, Numbers, Run,
    RunStage, Timestamp,
};
use crate::sched::HeldGpus;

struct Holder<'a> {
    job: JobId,
    run: &'a Run,
    gpus: &'a Numbers,
}

impl Batch {
    pub(in crate::batch) fn enter_gpus(&mut self, job: &Job) {
        let (jobs, holders) = (&self.view.cluster.jobs, &mut self.mirror.gpu_holders);
        let shares = job.running().into_iter().flat_map(|run| &run.allocation.hosts);
        for share in shares.filter(|share| !share.gpus.is_empty()) {
            let here = holders.entry(share.node.clone()).or_default();
            here.retain(|id| jobs.get(id).is_some_and(|job| job.running().is_some()));
            here.insert(job.id);
        }
    }

    fn holders<'a>(&'a self, node: &'a HostName) -> impl Iterator<Item = Holder<'a>> {
        self.mirror.gpu_holders.get(node).into_iter().flatten().filter_map(move |id| {
            let run = self.view.cluster.jobs.get(id)?.running()?;
            Some(Holder { job: *id, run, gpus: &run.allocation.share_on(node)?.gpus })
        })
    }

    /// The jobs whose end would make the server pick other numbers than those of `share`.
    pub(super) fn holders_below<'a>(&'a self, share: &'a HostShare) -> impl Iterator<Item = JobId> {
        let is_below = |it: &Holder| it.gpus.iter().next() < share.gpus.iter().last();
        let known = self.holders(&share.node).filter(|it| it.run.has_gpus_of_server());
        let others =
            known.filter(|it| it.gpus != &share.gpus && it.run.stage == RunStage::Delivered);
        others.filter(is_below).map(|holder| holder.job)
    }

    fn numbers_on(&self, node: &HostName) -> Vec<u32> {
        let inventory = &self.view.inventory;
        let gpus = inventory.find(node).into_iter().flat_map(|host| &inventory.host(host).gpus);
        gpus.map(|gpu| gpu.number).collect()
    }

    /// The GPUs of a start, or `None` if an earlier start of its plan has come in their way.
    pub(in crate::batch) fn number_gpus(
        &self,
        job: &Job,
        planned: Allocation,
    ) -> Option<(Allocation, Numbering)> {
        if !self.view.duty.is_attached() || !planned.has_gpus() {
            return Some((planned, Numbering::Lanai));
        }
        let held_on =
            |node: &HostName| HeldGpus::of(self.holders(node).map(|it| (Some(it.run), it.gpus)));
        if let Some(assigned) = self.view.as_server_assigns(job, &planned, held_on) {
            return Some((assigned, Numbering::Server));
        }
        let is_free = |share: &HostShare| {
            self.holders(&share.node).all(|holder| holder.gpus.common(&share.gpus).is_empty())
        };
        (self.view.can_name_gpus(&planned) && planned.hosts.iter().all(is_free))
            .then_some((planned, Numbering::Lanai))
    }

    /// Takes the server's word for a run's GPUs. Tells whether it has any that were not foreseen.
    pub(super) fn read_back_gpus(&self, run: &mut Run, seen: &Sighting) -> bool {
        let mut differs = false;
        for (node, assigned) in &seen.gpus {
            let share = run.allocation.hosts.iter_mut().find(|it| it.node.is_same_host(node));
            if let Some(share) = share.filter(|it| it.gpus.common(assigned) != *assigned) {
                // Its variables name the foreseen ones, so it holds those too.
                let both: Numbers = share.gpus.iter().chain(assigned.iter()).collect();
                share.spare_gpus += both.count() - share.gpus.count();
                (share.gpus, differs) = (both, true);
            }
        }
        if differs {
            run.numbering = Numbering::Lanai;
        }
        differs
    }

    /// For a run that Lanai did not start, whose shares so far have only the right counts.
    pub(super) fn number_adopted_gpus(&self, run: &mut Run, seen: &Sighting) {
        let shares = &mut run.allocation.hosts;
        let asks = || shares.iter().filter(|share| !share.gpus.is_empty());
        let told = seen.told_gpus.as_ref().filter(|told| {
            let exist = |node| told.iter().all(|it| self.numbers_on(node).contains(&it));
            asks().all(|share| told.count() >= share.gpus.count() && exist(&share.node))
        });
        run.numbering = match told {
            _ if !seen.gpus.is_empty() => Numbering::Server,
            Some(_) => Numbering::Lanai,
            None => Numbering::Presumed,
        };
        for share in shares {
            let assigned = seen.gpus.iter().find(|(node, _)| node.is_same_host(&share.node));
            share.gpus = match (assigned, told) {
                (Some((_, assigned)), _) => assigned.clone(),
                (None, Some(told)) if !share.gpus.is_empty() => told.clone(),
                _ => self.least_held(seen.id, share),
            };
        }
    }

    /// As many GPUs as `share` has: those that the fewest other jobs hold.
    fn least_held(&self, job: JobId, share: &HostShare) -> Numbers {
        let others = || self.holders(&share.node).filter(|holder| holder.job != job);
        let load = |number: &u32| others().filter(|it| it.gpus.contains(*number)).count();
        let numbers = self.numbers_on(&share.node).into_iter().sorted_by_key(load);
        numbers.take(share.gpus.count() as usize).collect()
    }

    /// Enters a running job's GPUs. Jobs with presumed numbers make way, as far as there is room.
    pub(in crate::batch) fn claim_gpus(&mut self, id: JobId, now: Timestamp) {
        let job = self.view.cluster.jobs.get(&id).filter(|_| self.view.duty.is_attached());
        let Some(job) = job.cloned() else { return };
        self.enter_gpus(&job);
        for share in job.running().into_iter().flat_map(|run| &run.allocation.hosts) {
            let is_rival = |it: &Holder| it.job != id && !it.gpus.common(&share.gpus).is_empty();
            let presumed =
                self.holders(&share.node).filter(|it| it.run.numbering == Numbering::Presumed);
            for rival in presumed.filter(is_rival).map(|holder| holder.job).collect_vec() {
                self.presume_anew(rival, &share.node);
            }
            let shared = self.holders(&share.node).filter(is_rival).flat_map(|holder| {
                let booked = |gpu| Finding::DoubleBooked {
                    node: share.node.clone(),
                    gpu,
                    job: id,
                    holder: holder.job,
                };
                holder.gpus.common(&share.gpus).iter().map(booked).collect_vec()
            });
            shared.collect_vec().into_iter().for_each(|finding| self.note_finding(finding, now));
        }
    }

    fn presume_anew(&mut self, id: JobId, node: &HostName) {
        let Some(mut job) = self.view.cluster.jobs.get(&id).map(|job| (**job).clone()) else {
            return;
        };
        if let JobState::Running(run) = &mut job.state
            && let Some(share) = run.allocation.hosts.iter_mut().find(|it| it.node == *node)
        {
            share.gpus = self.least_held(id, share);
            self.save(job);
        }
    }
}
