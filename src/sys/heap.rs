//! How the C library hands out memory.
#![allow(unsafe_code)]

/// Passes run on any of many threads. Left alone, glibc keeps a pass's worth of free memory for
/// each, which doubles the server's size. Call this before any thread is started.
pub fn share_between_threads() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, 2 << 20),
        (libc::M_TRIM_THRESHOLD, 4 << 20),
    ] {
        // SAFETY: the call takes two integers, and a refused setting changes nothing.
        unsafe { libc::mallopt(setting, value) };
    }
}
