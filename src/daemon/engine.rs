//! The task that owns the state, the passes beside it, and the thread that makes it durable.
//!
//! Replies, orders and the published view all wait for the commit of what led to them.

use std::sync::mpsc as blocking;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinSet, spawn_blocking};

use super::metrics::timings::{COMMITS, PASSES};
use super::recorder::Recorder;
use crate::batch::attach::Call;
use crate::batch::{self, Batch, Change, Order};
use crate::model::Timestamp;
use crate::sched::{Pass, Plan, View};
use crate::store::Store;
use crate::sys::clock;
use crate::wire::{Code, Rejection};

/// The most events that are taken between two looks at passes and timers.
const BURST: usize = 256;
/// The longest sleep, so that a step of the wall clock is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

type Reply = Box<dyn FnOnce() + Send>;
type Event = Box<dyn FnOnce(&mut Batch, Timestamp) -> Reply + Send>;

pub struct Engine {
    events: mpsc::UnboundedSender<Event>,
    view: watch::Receiver<View>,
}

/// What goes to the store together, and what follows once it is there.
struct Group {
    changes: Vec<Change>,
    view: View,
    replies: Vec<Reply>,
    orders: Vec<Order>,
    calls: Vec<Call>,
    events: Vec<batch::Event>,
}

/// What is to be done now that it is durable.
pub struct Outbox {
    pub orders: mpsc::UnboundedReceiver<Order>,
    pub calls: mpsc::UnboundedReceiver<Call>,
}

impl Engine {
    /// Also gives the work itself, which ends only if it fails.
    pub fn start(
        batch: Batch,
        store: Store,
        recorder: Recorder,
    ) -> (Self, Outbox, impl Future<Output = anyhow::Error>) {
        let (events, inbox) = mpsc::unbounded_channel();
        let (orders, for_moms) = mpsc::unbounded_channel();
        let (calls, for_other_half) = mpsc::unbounded_channel();
        let outbox = Outbox { orders: for_moms, calls: for_other_half };
        let (publisher, view) = watch::channel(batch.view().clone());
        let (groups, to_commit) = blocking::channel();
        let committing = spawn_blocking(move || {
            commit_all(store, &to_commit, &publisher, (&orders, &calls), recorder)
        });
        let owning = tokio::spawn(own(batch, inbox, groups));
        let running = async {
            let ended =
                tokio::select! { biased; ended = committing => ended, ended = owning => ended };
            ended.map_or_else(Into::into, |result| {
                result.err().unwrap_or(anyhow!("the engine stopped"))
            })
        };
        (Self { events, view }, outbox, running)
    }

    /// The state as of the last commit.
    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    /// The first published state that meets `condition`, or the last there is.
    pub async fn until(&self, condition: impl Fn(&View) -> bool) -> View {
        let mut published = self.view.clone();
        let met = published.wait_for(condition).await.map(|view| view.clone());
        met.unwrap_or_else(|_| self.view())
    }

    /// Runs `work` on the state, and gives its result once what it changed is durable.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Batch, Timestamp) -> Result<T, Rejection> + Send + 'static,
    ) -> Result<T, Rejection> {
        let (sender, result) = oneshot::channel();
        let event = move |batch: &mut Batch, now| -> Reply {
            let result = work(batch, now);
            Box::new(move || drop(sender.send(result)))
        };
        // If the engine has stopped, the event is dropped with its sender.
        let _ = self.events.send(Box::new(event));
        result.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// As [`Engine::run`], for work that promises nothing, and so need not wait for a commit.
    pub async fn consult<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Batch, Timestamp) -> Result<T, Rejection> + Send + 'static,
    ) -> Result<T, Rejection> {
        let (sender, result) = oneshot::channel();
        self.tell(move |batch, now| drop(sender.send(work(batch, now))));
        result.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// As [`Engine::run`], for news that nobody waits on.
    pub fn tell(&self, news: impl FnOnce(&mut Batch, Timestamp) + Send + 'static) {
        let event = move |batch: &mut Batch, now| -> Reply {
            news(batch, now);
            Box::new(|| ())
        };
        let _ = self.events.send(Box::new(event));
    }
}

/// Only this code makes a mom keep its obituary.
fn stopped() -> Rejection {
    Code::BUSY.because("the server is stopping, and has not stored this; try again")
}

async fn own(
    mut batch: Batch,
    mut inbox: mpsc::UnboundedReceiver<Event>,
    groups: blocking::Sender<Group>,
) -> anyhow::Result<()> {
    let mut pass = JoinSet::<Plan>::new();
    let (mut wants_pass, mut look_again) = (false, None);
    let mut events: Vec<Event> = Vec::new();
    let mut clock = clock::Watch::new();
    loop {
        let now = clock.now(|step| batch.clock_stepped(step));
        let replies = events.drain(..).map(|event| event(&mut batch, now)).collect();
        batch.tick(now);
        let effects = batch.take_effects(now);
        let view = batch.view().clone();
        wants_pass |= effects.wants_pass || look_again.take_if(|at| *at <= now).is_some();
        if wants_pass && pass.is_empty() {
            let view = view.clone();
            pass.spawn_blocking(move || PASSES.time(|| Pass::run(&view, now).into_plan()));
            wants_pass = false;
        }
        // If the store has failed, its thread tells why.
        let _ = groups.send(Group {
            changes: effects.changes,
            view,
            replies,
            orders: effects.orders,
            calls: effects.calls,
            events: effects.events,
        });

        let alarm = batch.next_timer().into_iter().chain(look_again).min();
        let sleep = alarm.map_or(LONGEST_SLEEP, |at| clock::until(at).min(LONGEST_SLEEP));
        tokio::select! {
            count = inbox.recv_many(&mut events, BURST) => if count == 0 {
                return Ok(());
            },
            Some(plan) = pass.join_next() => {
                let plan = plan.context("a scheduling pass failed")?;
                look_again = plan.look_again;
                let now = clock.now(|step| batch.clock_stepped(step));
                batch.carry_out(plan, now);
            }
            () = tokio::time::sleep(sleep) => {}
        }
    }
}

fn commit_all(
    mut store: Store,
    groups: &blocking::Receiver<Group>,
    publisher: &watch::Sender<View>,
    (orders, calls): (&mpsc::UnboundedSender<Order>, &mpsc::UnboundedSender<Call>),
    mut recorder: Recorder,
) -> anyhow::Result<()> {
    while let Ok(first) = groups.recv() {
        let together: Vec<Group> = [first].into_iter().chain(groups.try_iter()).collect();
        let has_changes = together.iter().any(|group| !group.changes.is_empty());
        let mut commit = || store.commit(together.iter().flat_map(|group| &group.changes));
        (if has_changes { COMMITS.time(commit) } else { commit() })
            .context("cannot write the store; all that was acknowledged is in it, so make room and start again")?;
        for group in together {
            recorder.hear(&group.view, group.events);
            publisher.send_replace(group.view);
            group.replies.into_iter().for_each(|reply| reply());
            group.orders.into_iter().try_for_each(|order| orders.send(order))?;
            group.calls.into_iter().try_for_each(|call| calls.send(call))?;
        }
    }
    Ok(())
}
