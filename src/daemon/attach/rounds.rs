//! The liaison's thread: when it makes calls, and when it asks the server for its state.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, mem};

use anyhow::anyhow;
use nix::unistd::User;
use tokio::sync::oneshot;

use super::{Ring, ServerLine};
use crate::batch::attach::{Call, Groups, Liaison};
use crate::daemon::Server;
use crate::model::{Duty, JobId, UserName};
use crate::net::Endpoint;
use crate::sched::View;
use crate::site::read_checkpoint;
use crate::syntax::checkpoint::Checkpoint;
use crate::sys::{accounts, clock};
use crate::wire::{Attribute, CallError, Code};

/// For so long calls are made without a look at anything else.
const BURST: Duration = Duration::from_millis(250);
/// While calls are waiting, they get so many times as long as a poll takes.
const CALLING: u32 = 20;
const RECONNECT: Duration = Duration::from_secs(1);
/// The server drops a connection that is idle for some minutes.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
/// A watching scheduler gets no wake-up calls, and must see the other's starts one by one.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A question does not wait for a glance that takes longer.
const QUICK_GLANCE: Duration = Duration::from_millis(100);
/// Between surveys of a long queue, glances do for so many times as long as one takes.
const GLANCING: u32 = 20;
const LONGEST_GLANCING: Duration = Duration::from_secs(300);
const REMARK_INTERVAL: Duration = Duration::from_secs(1);
const GROUPS_AGE: Duration = Duration::from_secs(60);

/// Keeps a chore to a share of the time, whatever it costs on this cluster.
struct Pace {
    done: Instant,
    took: Duration,
    /// How many times its length it rests.
    rest: u32,
}

impl Pace {
    fn new(rest: u32) -> Self {
        Self { done: Instant::now(), took: Duration::ZERO, rest }
    }

    /// When it may next be done, and at least `interval` after the last time.
    fn next(&self, interval: Duration) -> Instant {
        self.done + interval.max(self.took * self.rest)
    }

    fn time<T>(&mut self, chore: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = chore();
        (self.done, self.took) = (Instant::now(), start.elapsed());
        result
    }
}

pub struct Rounds {
    server: Arc<Server>,
    endpoint: Endpoint,
    liaison: Liaison,
    calls: VecDeque<Call>,
    remarks: VecDeque<(JobId, Attribute)>,
    is_woken: bool,
    commands: Vec<oneshot::Sender<()>>,
    surveys: Pace,
    glances: Pace,
    node_surveys: Pace,
    remarking: Pace,
    groups: HashMap<UserName, (Instant, Option<Groups>)>,
    /// The time of change of maui.ck as last read.
    checkpoint: Option<SystemTime>,
}

impl Rounds {
    pub fn new(server: Arc<Server>, endpoint: Endpoint) -> Self {
        Self {
            liaison: Liaison::new(&server.engine.view()),
            server,
            endpoint,
            calls: VecDeque::new(),
            remarks: VecDeque::new(),
            is_woken: false,
            commands: Vec::new(),
            surveys: Pace::new(1),
            glances: Pace::new(1),
            node_surveys: Pace::new(10),
            remarking: Pace::new(20),
            groups: HashMap::new(),
            checkpoint: None,
        }
    }

    /// Ends with the daemon.
    pub fn run(mut self, rings: &Receiver<Ring>) {
        let mut complaint = String::new();
        loop {
            let patience = Duration::from_secs(self.server.engine.view().policy.attach.timeout.0);
            let trouble = match ServerLine::open(&self.endpoint, patience, !self.is_watching()) {
                Err(error) => error,
                Ok(mut line) => {
                    tracing::info!("attached to pbs_server {} at {}", line.release, self.endpoint);
                    complaint.clear();
                    explained(self.keep_up(&mut line, rings))
                }
            };
            let words =
                format!("no job starts until pbs_server at {} answers: {trouble:#}", self.endpoint);
            if mem::replace(&mut complaint, words.clone()) != words {
                tracing::warn!("{words}");
            }
            self.liaison.lose_contact();
            let retry = Instant::now() + RECONNECT;
            while Instant::now() < retry {
                let calls = mem::take(&mut self.calls).into_iter();
                self.calls = calls.filter_map(|call| self.liaison.postpone(call)).collect();
                self.report();
                self.commands.clear();
                self.listen(rings, retry);
            }
        }
    }

    fn is_watching(&self) -> bool {
        self.server.options.duty == Duty::Watch
    }

    /// Works until the server fails.
    fn keep_up(&mut self, line: &mut ServerLine, rings: &Receiver<Ring>) -> CallError {
        (self.surveys.took, self.glances.took, self.node_surveys.took) = <_>::default();
        let mut result = self.poll(line);
        while result.is_ok() {
            let view = self.server.engine.view();
            let is_busy =
                !self.calls.is_empty() || !self.remarks.is_empty() || self.liaison.has_backlog();
            let chore = self.next_poll(&view).min(self.remarking.next(REMARK_INTERVAL));
            self.listen(rings, if is_busy { Instant::now() } else { chore });
            result = self.round(line);
        }
        result.err().unwrap_or_else(|| Code::SYSTEM.plain().into())
    }

    /// That of the usual way to get news.
    fn polls(&self) -> &Pace {
        if self.liaison.has_long_queue() { &self.glances } else { &self.surveys }
    }

