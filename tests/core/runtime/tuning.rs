//! Timing a group's candidates on the device, and remembering the times.

use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::runtime::*;

use super::common::*;

/// `last(x @ x, x)` for a square matrix.
fn product(size: usize, element: &str, last: &str) -> String {
    let ty = format!("tensor<{size}x{size}x{element}>");
    format!(
        "func.func @main(%x: {ty}) -> {ty} {{
           %p = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({ty}, {ty}) -> {ty}
           %y = stablehlo.{last} %p, %x : {ty}
           return %y : {ty}
         }}"
    )
}

/// Runs the program on a matrix of ones, and checks every element of its result.
pub fn check_product(client: &Client, size: usize, element: Element, last: &str, expected: f64) {
    let bytes_of = |value: f64| element.encode(value).to_le_bytes()[..element.bytes()].repeat(size * size);
    let (ty, ones) = (TensorType::new(element, &[size, size]), bytes_of(1.0));
    let ones = Buffer::from_host(&client.devices()[0], MemoryKind::Device, ty, HostArray::dense(&ones));
    let executable = compile(client, &product(size, &element.to_string(), last));
    assert!(call(&executable, &[&ones.unwrap()]).to_vec().unwrap() == bytes_of(expected));
}

fn lines_about_times(log: &Log) -> Vec<String> {
    log.lock().iter().map(|(_, line)| line.clone()).filter(|line| line.contains(" times for ")).collect()
}

#[test]
fn each_kind_of_product_is_timed_once_and_stays_right() {
    let directory = tempfile::tempdir().unwrap();
    // Compiles on a new client, and returns where each product's times came from.
    let start = |tune, programs: &[(usize, Element, &str, f64)]| {
        let cache_dir = directory.path().to_str().unwrap();
        let (settings, log) =
            logged(settings(&[("tune", tune), ("cache", "true"), ("cache_dir", cache_dir), ("log", "info")]));
        let (client, _) = open_with(settings);
        for &(size, element, last, expected) in programs {
            check_product(&client, size, element, last, expected);
        }
        let lines = lines_about_times(&log);
        lines.iter().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>().join(" ")
    };
    let (float, integer) = (Element::F32, Element::I32);
    assert_eq!(start("false", &[(256, float, "add", 257.0)]), "");
    assert_eq!(
        start("true", &[(272, float, "add", 273.0), (272, float, "subtract", 271.0)]),
        "measured saved"
    );
    assert_eq!(start("true", &[(320, float, "add", 321.0), (272, integer, "add", 273.0)]), "saved measured");
}

#[test]
fn the_fastest_candidate_is_the_one_that_runs() {
    let dump = tempfile::tempdir().unwrap();
    let changes =
        [("tune", "true"), ("schedule", "gpu"), ("log", "info"), ("dump_dir", dump.path().to_str().unwrap())];
    let (settings, log) = logged(settings(&changes));
    check_product(&open_with(settings).0, 256, Element::F16, "add", 257.0);

    let [line] = &lines_about_times(&log)[..] else { panic!("{:?}", log.lock()) };
    let names: Vec<_> = line.split('"').skip(1).step_by(2).collect();
    let folder = std::fs::read_dir(dump.path()).unwrap().next().unwrap().unwrap().path();
    let plan = std::fs::read_to_string(folder.join("plan.txt")).unwrap();
    assert!(names.len() > 2 && plan.contains(names[0].trim_end_matches(", split")), "{line}\n{plan}");
}
