//! Measures bandwidth, matrix products and the cost of a dispatch.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use vkpjrt::error::Result;
use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::runtime::{Buffer, Client, Device, DeviceKind, ExecuteOptions, HostArray};

use super::case::{tensor, whole};

/// Long enough for a GPU to raise its clock.
const MEASURING: Duration = Duration::from_millis(500);
const CHAINED: usize = 200;

pub fn measure(client: &Client) -> Result<Value> {
    let device = &client.devices()[0];
    // The stream is larger than a GPU's cache, and leaves most of a small one's memory free.
    let (stream_bytes, side) = match device.kind() {
        DeviceKind::Cpu => (16 << 20, 512),
        DeviceKind::DiscreteGpu => (256 << 20, 4096),
        _ => (64 << 20, 2048),
    };
    let stream =
        tensor(Element::F32, &[stream_bytes.min(device.memory_statistics().bytes_limit as usize / 16) / 4]);
    let (bytes, gigabytes) = (content(&stream), stream.bytes() as f64 / 1e9);
    let uploaded = upload(device, &stream, &bytes)?;
    let mut downloaded = vec![0; bytes.len()];
    let negate = format!("%y = stablehlo.negate %x : {stream}");
    let uploading = fastest(|| upload(device, &stream, &bytes)?.ready().wait())?;
    let mut speeds = json!({
        "memory_gigabytes_per_second": rounded(2.0 * gigabytes / program(client, &stream, &negate, &stream, 8)?),
        "upload_gigabytes_per_second": rounded(gigabytes / uploading),
        "download_gigabytes_per_second": rounded(gigabytes / fastest(|| uploaded.read(&mut downloaded))?),
    });
    for (element, sum) in
        [(Element::F32, Element::F32), (Element::F16, Element::F32), (Element::Signed(8), Element::I32)]
    {
        let [from, to] = [element, sum].map(|element| tensor(element, &[side, side]));
        let square = format!(
            "%y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({from}, {from}) -> {to}"
        );
        let seconds = program(client, &from, &square, &to, 2)?;
        speeds[format!("gemm_{element}_gigaflops")] = rounded(2e-9 * side.pow(3) as f64 / seconds).into();
    }
    let small = tensor(Element::F32, &[256]);
    let [one, many] =
        [1, 1 + CHAINED].map(|length| program(client, &small, &chain(&small, length), &small, 1));
    let (one, many) = (one?, many?);
    speeds["run_microseconds"] = rounded(1e6 * one).into();
    speeds["dispatch_microseconds"] = rounded(1e6 * (many - one) / CHAINED as f64).into();
    Ok(speeds)
}

/// So many small kernels, each of which waits for the one before.
fn chain(ty: &TensorType, length: usize) -> String {
    let link = |at: usize| {
        let from = if at == 0 { "%x".into() } else { format!("%kept{}", at - 1) };
        format!(
            "%sum{at} = stablehlo.add {from}, %x : {ty}
             %kept{at} = stablehlo.optimization_barrier %sum{at} : {ty}\n"
        )
    };
    (0..length).map(link).collect::<String>()
        + &format!("%y = stablehlo.reshape %kept{} : ({ty}) -> {ty}", length - 1)
}

/// The seconds for one run from `%x` to `%y`, where so many are queued before the host waits.
fn program(client: &Client, from: &TensorType, body: &str, to: &TensorType, queued: usize) -> Result<f64> {
    let (device, source) = (
        &client.devices()[0],
        format!("func.func @main(%x: {from}) -> {to} {{\n{body}\nreturn %y : {to}\n}}"),
    );
    let executable = client.compile(device, source.into(), &Default::default())?;
    let arguments = [upload(device, from, &content(from))?];
    let seconds = fastest(|| {
        let runs = (0..queued).map(|_| Ok(executable.execute(&arguments, ExecuteOptions::default())?.done));
        runs.collect::<Result<Vec<_>>>()?.iter().try_for_each(|done| done.wait())
    })?;
    Ok(seconds / queued as f64)
}

/// In seconds. The first call may compile, so it does not count.
fn fastest(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    work()?;
    let (start, mut least) = (Instant::now(), Duration::MAX);
    while least == Duration::MAX || start.elapsed() < MEASURING {
        let call = Instant::now();
        work()?;
        least = least.min(call.elapsed());
    }
    Ok(least.as_secs_f64())
}

/// Varied, since a GPU draws less power on zeros and so runs faster.
fn content(ty: &TensorType) -> Vec<u8> {
    let element =
        |at| ty.element.encode(whole(0, at, 100)).to_le_bytes().into_iter().take(ty.element.bytes());
    let pattern: Vec<_> = (0..1021).flat_map(element).collect();
    let mut bytes = pattern.repeat(ty.count().div_ceil(1021));
    bytes.truncate(ty.bytes() as usize);
    bytes
}

fn upload(device: &Device, ty: &TensorType, bytes: &[u8]) -> Result<Buffer> {
    Buffer::from_host(device, MemoryKind::Device, ty.clone(), HostArray::dense(bytes))
}

/// To three digits.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
