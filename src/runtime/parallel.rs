//! The one way that work is spread: an ordered parallel map.
//!
//! Tasks run in any order, but their results are consumed in task order, so a sum comes out the
//! same on any count of threads. Whichever worker finishes the next result also consumes it: no
//! thread is set aside for that, and `--threads 1` means one busy thread.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::{MIB, Runtime};
use crate::{Error, Result};

/// Tasks in flight for each worker. The second lets it go on while its last result waits its turn.
const TASKS_IN_FLIGHT: usize = 2;

/// Bytes that a thread holds beside its task: its stack, and faer's packing buffers.
pub(crate) const THREAD_BYTES: usize = 2 * MIB;

/// One part in this many of the free memory is not given to workers.
const SPARE_SHARE_DIVISOR: usize = 8;

/// The size of a parallel map.
#[derive(Debug, Clone, Copy)]
pub struct Tasks {
    /// The tasks are numbered `0..count`.
    pub count: usize,
    /// The most that one worker holds: its state, one running task and one waiting result.
    pub worker_bytes: usize,
}

struct Queue<R> {
    started: usize,
    consumed: usize,
    finished: BTreeMap<usize, Result<R>>,
    failure: Option<Error>,
}

impl Runtime {
    /// Runs `work` on each task and hands the results to `consume`, in order.
    ///
    /// As many workers start as the budget has room for, each with a state from `init`. The error
    /// returned is that of the first task to fail, in task order.
    pub(crate) fn map_ordered<S, R: Send>(
        &self,
        tasks: Tasks,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, usize) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        self.run_ordered(
            tasks,
            &|| {
                let mut state = init();
                let work = &work;
                Box::new(move |task| work(&mut state, task))
            },
            &mut consume,
        )
    }

    /// [`map_ordered`](Self::map_ordered) for tasks with no state, whose results are all kept.
    pub(crate) fn collect<R: Send>(
        &self,
        tasks: Tasks,
        work: impl Fn(usize) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results = Vec::with_capacity(tasks.count);
        let keep = |result| {
            results.push(result);
            Ok(())
        };
        self.map_ordered(tasks, || (), |(), task| work(task), keep)?;
        Ok(results)
    }

    /// Two tasks of different kinds, side by side if there is room for two workers of `worker_bytes`.
    pub(crate) fn join<A: Send, B: Send>(
        &self,
        worker_bytes: usize,
        first: impl Fn() -> Result<A> + Sync,
        second: impl Fn() -> Result<B> + Sync,
    ) -> Result<(A, B)> {
        let work = |task| Ok(((task == 0).then(&first).transpose()?, (task == 1).then(&second).transpose()?));
        let (firsts, seconds): (Vec<_>, Vec<_>) =
            self.collect(Tasks { count: 2, worker_bytes }, work)?.into_iter().unzip();
        let both = firsts.into_iter().flatten().zip(seconds.into_iter().flatten()).next();
        Ok(both.expect("both tasks have ended"))
    }

    /// Drops `handles` on a brief thread of their own, if the run has several. Closing a large deleted file frees its
    /// pages, which takes a third as long as writing them did.
    pub(crate) fn discard(&self, handles: impl Send + 'static) {
        if self.threads > 1 {
            // If the thread does not start, they are dropped here.
            let _ = std::thread::Builder::new().spawn(move || drop(handles));
        }
    }

    /// The bytes that further workers may take. The rest is for what grows while they work, such as an index.
    pub(crate) fn room(&self) -> usize {
        self.available() - self.available() / SPARE_SHARE_DIVISOR
    }

    /// How many workers of `worker_bytes` each would start now; at least one.
    pub(crate) fn workers(&self, worker_bytes: usize) -> usize {
        (self.room() / (worker_bytes + THREAD_BYTES)).clamp(1, self.threads)
    }

    /// It takes trait objects, so that it is compiled once for each kind of result and not for each caller.
    fn run_ordered<'a, R: Send>(
        &self,
        Tasks { count: tasks, worker_bytes }: Tasks,
        new_worker: &(dyn Fn() -> Box<dyn FnMut(usize) -> Result<R> + 'a> + Sync),
        consume: &mut (dyn FnMut(R) -> Result<()> + Send),
    ) -> Result<()> {
        let workers = self.workers(worker_bytes).min(tasks);
        let _memory =
            self.reserve(workers * (worker_bytes + THREAD_BYTES), "one thread's share of the work")?;
        let queue = Mutex::new(Queue { started: 0, consumed: 0, finished: BTreeMap::new(), failure: None });
        let consume = Mutex::new(consume);
        let turned = Condvar::new();

        let run_worker = || {
            let mut work = new_worker();
            let mut state = lock(&queue);
            while state.failure.is_none() && state.started < tasks {
                if state.started >= state.consumed + TASKS_IN_FLIGHT * workers {
                    state = turned.wait(state).unwrap_or_else(PoisonError::into_inner);
                    continue;
                }
                let task = state.started;
                state.started += 1;
                drop(state);
                let result = self.check().and_then(|()| contained(|| work(task)));
                state = lock(&queue);
                state.finished.insert(task, result);

                // `consumed` moves only after its result is gone, so one worker drains at a time.
                while let Some(result) = state.take_next() {
                    drop(state);
                    let outcome = result.and_then(|result| contained(|| lock(&consume)(result)));
                    state = lock(&queue);
                    match outcome {
                        Ok(()) => state.consumed += 1,
                        Err(error) => state.failure = Some(error),
                    }
                    turned.notify_all();
                }
            }
        };
        crossbeam::scope(|scope| {
            // Where the system allows fewer threads, those that started do all the work.
            let _ = (1..workers).try_for_each(|_| scope.builder().spawn(|_| run_worker()).map(drop));
            run_worker();
        })
        .map_err(|_| Error::Internal("a worker could not start".into()))?;
        lock(&queue).failure.take().map_or(Ok(()), Err)
    }
}

