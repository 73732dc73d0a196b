//! Read-only windows onto files.
//!
//! Touching a mapped page that its file no longer has, or that the disk fails to give, raises
//! SIGBUS. For files that others may change, a handler puts zeros in the window's place and raises
//! a flag, so that the reader can end with a message.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

/// The most guarded windows that exist at once: several for each thread of a large machine.
const MAX_GUARDS: usize = 1024;

/// The addresses of one guarded window. `end` is 0 while the slot is free, and `start` is 0 while
/// it holds no window.
struct Guard {
    start: AtomicUsize,
    end: AtomicUsize,
    faulted: AtomicBool,
}

static GUARDS: [Guard; MAX_GUARDS] = [const {
    Guard { start: AtomicUsize::new(0), end: AtomicUsize::new(0), faulted: AtomicBool::new(false) }
}; MAX_GUARDS];

/// What the SIGBUS handler needs, set when it is installed.
struct FaultHandler {
    /// The handler that it replaced.
    previous: libc::sigaction,
    page_bytes: usize,
}

static HANDLER: OnceLock<FaultHandler> = OnceLock::new();

/// Maps `length` bytes of `file` from `offset` on. The pages leave memory with the last reference. If part of the file
/// is lost, the rest reads as zeros, and `faulted` is set when the window is dropped. Fails when too many windows exist.
pub fn guarded_window(
    file: &File,
    offset: u64,
    length: usize,
    faulted: &Arc<AtomicBool>,
) -> io::Result<Bytes> {
    HANDLER.get_or_init(install);
    let map = map(file, offset, length)?;
    let start = map.as_ptr() as usize;
    let free =
        GUARDS.iter().find(|guard| guard.end.compare_exchange(0, start + length, SeqCst, SeqCst).is_ok());
    let guard = free.ok_or(io::ErrorKind::OutOfMemory)?;
    guard.start.store(start, SeqCst);
    Ok(Bytes::from_owner(GuardedMap { map, guard, faulted: faulted.clone() }))
}

fn map(file: &File, offset: u64, length: usize) -> io::Result<Mmap> {
    // SAFETY: the map is read-only, and a pass over an input that changed under it is thrown away.
    unsafe { MmapOptions::new().offset(offset).len(length).populate().map(file) }
}

struct GuardedMap {
    map: Mmap,
    guard: &'static Guard,
    faulted: Arc<AtomicBool>,
}

impl AsRef<[u8]> for GuardedMap {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

impl Drop for GuardedMap {
    fn drop(&mut self) {
        self.guard.start.store(0, SeqCst);
        self.faulted.fetch_or(self.guard.faulted.swap(false, SeqCst), SeqCst);
        self.guard.end.store(0, SeqCst);
    }
}

fn install() -> FaultHandler {
    // SAFETY: all zeros is a valid `sigaction`, and `on_fault` has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let mut previous = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        FaultHandler { previous, page_bytes: libc::sysconf(libc::_SC_PAGESIZE) as usize }
    }
}

/// Uses only atomics and plain system calls, as a signal handler must.
extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Some(FaultHandler { previous, page_bytes }) = HANDLER.get() else { return };
    // SAFETY: the kernel passes a valid `info` to a handler with SA_SIGINFO.
    let address = unsafe { (*info).si_addr() } as usize;
    for guard in &GUARDS {
        let start = guard.start.load(SeqCst);
        let end = guard.end.load(SeqCst);
        // The second look at `start` shows that the slot did not change hands between the loads.
        if start != 0 && (start..end).contains(&address) && guard.start.load(SeqCst) == start {
            let first = address - address % page_bytes;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
            // SAFETY: the range is the rest of a window that the faulting thread keeps alive.
            if unsafe { libc::mmap(first as *mut c_void, end - first, libc::PROT_READ, flags, -1, 0) }
                != libc::MAP_FAILED
            {
                guard.faulted.store(true, SeqCst);
                return;
            }
        }
    }
    // SAFETY: `previous` came from `sigaction`. The fault is not ours: it recurs, and goes there.
    unsafe { libc::sigaction(signal, previous, std::ptr::null_mut()) };
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_window_onto_a_file_that_shrank_reads_zeros_and_says_so() {
        let mut file = tempfile::tempfile().unwrap();
        let faulted = Arc::default();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        drop(guarded_window(&file, 5, 1 << 19, &faulted).unwrap());
        assert!(!faulted.load(SeqCst));

        let window = guarded_window(&file, 5, 1 << 19, &faulted).unwrap();
        file.set_len(100).unwrap();
        assert_eq!((window[0], window[400_000]), (7, 0));
        drop(window);
        assert!(faulted.load(SeqCst));
    }
}
