//! The typed settings of maui.cfg.

mod settings;
mod standing;

pub use settings::*;
pub use standing::*;
