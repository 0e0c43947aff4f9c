//! One model's training on the CPU.

mod optimizer;
pub(crate) mod plan;

use std::sync::Arc;

use rayon::prelude::*;
use scalelab_ops::{
    Gradient, HostBatch, Ops, ParamLayout, Result, Session, SessionSpec, State, StepStats, Weights,
    Workspace, dropout::step_key,
};

use self::{optimizer::Optimizer, plan::Plan};
use crate::{
    CpuOps, buffer::Buffer, cores::Cores, ops::pack::Packed, panels::Tokens, simd::Engine, tasks::Tasks,
};

/// What one thread needs to take passes through the model.
pub(crate) struct Worker {
    pub ops: CpuOps,
    pub workspace: Box<dyn Workspace<CpuOps>>,
    pub batch: Tokens,
}

impl Worker {
    fn run(
        &mut self,
        weights: &Weights<CpuOps>,
        batch: HostBatch<'_>,
        gradient: Option<Gradient<'_, CpuOps>>,
    ) -> Result<()> {
        self.batch.write(batch);
        self.workspace.run(&mut self.ops, weights, &mut self.batch, gradient)
    }
}

/// A part of the batch with a gradient of its own.
struct Share {
    grads: Buffer,
    loss: f64,
}

pub(crate) struct CpuSession {
    cores: Arc<Cores>,
    spec: SessionSpec,
    plan: Plan,
    layout: ParamLayout,
    vocabulary: usize,
    workers: Vec<Worker>,
    weights: Weights<CpuOps>,
    /// Empty in a session that only evaluates.
    shares: Vec<Share>,
    optimizer: Optimizer,
    steps_done: u64,
}

/// Deals `items` out to as many workers as `threads` allows, in runs, and calls `work` on each item with
/// its index. Threads that this leaves idle, as it will if the items are not `even`, help inside the operations.
fn deal<T: Send>(
    workers: &mut [Worker],
    threads: usize,
    (items, even): (&mut [T], bool),
    work: impl Fn(&mut Worker, usize, &mut T) -> Result<()> + Sync,
) -> Result<()> {
    let run = items.len().div_ceil(workers.len().min(threads)).max(1);
    let uneven = !even || run * threads > items.len();
    let take = |(index, (worker, items)): (usize, (&mut Worker, &mut [T]))| {
        worker.ops.spread(threads > 1 && uneven);
        items.iter_mut().enumerate().try_for_each(|(i, item)| work(worker, index * run + i, item))
    };
    if threads == 1 {
        return take((0, (&mut workers[0], items)));
    }
    workers.par_iter_mut().zip(items.par_chunks_mut(run)).enumerate().try_for_each(take)
}

impl CpuSession {
    pub fn new(
        (engine, cores): (Engine, Arc<Cores>),
        (layout, vocabulary): (ParamLayout, usize),
        spec: SessionSpec,
        plan: Plan,
        workers: Vec<Worker>,
    ) -> Self {
        let trained = if spec.optimizer.is_some() { &layout } else { &ParamLayout::default() };
        let optimizer = Optimizer::new(engine, spec.optimizer.unwrap_or_default(), trained);
        let shares = (0..plan.shares).map(|_| Share { grads: optimizer.new_gradient(), loss: 0.0 }).collect();
        let weights = Weights { flat: Buffer::zeros(layout.len()), packed: Packed::new(engine, &layout) };
        Self { cores, spec, plan, layout, vocabulary, workers, weights, shares, optimizer, steps_done: 0 }
    }

