//! The GPUs of a node.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Bytes, ConfigLine, GpuType, GresName, Numbers};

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
    /// Added to the number of a MIG instance's file, which may also be that of a whole card.
    pub const FIRST_INSTANCE: u32 = 1000;

    /// A GPU that a site has only counted.
    pub fn numbered(number: u32) -> Self {
        Self { number, kind: None, near_cores: Numbers::default(), linked: Numbers::default() }
    }

    /// The number of the device that has these files.
    pub fn number_of(files: &[String]) -> Option<u32> {
        let numbered = files.iter().filter_map(|file| {
            let stem = file.trim_end_matches(|c: char| c.is_ascii_digit());
            Some((stem, u32::from(file[stem.len()..].parse::<u16>().ok()?)))
        });
        let last = |name| numbered.clone().rfind(|(stem, _)| stem.ends_with(name)).map(|it| it.1);
        (last("nvidia-cap").map(|number| Self::FIRST_INSTANCE + number))
            .or_else(|| last("renderD"))
            .or_else(|| numbered.clone().next().map(|(_, number)| number))
    }

    /// What this leaves unsaid is taken from `other`.
    pub fn or(&self, other: &Self) -> Self {
        let own = |own: &Numbers, other: &Numbers| if own.is_empty() { other } else { own }.clone();
        Self {
            number: self.number,
            kind: self.kind.clone().or_else(|| other.kind.clone()),
            near_cores: own(&self.near_cores, &other.near_cores),
            linked: own(&self.linked, &other.linked),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    #[default]
    Nvidia,
    Amd,
}

impl Vendor {
    /// The variable that selects a job's GPUs.
    pub const fn selector(self) -> &'static str {
        match self {
            Self::Nvidia => "CUDA_VISIBLE_DEVICES",
            Self::Amd => "ROCR_VISIBLE_DEVICES",
        }
    }

    /// What the selector calls a device when nothing but its number is known.
    pub fn usual_ordinal(self, number: u32) -> u32 {
        const FIRST_RENDER_NODE: u32 = 128;
        match self {
            Self::Amd if number >= FIRST_RENDER_NODE => number - FIRST_RENDER_NODE,
            _ => number,
        }
    }
}

/// Who may compute on a card. The numbers are those of Torque's `gpu_flags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GpuMode {
    Shared = 0,
    Prohibited = 2,
    ExclusiveProcess = 3,
}

impl GpuMode {
    /// Those that a job may ask for. The driver no longer has a mode for one thread.
    pub fn named(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "default" | "shared" => Some(Self::Shared),
            "exclusive" | "exclusive_process" | "exclusive_thread" => Some(Self::ExclusiveProcess),
            _ => None,
        }
    }
}

/// The generic resources that a mom says its node has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeGres {
    /// By rising number.
    pub gpus: Vec<Gpu>,
    /// In the node's own gres.conf. `None` if the GPUs were detected.
    pub declared_at: Option<ConfigLine>,
    pub vendor: Vendor,
    /// The other resources of its gres.conf.
    pub counts: BTreeMap<GresName, u64>,
}

/// What runs on a GPU, as its driver tells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuUse {
    /// A MIG instance has no such figure.
    pub percent: Option<u32>,
    /// That of `processes`.
    pub memory: Bytes,
    pub processes: Vec<u32>,
}

/// Why no job may get a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    /// By an admin, whose note may be empty.
    Offline {
        note: String,
    },
    Failed {
        fault: String,
    },
    /// Its mom used to detect it.
    Vanished,
    /// By processes of no job.
    Occupied {
        processes: Vec<u32>,
    },
}

impl Withheld {
    pub fn state(&self) -> &'static str {
        match self {
            Self::Offline { .. } => "offline",
            Self::Failed { .. } | Self::Vanished => "down",
            Self::Occupied { .. } => "busy",
        }
    }

    /// Empty for an admin's mark without a note.
    pub fn cause(&self) -> String {
        match self {
            Self::Offline { note: cause } | Self::Failed { fault: cause } => cause.clone(),
            Self::Vanished => "the node no longer has it".into(),
            Self::Occupied { processes } => {
                format!("in use outside any job, by pid {}", processes.iter().join(", "))
            }
        }
    }
}

/// `offline: bad fan`.
impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause().as_str() {
            "" => f.write_str(self.state()),
            cause => write!(f, "{}: {cause}", self.state()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_has_the_number_of_the_file_that_is_its_own() {
        let number = |files: &str| Gpu::number_of(&files.split(',').map(Into::into).collect_vec());
        assert_eq!(number("/dev/nvidia12"), Some(12));
        assert_eq!(number("/dev/kfd,/dev/dri/card1,/dev/dri/renderD128"), Some(128));
        assert_eq!(number("/dev/nvidia0,/dev/c/nvidia-cap3,/dev/c/nvidia-cap4"), Some(1004));
        assert_eq!([number("/dev/null"), number("/dev/gpu99999999999")], [None, None]);
    }
}
