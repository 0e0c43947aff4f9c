//! The CUDA kernels at training shapes, on the first GPU.
//!
//! An iteration is one graph of ten calls, so it holds no launch from the host. Throughput counts
//! FLOPs for products and tokens otherwise. `cargo xtask gpu-check` reads the sizes from the names,
//! and times cuBLAS and PyTorch's attention on the same ones.

mod calls;

use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use scalelab_cuda::{CudaOps, Gpu};
use scalelab_ops::Result;

use self::calls::{Call, add_norm, attention, embed, head_loss, linear};

const CALLS: u64 = 10;

/// Tokens, inputs and outputs: a small model's layers, then GPT-2 small's.
const LINEAR: [[usize; 3]; 7] = [
    [1024, 16, 64],
    [1024, 128, 512],
    [8192, 256, 1024],
    [16384, 768, 2304],
    [16384, 768, 768],
    [16384, 768, 3072],
    [16384, 3072, 768],
];
/// Sequences, heads, context and head size.
const ATTENTION: [[usize; 4]; 4] = [[16, 1, 64, 16], [16, 4, 64, 32], [16, 12, 1024, 64], [4, 8, 2048, 128]];
/// Tokens, width and vocabulary.
const HEAD: [[usize; 3]; 3] = [[1024, 64, 2048], [1024, 128, 50257], [16384, 768, 50257]];
/// Tokens and width.
const NORM: [[usize; 2]; 2] = [[1024, 64], [16384, 768]];

struct Bench {
    criterion: Criterion,
    gpu: Gpu,
}

impl Bench {
    fn time(
        &mut self,
        name: &str,
        sizes: &[usize],
        work: usize,
        prepare: impl Fn(&mut CudaOps) -> Result<Call<CudaOps>>,
    ) {
        let capture = || -> Result<_> {
            let mut ops = self.gpu.ops()?;
            let mut call = prepare(&mut ops)?;
            // The first call may allocate scratch memory.
            call(&mut ops)?;
            ops.take_graph()?.replay(1)?;
            (0..CALLS).try_for_each(|_| call(&mut ops))?;
            Ok((ops.take_graph()?, call, ops))
        };
        // Made on first use, so that a benchmark that is filtered out costs nothing.
        let mut captured = None;
        let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
        let mut group = self.criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(CALLS * work as u64)).bench_function(
            sizes.join("x"),
            |bencher| {
                let (graph, ..) = captured.get_or_insert_with(|| capture().expect("the benchmark is set up"));
                bencher.iter_custom(|iterations| {
                    let began = Instant::now();
                    graph.replay(iterations as usize).expect("the graph runs");
                    began.elapsed()
                });
            },
        );
    }
}

fn main() {
    let gpu = match Gpu::all() {
        Ok(mut gpus) => gpus.swap_remove(0),
        Err(error) => return eprintln!("The CUDA benchmarks are skipped: {error}"),
    };
    let criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .sample_size(10)
        .nresamples(2000)
        .configure_from_args();
    let mut bench = Bench { criterion, gpu };
    for sizes in LINEAR {
        let flops = 2 * sizes.iter().product::<usize>();
        bench.time("linear", &sizes, flops, |ops| linear(ops, sizes, false));
        bench.time("linear_backward", &sizes, 2 * flops, |ops| linear(ops, sizes, true));
    }
    for sizes in ATTENTION {
        // Two products, over the half of the scores that the mask keeps.
        let flops = 2 * sizes.iter().product::<usize>() * sizes[2];
        bench.time("attention", &sizes, flops, |ops| attention(ops, sizes, false));
        bench.time("attention_both_ways", &sizes, 3 * flops, |ops| attention(ops, sizes, true));
    }
    for sizes in HEAD {
        bench.time("head_loss_both_ways", &sizes, 6 * sizes.iter().product::<usize>(), |ops| {
            head_loss(ops, sizes)
        });
    }
    bench.time("embed_both_ways", &HEAD[2], HEAD[2][0], |ops| embed(ops, HEAD[2]));
    for sizes in NORM {
        bench.time("add_norm_both_ways", &sizes, sizes[0], |ops| add_norm(ops, sizes));
    }
    bench.criterion.final_summary();
}
