//! What `sweep`, `plan`, `run` and `status` share.

mod answer;
mod overview;
mod progress;
mod request;
mod training;

use std::{cell::OnceCell, sync::Arc};

use anyhow::Context;
use scalelab_data::Store;
use scalelab_model::Backend;
use scalelab_ops::Precision;

pub(crate) use answer::AnswerArgs;
pub(crate) use overview::{Overview, job_table};
pub(crate) use request::StudyArgs;

use crate::{device::DeviceArgs, exit::bad_input};
use progress::Preparation;

/// The caches and the devices of this machine.
pub(crate) struct Machine {
    store: Store,
    preparation: Preparation,
    choice: DeviceArgs,
    devices: OnceCell<Vec<Arc<dyn Backend>>>,
}

impl Machine {
    pub fn new(choice: &DeviceArgs) -> anyhow::Result<Self> {
        let preparation = Preparation::new();
        let shown = preparation.clone();
        let store = Store::from_env()?.with_progress(move |progress| shown.show(progress));
        Ok(Self { store, preparation, choice: choice.clone(), devices: OnceCell::new() })
    }

    /// Prepares data, and shows its progress meanwhile.
    pub fn prepare<T>(&self, work: impl FnOnce(&Store) -> T) -> T {
        let result = work(&self.store);
        self.preparation.clear();
        result
    }

    pub fn with_store<T>(&self, work: impl FnOnce(&Store) -> scalelab_sweep::Result<T>) -> anyhow::Result<T> {
        self.prepare(work).map_err(blame)
    }

    /// The devices, opened on first use, because a finished study needs none. `precision` is the study's.
    fn devices(&self, precision: Option<Precision>) -> anyhow::Result<&[Arc<dyn Backend>]> {
        if let Some(devices) = self.devices.get() {
            return Ok(devices);
        }
        let mut choice = self.choice.clone();
        choice.precision = choice.precision.or(precision);
        let devices = match precision {
            Some(precision) => choice.open().with_context(|| format!("this study trains in {precision}"))?,
            None => choice.open()?,
        };
        Ok(self.devices.get_or_init(|| devices))
    }
}

/// Gives an error the exit status that says whose it is to mend.
pub(crate) fn blame(error: scalelab_sweep::Error) -> anyhow::Error {
    if error.is_bad_input() { bad_input(error) } else { error.into() }
}
