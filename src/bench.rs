//! What the benchmarks and the long tests reach into. Not part of the product.

mod busy;
mod large;
mod moms;
mod snapshot;
mod stage;

pub use busy::Gpus;
pub use moms::Moms;
pub use stage::Stage;
