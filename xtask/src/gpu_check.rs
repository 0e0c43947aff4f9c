//! Builds the folder that checks a real GPU with no Rust, network or checkout.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{
    corpus,
    emulator::{Emulator, Machine},
    process::{in_target, python, show, sources, stdout},
};

const LIMIT_BYTES: u64 = 50 << 20;
const CORPUS_BYTES: usize = 12_000_000;

/// Build a folder that checks and times scalelab on a machine with an NVIDIA GPU
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  cargo xtask gpu-check\n  python3 target/gpu-check/run.py   # where the GPU is"
)]
pub struct Args {
    /// Then run it here at tiny sizes, on the emulator and SCALELAB_PYTHON's PyTorch
    #[arg(long)]
    rehearse: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ensure!(cfg!(target_os = "linux"), "the folder holds Linux programs, so it is built on Linux");
        let programs = [("xtask", env::current_exe()?), ("cuda-benchmarks", build_benchmarks()?)];
        let bundle = in_target("gpu-check");
        if bundle.exists() {
            fs::remove_dir_all(&bundle)?;
        }
        let mut bytes = copy_scripts(&sources().join("gpu_check"), &bundle)?
            + copy_scripts(&sources().join("peers"), &bundle.join("peers"))?;
        for (name, program) in programs {
            stdout(Command::new("strip").arg(program).arg("-o").arg(bundle.join(name)))?;
            bytes += fs::metadata(bundle.join(name))?.len();
        }
        fs::write(bundle.join("corpus.txt"), corpus::generate(CORPUS_BYTES))?;
        bytes += CORPUS_BYTES as u64;
        ensure!(bytes < LIMIT_BYTES, "{} is over {} MiB", bundle.display(), LIMIT_BYTES >> 20);
        println!(
            "{} is ready, {} MiB. Copy it to a machine with a GPU, and run `python3 run.py` in it.",
            bundle.display(),
            bytes >> 20
        );
        if self.rehearse {
            let mut script = Emulator::build()?.command(&python(), &Machine::default())?;
            script.arg("-B").arg(bundle.join("run.py")).args(["--rehearse", "--out"]);
            show(script.arg(in_target("gpu-check-rehearsal")))?;
        }
        Ok(())
    }
}

/// Builds `benches/cuda.rs`, and gives the program's path.
fn build_benchmarks() -> Result<PathBuf> {
    let messages = stdout(
        Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
            .args(["build", "--release", "--workspace", "--bench", "cuda"])
            .arg("--message-format=json-render-diagnostics")
            .current_dir(sources())
            .stderr(Stdio::inherit()),
    )?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok())
        .filter(|message| message["target"]["name"] == "cuda")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no benchmark named cuda")
}

/// Copies a folder's Python files, and gives their size.
fn copy_scripts(from: &Path, to: &Path) -> Result<u64> {
    fs::create_dir_all(to)?;
    let mut bytes = 0;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "py") {
            bytes += fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(bytes)
}
