//! `vkpjrt compile`, and loading a program, which `run` shares.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::Port;
use vkpjrt::runtime::{
    Blob, Client, CompileOptions, LoadOptions, LoadedExecutable, Parts, Settings, Weights,
};

use crate::report::{milliseconds, progress};
use crate::{at, invalid, pair};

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

#[derive(clap::Args)]
pub struct Program {
    /// StableHLO, as text or bytecode, or a blob
    program: PathBuf,
    /// A safetensors file with the tensors to bind, or those that a blob was saved without
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Bind a parameter, counted from 0, to a tensor of the weights
    #[arg(long, value_name = "INDEX=NAME", value_parser = pair::<usize>, requires = "weights")]
    bind: Vec<(usize, String)>,
    /// A file whose Nth line names the tensor for parameter N, or is empty to leave it unbound
    #[arg(long, value_name = "FILE", requires = "weights")]
    bind_list: Option<PathBuf>,
}

pub fn compile(settings: Settings, arguments: &Arguments) -> Result<Value> {
    let (executable, mut report) = arguments.program.load(settings)?;
    let _progress = progress("Writing");
    let parts = Parts { tensors: !arguments.no_tensors, program_cache: !arguments.no_program_cache };
    executable.serialize(parts)?.write(&arguments.output)?;
    report["blob_bytes"] = fs::metadata(&arguments.output).map_err(at(&arguments.output))?.len().into();
    Ok(report)
}

impl Program {
    /// Loads it on the first device, and starts a report about it.
    pub fn load(&self, settings: Settings) -> Result<(LoadedExecutable, Value)> {
        let weights = self.weights.as_deref().map(Weights::open).transpose()?;
        let (bound, blob) = (self.bindings()?, self.blob()?);
        let _progress = progress("Loading");
        let client = Client::new(settings)?;
        let (device, start) = (&client.devices()[0], Instant::now());
        let executable = match blob {
            Some(_) if !bound.is_empty() => {
                Err(invalid("a blob's parameters were bound when it was compiled"))
            }
            Some(blob) => client.deserialize(device, &blob, &LoadOptions { weights, ..Default::default() }),
            None => {
                let source = fs::read(&self.program).map_err(at(&self.program))?;
                client.compile(
                    device,
                    source.into(),
                    &CompileOptions { bound, weights, ..Default::default() },
                )
            }
        };
        let executable = executable.map_err(|cause| cause.context(self.program.display()))?;
        let types = |ports: &[Port]| ports.iter().map(|port| port.ty.to_string()).collect::<Vec<_>>();
        let report = json!({
            "device": device.name(),
            "fingerprint": executable.fingerprint_hex(),
            "parameters": types(&executable.signature().parameters),
            "results": types(&executable.signature().results),
            "compiler_ran": !executable.load_report().plan.used,
            "load_milliseconds": milliseconds(start.elapsed()),
        });
        Ok((executable, report))
    }

    /// `None` for a file that is not a blob. A pipe is left unread, for the compiler.
    fn blob(&self) -> Result<Option<Blob>> {
        if !self.program.is_file() {
            return Ok(None);
        }
        match Blob::open(&self.program) {
            Err(cause) if cause.code == Code::InvalidArgument => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn bindings(&self) -> Result<Vec<(usize, String)>> {
        let list =
            self.bind_list.as_deref().map(|path| fs::read_to_string(path).map_err(at(path))).transpose()?;
        let listed = list.iter().flat_map(|list| list.lines().map(String::from).enumerate());
        Ok(listed.filter(|(_, name)| !name.is_empty()).chain(self.bind.iter().cloned()).collect())
    }
}
