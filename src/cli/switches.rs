//! `qstart`, `qstop`, `qenable`, `qdisable` and `qterm`.

use std::process::ExitCode;

use super::output;
use super::status::Servers;
use crate::wire::{Attribute, Body, Manage, ManageAction, ObjectKind, Verb};

/// Lanai's server always stops in this manner: running jobs go on.
const QUICK: i32 = 2;

#[derive(clap::Args)]
pub struct Queues {
    /// The queues; @SERVER alone stands for all of that server's
    #[arg(value_name = "[QUEUE][@SERVER]", required = true)]
    queues: Vec<String>,
}

/// Stop the server; running jobs go on (for operators)
#[derive(clap::Args)]
pub struct Qterm {
    /// The manner, of which there is one
    #[arg(short = 't', value_parser = ["quick"])]
    _manner: Option<String>,
    /// The servers, if not the default one
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
}

impl Queues {
    /// Sets the flag `attribute` of each queue.
    pub fn set(&self, command: &str, attribute: &str, on: bool) -> ExitCode {
        let requests = self.queues.iter().map(|named| {
            let (queue, server) = named.split_once('@').unzip();
            let change = Manage {
                verb: Verb::Set,
                kind: ObjectKind::Queue,
                name: queue.unwrap_or(named).into(),
                attributes: vec![Attribute::new(attribute, if on { "TRUE" } else { "FALSE" })],
            };
            (named.as_str(), server, Body::Manage(ManageAction::Manager, change))
        });
        send_each(command, requests)
    }
}

impl Qterm {
    pub fn run(&self) -> ExitCode {
        let named = self.servers.iter().map(|server| Some(server.as_str()));
        let servers = named.chain(self.servers.is_empty().then_some(None));
        let stop = Body::Shutdown { manner: QUICK };
        send_each("qterm", servers.map(|server| (server.unwrap_or(""), server, stop.clone())))
    }
}

/// Each request comes with what a message calls it, and with its server.
fn send_each<'a>(
    command: &str,
    requests: impl Iterator<Item = (&'a str, Option<&'a str>, Body)>,
) -> ExitCode {
    let (mut servers, mut code) = (Servers::default(), ExitCode::SUCCESS);
    for (subject, server, body) in requests {
        if let Err(error) = servers.ask(server, |client| client.call(body, None)) {
            output::complain(format!("{command}: {error} {subject}").trim_end());
            code = ExitCode::from(2);
        }
    }
    code
}
