//! Terminals.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::sys::termios::SpecialCharacterIndices::{self, VEOF, VERASE, VINTR, VKILL, VQUIT, VSUSP};

/// The keys that `qsub -I` passes on, in Torque's order.
pub const KEYS: [SpecialCharacterIndices; 6] = [VINTR, VQUIT, VERASE, VKILL, VEOF, VSUSP];

/// The rows, columns, width and height of the terminal on stdin.
pub fn size() -> Option<[u16; 4]> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointer is to a live value of the type that this request fills.
    let result = unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCGWINSZ, &raw mut size) };
    (result == 0).then_some([size.ws_row, size.ws_col, size.ws_xpixel, size.ws_ypixel])
}

/// Gives a terminal that size. Its foreground gets SIGWINCH.
pub fn resize(
    terminal: impl AsFd,
    [ws_row, ws_col, ws_xpixel, ws_ypixel]: [u16; 4],
) -> nix::Result<()> {
    let size = libc::winsize { ws_row, ws_col, ws_xpixel, ws_ypixel };
    // SAFETY: the pointer is to a live value of the type that this request reads.
    let result =
        unsafe { libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
    Errno::result(result).map(drop)
}
