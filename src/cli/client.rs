//! A command's connection to the server.

use crate::net::Endpoint;
use crate::wire::{Answer, Attribute, Body, Object, ObjectKind, Rejection, WireError};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("cannot connect to server {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("no answer from server {server}: {cause}")]
    Unanswered { server: Endpoint, cause: WireError },
}

pub struct Client {}

impl Client {
    /// Connects to `server` (the `head` of `batch@head`), or else to the default server.
    pub fn connect(_server: Option<&str>) -> Result<Self, ClientError> {
        todo!()
    }

    pub fn call(&mut self, _body: Body, _extension: Option<&str>) -> Result<Answer, ClientError> {
        todo!()
    }

    /// An empty name means all objects of the kind, an empty list all attributes.
    pub fn status(
        &mut self,
        _kind: ObjectKind,
        _name: &str,
        _wanted: Vec<Attribute>,
    ) -> Result<Vec<Object>, ClientError> {
        todo!()
    }
}
