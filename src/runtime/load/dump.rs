//! Writes what the compiler makes of one program into a directory of its own.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use crate::ir::Digest;
use crate::plan::Plan;
use crate::runtime::{Device, KernelReport, LogLevel, Settings};
use crate::stablehlo::is_bytecode;
use crate::store::{check_file_size, hex};
use crate::target::Profile;

pub struct Dump<'a> {
    directory: PathBuf,
    passes: usize,
    settings: &'a Settings,
}

impl<'a> Dump<'a> {
    /// `None` unless the setting `dump_dir` asks for it.
    pub fn new(settings: &'a Settings, program: &str, digest: &Digest) -> Option<Self> {
        let name = format!("{}-{}", file_name(program), &hex(digest)[..12]);
        Some(Self { directory: settings.dump_dir.as_ref()?.join(name), passes: 0, settings })
    }

    pub fn source(&self, source: &[u8]) {
        self.write(if is_bytecode(source) { "source.mlirbc" } else { "source.mlir" }, source);
    }

    pub fn pass(&mut self, pass: &str, program: &dyn Display) {
        self.write(&format!("{:02}-{}.txt", self.passes, file_name(pass)), program.to_string().as_bytes());
        self.passes += 1;
    }

    pub fn plan(&self, plan: &Plan, device: &Device) {
        self.profile(device);
        self.write("plan.txt", plan.to_string().as_bytes());
        for (index, kernel) in plan.kernels.iter().enumerate() {
            let bytes: Vec<_> = kernel.spirv.iter().flat_map(|word| word.to_le_bytes()).collect();
            self.write(&format!("kernel-{index}.spv"), &bytes);
            if let Ok(KernelReport { statistics, listings }) = device.kernel_report(kernel) {
                let statistics = statistics.iter().map(|(name, value)| format!("{name}: {value}\n"));
                let listings = listings.iter().map(|(name, text)| format!("\n== {name}\n{text}\n"));
                self.write(
                    &format!("kernel-{index}.txt"),
                    statistics.chain(listings).collect::<String>().as_bytes(),
                );
            }
        }
    }

    fn profile(&self, device: &Device) {
        let mut source = format!("{}, {}", device.name(), device.driver());
        if let Some(profile) = &self.settings.profile {
            source += &format!(", with the profile {}", profile.name);
        }
        let profile = Profile::of(device.target(), source);
        self.write("target.json", &serde_json::to_vec_pretty(&profile).unwrap_or_default());
    }

    fn write(&self, name: &str, content: &[u8]) {
        let path = self.directory.join(name);
        let ready = check_file_size(content.len() as u64).and_then(|()| fs::create_dir_all(&self.directory));
        if let Err(cause) = ready.and_then(|()| fs::write(&path, content)) {
            self.settings.log(LogLevel::Warning, format_args!("cannot write {}: {cause}", path.display()));
        }
    }
}

/// A program's name comes from outside, and must not lead out of the directory.
fn file_name(name: &str) -> String {
    name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}
