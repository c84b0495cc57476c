//! What a pass needs to know of each waiting job.
//!
//! Jobs lie scattered in memory, and looking at each would take most of a pass. So what follows
//! from a job and the configuration alone is on a [`Card`], which lasts while neither changes.

use std::sync::Arc;

use enumset::EnumSet;
use imbl::OrdMap;
use itertools::Itertools;

use super::form::Forms;
use super::memory::Mark;
use super::priority::{self, Particulars, Place};
use super::queue::Queue;
use super::tenancy::Tenancy;
use super::{Pass, limits};
use crate::model::{Job, JobFlag, JobId, JobState, Key, Seconds, Timestamp};
use crate::policy::Terms;

#[derive(Clone, Copy, Debug)]
struct Card {
    id: JobId,
    /// Of the job. A job that changes gets another.
    address: usize,
    particulars: Particulars,
    form: u32,
    /// The number of its profile in the directory of limits.
    profile: u32,
}

/// By id.
#[derive(Debug, Default)]
pub struct Cards {
    /// Of the queued jobs that are neither held nor deferred.
    cards: Vec<Card>,
    /// Of running jobs, each with its id and its address.
    tenancies: Vec<(JobId, usize, Arc<Tenancy>)>,
    forms: Arc<Forms>,
    /// While these live, no other job has one of their addresses.
    _jobs: OrdMap<JobId, Arc<Job>>,
}

/// What all jobs with the same credentials have in common during one pass.
pub struct Party {
    pub limits: Arc<limits::Profile>,
    pub priority: priority::Profile,
    /// The index and depth of the bucket that their reservations come from.
    pub bucket: Option<(u64, usize)>,
    queue_is_started: bool,
}

/// A job with a card, in a queue that is started.
#[derive(Clone, Copy)]
pub struct Entrant<'a> {
    pub job: &'a Arc<Job>,
    pub id: JobId,
    pub place: Place,
    pub cores: u64,
    pub walltime: Seconds,
    pub waiting_since: Timestamp,
    pub bypassed: u32,
    pub flags: EnumSet<JobFlag>,
    /// Positions in the queue's tables.
    pub form: u32,
    pub party: u32,
}

impl<'a> Pass<'a> {
    pub(super) fn terms(&self, job: &Job) -> Arc<Terms> {
        self.terms_under(job, &self.throttle.profile(job))
    }

    pub(super) fn terms_under(&self, job: &Job, profile: &limits::Profile) -> Arc<Terms> {
        let options = &job.request.options;
        match options.flags.is_empty() && options.reservation.is_none() {
            true => profile.terms.clone(),
            false => Arc::new(self.view.terms(job)),
        }
    }

    pub fn flags(&self, job: &Job) -> EnumSet<JobFlag> {
        self.terms(job).flags
    }

    /// Enters the running jobs, and gives the queued ones, by id.
    pub(super) fn gather(&mut self) -> Queue<'a> {
        let (jobs, memory) = (self.view.cluster.jobs.unended(), &self.view.memory);
        let directory = memory.directory.as_ref();
        let still_hold = directory.is_some_and(|it| Arc::ptr_eq(it, &self.throttle.directory()))
            && limits::is_worth_keeping(memory.cards.forms.all.len(), self.view);
        let before = if still_hold { memory.cards.clone() } else { Arc::default() };
        let (mut known, mut marks) = (before.cards.iter().peekable(), memory.marks.reader());
        let mut queue = Queue::of(before.forms.clone());
        let (mut parties, mut tenancies) = (Vec::new(), Vec::with_capacity(before.tenancies.len()));
        let mut tenants = before.tenancies.iter().peekable();
        // With room for newcomers, or each pass would move all cards to make it.
        let mut cards = Vec::with_capacity(jobs.len().min(before.cards.len() + 256));
        queue.entrants.reserve(cards.capacity());
        for (id, job) in jobs.iter() {
            let address = Arc::as_ptr(job).addr();
            if let Some(tenant) = tenants.peeking_take_while(|it| it.0 <= *id).last()
                && tenant.1 == address
                && self.holds(&tenant.2)
            {
                self.enter(job, &tenant.2);
                tenancies.push(tenant.clone());
                continue;
            }
            let card = known.peeking_take_while(|card| card.id <= *id).last();
            let card = match card.filter(|card| card.address == address) {
                Some(card) => *card,
                None => match &job.state {
                    JobState::Queued { .. }
                        if job.holds.is_empty() && !job.is_deferred(self.now) =>
                    {
                        self.card(job, &mut queue.forms)
                    }
                    JobState::Queued { .. } => {
                        queue.set_aside.push(job);
                        continue;
                    }
                    JobState::Running(run) => {
                        tenancies.extend(self.enter_running(job, run).map(|it| (*id, address, it)));
                        continue;
                    }
                    JobState::Arriving | JobState::Complete(_) => continue,
                },
            };
            let party = self.party(card.profile, &mut parties, &mut queue.parties);
            if queue.parties[party as usize].queue_is_started {
                queue.entrants.push(self.entrant(job, &card, marks(*id), party, &queue));
            } else {
                queue.set_aside.push(job);
            }
            cards.push(card);
        }
        let forms = queue.forms.clone();
        self.cards = Arc::new(Cards { cards, tenancies, forms, _jobs: OrdMap::clone(jobs) });
        queue
    }

    fn card(&self, job: &Arc<Job>, forms: &mut Arc<Forms>) -> Card {
        let profile = self.throttle.profile(job);
        Card {
            id: job.id,
            address: Arc::as_ptr(job).addr(),
            particulars: Particulars::of(job),
            form: Forms::number(forms, job, self.terms_under(job, &profile), self.view),
            profile: profile.number,
        }
    }

    /// Its position in `parties`. `known` has these by profile.
    fn party(&self, profile: u32, known: &mut Vec<Option<u32>>, parties: &mut Vec<Party>) -> u32 {
        known.resize(known.len().max(profile as usize + 1), None);
        *known[profile as usize].get_or_insert_with(|| {
            let limits = self.throttle.numbered_profile(profile);
            let credentials = &limits.credentials;
            let queue = self.view.cluster.queue(&credentials.class);
            parties.push(Party {
                priority: self.ranking.work_out(credentials),
                bucket: self.view.policy.backfill.bucket(&credentials.qos),
                queue_is_started: queue.is_some_and(|it| it.settings.flag(Key::Started)),
                limits,
            });
            parties.len() as u32 - 1
        })
    }

    fn entrant(
        &self,
        job: &'a Arc<Job>,
        card: &Card,
        mark: Mark,
        party: u32,
        queue: &Queue,
    ) -> Entrant<'a> {
        let (form, own) = (&queue.forms.all[card.form as usize], &card.particulars);
        let profile = &queue.parties[party as usize].priority;
        Entrant {
            job,
            id: card.id,
            place: self.ranking.place_of_waiting(&form.figures, own, mark, profile),
            cores: form.cores,
            walltime: own.walltime,
            waiting_since: mark.waiting_since(own.eligible_since, self.now),
            bypassed: mark.bypassed,
            flags: form.flags,
            form: card.form,
            party,
        }
    }
}
