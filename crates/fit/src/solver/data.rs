//! A table as the solver sees it: centred logarithms, laid out for vector units.

use crate::stats::mean;

/// Rows that are evaluated side by side. Sums run lane by lane, so their order is fixed.
pub(crate) const LANES: usize = 16;

/// What a law reads from a row: two quantities and a pure ratio. Unused places hold 1.
pub(crate) type Inputs = [f64; 3];

/// What was subtracted from the logarithms. It makes the fit independent of units.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Centre {
    /// The mean of each quantity's logarithm, and 0 for the ratio.
    pub inputs: Inputs,
    /// The logarithm of the lowest target.
    pub target: f64,
}

#[derive(Clone, Default)]
pub(crate) struct Block {
    pub inputs: [[f64; LANES]; 3],
    pub target: [f64; LANES],
}

#[derive(Clone)]
pub(crate) struct Data {
    pub centre: Centre,
    pub rows: usize,
    /// The last block is padded with zeros, which carry no weight.
    pub blocks: Vec<Block>,
}

impl Data {
    /// From each row's inputs and target, in their natural units.
    pub fn new(rows: impl Iterator<Item = (Inputs, f64)>) -> Self {
        let logs: Vec<_> = rows.map(|(inputs, target)| (inputs.map(f64::ln), target.ln())).collect();
        let mean_input = |i: usize| mean(logs.iter().map(|row| row.0[i]));
        let centre = Centre {
            inputs: [mean_input(0), mean_input(1), 0.0],
            target: logs.iter().map(|row| row.1).fold(f64::INFINITY, f64::min),
        };
        let centred = |&(inputs, target): &(Inputs, f64)| {
            ([0, 1, 2].map(|i| inputs[i] - centre.inputs[i]), target - centre.target)
        };
        Self::pack(centre, logs.iter().map(centred))
    }

    fn pack(centre: Centre, rows: impl Iterator<Item = (Inputs, f64)>) -> Self {
        let mut data = Self { centre, rows: 0, blocks: Vec::new() };
        for (inputs, target) in rows {
            let (index, lane) = (data.rows / LANES, data.rows % LANES);
            data.blocks.resize_with(index + 1, Block::default);
            let block = &mut data.blocks[index];
            block.inputs.iter_mut().zip(inputs).for_each(|(column, value)| column[lane] = value);
            block.target[lane] = target;
            data.rows += 1;
        }
        data
    }

    /// One row's centred logarithms.
    pub fn row(&self, index: usize) -> (Inputs, f64) {
        let (block, lane) = (&self.blocks[index / LANES], index % LANES);
        ([0, 1, 2].map(|i| block.inputs[i][lane]), block.target[lane])
    }

    pub fn iter(&self) -> impl Iterator<Item = (Inputs, f64)> + Clone {
        (0..self.rows).map(|index| self.row(index))
    }

    /// Some of the rows, about the same centre.
    pub fn subset(&self, indices: &[usize]) -> Self {
        Self::pack(self.centre, indices.iter().map(|&index| self.row(index)))
    }

    /// The geometric mean of the targets, over the lowest.
    pub fn typical_target(&self) -> f64 {
        mean(self.iter().map(|row| row.1)).exp()
    }
}
