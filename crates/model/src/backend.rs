//! Devices chosen at run time.

use scalelab_ops::{Device, Precision, Result, Session, SessionSpec};

use crate::Transformer;

/// A [`Device`] that runs [`Transformer`]s. Every device is one, and this form can be a trait object.
pub trait Backend: Send + Sync {
    /// See [`Device::name`].
    fn name(&self) -> String;
    /// See [`Device::precision`].
    fn precision(&self) -> Precision;
    /// See [`Device::sessions_at_once`].
    fn sessions_at_once(&self) -> usize;
    /// See [`Device::free_memory`].
    fn free_memory(&self) -> Result<u64>;
    /// See [`Device::memory_needed`].
    fn memory_needed(&self, model: &Transformer, spec: &SessionSpec) -> u64;
    /// See [`Device::open`].
    fn open(&self, model: &Transformer, spec: &SessionSpec) -> Result<Box<dyn Session>>;
}

impl<D: Device> Backend for D {
    fn name(&self) -> String {
        Device::name(self)
    }

    fn precision(&self) -> Precision {
        Device::precision(self)
    }

    fn sessions_at_once(&self) -> usize {
        Device::sessions_at_once(self)
    }

    fn free_memory(&self) -> Result<u64> {
        Device::free_memory(self)
    }

    fn memory_needed(&self, model: &Transformer, spec: &SessionSpec) -> u64 {
        Device::memory_needed(self, model, spec)
    }

    fn open(&self, model: &Transformer, spec: &SessionSpec) -> Result<Box<dyn Session>> {
        Device::open(self, model, spec)
    }
}
