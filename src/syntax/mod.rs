//! Parsers for every text that Lanai reads; `grammar/` has their EBNF.
//!
//! The parser of a file takes a [`Source`], and reports each problem as a [`Diagnostic`] that
//! marks a [`Span`] of it. It then goes on with the next line.

pub mod array;
pub mod assignments;
pub mod checkpoint;
pub mod date;
pub mod depend;
mod diagnostic;
pub mod directives;
#[cfg(test)]
pub mod examples;
pub mod fairshare_file;
pub mod gres_conf;
pub mod maui_cfg;
pub mod mom_config;
pub mod nodes;
pub mod priority_formula;
pub mod qmgr;
pub mod quantity;
pub mod request;
pub mod staging;
pub mod task_request;
pub mod torque_cfg;
pub mod torque_state;
pub mod trace;
pub mod values;

pub use diagnostic::*;
