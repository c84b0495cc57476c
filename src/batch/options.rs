//! The keys of `-W x=`, and Moab's spellings of them with `-l`.

use itertools::Itertools;

use super::resources::{ResourceList, bad_value};
use crate::model::{
    Bytes, Description, Feature, JobAttribute, JobFlag, Layout, NodeAccess, NodeAllocation,
    NodeSets, Options, Part, SetAttribute, SetSelection,
};
use crate::sched::Inventory;
use crate::syntax::{quantity, request};
use crate::wire::Rejection;

/// The resources that stand for a key, and that key.
const AS_RESOURCES: [(&str, &str); 14] = [
    ("advres", "ADVRES"),
    ("ddisk", "DDISK"),
    ("dmem", "DMEM"),
    ("flags", "FLAGS"),
    ("hostlist", "HOSTLIST"),
    ("jobflags", "FLAGS"),
    ("naccesspolicy", "NACCESSPOLICY"),
    ("nallocpolicy", "NALLOCPOLICY"),
    ("nodeset", "NODESET"),
    ("partition", "PARTITION"),
    ("pref", "PREF"),
    ("qos", "QOS"),
    ("queuejob", "QUEUEJOB"),
    ("tpn", "TPN"),
];

#[derive(Debug, Default)]
pub struct Asked {
    pub options: Options,
    pub access: NodeAccess,
    /// What was accepted but is not in force.
    pub ignored: Vec<String>,
    /// `TPN`.
    pub tasks_per_node: Option<u64>,
    /// `DMEM`.
    memory_per_task: Bytes,
    /// `MFEATURE`.
    first_host_features: Vec<Feature>,
}

impl Asked {
    pub fn read(resources: &ResourceList, description: &Description) -> Result<Self, Rejection> {
        let mut asked = Self::default();
        if description.get(JobAttribute::NodeExclusive).map(quantity::flag) == Some(Ok(true)) {
            asked.access = NodeAccess::SingleJob;
        }
        asked.options.arch = resources.get("arch").map(Into::into);
        asked.options.opsys = resources.get("opsys").or(resources.get("os")).map(Into::into);
        asked.options.disk_per_task = Bytes(resources.number("file").unwrap_or(0));
        for (name, key) in AS_RESOURCES {
            if let Some(value) = resources.get(name) {
                let failed = |why| bad_value(&format!("Resource_List.{name}"), value, why);
                asked.add(key, value).map_err(failed)?;
            }
        }
        let extensions = description.get(JobAttribute::Extensions).unwrap_or_default();
        for (key, value) in request::extensions(extensions) {
            asked.add(key, value).map_err(|why| bad_value(&format!("x={key}"), value, why))?;
        }
        Ok(asked)
    }

