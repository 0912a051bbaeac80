//! The two StableHLO readers and the printer. Programs are equal when their digests are.

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vkpjrt::error::Result;
use vkpjrt::ir::{Donation, Element, Literal, MemoryKind, Program, TensorType};
use vkpjrt::stablehlo::{self, Module};

pub const TEXT: &str = include_str!("programs/operations.mlir");
pub const BYTECODES: [&[u8]; 3] = [
    include_bytes!("programs/operations.oldest.bc"),
    include_bytes!("programs/operations.newest.bc"),
    include_bytes!("programs/operations.unversioned.bc"),
];

pub fn read(source: impl AsRef<[u8]>) -> Result<Module> {
    stablehlo::read(Bytes::copy_from_slice(source.as_ref()), &|_| None)
}

pub fn lower(source: impl AsRef<[u8]>) -> Result<Program> {
    stablehlo::lower(&read(source)?)
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[track_caller]
fn assert_same(left: impl AsRef<[u8]>, right: impl AsRef<[u8]>) {
    let (left, right) = (lower(left).unwrap(), lower(right).unwrap());
    assert!(left.digest() == right.digest(), "{left}\ndiffers from\n{right}");
}

fn printed(source: impl AsRef<[u8]>) -> String {
    read(source).unwrap().print(&mut |_| None).unwrap()
}

fn constant(value: &str, ty: &str) -> String {
    format!("func.func @main() -> {ty} {{\n %0 = stablehlo.constant {value} : {ty}\n return %0 : {ty}\n}}\n")
}

#[test]
fn text_and_every_bytecode_version_give_one_program() {
    for bytecode in BYTECODES {
        assert_same(bytecode, TEXT);
    }
    let changed = TEXT.replace("reverse = [false, true]", "reverse = [true, true]");
    assert_ne!(lower(changed).unwrap().digest(), lower(TEXT).unwrap().digest());
}

#[test]
fn printing_keeps_the_program() {
    for source in [TEXT.as_bytes(), BYTECODES[0], BYTECODES[1], BYTECODES[2]] {
        assert_same(printed(source), source);
        assert_eq!(printed(printed(source)), printed(source));
    }
}

#[test]
fn the_signature_has_memory_kinds_and_donations() {
    let program = lower(BYTECODES[1]).unwrap();
    let parameters = &program.signature.parameters;
    assert_eq!(program.name, "operations");
    assert_eq!([parameters[0].memory, parameters[1].memory], [MemoryKind::Device, MemoryKind::PinnedHost]);
    assert_eq!(parameters[2].ty.element, Element::Token);
    assert_eq!(program.signature.donations, [Donation { parameter: 0, result: 0 }]);
}

#[test]
fn a_donor_takes_a_free_result_of_its_size() {
    let program = lower(
        "func.func @main(%a: tensor<4xf32> {jax.buffer_donor = true}, %b: tensor<4xf32> {tf.aliasing_output = 1},
                         %c: tensor<9xf32> {jax.buffer_donor = true}, %d: tensor<2xf32>)
             -> (tensor<2xf32>, tensor<4xf32>, tensor<2x2xf32>) {
           %0 = stablehlo.reshape %a : (tensor<4xf32>) -> tensor<2x2xf32>
           return %d, %b, %0 : tensor<2xf32>, tensor<4xf32>, tensor<2x2xf32>
         }",
    );
    let expected = [Donation { parameter: 1, result: 1 }, Donation { parameter: 0, result: 2 }];
    assert_eq!(program.unwrap().signature.donations, expected);
}

#[test]
fn bytecode_constants_are_not_copied() {
    let source = Bytes::from_static(BYTECODES[1]);
    let program = stablehlo::lower(&stablehlo::read(source.clone(), &|_| None).unwrap()).unwrap();
    let kernel = program.literals().into_iter().find(|literal| literal.bytes().len() == 16).unwrap();
    assert!(source.as_ptr_range().contains(&kernel.bytes().as_ptr()));
}

#[test]
fn locations_name_the_innermost_line_of_the_users_code() {
    for source in [TEXT.as_bytes(), BYTECODES[1]] {
        let program = lower(source).unwrap();
        let (_, sort) = program.graph.nodes().find(|(_, node)| node.op.name() == "sort").unwrap();
        assert_eq!(sort.location.as_deref(), Some("model.py:12"));
    }
}

#[test]
fn external_constants_are_named_and_supplied_again() {
    let mut taken = Vec::new();
    let text = read(TEXT)
        .unwrap()
        .print(&mut |literal| {
            (literal.bytes().len() >= 6).then(|| {
                taken.push(literal.clone());
                format!("{} weights", taken.len() - 1)
            })
        })
        .unwrap();
    assert!(read(&text).unwrap_err().message.contains("the resource `0 weights` has no data"));
    let supply = |name: &str| taken.get(name.strip_suffix(" weights")?.parse::<usize>().ok()?).cloned();
    let module = stablehlo::read(text.into(), &supply).unwrap();
    assert_eq!(stablehlo::lower(&module).unwrap().digest(), lower(TEXT).unwrap().digest());
}

