//! The user that a job runs as.

use std::ffi::CString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::unistd::{Gid, Group, Uid, User, getgrouplist};

use crate::model::{GroupName, HostName, UserName};
use crate::mom::launch::Launch;
use crate::sys::identity::Identity;

const PLAIN_SHELL: &str = "/bin/sh";

pub struct Account {
    pub uid: Uid,
    pub identity: Identity,
    pub home: PathBuf,
    /// The one that the job names, else the user's own.
    pub shell: PathBuf,
}

/// How long an answer of the user database serves for the jobs that follow.
const FRESH_TIME: Duration = Duration::from_secs(2);

/// The user database, which may be on another host.
#[derive(Default)]
pub struct Directory(Option<Answer>);

struct Answer {
    names: (UserName, Option<GroupName>),
    given: Instant,
    uid: Uid,
    identity: Identity,
    entry: Option<User>,
}

impl Directory {
    pub fn account(&mut self, launch: &Launch) -> anyhow::Result<Account> {
        let names = (launch.job.user.clone(), launch.job.group.clone());
        let known = self.0.take().filter(|it| it.names == names && it.given.elapsed() < FRESH_TIME);
        let answer = known.map_or_else(|| Answer::ask(launch), Ok)?;
        Ok(Account::new(launch, self.0.insert(answer)))
    }
}

impl Answer {
    fn ask(launch: &Launch) -> anyhow::Result<Self> {
        let name = launch.job.user.as_str();
        let entry = User::from_name(name).with_context(|| format!("cannot look up {name:?}"))?;
        let uid = match (&entry, name.parse()) {
            (Some(entry), _) => entry.uid,
            (None, Ok(uid)) if launch.is_sandbox() => Uid::from_raw(uid),
            (None, _) => bail!("there is no user {name:?}"),
        };
        let identity = match Uid::effective() {
            own if own.is_root() => identity(launch, uid, entry.as_ref())?,
            own if own == uid => Identity::Own,
            _ => bail!("only a mom that root started can run the jobs of {name:?}"),
        };
        let names = (launch.job.user.clone(), launch.job.group.clone());
        Ok(Self { names, given: Instant::now(), uid, identity, entry })
    }
}

impl Account {
    fn new(launch: &Launch, answer: &Answer) -> Self {
        let entry = answer.entry.clone();
        let (mut home, mut shell) = entry.map(|entry| (entry.dir, entry.shell)).unwrap_or_default();
        // Containers and test runners use accounts that nobody could log in to.
        if launch.is_sandbox() {
            let offered = ["PBS_O_HOME", "PBS_O_WORKDIR"].map(|name| launch.job.variable(name));
            let mut homes = [home].into_iter().chain(offered.into_iter().flatten().map(Into::into));
            let is_open = |home: &PathBuf| {
                home.is_dir() && answer.identity.act(|| home.join(".").metadata()).is_ok()
            };
            home = homes.find(is_open).unwrap_or("/".into());
            if shell.ends_with("nologin") || shell.ends_with("false") {
                shell = PLAIN_SHELL.into();
            }
        }
        let shell = match chosen_shell(&launch.job.shells, &launch.node) {
            Some(chosen) => chosen.into(),
            None if shell.as_os_str().is_empty() => PLAIN_SHELL.into(),
            None => shell,
        };
        Self { uid: answer.uid, identity: answer.identity.clone(), home, shell }
    }

    /// Makes the user the owner of a file in the job's folder.
    pub fn give(&self, path: &Path) -> io::Result<()> {
        match self.identity {
            Identity::Own => Ok(()),
            Identity::Other { uid, gid, .. } => Ok(nix::unistd::chown(path, Some(uid), Some(gid))?),
        }
    }
}

fn identity(launch: &Launch, uid: Uid, entry: Option<&User>) -> anyhow::Result<Identity> {
    let gid = match &launch.job.group {
        None => entry.context("the job names no group")?.gid,
        Some(name) => (Group::from_name(name.as_str())?.map(|group| group.gid))
            .or(name.as_str().parse().ok().map(Gid::from_raw))
            .with_context(|| format!("there is no group {:?}", name.as_str()))?,
    };
    let mut groups = match entry {
        Some(entry) => getgrouplist(&CString::new(entry.name.as_str())?, entry.gid)?,
        None => Vec::new(),
    };
    if !groups.contains(&gid) {
        groups.push(gid);
    }
    Ok(Identity::Other { uid, gid, groups })
}

/// From `/bin/zsh@n1,/bin/bash`: the entry for this node, else the one without a host.
fn chosen_shell<'a>(list: &'a str, node: &HostName) -> Option<&'a str> {
    let entries = || list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let mut for_hosts = entries().filter_map(|entry| entry.split_once('@'));
    let own = for_hosts.find(|(_, host)| node.is_same_host(&(*host).into()));
    own.map(|(shell, _)| shell).or_else(|| entries().rfind(|entry| !entry.contains('@')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shell_for_this_node_comes_first() {
        let chosen = |list| chosen_shell(list, &"n10.example.org".into());
        assert_eq!(chosen("/bin/bash,/bin/zsh@n10"), Some("/bin/zsh"));
        assert_eq!(chosen("/bin/zsh@n1,/bin/bash"), Some("/bin/bash"));
        assert_eq!(chosen("/bin/zsh@n1"), None);
        assert_eq!(chosen(""), None);
    }
}
