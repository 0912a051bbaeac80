//! The program that `compile` and `run` are given, with its weights.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::Port;
use vkpjrt::runtime::{Blob, Client, CompileOptions, LoadOptions, LoadedExecutable, Settings, Weights};

use crate::files::at;
use crate::report::{milliseconds, progress};
use crate::{invalid, pair};

#[derive(clap::Args)]
pub struct Program {
    /// StableHLO, as text or bytecode, or a blob
    program: PathBuf,
    /// A safetensors file, its shards' index or a GGUF file, with the tensors to bind, or those that a blob was saved without
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Bind a parameter, counted from 0, to a tensor of the weights
    #[arg(long, value_name = "INDEX=NAME", value_parser = pair::<usize>, requires = "weights")]
    bind: Vec<(usize, String)>,
    /// A file whose Nth line names the tensor for parameter N, or is empty to leave it unbound
    #[arg(long, value_name = "FILE", requires = "weights")]
    bind_list: Option<PathBuf>,
    /// Compile a blob's program again rather than use its kernels, as for a blob that you do not trust
    #[arg(long)]
    ignore_program_cache: bool,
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
            Some(blob) => {
                let ignore_program_cache = self.ignore_program_cache;
                client.deserialize(
                    device,
                    &blob,
                    &LoadOptions { weights, ignore_program_cache, ..Default::default() },
                )
            }
            None if weights.is_some() && bound.is_empty() => {
                Err(invalid("no parameter is bound to the weights: give --bind or --bind-list"))
            }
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
