//! Starting a program as another user and within limits.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, chdir, chroot, fchdir, setsid, write};

use super::identity::Identity;

/// For a child that borrows this process's memory. Most of it is never touched.
const STACK: usize = 128 << 10;

/// How a child starts: afresh, in a session of its own, with default signal handling.
pub struct Setup {
    pub identity: Identity,
    pub mask: Mode,
    /// The `cgroup.procs` of each cgroup that it enters.
    pub cgroups: Vec<File>,
    /// How readily the kernel kills it when memory runs out, if that may be set.
    pub oom_score: Option<String>,
    /// No program can raise its rights below this, since whoever has made that folder could give a
    /// setuid program an `/etc` of their own.
    pub root: Option<File>,
    /// It keeps lower ones that it would have had anyway.
    pub limits: Vec<(Resource, rlim_t)>,
    pub nice: Option<i32>,
    /// See [`Setup::starting_in`].
    pub folder: Option<CString>,
    /// Its stdin becomes the terminal of its session.
    pub takes_terminal: bool,
}

pub struct Program {
    /// Without a slash, it is looked for on the `PATH` of `environment`.
    pub path: OsString,
    /// The first is the name that it is called by.
    pub words: Vec<OsString>,
    pub environment: BTreeMap<OsString, OsString>,
}

impl Setup {
    pub fn new(identity: Identity, mask: Mode) -> Self {
        Self {
            identity,
            mask,
            cgroups: Vec::new(),
            oom_score: None,
            root: None,
            limits: Vec::new(),
            nice: None,
            folder: None,
            takes_terminal: false,
        }
    }

    /// The child starts in `folder` if its user can enter it, else in `/`.
    pub fn starting_in(self, folder: &Path) -> Self {
        Self {
            folder: Some(CString::new(folder.as_os_str().as_bytes()).unwrap_or_default()),
            ..self
        }
    }

    pub fn impose_on(self, command: &mut Command) {
        let last_signal = libc::SIGRTMAX();
        // SAFETY: the closure makes only system calls, which are safe between fork and exec.
        unsafe { command.pre_exec(move || Ok(self.apply(1..=last_signal)?)) };
    }

    /// Gives the child's id. Unlike a fork this copies no memory, which is a good part of the cost
    /// of a short job. It is for a process that was itself started with default signal handling.
    pub fn spawn(&self, program: &Program, streams: [BorrowedFd; 3]) -> io::Result<i32> {
        let variables = program.environment.iter();
        let variables = c_strings(variables.map(|(name, value)| [name, OsStr::new("="), value]))?;
        let words = c_strings(program.words.iter().map(|word| [word.as_os_str()]))?;
        let mut child = Child {
            setup: self,
            streams,
            paths: program.paths()?,
            words: pointers(&words),
            variables: pointers(&variables),
            failure: None,
        };
        let mut stack = Vec::<u128>::with_capacity(STACK / size_of::<u128>());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread stands still until the child has called exec or ended, so `child` and
        // the stack outlive their use. The child takes no lock and allocates nothing.
        let pid =
            Errno::result(unsafe { libc::clone(begin, top, flags, (&raw mut child).cast()) })?;
        match child.failure {
            None => Ok(pid),
            Some(error) => {
                let _ = waitpid(Pid::from_raw(pid), None);
                Err(error.into())
            }
        }
    }

    /// In the child, by system calls alone. `changed` are the signals that may need a reset.
    fn apply(&self, changed: impl IntoIterator<Item = c_int>) -> nix::Result<()> {
        self.cgroups.iter().try_for_each(|entrance| write(entrance, b"0").map(drop))?;
        if let Some(score) = &self.oom_score {
            let file = open(c"/proc/self/oom_score_adj", OFlag::O_WRONLY, Mode::empty());
            let _ = file.and_then(|file| write(file, score.as_bytes()));
        }
        // From here until it is the user, the process must open no path.
        if let Some(root) = &self.root {
            prctl::set_no_new_privs()?;
            fchdir(root)?;
            chroot(c".")?;
        }
        setsid()?;
        umask(self.mask);
        for number in changed {
            // SAFETY: no handler is installed. The signals that cannot be changed just fail.
            unsafe { libc::signal(number, libc::SIG_DFL) };
        }
        SigSet::empty().thread_set_mask()?;
        self.identity.assume_at_exec()?;
        for &(resource, limit) in &self.limits {
            let limit = limit.min(getrlimit(resource)?.1);
            setrlimit(resource, limit, limit)?;
        }
        if let Some(nice) = self.nice {
            // SAFETY: this touches no memory. It fails for a niceness below the present one.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) };
        }
        if let Some(folder) = &self.folder {
            chdir(folder.as_c_str()).or_else(|_| chdir(c"/"))?;
        }
        if self.takes_terminal {
            // SAFETY: this request takes a number, and touches no memory.
            Errno::result(unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0) })?;
        }
        Ok(())
    }
}

