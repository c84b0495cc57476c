//! What Maui's commands share: their common options, and the way to the scheduler.

mod failure;
pub mod format;
pub mod gpus;
mod page;
#[cfg(test)]
mod tests;
mod usage;
mod verdicts;

use std::process::ExitCode;

use anyhow::Context;
pub use failure::{NoServer, Refusal};
pub use page::Page;
pub(crate) use page::put;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use usage::misuse;

use super::client::{Client, ClientError, RESTART_TIME, attached_scheduler};
use super::output;
use crate::batch::maui::configuration::{Premises, Reconfigured};
use crate::batch::maui::figures::Figures;
use crate::batch::maui::{DaemonRequest, Instruction, Message, Question};
use crate::sched::Level;
use crate::wire::{Answer, Body};

#[derive(clap::Args)]
#[command(version, disable_version_flag = true)]
pub struct Common {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Ask this server, not the default one
    #[arg(long, value_name = "HOST[:PORT]")]
    host: Option<String>,
    /// Print version
    #[arg(short = 'V', long, visible_alias = "about", action = clap::ArgAction::Version)]
    version: (),
    // These led Maui's client to a daemon of its own, or set up its log. Old scripts carry them.
    #[arg(
        short = 'C', short_aliases = ['D', 'F', 'P'],
        long = "configfile", aliases = ["format", "keyfile", "loglevel", "port"],
        hide = true
    )]
    _without_effect: Vec<String>,
}

/// The limits to judge by, if any. As in Maui, the first letter counts.
pub fn policy_level(word: &str) -> anyhow::Result<Option<Level>> {
    match word.chars().next().map(|letter| letter.to_ascii_lowercase()) {
        Some('o') => Ok(None),
        Some('s') => Ok(Some(Level::Soft)),
        Some('h') => Ok(Some(Level::Hard)),
        _ => anyhow::bail!("{word:?} is no policy level; write off, soft or hard"),
    }
}

impl Common {
    pub fn ask<Q: Question>(&self, question: Q) -> anyhow::Result<Q::Answer> {
        self.send(&question.into())
    }

    pub fn instruct<I: Instruction>(&self, instruction: I) -> anyhow::Result<I::Answer> {
        self.send(&instruction.into())
    }

    pub fn tell_daemon(&self, request: DaemonRequest) -> anyhow::Result<Reconfigured> {
        self.send(&Message::Daemon(request))
    }

    pub fn locate(&self) -> anyhow::Result<Premises> {
        self.send(&Message::Locate)
    }

    pub fn measure(&self) -> anyhow::Result<Figures> {
        self.send(&Message::Measure)
    }

    fn send<A: DeserializeOwned>(&self, message: &Message) -> anyhow::Result<A> {
        let client = match self.host.is_none().then(attached_scheduler).flatten() {
            Some(scheduler) => Client::connect_to(scheduler, RESTART_TIME),
            None => Client::connect(self.host.as_deref()),
        };
        let mut client = client.map_err(|error| match error {
            ClientError::Unreachable { server, cause } => NoServer { server, cause }.into(),
            other => anyhow::Error::from(other),
        })?;
        anyhow::ensure!(
            !client.is_stock_server(),
            "no scheduler answers, only a stock pbs_server; start `lanai attach`, or set \
             MAUIHOMEDIR to the folder of its maui.cfg"
        );
        match client.call(Body::Scheduler { json: serde_json::to_string(message)? }, None) {
            Ok(Answer::Text(json)) => {
                serde_json::from_str(&json).context("cannot read the server's answer")
            }
            Ok(_) => Err(client.unexpected().into()),
            Err(ClientError::Rejected(refusal)) => Err(Refusal(refusal).into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Prints `answer` as JSON if that was asked for, else as `render` writes it.
    pub fn show<A: Serialize>(
        &self,
        answer: &A,
        render: impl FnOnce(&A) -> String,
    ) -> anyhow::Result<ExitCode> {
        if self.json { output::print_json(answer) } else { output::print(&render(answer)) }?;
        Ok(ExitCode::SUCCESS)
    }
}
