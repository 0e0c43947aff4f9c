//! Launches of `matmul_hopper.cu`, whose blocks stay resident and follow lists of tiles.
//! The host tries each tile width and each split of the weight's gradient, and keeps the shortest lists.

use std::{cmp::Reverse, collections::BinaryHeap};

use scalelab_ops::Result;

use super::{
    CudaOps, Tiles,
    buffers::{View, padded_row},
    matmul::{Backward, DEPTH, Forward, Product},
};
use crate::{
    driver::{Address, TensorMap},
    kernel::{Launch, device_struct},
};

/// Blocks that share a right operand.
const CLUSTER: usize = 2;
const BLOCK_ROWS: usize = 128;
const OUTBOX_ROWS: usize = 16;

device_struct! {
    struct Maps { a: TensorMap, b: TensorMap, out: TensorMap, slope: TensorMap }
}
device_struct! {
    struct Args { maps: [Maps; 2], products: [Product; 2], tasks: Address, unused: [u64; 9] }
}
device_struct! {
    struct Task { product: i32, top: i32, left: i32, split: i32 }
}

/// A launch's first product, `[rows, columns]` summed over `length`. Going backward it is the input's
/// gradient, and the weight's, `[length, columns]` summed over `rows`, comes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    rows: usize,
    columns: usize,
    length: usize,
    backward: bool,
}

/// How a [`Problem`] is run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    width: usize,
    split_length: usize,
    clusters: usize,
    tasks: Address,
}

/// Each cluster's tasks, and about how many clock cycles the launch takes.
struct Lists {
    width: usize,
    split_length: usize,
    tasks: Vec<Vec<Task>>,
    cycles: usize,
}

impl Problem {
    /// The tiles of one product in bands of rows, so that those that run together share operands in L2.
    fn tiles(&self, rows: usize, width: usize) -> Vec<(i32, i32)> {
        let tops: Vec<_> = (0..rows as i32).step_by(CLUSTER * BLOCK_ROWS).collect();
        let lefts = (0..self.columns as i32).step_by(width);
        let band = |tops: &[i32]| {
            lefts.clone().flat_map(|left| tops.iter().map(move |&top| (top, left))).collect::<Vec<_>>()
        };
        tops.chunks(if lefts.len() > 16 { 16 } else { 1 }).flat_map(band).collect()
    }

    /// Gives each task, longest first, to the cluster with the least to do.
    fn lists(&self, width: usize, split_length: usize, clusters: usize) -> Lists {
        // The tensor cores take four cycles a column and a stage. Narrow tiles wait longer for memory.
        let cost = |length: usize, epilogue: usize| {
            length.div_ceil(DEPTH) * (3 * width + width / 2 + 128) + epilogue * width
        };
        let first = self.tiles(self.rows, width).into_iter();
        let mut work: Vec<_> = first
            .map(|(top, left)| (cost(self.length, 5), Task { product: 0, top, left, split: 0 }))
            .collect();
        let splits = if self.backward { self.rows.div_ceil(split_length) } else { 0 };
        for split in 0..splits {
            let cost = cost(split_length.min(self.rows - split * split_length), 16);
            let tiles = self.tiles(self.length, width).into_iter();
            work.extend(tiles.map(|(top, left)| (cost, Task { product: 1, top, left, split: split as i32 })));
        }
        work.sort_by_key(|&(cost, _)| Reverse(cost));

        let mut tasks = vec![Vec::new(); clusters.min(work.len())];
        let mut loads: BinaryHeap<_> = (0..tasks.len()).map(|cluster| Reverse((0, cluster))).collect();
        for (cost, task) in work {
            if let Some(mut least) = loads.peek_mut() {
                least.0.0 += cost;
                tasks[least.0.1].push(task);
            }
        }
        // Memory moves about 400 floats a cycle, and each part is read once more when it is summed.
        let summing = if splits > 1 { splits * self.length * self.columns / 400 } else { 0 };
        let cycles = loads.into_iter().map(|load| load.0.0).max().unwrap_or(0) + summing;
        Lists { width, split_length, tasks, cycles }
    }

    fn best_lists(&self, choices: &[Tiles], clusters: usize) -> Lists {
        let splits: &[usize] =
            if self.backward { &[1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32] } else { &[1] };
        let lengths = splits.iter().map(|&splits| self.rows.div_ceil(splits).next_multiple_of(DEPTH));
        let all = choices
            .iter()
            .flat_map(|tiles| lengths.clone().map(|length| self.lists(tiles.width(), length, clusters)));
        all.min_by_key(|lists| lists.cycles).expect("there is always a choice")
    }
}

