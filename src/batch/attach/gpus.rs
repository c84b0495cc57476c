//! Which GPUs each job holds, when the server may have a say in that.
//!
//! A server with `gpus=` in its nodes file takes a count, and gives the lowest numbers that it
//! thinks free. A job's variables must be set before that, so Lanai foresees the choice. Where the
//! choice would be wrong, Lanai asks the server for no GPUs and names its own.

use itertools::Itertools;

use super::sighting::Sighting;
use crate::batch::Batch;
use crate::model::{
    Allocation, Finding, HostName, HostShare, Job, JobId, JobState, Numbering, Numbers, Run,
    RunStage, Timestamp,
};
use crate::sched::has_prefix_clash;

struct Holder<'a> {
    job: JobId,
    run: &'a Run,
    gpus: &'a Numbers,
}

impl Holder<'_> {
    fn is_known_to_server(&self) -> bool {
        self.run.numbering == Numbering::Server && self.run.suspended.is_none()
    }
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
        let known = self.holders(&share.node).filter(Holder::is_known_to_server);
        let others =
            known.filter(|it| it.gpus != &share.gpus && it.run.stage == RunStage::Delivered);
        others.filter(is_below).map(|holder| holder.job)
    }

    fn numbers_on(&self, node: &HostName) -> Vec<u32> {
        let inventory = &self.view.inventory;
        let gpus = inventory.find(node).into_iter().flat_map(|host| &inventory.host(host).gpus);
        gpus.map(|gpu| gpu.number).collect()
    }

    /// The GPUs of a start, or `None` if an earlier start of its plan has come to hold them.
    pub(in crate::batch) fn number_gpus(
        &self,
        job: &Job,
        planned: Allocation,
    ) -> Option<(Allocation, Numbering)> {
        if !self.view.duty.is_attached() || !planned.has_gpus() {
            return Some((planned, Numbering::Lanai));
        }
        let foreseen = |share: &HostShare| {
            let gpus =
                if share.gpus.is_empty() { <_>::default() } else { self.foresee(job, share)? };
            Some(HostShare { gpus, ..share.clone() })
        };
        let hosts: Option<Vec<HostShare>> = planned.hosts.iter().map(foreseen).collect();
        let moms = &self.view.attachment;
        let is_told_right = |it: &Allocation| {
            let mut lists = it.hosts.iter().map(|share| &share.gpus).filter(|it| !it.is_empty());
            // Such moms open only what the server has assigned.
            moms.confines(it)
                || !has_prefix_clash(it) && (moms.moms_select_gpus || lists.all_equal())
        };
        let assigned = hosts.map(|hosts| Allocation { hosts, ..planned.clone() });
        if let Some(assigned) = assigned.filter(is_told_right) {
            return Some((assigned, Numbering::Server));
        }
        let is_free = |share: &HostShare| {
            self.holders(&share.node).all(|holder| holder.gpus.common(&share.gpus).is_empty())
        };
        planned.hosts.iter().all(is_free).then_some((planned, Numbering::Lanai))
    }

    /// The server's choice for `share`, if it has one and the job can do with it.
    fn foresee(&self, job: &Job, share: &HostShare) -> Option<Numbers> {
        let name = &share.node;
        let (node, host) = self.view.node(name).zip(self.view.inventory.find(name))?;
        let is_held = |number: u32, by: fn(&Holder) -> bool| {
            self.holders(name).any(|holder| by(&holder) && holder.gpus.contains(number))
        };
        let free =
            (0..node.spec.gpus?).filter(|number| !is_held(*number, |it| it.is_known_to_server()));
        let choice: Numbers = free.take(share.gpus.count() as usize).collect();
        let (withheld, wanted) = (node.withheld_gpus(), &job.request.options.gpu_type);
        let serves = |number: u32| {
            let gpu = self.view.inventory.host(host).gpus.iter().find(|gpu| gpu.number == number);
            gpu.is_some_and(|gpu| wanted.is_none() || gpu.kind == *wanted)
                && !withheld.contains_key(&number)
                && !is_held(number, |it| it.run.numbering != Numbering::Presumed)
        };
        // Another type than the planned one may be reserved for a waiting job.
        let kinds = |numbers: &Numbers| {
            let gpus = self.view.inventory.host(host).gpus.iter();
            gpus.filter(|it| numbers.contains(it.number)).map(|it| &it.kind).sorted().collect_vec()
        };
        let is_alike =
            self.view.attachment.confining.contains(name) || kinds(&choice) == kinds(&share.gpus);
        (choice.count() == share.gpus.count() && is_alike && choice.iter().all(serves))
            .then_some(choice)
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
