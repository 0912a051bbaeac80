//! Uploads, residence, and mapped and borrowed memory.

use std::sync::Arc;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use vkpjrt::error::Code;
use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::runtime::*;

use super::common::*;
use super::handmade::*;
use crate::stablehlo_reading::seeded;

#[test]
fn any_strides_give_row_major_order() {
    on_both_paths(|_, device| {
        let elements = prop::sample::select(Element::all().collect::<Vec<_>>());
        let axes = prop::collection::vec((0usize..4, -6i64..7), 0..4);
        let mut runner = TestRunner::new(seeded(256));
        let outcome = runner.run(&(elements, axes), |(element, axes)| {
            let size = element.bytes();
            let (dims, strides): (Vec<_>, Vec<_>) =
                axes.iter().map(|&(n, step)| (n, step * size as i64)).unzip();
            let ty = TensorType::new(element, &dims);
            let (origin, length) = HostArray::extent(&ty, Some(&strides)).unwrap();
            let mask = u8::MAX >> 8usize.saturating_sub(element.device_bits()).min(7);
            let bytes: Vec<_> = (0..length).map(|at| (at % 251) as u8 & mask).collect();
            let starts = dims.iter().zip(&strides).fold(vec![origin as i64], |starts, (&n, stride)| {
                starts
                    .iter()
                    .flat_map(|start| (0..n as i64).map(move |index| start + index * stride))
                    .collect()
            });
            let expected: Vec<_> =
                starts.iter().flat_map(|&start| &bytes[start as usize..][..size]).copied().collect();
            let host = HostArray { bytes: &bytes, origin, byte_strides: Some(&strides) };
            prop_assert_eq!(Buffer::from_host(device, MemoryKind::Device, ty, host)?.to_vec()?, expected);
            Ok(())
        });
        outcome.unwrap();
    });
}

/// The pieces end in the middle of rows and of planes.
#[test]
fn an_array_of_several_pieces_is_staged_with_any_strides() {
    let ((client, device), (_, other)) = (open(&[("staging", "true")]), open(&[("staging", "true")]));
    let (dims, source) = ([3, 901, 803], (0..3 * 901 * 803).collect::<Vec<u32>>());
    let (bytes, ty) = (bytes_of(&source), TensorType::new(Element::U32, &dims));
    for steps in [[901 * 803, 803, 1], [-803, 3 * 803, 1], [1, 3, 3 * 901]] {
        let strides = steps.map(|step| 4 * step);
        let origin = HostArray::extent(&ty, Some(&strides)).unwrap().0;
        let host = HostArray { bytes: &bytes, origin, byte_strides: Some(&strides) };
        let buffer = Buffer::from_host(&device, MemoryKind::Device, ty.clone(), host).unwrap();
        let found = download(&buffer.copy_to(&other, MemoryKind::Device).unwrap());
        let expected = |at: i64| {
            origin as i64 / 4 + at / (901 * 803) * steps[0] + at / 803 % 901 * steps[1] + at % 803 * steps[2]
        };
        assert!((0..).zip(found).all(|(at, value)| i64::from(value) == expected(at)), "{steps:?}");
    }

    let mut widen = plan(&device, 1, vec![]);
    widen.signature.results[0].ty = ty.clone();
    let failed = call(&client.load_plan(&device, widen).unwrap(), &[&promise(&client).1]);
    expect_error(
        failed.read_with(|_, _| panic!("there is nothing to read")).unwrap().wait(),
        Code::Cancelled,
        "dropped",
    );
    let (sender, pieces) = std::sync::mpsc::channel();
    let sink = move |offset, piece: &[u8]| sender.send((offset, piece.to_vec())).unwrap();
    upload(&device, &source).read_with(sink).unwrap().wait().unwrap();
    let cut = 8 << 20;
    assert!(pieces.try_iter().eq([(0, bytes[..cut].to_vec()), (cut, bytes[cut..].to_vec())]));
}

