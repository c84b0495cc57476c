//! A job's stdout and stderr: where they go, and the files that take them while it runs.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use bstr::ByteSlice;

use super::environment::Environment;
use super::{Job, delivery};
use crate::model::{ExitStatus, HostName, Timestamp};
use crate::mom::launch::{Place, Stream};
use crate::net;
use crate::syntax::mom_config::SharedFolder;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// Written in place while the job runs.
    Direct(PathBuf),
    /// Spooled, and copied at the end, so the job itself may make the folder.
    Local(PathBuf),
    Remote(HostName, PathBuf),
}

pub struct Output<'a> {
    job: &'a Job<'a>,
    first: (Stream, Destination),
    /// Unless the first takes both.
    stderr: Option<Destination>,
}

impl<'a> Output<'a> {
    pub fn plan(job: &'a Job<'a>) -> Self {
        let joined_into = job.launch.job.joined_into;
        let stream = joined_into.unwrap_or(Stream::Stdout);
        let first = destination(job, stream);
        let stderr = destination(job, Stream::Stderr);
        // Two streams for one file are joined, lest one overwrite the other. A folder takes both.
        let is_folder =
            |path: &PathBuf| job.account.identity.act(|| Ok(path.is_dir())).unwrap_or(false);
        let apart =
            stderr != first || matches!(&first, Destination::Local(path) if is_folder(path));
        Self {
            job,
            first: (stream, first),
            stderr: (joined_into.is_none() && apart).then_some(stderr),
        }
    }

    pub fn open(&self) -> anyhow::Result<(File, File)> {
        let stdout = self.open_one(self.first.0, &self.first.1)?;
        let stderr = match &self.stderr {
            Some(destination) => self.open_one(Stream::Stderr, destination)?,
            None => stdout.try_clone()?,
        };
        Ok((stdout, stderr))
    }

    fn open_one(&self, stream: Stream, destination: &Destination) -> anyhow::Result<File> {
        let (job, spooled) = (self.job, self.job.folder.output(stream));
        let path = if let Destination::Direct(path) = destination { path } else { &spooled };
        let open = || match *path == spooled {
            true => job.spool_file(path),
            false => {
                job.account.identity.act(|| delivery::open(path, job.umask, self.rerun_since()))
            }
        };
        open().with_context(|| format!("cannot open {} for its {stream}", path.display()))
    }

    fn rerun_since(&self) -> Option<Timestamp> {
        self.job.launch.job.particulars.as_ref()?.submitted
    }

    /// Says what went wrong, and where the output is then.
    pub fn deliver(&self, status: ExitStatus) -> Vec<String> {
        // The server may have given this run up long ago, and the next may have delivered its own.
        let may_be_late =
            [ExitStatus::LOST, ExitStatus::signalled(libc::SIGKILL)].contains(&status);
        let started = Timestamp(self.job.launch.job.started);
        let adds_since = self.rerun_since().or((may_be_late && started.0 > 0).then_some(started));
        let stderr = self.stderr.as_ref().map(|destination| (Stream::Stderr, destination));
        let streams = [(self.first.0, &self.first.1)].into_iter().chain(stderr);
        streams.filter_map(|(stream, to)| self.deliver_one(stream, to, adds_since)).collect()
    }

    fn deliver_one(
        &self,
        stream: Stream,
        destination: &Destination,
        adds_since: Option<Timestamp>,
    ) -> Option<String> {
        let (job, spooled) = (self.job, self.job.folder.output(stream));
        let error = match destination {
            Destination::Direct(_) => return None,
            _ if !spooled.exists() => return None,
            Destination::Local(path) => {
                delivery::copy(job, &spooled, path, &file_name(job, stream), adds_since)
            }
            Destination::Remote(host, path) => delivery::scp(job, &spooled, host, path, adds_since),
        };
        let error = error.err()?;
        Some(match job.folder.keep_undelivered(stream) {
            Ok(kept) => {
                format!("{error:#}; {stream} is kept in {}:{}", job.launch.node, kept.display())
            }
            Err(second) => format!("{error:#}; {stream} cannot be kept either: {second}"),
        })
    }
}

/// `NAME.o12`.
fn file_name(job: &Job, stream: Stream) -> String {
    let name = job.launch.job.name.rsplit('/').next().unwrap_or_default();
    format!("{name}.{}{}", stream.letter(), job.launch.id.number())
}

fn destination(job: &Job, stream: Stream) -> Destination {
    let (launch, home) = (job.launch, &job.account.home);
    if launch.job.kept.contains(&stream) {
        return Destination::Direct(home.join(file_name(job, stream)));
    }
    let (host, path) = split_host(match stream {
        Stream::Stdout => launch.job.output_path.as_bytes(),
        Stream::Stderr => launch.job.error_path.as_bytes(),
    });
    let mut path = home.join(expand(path.strip_prefix(b"~/").unwrap_or(path), &job.environment));
    if path.as_os_str().as_bytes().ends_with(b"/") {
        path.push(file_name(job, stream));
    }
    let local = |path: PathBuf| match launch.place.settings().writes_in_place {
        true if job.account.identity.act(|| Ok(path.is_dir())).unwrap_or(false) => {
            Destination::Direct(path.join(file_name(job, stream)))
        }
        true => Destination::Direct(path),
        false => Destination::Local(path),
    };
    match host {
        _ if path == Path::new("/dev/null") => Destination::Direct(path),
        Some(host) => {
            on_this_host(job, &host, &path).map_or(Destination::Remote(host, path), local)
        }
        None => local(path),
    }
}

