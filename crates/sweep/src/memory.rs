//! What fits on which device, found without allocating.

use std::sync::Arc;

use scalelab_model::{Backend, Transformer};
use scalelab_train::RunSpec;

use crate::{Error, Result};

/// Devices, and the bytes of each that jobs may share.
pub(crate) struct Memory<'a> {
    devices: &'a [Arc<dyn Backend>],
    pub usable: Vec<u64>,
}

impl<'a> Memory<'a> {
    pub fn of(devices: &'a [Arc<dyn Backend>]) -> Result<Self> {
        // The rest is for the allocator's slack and for other programs.
        let usable =
            devices.iter().map(|device| Ok(device.free_memory()? / 10 * 9)).collect::<Result<_>>()?;
        Ok(Self { devices, usable })
    }

    /// The bytes that `run` takes on each device. Fails if it fits on none.
    pub fn needed(&self, run: &RunSpec) -> Result<Vec<u64>> {
        let (model, spec) = (transformer(run)?, run.session());
        let needed: Vec<u64> =
            self.devices.iter().map(|device| device.memory_needed(&model, &spec)).collect();
        if needed.iter().zip(&self.usable).any(|(needed, usable)| needed <= usable) {
            return Ok(needed);
        }
        let roomiest = (0..needed.len()).max_by_key(|&device| self.usable[device]);
        let device = roomiest.ok_or_else(|| Error::Settings("there is no device to train on".into()))?;
        Err(Error::Settings(format!(
            "the model of width {} with {} layers is too large for memory: it needs {:.2} GB, and {} has \
             {:.2} GB to spare. Choose a smaller model, or a lower micro_batch in the study file",
            run.model.d_model,
            run.model.layers,
            needed[device] as f64 / 1e9,
            self.devices[device].name(),
            self.usable[device] as f64 / 1e9,
        )))
    }

    pub fn check<'r>(&self, runs: impl IntoIterator<Item = &'r RunSpec>) -> Result<()> {
        runs.into_iter().try_for_each(|run| self.needed(run).map(drop))
    }

    /// Where up to `copies` of `run` can train at once, spread evenly: one entry a session.
    pub fn places(&self, run: &RunSpec, copies: usize) -> Result<Vec<&'a dyn Backend>> {
        let needed = self.needed(run)?;
        let mut places = Vec::new();
        for (index, device) in self.devices.iter().enumerate() {
            let room = (self.usable[index] / needed[index].max(1)).min(device.sessions_at_once() as u64);
            places.extend((0..room).map(|turn| (turn, device.as_ref())));
        }
        places.sort_by_key(|place| place.0);
        Ok(places.into_iter().map(|place| place.1).take(copies).collect())
    }

    /// The most that `runs` can take on any one device: as many of the largest as train at once.
    pub fn peak(&self, runs: &[&RunSpec]) -> Result<u64> {
        let needed = runs.iter().map(|run| self.needed(run)).collect::<Result<Vec<_>>>()?;
        let on_device = |(index, device): (usize, &Arc<dyn Backend>)| {
            let mut sizes: Vec<u64> = needed.iter().map(|needed| needed[index]).collect();
            sizes.sort_unstable();
            let largest = sizes.into_iter().rev().take(device.sessions_at_once());
            largest.fold(0, u64::saturating_add).min(self.usable[index])
        };
        Ok(self.devices.iter().enumerate().map(on_device).max().unwrap_or(0))
    }
}

pub(crate) fn transformer(run: &RunSpec) -> Result<Transformer> {
    Transformer::new(run.model).map_err(|error| Error::Settings(error.to_string()))
}
