//! What the kernels built on `mixing.cuh` have in common.

use crate::kernel::Launch;

/// Rows in a tile.
pub(super) const ROWS: usize = 64;
pub(super) const THREADS: usize = 128;
/// The most features that fit in registers.
pub(super) const MOST_FEATURES: usize = 128;

/// Sets a launch's features, its shared memory for `tiles` tiles and the notes, and a register budget
/// for `blocks` blocks on a multiprocessor.
pub(super) fn configure(launch: Launch, features: usize, tiles: usize, blocks: usize) -> Launch {
    let columns = features.next_power_of_two().max(16);
    launch
        .define("FEATURES", features)
        .define("BLOCKS", blocks)
        .shared(tiles * ROWS * columns * 2 + 2 * ROWS * 8)
}