impl Program {
    /// Where it may be.
    fn paths(&self) -> io::Result<Vec<CString>> {
        if self.path.as_bytes().contains(&b'/') {
            return c_strings([[self.path.as_os_str()]]);
        }
        let folders = self.environment.get(OsStr::new("PATH")).map(std::env::split_paths);
        let paths =
            folders.into_iter().flatten().map(|it| Path::new(".").join(it).join(&self.path));
        paths.map(|path| Ok(CString::new(path.as_os_str().as_bytes())?)).collect()
    }
}

/// One for each list of parts.
fn c_strings<'a, const N: usize>(
    texts: impl IntoIterator<Item = [&'a OsStr; N]>,
) -> io::Result<Vec<CString>> {
    texts.into_iter().map(|parts| Ok(CString::new(parts.map(OsStr::as_bytes).concat())?)).collect()
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
}

/// All that a child needs, made beforehand.
struct Child<'a> {
    setup: &'a Setup,
    streams: [BorrowedFd<'a>; 3],
    paths: Vec<CString>,
    words: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    failure: Option<Errno>,
}

extern "C" fn begin(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` has passed its own value, and does not touch that meanwhile.
    let child = unsafe { &mut *child.cast::<Child>() };
    child.failure = child.exec().err();
    127
}

impl Child<'_> {
    fn exec(&self) -> nix::Result<Infallible> {
        for (stream, number) in self.streams.iter().zip(0..) {
            // SAFETY: the child has descriptors of its own, and needs none of the three that go.
            Errno::result(unsafe { libc::dup2(stream.as_raw_fd(), number) })?;
        }
        // Those that Rust changes when a program starts.
        self.setup.apply([libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS])?;
        let mut failure = Errno::ENOENT;
        for path in &self.paths {
            // SAFETY: both lists are of live strings, and end with a null pointer.
            unsafe { libc::execvpe(path.as_ptr(), self.words.as_ptr(), self.variables.as_ptr()) };
            failure = Some(Errno::last()).filter(|it| *it != Errno::ENOENT).unwrap_or(failure);
        }
        Err(failure)
    }
}

#[cfg(test)]
pub mod tests {
    use std::os::fd::AsFd;

    use super::*;

    pub fn output(program: &Program, stdin: BorrowedFd) -> io::Result<String> {
        let (reader, writer) = io::pipe()?;
        let setup = Setup::new(Identity::Own, Mode::from_bits_truncate(0o27));
        let pid = setup.spawn(program, [stdin, writer.as_fd(), writer.as_fd()])?;
        drop(writer);
        let printed = io::read_to_string(reader);
        waitpid(Pid::from_raw(pid), None)?;
        printed
    }

    #[test]
    fn a_program_is_found_on_its_own_path_or_fails_with_the_cause() {
        let run = |path: &str, folders: &str| {
            let words = ["name", "-c", "echo $0 $(umask); trap"].map(Into::into).into();
            let environment = [("PATH".into(), folders.into())].into();
            let program = Program { path: path.into(), words, environment };
            output(&program, File::open("/dev/null").unwrap().as_fd()).map_err(|it| it.kind())
        };
        assert_eq!(run("sh", "/nowhere:/bin").unwrap(), "name 0027\n");
        assert_eq!(run("sh", "/nowhere"), Err(io::ErrorKind::NotFound));
        assert_eq!(run("/dev/null", ""), Err(io::ErrorKind::PermissionDenied));
        assert_eq!(run("/bin/sh", "a\0b"), Err(io::ErrorKind::InvalidInput));
    }
}
