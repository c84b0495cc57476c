//! The levels of the network, as `TOPOLOGYCFG` defines them.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Policy;
use crate::model::{ConfigLine, Feature, NodeSpec, Seconds};
use crate::syntax::values::Word;
use crate::syntax::{Diagnostic, closest};

#[derive(Clone, Debug)]
pub struct TopologyLevel {
    pub boundary: Boundary,
    /// The nodes that have one of these form a group.
    pub features: Vec<Feature>,
}

/// What a level asks of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary {
    pub level: SmolStr,
    /// How long a job holds out for a single group; `None` for ever.
    pub wait: Option<Seconds>,
    /// The level's first line.
    pub origin: ConfigLine,
}

impl fmt::Display for Boundary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TOPOLOGYCFG[{}] at {}", self.level, self.origin)
    }
}

/// A level while its lines are read.
pub struct LevelDraft {
    pub name: Word,
    pub features: Vec<Word>,
    pub wait: Option<Seconds>,
}

impl LevelDraft {
    pub(super) fn finish(&self) -> Result<TopologyLevel, Diagnostic> {
        let Word { text: name, span } = &self.name;
        if self.features.is_empty() {
            let warning = span.warning(format!("TOPOLOGYCFG[{name}] is left out: it has no group"));
            return Err(warning.help("name a feature for each, as in FEATURES=enc1,enc2"));
        }
        Ok(TopologyLevel {
            boundary: Boundary { level: name.into(), wait: self.wait, origin: span.line() },
            features: self.features.iter().map(|it| it.text.as_str().into()).unique().collect(),
        })
    }

    /// A warning for each of its features that no node has.
    pub(super) fn empty_groups(&self, policy: &Policy, nodes: &[NodeSpec]) -> Vec<Diagnostic> {
        let of_node = |node: &NodeSpec| {
            node.features.clone().into_iter().chain(policy.node(&node.name).features)
        };
        let known = nodes.iter().flat_map(of_node).unique().collect_vec();
        let is_known = |word: &Word| known.iter().any(|it| it.as_str() == word.text);
        let consequence = match self.features.iter().any(is_known) {
            true => "its group is empty",
            false => "the level is not in force until one of its groups has a node",
        };
        let unlisted = || {
            let names = known.iter().map(Feature::as_str);
            names.filter(|name| self.features.iter().all(|listed| listed.text != *name))
        };
        let warning = |word: &Word| {
            let message = format!("no node has the feature {}; {consequence}", word.text);
            word.span.warning(message).help(match closest(&word.text, unlisted()) {
                Some(meant) => format!("did you mean {meant}?"),
                None => "features are the properties in the nodes file".into(),
            })
        };
        self.features.iter().filter(|word| !is_known(word)).map(warning).collect()
    }
}
