//! What `active` has named, for the commands that name no objects themselves.

use itertools::Itertools;

use super::{Action, Order, Target};
use crate::wire::ObjectKind;

#[derive(Clone, Default)]
pub struct Active(Vec<Object>);

#[derive(Clone)]
struct Object {
    kind: ObjectKind,
    name: String,
    server: Option<String>,
}

impl Active {
    /// An order without names changes nothing.
    pub fn set(&mut self, Order { kind, targets, .. }: &Order<'_>) {
        self.0.retain(|object| object.kind != *kind || targets.is_empty());
        self.0.extend(targets.iter().map(|Target { name, server }| Object {
            kind: *kind,
            name: (*name).into(),
            server: server.map(Into::into),
        }));
    }

    fn of(&self, kind: ObjectKind) -> Vec<Target<'_>> {
        let objects = self.0.iter().filter(|object| object.kind == kind);
        objects.map(|it| Target { name: &it.name, server: it.server.as_deref() }).collect()
    }

    /// The objects that an order is for, each at every active server unless it names its own.
    pub fn targets<'a>(&'a self, order: &Order<'a>) -> Result<Vec<Target<'a>>, String> {
        let kind = order.kind;
        let mut targets =
            if order.targets.is_empty() { self.of(kind) } else { order.targets.clone() };
        if targets.is_empty() {
            if kind != ObjectKind::Server && matches!(order.action, Action::Change(_)) {
                let plural = if kind == ObjectKind::Queue { "Queues" } else { "Nodes" };
                return Err(format!("No Active {plural}, nothing done. Name one after `{kind}`."));
            }
            targets.push(Target::default());
        }
        let servers = self.of(ObjectKind::Server);
        let at_each = |target: Target<'a>| match target.server {
            None if !servers.is_empty() => {
                servers.iter().map(|it| Target { server: it.server, ..target }).collect()
            }
            _ => vec![target],
        };
        Ok(targets.into_iter().flat_map(at_each).collect())
    }

    pub fn listing(&self, kind: ObjectKind) -> String {
        let mut all = self.of(kind);
        all.extend((kind == ObjectKind::Server && all.is_empty()).then(Target::default));
        let line = |Target { name, server }: Target<'_>| match kind {
            ObjectKind::Server => format!("{}\n", server.unwrap_or("default")),
            _ => format!("{name}@{}\n", server.unwrap_or("active")),
        };
        format!("Active {kind}s:\n{}", all.into_iter().map(line).join(""))
    }
}
