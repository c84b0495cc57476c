//! The options by which an admin watches a daemon.

use std::net::SocketAddr;

use tracing::Level;

use crate::daemon::metrics;
use crate::sys::log::{self, Format};

#[derive(clap::Args)]
pub struct Logging {
    /// How to write the log
    #[arg(long, value_name = "FORMAT", env = "LANAI_LOG_FORMAT", hide_env_values = true)]
    #[arg(default_value = "text", ignore_case = true)]
    pub log_format: Format,
}

impl Logging {
    /// `LANAI_LOG` names another level than `default`.
    pub fn start_on_stderr(&self, default: Level) {
        log::start(self.log_format, log::chosen_level().unwrap_or(default), std::io::stderr);
    }
}

#[derive(clap::Args)]
pub struct Observing {
    /// Serve Prometheus metrics at /metrics; a port alone is on loopback
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = metrics::address)]
    pub metrics: Option<SocketAddr>,
    #[command(flatten)]
    pub logging: Logging,
}
