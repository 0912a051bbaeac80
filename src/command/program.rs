//! The programs that `compile` and `run` are given, with their weights.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytes::Bytes;
use serde_json::{Value, json};
use vkpjrt::error::{Code, Result};
use vkpjrt::runtime::{
    Blob, Client, CompileOptions, LoadOptions, LoadedExecutable, Parts, Weights, blob_from_source,
    source_entries,
};

use crate::files::at;
use crate::report::{add_signature, milliseconds, show_progress};
use crate::{invalid, pair};

#[derive(clap::Args)]
pub struct Options {
    /// A safetensors file, its shards' index or a GGUF file, with the tensors to bind, or those that a blob was
    /// saved without. They are bound by name, unless --bind or --bind-list is given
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

/// One file of StableHLO, or one blob.
pub struct Program {
    path: PathBuf,
    content: Content,
}

enum Content {
    Source(Bytes, CompileOptions),
    Blob(Blob, LoadOptions),
}

impl Options {
    /// The programs share one mapping of the weights, which is hashed once.
    pub fn open(&self, paths: &[PathBuf]) -> Result<Vec<Program>> {
        let weights = self.weights.as_deref().map(Weights::open).transpose()?;
        let bound = self.bindings(weights.as_ref())?;
        let open = |path: &PathBuf| {
            let (weights, bound) = (weights.clone(), bound.clone());
            let content = match open_blob(path)? {
                Some(_) if !bound.is_empty() => {
                    return Err(invalid("a blob's parameters were bound when it was compiled")
                        .context(path.display()));
                }
                Some(blob) => {
                    let ignore_program_cache = self.ignore_program_cache;
                    Content::Blob(blob, LoadOptions { weights, ignore_program_cache, ..Default::default() })
                }
                None => {
                    let bind_by_name = weights.is_some() && bound.is_empty() && self.bind_list.is_none();
                    let options = CompileOptions {
                        bound,
                        bind_by_name,
                        may_bind_nothing: true,
                        weights,
                        ..Default::default()
                    };
                    Content::Source(fs::read(path).map_err(at(path))?.into(), options)
                }
            };
            Ok(Program { path: path.clone(), content })
        };
        paths.iter().map(open).collect()
    }

    pub fn has_weights(&self) -> bool {
        self.weights.is_some()
    }

    /// Weights that no function uses are a mistake, though some functions may do without them. A blob with no
    /// tensors only gets a warning, so that a script may pass the same flags for every blob.
    pub fn check_weights_are_used(&self, programs: &[Program], bound_weights: usize) -> Result<()> {
        let has_no_tensors =
            |it: &Program| matches!(&it.content, Content::Blob(blob, _) if blob.tensor_bytes() == 0);
        match &self.weights {
            Some(weights) if bound_weights == 0 && !programs.iter().all(has_no_tensors) => {
                Err(invalid(format!(
                    "no parameter is bound to a tensor of {}, so it cannot supply or replace any weights. If \
                 the program's names are missing or differ from the file's, compile it with --bind or --bind-list",
                    weights.display()
                )))
            }
            _ => Ok(()),
        }
    }

    fn bindings(&self, weights: Option<&Weights>) -> Result<Vec<(usize, String)>> {
        let list =
            self.bind_list.as_deref().map(|path| fs::read_to_string(path).map_err(at(path))).transpose()?;
        let lines = list.iter().flat_map(|list| list.trim_start_matches('\u{feff}').lines());
        let lines = lines.flat_map(|line| line.split('\r'));
        let is_exact = |line: &str| weights.is_some_and(|weights| weights.ty(line).is_ok());
        let listed = lines.map(|line| if is_exact(line) { line } else { line.trim() }.to_owned()).enumerate();
        Ok(listed.filter(|(_, name)| !name.is_empty()).chain(self.bind.iter().cloned()).collect())
    }
}

impl Program {
    /// `model` for `folder/model.mlir`.
    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The functions that `compile` saves when no entry is asked for. `None` is the default one.
    pub fn entries(&self) -> Result<Vec<Option<String>>> {
        let entries = match &self.content {
            Content::Blob(blob, _) => blob.functions().map(|it| it.entry().to_owned()).collect(),
            Content::Source(source, options) => {
                let entries =
                    source_entries(source.clone()).map_err(|cause| cause.context(self.path.display()))?;
                // `--bind` numbers the parameters of one function only. And with no weights at all, the other
                // functions can still be loaded from the blob of @main.
                let is_main_enough = !options.bind_by_name && entries.iter().any(|entry| entry == "main");
                if is_main_enough { Vec::new() } else { entries }
            }
        };
        Ok(if entries.len() > 1 { entries.into_iter().map(Some).collect() } else { vec![None] })
    }

    /// Loads one function on the first device, and starts a report about it.
    pub fn load(&self, client: &Client, entry: Option<String>) -> Result<(LoadedExecutable, Value)> {
        let (device, start, progress) = (&client.devices()[0], Instant::now(), show_progress("Loading"));
        let executable = match &self.content {
            Content::Source(source, options) => {
                client.compile(device, source.clone(), &CompileOptions { entry, progress, ..options.clone() })
            }
            Content::Blob(blob, options) => {
                client.deserialize(device, blob, &LoadOptions { entry, progress, ..options.clone() })
            }
        };
        let executable = executable.map_err(|cause| cause.context(self.path.display()))?;
        let mut report = json!({"device": device.name(), "fingerprint": executable.fingerprint_hex()});
        add_signature(&mut report, executable.interface());
        report["compiler_ran"] =
            (executable.signature().is_static() && !executable.load_report().plan.used).into();
        report["load_milliseconds"] = milliseconds(start.elapsed()).into();
        Ok((executable, report))
    }

    /// `None` for a blob, which must be loaded to be saved again.
    pub fn save_without_device(&self, entry: Option<String>, parts: Parts) -> Option<Result<Blob>> {
        let Content::Source(source, options) = &self.content else { return None };
        let options = CompileOptions { entry, progress: show_progress("Reading"), ..options.clone() };
        Some(
            blob_from_source(source.clone(), &options, parts)
                .map_err(|cause| cause.context(self.path.display())),
        )
    }
}

/// `None` for a file that is not a blob. A pipe is left unread, for the compiler.
fn open_blob(path: &Path) -> Result<Option<Blob>> {
    if !path.is_file() {
        return Ok(None);
    }
    match Blob::open(path) {
        Err(cause) if cause.code == Code::InvalidArgument => Ok(None),
        opened => opened.map(Some),
    }
}