impl<R> Queue<R> {
    fn take_next(&mut self) -> Option<Result<R>> {
        self.finished.remove(&self.consumed)
    }
}

/// Locks `mutex` even if a panic has poisoned it: that panic already ends the run, as an error.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Turns a panic into an error, so that no other worker waits for ever on the task.
fn contained<R>(task: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_arrive_in_order() {
        for threads in [1, 2, 7] {
            let squares = Runtime::new(None, Some(threads))
                .collect(Tasks { count: 500, worker_bytes: 0 }, |task| Ok(task * task));
            assert_eq!(squares.unwrap(), (0..500).map(|task| task * task).collect::<Vec<_>>());
        }
    }

    #[test]
    fn the_first_failure_in_task_order_wins() {
        let fail = |task| if task >= 40 { Err(Error::Options(format!("{task}"))) } else { Ok(()) };
        let error =
            Runtime::new(None, Some(5)).collect(Tasks { count: 100, worker_bytes: 0 }, fail).unwrap_err();
        assert_eq!(error.to_string(), "40");
    }

    #[test]
    fn a_join_gives_both_results_or_the_first_failure() {
        for runtime in [1, 2].map(|threads| Runtime::new(None, Some(threads))) {
            assert_eq!(runtime.join(0, || Ok(1), || Ok("two")).unwrap(), (1, "two"));
            let fail = |name: &str| Err::<(), _>(Error::Options(name.into()));
            assert_eq!(runtime.join(0, || fail("a"), || fail("b")).unwrap_err().to_string(), "a");
        }
    }

    #[test]
    fn a_panic_becomes_an_error() {
        let outcome = Runtime::new(None, Some(3))
            .collect(Tasks { count: 100, worker_bytes: 0 }, |task| Ok([0; 9][task]));
        assert!(matches!(outcome, Err(Error::Internal(_))));
    }
}
