//! Stored profiles, and the target that the settings `profile` and `schedule` give a device.

use vkpjrt::error::Code;
use vkpjrt::ir::Element;
use vkpjrt::runtime::Settings;
use vkpjrt::target::{Architecture, Costs, Family, Profile, Target};

use super::common::*;

fn stored(name: &str) -> Target {
    Profile::named(name).unwrap().target()
}

fn on(device: &str, profile: &str) -> Target {
    Profile::named(profile).unwrap().target_on(&stored(device))
}

#[test]
fn every_file_is_a_profile_and_is_documented() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/target/profiles");
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), Profile::all().len());
    for Profile { name, .. } in Profile::all() {
        assert!(include_str!("../../../docs/devices.md").contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn a_profile_changes_nothing_on_its_own_device() {
    for Profile { name, .. } in Profile::all() {
        assert_eq!(on(name, name), stored(name), "{name}");
    }
}

#[test]
fn a_profile_gives_its_costs_and_asks_no_more_than_the_device_has() {
    let (h100, device) = (on("lavapipe", "h100"), stored("lavapipe").capabilities);
    assert_eq!((h100.family, h100.costs), (Family::Gpu, Costs::of(Architecture::Nvidia, 132)));
    assert_eq!(h100.capabilities.shared_memory_bytes, device.shared_memory_bytes);
    assert_eq!(h100.capabilities.subgroup_sizes, device.subgroup_sizes);
    assert_eq!(h100.capabilities.matrix_unit(Element::F16).map(|unit| unit.rows), Some(8));
    assert!(device.exact_division && !h100.capabilities.exact_division);

    let bare = on("swiftshader", "h100").capabilities;
    assert!(!bare.int64 && !bare.float64 && bare.matrix_units.is_empty());
}

#[test]
fn a_profile_takes_away_what_its_device_lacks_except_f64() {
    let (phone, alone) = (on("h100", "adreno740").capabilities, stored("adreno740").capabilities);
    assert!(phone.matrix_units.is_empty() && !phone.float32_atomic_add);
    assert_eq!(phone.shared_memory_bytes, 32 << 10);
    assert!(!alone.float64 && phone.float64 && phone.preserves_specials64);
    // Sixteen subgroups of 128 threads hold as many as 32 subgroups of 32.
    assert_eq!((alone.max_workgroup_subgroups, phone.max_workgroup_subgroups), (16, 32));
}

#[test]
fn a_profile_keeps_the_subgroup_sizes_that_the_device_shares() {
    let sizes = |device, profile| on(device, profile).capabilities.subgroup_sizes;
    assert_eq!(sizes("navi31", "h100"), [32]);
    assert_eq!(sizes("dg2", "bmg"), [32, 16]);
    assert_eq!(sizes("h100", "adreno740"), [32]);
}

#[test]
fn a_dump_holds_the_profile_that_was_compiled_for() {
    let folder = tempfile::tempdir().unwrap();
    let (client, device) = open(&[("dump_dir", folder.path().to_str().unwrap()), ("profile", "adreno740")]);
    check_adder(&compile(&client, &adder(3)), 3);
    let dump = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let dumped: Profile = serde_json::from_slice(&std::fs::read(dump.join("target.json")).unwrap()).unwrap();
    assert_eq!(
        (dumped.architecture, &dumped.capabilities),
        (Architecture::Adreno, &device.target().capabilities)
    );
    assert!(
        dumped.source.contains(device.name()) && dumped.source.contains("adreno740"),
        "{}",
        dumped.source
    );
}

#[test]
fn the_quirks_of_both_apply() {
    let quirks = on("lavapipe22", "dg2").quirks;
    assert!(quirks.slow_matrix_units && quirks.miscompiles_masks && !quirks.mistranslates_no_contraction);
    assert_eq!(quirks.iteration_limit, Some(65_535));
}

#[test]
fn schedule_overrides_a_profiles_family() {
    let decides = |settings: &[(&str, &str)]| {
        let target = open(settings).1.target().clone();
        (target.family, target.costs)
    };
    let h100 = stored("h100").costs;
    assert_eq!(decides(&[("profile", "h100"), ("schedule", "auto")]), (Family::Gpu, h100.clone()));
    assert_eq!(decides(&[("profile", "h100"), ("schedule", "cpu")]), (Family::Cpu, h100));
    let small = Costs::of(Architecture::Nvidia, 8);
    assert_eq!(decides(&[("profile", "none"), ("schedule", "gpu")]), (Family::Gpu, small));
}

#[test]
fn an_unknown_profile_is_an_error_that_lists_the_names() {
    expect_error(Settings::default().set("profile", "h200"), Code::InvalidArgument, "rtx4090, h100, ");
}
