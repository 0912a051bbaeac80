//! What GGUF's numbers for the types of tensors stand for.

use crate::ir::Element;

pub(super) enum Encoding {
    Plain(Element),
    /// Quantised: each row is blocks of so many weights, which take so many bytes each.
    Blocks {
        weights: usize,
        bytes: usize,
    },
}

pub(super) fn encoding(number: u32) -> Option<Encoding> {
    let blocks = |weights, bytes| Encoding::Blocks { weights, bytes };
    Some(match number {
        0 => Encoding::Plain(Element::F32),
        1 => Encoding::Plain(Element::F16),
        2 => blocks(32, 18),    // Q4_0
        3 => blocks(32, 20),    // Q4_1
        6 => blocks(32, 22),    // Q5_0
        7 => blocks(32, 24),    // Q5_1
        8 => blocks(32, 34),    // Q8_0
        9 => blocks(32, 40),    // Q8_1
        10 => blocks(256, 84),  // Q2_K
        11 => blocks(256, 110), // Q3_K
        12 => blocks(256, 144), // Q4_K
        13 => blocks(256, 176), // Q5_K
        14 => blocks(256, 210), // Q6_K
        15 => blocks(256, 292), // Q8_K
        16 => blocks(256, 66),  // IQ2_XXS
        17 => blocks(256, 74),  // IQ2_XS
        18 => blocks(256, 98),  // IQ3_XXS
        19 => blocks(256, 50),  // IQ1_S
        20 => blocks(32, 18),   // IQ4_NL
        21 => blocks(256, 110), // IQ3_S
        22 => blocks(256, 82),  // IQ2_S
        23 => blocks(256, 136), // IQ4_XS
        24 => Encoding::Plain(Element::Signed(8)),
        25 => Encoding::Plain(Element::Signed(16)),
        26 => Encoding::Plain(Element::I32),
        27 => Encoding::Plain(Element::I64),
        28 => Encoding::Plain(Element::F64),
        29 => blocks(256, 56), // IQ1_M
        30 => Encoding::Plain(Element::BF16),
        34 => blocks(256, 54), // TQ1_0
        35 => blocks(256, 66), // TQ2_0
        39 => blocks(32, 17),  // MXFP4
        40 => blocks(64, 36),  // NVFP4
        41 => blocks(128, 18), // Q1_0
        _ => return None,
    })
}
