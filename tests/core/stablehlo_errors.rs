//! Programs that are wrong, unsupported, too large or damaged give an error that names the cause.

use std::fmt::Write;
use std::time::Instant;

use proptest::prelude::*;
use proptest::sample::Index;
use vkpjrt::error::Code::{self, InvalidArgument, ResourceExhausted, Unimplemented};
use vkpjrt::ir::Literal;

use crate::stablehlo_reading::{BYTECODES, TEXT, lower, read, seeded};

/// Runs on a stack like the one that the runtime compiles on.
#[track_caller]
fn check(source: impl AsRef<[u8]>, code: Code, expected: &str) {
    let source = source.as_ref().to_vec();
    let thread = std::thread::Builder::new().stack_size(64 << 20).spawn(|| lower(source).map(drop));
    let error = thread.unwrap().join().unwrap().unwrap_err();
    assert!(error.code == code && error.message.contains(expected), "{:?}: {error}", error.code);
    assert!(error.message.len() < 1000, "the message takes {} bytes", error.message.len());
}

/// A function whose line 2 is the statement.
fn around(statement: &str) -> String {
    format!("func.func @main(%x: tensor<4xf32>, %n: tensor<1xi32>) {{\n  {statement}\n  return\n}}")
}

#[test]
fn a_syntax_error_shows_its_line() {
    let error = read(around("%0 = stablehlo.add %x, %y : tensor<4xf32>")).unwrap_err();
    let expected = "line 2, column 26: `%y` is not defined
  |
2 |   %0 = stablehlo.add %x, %y : tensor<4xf32>
  |                          ^";
    assert_eq!(error.message.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"), expected);
}

#[test]
fn a_character_that_cannot_be_seen_is_named() {
    for (character, name) in [('\u{a0}', "U+00A0"), ('\u{200b}', "U+200B"), ('\u{1b}', "U+001B")] {
        check(around(&format!("%0{character}= stablehlo.abs %x : tensor<4xf32>")), InvalidArgument, name);
    }
}

#[test]
fn a_long_line_is_cut_short() {
    let ones = "1, ".repeat(100_000);
    let statement = format!("%0 = stablehlo.constant dense<[{ones}x, {ones}1]> : tensor<200002xi32>");
    check(around(&statement), InvalidArgument, "line 2, column 300034: expected a value of type i32");
}

#[test]
fn mistakes_in_text() {
    for (statement, expected) in [
        ("%0 = stablehlo.abs %x : tensor<4xfloat>", "`float` is not a type"),
        ("%x = stablehlo.abs %x : tensor<4xf32>", "`%x` is defined twice"),
        (
            "%0 = stablehlo.abs %x : (tensor<5xf32>) -> tensor<5xf32>",
            "has type tensor<4xf32>, not tensor<5xf32>",
        ),
        ("%0 = stablehlo.abs %x : tensor<5xf32>", "stablehlo.abs at line 2: result 0 has type tensor<4xf32>"),
        ("%0 = stablehlo.add %x : tensor<4xf32>", "expected 2 operands, got 1"),
        ("%0:2 = stablehlo.abs %x : tensor<4xf32>", "has 1 results, but 2 are named"),
        ("%0 = stablehlo.constant dense<[1, 2]> : tensor<3xi32>", "this list has 2 items"),
        ("%0 = stablehlo.constant dense<256> : tensor<i8>", "expected a value of type i8"),
        ("%0 = stablehlo.constant dense<\"0x0102\"> : tensor<3xi8>", "needs 3 bytes but has 2"),
        (
            "%0 = stablehlo.constant dense_resource<__elided__> : tensor<3xi8>",
            "left out when the program was printed",
        ),
        ("%0 = \"stablehlo.iota\"() : () -> tensor<3xi8>", "the attribute `iota_dimension` is missing"),
        ("call @absent() : () -> ()", "func.call at line 2: there is no function @absent"),
    ] {
        check(around(statement), InvalidArgument, expected);
    }
    check("func.func @main() {\n", InvalidArgument, "but the text ends");
    check("// nothing", InvalidArgument, "the program has no function");
    check("func.func @a() { return } func.func @b() { return }", InvalidArgument, "none is named @main");
}

#[test]
fn unsupported_features_are_named() {
    for (statement, expected) in [
        ("%0 = stablehlo.new %x : tensor<4xf32> loc(\"f\"(\"a.py\":7:1))", "stablehlo.new at a.py:7: this operation"),
        ("%0 = other.cast %x : tensor<4xf32> to tensor<4xi8>", "`other.cast` is not supported"),
        ("%0 = other.constant dense<2.0> : tensor<1xf32>", "`other.constant` is not supported"),
        ("%0 = other.less %x, %x : tensor<4xf32> %1 = stablehlo.not %0 : (tensor<4xi1>) -> tensor<4xi1>", "`other.less` is not"),
        ("%0 = arith.new %x : tensor<4xf32>", "arith.new at line 2: this operation"),
        ("%0 = mhlo.bitcast %x : (tensor<4xf32>) -> tensor<4xf32>", "mhlo.bitcast at line 2: this operation"),
        ("scf.for %i = %x to %x step %x {}", "`scf.for` is not supported"),
        ("stablehlo.custom_call @lapack_sgetrf(%x) : (tensor<4xf32>) -> ()", "`lapack_sgetrf` is not supported"),
        ("%0 = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>", "depends on the data"),
        ("%0 = stablehlo.constant dense<1> : tensor<4x!quant.any<i8:f32>>", "the type !quant.any"),
        ("%0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xf80>", "the type f80"),
        (
            "%0 = \"stablehlo.collective_permute\"(%x) {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}
                : (tensor<4xf32>) -> tensor<4xf32>",
            "mhlo.num_replicas",
        ),
        ("call @main(%x, %n) : (tensor<4xf32>, tensor<1xi32>) -> ()", "recursion"),
    ] {
        check(around(statement), Unimplemented, expected);
    }
    check(TEXT.replace("num_partitions = 1", "num_partitions = 800"), Unimplemented, "for 800 devices");
    let renamed = TEXT.replace("mhlo.num_partitions = 1", "stablehlo.num_partitions = 800");
    check(renamed, Unimplemented, "for 800 devices");
    check(b"ML\xefR\x01StableHLO_v0.9.0\0", Unimplemented, "from StableHLO_v0.9.0");
}

#[test]
fn other_kinds_of_file_are_recognised() {
    let utf_16: Vec<u8> = TEXT.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (source, expected) in [
        (&b""[..], "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"HloModule jit_f, entry_computation_layout={()->f32[]}", "HLO text"),
        (b"\x0a\x05jit_f\x12\x04main\x1a\x80\x01", "HLO module"),
        (b"\x08\x09\x12\x07pytorch\x1a\x032.5", "ONNX"),
        (include_bytes!("../golden/format-1-whole.blob"), "is a blob"),
        (&utf_16, "UTF-16"),
        (&[b"\xff\xfe", &utf_16[..]].concat(), "UTF-16"),
        (b"module {\n// caf\xe9\n}", "line 2 is not UTF-8"),
    ] {
        check(source, InvalidArgument, expected);
    }
}

/// `count` functions, each of which calls the next `calls` times.
fn call_chain(count: usize, calls: usize) -> String {
    let function = |index: usize| {
        let body =
            format!("call @f{}() : () -> ()\n", index + 1).repeat(if index < count { calls } else { 0 });
        format!(
            "func.func {} @f{index}() {{ {body} return }}\n",
            if index == 0 { "public" } else { "private" }
        )
    };
    (0..=count).map(function).collect()
}

#[test]
fn limits_are_named() {
    let nesting = "nest deeper than the limit of 200";
    check("module { ".repeat(100_000), ResourceExhausted, nesting);
    check(format!("#a = {}", "[".repeat(100_000)), ResourceExhausted, nesting);
    check(format!("!a = {}", "tuple<".repeat(100_000)), ResourceExhausted, nesting);
    let aliases = |pattern: &str| {
        let alias =
            |index: usize| format!("#a{} = {}\n", index + 1, pattern.replace('*', &format!("#a{index}")));
        format!("#a0 = 1\n{}", (0..1000).map(alias).collect::<String>())
    };
    check(aliases("[*]"), ResourceExhausted, nesting);
    check(aliases("[*, *]"), ResourceExhausted, "MiB for its size");
    let wide = |item: &str| vec![item; 4000].join(", ");
    let types = format!("!s = tensor<f32> !t = tuple<{}>", wide("!s"));
    let tuple = format!("%r = stablehlo.tuple {} : tuple<>", wide("%a"));
    check(
        format!("{types} func.func @main(%a: !t) {{ {tuple} return }}"),
        ResourceExhausted,
        "MiB for its size",
    );
    check(format!("!a = tensor<{}f32>", "1x".repeat(65)), ResourceExhausted, "limit of 64");
    check("func.func @main(%x: tensor<65536x65536xi8>) { return }", ResourceExhausted, "limit of 4294901760");
    check(call_chain(100_000, 1), ResourceExhausted, "nest deeper than the limit of 400");
    check(call_chain(60, 2), ResourceExhausted, "with its calls inlined");
    let long_name = format!("@{}", "n".repeat(1 << 20));
    check(call_chain(20, 2).replace("@f20", &long_name), ResourceExhausted, "with its calls inlined");
}

#[test]
fn an_attribute_of_a_function_is_not_a_call() {
    let function =
        |index| format!("func.func private @f{index}() attributes {{callee = @f{}}}\n", (index + 1) % 500);
    let functions: String = (0..500).map(function).collect();
    lower(format!("func.func @main() attributes {{callee = @f0}} {{ return }} {functions}")).unwrap();
}

#[test]
fn the_numbers_of_an_array_fit_its_type() {
    check("#a = array<i1: 1, 7>", InvalidArgument, "expected a value of type i1");
    check("#a = array<i8: 300>", InvalidArgument, "expected a value of type i8");
    check("#a = array<ui32: -1>", InvalidArgument, "expected a value of type ui32");
}

#[test]
fn an_unknown_attribute_is_an_error_or_changes_nothing_when_it_is_saved() {
    let product = |algorithm: &str| {
        format!(
            "func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {{
               %y = \"stablehlo.dot_general\"(%x, %x) {{algorithm = {algorithm}, dot_dimension_numbers =
                 #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}}
                 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
               return %y : tensor<4x4xf32>
             }}"
        )
    };
    let types = "lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32";
    let unknown_count = format!("#stablehlo.dot_algorithm<{types}, num_primitive_operations = #other.count>");
    check(product(&unknown_count), InvalidArgument, "num_primitive_operations");

    let source = product("#other.algorithm");
    let saved = read(&source).unwrap().print(&mut |_| None).unwrap();
    assert_eq!(lower(saved).unwrap().digest(), lower(source).unwrap().digest());
}