    /// Leaves the batch's gradient in the first share, and gives the mean loss and the gradient's norm.
    fn backward(&mut self, threads: usize, windows: &[u32]) -> Result<(f32, f64)> {
        let (weights, pass, tokens) = (&self.weights, self.plan.pass, self.spec.batch.tokens() as f64);
        let plan = self.plan;
        let even = plan.passes.is_multiple_of(plan.shares);
        let dropout_key = step_key(self.spec.seed, self.steps_done);
        deal(&mut self.workers, threads, (&mut self.shares, even), |worker, index, share| {
            share.loss = 0.0;
            for index in plan.passes_of(index) {
                let windows = &windows[index * pass.ids()..][..pass.ids()];
                let batch = HostBatch { windows, dropout_key, first_token: (index * pass.tokens()) as u32 };
                worker.run(
                    weights,
                    batch,
                    Some(Gradient { flat: &mut share.grads, scale: tokens.recip() }),
                )?;
                share.loss += worker.batch.losses().map(f64::from).sum::<f64>();
            }
            Ok(())
        })?;
        let loss = self.shares.iter().map(|share| share.loss).sum::<f64>() / tokens;
        let gradients = self.shares.iter_mut().map(|share| &mut *share.grads);
        Ok((loss as f32, self.optimizer.reduce(Tasks::on(threads), gradients)))
    }
}

impl Session for CpuSession {
    fn load(&mut self, state: &State) -> Result<()> {
        state.check(&self.layout)?;
        self.weights.flat.copy_from_slice(&state.params);
        for (i, moment) in self.optimizer.moments.iter_mut().enumerate() {
            match &state.moments {
                Some(moments) if self.spec.optimizer.is_some() => moment.copy_from_slice(&moments[i]),
                _ => moment.fill(0.0),
            }
        }
        self.steps_done = state.steps_done;
        self.workers[0].ops.pack(&mut self.weights)
    }

    fn state(&mut self) -> Result<State> {
        let moments =
            self.spec.optimizer.map(|_| self.optimizer.moments.each_ref().map(|moment| moment.to_vec()));
        Ok(State { params: self.weights.flat.to_vec(), moments, steps_done: self.steps_done })
    }

    fn train(&mut self, windows: &[u32], rates: &[f32]) -> Result<Vec<StepStats>> {
        self.spec.check_training(windows, rates.len(), self.vocabulary)?;
        let mut stats = Vec::with_capacity(rates.len());
        Arc::clone(&self.cores).repeat(rates.len(), &mut |step, threads| {
            let ids = self.spec.batch.ids();
            let (loss, norm) = self.backward(threads, &windows[step * ids..][..ids])?;
            let gradient = (&mut *self.shares[0].grads, norm);
            self.optimizer.update(
                Tasks::on(threads),
                &mut self.weights,
                gradient,
                rates[step],
                self.steps_done,
            );
            self.steps_done += 1;
            stats.push(StepStats { loss, grad_norm: norm as f32 });
            Ok(())
        })?;
        Ok(stats)
    }

    fn gradient(&mut self, windows: &[u32]) -> Result<(f32, Vec<f32>)> {
        self.spec.check_training(windows, 1, self.vocabulary)?;
        let mut loss = 0.0;
        Arc::clone(&self.cores).repeat(1, &mut |_, threads| {
            loss = self.backward(threads, windows)?.0;
            Ok(())
        })?;
        Ok((loss, self.shares[0].grads[..self.layout.len()].iter_mut().map(std::mem::take).collect()))
    }

    fn evaluate(&mut self, windows: &[u32]) -> Result<Vec<f32>> {
        let count = self.spec.check_evaluation(windows, self.vocabulary)?;
        let (weights, pass) = (&self.weights, self.plan.pass);
        let mut losses = vec![0.0; count * pass.context];
        let mut passes: Vec<_> = windows.chunks(pass.ids()).zip(losses.chunks_mut(pass.tokens())).collect();
        self.cores.repeat(1, &mut |_, threads| {
            deal(&mut self.workers, threads, (&mut passes, true), |worker, _, (windows, losses)| {
                worker.run(weights, HostBatch { windows, dropout_key: 0, first_token: 0 }, None)?;
                losses.iter_mut().zip(worker.batch.losses()).for_each(|(to, loss)| *to = loss);
                Ok(())
            })
        })?;
        Ok(losses)
    }
}
