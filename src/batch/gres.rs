//! A job's generic resources: every spelling read, spellings reconciled, and the scope chosen.

mod salvage;
mod types;

use itertools::Itertools;

use super::resolve::Scrutiny;
use super::resources::{ResourceList, bad_resource, bad_value};
use crate::model::{
    GpuType, GresName, GresNeed, Layout, Part, Queue, Request, Scope, ScopeSource, SpareGpus,
};
use crate::policy::Terms;
use crate::sched::{Resource, Shortage, View, could_ever_run};
use crate::syntax::request::{self, GresWord, is_gpu_mode};
use crate::wire::{Code, Rejection};

/// The names in `Resource_List` that ask for generic resources.
pub const SPELLINGS: [&str; 4] = ["gres", "gpus", "ngpus", "software"];

/// One mention of a resource.
#[derive(Clone, Debug)]
pub struct Ask {
    pub name: GresName,
    pub count: u64,
    scope: Option<(Scope, ScopeSource)>,
    is_counted: bool,
    /// It stands right behind `gpu`, so it may be a type.
    follows_gpu: bool,
    /// The types that were folded into it.
    pub kinds: Vec<GpuType>,
    /// The option it stands in, for messages.
    spelling: String,
}

#[derive(Debug, Default)]
pub struct Asks {
    pub list: Vec<Ask>,
    /// Words that were understood but are not in force.
    pub ignored: Vec<String>,
    /// The words for GPU modes.
    pub modes: Vec<String>,
}

impl Asks {
    pub fn read(resources: &ResourceList, extensions: Option<&str>) -> Result<Self, Rejection> {
        let mut asks = Self::default();
        for name in SPELLINGS {
            if let Some(value) = resources.get(name) {
                asks.add_resource(name, value)?;
            }
        }
        let items = request::extensions(extensions.unwrap_or_default());
        for (key, value) in items.filter(|(key, _)| key.eq_ignore_ascii_case("GRES")) {
            let spelling = format!("{key}:{value}");
            let words = request::gres(value).map_err(|reason| bad_value("x", &spelling, reason))?;
            asks.add(words, None, &format!("x={spelling}"));
        }
        Ok(asks)
    }

    fn add_resource(&mut self, name: &str, value: &str) -> Result<(), Rejection> {
        let counted = format!("gpu@{}", request::unquote(value));
        let words = match name {
            "gpus" | "ngpus" => request::gres(&counted)
                .map_err(|_| format!("expected a count, as in {name}=2 or {name}=2/node")),
            _ => request::gres(value),
        };
        let words = words.map_err(|reason| bad_resource(name, value, reason))?;
        let scope = (name == "software").then_some((Scope::Job, ScopeSource::Floating));
        self.add(words, scope, &format!("{name}={value}"));
        Ok(())
    }

    fn add(&mut self, words: Vec<GresWord>, default: Option<(Scope, ScopeSource)>, spelling: &str) {
        let (mut words, mut follows_gpu) = (words.into_iter().peekable(), false);
        while let Some(GresWord { name, mut count, mut scope }) = words.next() {
            let name = GresName::from(name);
            let is_about_gpus = name.is_gpu() || follows_gpu;
            while let Some(mode) = words.next_if(|next| is_about_gpus && is_gpu_mode(next.name)) {
                (count, scope) = (count.or(mode.count), scope.or(mode.scope));
                self.modes.push(mode.name.into());
            }
            let scope = scope.map(|scope| (scope, ScopeSource::Written)).or(default);
            self.list.push(Ask {
                name,
                count: count.unwrap_or(1),
                scope,
                is_counted: count.is_some(),
                follows_gpu,
                kinds: Vec::new(),
                spelling: spelling.into(),
            });
            follows_gpu = is_about_gpus;
        }
    }

    /// Drops the names under `GRESCFG[name] IGNORE=TRUE`.
    pub fn drop_ignored(&mut self, view: &View) {
        let dropped = self.list.extract_if(.., |ask| is_ignored(&ask.name, view));
        self.ignored.extend(dropped.map(|ask| format!("resource {}", ask.name)));
    }

    pub fn mention(&self, name: &GresName) -> bool {
        self.list.iter().any(|ask| ask.name == *name)
    }

    /// Whether the job said exactly which GPUs it wants, or that it wants none.
    pub fn fix_gpus(&self) -> bool {
        self.list.iter().any(|ask| ask.name.is_gpu() && (ask.scope.is_some() || ask.count == 0))
    }
}

pub fn is_ignored(name: &GresName, view: &View) -> bool {
    view.policy.gres.get(name).is_some_and(|rule| rule.ignore)
}

