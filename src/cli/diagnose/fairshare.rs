//! `diagnose`.

use std::process::ExitCode;

use super::Args;

pub fn run(_args: &Args) -> anyhow::Result<ExitCode> {
    todo!()
}
