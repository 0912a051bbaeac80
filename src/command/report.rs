//! What the user sees: progress while work goes on, then the report or the error.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use vkpjrt::error::{Code, Result};
use vkpjrt::ir::Port;
use vkpjrt::runtime::ProgressCallback;
use vkpjrt::stablehlo::Interface;

pub fn print(outcome: &Result<Value>, as_json: bool) -> io::Result<()> {
    match outcome {
        Ok(report) if as_json => writeln!(io::stdout(), "{report:#}"),
        Ok(report) => write_text(&mut io::stdout(), report, 0),
        Err(error) if as_json => {
            let report = json!({"error": {"code": code_name(error.code), "message": error.message}});
            writeln!(io::stdout(), "{report:#}")
        }
        Err(error) => writeln!(io::stderr(), "error: {error}"),
    }
}

/// A spinner with the time so far, until it is dropped. It shows only on a terminal.
pub fn progress(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix} {msg} ({elapsed})");
    let bar = ProgressBar::new_spinner().with_prefix(doing).with_finish(ProgressFinish::AndClear);
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// The spinner lasts as long as the callback.
pub fn show_progress(doing: &'static str) -> Option<ProgressCallback> {
    let spinner = progress(doing);
    Some(Arc::new(move |fraction| {
        spinner.set_message(format!("{:.0}%", 100.0 * fraction));
        true
    }))
}

/// The types, the names, and both as one line: `main(x: tensor<?xf32>) -> (tensor<f32>)`.
pub fn add_signature(report: &mut Value, interface: &Interface) {
    let Interface { entry, signature, parameter_names, result_names, .. } = interface;
    let types = |ports: &[Port]| ports.iter().map(|port| port.ty.to_string()).collect::<Vec<_>>();
    let (parameters, results) = (types(&signature.parameters), types(&signature.results));
    let listed = |types: &[String], names: &[Option<String>]| {
        let named = |(ty, name): (&String, &Option<String>)| {
            name.as_ref().map_or(ty.clone(), |name| format!("{name}: {ty}"))
        };
        types.iter().zip(names).map(named).collect::<Vec<_>>().join(", ")
    };
    report["signature"] =
        format!("{entry}({}) -> ({})", listed(&parameters, parameter_names), listed(&results, result_names))
            .into();
    (report["parameters"], report["parameter_names"]) = (parameters.into(), json!(parameter_names));
    (report["results"], report["result_names"]) = (results.into(), json!(result_names));
}

/// The report of a blob's only function, or else each function's under its name.
pub fn with_entries(mut entries: Vec<(String, Value)>) -> Value {
    if entries.len() == 1 { entries.remove(0).1 } else { json!({"entries": Value::from_iter(entries)}) }
}

/// Says it at once on standard error, and keeps it for the JSON.
pub fn warn(report: &mut Value, warning: String) {
    _ = writeln!(io::stderr(), "warning: {warning}");
    let earlier = report["warnings"].as_array().into_iter().flatten().cloned();
    report["warnings"] = earlier.chain([warning.into()]).collect();
}

/// To the microsecond.
pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

/// As the header and JAX spell it: `INVALID_ARGUMENT`.
fn code_name(code: Code) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

fn write_text(out: &mut impl Write, value: &Value, indent: usize) -> io::Result<()> {
    match value {
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| !is_json_only(name, value)).try_for_each(|(name, field)| {
                write!(out, "{:indent$}{}:", "", name.replace('_', " "))?;
                match one_line(field) {
                    Some(line) => writeln!(out, " {line}"),
                    None => writeln!(out).and_then(|()| write_text(out, field, indent + 2)),
                }
            })
        }
        Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
            out.write_all(if index > 0 { b"\n" } else { b"" })?;
            write_text(out, item, indent)
        }),
        _ => writeln!(out, "{:indent$}{value}", ""),
    }
}

/// A signature says the same in one line, and warnings have gone to standard error.
fn is_json_only(key: &str, object: &Value) -> bool {
    let is_in_signature = matches!(key, "parameters" | "parameter_names" | "results" | "result_names");
    (is_in_signature && object.get("signature").is_some()) || key == "warnings"
}

fn one_line(value: &Value) -> Option<String> {
    Some(match value {
        Value::Object(_) => return None,
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(one_line).collect::<Option<Vec<_>>>()?.join(", "),
        Value::Null => "unknown".into(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
    })
}
