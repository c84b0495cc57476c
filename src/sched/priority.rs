//! A job's rank in the queue.

mod figures;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::Arc;

pub use figures::{Figures, Particulars};
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::memory::Mark;
use super::{Shares, View, Wait, usage_rate};
use crate::model::{
    Credential, CredentialKind, Credentials, Job, JobId, Key, Run, Seconds, SystemPriority,
    Timestamp, UserName,
};
use crate::policy::{Component, Factor, PriorityPolicy, Term};

/// The most that the policy gives. Only `setspri` goes beyond.
const HIGHEST: f64 = 1e9;

/// The priorities of one moment.
pub struct Ranking<'a> {
    view: &'a View,
    policy: &'a PriorityPolicy,
    now: Timestamp,
    /// The components and terms that have a weight.
    weighted: Vec<(Component, Vec<Term>)>,
    /// The credentials whose priority or share is such a term.
    weighted_kinds: Vec<CredentialKind>,
    shares: Shares<'a>,
    /// Empty unless a term asks for it.
    running: HashMap<&'a UserName, Load>,
    profiles: RefCell<HashMap<Credentials, Profile>>,
}

#[derive(Clone, Copy, Default)]
struct Load {
    jobs: u64,
    cores: u64,
}

/// What all jobs with the same credentials have in common.
#[derive(Clone, Copy, Default)]
pub struct Profile {
    /// By [`CredentialKind`].
    priorities: [f64; 5],
    shares: [f64; 5],
    headroom: Option<f64>,
    load: Load,
    queue_time_weight: i64,
    expansion_weight: i64,
    queue_time_target: Option<Seconds>,
    expansion_target: Option<f64>,
}

/// A job as of now.
struct Subject<'a> {
    figures: Figures,
    own: Particulars,
    /// It stops at the job's start.
    waited: Seconds,
    bypassed: u32,
    run: Option<&'a Run>,
}

/// A job's place in the queue; the least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    priority: Reverse<i64>,
    /// Where waiting counts at all, seconds too few to show in the priority still count here.
    waited: Reverse<Seconds>,
    job: JobId,
}

impl Place {
    pub fn priority(&self) -> i64 {
        self.priority.0
    }
}

/// One component of a job's priority.
#[derive(Debug, Serialize, Deserialize)]
pub struct Breakdown {
    pub component: Component,
    pub weight: i64,
    /// The sum of the terms' weights times their values, under the component's cap.
    pub value: f64,
    pub terms: Vec<WeightedTerm>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WeightedTerm {
    pub term: Term,
    /// With what the job's QOS adds to it.
    pub weight: i64,
    /// Under the term's cap.
    pub value: f64,
}

impl<'a> Ranking<'a> {
    pub fn new(view: &'a View, now: Timestamp) -> Self {
        let policy = &view.policy.priority;
        let mut running = HashMap::<_, Load>::default();
        if [Term::UserCores, Term::UserJobs].iter().any(|term| policy.term(*term).weight != 0) {
            for (job, _) in view.cluster.running() {
                let load = running.entry(&job.credentials.user).or_default();
                *load = Load { jobs: load.jobs + 1, cores: load.cores + job.request.cores() };
            }
        }
        let (shares, weighted) = (Shares::new(view, now), weighted_terms(view));
        let terms = weighted.iter().flat_map(|(_, terms)| terms);
        let weighted_kinds = terms.filter_map(|term| kind_behind(*term)).sorted().dedup().collect();
        Self {
            view,
            policy,
            now,
            weighted,
            weighted_kinds,
            shares,
            running,
            profiles: <_>::default(),
        }
    }

    /// Higher goes first; [`Ranking::place`] orders equal jobs too.
    pub fn priority(&self, job: &Job) -> i64 {
        self.place(job).priority()
    }

    /// The key to sort the queue by.
    pub fn place(&self, job: &Job) -> Place {
        self.place_with(&self.subject(job), &self.profile(&job.credentials))
    }

    pub(super) fn place_of_waiting(
        &self,
        figures: &Figures,
        own: &Particulars,
        mark: Mark,
        profile: &Profile,
    ) -> Place {
        self.place_with(&self.waiting(*figures, *own, mark), profile)
    }

    fn place_with(&self, job: &Subject, profile: &Profile) -> Place {
        let service = self.policy.component(Component::Service).weight.signum();
        let gains = service * self.factor(Term::QueueTime, profile).weight > 0;
        Place {
            priority: Reverse(self.priority_with(job, profile)),
            waited: Reverse(if gains { job.waited } else { Seconds(0) }),
            job: job.own.rank,
        }
    }

