//! The rows of one topic.

use super::Row;

pub const PLAIN: &[Row] = &[];
