//! A client's settings. One table makes each both a client option and an environment variable.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::{CachePolicy, CallerDevice, LogCallback, LogLevel, ProcessLink};
use crate::error::{Result, error};
use crate::ir::Element;
use crate::os;
use crate::target::{Family, Profile};

#[derive(Clone)]
pub struct Settings {
    pub devices: DeviceChoice,
    /// `None` is the family that suits the device.
    pub schedule: Option<Family>,
    /// The device whose decisions to make, in place of this one's.
    pub profile: Option<Profile>,
    pub matrix_units: bool,
    pub f32_products: Element,
    pub f64_as_f32: bool,
    pub tune: bool,
    pub sizes: SizeChoice,
    pub staging: bool,
    pub memory_limit: Option<u64>,
    pub cache: bool,
    pub cache_dir: Option<PathBuf>,
    pub cache_limit: u64,
    pub cache_policy: CachePolicy,
    pub dump_dir: Option<PathBuf>,
    pub trace: Option<PathBuf>,
    pub guards: bool,
    /// Whether a client that has lost its last handle cancels the runs that only its events could tell of.
    pub cancel_on_close: bool,
    /// How long a collective waits for another process.
    pub process_timeout: Duration,
    /// `None` until it is set; then the most detailed level that is wanted, if any is.
    pub log: Option<Option<LogLevel>>,
    pub log_callback: Option<LogCallback>,
    /// Stands in for the system's Vulkan loader. Tests watch and fail calls through it.
    pub loader: Option<ash::Entry>,
    /// The client's one device, in place of those that `devices` chooses.
    pub vulkan: Option<CallerDevice>,
    /// For programs that span processes.
    pub processes: Option<ProcessLink>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The GPUs, or the CPU drivers when there is none.
    Auto,
    All,
    Gpu,
    Cpu,
    /// Positions in the loader's list. One that is repeated gives as many separate devices.
    Indices(Vec<usize>),
    /// A device's UUID, or part of its or its driver's name, in lower case.
    Name(String),
}

impl fmt::Display for DeviceChoice {
    /// As the setting spells it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::All => f.write_str("all"),
            Self::Gpu => f.write_str("gpu"),
            Self::Cpu => f.write_str("cpu"),
            Self::Indices(indices) => {
                f.write_str(&indices.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
            }
            Self::Name(part) => f.write_str(part),
        }
    }
}

/// Which programs get kernels that take their sizes at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SizeChoice {
    /// Those that are met at several sizes, or were exported for that.
    Auto,
    Fixed,
    Varying,
}

struct Setting {
    name: &'static str,
    takes: fn() -> String,
    set: fn(&mut Settings, &str) -> Option<()>,
}

macro_rules! table {
    ($($field:ident: $takes:expr, $parse:expr;)+) => {
        &[$(Setting {
            name: stringify!($field),
            takes: || $takes.into(),
            set: |settings, text| ($parse)(text).map(|value| settings.$field = value),
        }),+]
    };
}

const SWITCH: &str = "true or false";
const SIZE: &str = "a number of bytes, with K, M, G or T after it if wanted";

const TABLE: &[Setting] = table! {
    devices: "auto, all, gpu, cpu, indices such as 0,2, a UUID, or part of a name", devices;
    schedule: "auto, gpu or cpu", schedule;
    profile: profile_names(), profile;
    matrix_units: SWITCH, switch;
    f32_products: "f32, bf16 or f16", product_type;
    f64_as_f32: SWITCH, switch;
    tune: SWITCH, switch;
    sizes: "auto, fixed or varying", size_choice;
    staging: SWITCH, switch;
    memory_limit: SIZE, |text| size(text).map(Some);
    cache: SWITCH, switch;
    cache_dir: "a directory", path;
    cache_limit: SIZE, size;
    cache_policy: "auto, trust_driver or never", policy;
    dump_dir: "a directory", path;
    trace: "a file", path;
    guards: SWITCH, switch;
    cancel_on_close: SWITCH, switch;
    process_timeout: "a number of seconds above zero", seconds;
    log: "off, warning, info or debug", |text| level(text).map(Some);
};

impl Default for Settings {
    fn default() -> Self {
        Self {
            devices: DeviceChoice::Auto,
            schedule: None,
            profile: None,
            matrix_units: true,
            f32_products: Element::F32,
            f64_as_f32: false,
            tune: false,
            sizes: SizeChoice::Auto,
            staging: false,
            memory_limit: None,
            cache: true,
            cache_dir: None,
            cache_limit: 1 << 30,
            cache_policy: CachePolicy::Auto,
            dump_dir: None,
            trace: None,
            guards: false,
            cancel_on_close: false,
            process_timeout: Duration::from_secs(600),
            log: None,
            log_callback: None,
            loader: None,
            vulkan: None,
            processes: None,
        }
    }
}