    /// What keeps the job from starting whatever is free: a fairshare cap, or a negative priority.
    /// The job itself is seldom read.
    pub(super) fn objection(
        &self,
        job: &Arc<Job>,
        profile: &Profile,
        priority: i64,
    ) -> Option<Wait> {
        if let Some(origin) = self.policy.rejects_negative.as_ref().filter(|_| priority < 0) {
            return Some(Wait::NegativePriority { priority, origin: origin.clone() });
        }
        self.view.policy.fairshare.measure?;
        let headroom = profile.headroom?;
        let asked = usage_rate(job, self.view) * job.request.walltime.0 as f64;
        (asked > headroom).then(|| self.shares.exceeded_cap(&job.credentials, asked)).flatten()
    }

    /// What a running job weighs as a victim of preemption; the lightest per core goes first.
    pub fn weight_as_victim(&self, job: &Job) -> f64 {
        let (job, profile) = (&self.subject(job), self.profile(&job.credentials));
        let usage = self.sum(Component::Usage.terms(), job, &profile);
        self.priority_with(job, &profile) as f64
            + self.policy.component(Component::Usage).weigh(usage)
    }

    /// The parts of the job's priority. Every job has the same components and terms.
    pub fn breakdown(&self, job: &Job) -> Vec<Breakdown> {
        let (job, profile) = (&self.subject(job), self.profile(&job.credentials));
        let weigh = |&term| {
            let factor = self.factor(term, &profile);
            let value = factor.capped(self.value(term, job, &profile));
            WeightedTerm { term, weight: factor.weight, value }
        };
        let parts = self.weighted.iter().map(|(component, terms)| {
            let factor = self.policy.component(*component);
            Breakdown {
                component: *component,
                weight: factor.weight,
                value: factor.capped(self.sum(terms, job, &profile)),
                terms: terms.iter().map(weigh).collect(),
            }
        });
        parts.collect()
    }

    fn priority_with(&self, job: &Subject, profile: &Profile) -> i64 {
        let weigh = |(component, terms): &(_, Vec<_>)| {
            self.policy.component(*component).weigh(self.sum(terms, job, profile))
        };
        let may_be_negative = self.policy.allows_negative || self.policy.rejects_negative.is_some();
        let lowest = if may_be_negative { f64::MIN } else { 1.0 };
        let own = self.weighted.iter().map(weigh).sum::<f64>().clamp(lowest, HIGHEST);
        let priority = match job.own.system_priority {
            None => own,
            Some(SystemPriority::Absolute(above)) => HIGHEST + above as f64,
            Some(SystemPriority::Relative(more)) => own + more as f64,
        };
        priority as i64
    }

    fn sum(&self, terms: &[Term], job: &Subject, profile: &Profile) -> f64 {
        let weigh = |&term| self.factor(term, profile).weigh(self.value(term, job, profile));
        terms.iter().map(weigh).sum()
    }

    fn factor(&self, term: Term, profile: &Profile) -> Factor {
        let factor = self.policy.term(term);
        let more = match term {
            Term::QueueTime => profile.queue_time_weight,
            Term::Expansion => profile.expansion_weight,
            _ => 0,
        };
        Factor { weight: factor.weight.saturating_add(more), ..factor }
    }

    fn value(&self, term: Term, job: &Subject, profile: &Profile) -> f64 {
        use CredentialKind::{Account, Class, Group, Qos, User};
        let Subject { figures, own, run, .. } = job;
        let walltime = own.walltime.0 as f64;
        let waited = || job.waited.0 as f64;
        let ran = || run.map_or(0.0, |run| self.now.since(run.started).0 as f64);
        let expansion =
            || (waited() + walltime) / own.walltime.max(self.policy.least_walltime).0.max(1) as f64;
        let nearness = |left: Option<f64>| left.map_or(0.0, |left| left.max(0.0001).powi(-2));
        match term {
            Term::User => profile.priorities[User as usize],
            Term::Group => profile.priorities[Group as usize],
            Term::Account => profile.priorities[Account as usize],
            Term::Qos => profile.priorities[Qos as usize],
            Term::Class => profile.priorities[Class as usize],
            Term::UserShare => profile.shares[User as usize],
            Term::GroupShare => profile.shares[Group as usize],
            Term::AccountShare => profile.shares[Account as usize],
            Term::QosShare => profile.shares[Qos as usize],
            Term::ClassShare => profile.shares[Class as usize],
            Term::QueueTime => waited() / 60.0,
            Term::Expansion => expansion(),
            Term::SoftViolation => run.is_some_and(|it| it.manner.over_soft_limit).into(),
            Term::Bypass => job.bypassed.into(),
            Term::QueueTimeTarget => {
                nearness(profile.queue_time_target.map(|it| it.0 as f64 - waited()))
            }
            Term::ExpansionTarget => nearness(profile.expansion_target.map(|it| it - expansion())),
            Term::Nodes => figures.nodes,
            Term::Cores => figures.cores,
            Term::Memory => figures.memory,
            Term::Swap => figures.swap,
            Term::Disk => figures.disk,
            Term::CoreSeconds => figures.cores * walltime,
            Term::Equivalents => figures.equivalents,
            Term::UserCores => profile.load.cores as f64,
            Term::UserJobs => profile.load.jobs as f64,
            Term::Walltime => walltime,
            Term::Gres => figures.gres,
            Term::Consumed => figures.cores * ran(),
            Term::Remaining => figures.cores * (walltime - ran()).max(0.0),
            Term::PercentConsumed => 100.0 * ran() / walltime.max(1.0),
            Term::ExecutionTime => ran(),
        }
    }

