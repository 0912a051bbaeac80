//! `vkpjrt run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::Value;
use vkpjrt::error::Result;
use vkpjrt::runtime::{ExecuteOptions, Settings};

use crate::arrays::{self, Output};
use crate::program::Program;
use crate::report::{milliseconds, progress};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: Program,
    /// The arguments in order: .npy, .npz or .safetensors files. FILE:NAME takes one array of a file
    inputs: Vec<PathBuf>,
    /// Where the results go: a .npy, .npz or .safetensors file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Time this many more runs after the first
    #[arg(long, value_name = "COUNT")]
    repeat: Option<NonZeroUsize>,
}

pub fn run(settings: Settings, arguments: &Arguments) -> Result<Value> {
    let output = arguments.output.as_deref().map(Output::new).transpose()?;
    let (executable, mut report) = arguments.program.load(settings)?;
    output.iter().try_for_each(|output| output.check_fits(&executable.signature().results))?;
    let progress = progress("Running");
    let mut inputs = Vec::new();
    for input in &arguments.inputs {
        inputs.extend(arrays::read(executable.device(), input)?);
    }
    inputs.iter().try_for_each(|input| input.ready().wait())?;

    let run_once = || {
        let start = Instant::now();
        let options = ExecuteOptions { keep: (0..inputs.len()).collect(), ..Default::default() };
        let execution = executable.execute(&inputs, options)?;
        execution.done.wait().map(|()| (execution.results, start.elapsed()))
    };
    let (results, first) = run_once()?;
    report["first_run_milliseconds"] = milliseconds(first).into();
    if let Some(count) = arguments.repeat {
        let mut times = Vec::new();
        for index in 1..=count.get() {
            progress.set_message(format!("{index} of {count}"));
            times.push(run_once()?.1);
        }
        times.sort();
        report["fastest_run_milliseconds"] = milliseconds(times[0]).into();
        report["median_run_milliseconds"] = milliseconds(times[times.len() / 2]).into();
    }
    output.iter().try_for_each(|output| output.write(&results))?;
    Ok(report)
}
