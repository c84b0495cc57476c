//! `diagnose`.

use std::process::ExitCode;

use super::Args;

pub fn run(_args: &Args, _kind: crate::model::CredentialKind) -> anyhow::Result<ExitCode> {
    todo!()
}
