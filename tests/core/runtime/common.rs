//! Clients, small programs, and child processes for tests that need a process to themselves.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::runtime::*;

/// The environment's settings, with no disk cache, and then the changes.
pub fn settings(changes: &[(&str, &str)]) -> Settings {
    let mut settings = Settings { cache: false, ..Settings::from_environment().unwrap() };
    changes.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    settings
}

pub type Log = Arc<Mutex<Vec<(LogLevel, String)>>>;

pub fn logged(settings: Settings) -> (Settings, Log) {
    let log = Log::default();
    let sink = log.clone();
    let callback: LogCallback = Arc::new(move |level, line| sink.lock().push((level, line.to_owned())));
    (Settings { log_callback: Some(callback), ..settings }, log)
}

pub fn open_with(settings: Settings) -> (Client, Device) {
    let client = Client::new(settings).unwrap();
    let device = client.devices()[0].clone();
    (client, device)
}

pub fn open(changes: &[(&str, &str)]) -> (Client, Device) {
    open_with(settings(changes))
}

/// Runs the test with guards on, as unified memory and then through staging.
pub fn on_both_paths(test: impl Fn(&Client, &Device)) {
    for staging in ["false", "true"] {
        let (client, device) = open(&[("staging", staging), ("guards", "true")]);
        test(&client, &device);
    }
}

/// Lavapipe imports any aligned mapping; other drivers may refuse, and so does lavapipe behind Wine.
pub fn always_imports(device: &Device) -> bool {
    cfg!(unix) && device.is_unified() && device.driver().starts_with("llvmpipe")
}

pub fn words(count: usize) -> TensorType {
    TensorType::new(Element::U32, &[count])
}

pub fn bytes_of(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn try_upload(device: &Device, values: &[u32]) -> Result<Buffer> {
    Buffer::from_host(device, MemoryKind::Device, words(values.len()), HostArray::dense(&bytes_of(values)))
}

pub fn upload(device: &Device, values: &[u32]) -> Buffer {
    try_upload(device, values).unwrap()
}

pub fn try_download(buffer: &Buffer) -> Result<Vec<u32>> {
    Ok(buffer.to_vec()?.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
}

pub fn download(buffer: &Buffer) -> Vec<u32> {
    try_download(buffer).unwrap()
}

/// The first result.
pub fn call(executable: &LoadedExecutable, arguments: &[&Buffer]) -> Buffer {
    let arguments: Vec<_> = arguments.iter().copied().cloned().collect();
    executable.execute(&arguments, ExecuteOptions::default()).unwrap().results.remove(0)
}

pub fn compile(client: &Client, source: &str) -> LoadedExecutable {
    client.compile(&client.devices()[0], source.to_owned().into(), &CompileOptions::default()).unwrap()
}

#[track_caller]
pub fn expect_error<T>(outcome: Result<T>, code: Code, part: &str) {
    let Err(Error { code: found, message }) = outcome else {
        panic!("no error, where {part:?} was expected")
    };
    assert!(found == code && message.contains(part), "{found:?}: {message}");
}

/// A program that adds `amount` to four words.
pub fn adder(amount: u32) -> String {
    format!(
        "func.func @main(%x: tensor<4xui32>) -> tensor<4xui32> {{
           %c = stablehlo.constant dense<{amount}> : tensor<4xui32>
           %y = stablehlo.add %x, %c : tensor<4xui32>
           return %y : tensor<4xui32>
         }}"
    )
}

#[track_caller]
pub fn check_adder(executable: &LoadedExecutable, amount: u32) {
    let sums = download(&call(executable, &[&upload(executable.device(), &[1, 2, 3, 4])]));
    assert_eq!(sums, [1, 2, 3, 4].map(|value| value + amount));
}

/// `weight * x + constant`, with the weight bound and the constant large enough to be external.
pub struct Model {
    pub weight: Vec<u32>,
    pub constant: Vec<u32>,
}

impl Model {
    pub const COUNT: u32 = 1024;

    pub fn new() -> Self {
        let series = |step: u32| (0..Self::COUNT).map(|index| index * index * step + 1).collect();
        Self { weight: series(3), constant: series(7) }
    }

