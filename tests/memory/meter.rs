//! What a process really holds: its heap beside the ledger, and its resident peak.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use subseg::{Event, Observer, Runtime};

/// faer aligns its packing buffers to pages. They are as large as the last cache, and it touches little of them.
const PAGE_BYTES: usize = 4096;

/// Only a larger allocation is compared with the ledger. Between two stages a result is in neither's share for a moment.
const MAX_SMALL_BYTES: usize = 4096;

pub static RUNTIME: OnceLock<Runtime> = OnceLock::new();
static HEAP: AtomicUsize = AtomicUsize::new(0);
static EXCESS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static COUNTING: Counting = Counting;

struct Counting;

fn count(layout: Layout, before: usize, after: usize) {
    if layout.align() < PAGE_BYTES {
        let heap = HEAP.fetch_add(after.wrapping_sub(before), Relaxed) - before + after;
        if after > before.max(MAX_SMALL_BYTES) {
            EXCESS.fetch_max(heap.saturating_sub(RUNTIME.get().map_or(0, Runtime::reserved)), Relaxed);
        }
    }
}

// SAFETY: every call goes on to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout, 0, layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout, 0, layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout, layout.size(), size);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(layout, layout.size(), 0);
        unsafe { System.dealloc(block, layout) }
    }
}

/// The most by which the heap has passed the ledger, before each start and end of a stage.
#[derive(Default)]
pub struct Excesses(Mutex<Vec<(usize, String)>>);

impl Excesses {
    pub fn note(&self, when: String) {
        self.0.lock().unwrap().push((EXCESS.swap(0, Relaxed), when));
    }

    /// Those over `bytes`.
    pub fn over(&self, bytes: usize) -> Vec<String> {
        let all = self.0.lock().unwrap();
        all.iter()
            .filter(|each| each.0 > bytes)
            .map(|(bytes, when)| format!("{} MiB {when}", bytes >> 20))
            .collect()
    }
}

impl Observer for Excesses {
    fn notify(&self, event: Event) {
        match event {
            Event::Started { stage, .. } => self.note(format!("before {stage}")),
            Event::Finished(stage) => self.note(format!("in {}", stage.name)),
            _ => {}
        }
    }
}

/// The peak of resident memory in bytes, where the system tells it.
pub fn resident_peak() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kib.parse::<usize>().ok()? << 10)
}
