//! Everything that can be checked of the CUDA back end without a GPU.

mod kernels;
mod machine_code;
mod messages;
mod mutants;
mod study;

use std::{sync::Mutex, thread, time::Instant};

use anyhow::{Result, ensure};

use crate::emulator::Emulator;

/// Check the CUDA back end with no GPU: compile every kernel, then run it on an emulator
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo xtask cuda-check --only conformance")]
pub struct Args {
    /// Run only the checks whose names hold this
    #[arg(long, default_value = "")]
    only: String,
    /// Plant defects in the kernels instead, and check that each is caught
    #[arg(long)]
    mutants: bool,
}

/// A named check. When it passes, it says what it saw.
struct Check<'a> {
    name: String,
    run: Box<dyn FnOnce() -> Result<String> + Send + 'a>,
}

impl<'a> Check<'a> {
    fn new(name: impl Into<String>, run: impl FnOnce() -> Result<String> + Send + 'a) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }

    fn passes(self) -> bool {
        let began = Instant::now();
        let outcome = (self.run)();
        let (name, seconds) = (self.name, began.elapsed().as_secs_f64());
        match &outcome {
            Ok(seen) => println!("ok     {seconds:4.0} s  {name}: {seen}"),
            Err(error) => println!("FAILED {seconds:4.0} s  {name}: {error:#}"),
        }
        outcome.is_ok()
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let emulator = &Emulator::build()?;
        let groups = if self.mutants {
            vec![mutants::checks(emulator)]
        } else {
            vec![
                machine_code::checks(),
                study::checks(emulator),
                kernels::checks(emulator),
                messages::checks(emulator),
            ]
        };
        let checks: Vec<_> =
            groups.into_iter().flatten().filter(|check| check.name.contains(&self.only)).collect();
        let count = checks.len();
        ensure!(count > 0, "no check's name holds `{}`", self.only);

        let queue = Mutex::new(checks.into_iter());
        let next = || queue.lock().expect("taking a check cannot panic").next();
        let work = || std::iter::from_fn(next).map(Check::passes).filter(|passed| !passed).count();
        let cores = thread::available_parallelism()?.get();
        let failures: usize = thread::scope(|scope| {
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            workers.into_iter().map(|worker| worker.join().unwrap_or(1)).sum()
        });
        ensure!(failures == 0, "{failures} of {count} checks failed");
        println!("All {count} checks pass.");
        Ok(())
    }
}
