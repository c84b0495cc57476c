//! Which of Torque's own moms a node has.

use serde::{Deserialize, Serialize};

use super::Numbers;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StockMom {
    pub series: Series,
    /// What a mom that was built with cgroups tells of its hardware.
    pub cgroups: Option<Hardware>,
}

/// The releases that speak alike.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
pub enum Series {
    #[serde(rename = "4.2")]
    #[strum(serialize = "4.2")]
    From4_2,
    #[serde(rename = "5.0")]
    #[strum(serialize = "5.0 to 6.0")]
    From5_0,
    #[serde(rename = "6.1")]
    #[strum(serialize = "6.1")]
    From6_1,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    /// What the mom calls its host.
    pub name: String,
    /// The kernel's numbers: of each core's first thread, and then of the other threads.
    pub processors: Vec<u32>,
    pub memory_nodes: Numbers,
    /// Whether it knows GPUs, and so closes them to every job that is not given them.
    pub confines_gpus: bool,
}

impl StockMom {
    /// Whether it leaves it to the server to ask for usage, to have output copied, and to end a job.
    pub fn needs_tending(&self) -> bool {
        self.series < Series::From6_1
    }

    /// Moms share a job only if this is the same.
    pub fn build(&self) -> (Series, bool) {
        (self.series, self.cgroups.is_some())
    }
}

impl Hardware {
    /// The processors behind these cores of the nodes file, which may count more than there are.
    pub fn processors_of(&self, cores: &Numbers) -> Numbers {
        let place = |core: u32| (core as usize).checked_rem(self.processors.len());
        cores.iter().filter_map(place).map(|place| self.processors[place]).collect()
    }
}