impl Ask {
    /// Its option, and the scope where the site chose it: the user may not know of that.
    fn shown(&self, view: &View) -> String {
        match (self.scope, view.policy.gres.get(&self.name).and_then(|it| it.scope.as_ref())) {
            (None, Some((scope, line))) => format!("{} (per {scope}, by {line})", self.spelling),
            _ => self.spelling.clone(),
        }
    }

    /// What it may mean. AUTO leaves two meanings, the more modest first.
    fn meanings(&self, view: &View) -> Vec<GresNeed> {
        let configured = view.policy.gres.get(&self.name).and_then(|rule| rule.scope.as_ref());
        let scopes = match (self.scope, configured) {
            (Some(given), _) => vec![given],
            (None, Some((scope, _))) => vec![(*scope, ScopeSource::Configured)],
            _ if view.inventory.is_floating(&self.name) => {
                vec![(Scope::Job, ScopeSource::Floating)]
            }
            _ => vec![(Scope::Node, ScopeSource::Auto), (Scope::Task, ScopeSource::Auto)],
        };
        let need = |(scope, scope_from)| GresNeed {
            name: self.name.clone(),
            count: self.count,
            scope,
            scope_from,
        };
        scopes.into_iter().map(need).collect()
    }
}

/// What `need` comes to on each host of `part`, where the request alone tells.
fn on_each_host(need: &GresNeed, part: &Part, request: &Request) -> Option<u64> {
    let hosts_of = |part: &Part| match part.layout {
        Layout::Packed { tasks: 1 } => Some(1),
        _ => part.layout.hosts(),
    };
    match need.scope {
        _ if need.count == 0 => Some(0),
        Scope::Node => Some(need.count),
        Scope::Task => hosts_of(part).and(need.count.checked_mul(part.layout.tasks_per_host())),
        Scope::Job => {
            let hosts: u64 = request.parts.iter().map(hosts_of).sum::<Option<_>>()?;
            need.count.is_multiple_of(hosts).then_some(need.count / hosts)
        }
    }
}

fn agree(a: &GresNeed, b: &GresNeed, request: &Request) -> bool {
    let total = |need: &GresNeed| match need.scope {
        Scope::Task => need.count.checked_mul(request.tasks()),
        Scope::Job => Some(need.count),
        Scope::Node => None,
    };
    let same = |a: Option<u64>, b| a.is_some() && a == b;
    let on_part = |part| same(on_each_host(a, part, request), on_each_host(b, part, request));
    (a.scope, a.count) == (b.scope, b.count)
        || same(total(a), total(b))
        || request.parts.iter().all(on_part)
}

fn disagreement(name: &GresName, first: &str, second: &str) -> Rejection {
    Code::BAD_VALUE.because(match first == second {
        true => format!("{first} gives two different numbers of {name}; keep one of them"),
        false => {
            format!("{first} and {second} ask for different numbers of {name}; keep one of them")
        }
    })
}

/// Adds the job's asks to `request`, whose parts are complete, and checks that it could ever run.
pub fn settle(
    mut request: Request,
    asks: &Asks,
    queue: &Queue,
    terms: &Terms,
    view: &View,
    scrutiny: Scrutiny,
) -> Result<Request, Rejection> {
    let by_part = request.spare_gpus == SpareGpus::Leave;
    let mut open = Vec::new();
    for first in asks.list.iter().unique_by(|ask| &ask.name) {
        let mut meanings = first.meanings(view);
        for other in asks.list.iter().filter(|ask| ask.name == first.name).skip(1) {
            let pairs = meanings.iter().cartesian_product(other.meanings(view));
            let shared = pairs.filter(|(a, b)| agree(a, b, &request));
            let exacter =
                |(a, b): (&GresNeed, _)| if other.scope.is_some() { b } else { a.clone() };
            meanings = shared.map(exacter).dedup().collect();
            if meanings.is_empty() {
                return Err(disagreement(&first.name, &first.shown(view), &other.shown(view)));
            }
        }
        if first.name.is_gpu() && by_part {
            let as_parts = |need: &GresNeed| {
                request
                    .parts
                    .iter()
                    .all(|p| on_each_host(need, p, &request) == Some(p.gpus_per_host))
            };
            if !meanings.iter().any(as_parts) {
                let counts = request.parts.iter().map(|part| part.gpus_per_host).unique();
                let parts = counts.map(|count| format!(":gpus={count}")).join("+");
                return Err(disagreement(&first.name, &parts, &first.shown(view)));
            }
        } else if first.count > 0 {
            let mut meanings = meanings.into_iter();
            request.gres.extend(meanings.next());
            open.extend(meanings.next().map(|larger| (request.gres.len() - 1, larger)));
        }
    }
    if asks.fix_gpus() {
        request.spare_gpus = SpareGpus::Leave;
    }

    let fits = |request: &Request| could_ever_run(request, queue, terms, &view.inventory);
    if scrutiny == Scrutiny::Admission {
        fits(&request).map_err(|shortage| refusal(&shortage, &request, queue, terms, view))?;
    }
    for (position, larger) in open {
        let modest = std::mem::replace(&mut request.gres[position], larger);
        if fits(&request).is_err() {
            request.gres[position] = modest;
        }
    }
    Ok(request)
}

