//! The compiler's decisions for stored profiles, with no device. Each file of `tests/filetests` is a
//! program, with comments that say what a pass must make of it:
//!
//! ```text
//! // profile: h100, navi31
//! // check: %2 : tensor<512x512xf32> = matmul 1x512x512x512 of (%0, %1)
//! // check:     gemm shared-tile *
//! ```
//!
//! The checks after a `profile` line are all the lines of the dump of `select`, or of the pass that a
//! `pass` line names. A `*` stands for any text, and a check of just `...` for any lines.
//! A line such as `// f32_products: bf16` gives that setting to the profiles above it.

use std::fs;
use std::path::Path;

use vkpjrt::compiler::{Feedback, compile};
use vkpjrt::ir::{Element, Program};
use vkpjrt::stablehlo;
use vkpjrt::target::Profile;

struct Case<'a> {
    profiles: &'a str,
    pass: &'a str,
    f32_products: &'a str,
    checks: Vec<&'a str>,
}

fn cases(text: &str) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for (directive, rest) in text.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(": ")) {
        match (directive, cases.last_mut()) {
            ("profile", _) => {
                cases.push(Case { profiles: rest, pass: "select", f32_products: "f32", checks: Vec::new() })
            }
            ("pass", Some(case)) => case.pass = rest,
            ("f32_products", Some(case)) => case.f32_products = rest,
            ("check", Some(case)) => case.checks.push(rest.trim()),
            ("pass" | "check", None) => panic!("{directive} comes before any profile"),
            _ => {}
        }
    }
    cases
}

fn line_matches(check: &str, line: &str) -> bool {
    let Some((start, rest)) = check.split_once('*') else { return check == line };
    line.strip_prefix(start).is_some_and(|line| (0..=line.len()).any(|at| line_matches(rest, &line[at..])))
}

fn lines_match(checks: &[&str], lines: &[&str]) -> bool {
    match (checks, lines) {
        (["...", rest @ ..], _) => (0..=lines.len()).any(|at| lines_match(rest, &lines[at..])),
        ([check, checks @ ..], [line, lines @ ..]) => line_matches(check, line) && lines_match(checks, lines),
        _ => checks.is_empty() && lines.is_empty(),
    }
}

fn dump(program: &Program, profile: &str, pass: &str, f32_products: &str) -> String {
    let mut target =
        Profile::named(profile).unwrap_or_else(|| panic!("no profile is named {profile}")).target();
    target.f32_products = Element::all().find(|it| it.to_string() == f32_products).unwrap();
    let mut dump = None;
    compile(program, &target, &Feedback::default(), &mut |name, made| {
        if name == pass {
            dump = Some(made.to_string());
        }
        Ok(())
    })
    .unwrap();
    dump.unwrap_or_else(|| panic!("no pass is named {pass}"))
}

#[test]
fn every_file_gets_the_decisions_that_it_states() {
    let (mut failures, mut files) = (String::new(), 0);
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/filetests")).unwrap() {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let program = stablehlo::read(text.clone().into(), &|_| None).and_then(|it| stablehlo::lower(&it));
        let program = program.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        assert!(!cases(&text).is_empty(), "{} names no profile", path.display());
        for Case { profiles, pass, f32_products, checks } in cases(&text) {
            for profile in profiles.split(", ") {
                let dump = dump(&program, profile, pass, f32_products);
                if !lines_match(&checks, &dump.lines().map(str::trim).collect::<Vec<_>>()) {
                    failures += &format!("\n{}: on {profile}, {pass} gave\n{dump}", path.display());
                }
            }
        }
        files += 1;
    }
    assert!(files > 0 && failures.is_empty(), "{failures}");
}

#[test]
fn checks_must_account_for_every_line() {
    assert!(lines_match(&["gemm *, split-K *", "...", "sum*"], &["gemm 64, split-K 2", "a", "b", "sum 2"]));
    assert!(!lines_match(&["gemm *"], &["gemm 64", "sum 2"]));
    assert!(!lines_match(&["gemm *, split-K *", "..."], &["gemm 64"]));
}
