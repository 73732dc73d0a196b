//! What the readers of one scan share: a count of the bytes fetched, and buffers to use again.
//!
//! A fresh buffer has to be zeroed, and often faulted in. That slows the scan of a wide Arrow file,
//! which does little but fill buffers.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::runtime::lock;

/// Bytes under which the allocator reuses a buffer well by itself.
const MIN_LOAN_BYTES: usize = 32 << 10;

/// Idle buffers that are looked at for one that fits. The last returned are the warmest.
const MAX_SEARCHED_BUFFERS: usize = 8;

#[derive(Default)]
pub(crate) struct Traffic {
    fetched: AtomicU64,
    idle: Mutex<Vec<Vec<u8>>>,
}

impl Traffic {
    pub fn count(&self, bytes: usize) {
        self.fetched.fetch_add(bytes as u64, Relaxed);
    }

    /// The bytes fetched since the last call.
    pub fn take_fetched(&self) -> u64 {
        self.fetched.swap(0, Relaxed)
    }

    /// A buffer of `length` arbitrary bytes. Where none fits, an idle one is freed for the new one,
    /// so there are never more than were once in use together.
    pub fn lend(self: &Arc<Self>, length: usize) -> Loan {
        if length < MIN_LOAN_BYTES {
            return Loan { bytes: vec![0; length], length, lender: None };
        }
        let mut idle = lock(&self.idle);
        let fits = |&place: &usize| (length..2 * length).contains(&idle[place].len());
        let place = (0..idle.len()).rev().take(MAX_SEARCHED_BUFFERS).find(fits);
        let found = match place {
            Some(place) => Some(idle.remove(place)),
            None => idle.pop().and(None),
        };
        drop(idle);
        // Neighbouring pages differ a little in size. What is never written is never resident.
        let bytes = found.unwrap_or_else(|| vec![0; length + length / 16]);
        Loan { bytes, length, lender: Some(self.clone()) }
    }
}

/// A buffer that goes back to its [`Traffic`] when it is dropped.
pub(crate) struct Loan {
    bytes: Vec<u8>,
    length: usize,
    lender: Option<Arc<Traffic>>,
}

impl Loan {
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Deref for Loan {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl DerefMut for Loan {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length]
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(lender) = &self.lender {
            lock(&lender.idle).push(std::mem::take(&mut self.bytes));
        }
    }
}
