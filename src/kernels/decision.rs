//! A decision: code that turns a predicate or a branch's index into the workgroup counts of indirect dispatches.
//!
//! The thread that stores the value runs it, or else a kernel of its own. For `if p { f<<<32>>> } else { g<<<8>>> }`:
//!
//! ```text
//! gates[0] = (p ? 32 : 0, 1, 1); gates[1] = (p ? 0 : 8, 1, 1)
//! ```

use super::BufferId;
use super::shader::{Generated, Shader};
use crate::error::Result;
use crate::ir::{Element, TensorType};
use crate::spirv::{Builder, Scalar};
use crate::target::Target;

/// The memory of the gates, which no schedule knows.
pub const GATES: BufferId = BufferId(usize::MAX);

#[derive(Clone, Debug)]
pub struct Decision {
    /// A predicate has two: false and then true. An index that is out of range gives the last.
    pub outcomes: usize,
    pub gates: Vec<Gate>,
}

/// A gate that the decision opens or closes.
#[derive(Clone, Debug)]
pub struct Gate {
    pub number: u32,
    pub workgroups: [u32; 3],
    /// The outcomes that open it.
    pub opened_by: Vec<u32>,
}

impl Decision {
    /// A kernel that only loads the value and decides.
    pub fn generate(&self, value: BufferId, element: Element, target: &Target) -> Result<Generated> {
        let code = &Builder::new(target);
        let shader = Shader::new(code, [GATES].into_iter().collect(), 1);
        let value = shader.buffer(value, &TensorType::new(element, &[]), false).load(code.u32(0), 0, false);
        self.write(&shader, value);
        shader.finish()
    }

    pub(super) fn write<'c>(&self, shader: &Shader<'c>, value: Scalar<'c>) {
        let (code, number) = (shader.code, value.value());
        let number = if value.element() == Element::Bool { number.select(code.u32(1), 0) } else { number };
        let outcome = number.min(self.outcomes as u32 - 1);
        let count = self.gates.iter().map(|gate| gate.number as usize + 1).max().unwrap_or(1);
        let memory = shader.buffer(GATES, &TensorType::new(Element::U32, &[count, 4]), true);
        for &Gate { number, workgroups: [x, y, z], ref opened_by } in &self.gates {
            let is_open = opened_by.iter().fold(code.bool(false), |any, &it| any | outcome.equal(it));
            let words = [is_open.select(code.u32(x), 0), code.u32(y), code.u32(z), code.u32(0)];
            memory.store4(code.u32(0), 4 * number, words.map(|word| Scalar::from_value(Element::U32, word)));
        }
    }
}
