//! Names and ids, each a type of its own.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        name!($(#[$doc])* $name, SmolStr::new);
    };
    ($(#[$doc:meta])* $name:ident, $normalize:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(SmolStr);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self($normalize(text))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

name!(UserName);
name!(GroupName);
name!(AccountName);
name!(QosName);
name!(
    /// A Torque queue, which Maui calls a class.
    QueueName
);
name!(
    /// A node, a server or a submit host.
    HostName
);
name!(
    /// A node property, which Maui calls a feature.
    Feature
);
name!(ReservationName);
name!(PartitionName);
name!(
    /// A generic resource, in lower case. `gpu`, `gpus` and `ngpus` are one name.
    GresName,
    canonical_gres
);

name!(
    /// A kind of GPU, in lower case: the `a100` of `gpu:a100@2`.
    GpuType,
    |text: &str| SmolStr::new(text.to_lowercase())
);

fn canonical_gres(text: &str) -> SmolStr {
    match text.to_lowercase().as_str() {
        "gpus" | "ngpus" => GresName::GPU.0,
        other => SmolStr::new(other),
    }
}

impl GresName {
    pub const GPU: Self = Self(SmolStr::new_inline("gpu"));

    pub fn is_gpu(&self) -> bool {
        *self == Self::GPU
    }
}

impl PartitionName {
    /// The partition of a node that is given none.
    pub const DEFAULT: Self = Self(SmolStr::new_inline("DEFAULT"));
}

impl QosName {
    /// The QOS of a job that asks for none.
    pub const DEFAULT: Self = Self(SmolStr::new_inline("DEFAULT"));
}

impl HostName {
    /// The name without its domain. An IP address has none.
    pub fn short(&self) -> &str {
        match self.0.split_once('.') {
            Some((host, _)) if host.parse::<u8>().is_err() => host,
            _ => &self.0,
        }
    }

    /// Whether both name one host: case is ignored, and one of them may leave out the domain.
    pub fn is_same_host(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
            || self.short().eq_ignore_ascii_case(&other.0)
            || other.short().eq_ignore_ascii_case(&self.0)
    }
}

/// A line of a configuration file, kept so that a decision can name its cause.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ConfigLine {
    pub file: SmolStr,
    pub line: u32,
}

impl fmt::Display for ConfigLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_gpu_is_one_resource() {
        for spelling in ["gpu", "GPUS", "nGpus"] {
            assert!(GresName::from(spelling).is_gpu());
        }
        assert_eq!(GresName::from("MATLAB").as_str(), "matlab");
    }

    #[test]
    fn a_host_may_be_named_without_its_domain() {
        let same = |a, b| HostName::from(a).is_same_host(&HostName::from(b));
        assert!(same("Node1", "node1.example.org"));
        assert!(!same("node1.a.org", "node1.b.org"));
        assert!(!same("node1", "node10"));
        assert!(!same("10", "10.0.0.1"));
    }
}
