//! `vkpjrt compile`.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::runtime::{Blob, Client, Parts, Settings, blob_interface};
use vkpjrt::stablehlo::Interface;
use vkpjrt::store::hex;

use crate::files::{at, check_output};
use crate::invalid;
use crate::prepare::{Shapes, prepare};
use crate::program::{Options, Program};
use crate::report::{add_signature, progress, warn, with_entries};

#[derive(clap::Args)]
pub struct Arguments {
    /// StableHLO, as text or bytecode, or a blob. Several become the entries of one blob, named after their files
    #[arg(required = true, value_name = "PROGRAM")]
    programs: Vec<PathBuf>,
    /// Save just this function of the program; may be repeated
    #[arg(long = "entry", value_name = "NAME")]
    entries: Vec<String>,
    #[command(flatten)]
    options: Options,
    /// Compile for these shapes, one for each parameter with an unknown size, as in 1x128,1x128; may be repeated
    #[arg(long, value_name = "[ENTRY=]SHAPES", conflicts_with = "no_program_cache")]
    prepare: Vec<Shapes>,
    /// The blob to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Leave the weights out: bound ones must then be given again at load
    #[arg(long)]
    no_tensors: bool,
    /// Leave the compiled kernels out: the blob is then compiled at load, and saving it needs no Vulkan device
    #[arg(long)]
    no_program_cache: bool,
}

/// One function of the new blob.
struct Entry<'a> {
    program: &'a Program,
    /// `None` is the program's default one.
    function: Option<String>,
    /// `None` keeps the function's own.
    name: Option<String>,
}

pub fn compile(settings: Settings, arguments: &Arguments) -> Result<Value> {
    check_output(&arguments.output)?;
    let programs = arguments.options.open(&arguments.programs)?;
    let parts = Parts { tensors: !arguments.no_tensors, program_cache: !arguments.no_program_cache };
    let (client, entries) = (Client::new(settings), entries(&programs, &arguments.entries));
    // Only a blob with no program cache can be saved without a device.
    let client = match client {
        Err(cause) if cause.code == Code::Unavailable && !parts.program_cache => Err(cause),
        client => Ok(client?),
    };

    let (entries, mut blobs, mut reports) = (entries?, Vec::new(), Vec::new());
    let mut unprepared: Vec<_> = arguments.prepare.iter().collect();
    for entry in &entries {
        let (blob, report) = match &client {
            Ok(client) => entry.save(client, parts, &arguments.prepare, &mut unprepared)?,
            Err(no_device) => entry.save_without_device(parts, no_device)?,
        };
        reports.push((entry.name.as_deref().unwrap_or(blob.entry()).to_owned(), report));
        blobs.push((blob, entry.name.as_deref()));
    }
    let bound_weights = blobs.iter().map(|(blob, _)| blob.manifest().bindings.len()).sum();
    arguments.options.check_weights_are_used(&programs, bound_weights)?;
    if let Some(shapes) = unprepared.first() {
        return Err(invalid(format!("--prepare {shapes} names no entry with unknown sizes")));
    }

    let _progress = progress("Writing");
    Blob::merge(&blobs)?.write(&arguments.output)?;
    let unbound = reports.iter().zip(&blobs).filter(|(_, (blob, _))| blob.manifest().bindings.is_empty());
    let unbound: Vec<_> = unbound.map(|((entry, _), _)| entry.clone()).collect();
    let mut report = with_entries(reports);
    if arguments.options.has_weights() && !unbound.is_empty() {
        warn(&mut report, format!("no parameter of {} is bound to the weights", unbound.join(" or ")));
    }
    report["blob_bytes"] = fs::metadata(&arguments.output).map_err(at(&arguments.output))?.len().into();
    Ok(report)
}

impl Entry<'_> {
    /// Compiles it for those of `all_shapes` that are meant for it, and takes them out of `unprepared`.
    fn save(
        &self,
        client: &Client,
        parts: Parts,
        all_shapes: &[Shapes],
        unprepared: &mut Vec<&Shapes>,
    ) -> Result<(Blob, Value)> {
        let (executable, mut report) = self.program.load(client, self.function.clone())?;
        let entry = self.name.as_ref().unwrap_or(&executable.interface().entry);
        add_signature(&mut report, &Interface { entry: entry.clone(), ..executable.interface().clone() });
        for shapes in all_shapes.iter().filter(|it| it.is_for(entry, &executable)) {
            if !prepare(&executable, shapes)?.load_report().plan.used {
                report["compiler_ran"] = true.into();
            }
            unprepared.retain(|&other| other != shapes);
        }
        Ok((executable.serialize(parts)?, report))
    }

    /// `no_device` is the error for a program that needs one after all.
    fn save_without_device(&self, parts: Parts, no_device: &Error) -> Result<(Blob, Value)> {
        let blob = self
            .program
            .save_without_device(self.function.clone(), parts)
            .ok_or_else(|| no_device.clone())??;
        let mut report = json!({"device": null, "fingerprint": hex(&blob.fingerprint()?)});
        let entry = self.name.as_deref().unwrap_or(blob.entry()).to_owned();
        add_signature(&mut report, &Interface { entry, ..blob_interface(&blob)? });
        Ok((blob, report))
    }
}

fn entries<'a>(programs: &'a [Program], chosen: &[String]) -> Result<Vec<Entry<'a>>> {
    if programs.len() > 1 && !chosen.is_empty() {
        return Err(invalid("--entry chooses from one program; several are named after their files"));
    }
    let mut entries = Vec::new();
    for program in programs {
        let functions =
            if chosen.is_empty() { program.entries()? } else { chosen.iter().cloned().map(Some).collect() };
        let name = (programs.len() > 1 && functions.len() == 1).then(|| program.stem());
        entries.extend(functions.into_iter().map(|function| Entry { program, function, name: name.clone() }));
    }
    Ok(entries)
}
