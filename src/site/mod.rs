//! A site's files: where they lie ([`Home`], [`SiteFiles`]) and what they say ([`Site`]).

mod checkpoint;
mod home;
mod load;
mod server_priv;

pub use checkpoint::*;
pub use home::*;
pub use load::*;
pub use server_priv::*;