#[test]
fn nothing_is_given_twice() {
    check("#a = 1\n#a = 2", InvalidArgument, "`#a` is defined twice");
    let dot = "stablehlo.dot_general %x, %x, batching_dims = [] x [], batching_dims = [] x []";
    check(format!("func.func @main(%x: tensor<f32>) {{ {dot}"), InvalidArgument, "is given twice");
}

#[test]
fn programs_just_within_the_limits_fit_the_stack() {
    let branches = "\"stablehlo.case\"(%i) ({".repeat(190);
    let ends = "stablehlo.return }) : (tensor<i32>) -> ()\n".repeat(190);
    let text =
        format!("func.func @main(%i: tensor<i32>) {{ {branches} call @f0() : () -> () {ends} return }}");
    let text = text + &call_chain(200, 1).replacen("{  return }", "{ call @absent() : () -> () return }", 1);
    check(text, InvalidArgument, "there is no function @absent");
}

#[test]
fn data_with_very_many_types_is_not_written_out_for_each() {
    let shape = |index: usize| format!("{}262144x{}i8", "1x".repeat(index / 32), "1x".repeat(index % 32));
    let program = |count: usize| {
        let constant =
            |index| format!("%{index} = stablehlo.constant dense_resource<r> : tensor<{}>\n", shape(index));
        format!("func.func @main() {{ {} return }}", (0..count).map(constant).collect::<String>())
    };
    let section = format!(
        "{{-# dialect_resources: {{ builtin: {{ r: \"0x01000000{}\" }} }} #-}}",
        "12".repeat(1 << 18)
    );
    let external = Literal::new(vec![0x12; 1 << 18]);
    for ending in ["", &section] {
        let module = |count| {
            vkpjrt::stablehlo::read((program(count) + ending).into(), &|_| Some(external.clone())).unwrap()
        };
        assert_eq!(module(10).print(&mut |_| None).unwrap().matches("dense<").count(), 10);
        let error = module(1000).print(&mut |_| None).unwrap_err();
        assert!(error.code == ResourceExhausted && error.message.contains("limit of 128 MiB"), "{error}");
        assert!(module(1000).print(&mut |_| Some("r".into())).unwrap().len() < 1 << 20);
    }
}

