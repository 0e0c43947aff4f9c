//! What the kernels built on `mixing.cuh` have in common.

use crate::{Target, kernel::Launch};

/// Rows in a tile.
pub(super) const ROWS: usize = 64;
pub(super) const THREADS: usize = 128;
/// The most features that fit in registers.
pub(super) const MOST_FEATURES: usize = 128;

/// What a block takes of a multiprocessor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub features: usize,
    /// Tiles that stay in shared memory, and tiles in each stage of the ring.
    pub own: usize,
    pub streamed: usize,
    pub stages: usize,
    /// How many blocks of up to 64 features, and of more, fit in a multiprocessor's registers with
    /// `wgmma`. `mma.sync` also holds operands there, which leaves room for one block fewer.
    pub blocks: [usize; 2],
}

impl Footprint {
    /// The blocks that run side by side on a multiprocessor.
    pub fn resident(&self, target: Target) -> usize {
        self.blocks[usize::from(self.features > 64)] - usize::from(!target.mixes_with_wgmma)
    }

    pub fn apply(&self, target: Target, launch: Launch) -> Launch {
        let Self { features, own, streamed, stages, .. } = *self;
        let (tile, notes) = (ROWS * features.next_power_of_two().max(16) * 2, ROWS * 8);
        launch
            .define("FEATURES", features)
            .define("WARPGROUP_PRODUCTS", target.mixes_with_wgmma && features > 32)
            .define("STAGES", stages)
            .define("BLOCKS", self.resident(target))
            .shared(own * tile + stages * (streamed * tile + notes))
    }
}
