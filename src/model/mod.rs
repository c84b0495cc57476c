//! Plain typed data. A [`Cluster`] holds [`Node`]s, [`Queue`]s and [`Job`]s. A job's [`Request`]
//! says what it needs, and its [`Allocation`] which cores and devices it got.

mod acl;
mod allocation;
mod by_host;
mod cluster;
mod credential;
mod fairshare;
mod gpu;
mod job;
mod job_id;
mod names;
mod node;
mod numbers;
mod options;
mod placement;
mod request;
mod reservation;
mod settings;
mod size;
mod statistics;
mod time;

pub use acl::*;
pub use allocation::*;
pub use by_host::*;
pub use cluster::*;
pub use credential::*;
pub use fairshare::*;
pub use gpu::*;
pub use job::*;
pub use job_id::*;
pub use names::*;
pub use node::*;
pub use numbers::*;
pub use options::*;
pub use placement::*;
pub use request::*;
pub use reservation::*;
pub use settings::*;
pub use size::*;
pub use statistics::*;
pub use time::*;
