//! The typed settings of maui.cfg.
//!
//! [`read`] looks each line up in the [`table`], whose rows write into a draft. The finished
//! draft, checked against the nodes file, is the [`Policy`].

mod cross_check;
mod draft;
mod reader;
mod settings;
mod standing;
mod table;
#[cfg(test)]
mod tests;

pub use reader::{Change, read};
pub use settings::*;
pub use standing::*;
pub use table::manual;
