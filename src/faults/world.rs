//! Time, chance, and what is due to happen.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;

use super::audit::Audit;
use super::courier::{Call, Response};
use super::disk::Disk;
use super::mishaps::Weather;
use super::moms::{Mom, Process};
use super::server::{News, Server};
use super::site::Site;
use super::{Count, Story, Verdict};
use crate::batch::Order;
use crate::model::Timestamp;
use crate::sched::Plan;

/// True time since the story began. The server's clock may say otherwise.
pub type Millis = u64;

pub const SECOND: Millis = 1000;
/// Users and mishaps act for this long. Then all is mended, and the jobs must drain.
pub const STORM: Millis = 200 * SECOND;
const EPOCH: i64 = 1_767_614_400;

pub enum Event {
    Command,
    Mishap,
    Mend {
        node: usize,
    },
    /// After the storm an operator undoes holds and the like, until the story is over.
    Tidy,
    Boot,
    /// It happens only if the server of that life still runs.
    InServer {
        life: u32,
        step: ServerStep,
    },
    AtServer(News),
    AtMom(Box<Call>),
    SendStatus {
        node: usize,
        life: u32,
    },
    SendObituary {
        process: usize,
        life: u32,
    },
    Receipt {
        process: usize,
        life: u32,
    },
    ScriptEnds {
        process: usize,
    },
}

pub enum ServerStep {
    Turn,
    Alarm,
    PlanIsBack(Box<Plan>),
    Commit,
    Dial(Order),
    Answered(Box<Call>, Response),
}

pub struct World {
    pub story: Story,
    pub rng: Rng,
    pub now: Millis,
    /// By how many seconds the server's clock has been stepped in all.
    pub skew: i64,
    pub weather: Weather,
    /// As its files now are.
    pub site: Site,
    pub server: Option<Server>,
    pub boots: u32,
    pub disk: Disk,
    pub moms: Vec<Mom>,
    /// Every run that a mom ever took.
    pub processes: Vec<Process>,
    pub audit: Audit,
    pub counts: BTreeMap<Count, u64>,
    pub trace: Vec<String>,
    pub is_over: bool,
    due: BTreeMap<(Millis, u64), Event>,
    serial: u64,
}

impl World {
    pub fn new(story: Story) -> Self {
        let mut rng = Rng::with_seed(story.seed);
        let site = Site::draw(&mut rng);
        Self {
            story,
            now: 0,
            skew: 0,
            weather: Weather::draw(&mut rng),
            moms: site.nodes.iter().map(|_| Mom::default()).collect(),
            site,
            rng,
            server: None,
            boots: 0,
            disk: Disk::new(story),
            processes: Vec::new(),
            audit: Audit::default(),
            counts: BTreeMap::new(),
            trace: Vec::new(),
            is_over: false,
            due: BTreeMap::new(),
            serial: 0,
        }
    }

    pub fn run(&mut self) -> Verdict {
        self.after(0, Event::Boot);
        (0..self.moms.len()).for_each(|node| self.start_mom(node));
        // Commands come in a rush, so that they meet each other's effects.
        let rush = self.one_of(&[10 * SECOND, STORM / 3, STORM]);
        for _ in 0..self.rng.u32(8..24) {
            self.within(rush, Event::Command);
        }
        for _ in 0..self.weather.mishaps {
            self.within(STORM, Event::Mishap);
        }
        self.after(STORM, Event::Tidy);
        while let Some(((at, _), event)) = self.due.pop_first().filter(|_| !self.is_over) {
            self.now = at;
            self.happen(event)?;
        }
        Ok(())
    }

    fn happen(&mut self, event: Event) -> Verdict {
        match event {
            Event::Command => self.type_command(),
            Event::Mishap => self.strike(),
            Event::Mend { node } => self.mend(node),
            Event::Tidy => return self.tidy(),
            Event::Boot => return self.boot(),
            Event::InServer { life, step } if life == self.boots => return self.step_server(step),
            Event::InServer { .. } => {}
            Event::AtServer(news) => self.hear(news),
            Event::AtMom(call) => return self.answer(call),
            Event::SendStatus { node, life } => self.send_status(node, life),
            Event::SendObituary { process, life } => self.send_obituary(process, life),
            Event::Receipt { process, life } => self.take_receipt(process, life),
            Event::ScriptEnds { process } => self.finish_script(process),
        }
        Ok(())
    }

    pub fn after(&mut self, delay: Millis, event: Event) {
        let key = (self.now + delay, self.next_serial());
        self.due.insert(key, event);
    }

    pub fn within(&mut self, most: Millis, event: Event) {
        let delay = self.rng.u64(1..most);
        self.after(delay, event);
    }

    pub fn in_server(&mut self, delay: Millis, step: ServerStep) {
        self.after(delay, Event::InServer { life: self.boots, step });
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// So many times in a hundred, but never after the storm.
    pub fn befalls(&mut self, percent: u8) -> bool {
        self.now < STORM && self.rng.u8(..100) < percent
    }

    /// What the server's clock shows.
    pub fn clock(&self) -> Timestamp {
        Timestamp(EPOCH + self.skew + (self.now / SECOND).cast_signed())
    }

    pub fn until(&self, moment: Timestamp) -> Millis {
        moment.since(self.clock()).0.saturating_mul(SECOND).saturating_sub(self.now % SECOND)
    }

    /// Gives the count before.
    pub fn count(&mut self, what: Count) -> u64 {
        let count = self.counts.entry(what).or_default();
        std::mem::replace(count, *count + 1)
    }

    pub fn note(&mut self, words: fmt::Arguments) {
        if self.story.is_traced {
            self.trace.push(format!("{:4}.{:03} {words}", self.now / SECOND, self.now % SECOND));
        }
    }
}
