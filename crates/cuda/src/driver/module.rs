//! Kernels loaded on a GPU.

use std::{ffi::CString, ptr, sync::Arc};

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUlaunchAttributeID as LaunchOption};
use scalelab_ops::Result;

use super::{Context, check, fetch};
use crate::{Kernel, kernel::Launch};

/// A module and its one kernel.
#[derive(Debug)]
pub(crate) struct Function {
    context: Arc<Context>,
    module: sys::CUmodule,
    handle: sys::CUfunction,
}

// SAFETY: a loaded module never changes, and the driver's calls are thread-safe.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
    /// Loads what NVRTC made of `kernel`.
    pub fn load(context: &Arc<Context>, kernel: &Kernel, cubin: &[u8]) -> Result<Self> {
        let doing = format!("load {kernel}");
        let name = CString::new(kernel.name).unwrap_or_default();
        context.bind()?;
        // SAFETY: `cubin` is whole, by its checksum or straight from NVRTC, and the handles are fresh.
        unsafe {
            let module = fetch(&doing, |module| sys::cuModuleLoadData(module, cubin.as_ptr().cast()))?;
            let mut function = Self { context: context.clone(), module, handle: ptr::null_mut() };
            check(sys::cuModuleGetFunction(&raw mut function.handle, module, name.as_ptr()), &doing)?;
            let limit = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            check(
                sys::cuFuncSetAttribute(function.handle, limit, context.target.shared_memory() as i32),
                &doing,
            )?;
            // A multiprocessor must drain before it can divide its memory differently, so all kernels agree.
            let share = Attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
            check(sys::cuFuncSetAttribute(function.handle, share, 100), &doing)?;
            Ok(function)
        }
    }

    /// # Safety
    ///
    /// The context must be bound, `stream` must belong to it, and `launch` must be of this kernel.
    pub(super) unsafe fn launch(&self, launch: &Launch, stream: sys::CUstream) -> Result<()> {
        let option = |id| sys::CUlaunchAttribute {
            id,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { pad: [0; 64] },
        };
        let mut options = Vec::new();
        if self.context.target.overlaps_launches() {
            let mut overlap = option(LaunchOption::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
            overlap.value.programmaticStreamSerializationAllowed = 1;
            options.push(overlap);
        }
        if launch.cluster > 1 {
            let mut cluster = option(LaunchOption::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
            cluster.value.clusterDim =
                sys::CUlaunchAttributeValue_union__bindgen_ty_1 { x: launch.cluster as u32, y: 1, z: 1 };
            options.push(cluster);
        }
        let config = sys::CUlaunchConfig {
            gridDimX: launch.grid[0] as u32,
            gridDimY: launch.grid[1] as u32,
            gridDimZ: 1,
            blockDimX: launch.kernel.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: launch.shared as u32,
            hStream: stream,
            attrs: options.as_mut_ptr(),
            numAttrs: options.len() as u32,
        };
        let mut args = [launch.args.as_ptr().cast_mut().cast()];
        // SAFETY: the kernel takes one struct, whose size it checked against `launch.args`; the driver copies it.
        let status =
            unsafe { sys::cuLaunchKernelEx(&config, self.handle, args.as_mut_ptr(), ptr::null_mut()) };
        check(status, format_args!("launch {} on a grid of {:?}", launch.kernel, launch.grid))
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: graphs hold their functions, so nothing can launch this one again.
            unsafe { sys::cuModuleUnload(self.module) };
        }
    }
}
