//! What the kernels built on `mixing.cuh` have in common.

use crate::kernel::Launch;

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
    /// Registers are budgeted so that this many blocks fit.
    pub blocks: usize,
}

impl Footprint {
    pub fn apply(self, launch: Launch) -> Launch {
        let Self { features, own, streamed, stages, blocks } = self;
        let (tile, notes) = (ROWS * features.next_power_of_two().max(16) * 2, ROWS * 8);
        let launch = launch.define("FEATURES", features).define("STAGES", stages).define("BLOCKS", blocks);
        launch.shared(own * tile + stages * (streamed * tile + notes))
    }
}
