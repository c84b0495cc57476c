//! Lanai: a drop-in replacement for the Maui scheduler and the Torque batch server.
//!
//! The product is its commands, so the library offers only [`run`]. `docs/architecture.md` maps
//! the modules.

// Pure: told the time, they return decisions.
mod batch;
mod model;
mod policy;
mod sched;
mod syntax;
mod wire;

// These do the I/O, and import the pure ones.
mod cli;
mod daemon;
mod mom;
mod net;
mod sandbox;
mod sim;
mod site;
mod store;
mod sys;

#[cfg(test)]
mod fuzzing;
#[cfg(test)]
mod scenarios;

#[cfg(feature = "bench")]
#[doc(hidden)]
pub mod bench;

#[cfg(any(test, feature = "bench"))]
#[doc(hidden)]
pub mod faults;

pub use cli::run;
#[doc(hidden)]
pub use cli::run_qsub;
