//! What users and operators do.

use itertools::Itertools;

use super::audit::{Awaited, Promise};
use super::server::{Group, News, Server};
use super::shares::Window;
use super::site::Rules;
use super::world::{Event, SECOND, World};
use super::{Count, Verdict};
use crate::batch::maui::Instruction;
use crate::batch::maui::setres::SetReservation;
use crate::batch::{Batch, Caller, Standing, Submitter};
use crate::model::{CredentialKind, Hold, JobId, Resumption, Timestamp};
use crate::wire::{Attribute, Manage, ObjectKind, Operator, Rejection, Verb};

#[derive(Debug)]
pub enum Command {
    Submit(Box<Submission>),
    OnJob(Action, JobId),
    Offline(usize, Operator),
    /// Gives cy all of n1 for a minute, from so many seconds on.
    Reserve(u64),
    Reload,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Delete,
    Purge,
    Hold,
    Release,
    Rerun,
    ForceRerun,
    Run,
    Suspend,
    Resume,
}

#[derive(Debug)]
pub struct Submission {
    user: &'static str,
    resources: Vec<(&'static str, &'static str)>,
    members: Option<u32>,
    promise: Promise,
}

fn caller(user: &str) -> Caller {
    let standing = if user == "root" { Standing::Owner } else { Standing::Local };
    Caller { user: user.into(), host: "head".into(), standing }
}

impl World {
    pub fn type_command(&mut self) {
        let jobs = self.disk.cluster.jobs.values();
        let live = jobs
            .filter(|job| job.is_queued() || job.running().is_some())
            .map(|it| it.id)
            .collect_vec();
        let command = match self.rng.u8(..20) {
            0 => {
                self.site.rules = Rules::draw(&mut self.rng);
                Command::Reload
            }
            1 if self.rng.bool() => Command::Reserve(self.rng.u64(1..90)),
            1 => Command::Offline(self.rng.usize(..self.moms.len()), Operator::Add),
            2..10 if !live.is_empty() => {
                let running = self.disk.cluster.running().map(|(job, _)| job.id).collect_vec();
                let job = self.one_of(&[&live[..], &running, &running, &running].concat());
                self.command_on(job)
            }
            _ => Command::Submit(Box::new(self.draw_submission())),
        };
        self.give(command);
    }

    fn give(&mut self, command: Command) {
        self.note(format_args!("{command:?}"));
        self.hear(News::Command(command));
    }

    fn command_on(&mut self, job: JobId) -> Command {
        use Action::*;
        let action = match self.disk.job(job).and_then(|job| job.running()) {
            None => self.one_of(&[Delete, Hold, Hold, Release, Run]),
            Some(run) if run.suspended.is_some() => {
                self.one_of(&[Resume, Resume, Resume, Delete, Rerun])
            }
            Some(_) => {
                self.one_of(&[Delete, Purge, Hold, Rerun, Rerun, ForceRerun, Suspend, Suspend])
            }
        };
        if matches!(action, Suspend) {
            self.within(20 * SECOND, Event::AtServer(News::Command(Command::OnJob(Resume, job))));
        }
        let whole = job.array().filter(|_| matches!(action, Delete) && self.rng.bool());
        let named = self
            .audit
            .promises
            .iter_mut()
            .filter(|(id, _)| **id == job || whole.is_some() && id.array() == whole);
        for (_, promise) in named {
            promise.is_deleted |= matches!(action, Delete | Purge);
            promise.is_taken_by_force |= matches!(action, Purge | ForceRerun);
            promise.is_run_by_force |= matches!(action, Run);
        }
        Command::OnJob(action, whole.unwrap_or(job))
    }

    fn draw_submission(&mut self) -> Submission {
        let nodes = [
            "1",
            "1",
            "1:ppn=2",
            "1:ppn=4",
            "2",
            "2:ppn=2",
            "1:gpus=1",
            "1:ppn=2:gpus=2",
            "n0",
            "n1:ppn=2",
        ];
        let mut resources =
            vec![("nodes", self.one_of(&nodes)), ("walltime", self.one_of(&["60", "120", "300"]))];
        resources.extend(self.one_of(&[
            None,
            None,
            Some(("gres", "lic:1")),
            Some(("mem", "10gb")),
        ]));
        let members = (self.rng.u8(..6) == 0).then(|| self.rng.u32(2..5));
        let earlier = self.audit.promises.keys().map(|id| id.array().unwrap_or(*id)).collect_vec();
        let awaited = (!earlier.is_empty() && self.rng.u8(..4) == 0)
            .then(|| Awaited { subject: self.one_of(&earlier), needs_success: self.rng.bool() });
        let promise = Promise {
            script: self.next_serial().to_string().into(),
            is_rerunnable: self.rng.u8(..5) > 0,
            slots: members.filter(|_| self.rng.bool()).map(|_| self.rng.usize(1..3)),
            awaited,
            ..Promise::default()
        };
        Submission { user: self.one_of(&["ann", "bob", "bob", "cy"]), resources, members, promise }
    }

