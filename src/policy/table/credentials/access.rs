//! `QLIST`, `QDEF`, `PLIST` and `PDEF`.

use std::collections::BTreeSet;

use super::Mention::{self, ListedQos, Partition};
use super::{DEFAULT, Manual, Outcome, Row};
use crate::model::PartitionName;
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{AccessList, AccessMode};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

const NAMES: &str = "names, with an optional `&` or `^`";
const QLIST: Manual = [NAMES, "none", "The QOS levels that jobs may ask for."];
const QDEF: Manual = ["name", "`DEFAULT`", "The QOS of jobs that ask for none. It joins `QLIST`."];
const PLIST: Manual = [NAMES, "all on `SYSCFG`, else none", "The partitions that jobs may use."];
const PDEF: Manual = ["name", "`DEFAULT`", "The partition to try first. It joins `PLIST`."];

pub const QOS: &[Row] = &[
    Row::new("QLIST", QLIST, |draft, entry| {
        note_mark(draft, entry);
        list(&mut mention(draft, entry, ListedQos)?.credential().qos, entry)
    }),
    Row::new("QDEF", QDEF, |draft, entry| {
        note_mark(draft, entry);
        default(&mut mention(draft, entry, ListedQos)?.credential().qos, entry)
    }),
];

pub const PARTITIONS: &[Row] = &[
    Row::new("PLIST", PLIST, |draft, entry| {
        draft.note_inherited(entry);
        partitions(&mut mention(draft, entry, Partition)?.credential().partitions, entry)
    }),
    Row::new("PDEF", PDEF, |draft, entry| {
        draft.note_inherited(entry);
        default(&mut mention(draft, entry, Partition)?.credential().partitions, entry)
    }),
];

pub const SYSCFG: &[Row] = &[
    Row::new("QLIST", QLIST, |draft, entry| {
        list(&mut mention(draft, entry, ListedQos)?.policy.credentials.system.qos, entry)
    }),
    Row::new("QDEF", QDEF, |draft, entry| {
        default(&mut mention(draft, entry, ListedQos)?.policy.credentials.system.qos, entry)
    }),
    Row::new("PLIST", PLIST, |draft, entry| {
        let system = &mut mention(draft, entry, Partition)?.policy.credentials.system;
        partitions(&mut system.partitions, entry)
    }),
    Row::new("PDEF", PDEF, |draft, entry| {
        default(&mut mention(draft, entry, Partition)?.policy.credentials.system.partitions, entry)
    }),
];

fn mention<'a>(
    draft: &'a mut Draft,
    entry: &Entry,
    kind: Mention,
) -> Result<&'a mut Draft, Diagnostic> {
    draft.policy.mentions.extend(names(entry.value)?.into_iter().map(|name| (kind, name)));
    Ok(draft)
}

fn note_mark(draft: &Draft, entry: &mut Entry) {
    if mode(entry.value).is_some() && draft.current().name() == DEFAULT {
        entry.changed("`&` and `^` count on DEFAULT too; Maui then skipped the list");
    }
}

fn mode(value: &Word) -> Option<AccessMode> {
    let marks = [('&', AccessMode::Intersection), ('^', AccessMode::Alone)];
    marks.into_iter().find(|(mark, _)| value.text.contains(*mark)).map(|(_, mode)| mode)
}

/// Old files number their levels, and write ranges of them.
fn names(value: &Word) -> Result<Vec<Word>, Diagnostic> {
    let mut names = Vec::new();
    for item in value.split(&[',', ':', '&', '^']).iter().filter(|item| !item.is("[NONE]")) {
        match item.text.split_once('-').map(|(first, last)| (first.parse(), last.parse())) {
            Some((Ok::<u8, _>(first), Ok(last))) => {
                let word = |number: u8| Word { text: number.to_string(), span: item.span.clone() };
                names.extend((first..=last).map(word));
            }
            _ => names.push(values::name::<&str>(item, "a name").map(|_| item.clone())?),
        }
    }
    Ok(names)
}

fn list<T>(list: &mut AccessList<T>, entry: &mut Entry) -> Outcome
where
    T: Ord + Clone + for<'a> From<&'a str>,
{
    let mut listed: BTreeSet<T> =
        names(entry.value)?.iter().map(|name| T::from(&name.text)).collect();
    if !listed.is_empty() {
        listed.extend(list.default.clone());
    }
    list.names = Some(listed);
    list.mode = mode(entry.value).unwrap_or(AccessMode::Union);
    list.origin = Some(entry.name.span.line());
    Ok(())
}

fn partitions(partitions: &mut AccessList<PartitionName>, entry: &mut Entry) -> Outcome {
    list(partitions, entry)?;
    partitions.names.take_if(|names| names.contains(&"ALL".into()));
    Ok(())
}

fn default<T>(list: &mut AccessList<T>, entry: &mut Entry) -> Outcome
where
    T: Ord + Clone + for<'a> From<&'a str>,
{
    let [name] = &names(entry.value)?[..] else {
        return Err(entry.value.is_not("one name").help("the others belong in QLIST or PLIST"));
    };
    match mode(entry.value) {
        Some(mode) => list.mode = mode,
        None if list.mode == AccessMode::Union => {}
        None => entry.changed("the `&` or `^` of the list stays; in Maui this took it away"),
    }
    list.names.iter_mut().for_each(|names| names.extend([T::from(&name.text)]));
    list.default = Some(T::from(&name.text));
    list.origin.get_or_insert_with(|| entry.name.span.line());
    Ok(())
}