#[test]
fn host_arrays_that_do_not_fit_are_refused() {
    let (_, device) = open(&[]);
    let upload = |ty, origin, byte_strides| {
        Buffer::from_host(
            &device,
            MemoryKind::Device,
            ty,
            HostArray { bytes: &[0; 16], origin, byte_strides },
        )
    };
    expect_error(upload(words(3), 0, None), Code::InvalidArgument, "12 bytes");
    expect_error(upload(words(4), 0, Some(&[8])), Code::InvalidArgument, "28 bytes");
    expect_error(upload(words(4), 8, Some(&[-4])), Code::InvalidArgument, "16 bytes");
    expect_error(upload(words(4), 0, Some(&[4, 4])), Code::InvalidArgument, "1 strides");
    expect_error(upload(words(4), 0, Some(&[i64::MIN])), Code::InvalidArgument, "too many bytes");
    expect_error(upload(words(usize::MAX), 0, Some(&[0])), Code::ResourceExhausted, "in one piece");
}

#[test]
fn copies_go_between_all_memories_and_devices() {
    let devices = ["false", "true"].map(|staging| open(&[("staging", staging)]).1);
    let places: Vec<_> =
        devices.iter().flat_map(|device| MemoryKind::ALL.map(|kind| (device, kind))).collect();
    for values in [vec![], (0..5000).collect::<Vec<u32>>()] {
        for (from, to) in places.iter().flat_map(|from| places.iter().map(move |to| (from, to))) {
            let bytes = bytes_of(&values);
            let source =
                Buffer::from_host(from.0, from.1, words(values.len()), HostArray::dense(&bytes)).unwrap();
            let copy = source.copy_to(to.0, to.1).unwrap();
            assert!(copy.device() == to.0 && copy.memory() == to.1);
            assert!(download(&copy) == values && download(&source) == values);
        }
    }
}

#[test]
fn aligned_weights_are_imported_and_others_copied() {
    on_both_paths(|client, device| {
        for skew in [0, 8, 13] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let content = bytes_of(&[1, 2, 3, 4]);
            write_safetensors(file.path(), skew, &[("b", "U32", &[4], &content), ("a", "F4", &[2], &[0])]);
            let weights = Weights::open(file.path()).unwrap();
            assert_eq!(weights.names(), ["a", "b"]);
            expect_error(weights.ty("a"), Code::Unimplemented, "F4");
            expect_error(weights.ty("c"), Code::NotFound, "\"c\"");

            let buffer = Buffer::from_weights(device, &weights, "b").unwrap();
            drop((weights, file));
            let alignment = device.target().capabilities.read_alignment as usize;
            let imports = skew % alignment == 0 && device.is_unified();
            if always_imports(device) || !imports {
                assert_eq!(buffer.backing(), if imports { Backing::Imported } else { Backing::Copied });
            }
            assert_eq!(download(&call(&load(client, 1, vec![add(X, X, OUT)]), &[&buffer])), [2, 4, 6, 8]);
        }
    });
}

/// On a CPU driver, one family reads through texel buffers and the other through addresses.
#[test]
fn wide_loads_read_weights_in_place_at_a_multiple_of_8() {
    let (model, file) = (Model::new(), tempfile::NamedTempFile::new().unwrap());
    let values = model.weight.repeat(4);
    write_safetensors(file.path(), 8, &[("w", "U32", &[values.len()], &bytes_of(&values))]);
    let ty = words(values.len());
    let source = format!(
        "func.func @main(%a: {ty}, %b: {ty}) -> {ty} {{ %y = stablehlo.subtract %a, %b : {ty} return %y : {ty} }}"
    );
    for schedule in ["cpu", "gpu"] {
        let (client, device) = open(&[("schedule", schedule)]);
        let weight = Buffer::from_weights(&device, &Weights::open(file.path()).unwrap(), "w").unwrap();
        let executable = compile(&client, &source);
        assert!(executable.plan().dispatches()[0].label.contains("x4"));
        let has_texels = schedule == "cpu" && device.target().capabilities.max_texels > 0;
        assert_eq!(executable.plan().kernels[0].texel_bindings.len(), 2 * usize::from(has_texels));
        if always_imports(&device) {
            assert_eq!((weight.backing(), weight.address().unwrap() % 16), (Backing::Imported, 8));
        }
        let zeros = upload(&device, &vec![0; values.len()]);
        let difference = |a: &Buffer, b: &Buffer| download(&call(&executable, &[a, b]));
        assert!(difference(&weight, &zeros) == values);
        assert!(difference(&zeros, &weight).into_iter().eq(values.iter().map(|value| value.wrapping_neg())));
        assert!(difference(&upload(&device, &values), &zeros) == values);
    }
}

