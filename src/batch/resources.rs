//! Torque's resources: their names, the types of their values, and which of them are in force.

use smol_str::SmolStr;

use crate::model::{Bytes, Key, Seconds, Settings};
use crate::syntax::{closest, quantity};
use crate::wire::{Attribute, Code, Rejection};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Duration,
    Size,
    Count,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// It shapes the request, or is checked against a queue's limits.
    Server,
    /// The server and the mom: a stock mom refuses any resource that it does not know.
    Both,
    /// Accepted, as scripts carry it, but not in force.
    Nobody,
}

const TABLE: &[(Kind, Reader, &str)] = &[
    (Kind::Duration, Reader::Both, "walltime cput pcput"),
    (Kind::Size, Reader::Both, "mem pmem vmem pvmem file"),
    (Kind::Count, Reader::Both, "ncpus procs"),
    (Kind::Text, Reader::Both, "nodes nice prologue epilogue"),
    (Kind::Count, Reader::Server, "nodect procct tpn"),
    (
        Kind::Text,
        Reader::Server,
        "select host neednodes feature gres gpus ngpus software naccesspolicy advres flags jobflags qos queuejob \
         arch ddisk dmem hostlist nallocpolicy nodeset opsys os partition pref",
    ),
    (
        Kind::Text,
        Reader::Nobody,
        "cpuclock cpupercent deadline gattr geometry gmetric image jgroup latency loglevel maxmem \
         mics minpreempttime minprocspeed minwclimit mpparch mppdepth mpphost mpplabels mppmem \
         mppnodect mppnodes mppnppn mpptime mppwidth nodemask other place procs_bitmap reqattr \
         retrycc retrycount rmtype sid signal size spriority stagein subnode subnode_list \
         taskdistpolicy taskspn template termsig termtime tid trig trl var vcores wcrequeue",
    ),
];

fn row(name: &str) -> Option<(Kind, Reader)> {
    let listed = TABLE.iter().find(|(_, _, names)| names.split(' ').any(|it| it == name));
    listed.map(|(kind, reader, _)| (*kind, *reader))
}

pub fn reader(name: &str) -> Reader {
    row(name).map_or(Reader::Nobody, |(_, reader)| reader)
}

/// Whether it is a resource that only the server's `extra_resc` makes known.
pub fn is_extra(attribute: &Attribute, server: &Settings) -> bool {
    let is_listed = |name: &str| server.list(Key::ExtraResc).iter().any(|it| it == name);
    attribute.resource.as_deref().is_some_and(|name| is_listed(name) && row(name).is_none())
}

/// Whether it is an amount of time or of memory.
pub fn is_limit(name: &str) -> bool {
    matches!(row(name), Some((Kind::Duration | Kind::Size, _)))
}

/// Torque's words for a value that cannot be read, and then the reason.
pub fn bad_value(attribute: &str, value: &str, reason: impl std::fmt::Display) -> Rejection {
    let text = format!("{} for {attribute} MSG={value:?}: {reason}", Code::BAD_VALUE.phrase());
    Rejection { code: Code::BAD_VALUE, text }
}

pub fn bad_resource(name: &str, value: &str, reason: impl std::fmt::Display) -> Rejection {
    bad_value(&format!("Resource_List.{name}"), value, reason)
}

/// Checks the value of `list.name`, and gives it in the form that Torque stores.
pub fn normalize(list: &str, name: &str, value: &str) -> Result<SmolStr, Rejection> {
    let Some((kind, _)) = row(name) else {
        let advice = match closest(name, TABLE.iter().flat_map(|row| row.2.split(' '))) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("if it is a generic resource, write gres={name}:COUNT"),
        };
        let text = format!("{}  {list}.{name} MSG={advice}", Code::UNKNOWN_RESOURCE.phrase());
        return Err(Rejection { code: Code::UNKNOWN_RESOURCE, text });
    };
    let value = value.trim();
    let normal = match kind {
        Kind::Duration => quantity::duration(value).map(|time| time.to_string()),
        Kind::Size => quantity::size(value).map(|size| normal_size(value, size)),
        Kind::Count => quantity::count(value).map(|count| count.to_string()),
        Kind::Text if value.is_empty() => Err("a value"),
        Kind::Text => Ok(value.into()),
    };
    let failed =
        |expected| bad_value(&format!("{list}.{name}"), value, format!("expected {expected}"));
    normal.map(Into::into).map_err(failed)
}

/// Keeps the user's unit where a stock mom can read it.
fn normal_size(text: &str, size: Bytes) -> String {
    let text = text.to_lowercase();
    match text.chars().last() {
        _ if text.contains('.') => size.to_string(),
        Some('b' | 'w') => text,
        _ => format!("{text}b"),
    }
}

/// A checked value as a number to compare; `None` for text.
pub fn magnitude(name: &str, value: &str) -> Option<u64> {
    match row(name)?.0 {
        Kind::Duration => quantity::duration(value).ok().map(|time| time.0),
        Kind::Size => quantity::size(value).ok().map(|size| size.0),
        Kind::Count | Kind::Text => quantity::count(value).ok(),
    }
}

/// Checked resources, each name once.
#[derive(Clone, Debug, Default)]
pub struct ResourceList(pub Vec<(SmolStr, SmolStr)>);

impl ResourceList {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(listed, _)| listed == name).map(|(_, value)| value.as_str())
    }

    pub fn set(&mut self, name: &str, value: SmolStr) {
        match self.0.iter_mut().find(|(listed, _)| listed == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.into(), value)),
        }
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        magnitude(name, self.get(name)?)
    }

    pub fn duration(&self, name: &str) -> Option<Seconds> {
        self.number(name).map(Seconds)
    }

    /// Whether it says how many tasks the job has.
    pub fn gives_tasks(&self) -> bool {
        TASK_COUNTS.iter().any(|name| self.get(name).is_some())
    }

    /// Adds the defaults that it has no word of its own for.
    pub fn fill_in<'a>(&mut self, defaults: impl Iterator<Item = (&'a str, &'a str)>) {
        let had_tasks = self.gives_tasks();
        for (name, value) in defaults {
            let derived = matches!(name, "nodect" | "procct");
            if !(derived || self.get(name).is_some() || had_tasks && TASK_COUNTS.contains(&name)) {
                self.0.push((name.into(), value.into()));
            }
        }
    }
}

pub const TASK_COUNTS: [&str; 4] = ["nodes", "procs", "select", "host"];