    fn waiting(&self, figures: Figures, own: Particulars, mark: Mark) -> Subject<'static> {
        let waited = self.now.since(mark.waiting_since(own.eligible_since, self.now));
        Subject { figures, own, waited, bypassed: mark.bypassed, run: None }
    }

    fn subject<'j>(&self, job: &'j Job) -> Subject<'j> {
        let (figures, own) =
            (Figures::of(&job.request, &self.view.inventory), Particulars::of(job));
        let Some(last) = job.last_run() else {
            return self.waiting(figures, own, self.view.memory.marks.of(job.id));
        };
        let waited = last.started.since(job.eligible_since);
        Subject { figures, own, waited, bypassed: last.manner.bypassed, run: job.running() }
    }

    fn profile(&self, credentials: &Credentials) -> Profile {
        let mut known = self.profiles.borrow_mut();
        *known.entry(credentials.clone()).or_insert_with(|| self.work_out(credentials))
    }

    pub(super) fn work_out(&self, credentials: &Credentials) -> Profile {
        let policy = &self.view.policy.credentials;
        let mut profile = Profile {
            headroom: self.shares.headroom(credentials),
            load: self.running.get(&credentials.user).copied().unwrap_or_default(),
            ..Profile::default()
        };
        if let Some(qos) = policy.named.get(&Credential::Qos(credentials.qos.clone())) {
            profile.queue_time_weight = qos.queue_time_weight;
            profile.expansion_weight = qos.expansion_weight;
            profile.queue_time_target = qos.queue_time_target.filter(|target| target.0 > 0);
            profile.expansion_target = qos.expansion_target.filter(|target| *target > 0.0);
        }
        // A job without an account has the priority of the DEFAULT account.
        let default_account = policy.defaults.get(&CredentialKind::Account);
        profile.priorities[CredentialKind::Account as usize] =
            default_account.and_then(|it| it.priority).unwrap_or(0) as f64;
        for credential in self.weighted_kinds.iter().filter_map(|kind| credentials.get(*kind)) {
            let at = credential.kind() as usize;
            profile.priorities[at] = self.priority_of(&credential).unwrap_or(0) as f64;
            profile.shares[at] = self.shares.term(&credential);
        }
        profile
    }

    fn priority_of(&self, credential: &Credential) -> Option<i64> {
        let policy = &self.view.policy.credentials;
        let own = policy.named.get(credential).and_then(|it| it.priority);
        let default = || policy.defaults.get(&credential.kind())?.priority;
        match credential {
            Credential::Qos(_) => own,
            Credential::Class(queue) => own
                .or_else(|| self.view.cluster.queue(queue)?.settings.number(Key::Priority))
                .or_else(default),
            _ => own.filter(|priority| *priority != 0).or_else(default),
        }
    }
}

fn kind_behind(term: Term) -> Option<CredentialKind> {
    Some(match term {
        Term::User | Term::UserShare => CredentialKind::User,
        Term::Group | Term::GroupShare => CredentialKind::Group,
        Term::Account | Term::AccountShare => CredentialKind::Account,
        Term::Qos | Term::QosShare => CredentialKind::Qos,
        Term::Class | Term::ClassShare => CredentialKind::Class,
        _ => return None,
    })
}

fn weighted_terms(view: &View) -> Vec<(Component, Vec<Term>)> {
    let (policy, credentials) = (&view.policy.priority, &view.policy.credentials);
    let all = || credentials.named.values().chain(credentials.defaults.values());
    let some_qos_adds = |term| match term {
        Term::QueueTime => all().any(|it| it.queue_time_weight != 0),
        Term::Expansion => all().any(|it| it.expansion_weight != 0),
        _ => false,
    };
    let counts = |term: &Term| policy.term(*term).weight != 0 || some_qos_adds(*term);
    let weighted = Component::OF_QUEUE.into_iter().filter_map(|component| {
        let terms: Vec<_> = component.terms().iter().copied().filter(counts).collect();
        (policy.component(component).weight != 0 && !terms.is_empty()).then_some((component, terms))
    });
    weighted.collect()
}
