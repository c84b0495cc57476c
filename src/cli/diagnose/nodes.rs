//! `diagnose`.

use std::process::ExitCode;

use super::Args;

pub fn run(_args: &Args) -> anyhow::Result<ExitCode> {
    todo!()
}

pub fn frames(_args: &Args) -> anyhow::Result<ExitCode> {
    todo!()
}

pub fn partitions(_args: &Args) -> anyhow::Result<ExitCode> {
    todo!()
}
