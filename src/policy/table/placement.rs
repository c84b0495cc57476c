//! The rows of one topic.

use super::Row;

pub const PLAIN: &[Row] = &[];

pub const NODECFG: &[Row] = &[];
