//! Torque's nodes file.

use std::sync::Arc;

use super::{Diagnostic, Source};
use crate::model::NodeSpec;

pub fn parse(_source: &Arc<Source>, _problems: &mut Vec<Diagnostic>) -> Vec<NodeSpec> {
    todo!()
}
