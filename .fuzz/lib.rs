//! Lanai's pure modules, built alone so that no socket, store or TLS is instrumented.

// Only the daemons and the commands use the rest of them.
#![allow(dead_code, unused_imports)]

#[path = "../src/batch/mod.rs"]
mod batch;
#[path = "../src/model/mod.rs"]
mod model;
#[path = "../src/policy/mod.rs"]
mod policy;
#[path = "../src/sched/mod.rs"]
mod sched;
#[path = "../src/syntax/mod.rs"]
mod syntax;
#[path = "../src/wire/mod.rs"]
mod wire;

#[path = "../src/fuzzing/mod.rs"]
pub mod fuzzing;
