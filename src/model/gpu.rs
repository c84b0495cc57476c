//! One GPU of a node.

use serde::{Deserialize, Serialize};

use super::{GpuType, Numbers};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// That of its device file.
    pub number: u32,
    pub kind: Option<GpuType>,
    /// Empty where nobody has said.
    pub near_cores: Numbers,
    /// The other GPUs of its node to which it has a direct link.
    pub linked: Numbers,
}

impl Gpu {
    /// A GPU that a site has only counted.
    pub fn numbered(number: u32) -> Self {
        Self { number, kind: None, near_cores: Numbers::default(), linked: Numbers::default() }
    }
}
