//! How the scheduler and a batch server apart from it reach each other.

use std::path::PathBuf;

use crate::model::{HostName, Seconds};

#[derive(Clone, Debug)]
pub struct AttachPolicy {
    /// `RMCFG HOST`; `None` for Torque's default server.
    pub host: Option<HostName>,
    /// `RMCFG PORT`.
    pub port: Option<u16>,
    /// `RMEPORT`, where the server's wake-up calls arrive.
    pub wake_port: u16,
    /// `SERVERPORT`, where Maui's commands arrive from other hosts.
    pub command_port: u16,
    /// `RMCFG TIMEOUT`.
    pub timeout: Seconds,
    /// `RMPOLLINTERVAL`.
    pub poll_interval: Seconds,
    /// `CHECKPOINTFILE`.
    pub checkpoint: PathBuf,
}

impl Default for AttachPolicy {
    fn default() -> Self {
        Self {
            host: None,
            port: None,
            wake_port: 15004,
            command_port: 40559,
            timeout: Seconds(9),
            poll_interval: Seconds(60),
            checkpoint: "maui.ck".into(),
        }
    }
}
