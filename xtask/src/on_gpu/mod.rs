//! Commands that use a GPU, real or emulated, through the CUDA back end's public interface.

pub mod conformance;
pub mod ladder;
mod sessions;

use anyhow::{Context, Result};
use scalelab_cuda::Gpu;

fn first_gpu() -> Result<Gpu> {
    Gpu::all()?.into_iter().next().context("there is no GPU")
}
