//! Maui's node sets as a [`Division`] of the hosts.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::{SmolStr, ToSmolStr};

use super::amounts::Slot;
use super::groups::{Choice, Division, Rule};
use super::inventory::Host;
use super::{HostIndex, Inventory};
use crate::model::{Bytes, NodeSets, SetAttribute, SetSelection};
use crate::policy::SetPriority;

type Group = (SmolStr, Vec<HostIndex>);

impl Inventory {
    /// The sets that `asked` forms, with what it leaves out taken from maui.cfg.
    pub(super) fn node_sets(&self, asked: &NodeSets) -> Option<Arc<Division>> {
        let policy = &self.policy.sets;
        let selection = asked.selection.or(policy.sets.selection)?;
        let attribute = asked.attribute.or(policy.sets.attribute)?;
        let inherits =
            asked.values.is_empty() && policy.sets.attribute.is_none_or(|it| it == attribute);
        let values = if inherits { &policy.sets.values } else { &asked.values };
        let mut groups = match attribute {
            SetAttribute::Feature => self.sets_by_feature(values),
            SetAttribute::ProcSpeed => self.sets_by_number(values, |host| host.clock),
            SetAttribute::Memory => self
                .sets_by_number(values, |host| Bytes(host.known(Slot::MEMORY).unwrap_or(0)).mb()),
        };
        if selection == SetSelection::AnyOf {
            let name = groups.iter().map(|(name, _)| name).join("+").into();
            groups = vec![(name, groups.into_iter().flat_map(|it| it.1).unique().collect())];
        }
        let choice = match policy.priority {
            SetPriority::BestFit => Choice::FewestFreeCores,
            SetPriority::WorstFit => Choice::MostFreeCores,
            SetPriority::BestResource | SetPriority::MinLoss => Choice::Listed,
        };
        let own = if attribute == SetAttribute::Feature { &asked.values[..] } else { &[] };
        let narrowed = || self.boundary_narrowed_by(own).map(Rule::Narrowed);
        let rule = policy.binding.clone().map(Rule::NodeSet).or_else(narrowed);
        Division::new(rule, choice, self.hosts().count(), groups).if_it_divides()
    }

    fn sets_by_feature(&self, listed: &[SmolStr]) -> Vec<Group> {
        let pairs = || {
            self.hosts()
                .flat_map(|(at, host)| host.features.iter().map(move |it| (it.as_str(), at)))
        };
        let mut names = match listed {
            [] => pairs().map(|(name, _)| name).unique().collect_vec(),
            _ => listed.iter().map(SmolStr::as_str).unique().collect_vec(),
        };
        if self.policy.sets.priority == SetPriority::MinLoss {
            names.reverse();
        }
        let mut members = pairs().into_group_map();
        names.into_iter().map(|it| (it.into(), members.remove(it).unwrap_or_default())).collect()
    }

    /// Each value forms a set with the larger ones that are within the tolerance.
    fn sets_by_number(&self, listed: &[SmolStr], number: fn(&Host) -> u64) -> Vec<Group> {
        let policy = &self.policy.sets;
        let mut members = self.hosts().map(|(at, host)| (number(host), at)).into_group_map();
        members.retain(|value, _| listed.is_empty() || listed.contains(&value.to_smolstr()));
        let values = members.keys().copied().sorted().collect_vec();
        let mut ranges = Vec::new();
        for low in values.iter().copied() {
            let bound = low as f64 * (1.0 + policy.tolerance);
            let near = values.iter().copied().filter(|it| *it >= low && *it as f64 <= bound);
            match policy.priority {
                // Narrower ranges waste less, so they are sets too.
                SetPriority::MinLoss => ranges.extend(near.map(|high| (low, high))),
                _ => ranges.extend(near.max().map(|high| (low, high))),
            }
        }
        match policy.priority {
            SetPriority::MinLoss => ranges.sort_by_key(|(low, high)| high - low),
            SetPriority::BestResource => ranges.reverse(),
            SetPriority::BestFit | SetPriority::WorstFit => {}
        }
        let group = |(low, high): (u64, u64)| {
            let name = [low, high].iter().dedup().join("-").into();
            let inside = members.iter().filter(|(value, _)| (low..=high).contains(value));
            (name, inside.flat_map(|(_, hosts)| hosts).copied().collect())
        };
        ranges.into_iter().map(group).collect()
    }
}