#[test]
fn time_is_linear_in_the_number_of_operations() {
    let seconds = |count: usize| {
        let mut text = String::from("func.func @main(%0: tensor<4xf32>) -> tensor<4xf32> {\n");
        for index in 0..count {
            writeln!(text, "%{} = stablehlo.add %{index}, %0 : tensor<4xf32> loc(#l)", index + 1).unwrap();
        }
        write!(text, "return %{count} : tensor<4xf32> }} #l = loc(\"a.py\":1:1)").unwrap();
        let start = Instant::now();
        assert_eq!(lower(text).unwrap().graph.nodes().len(), count + 1);
        start.elapsed().as_secs_f64()
    };
    // A quadratic step would make the ratio 2,500; the margin over 50 is for a busy machine.
    let (small, large) = (seconds(2_000), seconds(100_000));
    assert!(large < 500.0 * small, "{small} s for 2,000 operations, but {large} s for 100,000");
}

#[test]
fn truncated_bytecode_is_an_error() {
    for length in 4..BYTECODES[1].len() {
        let error = read(&BYTECODES[1][..length]).unwrap_err();
        assert!(error.message.contains("truncated or damaged"), "{length} bytes: {error}");
    }
}

/// Nothing may panic, and a program that is accepted must survive printing.
fn check_damaged(source: &[u8]) {
    let Ok(module) = read(source) else { return };
    let text = module.print(&mut |_| None).unwrap();
    if let Ok(program) = vkpjrt::stablehlo::lower(&module) {
        assert_eq!(lower(text).unwrap().digest(), program.digest());
    }
}

