//! DistilGPT-2's time to its first token from source and from blobs, and the cost of a fingerprint.
//!
//!     python examples/gpt2/export.py exported
//!     cargo bench --bench startup -- exported

#![expect(clippy::print_stdout, reason = "it reports its measurements")]

use std::error::Error;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vkpjrt::ir::MemoryKind;
use vkpjrt::runtime::*;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 5;
const TINY: &str = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }";

fn main() -> Result<()> {
    let folder = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let folder = PathBuf::from(folder.ok_or("give the folder that examples/gpt2/export.py wrote")?);
    let scratch = tempfile::tempdir()?;
    let [tensors_only, full] = ["tensors-only", "full"].map(|name| scratch.path().join(name));
    let client = new_client()?;
    println!("{}, on {}; medians of {ROUNDS}", client.devices()[0], client.devices()[0].driver());

    let model = compile(&client, &folder)?;
    model.serialize(Parts { tensors: true, program_cache: false })?.write(&tensors_only)?;
    model.serialize(Parts::ALL)?.write(&full)?;
    let tiny = client.compile(&client.devices()[0], TINY.into(), &CompileOptions::default())?;
    compare_fingerprints(&tiny, &model, &folder)?;

    let token = first_token(&model)?;
    let from_blob = |path: &Path, skip_weight_check, client: &Client| {
        let options = LoadOptions { skip_weight_check, ..LoadOptions::default() };
        Ok(client.deserialize(&client.devices()[0], &Blob::open(path)?, &options)?)
    };
    println!(
        "\n{:30}{:>10}{:>10}{:>11}{:>13}  compiler",
        "milliseconds, from", "client", "load", "first run", "first token"
    );
    time_start("source", token, |client| compile(client, &folder))?;
    time_start("tensors-only blob", token, |client| from_blob(&tensors_only, false, client))?;
    time_start("full blob", token, |client| from_blob(&full, false, client))?;
    time_start("full blob, weights unchecked", token, |client| from_blob(&full, true, client))
}

/// It has no disk cache, and shares no plan or pipeline with an earlier client.
fn new_client() -> Result<Client> {
    Ok(Client::new(Settings { cache: false, ..Settings::from_environment()? })?)
}

fn compile(client: &Client, folder: &Path) -> Result<LoadedExecutable> {
    let options = CompileOptions {
        bind_by_name: true,
        weights: Some(Weights::open(&folder.join("model.safetensors"))?),
        ..CompileOptions::default()
    };
    Ok(client.compile(&client.devices()[0], fs::read(folder.join("step.mlir"))?.into(), &options)?)
}

/// What follows token zero, with an empty key-value cache.
fn first_token(model: &LoadedExecutable) -> Result<[u8; 4]> {
    let ports = model.signature().parameters.iter();
    let zeros = ports.map(|port| Ok(Buffer::zeroed(model.device(), MemoryKind::Device, port.ty.clone())?));
    let mut token = [0; 4];
    model.execute(&zeros.collect::<Result<Vec<_>>>()?, ExecuteOptions::default())?.results[0]
        .read(&mut token)?;
    Ok(token)
}

fn time_start(name: &str, token: [u8; 4], load: impl Fn(&Client) -> Result<LoadedExecutable>) -> Result<()> {
    let (mut rounds, mut compiled) = (Vec::new(), false);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let client = new_client()?;
        let created = start.elapsed();
        let model = load(&client)?;
        let loaded = start.elapsed();
        assert_eq!(first_token(&model)?, token);
        let total = start.elapsed();
        rounds.push([created, loaded - created, total - loaded, total]);
        compiled |= !model.load_report().plan.used;
    }
    let [client, load, run, total] =
        [0, 1, 2, 3].map(|part| median(rounds.iter().map(|round| round[part])).as_millis());
    let compiler = if compiled { "ran" } else { "did not run" };
    println!("{name:30}{client:>10}{load:>10}{run:>11}{total:>13}  {compiler}");
    Ok(())
}

fn compare_fingerprints(tiny: &LoadedExecutable, model: &LoadedExecutable, folder: &Path) -> Result<()> {
    const READS: u32 = 10_000_000;
    let nanoseconds = |executable: &LoadedExecutable| {
        let reads = time(|| (0..READS).for_each(|_| _ = black_box(*black_box(executable).fingerprint())));
        reads.as_secs_f64() * 1e9 / f64::from(READS)
    };
    let (tiny, model) = (nanoseconds(tiny), nanoseconds(model));
    println!("\nasking for a fingerprint: {tiny:.2} ns for a tiny program, {model:.2} ns for DistilGPT-2");
    for name in ["step.mlir", "model.safetensors"] {
        let bytes = fs::read(folder.join(name))?;
        let hashing = time(|| _ = black_box(blake3::hash(&bytes)));
        let ratio = hashing.as_secs_f64() * 1e9 / model;
        println!("hashing {name} ({} bytes): {hashing:.1?}, or {ratio:.0} times as long", bytes.len());
    }
    Ok(())
}

fn time(work: impl Fn()) -> Duration {
    median((0..ROUNDS).map(|_| {
        let start = Instant::now();
        work();
        start.elapsed()
    }))
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2]
}
