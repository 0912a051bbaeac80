//! One function of a program, with its weights: all that a blob holds but the program cache. It needs no device.

use std::sync::OnceLock;

use bytes::Bytes;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::CompileOptions;
use super::binding::{bind, check_bindings, without_bound};
use super::fingerprint::Fingerprint;
use crate::error::{Result, ensure};
use crate::ir::{Digest, Grid, Literal, Program, Signature, TensorType};
use crate::plan::Constant;
use crate::runtime::Blob;
use crate::stablehlo::{self, Interface, LowerOptions, Module};
use crate::store::{BlobContents, BoundWeight, ProgramCache, Progress, constant_name, digest_of};

pub struct Function {
    pub source: Source,
    /// With the bound parameters, whose sizes are all known.
    pub interface: Interface,
    /// In order of parameter.
    pub bindings: Vec<BoundWeight>,
    pub fingerprint: Fingerprint,
}

/// The program as it came, kept for serializing.
#[derive(Default)]
pub struct Source {
    pub bytes: Bytes,
    /// False when it is a blob's program, which refers to `constants`.
    pub is_original: bool,
    pub constants: Vec<Literal>,
    /// The function, unless it is the default one.
    pub symbol: Option<String>,
    pub host_options: Bytes,
    pub f64_as_f32: bool,
    pub(super) grid: Option<Grid>,
    /// Known once it has been read.
    pub(super) has_f64: OnceLock<bool>,
}

/// How far a function can be taken before it meets its arguments.
pub enum Form {
    /// With its digest.
    Static(Program, Digest),
    Dynamic(Module),
}

impl Source {
    pub fn new(bytes: Bytes, host_options: Bytes) -> Self {
        Self { bytes, is_original: true, host_options, ..Self::default() }
    }

    pub fn of(blob: &Blob, constants: Vec<Literal>) -> Result<Self> {
        let symbol = Some(blob.manifest().symbol.clone()).filter(|symbol| !symbol.is_empty());
        let host_options = blob.host_options().clone();
        Ok(Self {
            bytes: blob.program()?,
            is_original: false,
            constants,
            symbol,
            host_options,
            ..Self::default()
        })
    }

    pub fn read(&self) -> Result<Module> {
        let named: FxHashMap<_, _> = (0..).map(constant_name).zip(&self.constants).collect();
        let mut module = stablehlo::read(self.bytes.clone(), &|name| named.get(name).copied().cloned())?;
        self.grid.map_or(Ok(()), |grid| module.set_grid(grid))?;
        self.has_f64.get_or_init(|| module.has_f64());
        Ok(module)
    }

    pub fn loses_precision(&self) -> Result<bool> {
        let has_f64 =
            || self.has_f64.get().map_or_else(|| Ok(self.read()?.has_f64()), |&known| Result::Ok(known));
        Ok(self.f64_as_f32 && has_f64()?)
    }

    /// `arguments` are for the bound parameters too.
    pub fn lower(&self, module: &Module, arguments: &[TensorType]) -> Result<Program> {
        let (entry, arguments) = (self.symbol.as_deref(), Some(arguments));
        stablehlo::lower_with(module, LowerOptions { entry, arguments, f64_as_f32: self.f64_as_f32 })
    }

    pub fn form(&self, module: Module, signature: &Signature) -> Result<Form> {
        if !signature.is_static() {
            return Ok(Form::Dynamic(module));
        }
        let program = self.lower(&module, &parameter_types(signature))?;
        let digest = program.digest();
        Ok(Form::Static(program, digest))
    }

    /// Identifies the function without its weights.
    pub fn digest(&self, form: &Form, signature: &Signature) -> Result<Digest> {
        Ok(match form {
            Form::Static(_, digest) => *digest,
            Form::Dynamic(module) => {
                digest_of(&(stablehlo::digest(module, self.symbol.as_deref())?, signature))
            }
        })
    }
}

impl Function {
    pub fn new(mut source: Source, options: &CompileOptions, progress: &Progress) -> Result<(Self, Form)> {
        progress.check()?;
        source.grid = options.grid;
        let module = source.read()?;
        let mut interface = stablehlo::interface(&module, options.entry.as_deref())?;
        let is_default =
            |entry: &String| stablehlo::interface(&module, None).is_ok_and(|it| it.entry == *entry);
        source.symbol = options.entry.clone().filter(|entry| !is_default(entry));
        let bindings = bind(options, &mut interface, progress)?;
        check_bindings(&interface.signature, &bindings)?;
        let form = source.form(module, &interface.signature)?;
        let fingerprint = Fingerprint::new(source.digest(&form, &interface.signature)?, &bindings);
        Ok((Self { source, interface, bindings, fingerprint }, form))
    }

    /// What callers see of `signature`, which is the function's own or that of one of its plans.
    pub fn visible(&self, signature: &Signature) -> Interface {
        let bound: Vec<_> = self.bindings.iter().map(|binding| binding.parameter).collect();
        without_bound(&self.interface, signature, &bound)
    }

    /// `signature` is the function's own, or that of one of its plans.
    pub fn to_blob(
        &self,
        signature: &Signature,
        tensors: bool,
        program_caches: Vec<ProgramCache>,
    ) -> Result<Blob> {
        let mut constants = Vec::new();
        let program = self.source.read()?.print(&mut |literal| {
            (tensors && Constant::is_external(literal)).then(|| {
                constants.push(literal.clone());
                constant_name(constants.len() - 1)
            })
        })?;
        let bound = self.bindings.par_iter().map(|binding| &binding.tensor);
        bound.chain(&self.source.constants).try_for_each(check_digest)?;
        Ok(Blob::new(BlobContents {
            interface: &self.interface,
            signature,
            symbol: self.source.symbol.as_deref(),
            fingerprint: &self.fingerprint.value(&self.bindings).digest,
            program_digest: &self.fingerprint.program,
            host_options: &self.source.host_options,
            program,
            constants: &constants,
            bindings: &self.bindings,
            holds_tensors: tensors,
            program_caches,
        }))
    }
}

pub fn parameter_types(signature: &Signature) -> Vec<TensorType> {
    signature.parameters.iter().map(|port| port.ty.clone()).collect()
}

/// A new blob must not pass on the damage of an old one.
fn check_digest(tensor: &Literal) -> Result<()> {
    let digest = tensor.digest();
    let is_intact = !tensor.is_unchecked() || blake3::hash(tensor.bytes()) == *digest;
    ensure!(is_intact, DataLoss, "a tensor of the blob that was loaded with skip_weight_check is damaged");
    Ok(())
}
