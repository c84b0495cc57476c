//! The configuration as showconfig lists it, and changeparam's amendments to it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Policy;
use super::table::{Known, PLAIN, SECTIONS};
use crate::model::ConfigLine;
use crate::syntax::maui_cfg::Line;

/// A parameter with its value as written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub index: Option<String>,
    pub value: String,
    /// `None` for a default.
    pub origin: Option<ConfigLine>,
}

impl Parameter {
    /// With the name that the table gives it. `None` for a line that is skipped.
    pub fn of(line: &Line) -> Option<Self> {
        let section = SECTIONS.iter().find(|section| line.name.is(section.name));
        let name = match (section, PLAIN.find(&line.name.text, None)) {
            (Some(section), _) => section.name,
            (None, Some(Known::InForce(row))) => row.name(),
            _ => return None,
        };
        let whole_cluster =
            |index: &&String| section.is_none() && matches!(index.as_str(), "0" | "ALL");
        let index =
            line.index.as_ref().map(|index| &index.text).filter(|index| !whole_cluster(index));
        let (value, origin) = (line.value.text.clone(), Some(line.name.span.line()));
        Some(Self { name: name.into(), index: index.cloned(), value, origin })
    }

    /// Whether it is a `*CFG` line, which merges with others of its index and does not replace them.
    pub fn has_attributes(&self) -> bool {
        SECTIONS.iter().any(|section| section.name == self.name)
    }

    pub fn is_same_setting(&self, other: &Self) -> bool {
        (&self.name, &self.index) == (&other.name, &other.index)
    }
}

impl Policy {
    /// Every plain parameter in force, then the `*CFG` lines in the order in which they are read.
    pub fn parameters(&self) -> Vec<Parameter> {
        let (merging, plain): (Vec<_>, Vec<_>) =
            self.lines.iter().filter_map(Parameter::of).partition(Parameter::has_attributes);
        let defaults = PLAIN.defaults().map(|(name, value)| Parameter {
            name: name.into(),
            index: None,
            value: value.into(),
            origin: None,
        });
        let latest = plain
            .into_iter()
            .rev()
            .chain(defaults)
            .unique_by(|it| (it.name.clone(), it.index.clone()));
        latest
            .sorted_by(|a, b| (&a.name, &a.index).cmp(&(&b.name, &b.index)))
            .chain(merging)
            .collect()
    }
}
