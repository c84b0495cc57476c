//! The server's log: stderr, a file that is rolled, and syslog, as the policy of the moment says.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use chrono::{SecondsFormat, Utc};
use serde_json::json;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use super::{Options, lock};
use crate::batch::{Event, Setup};
use crate::policy::LogPolicy;
use crate::sys::log::{self, Format};

static LOG: LazyLock<Mutex<Log>> =
    LazyLock::new(|| Mutex::new(Log::new(&LogPolicy::default(), None, None)));

/// Until it is told to [`follow`] a policy, the log goes to stderr.
pub fn start(format: Format) {
    log::start(format, Level::DEBUG, Lines);
}

/// In JSON, what the line says of a job comes in fields too.
pub(super) fn tell(event: &Event) {
    match (event, log::format()) {
        (Event::Job(step, job), Format::Json) => tracing::info!(
            event = <&str>::from(step),
            job = %job.id,
            user = %job.credentials.user,
            queue = %job.credentials.class,
            "{event}"
        ),
        _ => tracing::info!("{event}"),
    }
}

pub(super) fn follow(policy: &LogPolicy, options: &Options) {
    let file = policy.path().map(|path| options.output_path(Some(&path), "log/maui.log"));
    let syslog = (options.setup == Setup::Cluster).then(|| "/dev/log".into());
    let mut log = lock(&LOG);
    if log.policy != *policy {
        *log = Log::new(policy, file, syslog);
    }
}

struct Log {
    level: Level,
    policy: LogPolicy,
    file: Option<PathBuf>,
    syslog: Option<PathBuf>,
    /// Whether the last line did not reach the file.
    is_failing: bool,
}

impl Log {
    fn new(policy: &LogPolicy, file: Option<PathBuf>, syslog: Option<PathBuf>) -> Self {
        let level = log::chosen_level().unwrap_or(match policy.level {
            0 => Level::WARN,
            1..=3 => Level::INFO,
            _ => Level::DEBUG,
        });
        Self { level, policy: policy.clone(), file, syslog, is_failing: false }
    }

    /// Gives what is left for stderr.
    fn record(&mut self, level: Level, text: &str) -> String {
        if level > self.level {
            return String::new();
        }
        let line = text.trim_end().replace(char::is_control, " ") + "\n";
        // Syslog loses lines by its nature.
        let _ = self.tell_syslog(level, &line);
        let Some(path) = &self.file else { return line };
        let result = append(path, &line, &self.policy);
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        match result {
            Err(error) if !was_failing => {
                let path = path.display();
                let notice =
                    own_line(format!("cannot write {path}, so the log goes here: {error}"));
                format!("{notice}\n{line}")
            }
            Ok(()) if level > Level::WARN => String::new(),
            _ => line,
        }
    }

    fn tell_syslog(&self, level: Level, line: &str) -> io::Result<()> {
        let Some((facility, path)) = self.policy.syslog.zip(self.syslog.as_ref()) else {
            return Ok(());
        };
        let severity = match level {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        let text = match (log::format(), line.split_once(' ')) {
            // Syslog has its own time stamps.
            (Format::Text, Some((_, text))) => text.trim(),
            _ => line.trim(),
        };
        let message = format!("<{}>lanai[{}]: {text}", facility * 8 + severity, std::process::id());
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.send_to(message.as_bytes(), path).map(drop)
    }
}

/// A warning about the log, which cannot go through it.
fn own_line(message: String) -> String {
    match log::format() {
        Format::Text => message,
        Format::Json => {
            let timestamp = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
            json!({ "timestamp": timestamp, "level": "WARN", "message": message }).to_string()
        }
    }
}

/// The file is opened for each line, so another program may move it away at any time.
fn append(path: &Path, line: &str, policy: &LogPolicy) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(file) if file.is_file() && (1..=file.len()).contains(&policy.max_size.0) => {
            roll(path, policy.roll_depth)?;
        }
        Ok(_) => {}
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all)?,
    }
    File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
}

/// `maui.log` becomes `maui.log.1`, that becomes `maui.log.2`, and so on up to `depth`.
fn roll(path: &Path, depth: u64) -> io::Result<()> {
    let aged = |age| {
        let mut name = path.as_os_str().to_owned();
        name.push(if age == 0 { String::new() } else { format!(".{age}") });
        name
    };
    if depth == 0 {
        return fs::remove_file(path);
    }
    (0..depth).rev().try_for_each(|age| match fs::rename(aged(age), aged(age + 1)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    })
}

struct Lines;

/// Gets each line in one piece.
struct Line(Level);

impl MakeWriter<'_> for Lines {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line(Level::INFO)
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        Line(*event.level())
    }
}

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let rest = lock(&LOG).record(self.0, &String::from_utf8_lossy(bytes));
        io::stderr().write_all(rest.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Bytes;

    fn log(policy: &LogPolicy, file: Option<PathBuf>, syslog: Option<PathBuf>) -> Log {
        Log { level: Level::INFO, ..Log::new(policy, file, syslog) }
    }

    #[test]
    fn a_full_file_is_rolled_and_only_warnings_reach_stderr() {
        let folder = tempfile::tempdir().unwrap();
        let policy = LogPolicy { max_size: Bytes(4), roll_depth: 2, ..LogPolicy::default() };
        let mut log = log(&policy, Some(folder.path().join("log/maui.log")), None);
        for text in ["one", "two", "three"] {
            assert_eq!(log.record(Level::INFO, text), "");
        }
        assert_eq!(log.record(Level::DEBUG, "detail"), "");
        assert_eq!(log.record(Level::WARN, "a\nb\n"), "a b\n");
        let read = |end| fs::read_to_string(folder.path().join(format!("log/maui.log{end}")));
        let texts = ["", ".1", ".2", ".3"].map(|end| read(end).unwrap_or_default());
        assert_eq!(texts, ["a b\n", "three\n", "two\n", ""]);
    }

    #[test]
    fn what_the_file_does_not_take_goes_to_stderr() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = log(&LogPolicy::default(), Some(folder.path().into()), None);
        let first = log.record(Level::INFO, "one");
        assert!(first.starts_with("cannot write ") && first.ends_with("\none\n"), "{first}");
        assert_eq!(log.record(Level::INFO, "two"), "two\n");
    }

    #[test]
    fn syslog_gets_the_facility_and_the_severity() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("syslog");
        let daemon = UnixDatagram::bind(&path).unwrap();
        let policy = LogPolicy { syslog: Some(19), ..LogPolicy::default() };
        log(&policy, None, Some(path)).record(Level::WARN, "12:00  WARN trouble\n");
        let mut message = [0; 99];
        let length = daemon.recv(&mut message).unwrap();
        let expected = format!("<156>lanai[{}]: WARN trouble", std::process::id());
        assert_eq!(&message[..length], expected.as_bytes());
    }
}
