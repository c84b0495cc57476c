//! `pbsnodes -m`: putting idle nodes to sleep, and waking them.

use std::sync::Arc;

use strum::VariantNames;

use super::resources::bad_value;
use super::{Batch, Caller, Role};
use crate::model::{HostName, Node, PowerState, Timestamp};
use crate::wire::{Code, Rejection};

impl Batch {
    /// Gives the node and its new state, unless it is in that already. A node that is to sleep
    /// takes no job from now on; one that is to wake counts as asleep until it reports.
    pub fn change_power(
        &mut self,
        caller: &Caller,
        name: &HostName,
        wanted: &str,
        now: Timestamp,
    ) -> Result<Option<(Arc<Node>, PowerState)>, Rejection> {
        caller.require(Role::Manager, &self.view)?;
        let node = self.known_node(name)?.clone();
        let state: PowerState = wanted.parse().map_err(|_| {
            let expected = format!("expected one of {}", PowerState::VARIANTS.join(", "));
            bad_value("power_state", wanted, expected)
        })?;
        let asleep = match (node.asleep, state) {
            _ if state == node.power_state() => return Ok(None),
            // Its next status counts, however soon it comes.
            (Some((state, _)), PowerState::Running) => (state, Timestamp::default()),
            (Some(_), _) => return Err(Code::ALREADY_ASLEEP.plain()),
            (None, _) => match self.job_on(node.name()) {
                Some(job) => {
                    return Err(Code::NODE_HAS_JOBS.because(format!("job {job} runs there")));
                }
                None => (state, now),
            },
        };
        self.put_node(Node { asleep: Some(asleep), contact: None, ..(*node).clone() });
        Ok(Some((node, state)))
    }

    /// The mom has not put its node to sleep. `before` is the node as it was.
    pub fn stays_awake(&mut self, before: &Node) {
        if let Some(node) = self.view.node(before.name()).filter(|node| node.asleep.is_some()) {
            self.put_node(Node {
                asleep: None,
                contact: before.contact.clone(),
                ..(**node).clone()
            });
        }
    }
}