/// Where this host has what `host` has at `path`, if it can reach that without scp.
pub fn on_this_host(job: &Job, host: &HostName, path: &Path) -> Option<PathBuf> {
    let Place::Node { settings, .. } = &job.launch.place else { return Some(path.into()) };
    let own = [job.launch.node.clone(), net::hostname(), "localhost".into()];
    let shared = settings.shared_folders.iter().find_map(|shared| mounted_at(shared, host, path));
    shared.or_else(|| own.iter().any(|name| name.is_same_host(host)).then(|| path.into()))
}

fn split_host(text: &[u8]) -> (Option<HostName>, &[u8]) {
    match text.split_once_str(":") {
        Some((host, path)) if !host.contains(&b'/') => {
            ((!host.is_empty()).then(|| (&*host.to_str_lossy()).into()), path)
        }
        _ => (None, text),
    }
}

fn mounted_at(shared: &SharedFolder, host: &HostName, path: &Path) -> Option<PathBuf> {
    let applies = match shared.hosts.strip_prefix('*') {
        Some(end) => host.as_str().to_lowercase().ends_with(&end.to_lowercase()),
        None => host.is_same_host(&shared.hosts.as_str().into()),
    };
    let rest = path.strip_prefix(Path::new("/").join(&shared.there)).ok().filter(|_| applies)?;
    Some(Path::new(&shared.here).join(rest))
}

/// Replaces `$NAME` and `${NAME}` where the job has such a variable.
pub fn expand(text: &[u8], environment: &Environment) -> OsString {
    let mut pieces = text.split(|byte| *byte == b'$');
    let mut expanded = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let length = piece.iter().take_while(|b| b.is_ascii_alphanumeric() || **b == b'_').count();
        let braced = piece.strip_prefix(b"{").and_then(|rest| rest.split_once_str("}"));
        let (name, rest) = braced.unwrap_or(piece.split_at(length));
        expanded.extend(match environment.get(OsStr::from_bytes(name)) {
            Some(value) => [value.as_bytes(), rest].concat(),
            None => [b"$", piece].concat(),
        });
    }
    OsString::from_vec(expanded)
}

#[cfg(test)]
mod tests {
    use Destination::{Direct, Local, Remote};

    use super::super::environment::tests::account;
    use super::*;
    use crate::mom::launch::Launch;
    use crate::mom::launch::tests::launch;
    use crate::mom::spool::JobFolder;
    use crate::syntax::mom_config::JobSettings;

    fn plan(attributes: &[(&str, &str)]) -> (Destination, Option<Destination>) {
        let (hosts, there, here) = ("*.lab".into(), "/export".into(), "/nfs".into());
        let shared_folders = vec![SharedFolder { hosts, there, here }];
        let settings = JobSettings { shared_folders, ..<_>::default() };
        let place = Place::Node { environment: Vec::new(), settings };
        let launch = Launch { place, ..launch(attributes) };
        let (folder, account) = (JobFolder("/spool/7.head".into()), account());
        let job = Job::new(&launch, &folder, &account);
        let output = Output::plan(&job);
        (output.first.1, output.stderr)
    }

    fn stdout(path: &str) -> Destination {
        plan(&[("Output_Path", path)]).0
    }

    #[test]
    fn a_path_is_local_on_this_host_or_in_a_shared_folder() {
        assert_eq!(stdout("n1:/a/b"), Local("/a/b".into()));
        assert_eq!(stdout("/a:b"), Local("/a:b".into()));
        assert_eq!(stdout("x.lab:/export/b"), Local("/nfs/b".into()));
        assert_eq!(stdout("x.lab:/exported/b"), Remote("x.lab".into(), "/exported/b".into()));
        assert_eq!(stdout("n10:/export/b"), Remote("n10".into(), "/export/b".into()));
        assert_eq!(stdout("n10:/dev/null"), Direct("/dev/null".into()));
    }

    #[test]
    fn variables_expand_and_a_folder_gets_the_usual_name() {
        assert_eq!(
            stdout("n1:$HOME/${PBS_JOBNAME}_$PBS_JOBID.$NONE$(x)${"),
            Local("/home/user/train_7.head.$NONE$(x)${".into())
        );
        assert_eq!(stdout("n1:~/logs/"), Local("/home/user/logs/train.o7".into()));
    }

    #[test]
    fn streams_are_joined_or_kept() {
        assert_eq!(
            plan(&[("Join_Path", "eo")]),
            (Remote("head".into(), "/work/train.e7".into()), None)
        );
        assert_eq!(plan(&[("Output_Path", "/a/log"), ("Error_Path", "/a/log")]).1, None);
        assert_eq!(plan(&[("Keep_Files", "e")]).1, Some(Direct("/home/user/train.e7".into())));
    }
}
