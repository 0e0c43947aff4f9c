//! Trains one tiny study on the CPU and on emulated GPUs, through the `sweep` command.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use super::{Check, kernels::run_counted};
use crate::{
    corpus,
    emulator::{Emulator, Machine, Order},
    process::stdout,
};

const STUDY: &str = r#"
corpus = "corpus.txt"
tokenizer = "bytes"

[recipe]
layers = 1
context = 32
batch = 4
tokens = [2048, 4096]
warmup_steps = 4
validation_windows = 16
"#;

/// How far a loss in bf16 may lie from one in f32, after the study's 32 steps.
const TOLERANCE: f64 = 0.005;

#[derive(Debug, Deserialize)]
struct Run {
    run: String,
    tokens: u64,
    loss: f64,
}

/// A folder with the study file and its corpus. The widest of its four models has this width.
pub fn prepare(width: usize) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("study.toml"), format!("widths = [8, 16, 24, {width}]{STUDY}"))?;
    fs::write(folder.path().join("corpus.txt"), corpus::generate(200_000))?;
    fs::write(folder.path().join("sample.txt"), corpus::generate(500))?;
    Ok(folder)
}

fn read_runs(study: &Path) -> Result<Vec<Run>> {
    let runs =
        csv::Reader::from_path(study.join("runs.csv"))?.deserialize().collect::<Result<Vec<_>, _>>()?;
    ensure!(runs.len() == 8, "{} has {} runs, not 8", study.display(), runs.len());
    Ok(runs)
}

/// The largest relative difference between pairs of losses, which must be within the tolerance.
fn compare(mut pairs: impl Iterator<Item = (f64, f64)>, what: &str) -> Result<f64> {
    pairs.try_fold(0.0, |worst, (gpu, cpu)| {
        let difference = (gpu / cpu - 1.0).abs();
        ensure!(difference <= TOLERANCE, "{what} is {gpu} on the GPU and {cpu} on the CPU");
        Ok(difference.max(worst))
    })
}

fn evaluate(xtask: &mut Command, weights: &str, device: &str) -> Result<f64> {
    let report = stdout(xtask.args(["eval", weights, "--corpus=sample.txt", "--json", "--device", device]))?;
    serde_json::from_str::<serde_json::Value>(&report)?["loss"].as_f64().context("eval gave no loss")
}

fn train(emulator: &Emulator) -> Result<String> {
    let folder = prepare(32)?;
    let xtask = |machine: Machine| -> Result<Command> {
        let mut command = emulator.xtask(&machine)?;
        command.current_dir(folder.path());
        Ok(command)
    };
    let sweep = |machine, out: &str, options: &[&str]| -> Result<_> {
        let (_, counts) =
            run_counted(xtask(machine)?.args(["sweep", "study.toml", "--out", out]).args(options))?;
        let busy: BTreeSet<_> = counts.iter().filter(|of| of.launches > 0).map(|of| of.device).collect();
        let table = fs::read_to_string(folder.path().join(out).join("runs.csv"))?;
        let trained = busy.iter().filter(|gpu| table.contains(&format!("(GPU {gpu})"))).count();
        Ok((read_runs(&folder.path().join(out))?, trained))
    };

    let (on_cpu, _) = sweep(Machine::default(), "cpu", &["--device=cpu", "--precision=f32"])?;
    let (on_two, gpus) = sweep(Machine { gpus: 2, ..Machine::default() }, "gpus", &["--device=auto"])?;
    ensure!(gpus == 2, "{gpus} of the two GPUs trained a model");
    let worst = compare(on_two.iter().zip(&on_cpu).map(|(gpu, cpu)| (gpu.loss, cpu.loss)), "a run's loss")?;

    let (on_one, _) =
        sweep(Machine { order: Order::Shuffled, ..Machine::default() }, "gpu", &["--device=cuda"])?;
    let repeats = on_one.iter().zip(&on_two).all(|(one, two)| one.loss == two.loss);
    ensure!(repeats, "the number of GPUs or the order of threads changed a loss: {on_one:?}, {on_two:?}");

    for (study, Run { run, tokens, .. }) in [("cpu", &on_cpu[3]), ("gpus", &on_two[3])] {
        let weights = format!("{study}/jobs/{run}/weights-{tokens}.safetensors");
        let loss = |device| evaluate(&mut xtask(Machine::default())?, &weights, device);
        compare([(loss("cuda")?, loss("cpu")?)].into_iter(), &format!("the loss of {weights}"))?;
    }
    Ok(format!(
        "losses within {:.3}% of the CPU's, and the same bits on one GPU in shuffled order; \
         weights score alike on both devices",
        100.0 * worst
    ))
}

pub fn checks(emulator: &Emulator) -> Vec<Check<'_>> {
    vec![Check::new("a study on two GPUs", || train(emulator))]
}
