//! A site's files: where they lie ([`Home`], [`SiteFiles`]) and what they say ([`Site`]).

mod home;
mod load;

pub use home::*;
pub use load::*;
