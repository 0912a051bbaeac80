//! Several drivers: blobs that travel between them, and whose cached bytes each may see.

use std::fs;
use std::path::Path;

use vkpjrt::error::Code;
use vkpjrt::ir::MemoryKind;
use vkpjrt::runtime::*;

use super::common::*;
use super::spy::{self, SPY};

/// What a child does: `save NAME`, or `load NAME` and write a report.
fn act(role: &str, directory: &Path) {
    let (verb, name) = role.split_once(' ').unwrap();
    let loader = spy::loader("vkCreatePipelineCache");
    let (model, (client, device)) = (Model::new(), open_with(Settings { loader, ..settings(&[]) }));
    let wants_layer = std::env::var_os("VK_INSTANCE_LAYERS").is_some_and(|layers| !layers.is_empty());
    assert_eq!(fs::read_to_string("/proc/self/maps").unwrap().contains("khronos_validation"), wants_layer);
    if verb == "save" {
        return model.compile(&client).serialize(Parts::ALL).unwrap().write(&directory.join(name)).unwrap();
    }
    let loaded = client
        .deserialize(&device, &Blob::open(&directory.join(name)).unwrap(), &Default::default())
        .unwrap();
    let report = loaded.load_report();
    assert!(report.tensors.used);
    assert_eq!(report.driver_cache.used, SPY.lock().cache_bytes > 0, "{report}");
    if device.name().starts_with("Null hardware") {
        expect_error(
            loaded.execute(&[], Default::default()),
            Code::Unimplemented,
            "can compile, but not run",
        );
    } else {
        model.check(&loaded);
    }
    fs::write(directory.join("report"), report.to_string()).unwrap();
}

/// Runs a child on the drivers, and returns the latest report.
fn on(drivers: &str, role: &str, directory: &Path, variables: &[(&str, &str)]) -> String {
    succeeds(child(role, directory).env("VK_ICD_FILENAMES", drivers).envs(variables.iter().copied()));
    fs::read_to_string(directory.join("report")).unwrap_or_default()
}

#[test]
fn a_blob_runs_on_other_drivers_and_hands_them_no_foreign_bytes() {
    if let Some((role, directory)) = role() {
        return act(&role, &directory);
    }
    let directory = tempfile::tempdir().unwrap();
    let drivers: Vec<_> = ["MESA22", "MESA26", "SWIFTSHADER"].into_iter().filter_map(driver).collect();
    for writer in &drivers {
        on(writer, "save blob", directory.path(), &[]);
        for (reader, policy) in drivers.iter().flat_map(|reader| [(reader, "auto"), (reader, "trust_driver")])
        {
            let report = on(reader, "load blob", directory.path(), &[("VKPJRT_CACHE_POLICY", policy)]);
            assert_eq!(
                report.contains("driver cache used"),
                reader == writer,
                "{writer} to {reader}: {report}"
            );
        }
    }
}

/// A copy of the driver in which one byte differs; returns its ICD file.
fn altered(icd: &str, directory: &Path, alter: fn(&mut Vec<u8>)) -> String {
    let mut manifest: serde_json::Value = serde_json::from_slice(&fs::read(icd).unwrap()).unwrap();
    let library = Path::new(icd).with_file_name(manifest["ICD"]["library_path"].as_str().unwrap());
    let mut bytes = fs::read(&library).unwrap();
    alter(&mut bytes);
    let (copy, copy_icd) = (directory.join("altered.so"), directory.join("altered.json"));
    fs::write(&copy, bytes).unwrap();
    manifest["ICD"]["library_path"] = copy.to_str().into();
    fs::write(&copy_icd, manifest.to_string()).unwrap();
    copy_icd.to_str().unwrap().to_owned()
}

/// A relocatable build finds its own libraries three levels above its ICD file.
fn libraries_of(icd: &str) -> String {
    let own = Path::new(icd).with_file_name("../../../lib");
    let both = format!("{}:{}", own.display(), std::env::var("LD_LIBRARY_PATH").unwrap_or_default());
    both.trim_end_matches(':').to_owned()
}

#[test]
fn another_build_of_a_driver_is_told_apart() {
    if let Some((role, directory)) = role() {
        return act(&role, &directory);
    }
    let change_build_id: fn(&mut Vec<u8>) = |bytes| {
        let note = bytes.windows(8).position(|window| window == b"\x03\0\0\0GNU\0").unwrap();
        bytes[note + 8] ^= 1;
    };
    // Mesa 26 has no build id, so its file's hash stands in.
    for (name, alter) in [("MESA22", change_build_id), ("MESA26", |bytes| bytes.push(0))] {
        let (Some(icd), directory) = (driver(name), tempfile::tempdir().unwrap()) else { continue };
        let other = altered(&icd, directory.path(), alter);
        let libraries = libraries_of(&icd);
        let load = |policy| {
            let variables = [("VKPJRT_CACHE_POLICY", policy), ("LD_LIBRARY_PATH", libraries.as_str())];
            on(&other, "load blob", directory.path(), &variables)
        };
        on(&icd, "save blob", directory.path(), &[]);
        let report = load("auto");
        assert!(report.contains("saved plan used") && report.contains("not used: another build"), "{report}");
        assert!(load("trust_driver").contains("driver cache used"));
        assert!(load("never").contains("not used: the setting cache_policy is never"));
    }
}

