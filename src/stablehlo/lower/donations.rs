//! Pairs each donated parameter of an entry function with the result that may reuse its memory.

use std::collections::{HashMap, VecDeque};

use crate::error::{Result, ensure};
use crate::ir::{Donation, Packing, Port, Signature, TensorType};
use crate::stablehlo::attribute::Attribute;

/// A parameter either names its result, or takes the first free one of its size.
pub fn donations(signature: &Signature, attributes: &[Attribute]) -> Result<Vec<Donation>> {
    // With unknown sizes, only a result of the same type is likely to be as large.
    let room = |Port { ty, memory }: &Port| {
        (ty.bytes(), (!ty.is_static()).then(|| ty.clone()), Packing::of(ty.element), *memory)
    };
    let mut donors = vec![None; signature.results.len()];
    let mut undecided: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (parameter, (port, attributes)) in signature.parameters.iter().zip(attributes).enumerate() {
        let Some(attributes) = attributes.as_fields() else { continue };
        if attributes.get("tf.aliasing_output").is_some() {
            let result = attributes.size("tf.aliasing_output")?;
            let may_fit =
                |ty: &TensorType| !ty.is_static() || !port.ty.is_static() || ty.bytes() == port.ty.bytes();
            // Equal as whole arrays, the two may be cut into shards of different sizes.
            if signature.distribution.is_some()
                && signature.results.get(result).is_some_and(|it| !may_fit(&it.ty))
            {
                continue;
            }
            let target = signature.results.get(result).filter(|target| may_fit(&target.ty));
            ensure!(
                target.is_some() && donors[result].is_none(),
                InvalidArgument,
                "parameter {parameter} is donated to result {result}, which is missing, taken or of another size"
            );
            // Equal on the host, the two may still be packed differently on the device.
            let packing = Packing::of(signature.results[result].ty.element);
            donors[result] = (packing == Packing::of(port.ty.element)).then_some(parameter);
        } else if attributes.flag("jax.buffer_donor")? {
            undecided.entry(room(port)).or_default().push_back(parameter);
        }
    }
    let donation = |(result, donor): (usize, Option<usize>)| {
        let parameter =
            donor.or_else(|| undecided.get_mut(&room(&signature.results[result]))?.pop_front())?;
        Some(Donation { parameter, result })
    };
    Ok(donors.into_iter().enumerate().filter_map(donation).collect())
}