#[test]
fn a_range_is_copied_if_a_wide_load_of_its_end_would_leave_its_pages() {
    let ((_, device), file) = (open(&[]), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, [7; 1 << 16]).unwrap();
    let buffer = Buffer::from_file(&device, words(6), file.path(), (1 << 16) - 24).unwrap();
    assert_eq!((buffer.backing(), download(&buffer)), (Backing::Copied, vec![0x0707_0707; 6]));
}

#[test]
fn bad_files_and_ranges_are_errors() {
    let (_, device) = open(&[]);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("weights");
    expect_error(Weights::open(&path), Code::NotFound, "weights");
    expect_error(Weights::open(directory.path()), Code::InvalidArgument, "not a regular file");
    if cfg!(unix) {
        let pipe = directory.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        expect_error(Weights::open(&pipe), Code::InvalidArgument, "not a regular file");
    }
    write_safetensors(&path, 0, &[("w", "U32", &[4], &[0; 16])]);
    let whole = std::fs::read(&path).unwrap();
    for offset in [whole.len() as u64 - 15, u64::MAX] {
        expect_error(
            Buffer::from_file(&device, words(4), &path, offset),
            Code::InvalidArgument,
            "past the end",
        );
    }
    let nibbles = TensorType::new(Element::Signed(4), &[4]);
    expect_error(Buffer::from_file(&device, nibbles, &path, 0), Code::InvalidArgument, "cannot be mapped");
    for length in 0..whole.len() {
        std::fs::write(&path, &whole[..length]).unwrap();
        expect_error(Weights::open(&path), Code::InvalidArgument, "truncated");
    }
}

#[repr(align(16))]
struct Aligned([u8; 16]);

struct Lent(Arc<Aligned>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0.0
    }
}

#[test]
fn borrowed_memory_is_given_back_after_its_last_use() {
    on_both_paths(|client, device| {
        let memory = Arc::new(Aligned([1; 16]));
        let borrowed = Buffer::borrowing(device, words(4), Bytes::from_owner(Lent(memory.clone()))).unwrap();
        let is_imported = borrowed.backing() == Backing::Imported;
        let (sender, pending) = promise(client);
        let sum = call(&load(client, 2, vec![add(X, Y, OUT)]), &[&borrowed, &pending]);
        drop(borrowed);
        assert_eq!(Arc::strong_count(&memory), 1 + usize::from(is_imported));
        sender.send(Ok(vec![1; 4])).unwrap();
        assert_eq!(download(&sum), [0x0101_0102; 4]);
        assert_eq!(Arc::strong_count(&memory), 1);
    });
}

#[test]
fn running_out_of_memory_gives_the_sizes_and_does_no_harm() {
    let (client, device) = open(&[("memory_limit", "1M")]);
    let zeroed = |count| Buffer::zeroed(&device, MemoryKind::Device, words(count));
    let held = zeroed(200_000).unwrap();
    expect_error(zeroed(100_000), Code::ResourceExhausted, "400000 bytes");
    expect_error(zeroed(100_000), Code::ResourceExhausted, "800000 of 1048576 in use");

    let mut hungry = plan(&device, 1, vec![add(OUT, ONES, OUT)]);
    hungry.arenas = vec![500_000];
    hungry.signature.donations.push(vkpjrt::ir::Donation { parameter: 0, result: 0 });
    let (hungry, x) = (client.load_plan(&device, hungry).unwrap(), upload(&device, &[1; 4]));
    expect_error(
        hungry.execute(std::slice::from_ref(&x), Default::default()),
        Code::ResourceExhausted,
        "500000",
    );
    drop(held);
    assert_eq!(download(&call(&hungry, &[&x])), [2; 4]);

    // Each copy fits only once earlier ones have finished and freed their sources.
    let last = (0..50)
        .fold(upload(&device, &vec![9; 100_000]), |it, _| it.copy_to(&device, MemoryKind::Device).unwrap());
    assert!(download(&last) == [9; 100_000]);
    assert!(device.memory_statistics().peak_bytes_in_use <= 1 << 20);
}
