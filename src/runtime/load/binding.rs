//! Binds parameters to weights, and takes the bound ones out of what callers see.

use rayon::prelude::*;

use super::stages::HASHING;
use super::{CompileOptions, match_names};
use crate::error::{Error, Result, ensure, error};
use crate::ir::{Distribution, Donation, Signature};
use crate::runtime::Weights;
use crate::stablehlo::Interface;
use crate::store::{BoundWeight, Progress};

/// In order of parameter. A weight fixes any unknown sizes of its parameter in `interface`.
pub fn bind(
    options: &CompileOptions,
    interface: &mut Interface,
    progress: &Progress,
) -> Result<Vec<BoundWeight>> {
    let mut bound = options.bound.clone();
    if options.bind_by_name {
        let weights = options.weights.as_ref();
        let weights =
            weights.ok_or_else(|| error!(InvalidArgument, "no weights were given to bind by name"))?;
        bound.extend(by_name(interface, weights, &options.bound)?);
        if bound.is_empty() && !options.may_bind_nothing {
            return Err(no_match(interface, weights));
        }
    }
    let mut bindings = Vec::new();
    for (parameter, name) in bound {
        let count = interface.signature.parameters.len();
        ensure!(parameter < count, InvalidArgument, "cannot bind parameter {parameter}: there are {count}");
        let weights = options.weights.as_ref();
        let weights =
            weights.ok_or_else(|| error!(InvalidArgument, "no weights were given to bind {name:?} from"))?;
        let (ty, tensor) = weights.tensor(&name)?;
        let declared = &mut interface.signature.parameters[parameter].ty;
        let label = label(parameter, &interface.parameter_names[parameter]);
        ensure!(
            declared.admits(&ty),
            InvalidArgument,
            "parameter {label} is {declared}, but {name:?} is {ty}"
        );
        *declared = ty;
        bindings.push(BoundWeight { parameter, name, tensor });
    }
    bindings.sort_by_key(|binding| binding.parameter);

    let size = |binding: &BoundWeight| binding.tensor.bytes().len() as u64;
    let stage = progress.stage(HASHING, bindings.iter().map(size).sum());
    // Hashed here, where it is parallel.
    bindings.par_iter().try_for_each(|binding| {
        binding.tensor.digest();
        stage.advance(size(binding))
    })?;
    Ok(bindings)
}

/// Leaves out the parameters and the tensors that are `bound` already.
fn by_name(
    interface: &Interface,
    weights: &Weights,
    bound: &[(usize, String)],
) -> Result<Vec<(usize, String)>> {
    let (mut parameters, mut tensors) = (interface.parameter_names.clone(), weights.names().to_vec());
    for (parameter, name) in bound {
        parameters.get_mut(*parameter).map(Option::take);
        tensors.retain(|tensor| tensor != name);
    }
    let matches = match_names(&parameters, &tensors)
        .map_err(|cause| error!(InvalidArgument, "{cause}: bind it by number"))?;
    Ok((0..)
        .zip(matches)
        .filter_map(|(parameter, tensor)| Some((parameter, tensors[tensor?].clone())))
        .collect())
}

fn no_match(interface: &Interface, weights: &Weights) -> Error {
    let tensor = weights.names().first().map_or("", String::as_str);
    let cause = match interface.parameter_names.iter().flatten().next() {
        Some(name) => format!("the program has names such as {name}, and the weights such as {tensor:?}"),
        None => "the program's parameters have no names".into(),
    };
    error!(InvalidArgument, "no parameter can be bound by name: {cause}")
}

/// A parameter or a result in a message: `2 (tokens)`.
pub fn label(index: usize, name: &Option<String>) -> String {
    name.as_ref().map_or_else(|| index.to_string(), |name| format!("{index} ({name:.200})"))
}

/// Bindings may come from a blob, so they are checked before anything relies on them.
pub fn check_bindings(whole: &Signature, bindings: &[BoundWeight]) -> Result<()> {
    for (index, BoundWeight { parameter, name, tensor }) in bindings.iter().enumerate() {
        let is_new = index == 0 || bindings[index - 1].parameter < *parameter;
        ensure!(is_new, InvalidArgument, "parameter {parameter} is bound twice");
        let port = whole.parameters.get(*parameter);
        let fits =
            port.is_some_and(|port| port.ty.is_static() && port.ty.bytes() == tensor.bytes().len() as u64);
        ensure!(fits, InvalidArgument, "the weight {name:?} does not fit parameter {parameter}");
    }
    Ok(())
}

/// `signature` stands for the interface's own, and `bound` is sorted.
pub fn without_bound(whole: &Interface, signature: &Signature, bound: &[usize]) -> Interface {
    let argument = |parameter| bound.binary_search(&parameter).err().map(|before| parameter - before);
    let ports = signature.parameters.iter().cloned().zip(whole.parameter_names.iter().cloned());
    let (parameters, parameter_names) =
        (0..).zip(ports).filter_map(|(parameter, port)| argument(parameter).map(|_| port)).unzip();
    let donations = signature
        .donations
        .iter()
        .filter_map(|it| Some(Donation { parameter: argument(it.parameter)?, ..*it }));
    let distribution = signature.distribution.clone().map(|all| {
        let unbound = (0..).zip(all.parameters).filter_map(|(parameter, it)| argument(parameter).map(|_| it));
        Distribution { parameters: unbound.collect(), ..all }
    });
    Interface {
        name: whole.name.clone(),
        entry: whole.entry.clone(),
        signature: Signature {
            parameters,
            results: signature.results.clone(),
            donations: donations.collect(),
            distribution,
        },
        parameter_names,
        result_names: whole.result_names.clone(),
    }
}
