//! Times many small models on one GPU, scheduled as a sweep schedules them: one thread for each
//! session in flight, longest first. The models and the data are those of `peers/torch_peer.py`.

use std::{sync::Mutex, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use scalelab_cuda::Gpu;
use scalelab_model::{Backend, Init, ModelConfig, Positions, Transformer};
use scalelab_ops::{AdamW, BatchShape, Session, SessionSpec, State, dropout::combine};

/// Batches that are drawn once and used in turn, and the steps of one call.
const POOL: usize = 64;

/// Time the training of a ladder of models on the first GPU, and print JSON
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Each is d_model,d_mlp,layers,heads,vocab,seq,batch
    #[arg(required = true, value_parser = Rung::parse)]
    shapes: Vec<Rung>,
    /// Steps for each model
    #[arg(long)]
    steps: usize,
    /// Models of each shape
    #[arg(long)]
    seeds: u64,
}

#[derive(Clone, Debug)]
struct Rung {
    model: Transformer,
    batch: BatchShape,
}

impl Rung {
    fn parse(text: &str) -> Result<Self> {
        let sizes = text.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
        let [d_model, d_mlp, layers, heads, vocab, context, sequences] =
            sizes.try_into().ok().context("a shape has seven sizes")?;
        let positions = Positions::Learned;
        let config = ModelConfig { d_model, d_mlp, layers, heads, context, vocab, positions, dropout: 0.0 };
        Ok(Self { model: Transformer::new(config)?, batch: BatchShape { sequences, context } })
    }

    /// Ids with Zipf's frequencies.
    fn pool(&self, steps: usize) -> Vec<u32> {
        let vocab = self.model.config().vocab as f64;
        let draw = |index| vocab.powf(f64::from(combine(0, index as u32)) / 2f64.powi(32)) as u32 - 1;
        (0..POOL.min(steps) * self.batch.ids()).map(draw).collect()
    }

    fn open(&self, gpu: &Gpu) -> Result<Box<dyn Session>> {
        let spec =
            SessionSpec { batch: self.batch, micro_batch: None, optimizer: Some(AdamW::default()), seed: 0 };
        Ok(gpu.open(&self.model, &spec)?)
    }

    fn train(&self, gpu: &Gpu, pool: &[u32], steps: usize, seed: u64) -> Result<()> {
        let mut session = self.open(gpu)?;
        session.load(&State::fresh(self.model.initial_params(Init::Fixed(0.02), seed)))?;
        let mut losses = Vec::with_capacity(steps);
        for rates in vec![1e-3; steps].chunks(POOL) {
            let stats = session.train(&pool[..rates.len() * self.batch.ids()], rates)?;
            losses.extend(stats.iter().map(|step| step.loss));
        }
        ensure!(steps < 2 || losses[steps - 1] < losses[0], "{:?} did not learn", self.model.config());
        Ok(())
    }
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        let gpu = super::first_gpu()?;
        self.shapes.sort_by_key(|rung| std::cmp::Reverse(rung.model.config().flops_per_token().all));
        let rungs: Vec<_> = self.shapes.iter().map(|rung| (rung, rung.pool(self.steps.max(1)))).collect();
        // Kernels are compiled before the clock starts, as PyTorch's are.
        for (rung, pool) in &rungs {
            rung.open(&gpu)?.train(&pool[..rung.batch.ids()], &[0.0])?;
        }

        let began = Instant::now();
        let queue = Mutex::new(rungs.iter().flat_map(|rung| (0..self.seeds).map(move |seed| (rung, seed))));
        let next = || queue.lock().expect("taking a job cannot panic").next();
        let work = || {
            std::iter::from_fn(next)
                .try_for_each(|((rung, pool), seed)| rung.train(&gpu, pool, self.steps, seed))
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..gpu.sessions_at_once()).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("training does not panic"))
        })?;
        let seconds = began.elapsed().as_secs_f64();
        println!("{}", serde_json::json!({ "seconds": seconds, "in_flight": gpu.sessions_at_once() }));
        Ok(())
    }
}
