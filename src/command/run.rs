//! `vkpjrt run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::Value;
use vkpjrt::error::Result;
use vkpjrt::runtime::{Client, ExecuteOptions, Settings};

use crate::arrays::Output;
use crate::inputs;
use crate::program::Options;
use crate::report::{add_signature, milliseconds, progress, show_progress, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// StableHLO, as text or bytecode, or a blob
    program: PathBuf,
    /// The function to run, if it is not main or the only one
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    #[command(flatten)]
    options: Options,
    /// The arguments, by name or else in order: .npy, .npz or .safetensors files. FILE:NAME takes one array of a file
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
    let program = arguments.options.open(std::slice::from_ref(&arguments.program))?.remove(0);
    let (mut executable, mut report) = program.load(&Client::new(settings)?, arguments.entry.clone())?;
    arguments.options.check_weights_are_used(std::slice::from_ref(&program), executable.bound_weights())?;
    output.iter().try_for_each(|output| output.check_fits(&executable.signature().results))?;
    let inputs::Arguments { buffers: inputs, warnings } = inputs::arrange(&executable, &arguments.inputs)?;
    warnings.into_iter().for_each(|warning| warn(&mut report, warning));
    if !executable.signature().is_static() {
        let (start, types) =
            (Instant::now(), inputs.iter().map(|input| input.ty().clone()).collect::<Vec<_>>());
        executable = executable.specialize(&types, &show_progress("Compiling"))?;
        add_signature(&mut report, executable.interface());
        report["compiler_ran"] = (!executable.load_report().plan.used).into();
        report["specialize_milliseconds"] = milliseconds(start.elapsed()).into();
    }
    let progress = progress("Running");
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
