//! What a Torque says or has saved, taken in by `lanai attach` and `lanai import`.
//!
//! Each line is a kind, a name and words like `a.b=value`, which a fuzzer changes more usefully
//! than it would DIS or XML.

use itertools::Itertools;

use super::NOW;
use super::server::{NODES, POLICY, Server, declare};
use crate::batch::attach::{Liaison, Line};
use crate::batch::import::{self, Destination, SavedJob, SavedState};
use crate::model::{Cluster, Duty, Zone};
use crate::sched::Pass;
use crate::syntax::torque_state::{self, Record};
use crate::syntax::{Source, checkpoint};
use crate::wire::{Attribute, Body, CallError, Object, ObjectKind};

/// A pbs_server that has these objects, and agrees to everything.
struct Stock(Vec<Object>);

impl Line for Stock {
    fn call(
        &mut self,
        body: Body,
        _: Option<&str>,
        each: &mut dyn FnMut(Object),
    ) -> Result<(), CallError> {
        if let Body::Status { kind, name, .. } = body {
            let is_meant = |it: &&Object| it.kind == kind && (name.is_empty() || it.name == name);
            self.0.iter().filter(is_meant).cloned().for_each(each);
        }
        Ok(())
    }
}

/// A line replaces the object of its name. A shorter one stands for a poll.
pub fn attach(bytes: &[u8]) {
    let Some(declared) = declare([POLICY, "", "", ""]) else { return };
    let mut server = Server::resume(Cluster::new("head".into()), declared);
    server.batch.take_duty(Duty::Attach);
    let (mut stock, mut liaison) = (Stock(Vec::new()), Liaison::new(server.batch.view()));
    for line in String::from_utf8_lossy(bytes).lines().take(16) {
        let Some((kind, name, words)) = line.splitn(3, ' ').collect_tuple() else {
            poll(&mut server, &mut liaison, &mut stock);
            continue;
        };
        let kind = match kind {
            "server" => ObjectKind::Server,
            "queue" => ObjectKind::Queue,
            "node" => ObjectKind::Node,
            _ => ObjectKind::Job,
        };
        stock.0.retain(|it| (it.kind, it.name.as_str()) != (kind, name));
        stock.0.push(Object { kind, name: name.into(), attributes: attributes(words) });
    }
    server.show();
}

fn attributes(words: &str) -> Vec<Attribute> {
    let attribute = |(name, value): (&str, &str)| match name.split_once('.') {
        Some((name, resource)) => Attribute::resource(name, resource, value),
        None => Attribute::new(name, value),
    };
    words.split(' ').filter_map(|word| word.split_once('=')).map(attribute).collect()
}

fn poll(Server { batch, now, .. }: &mut Server, liaison: &mut Liaison, stock: &mut Stock) {
    now.0 += 30;
    if liaison.survey(stock, *now).and_then(|()| liaison.survey_nodes(stock)).is_err() {
        liaison.lose_contact();
    }
    batch.mirror(std::mem::take(&mut liaison.report), *now);
    batch.tick(*now);
    let mut calls = batch.take_effects(*now).calls;
    batch.carry_out(Pass::run(batch.view(), *now).into_plan(), *now);
    calls.extend(batch.take_effects(*now).calls);
    calls.into_iter().for_each(|call| drop(liaison.make(call, stock, batch.view())));
}

/// A line is one saved file, with its attributes after `|`, or else a line of maui.ck.
pub fn import(bytes: &[u8]) {
    let [Some(declared), Some(again)] = [[POLICY, NODES, "", ""]; 2].map(declare) else { return };
    let (mut saved, mut maui_ck) = (SavedState::default(), String::new());
    saved.nodes = declared.nodes.clone();
    for line in String::from_utf8_lossy(bytes).lines().take(16) {
        match line.split_once(' ').unwrap_or_default() {
            ("server", words) => saved.server = record(words),
            ("queue", words) => saved.queues.push(record(words)),
            ("array", words) => saved.arrays.push(record(words)),
            ("job", words) => {
                saved.jobs.push(SavedJob { record: record(words), script: Some("true".into()) });
            }
            _ => maui_ck.extend([line, "\n"]),
        }
    }
    let checkpoint = checkpoint::parse(&Source::new("maui.ck", &maui_ck), &mut Vec::new());
    let destination = Destination {
        cluster: Cluster::new("head".into()),
        declared,
        attached: None,
        checkpoint: Some(&checkpoint),
        groups: &|_| None,
        zone: Zone::utc(),
        now: NOW,
    };
    let mut server = Server::resume(import::import(&saved, destination).view.cluster, again);
    for command in ["status physmem=64gb", "wait 90", "end 1"] {
        drop(server.obey(command));
    }
    server.show();
}

fn record(words: &str) -> Record {
    let element = |(name, value): (&str, &str)| {
        name.rsplit('.').fold(value.to_owned(), |inner, name| format!("<{name}>{inner}</{name}>"))
    };
    let (fields, attributes) = words.split_once('|').unwrap_or((words, ""));
    let [fields, attributes] = [fields, attributes]
        .map(|words| words.split(' ').filter_map(|it| it.split_once('=')).map(element).join(""));
    let xml = format!("<x>{fields}<attributes>{attributes}</attributes></x>");
    torque_state::parse("x", &xml).unwrap_or_default()
}
