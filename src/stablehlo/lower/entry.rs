//! Runs the entry function between the buffers of its parameters and those of its results.

use super::Lowering;
use super::functions::function_type;
use super::value::{Value, stored_type};
use crate::error::{Result, ensure};
use crate::ir::{MAX_STORED_ELEMENTS, Port, Signature, Tensor, TensorType};
use crate::stablehlo::syntax::Operation;

impl<'b> Lowering<'b> {
    /// Gives the signature with every size known, and the results as they are stored.
    pub(super) fn main(
        &self,
        function: &Operation,
        declared: &Signature,
        parameters: Vec<Port>,
    ) -> Result<(Signature, Vec<Tensor<'b>>)> {
        let known_results = declared.results.iter().filter(|port| port.ty.is_static());
        parameters.iter().chain(known_results).try_for_each(check_size)?;
        let mut count = 0;
        let mut parameter = |_: &TensorType| {
            let (index, ty) = (count, &parameters[count].ty);
            count += 1;
            self.load(ty, |stored| self.builder.parameter(index, stored))
        };
        let inputs = self.computed_types(function_type(function)?.0);
        let arguments = inputs.iter().map(|ty| Value::assemble(ty, &mut parameter)).collect::<Result<_>>()?;
        self.seed(function)?;
        let returned = self.call(function, arguments)?;

        let (mut results, mut stored) = (declared.results.clone(), Vec::new());
        for (value, port) in returned.iter().flat_map(Value::leaves).zip(&mut results) {
            if !port.ty.is_static() {
                port.ty.dims = value.array()?.dims();
                check_size(port)?;
            }
            stored.push(self.store(value, port.ty.element)?);
        }
        let mut donations = declared.donations.clone();
        donations.retain(|it| parameters[it.parameter].ty.bytes() == results[it.result].ty.bytes());
        Ok((
            Signature { parameters, results, donations, distribution: declared.distribution.clone() },
            stored,
        ))
    }
}

fn check_size(Port { ty, .. }: &Port) -> Result<()> {
    let fits = stored_type(ty).count() <= MAX_STORED_ELEMENTS;
    ensure!(fits, ResourceExhausted, "{ty} is over the limit of {MAX_STORED_ELEMENTS} elements");
    Ok(())
}
