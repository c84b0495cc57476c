//! The typed settings of maui.cfg.
//!
//! [`read`] looks each line up in the [`table`], whose rows write into a draft. The finished
//! draft, checked against the nodes file, is the [`Policy`].

mod attach;
mod backfill;
mod control;
mod credentials;
mod cross_check;
mod draft;
mod equipment;
mod fairshare;
mod gres_conf;
mod listing;
mod operation;
mod placement;
mod priority;
mod reader;
mod records;
pub mod reserving;
mod settings;
mod standing;
mod standing_draft;
mod table;
#[cfg(test)]
mod tests;
mod topology;
mod undefined;

pub use attach::*;
pub use backfill::*;
pub use control::*;
pub use credentials::*;
pub use equipment::*;
pub use fairshare::*;
pub use gres_conf::*;
pub use listing::Parameter;
pub use operation::*;
pub use placement::*;
pub use priority::*;
pub use reader::{Change, read, read_site};
pub use records::*;
pub use settings::*;
pub use standing::*;
pub use table::manual;
pub use topology::*;
