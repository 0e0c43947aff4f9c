//! The CPU back end of scalelab: SIMD kernels chosen at run time, and threads that never change a result.
//!
//! [`CpuDevice`] trains whole models. [`CpuOps`] offers the kernels one at a time:
//!
//! ```
//! use scalelab_cpu::CpuOps;
//! use scalelab_ops::{BatchShape, Ops, ParamLayout, Weights};
//!
//! let mut ops = CpuOps::new(None, None)?;
//! let mut layout = ParamLayout::default();
//! let layer = layout.push_linear("layer", 2, 1);
//! let mut params = vec![0.0; layout.len()];
//! params[layer.weight.range()].copy_from_slice(&[3.0, 4.0]);
//! let mut weights = Weights { flat: ops.new_flat(&params)?, packed: ops.new_packed(&layout)? };
//! ops.pack(&mut weights)?;
//!
//! let shape = BatchShape { sequences: 1, context: 2 };
//! let (mut input, mut out) = (ops.new_acts(shape, 2)?, ops.new_acts(shape, 1)?);
//! ops.write_acts(&mut input, &[1.0, 1.0, 2.0, -1.0])?;
//! ops.linear(&weights, layer, &input, &mut out, None)?;
//! assert_eq!(ops.read_acts(&out)?, [7.0, 2.0]);
//! # Ok::<(), scalelab_ops::Error>(())
//! ```

mod buffer;
mod cores;
mod device;
mod ops;
mod panels;
mod session;
mod simd;
mod tasks;
#[cfg(test)]
mod tests;

pub use device::{CpuDevice, CpuOptions};
pub use ops::CpuOps;
pub use simd::Level;