impl Settings {
    /// The defaults, changed by any `VKPJRT_*` variables that are set and not empty.
    pub fn from_environment() -> Result<Self> {
        let mut settings = Self::default();
        for name in Self::names() {
            let variable = Self::variable(name);
            if let Some(value) = std::env::var_os(&variable).filter(|value| !value.is_empty()) {
                let value =
                    value.to_str().ok_or_else(|| error!(InvalidArgument, "{variable} is not UTF-8"))?;
                settings.set(name, value).map_err(|cause| cause.context(variable))?;
            }
        }
        Ok(settings)
    }

    /// The `VKPJRT_*` variables that mean nothing. They are no error, since a later release may know them.
    pub(super) fn unknown_variables() -> impl Iterator<Item = String> {
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(|name| {
            let is_pythons = matches!(&**name, "VKPJRT_LIBRARY" | "VKPJRT_PASS_AS_GPU");
            let is_known = is_pythons || Self::names().any(|known| Self::variable(known) == *name);
            name.starts_with("VKPJRT_") && !name.starts_with("VKPJRT_TEST_") && !is_known
        })
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = TABLE.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let names = Self::names().collect::<Vec<_>>().join(", ");
            error!(InvalidArgument, "there is no setting named {name:?}; the settings are {names}")
        })?;
        (setting.set)(self, value).ok_or_else(|| {
            error!(InvalidArgument, "the setting {name} takes {}, not {value:?}", (setting.takes)())
        })
    }

    /// `cache_dir`, or our folder in the user's cache directory.
    pub fn cache_root(&self) -> Result<PathBuf> {
        let default = || os::cache_directory().map(|directory| directory.join("vkpjrt"));
        let root = self.cache_dir.clone().map_or_else(default, Ok);
        root.map_err(|reason| error!(NotFound, "{reason}; set cache_dir"))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        TABLE.iter().map(|setting| setting.name)
    }

    /// `VKPJRT_CACHE_DIR` for `cache_dir`.
    pub fn variable(name: &str) -> String {
        format!("VKPJRT_{}", name.to_uppercase())
    }
}

fn one_of<T, const N: usize>(text: &str, choices: [(&str, T); N]) -> Option<T> {
    choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, value)| value)
}

fn switch(text: &str) -> Option<bool> {
    one_of(text, [("true", true), ("on", true), ("1", true), ("false", false), ("off", false), ("0", false)])
}

fn schedule(text: &str) -> Option<Option<Family>> {
    one_of(text, [("auto", None), ("gpu", Some(Family::Gpu)), ("cpu", Some(Family::Cpu))])
}

fn size_choice(text: &str) -> Option<SizeChoice> {
    use SizeChoice::*;
    one_of(text, [("auto", Auto), ("fixed", Fixed), ("varying", Varying)])
}

fn profile(text: &str) -> Option<Option<Profile>> {
    one_of(text, [("none", None)]).or_else(|| Profile::named(text).map(Some))
}

fn profile_names() -> String {
    let names: Vec<_> = Profile::all().iter().map(|profile| profile.name).collect();
    format!("none, or one of {}", names.join(", "))
}

fn product_type(text: &str) -> Option<Element> {
    one_of(text, [("f32", Element::F32), ("bf16", Element::BF16), ("f16", Element::F16)])
}

fn policy(text: &str) -> Option<CachePolicy> {
    use CachePolicy::*;
    one_of(text, [("auto", Auto), ("trust_driver", TrustDriver), ("never", Never)])
}

fn level(text: &str) -> Option<Option<LogLevel>> {
    use LogLevel::*;
    one_of(text, [("off", None), ("warning", Some(Warning)), ("info", Some(Info)), ("debug", Some(Debug))])
}

fn devices(text: &str) -> Option<DeviceChoice> {
    use DeviceChoice::*;
    // A UUID may happen to have no letters.
    let index = |text: &str| text.trim().parse().ok().filter(|_| text.len() < 32);
    let indices = text.split(',').map(index).collect::<Option<_>>();
    one_of(text, [("auto", Auto), ("all", All), ("gpu", Gpu), ("cpu", Cpu)])
        .or(indices.map(Indices))
        .or_else(|| (!text.is_empty()).then(|| Name(text.to_lowercase())))
}

fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = one_of(unit, [("", 0), ("K", 10), ("M", 20), ("G", 30), ("T", 40)])?;
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero())
}

fn path(text: &str) -> Option<Option<PathBuf>> {
    (!text.is_empty()).then(|| Some(text.into()))
}
