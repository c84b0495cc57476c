//! A model of the daemon's calls to moms, and of the network between them.

use super::server::News;
use super::world::{Event, Millis, SECOND, ServerStep, World};
use super::{Count, Plant};
use crate::batch::{Attempt, Delivery, Errand, Order};

/// How long the server waits for an answer.
const PATIENCE: Millis = 30 * SECOND;
/// How long a message may be on its way, which is longer.
const LATEST: Millis = 90 * SECOND;

/// One request on a connection.
#[derive(Clone)]
pub struct Call {
    pub order: Order,
    pub node: usize,
    pub connection: u64,
    /// A connection ends with either of its daemons.
    pub mom_life: u32,
    server_life: u32,
    /// A start is QueueJob, and then Commit with the script.
    pub commits: Option<Vec<u8>>,
    is_awaited: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Response {
    Done,
    UnknownJob,
    JobExists,
    Silence,
}

impl World {
    /// How long a message to or from `node` takes, unless it is lost.
    pub fn journey(&mut self, node: usize) -> Option<Millis> {
        if !self.moms[node].is_reachable() {
            None
        } else if self.befalls(self.weather.losses) {
            self.count(Count::LostMessages);
            None
        } else if self.befalls(self.weather.lateness) {
            self.count(Count::LateMessages);
            let most = self.one_of(&[SECOND, 10 * SECOND, LATEST]);
            Some(self.rng.u64(..most))
        } else {
            Some(self.rng.u64(1..5))
        }
    }

    pub fn dial(&mut self, mut order: Order) {
        order.stamp.take_if(|_| self.story.plant == Some(Plant::NoStamps));
        let (node, connection) = (self.site.position(order.node.name()), self.next_serial());
        self.send(Box::new(Call {
            order,
            node,
            connection,
            mom_life: self.moms[node].life,
            server_life: self.boots,
            commits: None,
            is_awaited: true,
        }));
    }

    fn send(&mut self, mut call: Box<Call>) {
        let Some(delay) = self.journey(call.node) else { return self.give_up(call) };
        if delay > PATIENCE {
            self.give_up(call.clone());
            call.is_awaited = false;
        }
        self.after(delay, Event::AtMom(call));
    }

    /// The connection is refused, is reset, or times out.
    pub fn give_up(&mut self, call: Box<Call>) {
        let most = self.one_of(&[10, PATIENCE]);
        if call.is_awaited {
            let life = call.server_life;
            self.within(
                most,
                Event::InServer { life, step: ServerStep::Answered(call, Response::Silence) },
            );
        }
    }

    pub fn respond(&mut self, call: Box<Call>, response: Response) {
        match self.journey(call.node).filter(|delay| call.is_awaited && *delay < PATIENCE) {
            None => self.give_up(call),
            Some(delay) => {
                let life = call.server_life;
                self.after(
                    delay,
                    Event::InServer { life, step: ServerStep::Answered(call, response) },
                );
            }
        }
    }

    pub fn take_response(&mut self, mut call: Box<Call>, response: Response) {
        let plain = match response {
            Response::Done => Delivery::Present { session: None },
            Response::UnknownJob | Response::JobExists => Delivery::Absent,
            Response::Silence if self.story.plant == Some(Plant::DoubtIsAbsence) => {
                Delivery::Absent
            }
            Response::Silence => Delivery::InDoubt,
        };
        let news = match &call.order.errand {
            Errand::Start(job) => {
                let delivery = match (response, &call.commits) {
                    (Response::Done, None) => {
                        let script = self.disk.scripts.get(&job.id.array().unwrap_or(job.id));
                        call.commits = Some(script.cloned().unwrap_or_default());
                        return self.send(call);
                    }
                    (Response::Silence, None) => Delivery::Unreachable("no answer".into()),
                    (Response::UnknownJob | Response::JobExists, _) => {
                        Delivery::Refused("no".into())
                    }
                    (_, Some(_)) => plain,
                };
                News::Delivered(Attempt::of(job), delivery)
            }
            Errand::Inquire(attempt) => News::Delivered(*attempt, plain),
            Errand::Pause(attempt, pause) => {
                News::Paused(*attempt, pause.clone(), call.order.stamp, plain)
            }
            _ => return,
        };
        if let News::Delivered(Attempt { job, number }, it)
        | News::Paused(Attempt { job, number }, .., it) = &news
        {
            self.note(format_args!("the server hears of {job}#{number}: {it:?}"));
        }
        self.hear(news);
    }
}
