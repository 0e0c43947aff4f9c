//! Trains what is left of a study, until it is done or the user stops it.

use std::sync::{Arc, Mutex, PoisonError, atomic::AtomicBool};

use anyhow::bail;
use scalelab_data::Corpus;
use scalelab_sweep::{Local, Study};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use super::{
    Machine, Overview, blame,
    overview::counted,
    progress::{Training, duration, say},
};

impl Machine {
    /// Shows the plan, then brings job number `only`, or every job, to a result. `corpus` is the study's, if
    /// it is open already.
    pub fn train(&self, study: &Study, only: Option<usize>, corpus: Option<Corpus>) -> anyhow::Result<()> {
        let overview = Overview::measure(study, only, self)?;
        let numbers: Vec<usize> = overview.unfinished().map(|job| job.job).collect();
        if numbers.is_empty() {
            say(overview);
            return Ok(());
        }
        let data = self.with_store(|store| {
            study.dataset(store, &corpus.map_or_else(|| study.corpus(store, None), Ok)?)
        })?;
        let devices = self.devices(study.precision().map_err(blame)?)?;
        let stop = stop_on_signals()?;
        say(&overview);

        let view = Mutex::new(Training::new(&overview));
        let observer = |job, event: scalelab_sweep::Event<'_>| {
            view.lock().unwrap_or_else(PoisonError::into_inner).show(job, event);
        };
        let failures = Local { study, data: &data, devices, stop: &stop, observer: &observer }.run(&numbers);
        let seconds = view.into_inner().unwrap_or_else(PoisonError::into_inner).finish();
        let failures = failures.map_err(blame)?;

        let jobs: Vec<_> = study.plan().jobs().collect();
        let left = numbers.iter().filter(|&&number| !study.is_done(jobs[number])).count();
        if left == 0 {
            say(format_args!("Trained {} in {}.\n", counted(numbers.len(), "job"), duration(seconds)));
            return Ok(());
        }
        if let Err(error) = study.write_runs() {
            say(format_args!("warning: {error}"));
        }
        match failures.first() {
            Some((job, cause)) => bail!(
                "{} failed; the rest are kept. Run the same command to try again. Job {job}: {cause}",
                counted(failures.len(), "job")
            ),
            None => bail!("stopped with {} left. Run the same command to resume", counted(left, "job")),
        }
    }
}

/// The first Ctrl-C or SIGTERM sets the flag, so that jobs can save their work. The second ends the process.
fn stop_on_signals() -> anyhow::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, 1, Arc::clone(&stop))?;
        flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
}
