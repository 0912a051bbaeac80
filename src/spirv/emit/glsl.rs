//! The instructions of GLSL.std.450 that a kernel may use.
//!
//! Results rest on the driver getting each of these right. One joins the list together with its row in
//! docs/numerics.md, and with a test in tests/test_maths.py that runs it on every test driver.

use rspirv::spirv::GlslStd450Op as Glsl;

use crate::error::{Result, ensure};
use crate::spirv::code::{Code, Op, Type};

pub const TRUSTED: [(Glsl, &[Type]); 12] = [
    (Glsl::FAbs, &[Type::F32, Type::F64]),
    (Glsl::Floor, &[Type::F32, Type::F64]),
    (Glsl::Fma, &[Type::F32, Type::F64]),
    (Glsl::Sqrt, &[Type::F32, Type::F64]),
    (Glsl::InverseSqrt, &[Type::F32]),
    (Glsl::Exp2, &[Type::F32]),
    (Glsl::UnpackHalf2x16, &[Type::F32]),
    (Glsl::UMin, &[Type::U32]),
    (Glsl::UMax, &[Type::U32]),
    (Glsl::SMin, &[Type::U32]),
    (Glsl::SMax, &[Type::U32]),
    (Glsl::FindUMsb, &[Type::U32]),
];

pub fn check(code: &Code) -> Result<()> {
    for node in &code.nodes {
        if let Op::Glsl(op) = node.op {
            ensure!(
                TRUSTED.iter().any(|(trusted, kinds)| *trusted == op && kinds.contains(&node.kind)),
                Internal,
                "a kernel uses the driver's {op:?} on {:?}, which is not among the trusted built-ins",
                node.kind
            );
        }
    }
    Ok(())
}