#[test]
fn a_driver_whose_binary_is_unknown_gets_no_cache_and_the_report_says_why() {
    let Some((_, directory)) = role() else {
        // It has no build id, so with its file gone nothing identifies it.
        let (Some(icd), directory) = (driver("MESA26"), tempfile::tempdir().unwrap()) else { return };
        let mut command = child("unknown", directory.path());
        command.env("VK_ICD_FILENAMES", altered(&icd, directory.path(), |_| ()));
        succeeds(command.env("LD_LIBRARY_PATH", libraries_of(&icd)));
        return;
    };
    let cached =
        || Settings { cache: true, cache_dir: Some(directory.clone()), dump_dir: None, ..settings(&[]) };
    let clients = [(); 3].map(|()| open_with(cached()).0);
    fs::remove_file(directory.join("altered.so")).unwrap();
    let blob = compile(&clients[0], &adder(1)).serialize(Parts::ALL).unwrap();
    assert!(blob.manifest().program_cache.as_ref().unwrap().driver_cache.is_none());
    let from_blob = clients[1].deserialize(&clients[1].devices()[0], &blob, &Default::default()).unwrap();
    for loaded in [from_blob, compile(&clients[2], &adder(1))] {
        let report = loaded.load_report();
        assert!(
            report.plan.used && report.driver_cache.reason.contains("could not be identified"),
            "{report}"
        );
    }
}

#[test]
fn a_real_compiler_hits_its_cache_with_another_driver_loaded() {
    if let Some((role, directory)) = role() {
        return act(&role, &directory);
    }
    let (Some(radv), Some(lavapipe)) = (driver("RADV"), driver("MESA22")) else { return };
    let (both, directory) = (format!("{lavapipe}:{radv}"), tempfile::tempdir().unwrap());
    let null_device = [("RADV_FORCE_FAMILY", "navi21"), ("MESA_SHADER_CACHE_DISABLE", "true")];
    // Under the layer that `make test` loads, the device's driver cannot be told from the other one.
    for layers in ["", &std::env::var("VK_INSTANCE_LAYERS").unwrap_or_default()] {
        let variables = [&null_device[..], &[("VK_INSTANCE_LAYERS", layers)]].concat();
        on(&both, "save blob", directory.path(), &variables);
        let report = on(&both, "load blob", directory.path(), &variables);
        assert!(report.contains("hits for 1 of 1 new pipelines"), "{report}");
    }
}

#[test]
fn a_gpu_hides_cpu_drivers_and_reports_on_its_kernels() {
    if role().is_none() {
        let (Some(radv), Some(lavapipe)) = (driver("RADV"), driver("MESA22")) else { return };
        let variables =
            [("VK_ICD_FILENAMES", &*format!("{lavapipe}:{radv}")), ("RADV_FORCE_FAMILY", "navi21")];
        succeeds(child("both", Path::new("/")).envs(variables).env("VKPJRT_DEVICES", ""));
        return;
    }
    let kinds =
        |choice| open(&[("devices", choice)]).0.devices().iter().map(Device::kind).collect::<Vec<_>>();
    assert_eq!(kinds("all"), [DeviceKind::DiscreteGpu, DeviceKind::Cpu]);
    assert_eq!([kinds("auto"), kinds("gpu"), kinds("Navi21")], [[DeviceKind::DiscreteGpu]; 3]);
    assert_eq!([kinds("cpu"), kinds("llvmpipe")], [[DeviceKind::Cpu]; 2]);
    // No client is left, but the instance is kept.
    assert!(fs::read_to_string("/proc/self/maps").unwrap().contains("libvulkan_radeon"));

    let directory = tempfile::tempdir().unwrap();
    let (client, device) = open(&[("dump_dir", directory.path().to_str().unwrap())]);
    compile(&client, &adder(1));
    let dump = fs::read_dir(directory.path()).unwrap().next().unwrap().unwrap().path();
    assert!(fs::read_to_string(dump.join("kernel-0.txt")).unwrap().contains("\nVGPRs: "));
    let executable = super::handmade::load(&client, 1, vec![]);
    let report = device.kernel_report(&executable.plan().kernels[0]).unwrap();
    assert!(report.statistics["VGPRs"] > 0.0, "{report:?}");
    assert!(report.listings.values().any(|listing| listing.contains("global_store")), "{report:?}");
}

#[test]
fn two_drivers_work_in_one_process() {
    if role().is_none() {
        let (Some(first), Some(second)) = (driver("MESA26"), driver("SWIFTSHADER")) else { return };
        succeeds(child("both", Path::new("/")).env("VK_ICD_FILENAMES", format!("{first}:{second}")));
        return;
    }
    let (client, _) = open(&[("devices", "all")]);
    let [first, second] = client.devices() else { panic!("there should be two devices") };
    assert_ne!(first.driver_identity(), second.driver_identity());
    let [here, there] =
        [first, second].map(|device| client.compile(device, adder(1).into(), &Default::default()).unwrap());
    assert_eq!(here.fingerprint(), there.fingerprint());
    let sum = call(&here, &[&upload(first, &[1; 4])]);
    let message = format!("argument 0 of main: it is on {first}, but the executable is on {second}");
    expect_error(
        there.execute(std::slice::from_ref(&sum), Default::default()),
        Code::InvalidArgument,
        &message,
    );
    assert_eq!(download(&call(&there, &[&sum.copy_to(second, MemoryKind::Device).unwrap()])), [3; 4]);
}
