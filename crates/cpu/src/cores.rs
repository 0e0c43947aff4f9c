//! Shares the threads among sessions. While there are enough sessions to fill the cores, each runs on its
//! caller's thread and never waits; when few are left, they move into a pool.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};
use scalelab_ops::{Error, Result};

#[derive(Debug)]
pub(crate) struct Cores {
    pool: ThreadPool,
    /// Sessions that are computing now.
    busy: AtomicUsize,
}

impl Cores {
    pub fn new(threads: usize) -> Result<Self> {
        let pool =
            ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("kernels-{i}")).build();
        let pool = pool.map_err(|cause| Error::Device(format!("cannot start {threads} threads: {cause}")))?;
        Ok(Self { pool, busy: AtomicUsize::new(0) })
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    fn threads_each(&self) -> usize {
        self.threads() / self.busy.load(Relaxed).max(1)
    }

    /// Calls `step` for each index below `count`, with the number of threads that it should use. If that is
    /// above 1, it runs inside the pool.
    pub fn repeat(
        &self,
        count: usize,
        step: &mut (dyn FnMut(usize, usize) -> Result<()> + Send),
    ) -> Result<()> {
        self.busy.fetch_add(1, Relaxed);
        let mut done = 0;
        // Entering the pool takes a wake-up, so a session stays in or out until the others' number changes.
        let mut run_while = |pooled: bool| {
            while done < count {
                let threads = self.threads_each().max(1);
                if (threads > 1) != pooled {
                    return Ok(false);
                }
                step(done, threads)?;
                done += 1;
            }
            Ok(true)
        };
        let result = loop {
            match if self.threads_each() > 1 {
                self.pool.install(|| run_while(true))
            } else {
                run_while(false)
            } {
                Ok(false) => {}
                finished => break finished,
            }
        };
        self.busy.fetch_sub(1, Relaxed);
        result.map(|_| ())
    }
}
