//! A GPU trains two small models beside the CPU before it is trusted with real work.

use scalelab_cpu::{CpuDevice, CpuOptions};
use scalelab_cuda::Gpu;
use scalelab_model::{ModelConfig, Positions, StepComparison, Transformer, compare_step};
use scalelab_ops::{BatchShape, Precision};

/// Compares losses, every gradient and three optimiser steps with the CPU's in f32, and gives the
/// quantity that came closest to its tolerance.
pub(crate) fn self_check(gpu: &Gpu) -> anyhow::Result<StepComparison> {
    let cpu = CpuDevice::new(CpuOptions { precision: Some(Precision::F32), ..CpuOptions::default() })?;
    let compare = |gpu: &Gpu, config: ModelConfig, sequences| -> anyhow::Result<_> {
        let batch = BatchShape { sequences, context: config.context };
        Ok(compare_step(gpu, &cpu, &Transformer::new(config)?, batch, None)?)
    };
    let narrow = ModelConfig { layers: 1, vocab: 100, dropout: 0.1, ..ModelConfig::of_width(48) };
    // Large models use other kernels, which this one is just large enough to reach.
    let wide = ModelConfig {
        d_model: 192,
        d_mlp: 64,
        heads: 3,
        context: 72,
        positions: Positions::Learned,
        ..narrow
    };
    let (narrow, wide) = (compare(gpu, narrow, 2)?, compare(&gpu.with_largest_tiles(), wide, 1)?);
    Ok(if narrow.error > wide.error { narrow } else { wide })
}
