//! What a pass needs to know of each waiting job, gathered in one look at it.
//!
//! Jobs lie scattered in memory, and a pass goes through the queue several times. Reading compact
//! rows instead makes it some times faster.

use std::rc::Rc;
use std::sync::Arc;

use enumset::EnumSet;

use super::limits::{self, Ticket};
use super::priority::{self, Place};
use super::sieve::Width;
use super::{Pass, Wait};
use crate::model::{Job, JobFlag, JobId, Key, Seconds};
use crate::policy::Terms;

/// What all jobs with the same credentials have in common.
pub struct Party {
    /// Those of its jobs that have no flags of their own.
    terms: Arc<Terms>,
    limits: Rc<limits::Profile>,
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
        (options.flags.is_empty() && options.reservation.is_none()).then_some(&self.terms)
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
            terms: Arc::new(view.policy.credentials.terms(credentials, &<_>::default())),
            limits: self.throttle.profile(job),
            priority: self.ranking.profile(credentials),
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

    /// `None` for a queued job that is [set aside](Pass::set_aside).
    pub(super) fn entrant(&self, job: &'a Arc<Job>) -> Option<Entrant<'a>> {
        if !job.holds.is_empty() || job.is_deferred(self.now) {
            return None;
        }
        let party = Some(self.party(job)).filter(|party| party.queue_is_started)?;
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
        Some(Entrant {
            job,
            id: job.id,
            place,
            width: Width::of(&job.request),
            walltime: job.request.walltime,
            flags: terms.flags,
            bucket: party.bucket,
            ticket: self.throttle.ticket(job, party.limits.clone()),
            objection: objection.map(Box::new),
        })
    }
}
