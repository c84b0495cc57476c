//! Carrying out `pbsnodes -m`.

use super::Server;
use super::courier::USER;
use crate::batch::{Caller, Setup};
use crate::model::{Node, PowerState};
use crate::net::{CallError, ethernet};
use crate::wire::{Body, Code, Manage, ObjectKind, Rejection, Request, Verb};

/// The state that a request asks for, if it asks for nothing else.
pub fn wanted(request: &Manage) -> Option<String> {
    match (request.verb, request.kind, request.attributes.as_slice()) {
        (Verb::Set, ObjectKind::Node, [only]) if only.name == "power_state" => {
            Some(only.text().into())
        }
        _ => None,
    }
}

impl Server {
    pub(super) async fn change_power(
        &self,
        caller: Caller,
        node: String,
        state: String,
    ) -> Result<(), Rejection> {
        let change = self
            .engine
            .run(move |batch, now| batch.change_power(&caller, &node.as_str().into(), &state, now));
        let (node, state) = match change.await? {
            None => return Ok(()),
            Some((node, PowerState::Running)) => return self.wake(&node).await,
            Some(change) => change,
        };
        let refusal = match self.ask(&node, Request::new(USER, Body::ChangePower(state))).await {
            Ok(_) => return Ok(()),
            Err(CallError::Rejected(refusal)) => refusal,
            Err(error) => {
                Code::MOM_UNREACHABLE.because(format!("no answer from {}: {error}", node.name()))
            }
        };
        self.engine.tell(move |batch, _| batch.stays_awake(&node));
        Err(refusal)
    }

    async fn wake(&self, node: &Node) -> Result<(), Rejection> {
        // A sandbox's nodes only pretend to sleep, and are back with their next status.
        if self.options.setup == Setup::Sandbox {
            return self
                .introduce(node)
                .await
                .map_err(|error| Code::MOM_UNREACHABLE.because(error));
        }
        let woken = ethernet::wake(node.name(), node.platform.mac_address.as_deref()).await;
        woken.map_err(|error| {
            Code::SYSTEM.because(format!("cannot wake {}: {error:#}", node.name()))
        })
    }
}
