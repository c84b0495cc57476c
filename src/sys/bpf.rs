//! Keeping a cgroup of version 2 from devices, which only a BPF program can do.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;

const PROG_LOAD: i32 = 5;
const PROG_ATTACH: i32 = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
/// The programs of the cgroups above stay in force.
const ALLOW_MULTI: u32 = 2;
const CHARACTER_DEVICE: i32 = 2;

const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const SET: u8 = 0xb7;
const SKIP_IF_EQUAL: u8 = 0x15;
const SKIP_IF_UNEQUAL: u8 = 0x55;
const EXIT: u8 = 0x95;

/// A character device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: i32,
}

#[repr(C)]
struct Load {
    kind: u32,
    length: u32,
    instructions: u64,
    licence: u64,
}

#[repr(C)]
struct Attach {
    cgroup: i32,
    program: i32,
    kind: u32,
    flags: u32,
}

fn step(code: u8, (target, source): (u8, u8), offset: i16, value: i32) -> Instruction {
    let is_little = cfg!(target_endian = "little");
    let registers = if is_little { source << 4 | target } else { target << 4 | source };
    Instruction { code, registers, offset, value }
}

/// Register 1 points at the kind of access, the major and the minor. Register 0 is the verdict.
fn program(denied: &[Device]) -> Vec<Instruction> {
    let end = |allowed| [step(SET, (0, 0), 0, allowed), step(EXIT, (0, 0), 0, 0)];
    let mut program = vec![
        step(LOAD_WORD, (2, 1), 0, 0),
        step(LOAD_WORD, (3, 1), 4, 0),
        step(LOAD_WORD, (4, 1), 8, 0),
        step(AND, (2, 0), 0, 0xffff),
        step(SKIP_IF_EQUAL, (2, 0), 2, CHARACTER_DEVICE),
    ];
    program.extend(end(1));
    for device in denied {
        program.push(step(SKIP_IF_UNEQUAL, (3, 0), 3, device.major.cast_signed()));
        program.push(step(SKIP_IF_UNEQUAL, (4, 0), 2, device.minor.cast_signed()));
        program.extend(end(0));
    }
    program.extend(end(1));
    program
}

/// It holds for as long as the cgroup exists.
pub fn deny(cgroup: &Path, denied: &[Device]) -> io::Result<()> {
    let (cgroup, program) = (File::open(cgroup)?, program(denied));
    let load = Load {
        kind: PROG_TYPE_CGROUP_DEVICE,
        length: program.len().try_into().map_err(io::Error::other)?,
        instructions: program.as_ptr() as u64,
        licence: c"MIT".as_ptr() as u64,
    };
    // SAFETY: this is the start of the kernel's structure for this command, which takes the rest
    // as zero, and what it points at outlives the call.
    let loaded =
        unsafe { libc::syscall(libc::SYS_bpf, PROG_LOAD, &raw const load, size_of::<Load>()) };
    // SAFETY: the call has returned a new descriptor.
    let loaded = unsafe { OwnedFd::from_raw_fd(Errno::result(loaded)? as i32) };
    let attach = Attach {
        cgroup: cgroup.as_raw_fd(),
        program: loaded.as_raw_fd(),
        kind: ATTACH_CGROUP_DEVICE,
        flags: ALLOW_MULTI,
    };
    // SAFETY: as above, and this structure has no pointers.
    let attached = unsafe {
        libc::syscall(libc::SYS_bpf, PROG_ATTACH, &raw const attach, size_of::<Attach>())
    };
    Ok(Errno::result(attached).map(drop)?)
}
