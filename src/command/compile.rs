//! `vkpjrt compile`.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use vkpjrt::error::Result;
use vkpjrt::runtime::{Parts, Settings};

use crate::files::{at, check_output};
use crate::program::Program;
use crate::report::progress;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: Program,
    /// The blob to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Leave the weights out: bound ones must then be given again at load
    #[arg(long)]
    no_tensors: bool,
    /// Leave the compiled kernels out: the blob is then compiled at load
    #[arg(long)]
    no_program_cache: bool,
}

pub fn compile(settings: Settings, arguments: &Arguments) -> Result<Value> {
    check_output(&arguments.output)?;
    let (executable, mut report) = arguments.program.load(settings)?;
    let _progress = progress("Writing");
    let parts = Parts { tensors: !arguments.no_tensors, program_cache: !arguments.no_program_cache };
    executable.serialize(parts)?.write(&arguments.output)?;
    report["blob_bytes"] = fs::metadata(&arguments.output).map_err(at(&arguments.output))?.len().into();
    Ok(report)
}
