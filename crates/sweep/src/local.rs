//! Runs jobs on this machine's devices: one queue, longest job first, one thread a session.

use std::{
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use scalelab_data::{Dataset, Tokenizer};
use scalelab_model::Backend;
use scalelab_train::{Run, RunSpec, remove_checkpoint};

use crate::{
    Error, Job, JobResult, Result, Study,
    job::Claim,
    memory::Memory,
    queue::{Queue, Ticket},
    speed::Speed,
};

/// While jobs end, `runs.csv` is brought up to date at most this often.
const TABLE_EVERY: Duration = Duration::from_secs(30);

/// What happens to a job.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// It began or resumed on the device with this index.
    Started(usize),
    /// It has come this far, from 0 to 1.
    Progress(f64),
    /// Its checkpoint was unusable for this reason, so it begins again.
    Restarted(&'a str),
    /// Another process is training it. It is tried again until one of the two has finished it.
    HeldElsewhere,
    /// It has a result, from this process or another.
    Finished(&'a JobResult),
    /// It saved a checkpoint and stopped, as asked.
    Stopped,
    /// It ended in this error. The other jobs go on.
    Failed(&'a str),
}

/// What some jobs will take.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    speed: Speed,
    /// The most bytes in use on any one device.
    pub memory: u64,
    /// The bytes of the finished models' weights.
    pub disk: u64,
}

impl Estimate {
    /// Times the real training step for about half a second.
    pub fn measure(runs: &[&RunSpec], devices: &[Arc<dyn Backend>]) -> Result<Self> {
        let memory = Memory::of(devices)?.peak(runs)?;
        let speed = Speed::measure(runs, devices, Duration::ZERO)?;
        let weights = |run: &&RunSpec| 4 * run.model.params().all * run.budgets.len() as u64;
        let disk = runs.iter().map(weights).fold(0, u64::saturating_add);
        Ok(Self { speed, memory, disk })
    }

    /// The share of the wall-clock seconds that a run like the measured ones takes.
    pub fn seconds(&self, run: &RunSpec) -> f64 {
        self.speed.seconds(run)
    }
}

/// Trains a study's jobs in this process. Any number of processes may do so at once.
pub struct Local<'a> {
    /// The study.
    pub study: &'a Study,
    /// Its tokens.
    pub data: &'a Dataset,
    /// Where to train.
    pub devices: &'a [Arc<dyn Backend>],
    /// Once this is set, running jobs save a checkpoint and no more start.
    pub stop: &'a AtomicBool,
    /// Hears of each job, by its number in the plan, from any thread.
    pub observer: &'a (dyn Fn(usize, Event<'_>) + Sync),
}

