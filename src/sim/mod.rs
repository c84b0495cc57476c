//! `lanai simulate`: the server itself on a virtual clock, with moms that do as they are told.
//!
//! A [`Workload`] is read from traces or generated. [`replay`] submits it to a [`Stage`], which is a
//! site's `Batch`, and yields a [`History`]. [`Figures`] sum that up, and [`report`] draws it.

mod figures;
mod generate;
mod meter;
mod remarks;
mod replay;
pub mod report;
mod stage;
#[cfg(test)]
mod tests;
mod workload;

pub use figures::{Figures, headlines, span_in_words};
pub use generate::Mix;
pub use remarks::Remarks;
pub use replay::{History, replay};
pub use stage::Stage;
pub use workload::{Walltimes, Workload};
