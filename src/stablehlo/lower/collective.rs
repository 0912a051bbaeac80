//! Collectives, which on one device have nobody else to talk to.

use super::reduction::promote;
use super::step::{Results, Step, many, one};
use crate::error::{Result, ensure};
use crate::ir::Element;
use crate::stablehlo::attribute::{Attribute, Attributes};

pub const SEVERAL_DEVICES: &str = "programs over several devices are not supported";

/// Looks at the module's attributes.
pub fn check_one_device(attributes: &Attributes) -> Result<()> {
    for unit in ["replicas", "partitions"] {
        let count = |dialect| attributes.integer_or(&format!("{dialect}.num_{unit}"), 1);
        let count = count("mhlo")?.max(count("stablehlo")?);
        ensure!(count <= 1, Unimplemented, "{SEVERAL_DEVICES}, and this one has {count} {unit}");
    }
    Ok(())
}

pub fn device_number<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    one(step.builder.scalar(Element::U32, 0.0))
}

pub fn exchange<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    names_this_device(step, "replica_groups")?;
    // A last operand that gives no result names the root device.
    Ok(step.operands.iter().take(step.declared.len()).cloned().collect())
}

pub fn reduce<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [body] = step.regions()?;
    let promoted = exchange(step)?.into_iter().map(|operand| Ok(promote(step, body, &[operand])?[0]));
    many(promoted.collect::<Result<Vec<_>>>()?)
}

/// A device that nobody sends to gets zeros.
pub fn permute<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [operand] = step.arrays()?;
    one(if receives(step)? { operand } else { operand.map_parts(|part| Ok(part.full_like(0.0)))? })
}

/// Whether a `collective_permute` sends this device its own operand.
pub fn receives(step: &Step<'_, '_>) -> Result<bool> {
    names_this_device(step, "source_target_pairs")
}

/// Whether the attribute lists any device. It is an error to list another than this one.
fn names_this_device(step: &Step<'_, '_>, name: &str) -> Result<bool> {
    let Some(listed @ Attribute::Dense(_)) = step.attributes.get(name) else { return Ok(false) };
    let devices = listed.as_integers().filter(|devices| devices.iter().all(|&device| device <= 0));
    ensure!(devices.is_some(), Unimplemented, "{SEVERAL_DEVICES}");
    Ok(devices.is_some_and(|devices| !devices.is_empty()))
}
