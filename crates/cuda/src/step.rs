//! A session's memory and launches, recorded once. Recording needs no GPU, so it is also how a
//! session's size and its kernels are known beforehand.

use scalelab_ops::{
    AdamW, BatchShape, Gradient, Mode, Network, Ops, Result, SessionSpec, Weights, Workspace,
};

use crate::{
    CudaOps, Target,
    driver::Address,
    kernel::{Launch, device_struct},
    ops::{Batch, Flat},
    queue::Buffer,
};

/// Longer passes gain no speed.
const PASS_TOKENS: usize = 32 << 10;
/// The host uploads at most this many steps at once, and no more ids than this unless one step has more.
const FEED_STEPS: usize = 1024;
const FEED_IDS: usize = 1 << 20;
const THREADS: usize = 256;

device_struct! {
    /// See `schedule.cuh`.
    pub(crate) struct StepPlan { rate: f32, first_correction: f32, second_correction: f32, dropout_key: u32 }
}
device_struct! {
    struct NextBatchArgs {
        cursor: Address, windows: Address, plans: Address, inputs: Address, targets: Address, key: Address,
        tokens: i32, context: i32, sequences: i32, first_sequence: i32,
    }
}
device_struct! {
    struct CollectArgs { cursor: Address, losses: Address, collected: Address, tokens: i32, unused: i32 }
}
device_struct! {
    struct NormArgs {
        gradient: Address, squares: Address, losses: Address, stats: Address, cursor: Address,
        vectors: u64, tokens: i32, unused: i32,
    }
}
device_struct! {
    struct AdamWArgs {
        spans: Address, params: Address, gradient: Address, first_moment: Address, second_moment: Address,
        squares: Address, cursor: Address, plans: Address, stats: Address,
        shares: i32, first_weight: f32, second_weight: f32,
        epsilon: f32, weight_decay: f32, clip: f32, norm_guard: f32, unused: i32,
    }
}

/// The shape of one pass. It follows from the GPU's whole memory, not from what is free, so that other
/// work on the GPU cannot change a result.
fn pass_shape(target: Target, network: &impl Network, spec: &SessionSpec) -> BatchShape {
    let BatchShape { sequences, context } = spec.batch;
    let (streams, acts) = network.workspace_widths(spec.mode());
    let param_bytes = network.layout().len() as u64 * if spec.mode() == Mode::Train { 18 } else { 6 };
    // A quarter of what the parameters leave is kept for scratch memory and for the driver.
    let room = target.memory.saturating_sub(param_bytes) / 4 * 3;
    let fit = room / (context as u64 * (4 * streams + 2 * acts) as u64).max(1);
    let most = (PASS_TOKENS / context).min(fit as usize).min(spec.micro_batch.unwrap_or(sequences)).max(1);
    BatchShape { sequences: sequences.div_ceil(sequences.div_ceil(most)), context }
}

/// What the host uploads for many replays at once, and what it reads back after them.
pub(crate) struct Feed {
    pub cursor: Buffer,
    pub windows: Buffer,
    pub plans: Buffer,
    /// A loss and a norm for each step, or each token's loss for each pass of evaluation.
    pub results: Buffer,
    ids: usize,
}

impl Feed {
    fn new(ops: &mut CudaOps, batch: BatchShape) -> Result<Self> {
        let ids = batch.ids() * (FEED_IDS / batch.ids()).clamp(1, FEED_STEPS);
        Ok(Self {
            cursor: ops.queue.allocate::<u32>(1)?,
            windows: ops.queue.allocate::<u32>(ids)?,
            plans: ops.queue.allocate::<StepPlan>(FEED_STEPS)?,
            results: ops.queue.allocate::<f32>(ids)?,
            ids,
        })
    }

    /// How many batches of this shape it holds.
    pub fn capacity(&self, shape: BatchShape) -> usize {
        (self.ids / shape.ids()).min(FEED_STEPS)
    }

    /// Fills `batch` from `first_sequence` on, in an upload of `sequences` a replay.
    fn next_batch(&self, batch: &Batch, sequences: usize, first_sequence: usize) -> Launch {
        let args = NextBatchArgs {
            cursor: self.cursor.address,
            windows: self.windows.address,
            plans: self.plans.address,
            inputs: batch.inputs.address,
            targets: batch.targets.address,
            key: batch.key.address,
            tokens: batch.shape.tokens() as i32,
            context: batch.shape.context as i32,
            sequences: sequences as i32,
            first_sequence: first_sequence as i32,
        };
        Launch::new("next_batch", THREADS, args).covering(batch.shape.tokens())
    }
}

/// What only a session with an optimiser has.
pub(crate) struct Training {
    pub grads: Flat,
    pub moments: [Flat; 2],
    /// A whole step. The first `gradient_launches` of them form the gradient, and the rest apply it.
    pub launches: Vec<Launch>,
    pub gradient_launches: usize,
}

