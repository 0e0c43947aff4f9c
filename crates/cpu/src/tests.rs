//! Every level and precision that this processor has, against the f64 reference.

use std::{io::Write, num::NonZeroUsize, thread};

use scalelab_model::{Init, ModelConfig, Positions, Transformer, compare_step};
use scalelab_ops::{
    AdamW, BatchShape, Device, Embedding, Error, Ops, ParamLayout, Precision, Role, SessionSpec, State,
    Weights,
    conformance::{Case, cases},
    reference::ReferenceDevice,
};

use crate::{CpuDevice, CpuOps, CpuOptions, Level};

/// What this processor runs. The others are reported as skipped.
fn engines() -> Vec<(Level, Precision)> {
    let vector: &[_] = match cfg!(target_arch = "aarch64") {
        true => &[(Level::Neon, Precision::F32)],
        false => &[
            (Level::Avx512, Precision::Bf16),
            (Level::Avx512, Precision::F32),
            (Level::Avx2, Precision::F32),
        ],
    };
    let all =
        vector.iter().copied().chain([(Level::Portable, Precision::F32), (Level::Portable, Precision::Bf16)]);
    all.filter(|&(level, precision)| {
        let skip = |cause| writeln!(std::io::stderr(), "skipped: {cause}").unwrap();
        CpuOps::new(Some(level), Some(precision)).map_err(skip).is_ok()
    })
    .collect()
}

fn device((level, precision): (Level, Precision), threads: usize) -> CpuDevice {
    let threads = NonZeroUsize::new(threads);
    CpuDevice::new(CpuOptions { threads, level: Some(level), precision: Some(precision) }).unwrap()
}

fn ragged(positions: Positions, dropout: f32) -> Transformer {
    let config = ModelConfig {
        d_model: 21,
        d_mlp: 45,
        layers: 2,
        heads: 3,
        context: 37,
        vocab: 131,
        positions,
        dropout,
    };
    Transformer::new(config).unwrap()
}

fn training(sequences: usize, context: usize) -> SessionSpec {
    SessionSpec {
        batch: BatchShape { sequences, context },
        micro_batch: None,
        optimizer: Some(AdamW::default()),
        seed: 3,
    }
}

fn conforms((level, precision): (Level, Precision)) {
    let mut ops = CpuOps::new(Some(level), Some(precision)).unwrap();
    for (i, case) in cases().into_iter().chain((0..40).map(Case::random)).enumerate() {
        ops.spread(i % 2 == 1);
        case.check(&mut ops).unwrap_or_else(|fault| panic!("{level} {precision}: {fault}"));
    }
}

/// This one also runs under an emulator, where the others would be slow.
#[test]
fn the_fastest_level_conforms() {
    assert!(!cfg!(target_arch = "aarch64") || engines()[0].0 == Level::Neon);
    conforms(engines()[0]);
}

#[test]
fn every_other_level_conforms() {
    engines().into_iter().skip(1).for_each(conforms);
}

#[test]
fn sessions_match_the_reference() {
    let batch = BatchShape { sequences: 5, context: 37 };
    for engine in engines() {
        for (model, micro_batch) in
            [(ragged(Positions::Learned, 0.0), None), (ragged(Positions::default(), 0.1), Some(1))]
        {
            compare_step(&device(engine, 2), &ReferenceDevice, &model, batch, micro_batch).unwrap();
        }
    }
}

/// The parameters after a few steps, and then some losses.
fn trained(device: &CpuDevice, model: &Transformer, sequences: usize) -> Vec<f32> {
    let spec = training(sequences, model.config().context);
    let ids: Vec<u32> = (0..3 * spec.batch.ids()).map(|i| (i * i % model.config().vocab) as u32).collect();
    let mut session = device.open(model, &spec).unwrap();
    session.load(&State::fresh(model.initial_params(Init::default(), 0))).unwrap();
    session.train(&ids, &[0.01; 3]).unwrap();
    [session.state().unwrap().params, session.evaluate(&ids).unwrap()].concat()
}

#[test]
fn threads_and_neighbours_change_no_bit() {
    let engine = engines()[0];
    let wide =
        Transformer::new(ModelConfig { vocab: 2500, layers: 1, context: 160, ..ModelConfig::of_width(32) })
            .unwrap();
    for (model, sequences) in [(&ragged(Positions::default(), 0.1), 51), (&wide, 1), (&wide, 3)] {
        let alone = trained(&device(engine, 1), model, sequences);
        for threads in [2, 3, 8] {
            let device = device(engine, threads);
            assert!(trained(&device, model, sequences) == alone, "{threads} threads");
            thread::scope(|scope| {
                for _ in 0..2 {
                    scope.spawn(|| {
                        assert!(trained(&device, model, sequences) == alone, "{threads} shared threads")
                    });
                }
            });
        }
    }
}

#[test]
fn a_later_token_changes_no_earlier_loss() {
    let model = ragged(Positions::default(), 0.0);
    for engine in engines() {
        let mut session = device(engine, 1).open(&model, &training(1, 37)).unwrap();
        session.load(&State::fresh(model.initial_params(Init::default(), 0))).unwrap();
        let mut ids: Vec<u32> = (0..38).collect();
        let before = session.evaluate(&ids).unwrap();
        ids[21] = 100;
        let after = session.evaluate(&ids).unwrap();
        assert_eq!(before[..20], after[..20]);
        assert_ne!(before[22], after[22]);
    }
}

#[test]
fn a_model_too_large_for_memory_is_refused() {
    let model = Transformer::new(ModelConfig { layers: 1024, ..ModelConfig::of_width(1 << 17) }).unwrap();
    let opened = CpuDevice::new(CpuOptions::default()).unwrap().open(&model, &training(16, 64));
    assert!(matches!(opened, Err(Error::OutOfMemory { .. })));
}

#[test]
fn operands_that_do_not_fit_are_errors() {
    let [mut ops, mut other] =
        [Precision::F32, Precision::Bf16].map(|it| CpuOps::new(Some(Level::Portable), Some(it)).unwrap());
    let mut layout = ParamLayout::default();
    let layer = layout.push_linear("layer", 4, 4);
    let tables =
        Embedding { tokens: layer.weight, positions: Some(layout.push("positions", Role::Lookup, 2, 4)) };
    let mut weights = Weights {
        flat: ops.new_flat(&vec![0.0; layout.len()]).unwrap(),
        packed: ops.new_packed(&layout).unwrap(),
    };
    let shape = BatchShape { sequences: 1, context: 3 };
    let [input, mut out, mut wide] = [4, 4, 5].map(|width| ops.new_acts(shape, width).unwrap());
    let batch = ops.new_batch(shape).unwrap();

    assert!(ops.linear(&weights, layer, &input, &mut out, None).is_ok());
    assert!(ops.linear(&weights, layer, &input, &mut wide, None).is_err());
    assert!(other.linear(&weights, layer, &input, &mut out, None).is_err());
    assert!(ops.embed(&weights, tables, &batch, &mut out).is_err());
    weights.flat = ops.new_flat(&[0.0]).unwrap();
    assert!(ops.pack(&mut weights).is_err());
}
