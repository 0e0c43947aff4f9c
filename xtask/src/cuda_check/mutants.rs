//! Plants one defect at a time in the kernels' text, to show that the checks can fail.

use anyhow::{Context, Result, bail, ensure};
use scalelab_kernels::{HEADERS, SOURCES};

use super::{Check, kernels, machine_code};
use crate::emulator::Emulator;

struct Mutant {
    defect: &'static str,
    file: &'static str,
    /// The first of these in the file is replaced.
    find: &'static str,
    replace: &'static str,
    /// The conformance cases that are run.
    cases: &'static str,
    /// What the report must hold.
    symptom: &'static str,
}

#[rustfmt::skip]
const MUTANTS: &[Mutant] = &[
    Mutant { defect: "no barrier in the matmul's main loop", file: "matmul.cuh", cases: "Linear", symptom: "race",
        find: "__syncthreads();", replace: "" },
    Mutant { defect: "cp.async waits for too few groups", file: "matmul.cuh", cases: "Linear", symptom: "waited for its copy",
        find: "cp_wait<STAGES - 2>", replace: "cp_wait<STAGES - 1>" },
    Mutant { defect: "a tile is read past the last row", file: "tile.cuh", cases: "Linear", symptom: "heap-buffer-overflow",
        find: "(int)(first + step) < rows", replace: "(int)(first + step) <= rows" },
    Mutant { defect: "no swizzle", file: "tile.cuh", cases: "inputs: 16", symptom: "bank conflicts",
        find: "^ turn", replace: "^ 0" },
    Mutant { defect: "a misaligned pair of gradients", file: "tile.cuh", cases: "Linear", symptom: "misaligned",
        find: "columns % 2 == 0", replace: "columns > 1" },
    Mutant { defect: "splits add to one copy of a gradient", file: "tile.cuh", cases: "Linear", symptom: "another block",
        find: "split * padded_tensor", replace: "0 * padded_tensor" },
    Mutant { defect: "a barrier that half a block skips", file: "mixing.cuh", cases: "Attention", symptom: "emulator:",
        find: "__syncthreads();", replace: "if (warp() < 2) __syncthreads();" },
    Mutant { defect: "notes lie past the end of shared memory", file: "attention_backward.cu", cases: "Attention", symptom: "heap-buffer-overflow",
        find: "notes{2 + ", replace: "notes{3 + " },
    Mutant { defect: "no wait for the previous kernel", file: "head_merge.cu", cases: "vocabulary: 101", symptom: "previous kernel",
        find: "await_previous_kernel();", replace: "" },
    Mutant { defect: "the causal mask is off by one", file: "attention.cuh", cases: "Attention", symptom: "FAILED",
        find: "column > own_row(half)", replace: "column > own_row(half) + 1" },
    Mutant { defect: "a wrong term in GELU's slope", file: "product.cuh", cases: "Linear", symptom: "gelu_slope",
        find: "6 * CUBIC", replace: "2 * CUBIC" },
    Mutant { defect: "an output is left unwritten", file: "head_merge.cu", cases: "HeadLoss", symptom: "NaN",
        find: "if (in_row) store", replace: "if (in_row && scored) store" },
];

impl Mutant {
    fn check(&self, emulator: &Emulator) -> Result<String> {
        let source = HEADERS.iter().chain(SOURCES).find(|source| source.name == self.file);
        ensure!(
            source.is_some_and(|source| source.text.contains(self.find)),
            "{} no longer holds `{}`",
            self.file,
            self.find
        );
        for (_, machine) in kernels::machines() {
            let cache = tempfile::tempdir()?;
            let mut xtask = emulator.xtask(&machine)?;
            xtask
                .env("SCALELAB_CACHE", cache.path())
                .env("SCALELAB_EMULATOR_MUTANT_FILE", self.file)
                .env("SCALELAB_EMULATOR_MUTANT_FIND", self.find)
                .env("SCALELAB_EMULATOR_MUTANT_REPLACE", self.replace);
            if let Err(error) = kernels::conformance(&mut xtask, &["--only", self.cases]) {
                let report = format!("{error:#}");
                let line = report.lines().find(|line| line.contains(self.symptom));
                let line = line.with_context(|| format!("it failed for another reason: {report}"))?;
                return Ok(format!("caught: {:.150}", line.trim()));
            }
        }
        bail!("not caught")
    }
}

pub fn checks(emulator: &Emulator) -> Vec<Check<'_>> {
    let in_text = MUTANTS.iter().map(|mutant| Check::new(mutant.defect, move || mutant.check(emulator)));
    in_text.chain([Check::new("a spill", machine_code::plant_spill)]).collect()
}