    /// Any command may be refused: the state may have changed since it was typed.
    pub fn obey(&mut self, server: &mut Server, command: Command, group: &mut Group) {
        let (batch, root, now) = (&mut server.batch, &caller("root"), self.clock());
        let result = match command {
            Command::Submit(it) => submit(batch, *it, now).map(|new| group.promises.extend(new)),
            Command::OnJob(action, id) => act(batch, action, &id.to_string(), now),
            Command::Offline(node, how) => {
                let name = self.site.nodes[node].name.to_string();
                let attributes = vec![Attribute::new("state", "offline").with(how)];
                let change = Manage { verb: Verb::Set, kind: ObjectKind::Node, name, attributes };
                batch.manage(root, &change, now).map(drop)
            }
            Command::Reserve(delay) => {
                let wish = SetReservation {
                    expression: "n1".into(),
                    start: Some(format!("+00:{:02}:{:02}", delay / 60, delay % 60)),
                    duration: Some("00:01:00".into()),
                    access_lists: vec![(CredentialKind::User, "cy".into())],
                    ..SetReservation::default()
                };
                let created = Box::new(wish).carry_out(batch, root, now);
                created.map(|it| group.windows.push(Window { interval: it.interval, node: 1 }))
            }
            Command::Reload => {
                self.count(Count::Reloads);
                let reloaded = batch.reload(self.site.read(self.story.plant), now);
                reloaded.map(|_| server.rules = self.site.rules)
            }
        };
        result.err().into_iter().for_each(|refusal| self.note(format_args!("refused: {refusal}")));
    }

    pub fn tidy(&mut self) -> Verdict {
        self.after(15 * SECOND, Event::Tidy);
        self.site.rules = Rules { limits: self.site.rules.limits, ..Rules::default() };
        let Some(server) = &self.server else { return Ok(()) };
        let mut commands =
            Vec::from_iter((server.rules != self.site.rules).then_some(Command::Reload));
        for node in self.disk.cluster.nodes.iter().filter(|node| node.offline) {
            commands.push(Command::Offline(self.site.position(node.name()), Operator::Subtract));
        }
        for job in self.disk.cluster.jobs.values() {
            if job.is_queued() && job.holds.contains(&Hold::User) {
                commands.push(Command::OnJob(Action::Release, job.id));
            }
            if job
                .running()
                .is_some_and(|it| it.suspended.is_some() && it.resumption == Resumption::OnRequest)
            {
                commands.push(Command::OnJob(Action::Resume, job.id));
            }
        }
        commands.into_iter().for_each(|command| self.give(command));
        self.check_end()
    }
}

fn act(batch: &mut Batch, action: Action, id: &str, now: Timestamp) -> Result<(), Rejection> {
    let root = &caller("root");
    let runs = batch.view().cluster.find_job(id).is_some_and(|job| job.running().is_some());
    match action {
        // It would bring back a job that has ended, which the audit takes for a second start.
        Action::Rerun | Action::ForceRerun if !runs => Ok(()),
        Action::Delete => batch.delete(root, id, None, now),
        Action::Purge => batch.delete(root, id, Some("delpurge=1"), now),
        Action::Hold => batch.hold(root, id, &[], now),
        Action::Release => batch.release(root, id, &[], now),
        Action::Rerun => batch.rerun_for(root, id, None, now),
        Action::ForceRerun => batch.rerun_for(root, id, Some("force"), now),
        Action::Run => batch.run_job(root, id, "", now).map(drop),
        Action::Suspend => batch.suspend_for(root, id, now),
        Action::Resume => batch.resume_for(root, id, now),
    }
}

fn submit(
    batch: &mut Batch,
    it: Submission,
    now: Timestamp,
) -> Result<Vec<(JobId, Promise)>, Rejection> {
    let Submission { user, resources, members, promise } = it;
    let resource = |(name, value)| Attribute::resource("Resource_List", name, value);
    let mut attributes = resources.into_iter().map(resource).collect_vec();
    attributes.push(Attribute::new("Rerunable", promise.is_rerunnable));
    let slots = promise.slots.map(|slots| format!("%{slots}")).unwrap_or_default();
    attributes
        .extend(members.map(|it| Attribute::new("job_array_request", format!("1-{it}{slots}"))));
    attributes.extend(promise.awaited.map(|Awaited { subject, needs_success }| {
        Attribute::new(
            "depend",
            format!("after{}:{subject}", if needs_success { "ok" } else { "any" }),
        )
    }));
    let submitter = Submitter {
        caller: caller(user),
        is_root: false,
        group: user.into(),
        other_groups: Vec::new(),
    };
    let admitted = batch.admit(&submitter, "", &attributes, now)?;
    let id = admitted.job.id;
    batch.receive(admitted)?;
    batch.extend_script(id, promise.script.to_vec())?;
    batch.finish_arrival(id)?;
    let ids = members.map_or(vec![id], |count| (1..=count).map(|index| id.member(index)).collect());
    Ok(ids.into_iter().map(|id| (id, promise.clone())).collect())
}
