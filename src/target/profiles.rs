//! Stored descriptions of real devices, with which any machine can make another's decisions.
//!
//! Each is a file in `profiles/`. docs/devices.md says how to add one.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{Architecture, Capabilities, Costs, Quirks, Target};

/// A [`Target`] without its rates, which stay in [`Costs::of`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// That of its file.
    #[serde(skip)]
    pub name: &'static str,
    /// The device and the driver, and how the facts were found.
    pub source: String,
    pub architecture: Architecture,
    pub compute_units: u32,
    pub capabilities: Capabilities,
    pub quirks: Quirks,
}

macro_rules! files {
    ($($name:literal)+) => { &[$(($name, include_str!(concat!("profiles/", $name, ".json")))),+] };
}

const FILES: &[(&str, &str)] = files! {
    "polaris10" "navi21" "navi31" "gfx1201" "gfx1201-matrix2"
    "ampere-nvk" "rtx4090" "h100"
    "tgl" "dg2" "bmg"
    "m1-honeykrisp" "m1-moltenvk"
    "adreno740" "mali-g610"
    "lavapipe" "lavapipe22" "swiftshader"
};

impl Profile {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Profile>> = LazyLock::new(|| {
            let parse = |&(name, text): &(&'static str, &str)| match serde_json::from_str(text) {
                Ok(profile) => Profile { name, ..profile },
                Err(cause) => panic!("the profile {name} is malformed: {cause}"),
            };
            FILES.iter().map(parse).collect()
        });
        &ALL
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().iter().find(|profile| profile.name.eq_ignore_ascii_case(name)).cloned()
    }

    /// A nameless profile of a target.
    pub fn of(target: &Target, source: String) -> Self {
        Self {
            name: "",
            source,
            architecture: target.costs.architecture,
            compute_units: target.costs.compute_units,
            capabilities: target.capabilities.clone(),
            quirks: target.quirks.clone(),
        }
    }

    pub fn target(&self) -> Target {
        let costs = Costs::of(self.architecture, self.compute_units);
        Target::new(self.capabilities.clone(), self.quirks.clone(), costs)
    }

    /// A target that is legal on `device`, and makes this profile's decisions as far as that allows.
    pub fn target_on(&self, device: &Target) -> Target {
        let Target { capabilities, quirks, costs, .. } = self.target();
        Target::new(
            shared_capabilities(&capabilities, &device.capabilities),
            either(&quirks, &device.quirks),
            costs,
        )
    }
}

fn shared_capabilities(profile: &Capabilities, device: &Capabilities) -> Capabilities {
    let mut subgroup_sizes = profile.subgroup_sizes.clone();
    subgroup_sizes.retain(|size| device.subgroup_sizes.contains(size));
    if subgroup_sizes.is_empty() && !profile.subgroup_sizes.is_empty() {
        subgroup_sizes.clone_from(&device.subgroup_sizes);
    }
    // The two may count subgroups of different sizes, so their limits are compared in threads.
    let threads = profile.max_workgroup_subgroups * profile.subgroup_size().unwrap_or(0);
    let subgroups = subgroup_sizes.iter().min().map_or(0, |size| threads / size);
    let mut matrix_units = device.matrix_units.clone();
    matrix_units
        .retain(|unit| profile.matrix_units.iter().any(|it| (it.input, it.sum) == (unit.input, unit.sum)));
    // A program in f64 still runs, as it would on the device alone, if the profile would refuse it.
    let wide = if profile.float64 { profile } else { device };
    Capabilities {
        subgroup_sizes,
        max_workgroup_subgroups: subgroups.min(device.max_workgroup_subgroups),
        max_workgroup_size: profile.max_workgroup_size.min(device.max_workgroup_size),
        max_workgroup_count: profile.max_workgroup_count.min(device.max_workgroup_count),
        shared_memory_bytes: profile.shared_memory_bytes.min(device.shared_memory_bytes),
        max_allocation_bytes: profile.max_allocation_bytes.min(device.max_allocation_bytes),
        max_buffer_bytes: profile.max_buffer_bytes.min(device.max_buffer_bytes),
        read_alignment: profile.read_alignment.max(device.read_alignment),
        max_texels: profile.max_texels.min(device.max_texels),
        int64: profile.int64 && device.int64,
        float64: device.float64,
        storage8: profile.storage8 && device.storage8,
        storage16: profile.storage16 && device.storage16,
        float32_atomic_add: profile.float32_atomic_add && device.float32_atomic_add,
        exact_division: profile.exact_division && device.exact_division,
        preserves_specials32: profile.preserves_specials32 && device.preserves_specials32,
        preserves_specials64: wide.preserves_specials64 && device.preserves_specials64,
        rounds_to_even32: profile.rounds_to_even32 && device.rounds_to_even32,
        rounds_to_even64: wide.rounds_to_even64 && device.rounds_to_even64,
        rounds_to_even16: profile.rounds_to_even16 && device.rounds_to_even16,
        ties_rounding: device.ties_rounding,
        ties_subnormals: device.ties_subnormals,
        preserves_subnormals16: profile.preserves_subnormals16 && device.preserves_subnormals16,
        float_controls2: profile.float_controls2 && device.float_controls2,
        integer_dot_product: profile.integer_dot_product && device.integer_dot_product,
        matrix_operations: profile.matrix_operations && device.matrix_operations,
        matrix_units,
    }
}

fn either(profile: &Quirks, device: &Quirks) -> Quirks {
    Quirks {
        iteration_limit: profile.iteration_limit.into_iter().chain(device.iteration_limit).min(),
        miscompiles_masks: profile.miscompiles_masks || device.miscompiles_masks,
        slow_matrix_units: profile.slow_matrix_units || device.slow_matrix_units,
        mistranslates_no_contraction: profile.mistranslates_no_contraction
            || device.mistranslates_no_contraction,
        slow_shuffles: profile.slow_shuffles || device.slow_shuffles,
        slow_to_compile_barriers: profile.slow_to_compile_barriers || device.slow_to_compile_barriers,
    }
}
