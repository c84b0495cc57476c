//! What a pass needs to know of each waiting job, gathered in one look at it.
//!
//! Jobs lie scattered in memory, and a pass goes through the queue several times. Reading compact
//! rows instead is much faster.

use std::rc::Rc;
use std::sync::Arc;

use enumset::EnumSet;
use smallvec::SmallVec;

use super::limits::{self, Ticket};
use super::priority::{self, Place};
use super::queue::Queue;
use super::sieve::Width;
use super::{Pass, Wait};
use crate::model::{Job, JobFlag, JobId, Key, Seconds};
use crate::policy::Terms;

/// So many jobs stay in the cache from one step of gathering to the next.
const BATCH: usize = 32;

/// What all jobs with the same credentials have in common.
pub struct Party {
    limits: Arc<limits::Profile>,
    priority: priority::Profile,
    bucket: Option<(u64, usize)>,
    queue_is_started: bool,
}

/// A queued job that is neither held nor deferred, in a queue that is started.
pub struct Entrant<'a> {
    pub job: &'a Arc<Job>,
    pub id: JobId,
    pub place: Place,
    pub width: Width,
    pub walltime: Seconds,
    pub flags: EnumSet<JobFlag>,
    /// The index and depth of the bucket that its reservation would come from.
    pub bucket: Option<(u64, usize)>,
    pub ticket: Ticket,
    /// The cap or rule that bars it whatever its rank.
    pub objection: Option<Box<Wait>>,
}

impl Party {
    fn terms_for(&self, job: &Job) -> Option<&Arc<Terms>> {
        let options = &job.request.options;
        (options.flags.is_empty() && options.reservation.is_none()).then_some(&self.limits.terms)
    }
}

impl<'a> Pass<'a> {
    fn party(&self, job: &Job) -> Rc<Party> {
        let (view, credentials) = (self.view, &job.credentials);
        if let Some(known) = self.parties.borrow().get(credentials) {
            return known.clone();
        }
        let queue = view.cluster.queue(&credentials.class);
        let party = Rc::new(Party {
            limits: self.throttle.profile(job),
            priority: self.ranking.work_out(credentials),
            bucket: view.policy.backfill.bucket(&credentials.qos),
            queue_is_started: queue.is_some_and(|it| it.settings.flag(Key::Started)),
        });
        self.parties.borrow_mut().insert(credentials.clone(), party.clone());
        party
    }

    pub(super) fn terms(&self, job: &Job) -> Arc<Terms> {
        self.party(job).terms_for(job).cloned().unwrap_or_else(|| Arc::new(self.view.terms(job)))
    }

    pub fn flags(&self, job: &Job) -> EnumSet<JobFlag> {
        self.terms(job).flags
    }

    /// Takes short steps over several jobs, so that their cache misses overlap.
    pub(super) fn gather(&self, queued: &[&'a Arc<Job>]) -> Queue<'a> {
        let mut queue = Queue::default();
        queue.entrants.reserve_exact(queued.len());
        for jobs in queued.chunks(BATCH) {
            let widths: SmallVec<[_; BATCH]> =
                jobs.iter().map(|it| Width::of(&it.request)).collect();
            let parties: SmallVec<[_; BATCH]> = jobs.iter().map(|job| self.party(job)).collect();
            for ((job, width), party) in jobs.iter().zip(widths).zip(&parties) {
                if job.holds.is_empty() && !job.is_deferred(self.now) && party.queue_is_started {
                    queue.entrants.push(self.entrant(job, width, party));
                } else {
                    queue.set_aside.push(job);
                }
            }
        }
        queue
    }

    fn entrant(&self, job: &'a Arc<Job>, width: Width, party: &Party) -> Entrant<'a> {
        let own_terms;
        let terms = match party.terms_for(job) {
            Some(shared) => shared,
            None => {
                own_terms = self.view.terms(job);
                &own_terms
            }
        };
        let place = self.ranking.place_with(job, &party.priority);
        let objection = (self.ranking.objection(job, &party.priority, place.priority()))
            .or_else(|| super::reservation::objection(&self.reservations, job, terms))
            .or_else(|| self.view.inventory.bar_on_parts(&job.request));
        Entrant {
            job,
            id: job.id,
            place,
            width,
            walltime: job.request.walltime,
            flags: terms.flags,
            bucket: party.bucket,
            ticket: self.throttle.ticket(job, party.limits.clone()),
            objection: objection.map(Box::new),
        }
    }
}
