//! What qalter may change on a running job, and how its mom comes to know.
//!
//! The change is stored first, and is sent until the mom has answered.

use std::sync::Arc;

use super::access::refused;
use super::alter::{Alteration, queue_of};
use super::resources::{self, ResourceList, bad_resource};
use super::{Attempt, Batch, Caller, Delivery, Errand, Role, Timer, admission, life};
use crate::model::{
    Description, Job, JobAttribute, JobState, MomKind, Run, RunStage, Seconds, Timestamp,
};
use crate::wire::{Attribute, Code, Rejection};

/// These concern the server alone, or the job's next run.
const OF_SERVER: &str = "Job_Name Hold_Types Mail_Points Mail_Users Priority Rerunable \
    Shell_Path_List Variable_List Execution_Time comment sched_hint fault_tolerant \
    Resource_List.neednodes";
/// A stock mom acts on these while the job runs, and Lanai's on the first.
const OF_MOM: [&str; 7] = [
    "Resource_List.walltime",
    "Resource_List.cput",
    "Resource_List.mem",
    "Resource_List.pmem",
    "Resource_List.vmem",
    "Output_Path",
    "Error_Path",
];

/// What a mom is told anew.
fn amendable(description: &Description) -> Vec<Attribute> {
    let limits = description.resources.iter();
    let limits = limits.map(|(name, value)| Attribute::resource("Resource_List", name, value));
    let paths = [JobAttribute::OutputPath, JobAttribute::ErrorPath].into_iter();
    let paths = paths.filter_map(|it| Some(Attribute::new(it.into(), description.get(it)?)));
    limits.chain(paths).filter(|it| OF_MOM.contains(&it.full_name().as_str())).collect()
}

impl Batch {
    /// Gives `altered`, which was the running `job`, its new `resources`.
    pub(super) fn alter_running(
        &mut self,
        job: &Job,
        altered: &mut Job,
        resources: ResourceList,
        alteration: &Alteration,
        caller: &Caller,
    ) -> Result<(), Rejection> {
        let view = &self.view;
        let node = job.running().and_then(|run| view.node(run.allocation.first_host()?));
        let is_stock = node.is_some_and(|node| node.mom == MomKind::Stock);
        let of_mom = &OF_MOM[..if is_stock { OF_MOM.len() } else { 1 }];
        for change in alteration.changes {
            let (name, code) = (change.full_name(), Code::RUNNING);
            // A mom cannot be told to drop a limit.
            let is_set = change.resource.as_ref().is_none_or(|it| resources.get(it).is_some());
            let may_change = OF_SERVER.split(' ').any(|it| it == name)
                || is_set && of_mom.contains(&name.as_str());
            if !may_change {
                return Err(Rejection { code, text: format!("{}  {name}", code.phrase()) });
            }
        }
        if caller.role(view) == Role::User && *resources.0 != *job.description.resources {
            for (name, value) in &resources.0 {
                let before = job.description.resource(name);
                let before = before.and_then(|before| resources::magnitude(name, before));
                if before.is_some_and(|before| resources.number(name) > Some(before)) {
                    let detail = format!("only an operator may raise a running job's {name}");
                    return Err(refused(&format!("{detail} to {value}")));
                }
            }
            admission::check_limits(view, queue_of(job, view)?, &resources)?;
        }
        match resources.duration("walltime").filter(|it| *it != job.request.walltime) {
            Some(Seconds(0)) => {
                return Err(bad_resource("walltime", "0", "a job needs at least a second"));
            }
            Some(longer) if longer > job.request.walltime && caller.role(view) == Role::User => {
                return Err(refused("only an operator may raise a running job's walltime"));
            }
            Some(walltime) => {
                Arc::make_mut(&mut altered.request).walltime = walltime;
                self.outdate_passes();
            }
            None => {}
        }
        if *resources.0 != *job.description.resources {
            let description = Arc::make_mut(&mut altered.description);
            (description.resources, description.inherited) = (resources.0.into(), 0);
        }
        if let JobState::Running(run) = &mut altered.state {
            run.is_amended |= amendable(&altered.description) != amendable(&job.description);
        }
        Ok(())
    }

    /// A job that is being sent is told once its mom has it.
    pub(super) fn tell_of_amendment(&mut self, attempt: Attempt) {
        let is_due = |run: &Run| run.is_amended && run.stage == RunStage::Delivered;
        if let Some((job, _)) = self.current(attempt).filter(|(_, run)| is_due(run)) {
            self.tell_first_host(attempt, Errand::Amend(attempt, amendable(&job.description)));
        }
    }

    /// Takes a mom's answer to [`Errand::Amend`].
    pub fn amended(
        &mut self,
        attempt: Attempt,
        sent: &[Attribute],
        answer: Delivery,
        now: Timestamp,
    ) {
        let Some((mut job, mut run)) = self.current(attempt) else { return };
        // It may have overtaken a later one.
        run.is_amended = sent != amendable(&job.description);
        match answer {
            Delivery::Present { .. } | Delivery::Absent => {}
            Delivery::Refused(why) | Delivery::Unfit(why) => {
                job.comment = Some(format!("its mom refused qalter: {why}"))
            }
            Delivery::Unreachable(_) | Delivery::InDoubt => {
                self.timers.insert((now + life::REPEAT, Timer::Amend(attempt)));
                return;
            }
        }
        self.save(Job { state: JobState::Running(Box::new(run)), ..job });
        self.tell_of_amendment(attempt);
    }
}