    fn add(&mut self, key: &str, value: &str) -> Result<(), String> {
        let options = &mut self.options;
        match (key.to_uppercase().as_str(), value.to_uppercase().as_str()) {
            ("QUEUEJOB", "TRUE") | ("GRES", _) => {}
            ("QUEUEJOB", "FALSE") => options.flags |= JobFlag::NoQueue,
            ("QOS", _) => options.qos = Some(value.into()),
            ("ADVRES", _) => self.confine_to_reservation(value),
            ("FLAGS", _) => value.split(',').for_each(|flag| self.add_flag(flag)),
            ("NACCESSPOLICY", _) => match keyword(value, &NodeAccess::KEYWORDS) {
                Ok(access) => self.access = self.access.max(access),
                Err(_) => self.ignored.push(format!("{key}:{value}")),
            },
            ("NALLOCPOLICY", _) => match keyword(value, &NodeAllocation::KEYWORDS) {
                Ok(policy) => options.allocation = Some(policy),
                Err(_) => self.ignored.push(format!("{key}:{value}")),
            },
            ("PARTITION", "ALL") => options.partitions.clear(),
            ("PARTITION", _) => options.partitions = names(value)?,
            ("HOSTLIST", _) => options.hosts = names(value)?,
            ("NODESET", _) => options.node_sets = Some(node_sets(value)?),
            ("DMEM", _) => self.memory_per_task = megabytes(value)?,
            ("DDISK", _) => options.disk_per_task = size(value)?,
            ("TPN", _) => {
                let count = quantity::count(value).map_err(|what| format!("expected {what}"))?;
                self.tasks_per_node = Some(count);
            }
            // `PREF(FEATURE:a)` has been split at its colon.
            ("PREF" | "PREF(FEATURE", _) => {
                let words = value.split(['(', ')', ':', ',', '=']).map(str::trim);
                let features =
                    words.filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("FEATURE"));
                options.preferred = features.map(Into::into).collect();
            }
            ("MFEATURE", _) => self.first_host_features = names(value)?,
            ("MMEM", _) => options.first_host_megabytes = Some(compared(value)?),
            _ => self.ignored.push(format!("{key}:{value}")),
        }
        Ok(())
    }

    fn confine_to_reservation(&mut self, name: &str) {
        self.options.flags |= JobFlag::AdvRes;
        self.options.reservation = (!name.is_empty()).then(|| name.into());
    }

    /// Flags that give a job rights come only from maui.cfg.
    fn add_flag(&mut self, text: &str) {
        use JobFlag::{AdvRes, DedicatedNode, NoQueue, Preemptee, Restartable, Span};
        let (name, rest) = text.split_once(':').unwrap_or((text, ""));
        match name.parse() {
            Ok(AdvRes) => return self.confine_to_reservation(rest),
            Ok(DedicatedNode) => self.access = self.access.max(NodeAccess::SingleJob),
            Ok(flag @ (NoQueue | Preemptee | Restartable | Span)) => self.options.flags |= flag,
            _ => self.ignored.push(format!("FLAGS:{name}")),
        }
        rest.split(':').filter(|more| !more.is_empty()).for_each(|more| self.add_flag(more));
    }

    /// Applies the options that change the tasks themselves.
    pub fn shape(
        &mut self,
        mut parts: Vec<Part>,
        resources: &ResourceList,
        inventory: &Inventory,
    ) -> Vec<Part> {
        let tasks = parts.iter().map(|part| part.layout.tasks()).fold(0, u64::saturating_add);
        let swap = |name| resources.number(name).unwrap_or(0);
        self.options.swap_per_task = Bytes(swap("pvmem").max(swap("vmem") / tasks.max(1)));
        for part in &mut parts {
            part.memory_per_task = part.memory_per_task.max(self.memory_per_task);
        }
        // A list with one entry for each task says where each goes.
        if let [only @ Part { layout: Layout::Packed { .. }, .. }] = parts.as_slice()
            && self.options.hosts.len() as u64 == tasks
        {
            let known =
                |name| inventory.find(&name).map_or(name, |it| inventory.host(it).name.clone());
            let hosts =
                std::mem::take(&mut self.options.hosts).into_iter().map(known).collect_vec();
            let counts = hosts.iter().counts();
            let named =
                |host| Layout::Named { tasks: counts[host] as u64, host: Clone::clone(host) };
            parts = hosts
                .iter()
                .unique()
                .map(|it| Part { layout: named(it), ..only.clone() })
                .collect();
        }
        let picky =
            !self.first_host_features.is_empty() || self.options.first_host_megabytes.is_some();
        if let Some(first) = parts.first_mut().filter(|_| picky) {
            let rest = split_off_all_but_first_host(first);
            first.features.append(&mut self.first_host_features);
            parts.splice(1..1, rest);
        }
        parts
    }
}

fn split_off_all_but_first_host(part: &mut Part) -> Option<Part> {
    let (first, rest) = match part.layout {
        Layout::Packed { tasks: tasks @ 2.. } => {
            (Layout::Packed { tasks: 1 }, Layout::Packed { tasks: tasks - 1 })
        }
        Layout::Spread { hosts: hosts @ 2.., tasks_each } => (
            Layout::Spread { hosts: 1, tasks_each },
            Layout::Spread { hosts: hosts - 1, tasks_each },
        ),
        _ => return None,
    };
    part.layout = first;
    Some(Part { layout: rest, ..part.clone() })
}

fn keyword<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    let expected =
        || format!("{word:?} is not one of {}", choices.iter().map(|it| it.0).join(", "));
    found.map(|(_, meaning)| *meaning).ok_or_else(expected)
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([':', ',', '+', ' ']).filter(|word| !word.is_empty())
}

fn names<'a, T: From<&'a str>>(list: &'a str) -> Result<Vec<T>, String> {
    let names = words(list).map(T::from).collect_vec();
    if names.is_empty() { Err("expected names, as in a:b".into()) } else { Ok(names) }
}

fn node_sets(text: &str) -> Result<NodeSets, String> {
    let mut words = words(text);
    let selection = keyword(words.next().unwrap_or_default(), &SetSelection::KEYWORDS)?;
    let attribute = words.next().map(|it| keyword(it, &SetAttribute::KEYWORDS)).transpose()?;
    Ok(NodeSets { selection: Some(selection), attribute, values: words.map(Into::into).collect() })
}

fn size(text: &str) -> Result<Bytes, String> {
    quantity::size(text).map_err(|what| format!("expected {what}"))
}

/// A size whose unit, if left out, is the megabyte.
fn megabytes(text: &str) -> Result<Bytes, String> {
    text.parse().map(Bytes::from_mb).or_else(|_| size(text))
}

/// `>=4096` and the like, as the least and the most megabytes. A bare size is the least.
fn compared(text: &str) -> Result<(u64, u64), String> {
    let size = text.trim_start_matches(['<', '>', '=']);
    let bound = megabytes(size)?.mb();
    match text.strip_suffix(size).unwrap_or_default() {
        "" | ">=" => Ok((bound, u64::MAX)),
        ">" => Ok((bound + 1, u64::MAX)),
        "=" | "==" => Ok((bound, bound)),
        "<=" => Ok((0, bound)),
        "<" => Ok((0, bound.saturating_sub(1))),
        _ => Err("expected a comparison and megabytes, as in >=4096".into()),
    }
}
