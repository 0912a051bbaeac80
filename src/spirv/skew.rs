//! Adapts a finished kernel to texel buffers whose data starts half a texel in.
//!
//! A view starts at a multiple of 16 bytes, and a mapped tensor may start 8 bytes later. That is known only
//! when a run meets its memory. Each fetch of texel `i` then takes the end of `i` and the start of `i + 1`.

use rspirv::spirv::{Decoration, Op, Word};
use rustc_hash::FxHashSet;

use crate::plan::Kernel;

const HEADER_WORDS: usize = 5;
/// The header's word that holds the first unused id.
const BOUND: usize = 3;

/// Bit `n` of `skewed` stands for the kernel's texel buffer `n`.
pub fn with_skewed_texels(kernel: &Kernel, skewed: u32) -> Kernel {
    let (header, mut rest) = kernel.spirv.split_at(HEADER_WORDS);
    let mut module = Module(header.to_vec());
    // The variables of those texel buffers, and the images that are loaded from them.
    let mut images = FxHashSet::default();
    let (mut word, one) = (0, module.fresh_id());
    while let Some(&first) = rest.first() {
        let instruction;
        (instruction, rest) = rest.split_at((first >> 16).max(1) as usize);
        match (Op::from_u32(first & 0xffff), &instruction[1..]) {
            (Some(Op::ImageFetch), &[texel, result, image, index]) if images.contains(&image) => {
                let [next, low, high] = [(); 3].map(|()| module.fresh_id());
                module.add(Op::IAdd, &[word, next, index, one]);
                module.add(Op::ImageFetch, &[texel, low, image, index]);
                module.add(Op::ImageFetch, &[texel, high, image, next]);
                module.add(Op::VectorShuffle, &[texel, result, low, high, 2, 3, 4, 5]);
                continue;
            }
            (Some(Op::TypeInt), &[id, 32, 0]) => {
                word = id;
                module.0.extend(instruction);
                module.add(Op::Constant, &[word, one, 1]);
                continue;
            }
            (Some(Op::Decorate), &[variable, decoration, number])
                if decoration == Decoration::Binding as Word && skewed >> number & 1 == 1 =>
            {
                images.insert(variable);
            }
            (Some(Op::Load), &[_, image, variable]) if images.contains(&variable) => _ = images.insert(image),
            _ => {}
        }
        module.0.extend(instruction);
    }
    Kernel { spirv: module.0, texel_bindings: kernel.texel_bindings.clone(), ..*kernel }
}

struct Module(Vec<Word>);

impl Module {
    fn fresh_id(&mut self) -> Word {
        self.0[BOUND] += 1;
        self.0[BOUND] - 1
    }

    fn add(&mut self, op: Op, operands: &[Word]) {
        self.0.push((1 + operands.len() as Word) << 16 | op as Word);
        self.0.extend(operands);
    }
}
