//! Compiles every kernel with the real NVRTC, and reads the result.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use scalelab_cuda::{Nvrtc, Target, every_kernel};

use super::Check;
use crate::process::{python, stdout};

const TARGETS: [(u32, u32); 4] = [(9, 0), (12, 0), (8, 0), (8, 9)];
const ON_TENSOR_CORES: [&str; 4] = ["matmul", "attention", "head_scores", "head_table_gradient"];
const REPORT: &str = "--ptxas-options=--verbose";
const HOW_TO_GET_TOOLS: &str = "install the CUDA toolkit, or run `pip install 'nvidia-cuda-nvrtc==13.0.*' \
    nvidia-cuda-nvdisasm` and set SCALELAB_PYTHON to that Python";

pub fn checks() -> Vec<Check<'static>> {
    let check = |(major, minor)| {
        Check::new(format!("machine code for sm_{major}{minor}"), move || inspect(major, minor))
    };
    TARGETS.map(check).into()
}

fn inspect(major: u32, minor: u32) -> Result<String> {
    let nvrtc = Nvrtc::find().context(HOW_TO_GET_TOOLS)?;
    let disassembler = find_disassembler()?;
    let target = Target::new(major, minor);
    let folder = tempfile::tempdir()?;
    let (kernels, mut on_tensor_cores, mut faults) = (every_kernel(target), 0, Vec::new());
    for kernel in &kernels {
        let compiled = nvrtc.compile(kernel, target, &[REPORT])?;
        faults.extend(register_fault(&compiled.log).map(|fault| format!("{kernel}: {fault}")));
        if ON_TENSOR_CORES.iter().any(|name| kernel.name().starts_with(name)) {
            let file = folder.path().join("kernel.cubin");
            fs::write(&file, &compiled.cubin)?;
            let code = stdout(Command::new(&disassembler).args(["--print-code", "--no-dataflow"]).arg(file))?;
            if code.contains("HMMA.") || code.contains("HGMMA.") {
                on_tensor_cores += 1;
            } else {
                faults.push(format!("{kernel}: no tensor-core instruction"));
            }
        }
    }
    ensure!(faults.is_empty(), "\n  {}", faults.join("\n  "));
    ensure!(on_tensor_cores > 0, "no kernel is named as one of {ON_TENSOR_CORES:?}");
    Ok(format!("{} kernels with no spill, {on_tensor_cores} on tensor cores", kernels.len()))
}

/// Leaves attention too few registers, by asking for twelve blocks on a multiprocessor.
pub fn plant_spill() -> Result<String> {
    let (nvrtc, target) = (Nvrtc::find().context(HOW_TO_GET_TOOLS)?, Target::new(8, 0));
    let kernels = every_kernel(target);
    let kernel = kernels.iter().find(|kernel| kernel.name() == "attention").context("no attention kernel")?;
    let compiled = nvrtc.compile(kernel, target, &[REPORT, "-DBLOCKS=12"])?;
    let fault =
        register_fault(&compiled.log).filter(|fault| fault.contains("spill")).context("not caught")?;
    Ok(format!("caught in the machine code: {fault}"))
}

/// What ptxas's report says of values that left registers, or of products that it had to serialise.
fn register_fault(log: &str) -> Option<&str> {
    const CLEAN: &str = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";
    if !log.contains("spill stores") {
        return Some("ptxas gave no report");
    }
    let is_fault =
        |line: &&str| (line.contains("spill stores") && *line != CLEAN) || line.contains("Performance Loss");
    log.lines().map(|line| line.trim_start_matches("ptxas").trim_matches([' ', '.'])).find(is_fault)
}

/// nvdisasm, on the PATH, in the toolkit or in NVIDIA's wheel.
fn find_disassembler() -> Result<PathBuf> {
    let packages =
        stdout(Command::new(python()).args(["-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]));
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain([PathBuf::from("/usr/local/cuda/bin")])
        .chain(packages.map(|folder| Path::new(folder.trim()).join("nvidia/cu13/bin")))
        .map(|folder| folder.join("nvdisasm"))
        .find(|program| program.is_file())
        .with_context(|| format!("nvdisasm was not found: {HOW_TO_GET_TOOLS}"))
}

#[cfg(test)]
mod tests {
    use super::register_fault;

    #[test]
    fn any_byte_outside_registers_is_a_fault() {
        let report = |stack, spilled| {
            format!(
                "ptxas info : x\n    {stack} bytes stack frame, {spilled} bytes spill stores, 0 bytes spill loads\n"
            )
        };
        assert_eq!(register_fault(&report(0, 0)), None);
        for log in [report(40, 0), report(0, 80), String::new()] {
            assert!(register_fault(&log).is_some(), "{log}");
        }
    }
}
