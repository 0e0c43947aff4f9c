//! What is compiled, what it is compiled for, and how it is launched.

use std::fmt;

use bytemuck::Pod;

/// A kind of GPU. Kernels, and the order of every sum, follow from this and from the shapes alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) capability: (u32, u32),
    pub(crate) multiprocessors: usize,
    pub(crate) memory: u64,
    /// Whether attention and the narrow head use `wgmma`. No GPU has run that form yet, so it is opt-in.
    pub(crate) mixes_with_wgmma: bool,
}

impl Target {
    /// A GPU of this compute capability, with an H100's number of multiprocessors and its memory.
    pub fn new(major: u32, minor: u32) -> Self {
        Self { capability: (major, minor), multiprocessors: 132, memory: 80 << 30, mixes_with_wgmma: false }
    }

    /// Whether it has `wgmma`, which later architectures dropped.
    pub(crate) fn is_hopper(&self) -> bool {
        self.capability == (9, 0)
    }

    /// Whether a kernel can start before the one before it has ended.
    pub(crate) fn overlaps_launches(&self) -> bool {
        self.capability.0 >= 9
    }

    /// The most shared memory that a block may take, in bytes.
    pub(crate) fn shared_memory(&self) -> usize {
        (if self.is_hopper() { 227 } else { 99 }) << 10
    }
}

/// The architecture as NVRTC names it: `sm_80`, `sm_90a`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.capability;
        write!(f, "sm_{major}{minor}{}", if self.is_hopper() { "a" } else { "" })
    }
}

/// A file of `scalelab-kernels` with values for its macros.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) threads: usize,
    pub(crate) macros: Vec<(&'static str, usize)>,
}

impl Kernel {
    /// The name of the function, and of its file without `.cu`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = String> {
        let threads = ("THREADS", self.threads);
        std::iter::once(threads)
            .chain(self.macros.iter().copied())
            .map(|(name, value)| format!("{name}={value}"))
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<_> = self.definitions().filter(|text| !text.starts_with("ARGS_BYTES")).collect();
        write!(f, "{}({})", self.name, shown.join(", "))
    }
}

/// One run of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub kernel: Kernel,
    pub grid: [usize; 2],
    /// Blocks in a cluster.
    pub cluster: usize,
    /// Bytes of shared memory.
    pub shared: usize,
    pub args: Vec<u8>,
}

impl Launch {
    /// One block of `threads`. The kernel checks the size of `args` when it is compiled.
    pub fn new(name: &'static str, threads: usize, args: impl Pod) -> Self {
        let args = bytemuck::bytes_of(&args).to_vec();
        let kernel = Kernel { name, threads, macros: vec![("ARGS_BYTES", args.len())] };
        Self { kernel, grid: [1, 1], cluster: 1, shared: 0, args }
    }

    pub fn define(mut self, name: &'static str, value: impl Into<usize>) -> Self {
        self.kernel.macros.push((name, value.into()));
        self
    }

    pub fn grid(self, x: usize, y: usize) -> Self {
        Self { grid: [x, y], ..self }
    }

    /// Enough blocks for one thread an item.
    pub fn covering(self, items: usize) -> Self {
        let blocks = items.div_ceil(self.kernel.threads);
        self.grid(blocks, 1)
    }

    pub fn shared(self, shared: usize) -> Self {
        Self { shared, ..self }
    }

    /// The float a warp that a sum over the block needs.
    pub fn with_block_sum(self) -> Self {
        let bytes = self.shared + self.kernel.threads / 32 * size_of::<f32>();
        self.shared(bytes)
    }
}

/// Declares the twin of a kernel's struct. Padding is an error, so the kernels spell theirs out.
macro_rules! device_struct {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
        $visibility struct $name { $(pub $field: $type),* }
    };
}
pub(crate) use device_struct;
