//! A URL of PostgreSQL. Nothing here shows it as it was written, since it may hold a password.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt, fs};

use anyhow::{Context, ensure};
use itertools::Itertools;
use postgres::config::{Host, TargetSessionAttrs};
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;

const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIME: Duration = Duration::from_secs(2);
/// After so long without a sign of the other host a connection is broken.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Address {
    config: Config,
    tls: MakeRustlsConnect,
    /// Read for each connection, so that the password can change while a server runs.
    password_file: Option<PathBuf>,
}

/// The value of a parameter that the `postgres` crate does not know, decoded as one that it does.
fn decoded(value: &str) -> anyhow::Result<String> {
    let config: Config = format!("postgres://?options={}", value.replace('@', "%40")).parse()?;
    Ok(config.get_options().unwrap_or_default().into())
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "write it like postgres://USER@HOST/DATABASE"
        );
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // Otherwise a part of the password would be taken for the host, and shown.
        ensure!(
            base.matches('@').count() <= 1 && !query.contains('@'),
            "in a user's name, a password or a path, write @ as %40 and ? as %3F"
        );
        let (mut mode, mut roots, mut password_file) = (tls::Mode::Prefer, None, None);
        let mut others = Vec::new();
        for parameter in query.split('&').filter(|it| !it.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", name)) => mode = name.parse().ok().context(tls::MODES)?,
                Some(("sslrootcert", path)) => roots = Some(decoded(path)?.into()),
                Some(("password_file", path)) => password_file = Some(decoded(path)?.into()),
                _ => others.push(parameter),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse()?;
        ensure!(
            !config.get_hosts().is_empty(),
            "it names no host; for a Unix socket write postgres:///DATABASE?host=/run/postgresql"
        );
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("lanai");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIME);
        }
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config.ssl_mode(mode.into()).tcp_user_timeout(SILENCE);
        config.keepalives_idle(SILENCE).keepalives_interval(Duration::from_secs(1));
        Ok(Self { config, tls: tls::connector(mode, roots)?, password_file })
    }
}

impl Address {
    pub(in crate::store) fn connect(&self) -> anyhow::Result<Client> {
        let mut config = self.config.clone();
        if let Some(path) = &self.password_file {
            let text = fs::read_to_string(path);
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            config.password(text.lines().next().unwrap_or_default());
        }
        Ok(config.connect(self.tls.clone())?)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports().iter().cycle().chain(std::iter::repeat(&DEFAULT_PORT));
        let mut hosts = self.config.get_hosts().iter().zip(ports).map(|(host, port)| match host {
            Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
            Host::Tcp(name) => format!("{name}:{port}"),
            Host::Unix(path) => format!("{}:{port}", path.to_string_lossy().replace('/', "%2F")),
        });
        let user = self.config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let database = self.config.get_dbname().unwrap_or_default();
        write!(f, "postgres://{user}{}/{database}", hosts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(url: &str) -> String {
        url.parse().map_or_else(|error| format!("{error:#}"), |it: Address| it.to_string())
    }

    #[test]
    fn an_address_is_shown_and_refused_without_its_password() {
        for (url, expected) in [
            ("postgres://ann:secret@db/jobs", "postgres://ann@db:5432/jobs"),
            ("postgresql://a:1,[::1]:2/jobs?password=secret", "postgres://a:1,[::1]:2/jobs"),
            ("postgres://ann:a/secret@db/jobs?sslmode=require", "postgres://ann@db:5432/jobs"),
            ("postgres:///jobs?host=/run/pg", "postgres://%2Frun%2Fpg:5432/jobs"),
            ("postgres://ann:a@secret@db/jobs", "write @ as %40"),
            ("postgres://ann:a?secret@db/jobs", "? as %3F"),
            ("postgres://db/jobs?password=a@secret", "write @ as %40"),
            ("postgres://ann:secret/jobs", "invalid value for option `port`"),
            ("postgress://ann:secret@db/jobs", "write it like postgres://"),
            ("host=db password=secret", "write it like postgres://"),
            ("postgres://ann:secret@/jobs", "it names no host"),
            ("postgres://ann:secret@db/jobs?sslmode=yes", "sslmode is one of disable,"),
            ("postgres://ann:secret@db/jobs?sslmode=verify-ca", "needs sslrootcert"),
            ("postgres://ann:secret@db/jobs?sslrootcert=%2Fno%2Fca", "cannot read /no/ca"),
            ("postgres://ann:secret@db/jobs?colour=red", "unknown option `colour`"),
        ] {
            let shown = shown(url);
            assert!(shown.contains(expected) && !shown.contains("secret"), "{url}: {shown}");
        }
    }
}