impl CudaOps {
    fn schedule(&mut self, problem: Problem) -> Result<Schedule> {
        if let Some(&schedule) = self.schedules.get(&problem) {
            return Ok(schedule);
        }
        // Forced tiles get few clusters, so that small tests still give each several tasks.
        let Lists { width, split_length, tasks, .. } = match self.forced {
            Some(tiles) => problem.best_lists(&[tiles], 3),
            None => problem.best_lists(&Tiles::HOPPER, self.queue.target.multiprocessors / CLUSTER),
        };
        let end = Task { product: -1, ..Task::default() };
        let turns = 1 + tasks.iter().map(Vec::len).max().unwrap_or(0);
        let table: Vec<_> = (0..turns)
            .flat_map(|turn| tasks.iter().map(move |list| *list.get(turn).unwrap_or(&end)))
            .collect();
        let schedule =
            Schedule { width, split_length, clusters: tasks.len(), tasks: self.queue.constant(&table)? };
        self.schedules.insert(problem, schedule);
        Ok(schedule)
    }

    fn map(&self, view: View, box_rows: usize) -> Result<TensorMap> {
        self.queue.tensor_map(view.address, [view.rows, padded_row(view.columns), view.stride], box_rows)
    }

    fn launch_lists(&mut self, schedule: Schedule, backward: bool, maps: [Maps; 2], products: [Product; 2]) {
        let stage = 2 * (BLOCK_ROWS + schedule.width) * DEPTH;
        let outboxes_and_barriers = 16 * OUTBOX_ROWS * 128 + 1024;
        let stages = (self.queue.target.shared_memory() - outboxes_and_barriers) / stage;
        let launch =
            Launch::new("matmul_hopper", 384, Args { maps, products, tasks: schedule.tasks, unused: [0; 9] })
                .define("TILE", schedule.width)
                .define("STAGES", stages)
                .define("CLUSTER", CLUSTER)
                .define("BACKWARD", backward)
                .grid(schedule.clusters * CLUSTER, 1)
                .shared(stages * stage + outboxes_and_barriers);
        self.queue.push(Launch { cluster: CLUSTER, ..launch });
    }

    pub(super) fn multiply_on_hopper(&mut self, job: Forward) -> Result<()> {
        let Forward { input, weight, out, slope, .. } = job;
        let schedule = self.schedule(Problem {
            rows: out.rows,
            columns: out.columns,
            length: input.columns,
            backward: false,
        })?;
        let maps = Maps {
            a: self.map(input, BLOCK_ROWS)?,
            b: self.map(weight, schedule.width / CLUSTER)?,
            out: self.map(out, OUTBOX_ROWS)?,
            slope: if slope == 0 { [0; 16] } else { self.map(View { address: slope, ..out }, OUTBOX_ROWS)? },
        };
        self.launch_lists(schedule, false, [maps, Maps::default()], [job.product(), Product::default()]);
        Ok(())
    }

    pub(super) fn multiply_backward_on_hopper(&mut self, job: Backward) -> Result<()> {
        let Backward { input, weight, d_out, d_input, .. } = job;
        let schedule = self.schedule(Problem {
            rows: input.rows,
            columns: input.columns,
            length: weight.rows,
            backward: true,
        })?;
        let of_input = Maps {
            a: self.map(d_out, BLOCK_ROWS)?,
            b: self.map(weight, DEPTH / CLUSTER)?,
            out: self.map(d_input, OUTBOX_ROWS)?,
            ..Maps::default()
        };
        let of_weight =
            Maps { a: self.map(d_out, DEPTH)?, b: self.map(input, DEPTH / CLUSTER)?, ..Maps::default() };
        let bias_parts = input.rows.div_ceil(schedule.split_length) * input.columns.div_ceil(schedule.width);
        let products = [job.input_product(), self.weight_product(&job, schedule.split_length, bias_parts)?];
        self.launch_lists(schedule, true, [of_input, of_weight], products);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_tile_of_both_gradients_is_listed_once() {
        let problem = Problem { rows: 1000, columns: 400, length: 600, backward: true };
        let tasks = problem.lists(192, 384, 7).tasks.concat();
        let distinct: BTreeSet<_> =
            tasks.iter().map(|task| (task.product, task.top, task.left, task.split)).collect();
        // 4 x 3 tiles of the input's gradient, and 3 x 3 of the weight's in each of 3 splits.
        assert_eq!((tasks.len(), distinct.len()), (39, 39));
    }

    #[test]
    fn the_width_that_fills_the_last_wave_wins() {
        let width = |rows| {
            Problem { rows, columns: 768, length: 3072, backward: false }.best_lists(&Tiles::HOPPER, 66).width
        };
        assert_eq!([width(16384), width(8192)], [256, 192]);
    }
}