    pub fn source(&self) -> String {
        let ty = words(Self::COUNT as usize);
        format!(
            "func.func @main(%w: {ty}, %x: {ty}) -> {ty} {{
               %c = stablehlo.constant dense<{:?}> : {ty}
               %p = stablehlo.multiply %w, %x : {ty}
               %y = stablehlo.add %p, %c : {ty}
               return %y : {ty}
             }}",
            self.constant
        )
    }

    pub fn weights(&self) -> Weights {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_safetensors(file.path(), 0, &[("w", "U32", &[self.weight.len()], &bytes_of(&self.weight))]);
        Weights::open(file.path()).unwrap()
    }

    pub fn compile(&self, client: &Client) -> LoadedExecutable {
        let options = CompileOptions {
            bound: vec![(0, "w".into())],
            weights: Some(self.weights()),
            host_options: "the host's".into(),
            ..Default::default()
        };
        client.compile(&client.devices()[0], self.source().into(), &options).unwrap()
    }

    #[track_caller]
    pub fn check(&self, executable: &LoadedExecutable) {
        let x: Vec<_> = (0..Self::COUNT).map(|index| index % 5).collect();
        let expected: Vec<_> = (0..x.len()).map(|at| self.weight[at] * x[at] + self.constant[at]).collect();
        assert!(download(&call(executable, &[&upload(executable.device(), &x)])) == expected);
    }
}

/// The data starts `skew` bytes past a multiple of 16.
pub fn write_safetensors(path: &Path, skew: usize, tensors: &[(&str, &str, &[usize], &[u8])]) {
    let (mut entries, mut data) = (Vec::new(), Vec::new());
    for (name, dtype, shape, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        entries
            .push(format!(r#""{name}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":{offsets:?}}}"#));
        data.extend_from_slice(bytes);
    }
    let mut header = format!("{{{}}}", entries.join(",")).into_bytes();
    header.resize((8 + header.len()).next_multiple_of(16) + skew - 8, b' ');
    std::fs::write(path, [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()).unwrap();
}

/// The long count if `VKPJRT_TEST_LONG` is set.
pub fn scale(quick: u32, long: u32) -> u32 {
    if std::env::var_os("VKPJRT_TEST_LONG").is_some() { long } else { quick }
}

/// The ICD file of an optional driver: `MESA22`, `MESA26`, `SWIFTSHADER` or `RADV`.
pub fn driver(name: &str) -> Option<String> {
    let path = std::env::var(format!("VKPJRT_TEST_{name}")).ok().filter(|path| Path::new(path).exists());
    if path.is_none() {
        // Written past the harness, which hides what a passing test prints.
        let notice = format!("skipping part of {}: VKPJRT_TEST_{name} is not set\n", test_name());
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    path
}

/// In a child process, the role and the directory that [`child`] gave it.
pub fn role() -> Option<(String, PathBuf)> {
    Some((std::env::var("VKPJRT_TEST_ROLE").ok()?, std::env::var_os("VKPJRT_TEST_DIRECTORY")?.into()))
}

/// A process that runs the present test again, in a role.
pub fn child(role: &str, directory: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &test_name(), "--nocapture"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env("VKPJRT_TEST_ROLE", role).env("VKPJRT_TEST_DIRECTORY", directory);
    command
}

/// Returns what the child printed.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_clean = text.contains("running 1 test") && !text.contains("Validation ");
    assert!(output.status.success() && is_clean, "{command:?}: {}\n{text}", output.status);
    text
}

/// For a test that counts or changes what belongs to the whole process.
#[expect(clippy::print_stdout, reason = "passes on what the child measured")]
pub fn alone(test: impl FnOnce()) {
    match role() {
        Some(_) => test(),
        None => print!("{}", succeeds(&mut child("alone", Path::new("/")))),
    }
}

/// Runs the test alone on Mesa 26's lavapipe, which the disguises are made for.
pub fn alone_on_lavapipe(test: impl FnOnce()) {
    if role().is_some() {
        test();
    } else if let Some(lavapipe) = driver("MESA26") {
        succeeds(child("disguised", Path::new("/")).env("VK_ICD_FILENAMES", lavapipe));
    }
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}
