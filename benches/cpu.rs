//! The CPU kernels on one thread, the `gemm` crate beside our products, and the whole step on every core.
//!
//! Names are `OPERATION/PRECISION/SIZES`. Throughput counts FLOPs for products, and tokens otherwise.
//! `SCALELAB_SIMD` forces a level.

mod calls;
#[cfg(target_arch = "x86_64")]
mod peak;

use std::{env, time::Duration};

use criterion::{BenchmarkId, Criterion, Throughput};
use scalelab_cpu::{CpuDevice, CpuOps, CpuOptions, Level};
use scalelab_model::{ModelConfig, StepTimer, Transformer};
use scalelab_ops::{Precision, Result};

use self::calls::{Call, add_norm, attention, embed, head_loss, linear, noise};

/// Tokens of one pass, inputs and outputs.
const LINEAR: [[usize; 3]; 7] = [
    [128, 16, 64],
    [128, 24, 72],
    [256, 64, 256],
    [256, 128, 384],
    [256, 512, 128],
    [512, 256, 1024],
    [1024, 768, 768],
];
/// Sequences, heads, context and head size.
const ATTENTION: [[usize; 4]; 3] = [[4, 4, 64, 16], [2, 4, 256, 64], [1, 2, 1024, 64]];
/// Tokens, width and vocabulary.
const HEAD: [[usize; 3]; 3] = [[128, 32, 512], [128, 16, 50257], [256, 128, 50257]];

struct Bench {
    criterion: Criterion,
    level: Option<Level>,
}

impl Bench {
    /// Times what `prepare` returns. It is only called if the benchmark is not filtered out.
    fn time<F: FnMut()>(
        &mut self,
        (name, kind): (&str, &str),
        sizes: &[usize],
        work: usize,
        prepare: impl Fn() -> F,
    ) {
        let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
        let mut prepared = None;
        let mut group = self.criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(work as u64));
        group.bench_function(BenchmarkId::new(kind, sizes.join("x")), |bencher| {
            bencher.iter(prepared.get_or_insert_with(&prepare));
        });
    }

    fn precisions(&self) -> Vec<Precision> {
        let both = [Precision::F32, Precision::Bf16].into_iter();
        both.filter(|&precision| CpuOps::new(self.level, Some(precision)).is_ok()).collect()
    }

    fn kernel(
        &mut self,
        name: &str,
        sizes: &[usize],
        work: usize,
        make: impl Fn(&mut CpuOps) -> Result<Call<CpuOps>>,
    ) {
        let level = self.level;
        for precision in self.precisions() {
            self.time((name, &precision.to_string()), sizes, work, || {
                let mut ops = CpuOps::new(level, Some(precision)).expect("the processor has it");
                let mut call = make(&mut ops).expect("the benchmark is set up");
                move || call(&mut ops).expect("the kernel runs")
            });
        }
    }

    fn step(&mut self, config: ModelConfig, sequences: usize) {
        let (level, sizes) = (self.level, [config.d_model, config.layers, config.vocab]);
        for precision in self.precisions() {
            self.time(("step", &precision.to_string()), &sizes, sequences * config.context, || {
                let options = CpuOptions { level, precision: Some(precision), threads: None };
                let device = CpuDevice::new(options).expect("the processor has it");
                let model = Transformer::new(config).expect("the shape is valid");
                let mut timer = StepTimer::new(&device, &model, sequences).expect("the model fits");
                move || drop(timer.train(1).expect("the step runs"))
            });
        }
    }
}

/// Values with the strides of their rows and of their columns.
type Operand<'a> = (&'a [f32], usize, usize);

/// The row-major `out`, of `rows` rows, becomes `lhs·rhs`, plus itself if `add`.
fn gemm(out: &mut [f32], rows: usize, lhs: Operand, rhs: Operand, add: bool) {
    let (columns, depth) = (out.len() / rows, lhs.0.len() / rows);
    let end = |(values, row, column): Operand, rows, columns| {
        (rows - 1) * row + (columns - 1) * column < values.len()
    };
    assert!(end(lhs, rows, depth) && end(rhs, depth, columns));
    let [(lhs, lhs_row, lhs_column), (rhs, rhs_row, rhs_column)] =
        [lhs, rhs].map(|(values, row, column)| (values.as_ptr(), row as isize, column as isize));
    // SAFETY: every operand holds the elements that its sizes and strides name.
    unsafe {
        #[rustfmt::skip]
        gemm::gemm(
            rows, columns, depth,
            out.as_mut_ptr(), 1, columns as isize, add,
            lhs, lhs_column, lhs_row,
            rhs, rhs_column, rhs_row,
            1.0, 1.0, false, false, false, gemm::Parallelism::None,
        );
    }
}

/// The products of [`linear`] through the `gemm` crate, without the bias or its gradient.
fn gemm_linear([tokens, inputs, outputs]: [usize; 3], backward: bool) -> impl FnMut() {
    let (input, weight) = (noise(tokens * inputs, 1.0), noise(outputs * inputs, 0.02));
    let (mut out, mut d_input, mut d_weight) = (noise(tokens * outputs, 1.0), input.clone(), weight.clone());
    move || {
        if backward {
            gemm(&mut d_weight, outputs, (&out, 1, outputs), (&input, inputs, 1), true);
            gemm(&mut d_input, tokens, (&out, outputs, 1), (&weight, inputs, 1), false);
        } else {
            gemm(&mut out, tokens, (&input, inputs, 1), (&weight, 1, inputs), false);
        }
    }
}

fn main() -> Result<()> {
    let criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(800))
        .sample_size(10)
        .nresamples(2000)
        .configure_from_args();
    let level = env::var("SCALELAB_SIMD").ok().map(|name| name.parse()).transpose()?;
    CpuOps::new(level, None)?;
    let mut bench = Bench { criterion, level };

    #[cfg(target_arch = "x86_64")]
    for (kind, flops, run) in peak::loops() {
        bench.time(("peak", kind), &[1], flops, || run);
    }
    for sizes in LINEAR {
        for (name, backward) in [("linear", false), ("linear_backward", true)] {
            let flops = (1 + usize::from(backward)) * 2 * sizes.iter().product::<usize>();
            bench.kernel(name, &sizes, flops, |ops| linear(ops, sizes, backward));
            bench.time((name, "gemm"), &sizes, flops, || gemm_linear(sizes, backward));
        }
    }
    for sizes in ATTENTION {
        // Two products, over the half of the scores that the mask keeps.
        let flops = 2 * sizes.iter().product::<usize>() * sizes[2];
        bench.kernel("attention", &sizes, flops, |ops| attention(ops, sizes, false));
        bench.kernel("attention_both_ways", &sizes, 3 * flops, |ops| attention(ops, sizes, true));
    }
    for sizes @ [tokens, width, _] in HEAD {
        bench.kernel("head_loss_both_ways", &sizes, 6 * sizes.iter().product::<usize>(), |ops| {
            head_loss(ops, sizes)
        });
        bench.kernel("embed_both_ways", &sizes, tokens, |ops| embed(ops, sizes));
        bench.kernel("add_norm_both_ways", &[tokens, width], tokens, |ops| add_norm(ops, [tokens, width]));
    }
    for (width, layers, vocab) in [(16, 2, 512), (64, 2, 512), (128, 4, 2048), (64, 3, 50257)] {
        bench.step(ModelConfig { layers, vocab, ..ModelConfig::of_width(width) }, 16);
    }
    bench.criterion.final_summary();
    Ok(())
}