const EXTREMES: [&str; 8] =
    ["0", "1", "-1", "2", "65", "2147483648", "9223372036854775807", "-9223372036854775808"];

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn damaged_bytecode(version in 0..BYTECODES.len(), edits in prop::collection::vec(any::<(Index, u8)>(), 1..3)) {
        let mut source = BYTECODES[version].to_vec();
        edits.iter().for_each(|(place, byte)| *place.get_mut(&mut source) = *byte);
        check_damaged(&source);
    }

    #[test]
    fn damaged_text(cut: Index, removed in 0..12usize, from: Index, inserted in 0..12usize, truncate in 0..8) {
        let text = TEXT.as_bytes();
        let (head, tail) = text.split_at(cut.index(text.len()));
        let middle = text.iter().skip(from.index(text.len())).take(inserted);
        let tail = tail.iter().skip(if truncate == 0 { tail.len() } else { removed });
        check_damaged(&head.iter().chain(middle).chain(tail).copied().collect::<Vec<_>>());
    }

    #[test]
    fn extreme_numbers(place: Index, number in prop::sample::select(&EXTREMES[..])) {
        let starts_number = |at: &usize| TEXT.as_bytes()[*at].is_ascii_digit() && TEXT[..*at].ends_with([' ', '[', ':']);
        let start = *place.get(&(0..TEXT.len()).filter(starts_number).collect::<Vec<_>>());
        let rest = TEXT[start..].trim_start_matches(|character: char| character.is_ascii_digit());
        check_damaged(format!("{}{number}{rest}", &TEXT[..start]).as_bytes());
    }
}