/// The shortage with the arithmetic that led to it, and a request that would do.
fn refusal(
    shortage: &Shortage,
    request: &Request,
    queue: &Queue,
    terms: &Terms,
    view: &View,
) -> Rejection {
    let typed = |name: &GresName| match request.options.gpu_type.as_ref().filter(|_| name.is_gpu())
    {
        Some(kind) => Resource::Gres(format!("{name}:{kind}").as_str().into()),
        None => Resource::Gres(name.clone()),
    };
    let short = |need: &&GresNeed| match shortage {
        Shortage::Hosts { each, .. } | Shortage::Tasks { each, .. } => {
            each.iter().any(|(resource, _)| *resource == typed(&need.name))
        }
        _ => shortage.resource() == Some(&typed(&need.name)),
    };
    let need = request.gres.iter().find(short);
    let per_task = need.filter(|need| need.scope == Scope::Task && request.tasks() > 1);
    let arithmetic = per_task.map(|need| {
        let most = request.parts.iter().map(|part| part.layout.tasks_per_host()).max().unwrap_or(1);
        let tasks =
            if matches!(shortage, Shortage::OnOneNode { .. }) { most } else { request.tasks() };
        let rule = view.policy.gres.get(&need.name).and_then(|rule| rule.scope.as_ref());
        let source = match (need.scope_from, rule) {
            (ScopeSource::Configured, Some((_, line))) => format!(" (SCOPE=TASK at {line})"),
            _ => String::new(),
        };
        let noun = if tasks == 1 { "task" } else { "tasks" };
        format!("with {tasks} {noun} x {} {} per task{source}, ", need.count, need.name)
    });
    let fix = need.and_then(|need| smaller_ask(need, shortage, request, queue, terms, view));
    let inner = if let Shortage::InGroup { shortage, .. } = shortage { shortage } else { shortage };
    let fix = match (fix, inner) {
        (Some(GresNeed { name, count, scope, .. }), _) => {
            format!("; write {}@{count}/{scope}", typed(&name))
        }
        (None, Shortage::OnOneNode { resource, most: most @ 1.., .. }) => {
            format!("; ask for at most {} on a node", resource.quantity(*most))
        }
        (
            None,
            Shortage::Hosts { found: found @ 1.., .. } | Shortage::Tasks { found: found @ 1.., .. },
        ) => {
            format!("; ask for at most {found}")
        }
        _ => String::new(),
    };
    let arithmetic = arithmetic.unwrap_or_default();
    let among = counted_nodes(shortage, request, queue);
    let shortage = shortage.for_ever();
    Code::EXCEEDS_LIMITS.because(format!("{arithmetic}the job {shortage}{among}{fix}"))
}

/// What narrows the nodes behind a shortage's numbers, since pbsnodes may show larger ones.
fn counted_nodes(shortage: &Shortage, request: &Request, queue: &Queue) -> String {
    use Shortage::{Hosts, InAll, OnOneNode, Tasks};
    let parts = || request.parts.iter();
    let features = parts().flat_map(|part| &part.features).unique().join(", ");
    let limits = [
        parts().any(|it| matches!(it.layout, Layout::Named { .. })).then(|| "that it names".into()),
        (!queue.hosts().is_empty()).then(|| format!("of queue {}", queue.name)),
        (!features.is_empty()).then(|| format!("with feature {features}")),
        parts().any(|it| it.host_cores.is_some()).then(|| "with exactly ppn cores".into()),
    ];
    let limits = limits.into_iter().flatten().join(" ");
    match shortage {
        OnOneNode { .. } | Hosts { .. } | Tasks { .. } | InAll { .. } if !limits.is_empty() => {
            format!(" (counting nodes {limits})")
        }
        _ => String::new(),
    }
}

fn smaller_ask(
    need: &GresNeed,
    shortage: &Shortage,
    request: &Request,
    queue: &Queue,
    terms: &Terms,
    view: &View,
) -> Option<GresNeed> {
    let (count, scope) = match *shortage {
        Shortage::OnOneNode { most, .. } => (most, Scope::Node),
        Shortage::InAll { found, .. } | Shortage::Floating { found, .. } => (found, Scope::Job),
        _ => (need.count, Scope::Node),
    };
    let smaller = GresNeed { count, scope, ..need.clone() };
    let gres = request.gres.iter().map(|it| if it == need { &smaller } else { it }).cloned();
    let trial = Request { gres: gres.collect(), ..request.clone() };
    (count > 0 && could_ever_run(&trial, queue, terms, &view.inventory).is_ok()).then_some(smaller)
}
