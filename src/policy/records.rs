//! Logs, statistics and the programs that hear of events.

#[derive(Clone, Debug, Default)]
pub struct RecordsPolicy {
    /// `STATDIR`.
    pub stat_dir: Option<std::path::PathBuf>,
}
