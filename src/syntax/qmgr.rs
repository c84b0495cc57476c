//! qmgr's commands.

use std::sync::Arc;

use super::{Diagnostic, Source, Span};
use crate::wire::Manage;

/// The changes that a site's `qmgr` file makes, each with its place. `list` and `print` make none.
pub fn changes(_source: &Arc<Source>, _problems: &mut Vec<Diagnostic>) -> Vec<(Span, Manage)> {
    todo!()
}
