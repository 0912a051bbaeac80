//! Element types as numbers. The C API uses PJRT's, so one table serves both doors.

use crate::error::{Result, error};
use crate::ir::{Element, Float};

/// An element narrower than a byte takes a whole one, and sits in its low bits. A BOOL is 0 or 1.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum ElementCode {
    Bool = 1,
    I8 = 2,
    I16 = 3,
    I32 = 4,
    I64 = 5,
    U8 = 6,
    U16 = 7,
    U32 = 8,
    U64 = 9,
    F16 = 10,
    F32 = 11,
    F64 = 12,
    Bf16 = 13,
    C64 = 14,
    C128 = 15,
    F8e5m2 = 16,
    F8e4m3fn = 17,
    F8e4m3b11fnuz = 18,
    F8e5m2fnuz = 19,
    F8e4m3fnuz = 20,
    I4 = 21,
    U4 = 22,
    Token = 23,
    I2 = 24,
    U2 = 25,
    F8e4m3 = 26,
    F8e3m4 = 27,
    F8e8m0fnu = 28,
    F4e2m1fn = 29,
    F6e2m3fn = 32,
    F6e3m2fn = 33,
}

const ELEMENTS: [(ElementCode, Element); 31] = [
    (ElementCode::Bool, Element::Bool),
    (ElementCode::I8, Element::Signed(8)),
    (ElementCode::I16, Element::Signed(16)),
    (ElementCode::I32, Element::Signed(32)),
    (ElementCode::I64, Element::Signed(64)),
    (ElementCode::U8, Element::Unsigned(8)),
    (ElementCode::U16, Element::Unsigned(16)),
    (ElementCode::U32, Element::Unsigned(32)),
    (ElementCode::U64, Element::Unsigned(64)),
    (ElementCode::F16, Element::Float(Float::F16)),
    (ElementCode::F32, Element::Float(Float::F32)),
    (ElementCode::F64, Element::Float(Float::F64)),
    (ElementCode::Bf16, Element::Float(Float::BF16)),
    (ElementCode::C64, Element::Complex(Float::F32)),
    (ElementCode::C128, Element::Complex(Float::F64)),
    (ElementCode::F8e5m2, Element::Float(Float::F8E5M2)),
    (ElementCode::F8e4m3fn, Element::Float(Float::F8E4M3FN)),
    (ElementCode::F8e4m3b11fnuz, Element::Float(Float::F8E4M3B11FNUZ)),
    (ElementCode::F8e5m2fnuz, Element::Float(Float::F8E5M2FNUZ)),
    (ElementCode::F8e4m3fnuz, Element::Float(Float::F8E4M3FNUZ)),
    (ElementCode::I4, Element::Signed(4)),
    (ElementCode::U4, Element::Unsigned(4)),
    (ElementCode::Token, Element::Token),
    (ElementCode::I2, Element::Signed(2)),
    (ElementCode::U2, Element::Unsigned(2)),
    (ElementCode::F8e4m3, Element::Float(Float::F8E4M3)),
    (ElementCode::F8e3m4, Element::Float(Float::F8E3M4)),
    (ElementCode::F8e8m0fnu, Element::Float(Float::F8E8M0FNU)),
    (ElementCode::F4e2m1fn, Element::Float(Float::F4E2M1FN)),
    (ElementCode::F6e2m3fn, Element::Float(Float::F6E2M3FN)),
    (ElementCode::F6e3m2fn, Element::Float(Float::F6E3M2FN)),
];

pub fn from_code(code: u32) -> Result<Element> {
    let row = ELEMENTS.iter().find(|row| row.0 as u32 == code);
    row.map(|row| row.1).ok_or_else(|| error!(InvalidArgument, "{code} is not a supported element type"))
}

pub fn code(element: Element) -> Result<u32> {
    let row = ELEMENTS.iter().find(|row| row.1 == element);
    row.map(|row| row.0 as u32).ok_or_else(|| error!(Unimplemented, "{element} cannot be passed to the host"))
}
