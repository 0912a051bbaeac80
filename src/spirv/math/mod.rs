//! Maths functions.

use rspirv::spirv::GlslStd450Op as Glsl;

use super::Value;
use super::code::Op;

pub fn rsqrt(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::InverseSqrt))
}
pub fn cbrt(x: Value<'_>) -> Value<'_> {
    pow(x.abs(), x.like(1.0 / 3.0)).times_sign_of(x)
}
pub fn exp(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Exp))
}
pub fn exp2(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Exp2))
}
pub fn expm1(x: Value<'_>) -> Value<'_> {
    exp(x) - 1.0
}
pub fn log(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Log))
}
pub fn log2(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Log2))
}
pub fn log1p(x: Value<'_>) -> Value<'_> {
    log(x + 1.0)
}
pub fn logistic(x: Value<'_>) -> Value<'_> {
    x.like(1.0) / (exp(-x) + 1.0)
}
pub fn sin(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Sin))
}
pub fn cos(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Cos))
}
pub fn tan(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Tan))
}
pub fn tanh(x: Value<'_>) -> Value<'_> {
    x.unary(Op::Glsl(Glsl::Tanh))
}
pub fn pow<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    x.binary(Op::Glsl(Glsl::Pow), y)
}
pub fn atan2<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    x.binary(Op::Glsl(Glsl::Atan2), y)
}
pub fn remainder<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    x - (x / y).trunc() * y
}
