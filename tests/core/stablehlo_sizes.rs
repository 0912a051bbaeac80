//! Specialising a program for sizes, also hostile ones, gives a program or an error.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::{Element, Program, TensorType};
use vkpjrt::stablehlo::{self, LowerOptions, Module};

use crate::stablehlo_reading::{read, seeded};

const TEXT: &str = include_str!("programs/sizes.mlir");
const SIZES: &[usize] =
    &[0, 1, 2, 7, 1 << 16, (1 << 31) - 1, 1 << 31, 1 << 32, 1 << 46, (1 << 63) - 1, 1 << 63];

fn specialise(module: &Module, dims: [usize; 2]) -> Result<Program> {
    let types = [TensorType::new(Element::F32, &dims), TensorType::new(Element::I64, &[2])];
    stablehlo::lower_with(module, LowerOptions { arguments: Some(&types), ..Default::default() })
}

/// What is accepted must be the same once it has been through a blob.
fn check(source: &str, dims: [usize; 2]) {
    let Ok(module) = read(source) else { return };
    match specialise(&module, dims) {
        Ok(program) => {
            let again = read(module.print(&mut |_| None).unwrap()).unwrap();
            assert_eq!(specialise(&again, dims).unwrap().digest(), program.digest());
        }
        Err(error) => assert_ne!(error.code, Code::Internal, "{error}"),
    }
}

#[test]
fn results_get_their_sizes() {
    let program = specialise(&read(TEXT).unwrap(), [3, 7]).unwrap();
    let dims: Vec<_> = program.signature.results.iter().map(|port| &port.ty.dims[..]).collect();
    assert_eq!(dims, [[2, 3], [3, 4], [3, 7]]);
}

#[test]
fn specialisations_share_a_constants_bytes_and_digest() {
    let source = "func.func @main(%x: tensor<?x?xf32>, %y: tensor<2xi64>) -> tensor<3xi8> {
        %0 = arith.constant dense<[1, 2, 3]> : tensor<3xi8>
        return %0 : tensor<3xi8> }";
    let module = read(source).unwrap();
    let [first, second] = [1, 2].map(|size| specialise(&module, [size; 2]).unwrap().literals().remove(0));
    assert!(std::ptr::eq(&first.bytes()[..], &second.bytes()[..]));
    assert!(std::ptr::eq(first.digest(), second.digest()));
}

#[test]
fn extreme_sizes() {
    for &rows in SIZES {
        SIZES.iter().for_each(|&columns| check(TEXT, [rows, columns]));
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn extreme_numbers(place: Index, number in select(SIZES), is_negative: bool, size in select(SIZES)) {
        let starts = TEXT.match_indices(|it: char| it.is_ascii_digit()).map(|(start, _)| start);
        let starts: Vec<_> = starts.filter(|&start| TEXT[..start].ends_with([' ', '<', '['])).collect();
        let (before, after) = TEXT.split_at(*place.get(&starts));
        let source = format!("{before}{}{number}{}", if is_negative { "-" } else { "" }, &after[1..]);
        check(&source, [3, 7]);
        check(&source, [2, size]);
    }

    #[test]
    fn damaged_text(cut: Index, removed in 0..12usize, from: Index, inserted in 0..12usize) {
        let (cut, from) = (cut.index(TEXT.len() - removed), from.index(TEXT.len() - inserted));
        check(&[&TEXT[..cut], &TEXT[from..from + inserted], &TEXT[cut + removed..]].concat(), [3, 7]);
    }
}
