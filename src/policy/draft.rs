//! A policy while its lines are read. Lines with one index merge, so much is settled at the end.

use std::collections::{BTreeMap, HashMap};

use super::reader::Notes;
use super::standing_draft::StandingDraft;
use super::table::Outcome;
use super::{GresRule, NodeSettings, Policy};
use crate::model::{GresName, HostName};
use crate::syntax::values::{self, MAX_NODES, Word};
use crate::syntax::{Diagnostic, Span};

#[derive(Default)]
pub struct Draft {
    pub policy: Policy,
    /// `SCHEDCFG SERVER`.
    pub scheduler_host: Option<HostName>,
    /// Each distinct index of NODECFG that names nodes, and where it is first written.
    pub node_places: BTreeMap<String, Word>,
    /// Where a resource is declared, by its name and line.
    pub gres_places: HashMap<(GresName, String), Span>,
    /// The first GRESCFG or MAXGRES of each resource.
    pub rule_places: BTreeMap<GresName, Span>,
    pub standing: Vec<StandingDraft>,
    pub topology: Vec<super::LevelDraft>,
    pub credentials: super::table::CredentialDraft,
    standing_by_name: HashMap<String, usize>,
}

/// What the index of NODECFG stands for.
pub enum NodeIndex {
    Default,
    Global,
    Hosts(Vec<HostName>),
}

impl NodeIndex {
    pub fn read(index: &Word) -> Result<Self, Diagnostic> {
        Ok(match index.text.to_uppercase().as_str() {
            "DEFAULT" => Self::Default,
            "GLOBAL" => Self::Global,
            _ => Self::Hosts(values::host_range(index)?),
        })
    }
}

pub fn gres_name(word: &Word) -> Result<GresName, Diagnostic> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if word.text.chars().all(fits) && word.text.contains(char::is_alphabetic) {
        return Ok(word.text.as_str().into());
    }
    let help = "a name has letters, digits and _ - .; a count follows a colon, as in gpu:2";
    Err(word.is_not("the name of a resource").help(help))
}

impl Draft {
    pub fn open_nodes(&mut self, index: &Word) -> Outcome {
        if let NodeIndex::Hosts(hosts) = NodeIndex::read(index)? {
            let nodes = &self.policy.nodes;
            let new = hosts.iter().filter(|host| nodes.find(host).is_none()).count();
            if nodes.len() + new > MAX_NODES {
                let error = index.span.error(format!("NODECFG names more than {MAX_NODES} nodes"));
                return Err(error.help("narrow the ranges, or write NODECFG[DEFAULT]"));
            }
            self.node_places.entry(index.text.clone()).or_insert_with(|| index.clone());
            self.change_nodes(NodeIndex::Hosts(hosts), |_| {});
        }
        Ok(())
    }

    pub fn change_nodes(&mut self, index: NodeIndex, change: impl Fn(&mut NodeSettings)) {
        match index {
            NodeIndex::Global => {}
            NodeIndex::Default => change(&mut self.policy.default_node),
            NodeIndex::Hosts(hosts) => {
                for host in hosts {
                    change(self.policy.nodes.entry(host, NodeSettings::default));
                }
            }
        }
    }

    pub fn open_gres(&mut self, index: &Word) -> Outcome {
        self.rule_places.entry(gres_name(index)?).or_insert_with(|| index.span.clone());
        Ok(())
    }

    pub fn gres_rule(&mut self, index: &Word) -> &mut GresRule {
        self.policy.gres.entry(index.text.as_str().into()).or_default()
    }

    pub fn open_standing(&mut self, index: &Word) -> Outcome {
        values::name::<&str>(index, "a reservation's name")?;
        self.standing(index);
        Ok(())
    }

    /// An old `SR*` line without an index is about the reservation `0`.
    pub fn standing(&mut self, name: &Word) -> &mut StandingDraft {
        let text = if name.text.is_empty() { "0" } else { &name.text };
        let name = Word { text: text.into(), span: name.span.clone() };
        let at = *self.standing_by_name.entry(name.text.clone()).or_insert_with(|| {
            self.standing.push(StandingDraft::new(name));
            self.standing.len() - 1
        });
        &mut self.standing[at]
    }

    /// Settles what depends on several lines. The drafts of reservations that are left out go too.
    pub fn finish(&mut self, notes: &mut Notes) {
        let policy = &mut self.policy;
        self.credentials.finish(policy, notes);
        policy.server_host = policy.server_host.take().or(self.scheduler_host.take());
        for level in &self.topology {
            match level.finish() {
                Ok(level) => policy.placement.topology.push(level),
                Err(problem) => notes.problems.push(problem),
            }
        }
        self.standing.retain(|draft| match draft.finish(&policy.floating, notes) {
            Ok(standing) => {
                policy.standing.push(standing);
                true
            }
            Err(problem) => {
                notes.problems.push(problem);
                false
            }
        });
    }
}
