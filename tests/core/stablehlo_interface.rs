//! What a module says about its entry functions before it is lowered: names, sizes, donations and a digest.

use vkpjrt::error::Code::{InvalidArgument, NotFound};
use vkpjrt::ir::{Donation, Element, TensorType, UNKNOWN_SIZE};
use vkpjrt::stablehlo::{self, Interface, LowerOptions};

use crate::stablehlo_reading::{BYTECODES, TEXT, lower, read};

const TWO_FUNCTIONS: &str = r#"
  #weights = loc("params['w']"("model.py":3:1))
  module @model {
    func.func @scale(%x: tensor<?x2xf32> {jax.buffer_donor = true} loc("x"), %w: tensor<f32> loc(#weights),
                     %unused: tensor<?xi8> loc("model.py":1:2))
        -> (tensor<?x2xf32> {jax.result_info = "result['y']"}) {
      %0 = call @multiply(%x, %w) : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
      return %0 : tensor<?x2xf32>
    }
    func.func private @multiply(%x: tensor<?x2xf32>, %w: tensor<f32>) -> tensor<?x2xf32> {
      %0 = chlo.broadcast_multiply %x, %w : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
      return %0 : tensor<?x2xf32>
    }
    func.func @pair(%a: tensor<i32> {tf_saved_model.index_path = ["inputs", 0]}, %b: tensor<i32>)
        -> (tensor<i32>, tensor<i32>) attributes {tf.entry_function = {inputs = "a,b", outputs = "c,d"}} {
      return %b, %a : tensor<i32>, tensor<i32>
    }
  }"#;

fn interface(source: &str, entry: &str) -> Interface {
    stablehlo::interface(&read(source).unwrap(), Some(entry)).unwrap()
}

fn names(names: &[Option<String>]) -> Vec<&str> {
    names.iter().map(|name| name.as_deref().unwrap_or("-")).collect()
}

fn arguments(rows: usize, columns: usize) -> [TensorType; 3] {
    [(Element::F32, &[rows, columns][..]), (Element::F32, &[]), (Element::Signed(8), &[7])]
        .map(|(element, dims)| TensorType::new(element, dims))
}

#[test]
fn names_sizes_and_donations_are_read_and_survive_printing() {
    let (scale, pair) = (interface(TWO_FUNCTIONS, "scale"), interface(TWO_FUNCTIONS, "pair"));
    assert_eq!(names(&scale.parameter_names), ["x", "params['w']", "-"]);
    assert_eq!(names(&scale.result_names), ["result['y']"]);
    assert_eq!(scale.signature.results[0].ty.dims, [UNKNOWN_SIZE, 2]);
    assert_eq!(scale.signature.donations, [Donation { parameter: 0, result: 0 }]);
    assert_eq!([names(&pair.parameter_names), names(&pair.result_names)], [["inputs.0", "b"], ["c", "d"]]);
    let printed = read(TWO_FUNCTIONS).unwrap().print(&mut |_| None).unwrap();
    assert_eq!([interface(&printed, "scale"), interface(&printed, "pair")], [scale, pair]);
}

#[test]
fn an_entry_is_a_public_function() {
    let module = read(TWO_FUNCTIONS).unwrap();
    assert_eq!(stablehlo::entries(&module).unwrap(), ["scale", "pair"]);
    for (entry, code) in [(None, InvalidArgument), (Some("multiply"), NotFound)] {
        let error = stablehlo::interface(&module, entry).unwrap_err();
        assert!(error.code == code && error.message.ends_with("@scale, @pair"), "{error}");
    }
}

#[test]
fn arguments_decide_the_sizes() {
    let module = read(TWO_FUNCTIONS).unwrap();
    let specialise = |arguments: Option<&[TensorType]>| {
        stablehlo::lower_with(&module, LowerOptions { entry: Some("scale"), arguments, ..Default::default() })
    };
    let fixed = TWO_FUNCTIONS.replace("?x2", "5x2").replace("?xi8", "7xi8").replace("@scale", "@main");
    assert_eq!(specialise(Some(&arguments(5, 2))).unwrap().digest(), lower(fixed).unwrap().digest());
    for (arguments, expected) in [
        (
            Some(&arguments(5, 3)[..]),
            "parameter 0 (x) is tensor<?x2xf32>, but its argument is tensor<5x3xf32>",
        ),
        (Some(&arguments(5, 2)[..2]), "expected 3 arguments, got 2"),
        (Some(&arguments(UNKNOWN_SIZE, 2)[..]), "needs its sizes"),
        (None, "needs its sizes"),
    ] {
        let error = specialise(arguments).unwrap_err();
        assert!(error.code == InvalidArgument && error.message.contains(expected), "{error}");
    }
}

#[test]
fn the_digest_counts_behaviour_and_no_names() {
    let digest = |source: &str| stablehlo::digest(&read(source).unwrap(), Some("scale")).unwrap();
    let original = digest(TWO_FUNCTIONS);
    for (old, new) in [("@multiply", "@times"), ("['w']", ""), ("['y']", ""), ("%b, %a :", "%a, %b :")] {
        assert_eq!(digest(&TWO_FUNCTIONS.replace(old, new)), original, "{old}");
    }
    for (old, new) in [
        ("_multiply", "_add"),
        ("= true", "= false"),
        ("?x2", "?x3"),
        (
            "multiply %x, %w : (tensor<?x2xf32>, tensor<f32>)",
            "multiply %x, %x : (tensor<?x2xf32>, tensor<?x2xf32>)",
        ),
    ] {
        assert_ne!(digest(&TWO_FUNCTIONS.replace(old, new)), original, "{old}");
    }
}

#[test]
fn the_digest_is_the_same_for_text_bytecode_and_printed_text() {
    let digest = |source: &[u8]| stablehlo::digest(&read(source).unwrap(), None).unwrap();
    for source in [TEXT.as_bytes(), BYTECODES[0], BYTECODES[1], BYTECODES[2]] {
        let printed = read(source).unwrap().print(&mut |_| None).unwrap();
        assert_eq!([digest(source), digest(printed.as_bytes())], [digest(TEXT.as_bytes()); 2]);
    }
    let changed = TEXT.replace("reverse = [false, true]", "reverse = [true, true]");
    assert_ne!(digest(changed.as_bytes()), digest(TEXT.as_bytes()));
}
