//! What qstat, pbsnodes and qmgr share: connections by server name, and status objects as text.

mod json;
pub mod xml;

use std::borrow::Cow;
use std::collections::hash_map::{Entry, HashMap};
use std::process::ExitCode;

pub use json::print_json;

use super::client::{Client, ClientError};
use super::output::{self, printable};
use crate::model::{Timestamp, Zone};
use crate::wire::{Attribute, Object, ObjectKind, TORQUE_VERSION};

/// Before the last one.
const TRIES: usize = 2;

/// One connection to each server that a command names. `None` is the default server.
#[derive(Default)]
pub struct Servers(HashMap<Option<String>, Client>);

impl Servers {
    pub fn ask<T>(
        &mut self,
        server: Option<&str>,
        question: impl FnOnce(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let mut connection = match self.0.entry(server.map(Into::into)) {
            Entry::Occupied(open) => open,
            Entry::Vacant(closed) => closed.insert_entry(Client::connect(server)?),
        };
        let answer = question(connection.get_mut());
        if matches!(answer, Err(ClientError::Unanswered { .. })) {
            connection.remove();
        }
        answer
    }

    /// For a question that changes nothing: it is put again if the server went away over it.
    pub fn query<T>(
        &mut self,
        server: Option<&str>,
        question: impl Fn(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let mut answers = (0..TRIES).map(|_| self.ask(server, &question));
        let last_word =
            answers.find(|answer| !matches!(answer, Err(ClientError::Unanswered { .. })));
        last_word.unwrap_or_else(|| self.ask(server, &question))
    }

    /// The server's own status.
    pub fn describe(&mut self, server: Option<&str>) -> Result<Object, ClientError> {
        self.query(server, |client| {
            let mut found = client.status(ObjectKind::Server, "", Vec::new())?;
            found.pop().ok_or_else(|| client.unexpected())
        })
    }
}

/// In Torque's form, from which tools tell it from PBS Pro.
pub fn print_version() -> anyhow::Result<ExitCode> {
    let own = env!("CARGO_PKG_VERSION");
    output::print(&format!("Version: {TORQUE_VERSION}\nCommit: lanai {own}\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// An attribute's value, fit for one line of output.
pub fn shown(attribute: &Attribute) -> Cow<'_, str> {
    match attribute.text() {
        Cow::Borrowed(text) => printable(text),
        Cow::Owned(text) => printable(&text).into_owned().into(),
    }
}

/// The [`shown`] value of an attribute such as `euser` or `Resource_List.mem`.
pub fn field<'a>(object: &'a Object, full_name: &str) -> Option<Cow<'a, str>> {
    Attribute::find(&object.attributes, full_name).map(shown)
}

pub fn field_or<'a>(object: &'a Object, full_name: &str, absent: &'a str) -> Cow<'a, str> {
    field(object, full_name).unwrap_or(absent.into())
}

/// An attribute in seconds since the epoch, as `Fri Dec 25 11:44:43 2026`.
pub fn date<'a>(attribute: &'a Attribute, zone: &Zone) -> Cow<'a, str> {
    let text = shown(attribute);
    text.parse().map_or(text, |epoch| zone.local(Timestamp(epoch)).format("%c").to_string().into())
}

/// An object from lines of `name = value`, where `name` may be `Resource_List.mem`.
#[cfg(test)]
pub fn object(kind: ObjectKind, name: &str, lines: &[&str]) -> Object {
    let attributes = lines.iter().map(|line| {
        let (name, value) = line.split_once(" = ").unwrap();
        match name.split_once('.') {
            Some((name, resource)) => Attribute::resource(name, resource, value),
            None => Attribute::new(name, value),
        }
    });
    Object { kind, name: name.into(), attributes: attributes.collect() }
}
