//! `cargo xtask race`: runs `xtask/race/race.py` against this build.

use std::{env, ffi::OsString, process::Command};

use anyhow::Result;

use crate::process::{python, show, sources};

/// Time CPU training beside tuned PyTorch, which SCALELAB_PYTHON or python3 must have
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Passed to the script; see `cargo xtask race --help`
    #[arg(allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut script = Command::new(python());
        script.arg("-B").arg(sources().join("race/race.py")).arg("--scalelab").arg(env::current_exe()?);
        show(script.args(self.flags))
    }
}