#[test]
fn line_endings_marks_and_comments_change_nothing() {
    assert_same(format!("\u{feff}{}", TEXT.replace('\n', "\r\n")), TEXT);
    assert_same(TEXT.replace('\n', "\r"), TEXT);
    assert_same(format!("{TEXT}\0"), TEXT);
    assert_same(TEXT.replace('\n', " // a \"naïve { comment\n\t"), TEXT);
}

#[test]
fn constants_have_many_spellings() {
    let ty = "tensor<2x2xf32>";
    let nested = constant("dense<[[1.0, -2], [0x7F800000, 2.5e-1]]>", ty);
    let bytes = "0000803F000000C00000807F0000803e";
    assert_same(constant(&format!("dense<\"0x{bytes}\">"), ty), &nested);
    let resources = format!("{{-# dialect_resources: {{ builtin: {{ w: \"0x04000000{bytes}\" }} }} #-}}");
    assert_same(constant("dense_resource<w>", ty) + &resources, &nested);
    assert_same(constant("dense<3.0>", ty), constant("dense<[[3.0, 3.0], [3.0, 3.0]]>", ty));
    assert_same(constant("dense<[255, -1]>", "tensor<2xi8>"), constant("dense<-1>", "tensor<2xi8>"));
    assert_same(constant("dense<>", "tensor<0x1xf32>"), constant("dense<[]>", "tensor<0x1xf32>"));
    assert_same(constant("dense<true>", "tensor<2xi1>"), constant("dense<[true, true]>", "tensor<2xi1>"));
    for packed_or_not in ["05", "010001"] {
        let bools = constant(&format!("dense<\"0x{packed_or_not}\">"), "tensor<3xi1>");
        assert_same(bools, constant("dense<[true, false, 1]>", "tensor<3xi1>"));
    }
}

#[test]
fn shardings_aliases_and_casts_change_nothing() {
    let plain = "func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = stablehlo.negate %x : tensor<4xf32>
      return %0 : tensor<4xf32>
    }";
    let decorated = r#"
      !vector = tensor<4xf32>
      #sharding = #sdy.sharding<@mesh, [{"x", ?}p1]>
      module {
        sdy.mesh @mesh = <["x"=1]> loc(unknown)
        func.func @main(%x: !vector {sdy.sharding = #sharding} loc("x")) -> (!vector {jax.result_info = "}"}) {
          %0 = sdy.sharding_constraint %x <@mesh, [{"x"}]> : !vector loc(#later)
          sdy.sharding_group %0 group_id=0 : !vector
          %1 = sdy.manual_computation(%0) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{}]>]
              manual_axes={"x"} (%shard: !vector) {
            %2 = "mhlo.negate"(%shard) : (!vector) -> !vector
            sdy.return %2 : !vector
          } : (!vector) -> !vector
          %3 = builtin.unrealized_conversion_cast %1 : !vector to !vector
          func.return %3 : !vector
        }
      }
      #later = loc(fused["a.py":1:2, #later])"#;
    assert_same(decorated, plain);
    assert_same(printed(decorated), plain);
}

#[test]
fn a_wrong_function_that_is_never_called_can_still_be_saved() {
    let main = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }";
    for name in ["sdy.mesh", "sdy.sharding_group", "sdy.sharding_constraint", "sdy.reshard", "other.op"] {
        let unused = format!(
            r#"func.func private @unused() -> tensor<f32> {{
              %0 = "{name}"() : () -> tensor<f32>
              return %0 : tensor<f32>
            }}"#
        );
        assert_same(printed(format!("{main}\n{unused}")), main);
    }
}

/// A type, and bytes for a constant of it.
fn constants() -> impl Strategy<Value = (TensorType, Vec<u8>)> {
    let elements: Vec<_> = Element::all().filter(|element| *element != Element::Token).collect();
    (prop::sample::select(elements), prop::collection::vec(0usize..5, 0..4)).prop_flat_map(
        |(element, dims)| {
            let ty = TensorType { element, dims };
            let highest = if element == Element::Bool { 1 } else { u8::MAX };
            let bytes = prop::collection::vec(0..=highest, ty.bytes() as usize);
            (Just(ty), bytes)
        },
    )
}

#[test]
fn a_name_that_looks_like_resources_is_printed_and_parsed_back() {
    let text = format!("module @\"{{-#\" {{ {} }}", constant("dense<[1, 2]>", "tensor<2xi8>"));
    let printed = read(text).unwrap().print(&mut |_| Some("c".into())).unwrap();
    let again = stablehlo::read(printed.into(), &|_| Some(Literal::new(vec![1, 2]))).unwrap();
    assert_eq!(stablehlo::lower(&again).unwrap().name, "{-#");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_constant_and_name_is_printed_and_parsed_back((ty, bytes) in constants(), name in ".{0,12}") {
        let escaped: String = name.bytes().map(|byte| format!("\\{byte:02x}")).collect();
        let text = format!("module @\"{escaped}\" {{ {} }}", constant("dense_resource<c>", &ty.to_string()));
        let module = stablehlo::read(text.into(), &|_| Some(Literal::new(bytes.clone()))).unwrap();
        let (original, again) = (stablehlo::lower(&module).unwrap(), lower(module.print(&mut |_| None).unwrap()).unwrap());
        prop_assert_eq!(original.digest(), again.digest());
        prop_assert_eq!(again.name, name);
    }
}