impl Local<'_> {
    /// Brings the jobs with these numbers to an end, unless it is stopped. Gives each failed job's number
    /// and cause.
    ///
    /// # Panics
    /// If the plan has no job with one of the numbers.
    pub fn run(&self, numbers: &[usize]) -> Result<Vec<(usize, String)>> {
        let jobs: Vec<&Job> = self.study.plan().jobs().collect();
        let memory = Memory::of(self.devices)?;
        let mut order: Vec<(f64, usize)> =
            numbers.iter().map(|&job| (jobs[job].spec.cost().flops, job)).collect();
        order.sort_by(|a, b| b.0.total_cmp(&a.0));
        let ticket = |(_, job): (f64, usize)| Ok(Ticket { job, memory: memory.needed(&jobs[job].spec)? });
        let queue = Queue::new(order.into_iter().map(ticket).collect::<Result<_>>()?, memory.usable.clone());
        for device in self.devices {
            self.study.pin_precision(device.precision())?;
        }

        let tokenizer = self.study.tokenizer()?;
        let table_due = Mutex::new(Instant::now() + TABLE_EVERY);
        let failures = Mutex::new(Vec::new());
        let work = |device: usize, first: Option<Ticket>| {
            let mut next = first.or_else(|| queue.take(device, self.stop));
            while let Some(ticket) = next {
                let number = ticket.job;
                let settled =
                    self.attempt(number, jobs[number], device, &tokenizer).unwrap_or_else(|cause| {
                        (self.observer)(number, Event::Failed(&cause));
                        failures.lock().unwrap_or_else(PoisonError::into_inner).push((number, cause));
                        true
                    });
                queue.give_back(device, ticket, !settled);
                // Thousands of one-job processes must not each read every result.
                if numbers.len() > 1 {
                    self.refresh_table(&table_due);
                }
                next = queue.take(device, self.stop);
            }
        };
        thread::scope(|scope| {
            // The first jobs are dealt in turn, so that the longest ones land on different devices.
            let most = self.devices.iter().map(|device| device.sessions_at_once()).max().unwrap_or(0);
            for turn in 0..most.min(numbers.len()) {
                for device in (0..self.devices.len()).filter(|&d| turn < self.devices[d].sessions_at_once()) {
                    let (first, work) = (queue.take_now(device), &work);
                    scope.spawn(move || work(device, first));
                }
            }
        });
        let mut failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
        failures.sort();
        Ok(failures)
    }

    /// Lets a long sweep be fitted before it ends.
    fn refresh_table(&self, due: &Mutex<Instant>) {
        if let Some(mut due) = due.try_lock().ok().filter(|due| **due <= Instant::now()) {
            // The results are safe in their own files, and the final write reports any fault.
            let _ = self.study.write_runs();
            *due = Instant::now() + TABLE_EVERY;
        }
    }

    /// Gives `false` if another process holds the job.
    fn attempt(
        &self,
        number: usize,
        job: &Job,
        device: usize,
        tokenizer: &Tokenizer,
    ) -> Result<bool, String> {
        let tell = |event: Event<'_>| (self.observer)(number, event);
        let describe = |error: Error| error.to_string();
        let Some(claim) = self.study.claim(job).map_err(describe)? else {
            tell(Event::HeldElsewhere);
            return Ok(false);
        };
        let result = match self.study.result(job).map_err(describe)? {
            Some(result) => Some(result),
            None => {
                tell(Event::Started(device));
                let train = AssertUnwindSafe(|| {
                    self.train(job, self.devices[device].as_ref(), tokenizer, &claim, &tell)
                });
                let trained = catch_unwind(train).unwrap_or_else(|_| Err("the trainer panicked".into()));
                // The cause is reported either way, and a full disk could not record it.
                trained.map_err(|cause| cause.to_string()).inspect_err(|cause| drop(claim.fail(cause)))?
            }
        };
        match result {
            Some(result) => {
                remove_checkpoint(&claim.folder).map_err(|cause| cause.to_string())?;
                tell(Event::Finished(&result));
            }
            None => tell(Event::Stopped),
        }
        Ok(true)
    }

    /// Trains a job and stores its result. `None` if it was stopped.
    fn train(
        &self,
        job: &Job,
        device: &dyn Backend,
        tokenizer: &Tokenizer,
        claim: &Claim,
        tell: &dyn Fn(Event<'_>),
    ) -> Result<Option<JobResult>, Box<dyn std::error::Error>> {
        claim.start()?;
        let steps = job.spec.cost().steps as f64;
        let outcomes =
            Run::new(&job.spec, self.data, tokenizer, device).in_folder(&claim.folder).train(|event| {
                match event {
                    scalelab_train::Event::Progress { steps_done, .. } => {
                        tell(Event::Progress(steps_done as f64 / steps))
                    }
                    scalelab_train::Event::Restarted { reason } => tell(Event::Restarted(&reason)),
                }
                if self.stop.load(Ordering::Relaxed) {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })?;
        let Some(outcomes) = outcomes else {
            return Ok(None);
        };
        let result = JobResult {
            id: job.id.clone(),
            spec: job.spec.clone(),
            device: device.name(),
            precision: device.precision(),
            scalelab_version: env!("CARGO_PKG_VERSION").to_owned(),
            outcomes,
        };
        claim.finish(&result)?;
        Ok(Some(result))
    }
}