/// A session's buffers, and the launches that use them.
pub(crate) struct Recording {
    pub weights: Weights<CudaOps>,
    pub feed: Feed,
    pub batch: Batch,
    pub packing: Vec<Launch>,
    pub evaluation: Vec<Launch>,
    pub training: Option<Training>,
    workspace: Box<dyn Workspace<CudaOps>>,
}

impl Recording {
    pub fn new(ops: &mut CudaOps, network: &impl Network, spec: &SessionSpec) -> Result<Self> {
        spec.validate()?;
        let (layout, pass) = (network.layout(), pass_shape(ops.queue.target, network, spec));
        let mut weights =
            Weights { flat: Flat::zeros(&mut ops.queue, layout.len())?, packed: ops.new_packed(layout)? };
        ops.pack(&mut weights)?;
        let mut recording = Self {
            weights,
            packing: ops.queue.take(),
            feed: Feed::new(ops, spec.batch)?,
            batch: Batch::new(&mut ops.queue, pass, spec.batch.sequences.div_ceil(pass.sequences))?,
            workspace: network.workspace(ops, pass, spec.mode())?,
            evaluation: Vec::new(),
            training: None,
        };
        recording.evaluation = recording.record_evaluation(ops)?;
        recording.training = spec
            .optimizer
            .map(|optimizer| recording.record_training(ops, spec.batch, optimizer))
            .transpose()?;
        Ok(recording)
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> + Clone {
        let training = self.training.iter().flat_map(|training| &training.launches);
        self.packing.iter().chain(&self.evaluation).chain(training)
    }

    fn record_evaluation(&mut self, ops: &mut CudaOps) -> Result<Vec<Launch>> {
        let Self { weights, feed, batch, workspace, .. } = self;
        ops.queue.push(feed.next_batch(batch, batch.shape.sequences, 0));
        workspace.run(ops, weights, batch, None)?;
        let args = CollectArgs {
            cursor: feed.cursor.address,
            losses: batch.losses.address,
            collected: feed.results.address,
            tokens: batch.shape.tokens() as i32,
            unused: 0,
        };
        ops.queue.push(Launch::new("collect_losses", THREADS, args));
        Ok(ops.queue.take())
    }

    fn record_training(&mut self, ops: &mut CudaOps, step: BatchShape, optimizer: AdamW) -> Result<Training> {
        let Self { weights, feed, batch, workspace, .. } = self;
        let len = weights.flat.len;
        let mut grads = Flat::zeros(&mut ops.queue, len)?;
        let moments = [Flat::zeros(&mut ops.queue, len)?, Flat::zeros(&mut ops.queue, len)?];
        for first_sequence in (0..step.sequences).step_by(batch.shape.sequences) {
            batch.first_loss = first_sequence * step.context;
            ops.queue.push(feed.next_batch(batch, step.sequences, first_sequence));
            let gradient = Gradient { flat: &mut grads, scale: 1.0 / step.tokens() as f64 };
            workspace.run(ops, weights, batch, Some(gradient))?;
        }
        let mut launches = ops.queue.take();
        let gradient_launches = launches.len();

        let shares = len.div_ceil(16 * THREADS).min(THREADS);
        let norm = NormArgs {
            gradient: grads.buffer.address,
            squares: ops.queue.scratch::<f32>("the gradient's squares", [0; 2], shares)?,
            losses: batch.losses.address,
            stats: feed.results.address,
            cursor: feed.cursor.address,
            vectors: len as u64 / 4,
            tokens: step.tokens() as i32,
            unused: 0,
        };
        let (spans, blocks) = weights.packed.spans;
        let update = AdamWArgs {
            spans,
            params: weights.flat.buffer.address,
            gradient: norm.gradient,
            first_moment: moments[0].buffer.address,
            second_moment: moments[1].buffer.address,
            squares: norm.squares,
            cursor: norm.cursor,
            plans: feed.plans.address,
            stats: norm.stats,
            shares: shares as i32,
            first_weight: (1.0 - optimizer.beta1) as f32,
            second_weight: (1.0 - optimizer.beta2) as f32,
            epsilon: optimizer.epsilon as f32,
            weight_decay: optimizer.weight_decay as f32,
            clip: optimizer.clip as f32,
            norm_guard: AdamW::NORM_GUARD as f32,
            unused: 0,
        };
        launches.push(Launch::new("gradient_norm", 2 * THREADS, norm).grid(shares + 1, 1).with_block_sum());
        launches.push(Launch::new("adamw", THREADS, update).grid(blocks, 1).with_block_sum());
        Ok(Training { grads, moments, launches, gradient_launches })
    }
}
