//! What a pass needs to know of each waiting job.
//!
//! Jobs lie scattered in memory, and looking at each would take most of a pass. So what follows
//! from a job and the configuration alone is on a [`Card`], which lasts while neither changes.

use std::sync::Arc;

use enumset::EnumSet;
use imbl::OrdMap;
use itertools::Itertools;

use super::limits::{Profile, Ticket};
use super::priority::{self, Figures, Place};
use super::queue::Queue;
use super::reservation::{is_confined, objection};
use super::sieve::Width;
use super::{Pass, Wait};
use crate::model::{Job, JobFlag, JobId, JobState, Key, Seconds};
use crate::policy::Terms;

#[derive(Clone, Debug)]
struct Card {
    id: JobId,
    /// Of the job. A job that changes gets another.
    address: usize,
    figures: Figures,
    ticket: Ticket,
    width: Width,
    flags: EnumSet<JobFlag>,
    is_confined: bool,
}

/// Those of the queued jobs that are neither held nor deferred, by id.
#[derive(Debug, Default)]
pub struct Cards {
    cards: Vec<Card>,
    /// While these live, no other job has one of their addresses.
    _jobs: OrdMap<JobId, Arc<Job>>,
}

/// What all jobs with the same credentials have in common during one pass.
#[derive(Clone)]
struct Party {
    priority: priority::Profile,
    bucket: Option<(u64, usize)>,
    queue_is_started: bool,
}

/// A job with a card, in a queue that is started.
pub struct Entrant<'a> {
    pub job: &'a Arc<Job>,
    pub id: JobId,
    pub place: Place,
    pub width: Width,
    pub walltime: Seconds,
    pub flags: EnumSet<JobFlag>,
    /// The index and depth of the bucket that its reservation would come from.
    pub bucket: Option<(u64, usize)>,
    /// The cap or rule that bars it whatever its rank.
    pub objection: Option<Box<Wait>>,
    card: usize,
}

impl Cards {
    pub fn ticket(&self, entrant: &Entrant) -> &Ticket {
        &self.cards[entrant.card].ticket
    }
}

impl<'a> Pass<'a> {
    pub(super) fn terms(&self, job: &Job) -> Arc<Terms> {
        let options = &job.request.options;
        match options.flags.is_empty() && options.reservation.is_none() {
            true => self.throttle.profile(job).terms.clone(),
            false => Arc::new(self.view.terms(job)),
        }
    }

    pub fn flags(&self, job: &Job) -> EnumSet<JobFlag> {
        self.terms(job).flags
    }

    /// Enters the running jobs, and gives the queued ones.
    pub(super) fn gather(&mut self) -> Queue<'a> {
        let (jobs, memory) = (&self.view.cluster.jobs, &self.view.memory);
        let directory = memory.directory.as_ref();
        let still_hold = directory.is_some_and(|it| Arc::ptr_eq(it, &self.throttle.directory()));
        let mut known = memory.cards.cards.iter().filter(|_| still_hold).peekable();
        let (mut queue, mut parties) = (Queue::default(), Vec::new());
        // With room for newcomers, or each pass would move all cards to make it.
        let mut cards = Vec::with_capacity(jobs.len().min(memory.cards.cards.len() + 256));
        queue.entrants.reserve(cards.capacity());
        for (id, job) in jobs {
            let card = known.peeking_take_while(|card| card.id <= *id).last();
            let card = match card.filter(|card| card.address == Arc::as_ptr(job).addr()) {
                Some(card) => card.clone(),
                None => match &job.state {
                    JobState::Queued { .. }
                        if job.holds.is_empty() && !job.is_deferred(self.now) =>
                    {
                        self.card(job)
                    }
                    JobState::Queued { .. } => {
                        queue.set_aside.push(job);
                        continue;
                    }
                    JobState::Running(run) => {
                        self.enter_running(job, run);
                        continue;
                    }
                    JobState::Arriving | JobState::Complete(_) => continue,
                },
            };
            match self.party(card.ticket.profile(), &mut parties) {
                Party { queue_is_started: false, .. } => queue.set_aside.push(job),
                party => queue.entrants.push(self.entrant(job, &card, cards.len(), party)),
            }
            cards.push(card);
        }
        self.cards = Arc::new(Cards { cards, _jobs: OrdMap::clone(jobs) });
        queue
    }

    fn card(&self, job: &Arc<Job>) -> Card {
        let terms = self.terms(job);
        Card {
            id: job.id,
            address: Arc::as_ptr(job).addr(),
            figures: Figures::of(job, &self.view.inventory),
            ticket: self.throttle.ticket(job),
            width: Width::of(&job.request),
            flags: terms.flags,
            is_confined: is_confined(&terms),
        }
    }

    fn party<'p>(&self, profile: &Profile, known: &'p mut Vec<Option<Party>>) -> &'p Party {
        if known.len() <= profile.number {
            known.resize(profile.number + 1, None);
        }
        known[profile.number].get_or_insert_with(|| {
            let credentials = &profile.credentials;
            let queue = self.view.cluster.queue(&credentials.class);
            Party {
                priority: self.ranking.work_out(credentials),
                bucket: self.view.policy.backfill.bucket(&credentials.qos),
                queue_is_started: queue.is_some_and(|it| it.settings.flag(Key::Started)),
            }
        })
    }

    fn entrant(&self, job: &'a Arc<Job>, card: &Card, at: usize, party: &Party) -> Entrant<'a> {
        let place = self.ranking.place_of_waiting(card.id, &card.figures, &party.priority);
        let unhoused = || objection(&self.reservations, job, &self.terms(job));
        let objection = (self.ranking.objection(job, &party.priority, place.priority()))
            .or_else(|| card.is_confined.then(unhoused).flatten())
            .or_else(|| self.view.inventory.bar_on_parts(job));
        Entrant {
            job,
            id: card.id,
            place,
            width: card.width,
            walltime: card.figures.walltime,
            flags: card.flags,
            bucket: party.bucket,
            objection: objection.map(Box::new),
            card: at,
        }
    }
}
