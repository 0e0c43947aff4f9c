//! The end of a step in two passes over the parameters: sum the shares' gradients and take their norm;
//! then clip, update and repack while the values are in cache.

use std::ops::Range;

use scalelab_ops::{AdamW, ParamLayout, Weights};

use crate::{
    CpuOps,
    buffer::Buffer,
    simd::{Engine, Isa, Row, dispatch},
    tasks::{Parts, Tasks},
};

/// Values in a task.
const CHUNK: usize = 4096;

/// Some rows of one tensor.
#[derive(Debug)]
struct Piece {
    tensor: usize,
    rows: Range<usize>,
    values: Range<usize>,
    decays: bool,
}

pub(super) struct Optimizer {
    engine: Engine,
    adam: AdamW,
    pieces: Vec<Piece>,
    /// Each chunk's sum of squares.
    squares: Vec<f32>,
    pub moments: [Buffer; 2],
}

impl Optimizer {
    pub fn new(engine: Engine, adam: AdamW, layout: &ParamLayout) -> Self {
        let pieces = layout.tensors().iter().flat_map(|tensor| {
            let (matrix, decays) = (tensor.matrix, tensor.decays());
            let step = CHUNK.div_ceil(matrix.cols).next_multiple_of(2);
            (0..matrix.rows).step_by(step).map(move |first| {
                let rows = first..matrix.rows.min(first + step);
                let values = matrix.offset + rows.start * matrix.cols..matrix.offset + rows.end * matrix.cols;
                Piece { tensor: matrix.index, rows, values, decays }
            })
        });
        Self {
            engine,
            adam,
            pieces: pieces.collect(),
            squares: vec![0.0; layout.len().div_ceil(CHUNK)],
            moments: [(); 2].map(|()| Buffer::zeros(layout.len())),
        }
    }

    /// A zero gradient, padded to whole chunks.
    pub fn new_gradient(&self) -> Buffer {
        Buffer::zeros(self.squares.len() * CHUNK)
    }

    /// Moves the other gradients into the first, in order, and gives its norm.
    pub fn reduce<'a>(&mut self, tasks: Tasks, mut gradients: impl Iterator<Item = &'a mut [f32]>) -> f64 {
        let total = gradients.next().expect("there is a share");
        let mut others = [const { None }; super::plan::MOST_SHARES];
        others.iter_mut().zip(gradients).for_each(|(slot, share)| *slot = Some(Parts::new(share)));
        let engine = self.engine;
        tasks.run_on(self.squares.len(), [total, &mut self.squares], &|chunk, [total, square]| {
            // SAFETY: this chunk of each share is this task's alone.
            let others = others.iter().flatten().map(|share| unsafe { share.get(chunk * CHUNK, CHUNK) });
            square[0] = dispatch!(engine, isa => gather(isa, total, others));
        });
        self.squares.iter().map(|&square| f64::from(square)).sum::<f64>().sqrt()
    }

    /// Takes the step that follows `steps_done` steps, and leaves the gradient zero.
    pub fn update(
        &mut self,
        tasks: Tasks,
        weights: &mut Weights<CpuOps>,
        (gradient, norm): (&mut [f32], f64),
        rate: f32,
        steps_done: u64,
    ) {
        let update = Update::new(&self.adam, norm, rate.into(), steps_done);
        let [first, second] = &mut self.moments;
        let buffers = [&mut *weights.flat, gradient, first, second].map(Parts::new);
        let (places, words) = (&weights.packed.places, Parts::new(&mut weights.packed.words));
        let (engine, pieces) = (self.engine, &self.pieces);
        tasks.run(pieces.len(), &|index| {
            let Piece { tensor, rows, values, decays } = &pieces[index];
            // SAFETY: pieces are disjoint.
            let [params, grads, first, second] =
                buffers.each_ref().map(|all| unsafe { all.get(values.start, values.len()) });
            dispatch!(engine, isa => {
                update.apply(isa, *decays, params, grads, first, second);
                if let Some(place) = places[*tensor] {
                    // SAFETY: as above.
                    unsafe { place.pack(isa, rows.clone(), params, &words) };
                }
            });
        });
    }
}

/// Moves `others` into `total`, and gives its sum of squares.
fn gather<'a, I: Isa>(isa: I, total: &mut [f32], others: impl Iterator<Item = &'a mut [f32]>) -> f32 {
    isa.enter(
        #[inline(always)]
        || {
            for other in others {
                total.iter_mut().zip(other).for_each(|(total, other)| *total += std::mem::take(other));
            }
            let mut squares = Row::splat(isa, 0.0);
            for values in total.chunks_exact(I::PANEL) {
                let values = Row::load(isa, values);
                squares = values.mul_add(values, squares);
            }
            squares.sum()
        },
    )
}

/// One step's constants of the [`AdamW`] formula.
#[derive(Clone, Copy)]
struct Update {
    clip: f32,
    /// `1 − β₁` and `1 − β₂`.
    renewal: [f32; 2],
    step_size: f32,
    epsilon: f32,
    shrink: f32,
}

impl Update {
    fn new(adam: &AdamW, norm: f64, rate: f64, steps_done: u64) -> Self {
        let (first, second) = adam.bias_corrections(steps_done);
        Self {
            clip: adam.clip_scale(norm) as f32,
            renewal: [adam.beta1, adam.beta2].map(|beta| (1.0 - beta) as f32),
            step_size: (rate * second.sqrt() / first) as f32,
            epsilon: (adam.epsilon * second.sqrt()) as f32,
            shrink: (1.0 - rate * adam.weight_decay) as f32,
        }
    }

    fn apply<I: Isa>(
        self,
        isa: I,
        decays: bool,
        params: &mut [f32],
        grads: &mut [f32],
        first: &mut [f32],
        second: &mut [f32],
    ) {
        let shrink = if decays { self.shrink } else { 1.0 };
        isa.enter(
            #[inline(always)]
            move || {
                for ((param, grad), (first, second)) in
                    params.iter_mut().zip(grads).zip(first.iter_mut().zip(second))
                {
                    let grad = std::mem::take(grad) * self.clip;
                    *first += self.renewal[0] * (grad - *first);
                    *second += self.renewal[1] * (grad * grad - *second);
                    *param = *param * shrink - self.step_size * *first / (second.sqrt() + self.epsilon);
                }
            },
        );
    }
}
