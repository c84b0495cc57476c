//! Where qsub runs, and what a path means there.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use bstr::{BString, ByteSlice};

use crate::cli::output;
use crate::model::HostName;
use crate::net;
use crate::site::{Home, torque_home};
use crate::syntax::Source;
use crate::syntax::torque_cfg::{self, TorqueConfig};

pub struct Origin {
    pub host: HostName,
    pub folder: PathBuf,
    pub environment: Vec<(BString, BString)>,
    pub config: TorqueConfig,
}

pub fn bytes(path: &Path) -> BString {
    path.as_os_str().as_bytes().into()
}

/// The torque.cfg in `LANAI_HOME`, or else Torque's.
fn read_config() -> anyhow::Result<TorqueConfig> {
    let homes = [Home::find().path().into(), torque_home()];
    let Some(path) = homes.map(|home| home.join("torque.cfg")).into_iter().find(|it| it.exists())
    else {
        return Ok(TorqueConfig::default());
    };
    // Without it a job would get past the site's filter.
    let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let source = Source::new(&path.to_string_lossy(), &String::from_utf8_lossy(&text));
    let mut problems = Vec::new();
    let config = torque_cfg::parse(&source, &mut problems);
    problems.iter().for_each(output::complain);
    Ok(config)
}

impl Origin {
    pub fn new(host: HostName, folder: PathBuf, environment: Vec<(BString, BString)>) -> Self {
        Self { host, folder, environment, config: TorqueConfig::default() }
    }

    pub fn here() -> anyhow::Result<Self> {
        let real =
            env::current_dir().context("cannot find the current folder; change to another")?;
        // The name that the shell knows is likelier than a mount point to be valid on a node.
        let known = env::var_os("PWD").map(PathBuf::from).filter(|known| {
            known.is_absolute() && fs::canonicalize(known).is_ok_and(|target| target == real)
        });
        let environment = env::vars_os()
            .map(|(name, value)| (name.into_vec().into(), value.into_vec().into()))
            .collect();
        let config = read_config()?;
        let own = || format!("{}{}", net::hostname(), config.host_suffix.as_deref().unwrap_or(""));
        let host = config.submit_host.clone().unwrap_or_else(own).as_str().into();
        Ok(Self { config, ..Self::new(host, known.unwrap_or(real), environment) })
    }

    pub fn variable(&self, wanted: &str) -> Option<&BString> {
        self.environment.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
    }

    /// The value of `-d` or `-w`.
    pub fn existing_folder(&self, path: &[u8]) -> Result<PathBuf, String> {
        let folder = self.absolute(&self.folder, path);
        match fs::metadata(&folder) {
            _ if self.config.trusts_folders => Ok(folder),
            Ok(found) if found.is_dir() => Ok(folder),
            Ok(_) => Err(format!("{} is not a folder", folder.display())),
            Err(error) => Err(format!("{}: {error}", folder.display())),
        }
    }

    /// The value of `-o` or `-e` as `host:path`. The server names a file in a path that ends in `/`.
    pub fn stream(&self, base: &Path, path: &[u8]) -> Result<BString, String> {
        if path.is_empty() || path.iter().any(u8::is_ascii_control) {
            return Err("write the path of a file or a folder".into());
        }
        let is_host = |name: &[u8]| {
            let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
            !name.is_empty() && name.iter().all(fits)
        };
        if path.split_once_str(":").is_some_and(|(host, _)| is_host(host)) {
            return Ok(path.into());
        }
        let file = self.absolute(base, path);
        let mut stream = bstr::concat([self.host.as_str().as_bytes(), b":", &bytes(&file)]);
        if (path.ends_with(b"/") || file.is_dir()) && !stream.ends_with(b"/") {
            stream.push(b'/');
        }
        Ok(stream.into())
    }

    /// No shell reads a `#PBS` line, so the home folder is filled in here.
    fn absolute(&self, base: &Path, path: &[u8]) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(path));
        let in_home = ["$HOME", "${HOME}", "~"].iter().find_map(|it| path.strip_prefix(it).ok());
        let whole = match (in_home, self.variable("HOME")) {
            (Some(rest), Some(home)) => base.join(OsStr::from_bytes(home)).join(rest),
            _ => base.join(path),
        };
        whole.components().collect()
    }
}