    fn is_slow_to_poll(&self) -> bool {
        self.liaison.has_long_queue() && self.glances.took > QUICK_GLANCE
    }

    fn next_poll(&self, view: &View) -> Instant {
        self.polls().next(match Duration::from_secs(view.policy.attach.poll_interval.0) {
            _ if self.is_woken => Duration::ZERO,
            _ if self.is_watching() => WATCH_INTERVAL,
            interval => interval.min(LONGEST_SILENCE),
        })
    }

    fn listen(&mut self, rings: &Receiver<Ring>, until: Instant) {
        let first = match rings.recv_timeout(until.saturating_duration_since(Instant::now())) {
            Ok(ring) => ring,
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => return,
        };
        for ring in [first].into_iter().chain(rings.try_iter()) {
            match ring {
                Ring::Call(call) => self.calls.push_back(call),
                Ring::WakeUp => self.is_woken = true,
                Ring::Command { is_question: true, .. } if self.is_slow_to_poll() => {}
                Ring::Command { caught_up, .. } => {
                    self.is_woken = true;
                    self.commands.push(caught_up);
                }
            }
        }
    }

    /// Calls come first, then news, and comments only when there is nothing else to do.
    fn round(&mut self, line: &mut ServerLine) -> Result<(), CallError> {
        let (view, start) = (self.server.engine.view(), Instant::now());
        let has_calls = !self.calls.is_empty();
        while let Some(call) = (start.elapsed() < BURST).then(|| self.calls.pop_front()).flatten() {
            if let Err((error, again)) = self.liaison.make(call, line, &view) {
                again.into_iter().for_each(|call| self.calls.push_front(call));
                return Err(error);
            }
        }
        // News is of no use while the starts that were decided on cannot go out.
        let is_behind = !self.calls.is_empty() && self.commands.is_empty();
        let polls = self.polls();
        let can_wait = is_behind && polls.done.elapsed() < polls.took * CALLING;
        if !can_wait && self.next_poll(&view) <= Instant::now() {
            self.poll(line)?;
        } else if has_calls {
            self.liaison.follow_up(line, clock::now())?;
            self.report();
        } else if self.liaison.has_backlog() {
            self.liaison.read_on(line, clock::now())?;
            self.report();
        } else if let Some(remark) = self.remarks.pop_front() {
            self.liaison.remark(remark, line)?;
        } else if self.remarking.next(REMARK_INTERVAL) <= start {
            let is_watching = self.is_watching();
            let remarks =
                || if is_watching { Vec::new() } else { self.liaison.remarks(&view, clock::now()) };
            self.remarks = self.remarking.time(remarks).into();
        }
        Ok(())
    }

    fn poll(&mut self, line: &mut ServerLine) -> Result<(), CallError> {
        self.is_woken = false;
        let glancing = (self.surveys.took * GLANCING).min(LONGEST_GLANCING);
        let (kind, pace) =
            if self.liaison.has_long_queue() && self.surveys.done.elapsed() < glancing {
                self.glances.time(|| self.liaison.glance(line, clock::now()))?;
                ("glance", &self.glances)
            } else {
                self.surveys.time(|| self.liaison.survey(line, clock::now()))?;
                ("survey", &self.surveys)
            };
        tracing::debug!("a {kind} of pbs_server's jobs took {:.0?}", pace.took);
        if self.node_surveys.next(Duration::ZERO) <= Instant::now() {
            self.node_surveys.time(|| self.liaison.survey_nodes(line))?;
        }
        if self.checkpoint.is_none() || self.is_watching() {
            self.liaison.report.checkpoint = self.read_checkpoint();
        }
        self.report();
        self.commands.clear();
        Ok(())
    }

    fn report(&mut self) {
        let mut report = mem::take(&mut self.liaison.report);
        self.groups.retain(|_, (found, _)| found.elapsed() < GROUPS_AGE);
        for user in report.users() {
            let known = self.groups.entry(user.clone());
            let (_, groups) = known.or_insert_with(|| (Instant::now(), groups_of(&user)));
            report.groups.extend(groups.clone().map(|groups| (user, groups)));
        }
        self.server.engine.tell(move |batch, now| batch.mirror(report, now));
    }

    /// maui.ck, if it has changed.
    fn read_checkpoint(&mut self) -> Option<Checkpoint> {
        let folder = self.server.options.site_folder.as_ref()?;
        let path = folder.join(&self.server.engine.view().policy.attach.checkpoint);
        let changed = fs::metadata(&path).and_then(|file| file.modified());
        let changed = Some(changed.unwrap_or(SystemTime::UNIX_EPOCH));
        if mem::replace(&mut self.checkpoint, changed) == changed {
            return None;
        }
        let mut warnings = Vec::new();
        let checkpoint = read_checkpoint(&path, &mut warnings);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        checkpoint
    }
}

pub fn groups_of(user: &UserName) -> Option<Groups> {
    let primary = User::from_name(user.as_str()).ok()??.gid;
    Some(Groups {
        primary: accounts::group_name(primary),
        others: accounts::other_groups(user, primary),
    })
}

fn explained(error: CallError) -> anyhow::Error {
    match &error {
        CallError::Rejected(refusal) if refusal.code == Code::NOT_PERMITTED => {
            let (user, host) = (accounts::own_name(), crate::net::hostname());
            anyhow!("{error}; allow it with qmgr: set server managers += {user}@{host}")
        }
        _ => error.into(),
    }
}
