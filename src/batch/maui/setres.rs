//! Making an administrative reservation.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::claim::Resources;
use super::{Instruction, check_partition};
use crate::batch::access::refused;
use crate::batch::{Batch, Caller};
use crate::model::{
    AclTest, Administrative, Credential, CredentialKind, Feature, GresName, HostName, Interval,
    PartitionName, ReservationFlag, ReservationName, ReservationRules, Timestamp,
};
use crate::policy::{AdminLevel, HostPattern, WhoReserves, reserving};
use crate::sched::{HostIndex, Pass, Resource, View};
use crate::syntax::values::{self, Word};
use crate::syntax::{Diagnostic, date};
use crate::wire::{Code, Rejection};

/// The words of the command. They are read by the server's clock and time zone.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SetReservation {
    /// Host expressions, or `TASKS==n`.
    pub expression: String,
    pub name: Option<String>,
    pub start: Option<String>,
    pub end: Option<String>,
    pub duration: Option<String>,
    pub access_lists: Vec<(CredentialKind, String)>,
    pub job_attributes: Option<String>,
    pub features: Option<String>,
    pub partition: Option<String>,
    pub resources: Option<String>,
    pub most_tasks: Option<u64>,
    pub node_set: Option<String>,
    pub charge: Option<String>,
    pub flags: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Created {
    pub name: ReservationName,
    #[serde(flatten)]
    pub interval: Interval,
    pub nodes: Vec<ReservedNode>,
    pub cores: u64,
    pub whole_nodes: bool,
    pub tasks: u64,
    pub floating: BTreeMap<GresName, u64>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReservedNode {
    pub name: HostName,
    pub tasks: u64,
}

impl Instruction for Box<SetReservation> {
    type Answer = Created;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Created, Rejection> {
        let view = batch.view();
        let is_admin = caller.is_admin(AdminLevel::Admin2, view);
        if !is_admin && view.policy.who_reserves != WhoReserves::Anybody {
            return Err(refused(&format!(
                "user {} is not authorized create reservation; this takes ADMIN2 or \
                 RESCTLPOLICY ANY in maui.cfg",
                caller.user
            )));
        }
        if !is_admin && self.charge.is_some() {
            return Err(refused("only ADMIN2 may name with -A who answers for a reservation"));
        }
        let partition = check_partition(self.partition.as_deref(), view)?;

        let mut warnings = Vec::new();
        let wish = self.read(view, now, &mut warnings).map_err(|it| bad(in_words(&it)))?;
        let (tasks, hostless_tasks) = match view.inventory.needs_no_node(&wish.rules.task) {
            true => (Tasks::new(), wish.hostless_tasks(&mut warnings)),
            false => (wish.find_tasks(view, partition, now)?, 0),
        };
        let in_all = tasks.iter().map(|(_, tasks)| tasks).sum::<u64>() + hostless_tasks;
        wish.check_pool(in_all, view, now)?;
        let floating = view.inventory.floating_in(&wish.rules.task, in_all);
        let taken = view.cluster.reservations.administrative.iter();
        let last = taken.filter(|it| it.base == wish.base).map(|it| it.serial).max();
        let cores = |(host, tasks): &(HostIndex, u64)| {
            let task = view.inventory.named(&view.inventory.task_on(&wish.rules.task, *host));
            task.iter().find(|(it, _)| *it == Resource::Cores).map_or(0, |(_, cores)| cores * tasks)
        };
        let cores = tasks.iter().map(cores).sum();
        let reservation = Administrative {
            base: wish.base,
            serial: last.map_or(0, |last| last + 1),
            user: caller.user.clone(),
            created: now,
            interval: wish.interval,
            rules: Arc::new(wish.rules),
            expression: self.expression,
            tasks: (tasks.into_iter())
                .map(|(host, tasks)| (view.inventory.host(host).name.clone(), tasks))
                .collect(),
            hostless_tasks,
        };
        let nodes = reservation.tasks.iter().cloned();
        let created = Created {
            name: reservation.name(),
            interval: reservation.interval,
            nodes: nodes.map(|(name, tasks)| ReservedNode { name, tasks }).collect(),
            cores,
            whole_nodes: reservation.rules.task.cores.is_none(),
            tasks: in_all,
            floating: Resources::of(&floating, &view.inventory).gres,
            warnings: warnings.iter().map(in_words).collect(),
        };
        batch.reserve(reservation);
        Ok(created)
    }
}

fn bad(detail: impl std::fmt::Display) -> Rejection {
    Code::BAD_VALUE.because(detail)
}

/// `-s: ...`: a problem with the option that it is about.
pub(super) fn in_words(problem: &Diagnostic) -> String {
    let words = [&problem.message].into_iter().chain(&problem.help).join("; ");
    format!("{}: {words}", problem.span.source.name)
}

/// `-f a:b` wants all of the features, and `-f a|b` one of them.
#[derive(Default)]
pub(super) struct Features {
    names: Vec<Feature>,
    any: bool,
}

impl Features {
    pub(super) fn read(text: Option<&str>) -> Result<Self, Diagnostic> {
        let Some(text) = text else { return Ok(Self::default()) };
        let items = Word::given("-f", text).items(&[':', ',', '|', '[', ']'], "a feature")?;
        let names = items.iter().map(|item| values::name(item, "a feature")).try_collect()?;
        Ok(Self { names, any: text.contains('|') })
    }

    pub(super) fn are_among(&self, features: &[Feature]) -> bool {
        let has = |name| features.contains(name);
        if self.any { self.names.iter().any(has) } else { self.names.iter().all(has) }
    }
}

enum Extent {
    /// One task on each.
    Hosts(Vec<(Word, HostPattern)>),
    Tasks(u64),
}

/// The command, read.
struct Wish {
    base: ReservationName,
    interval: Interval,
    rules: ReservationRules,
    extent: Extent,
    features: Features,
    /// The nodes all come from one of these, the first that serves.
    sets: Vec<Features>,
    most_tasks: Option<u64>,
}

impl SetReservation {
    fn read(
        &self,
        view: &View,
        now: Timestamp,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Wish, Diagnostic> {
        let rules = self.rules(view, warnings)?;
        let first_admitted = rules.acl.0.first().and_then(|entry| match &entry.test {
            AclTest::User(name) => Some(name.as_str()),
            AclTest::Group(name) => Some(name.as_str()),
            AclTest::Account(name) => Some(name.as_str()),
            AclTest::Class(name) => Some(name.as_str()),
            AclTest::Qos(name) => Some(name.as_str()),
            _ => None,
        });
        let base = self.name.as_deref().or(first_admitted).unwrap_or("SYSTEM");
        let sets = self.node_set.as_deref().map(node_sets).transpose()?;
        Ok(Wish {
            base: values::name(&Word::given("-n", base), "a reservation's name")?,
            interval: self.interval(view, now, warnings)?,
            rules,
            extent: self.extent(warnings)?,
            features: Features::read(self.features.as_deref())?,
            sets: sets.unwrap_or_else(|| vec![Features::default()]),
            most_tasks: self.most_tasks.filter(|most| *most > 0),
        })
    }

    fn extent(&self, warnings: &mut Vec<Diagnostic>) -> Result<Extent, Diagnostic> {
        let word = Word::given("the expression", &self.expression);
        let Some(rest) = word.text.strip_prefix("TASKS") else {
            return Ok(Extent::Hosts(reserving::hosts(&word, warnings)?));
        };
        let count = ["==", ">=", "="].iter().find_map(|sign| rest.strip_prefix(sign));
        let help = "write TASKS==n or, in quotes, 'TASKS>=n'";
        let count = count.ok_or_else(|| word.is_not("a number of tasks").help(help))?;
        Ok(Extent::Tasks(values::integer(&word.part(count), 1..=u32::MAX.into(), warnings)?))
    }

    /// A start in the past is now.
    fn interval(
        &self,
        view: &View,
        now: Timestamp,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Interval, Diagnostic> {
        let zone = &view.zone;
        let from = Word::given("-s", self.start.as_deref().unwrap_or("NOW"));
        let start = date::moment(&from, zone, now, warnings)?;
        let (until, end) = if let Some(text) = &self.duration {
            let word = Word::given("-d", text);
            let length = values::duration(&word.part(word.text.trim_start_matches('+')), warnings)?;
            (word, date::after(start, length))
        } else {
            let word = Word::given("-e", self.end.as_deref().unwrap_or("OFF"));
            let end = date::moment(&word, zone, now, warnings)?;
            (word, end)
        };
        let dated = |moment| zone.local(moment).format("%a %b %e %H:%M:%S %Y");
        if start == Timestamp::NEVER {
            return Err(from.is_not("a start").help("a reservation must start some time"));
        }
        if end <= start.max(now) {
            let message = format!(
                "invalid timeframe: it would start on {} and end on {}",
                dated(start.max(now)),
                dated(end)
            );
            return Err(until.span.error(message).help("a date without a year is in this year"));
        }
        if start < now {
            let message = format!("{} has passed, so the reservation starts now", dated(start));
            warnings.push(from.span.warning(message));
        }
        Ok(Interval { start: start.max(now), end })
    }

    fn rules(
        &self,
        view: &View,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<ReservationRules, Diagnostic> {
        let mut rules = ReservationRules::default();
        for (kind, list) in &self.access_lists {
            let word = Word::given(&format!("the {kind} list"), list);
            rules.acl.0.extend(reserving::names(&word, *kind, warnings)?);
        }
        if let Some(list) = &self.job_attributes {
            rules.acl.0.extend(reserving::job_attributes(&Word::given("-j", list))?);
        }
        if let Some(list) = &self.flags {
            let word = Word::given("-x", list);
            rules.flags = reserving::flags(&word, warnings)?;
            if rules.flags.contains(ReservationFlag::SpaceFlex) {
                let warning = word.span.warning("only standing reservations move with SPACEFLEX");
                warnings.push(warning.help("this one keeps the nodes that it gets"));
            }
        }
        if let Some(list) = &self.resources {
            let word = Word::given("-r", list);
            rules.task = reserving::task(&word, warnings)?;
            if rules.task.is_empty() {
                return Err(word.span.error("it reserves nothing").help("give PROCS, MEM or GRES"));
            }
            let known = view.inventory.gres_names();
            if let Some(name) = rules.task.gres.keys().find(|name| !known.contains(name)) {
                let error = word.span.error(format!("no node has the resource {name}"));
                return Err(error.help("no floating pool has it either; lanai check lists them"));
            }
        }
        if let Some(list) = &self.charge {
            let items = Word::given("-A", list).items(&[',', ':'], "account[,group[,user]]")?;
            let names: Vec<&str> =
                items.iter().map(|it| values::name(it, "a name")).try_collect()?;
            rules.charge_account = names.first().copied().map(Into::into);
            let owners = [CredentialKind::Group, CredentialKind::User].into_iter().zip(&names[1..]);
            rules.owner = owners.map(|(kind, name)| Credential::new(kind, name)).next_back();
        }
        Ok(rules)
    }
}

/// `ONEOF:FEATURE:a,b`.
fn node_sets(text: &str) -> Result<Vec<Features>, Diagnostic> {
    let word = Word::given("-N", text);
    let items = word.split(&[':', ',']);
    let [selection, attribute, names @ ..] = &items[..] else {
        return Err(word
            .is_not("a node set")
            .help("write, for example, ONEOF:FEATURE:rack1,rack2"));
    };
    let any = values::keyword(selection, &[("ONEOF", false), ("FIRSTOF", false), ("ANYOF", true)])?;
    values::keyword(attribute, &[("FEATURE", ())])?;
    let names: Vec<Feature> = names.iter().map(|it| values::name(it, "a feature")).try_collect()?;
    match names.is_empty() {
        true => Err(word.span.error("it lists no feature").help("write them after `FEATURE:`")),
        false if any => Ok(vec![Features { names, any }]),
        false => Ok(names.into_iter().map(|name| Features { names: vec![name], any }).collect()),
    }
}

type Tasks = Vec<(HostIndex, u64)>;

impl Wish {
    /// For floating resources alone. Any expression but `TASKS` stands for one task.
    fn hostless_tasks(&self, warnings: &mut Vec<Diagnostic>) -> u64 {
        match &self.extent {
            Extent::Tasks(count) => self.most_tasks.unwrap_or(*count).min(*count),
            Extent::Hosts(patterns) => {
                let named = patterns.iter().find(|(word, _)| !word.is("GLOBAL") && !word.is("ALL"));
                warnings.extend(named.map(|(word, _)| {
                    let warning = word.span.warning("floating resources lie on no node");
                    warning.help("write GLOBAL, or add PROCS to -r")
                }));
                1
            }
        }
    }

    /// As with nodes, `TASKS` takes only what is free, and an expression whatever is there.
    fn check_pool(&self, tasks: u64, view: &View, now: Timestamp) -> Result<(), Rejection> {
        let mut floating =
            self.rules.task.gres.iter().filter(|(name, _)| view.inventory.is_floating(name));
        let is_choosy = matches!(self.extent, Extent::Tasks(_))
            && !self.rules.flags.contains(ReservationFlag::Force);
        floating.try_for_each(|(name, each)| {
            let (wanted, size) = (each.saturating_mul(tasks), view.inventory.pool_size(name));
            let free = || Pass::survey(view, now).unclaimed_floating(name, self.interval);
            match is_choosy.then(free) {
                _ if wanted > size => Err(bad(format!(
                    "its tasks take {wanted} {name} in all, and the floating pool has {size}"
                ))),
                Some(free) if wanted > free => Err(bad(format!(
                    "cannot select requested tasks: only {free} of {wanted} {name} are free for \
                     all of that time; -x FORCE takes those in use too"
                ))),
                _ => Ok(()),
            }
        })
    }

    fn find_tasks(
        &self,
        view: &View,
        partition: Option<&PartitionName>,
        now: Timestamp,
    ) -> Result<Tasks, Rejection> {
        let sets = self.sets.iter().map(|set| {
            let hosts = view.inventory.hosts().filter(|(index, host)| {
                view.host_is_in(*index, partition)
                    && self.features.are_among(&host.features)
                    && set.are_among(&host.features)
                    && view.inventory.tasks_within(&self.rules.task, *index) > 0
            });
            hosts.map(|(index, _)| index).collect_vec()
        });
        match &self.extent {
            Extent::Hosts(patterns) => self.on_hosts(patterns, sets, view),
            Extent::Tasks(count) => self.on_free_resources(*count, sets, view, now),
        }
    }

    fn on_hosts(
        &self,
        patterns: &[(Word, HostPattern)],
        sets: impl Iterator<Item = Vec<HostIndex>>,
        view: &View,
    ) -> Result<Tasks, Rejection> {
        let misses = |it: &HostPattern| !view.inventory.hosts().any(|(_, on)| it.matches(&on.name));
        if let Some((word, _)) = patterns.iter().find(|(_, pattern)| misses(pattern)) {
            return Err(Code::UNKNOWN_NODE.because(format!(
                "no matches found for node expression; cannot determine nodelist for '{}'",
                word.text
            )));
        }
        let is_named = |host: &HostIndex| {
            patterns.iter().any(|(_, pattern)| pattern.matches(&view.inventory.host(*host).name))
        };
        let most = self.most_tasks.and_then(|most| most.try_into().ok()).unwrap_or(usize::MAX);
        let one_each = |hosts: Vec<HostIndex>| {
            hosts.into_iter().filter(is_named).take(most).map(|host| (host, 1)).collect_vec()
        };
        sets.map(one_each).find(|tasks| !tasks.is_empty()).ok_or_else(|| {
            bad("no node of the expression has the partition, features and resources asked for")
        })
    }

    fn on_free_resources(
        &self,
        count: u64,
        sets: impl Iterator<Item = Vec<HostIndex>>,
        view: &View,
        now: Timestamp,
    ) -> Result<Tasks, Rejection> {
        let count = count.min(self.most_tasks.unwrap_or(count));
        let pass = Pass::run(view, now);
        let forced = self.rules.flags.contains(ReservationFlag::Force);
        let free = |host: HostIndex| pass.unclaimed_tasks(host, &self.rules.task, self.interval);
        let room = |host| {
            if forced { view.inventory.tasks_within(&self.rules.task, host) } else { free(host) }
        };
        let mut most = 0;
        for mut hosts in sets {
            hosts.retain(|host| view.cluster.nodes[host.0].is_usable());
            hosts.sort_by_cached_key(|host| Reverse((free(*host) > 0, *host)));
            view.inventory.gather(&mut hosts, count, free);
            let (mut tasks, mut wanted) = (Tasks::new(), count);
            for host in hosts {
                let here = room(host).min(wanted);
                tasks.extend((here > 0).then_some((host, here)));
                wanted -= here;
            }
            if wanted == 0 {
                tasks.sort();
                return Ok(tasks);
            }
            most = most.max(count - wanted);
        }
        Err(bad(format!(
            "cannot select requested tasks: only {most} of {count} are free for all of that time; \
             a task is a whole node unless -r says otherwise, and -x FORCE takes busy nodes too"
        )))
    }
}
