//! The form of a daemon's log: text, or a JSON object on each line.

use std::sync::OnceLock;

use tracing::Level;
use tracing_subscriber::fmt::MakeWriter;

static FORMAT: OnceLock<Format> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start<W>(format: Format, level: Level, writer: W)
where
    W: for<'w> MakeWriter<'w> + Send + Sync + 'static,
{
    let log = tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false);
    let log = log.with_target(false).with_max_level(level);
    match FORMAT.get_or_init(|| format) {
        Format::Text => log.init(),
        Format::Json => log.json().flatten_event(true).init(),
    }
}

/// Text in a process that has no log.
pub fn format() -> Format {
    FORMAT.get().copied().unwrap_or(Format::Text)
}

/// The one that `LANAI_LOG` names.
pub fn chosen_level() -> Option<Level> {
    std::env::var("LANAI_LOG").ok()?.parse().ok()
}
