//! Acting as another user.

#![allow(unsafe_code)]

use std::ffi::c_ulong;
use std::io;
use std::sync::OnceLock;

#[cfg(not(any(target_arch = "x86", target_arch = "arm")))]
use libc::{SYS_setgroups, SYS_setresgid, SYS_setresuid};
#[cfg(any(target_arch = "x86", target_arch = "arm"))]
use libc::{
    SYS_setgroups32 as SYS_setgroups, SYS_setresgid32 as SYS_setresgid,
    SYS_setresuid32 as SYS_setresuid,
};
use nix::errno::Errno;
use nix::unistd::{Gid, Uid, getgroups, setegid, seteuid, setgroups};

/// `_LINUX_CAPABILITY_VERSION_3`, and the calling thread.
const OWN_CAPABILITIES: [u32; 2] = [0x2008_0522, 0];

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
        let (own_uid, own_gid, own_groups) = (Uid::effective(), Gid::effective(), own_groups()?);
        let assumed = setgroups(groups).and_then(|()| setegid(*gid)).and_then(|()| seteuid(*uid));
        let result = assumed.map_err(io::Error::from).and_then(|()| work());
        seteuid(own_uid)?;
        setegid(own_gid)?;
        setgroups(own_groups)?;
        result
    }

    /// Takes this identity, for good once a program is run. Until then the saved user stays root,
    /// so that the user cannot trace a child that borrows root's memory.
    pub(super) fn assume_at_exec(&self) -> nix::Result<()> {
        let Self::Other { uid, gid, groups } = self else { return Ok(()) };
        let [uid, gid] = [uid.as_raw(), gid.as_raw()].map(c_ulong::from);
        let (mut header, none) = (OWN_CAPABILITIES, [0_u32; 6]);
        // SAFETY: the pointers are to live arrays of the lengths that the calls read. The C library's
        // own functions would also change the parent's threads.
        unsafe {
            Errno::result(libc::syscall(SYS_setgroups, groups.len(), groups.as_ptr()))?;
            Errno::result(libc::syscall(SYS_setresgid, gid, gid, gid))?;
            Errno::result(libc::syscall(SYS_setresuid, uid, uid, c_ulong::MAX))?;
            // The saved user keeps them permitted, and `no_new_privs` would let a file have those.
            let (header, none) = (header.as_mut_ptr(), none.as_ptr());
            Errno::result(libc::syscall(libc::SYS_capset, header, none)).map(drop)
        }
    }
}

/// They never change for good, and asking reads a file.
fn own_groups() -> nix::Result<&'static [Gid]> {
    static GROUPS: OnceLock<nix::Result<Vec<Gid>>> = OnceLock::new();
    GROUPS.get_or_init(getgroups).as_deref().map_err(|error| *error)
}
