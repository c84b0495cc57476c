//! Acting as another user.

use std::io;

use nix::unistd::{Gid, Uid, getgroups, setegid, seteuid, setgid, setgroups, setuid};

#[derive(Clone, Debug)]
pub enum Identity {
    /// That of this process, which may lack the right to take any other.
    Own,
    Other {
        uid: Uid,
        gid: Gid,
        groups: Vec<Gid>,
    },
}

impl Identity {
    /// Does `work` with this identity's rights to files. It holds for all threads meanwhile.
    pub fn act<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let Self::Other { uid, gid, groups } = self else { return work() };
        let (own_uid, own_gid, own_groups) = (Uid::effective(), Gid::effective(), getgroups()?);
        let assumed = setgroups(groups).and_then(|()| setegid(*gid)).and_then(|()| seteuid(*uid));
        let result = assumed.map_err(io::Error::from).and_then(|()| work());
        seteuid(own_uid)?;
        setegid(own_gid)?;
        setgroups(&own_groups)?;
        result
    }

    /// Takes this identity for good, by system calls alone.
    pub(super) fn assume(&self) -> nix::Result<()> {
        let Self::Other { uid, gid, groups } = self else { return Ok(()) };
        setgroups(groups)?;
        setgid(*gid)?;
        setuid(*uid)
    }
}
