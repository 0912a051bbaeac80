//! The `vkpjrt` command. Each subcommand returns a report, which is printed as text or as JSON.

mod arrays;
mod cache;
mod check;
mod compile;
mod devices;
mod files;
mod inputs;
mod inspect;
mod npy;
mod prepare;
mod program;
mod report;
mod run;

use std::fmt::Display;
use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use serde_json::Value;
use vkpjrt::boundary::guard;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::runtime::Settings;

/// Compiles StableHLO and runs it on any Vulkan device.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 success, 1 failure, 2 bad usage, 3 no device, 4 bad input, 5 not supported."
)]
struct Arguments {
    /// Print the report, or the error, as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// A setting, which overrides its VKPJRT_* variable: for example devices=1 or log=info
    #[arg(long = "set", global = true, display_order = 100, value_name = "NAME=VALUE", value_parser = pair::<String>)]
    settings: Vec<(String, String)>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices with their features and drivers, or say why there is none
    Devices,
    /// Compile StableHLO, and weights, to a blob
    Compile(compile::Arguments),
    /// Run StableHLO or a blob, and time it
    Run(run::Arguments),
    /// Show a blob's signature and parts, and whether each is valid on this machine
    Inspect(inspect::Arguments),
    /// Test the device against known answers, measure it, and write a report
    Check(check::Arguments),
    /// Show or clear the disk cache
    #[command(subcommand)]
    Cache(cache::Action),
}

fn main() -> ExitCode {
    let arguments = match parse() {
        Ok(arguments) => arguments,
        Err(usage) if usage.use_stderr() && std::env::args_os().any(|word| word == "--json") => {
            _ = report::print(&Err(invalid(usage.to_string())), true);
            return ExitCode::from(2);
        }
        Err(usage) => usage.exit(),
    };
    let outcome = guard(|| perform(&arguments));
    let printed = report::print(&outcome, arguments.json);
    ExitCode::from(match outcome.map_err(|error| error.code) {
        Ok(report) if report["damaged"] == true => 4,
        Ok(report) if check::has_failed(&report) => 1,
        Ok(_) => u8::from(printed.is_err_and(|cause| cause.kind() != ErrorKind::BrokenPipe)),
        Err(Code::Unavailable) => 3,
        Err(Code::InvalidArgument | Code::NotFound | Code::DataLoss) => 4,
        Err(Code::Unimplemented) => 5,
        Err(_) => 1,
    })
}

fn parse() -> Result<Arguments, clap::Error> {
    let arguments = Arguments::try_parse()?;
    // clap drops the values of a global option that come before the subcommand when more come after it.
    let words = std::env::args_os().take_while(|word| word != "--");
    let given =
        words.filter(|word| word == "--set" || word.as_encoded_bytes().starts_with(b"--set=")).count();
    if given > arguments.settings.len() {
        let message = "give every --set after the subcommand, or every one before it";
        return Err(Arguments::command().error(clap::error::ErrorKind::ArgumentConflict, message));
    }
    Ok(arguments)
}

fn perform(arguments: &Arguments) -> Result<Value> {
    let mut settings = Settings::from_environment()?;
    for (name, value) in &arguments.settings {
        settings.set(name, value)?;
    }
    match &arguments.command {
        Command::Devices => devices::list(settings),
        Command::Compile(arguments) => compile::compile(settings, arguments),
        Command::Run(arguments) => run::run(settings, arguments),
        Command::Inspect(arguments) => inspect::inspect(settings, arguments),
        Command::Check(given) => check::check(settings, &arguments.settings, given),
        Command::Cache(action) => cache::perform(&settings, action),
    }
}

fn pair<K: std::str::FromStr<Err: Display>>(text: &str) -> Result<(K, String), String> {
    let (key, value) = text.split_once('=').ok_or("it has no `=`")?;
    Ok((key.parse().map_err(|cause: K::Err| cause.to_string())?, value.into()))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidArgument, message)
}
