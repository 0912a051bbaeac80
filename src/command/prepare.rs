//! `compile --prepare`: the shapes that a program with unknown sizes is compiled for ahead of time.

use std::fmt;
use std::str::FromStr;

use vkpjrt::error::Result;
use vkpjrt::runtime::LoadedExecutable;

use crate::invalid;
use crate::report::show_progress;

#[derive(Clone, PartialEq)]
pub struct Shapes {
    text: String,
    /// `None` is every entry with unknown sizes.
    entry: Option<String>,
    /// One for each parameter that has an unknown size.
    dims: Vec<Vec<usize>>,
}

impl Shapes {
    pub fn is_for(&self, entry: &str, executable: &LoadedExecutable) -> bool {
        !executable.signature().is_static() && self.entry.as_ref().is_none_or(|own| own == entry)
    }
}

pub fn prepare(executable: &LoadedExecutable, shapes: &Shapes) -> Result<LoadedExecutable> {
    let mut types: Vec<_> = executable.signature().parameters.iter().map(|port| port.ty.clone()).collect();
    let unknown: Vec<_> = types.iter_mut().filter(|ty| !ty.is_static()).collect();
    if unknown.len() != shapes.dims.len() {
        let types = unknown.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        return Err(invalid(format!("--prepare {shapes} must give one shape for each of {types}")));
    }
    unknown.into_iter().zip(&shapes.dims).for_each(|(ty, dims)| ty.dims.clone_from(dims));
    let specialized = executable.specialize(&types, &show_progress("Preparing"));
    specialized.map_err(|cause| cause.context(format!("--prepare {shapes}")))
}

impl FromStr for Shapes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (entry, shapes) =
            text.rsplit_once('=').map_or((None, text), |(entry, shapes)| (Some(entry.into()), shapes));
        let size = |size: &str| {
            size.trim()
                .parse::<u32>()
                .map(|size| size as usize)
                .map_err(|_| format!("{size:?} is not a size"))
        };
        let dims =
            shapes.split(',').map(|shape| shape.split('x').map(size).collect()).collect::<Result<_, _>>()?;
        Ok(Self { text: text.into(), entry, dims })
    }
}

impl fmt::Display for Shapes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
