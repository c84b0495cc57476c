//! Which limits bind a job's credentials, worked out once for all jobs that share them.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{Breach, Level, Origin, Tallies};
use crate::model::CredentialKind::{self, Class, Group, Qos, User};
use crate::model::{Credential, Credentials, GresName, Key, Options, Queue, QueueName, Settings};
use crate::policy::{Layers, Limit, Measure, Reach, Terms};
use crate::sched::configuration::Configuration;
use crate::sched::{View, Wait};
use crate::syntax::quantity;

/// A limit of maui.cfg, of a queue or of the server.
#[derive(Clone, Debug)]
pub struct Bound {
    pub reach: Reach,
    pub measure: Measure,
    pub resource: Option<GresName>,
    pub per: Option<CredentialKind>,
    pub soft: u64,
    pub hard: u64,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Written(Arc<Limit>),
    Queue(&'static str),
    Server(&'static str),
}

impl Bound {
    fn written(limit: &Arc<Limit>) -> Self {
        let Limit { reach, measure, soft, hard, .. } = **limit;
        let per = limit.per.as_ref().map(|per| per.kind);
        let (resource, source) = (limit.resource.clone(), Source::Written(limit.clone()));
        Self { reach, measure, resource, per, soft, hard, source }
    }

    pub fn attribute(&self) -> &str {
        match &self.source {
            Source::Written(limit) => &limit.name,
            Source::Queue(name) | Source::Server(name) => name,
        }
    }

    fn counts_as(&self, other: &Self) -> bool {
        self.measures_as(other) && self.per == other.per
    }

    fn measures_as(&self, other: &Self) -> bool {
        (self.reach, self.measure, &self.resource) == (other.reach, other.measure, &other.resource)
    }
}

/// `max_running` and its kin. As in Torque, 0 is no limit.
fn job_counts(
    settings: &Settings,
    source: fn(&'static str) -> Source,
) -> impl Iterator<Item = Bound> {
    let keys =
        [(Key::MaxRunning, None), (Key::MaxUserRun, Some(User)), (Key::MaxGroupRun, Some(Group))];
    keys.into_iter().filter_map(move |(key, per)| {
        let hard = settings.count(key).filter(|count| *count > 0)?;
        let (reach, measure) = (Reach::Running, Measure::Jobs);
        Some(Bound {
            reach,
            measure,
            resource: None,
            per,
            soft: hard,
            hard,
            source: source(key.into()),
        })
    })
}

/// The limits among a queue's attributes, which beat those of its `CLASSCFG`.
pub fn queue_limits(settings: &Settings) -> Vec<Bound> {
    let ncpus = settings.resources(Key::ResourcesMax).find(|(name, _)| *name == "ncpus");
    let cores =
        ncpus.and_then(|(_, most)| most.parse().ok()).filter(|most| *most > 0).map(|hard| {
            let (reach, measure) = (Reach::EachJob, Measure::Cores);
            let source = Source::Queue("resources_max.ncpus");
            Bound { reach, measure, resource: None, per: None, soft: hard, hard, source }
        });
    job_counts(settings, Source::Queue)
        .chain(totals(settings, Source::Queue))
        .chain(cores)
        .collect()
}

/// What an item of `resources_available` limits, its name, and its amount.
pub fn running_total(resource: &str, value: &str) -> Option<(Measure, &'static str, u64)> {
    let count = || quantity::count(value).ok();
    Some(match resource {
        "nodect" => (Measure::Nodes, "resources_available.nodect", count()?),
        "nodes" => (Measure::Nodes, "resources_available.nodes", count()?),
        "ncpus" => (Measure::Cores, "resources_available.ncpus", count()?),
        "procct" => (Measure::Cores, "resources_available.procct", count()?),
        "mem" => (Measure::Memory, "resources_available.mem", quantity::size(value).ok()?.0),
        _ => return None,
    })
}

/// `resources_available`: the most that the running jobs may hold together.
fn totals(settings: &Settings, source: fn(&'static str) -> Source) -> impl Iterator<Item = Bound> {
    let written = settings.resources(Key::ResourcesAvailable);
    let totals = written.filter_map(|(resource, value)| running_total(resource, value));
    totals.filter(|(.., most)| *most > 0).map(move |(measure, name, hard)| {
        let (reach, source) = (Reach::Running, source(name));
        Bound { reach, measure, resource: None, per: None, soft: hard, hard, source }
    })
}

/// A bound as it holds for one profile.
#[derive(Debug)]
pub struct Rule {
    pub bound: Bound,
    pub tally: usize,
    /// `None` for the whole system.
    holder: Option<CredentialKind>,
}

impl Rule {
    /// What already counts against it, and the most that may.
    pub(super) fn used_and_most(&self, tallies: &Tallies, level: Level) -> (u64, u64) {
        let bound = &self.bound;
        let used = match bound.reach {
            Reach::EachJob => 0,
            Reach::Running | Reach::Idle => tallies.get(self.tally, bound.measure),
        };
        (used, if level == Level::Soft { bound.soft } else { bound.hard })
    }

    pub fn breach(&self, credentials: &Credentials, used: u64, asked: u64) -> Breach {
        let Bound { reach, measure, ref resource, per, soft, hard, ref source } = self.bound;
        Breach {
            reach,
            measure,
            resource: resource.clone(),
            level: if used.saturating_add(asked) > hard { Level::Hard } else { Level::Soft },
            soft,
            hard,
            used,
            asked,
            holder: self.holder.and_then(|kind| credentials.get(kind)),
            per: per.and_then(|kind| credentials.get(kind)),
            attribute: self.bound.attribute().into(),
            origin: match source {
                Source::Written(limit) => Origin::Line(limit.origin.clone()),
                Source::Queue(_) => Origin::Queue,
                Source::Server(_) => Origin::Server,
            },
        }
    }
}

#[derive(Debug)]
pub struct Profile {
    /// Its place among those of its directory.
    pub number: u32,
    pub credentials: Credentials,
    /// Those of a job that has no flags of its own.
    pub terms: Arc<Terms>,
    pub closed_qos: Option<Wait>,
    /// Those on a single job come first, since waiting cannot mend them.
    pub starting: Vec<Rule>,
    pub idle: Vec<Rule>,
    pub tallies: SmallVec<[usize; 8]>,
    /// Those that count one generic resource, and nothing else.
    pub gres_tallies: Vec<(usize, GresName)>,
    /// Of both kinds, those that somebody's limit on waiting jobs may read.
    pub idle_tallies: SmallVec<[(usize, Option<GresName>); 1]>,
    /// The tallies that somebody's limit on nodes may read.
    pub counts_hosts: SmallVec<[usize; 4]>,
}

/// Whose jobs a tally adds up: those of a credential, or all, and among them those of another. Each
/// generic resource has tallies of its own.
type Dimensions<Whose = CredentialKind> = (Option<Whose>, Option<Whose>, Option<GresName>);

/// The profiles seen so far. They outlive a pass, since only the configuration changes them.
#[derive(Clone, Debug)]
pub struct Directory {
    configuration: Configuration,
    /// Those that some limit has, a limit on nodes, and a limit on waiting jobs.
    dimensions: Vec<Dimensions>,
    host_dimensions: Vec<Dimensions>,
    idle_dimensions: Vec<Dimensions>,
    of_queues: HashMap<QueueName, Vec<Bound>>,
    of_server: Vec<Bound>,
    tallies: HashMap<Dimensions<Credential>, usize>,
    /// By number.
    pub profiles: Vec<Arc<Profile>>,
    by_credentials: HashMap<Credentials, Arc<Profile>>,
}

impl Directory {
    fn new(view: &View) -> Self {
        let (cluster, policy) = (&view.cluster, &view.policy.credentials);
        // Sites write their number of nodes there, and mean no limit.
        let binds =
            |it: &Bound| it.measure != Measure::Nodes || it.hard < cluster.nodes.len() as u64;
        let of_queue =
            |queue: &Queue| queue_limits(&queue.settings).into_iter().filter(binds).collect_vec();
        let of_queues: HashMap<_, _> =
            cluster.queues.iter().map(|it| (it.name.clone(), of_queue(it))).collect();
        let of_server = job_counts(&cluster.settings, Source::Server);
        let of_server =
            of_server.chain(totals(&cluster.settings, Source::Server)).filter(binds).collect_vec();

        let named = policy.named.iter().map(|(credential, it)| (credential.kind(), it));
        let all = named.chain(policy.defaults.iter().map(|(kind, it)| (*kind, it)));
        let written = all.flat_map(|(kind, settings)| {
            let own = settings.limits.iter().map(move |limit| (kind, limit));
            own.chain(settings.overrides.iter().map(|limit| (User, limit)))
        });
        let bounds = (written.map(|(kind, limit)| (Some(kind), Bound::written(limit))))
            .chain(of_queues.values().flatten().map(|bound| (Some(Class), bound.clone())))
            .chain(of_server.iter().map(|bound| (None, bound.clone())));
        let [mut dimensions, mut host_dimensions, mut idle_dimensions] = <[Vec<_>; 3]>::default();
        for (holder, bound) in bounds.filter(|(_, bound)| bound.reach != Reach::EachJob) {
            let own = (holder, bound.per, bound.resource.clone());
            let note = |list: &mut Vec<Dimensions>| {
                if !list.contains(&own) {
                    list.push(own.clone());
                }
            };
            note(&mut dimensions);
            if (bound.reach, bound.measure) == (Reach::Running, Measure::Nodes) {
                note(&mut host_dimensions);
            }
            if bound.reach == Reach::Idle {
                note(&mut idle_dimensions);
            }
        }
        Self {
            configuration: Configuration::of(view),
            idle_dimensions,
            dimensions,
            host_dimensions,
            of_queues,
            of_server,
            tallies: HashMap::default(),
            profiles: Vec::new(),
            by_credentials: HashMap::default(),
        }
    }

    /// That of the last pass if it still holds, and is not mostly of jobs that have gone.
    pub fn of(view: &View) -> Arc<Self> {
        let holds = |it: &Arc<Self>| {
            it.configuration.holds_in(view) && super::is_worth_keeping(it.profiles.len(), view)
        };
        view.memory.directory.clone().filter(holds).unwrap_or_else(|| Arc::new(Self::new(view)))
    }

    pub fn profile(directory: &mut Arc<Self>, credentials: &Credentials) -> Arc<Profile> {
        directory.by_credentials.get(credentials).cloned().unwrap_or_else(|| {
            let directory = Arc::make_mut(directory);
            let profile = Arc::new(directory.work_out(credentials));
            directory.by_credentials.insert(credentials.clone(), profile.clone());
            directory.profiles.push(profile.clone());
            profile
        })
    }

    /// That of all jobs of a credential, once one of them has been seen.
    pub fn tally(&self, credential: &Credential, resource: Option<&GresName>) -> Option<usize> {
        self.tallies.get(&(Some(credential.clone()), None, resource.cloned())).copied()
    }

    fn work_out(&mut self, credentials: &Credentials) -> Profile {
        let layers = self.configuration.policy.credentials.layers(credentials);
        let mut tallies = SmallVec::<[(&Dimensions, usize); 8]>::new();
        for dimensions @ (holder, per, resource) in &self.dimensions {
            let [first, second] = [holder, per].map(|kind| kind.map(|kind| credentials.get(kind)));
            // A job without an account is in no tally of accounts.
            if first != Some(None) && second != Some(None) {
                let next = self.tallies.len();
                let key = (first.flatten(), second.flatten(), resource.clone());
                tallies.push((dimensions, *self.tallies.entry(key).or_insert(next)));
            }
        }
        let (mut starting, mut idle) = (Vec::new(), Vec::new());
        self.each_bound(credentials, layers, |holder, bound| {
            let own = (holder, bound.per, bound.resource.clone());
            let found = tallies.iter().find(|(dimensions, _)| **dimensions == own);
            match (bound.reach, found) {
                _ if bound.hard == Limit::NONE && bound.soft == Limit::NONE => {}
                (Reach::EachJob, _) => starting.insert(0, Rule { bound, tally: 0, holder }),
                (Reach::Running, Some(&(_, tally))) => starting.push(Rule { bound, tally, holder }),
                (Reach::Idle, Some(&(_, tally))) => idle.push(Rule { bound, tally, holder }),
                (_, None) => {}
            }
        });
        let on_hosts = tallies.iter().filter(|(it, _)| self.host_dimensions.contains(it));
        let of_idle = tallies.iter().filter(|(it, _)| self.idle_dimensions.contains(it));
        let terms = self.configuration.policy.credentials.terms(credentials, &Options::default());
        Profile {
            number: self.profiles.len() as u32,
            credentials: credentials.clone(),
            terms: Arc::new(terms),
            closed_qos: self.closed_qos(credentials, layers),
            starting,
            idle,
            idle_tallies: of_idle.map(|(it, at)| (*at, it.2.clone())).collect(),
            counts_hosts: on_hosts.map(|(_, tally)| *tally).collect(),
            tallies: tallies.iter().filter(|(it, _)| it.2.is_none()).map(|(_, at)| *at).collect(),
            gres_tallies: tallies
                .iter()
                .filter_map(|(it, at)| Some((*at, it.2.clone()?)))
                .collect(),
        }
    }

    /// Yields the bounds with their holders, after the overrides and flags of the job's QOS.
    fn each_bound(
        &self,
        credentials: &Credentials,
        layers: [Layers; 5],
        mut each: impl FnMut(Option<CredentialKind>, Bound),
    ) {
        let qos = layers[Qos as usize].own;
        let overrides = |of_one_job: bool| {
            let all = qos.into_iter().flat_map(|qos| qos.overrides.iter().map(Bound::written));
            all.filter(move |bound| (bound.reach == Reach::EachJob) == of_one_job)
        };
        let is_lifted =
            |it: &Bound| qos.is_some_and(|qos| qos.lifted.contains(&(it.reach, it.measure)));

        for holder in credentials.each().map(|credential| credential.kind()) {
            let queue = self.of_queues.get(&credentials.class).filter(|_| holder == Class);
            let mut bounds: SmallVec<[Bound; 8]> = queue.into_iter().flatten().cloned().collect();
            for settings in layers[holder as usize].iter() {
                add_new(&mut bounds, settings.limits.concerning(credentials).map(Bound::written));
            }
            // An override is meant for the job's owner, not for all that shares a queue with them.
            add_new(&mut bounds, overrides(false).filter(|_| holder == User));
            for bound in
                bounds.into_iter().filter(|it| it.reach == Reach::EachJob || !is_lifted(it))
            {
                let replacement = overrides(false).find(|it| it.measures_as(&bound));
                each(
                    Some(holder),
                    replacement.map(|it| Bound { per: bound.per, ..it }).unwrap_or(bound),
                );
            }
        }
        let mut system = overrides(true).collect();
        add_new(
            &mut system,
            self.configuration.policy.credentials.system.limits.iter().map(Bound::written),
        );
        let system = system.into_iter().filter(|bound| !is_lifted(bound));
        system.chain(self.of_server.iter().cloned()).for_each(|bound| each(None, bound));
    }

    fn closed_qos(&self, credentials: &Credentials, layers: [Layers; 5]) -> Option<Wait> {
        let (policy, qos) = (&self.configuration.policy.credentials, &credentials.qos);
        let access = policy.qos_access(layers);
        (!access.permits(qos) && *qos != policy.default_qos(layers)).then(|| Wait::QosClosed {
            qos: qos.clone(),
            permitted: access.permitted().into_iter().flatten().collect(),
            origins: access.origins(),
        })
    }
}

/// Of two bounds that count the same, the first holds.
fn add_new(bounds: &mut SmallVec<[Bound; 8]>, more: impl Iterator<Item = Bound>) {
    for bound in more {
        if !bounds.iter().any(|earlier| earlier.counts_as(&bound)) {
            bounds.push(bound);
        }
    }
}
