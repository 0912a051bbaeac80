//! Writes and outputs give a buffer new content in the same memory, and earlier work still sees the old.

use vkpjrt::error::Code;
use vkpjrt::ir::{Element, MemoryKind, TensorType};
use vkpjrt::plan::Step;
use vkpjrt::runtime::*;

use super::common::*;
use super::handmade::*;

pub fn into(output: &Buffer) -> ExecuteOptions {
    ExecuteOptions { outputs: vec![Some(output.clone())], ..Default::default() }
}

#[test]
fn a_reader_that_has_not_started_sees_the_old_content() {
    on_both_paths(|client, device| {
        let sum = load(client, 2, vec![add(X, Y, OUT)]);
        let (x, (sender, pending)) = (upload(device, &[1; 4]), promise(client));
        let address = x.address().unwrap();
        let first = call(&sum, &[&x, &pending]);
        x.write(4, &bytes_of(&[2, 3])).unwrap();
        let second = call(&sum, &[&x, &x]);
        sum.execute(&[second.clone(), second.clone()], into(&x)).unwrap();
        assert_eq!(x.ready().poll(), None);

        sender.send(Ok(vec![10; 4])).unwrap();
        assert_eq!([&first, &second, &x].map(download), [[11; 4], [2, 4, 6, 2], [4, 8, 12, 4]]);
        assert_eq!(x.address().unwrap(), address);
    });
}

#[test]
fn an_output_may_be_an_argument() {
    on_both_paths(|client, device| {
        // It reads its argument after it has written its result.
        let twice_and_one = load(client, 1, vec![add(X, ONES, OUT), Step::Barrier, add(X, OUT, OUT)]);
        let x = upload(device, &[1, 2, 3, 4]);
        twice_and_one.execute(std::slice::from_ref(&x), into(&x)).unwrap();
        assert_eq!(download(&x), [3, 5, 7, 9]);

        let donating = load_donating(client, 2, vec![add(OUT, Y, OUT), Step::Barrier, add(OUT, Y, OUT)]);
        let (y, allocations) = (upload(device, &[1; 4]), || device.memory_statistics().allocations);
        let before = allocations();
        donating.execute(&[x.clone(), y.clone()], into(&x)).unwrap();
        assert_eq!(allocations() - before, 1, "only the arena is new");
        donating.execute(&[x.clone(), x.clone()], into(&x)).unwrap();
        assert_eq!(download(&x), [15, 21, 27, 33]);
        donating.execute(&[x.clone(), y.clone()], into(&y)).unwrap();
        assert!(x.is_deleted() && download(&y) == [17, 23, 29, 35]);
    });
}

#[test]
fn one_buffer_cannot_hold_two_results() {
    let (client, device) = open(&[]);
    let source = "func.func @main(%x: tensor<4xui32>) -> (tensor<4xui32>, tensor<4xui32>) {
        return %x, %x : tensor<4xui32>, tensor<4xui32> }";
    let (pair, x, y) = (compile(&client, source), [upload(&device, &[1; 4])], upload(&device, &[2; 4]));
    let to = |outputs: [Option<&Buffer>; 2]| ExecuteOptions {
        outputs: outputs.map(|it| it.cloned()).into(),
        ..Default::default()
    };
    expect_error(
        pair.execute(&x, to([Some(&y); 2])),
        Code::InvalidArgument,
        "output 1 of main: it overlaps output 0",
    );
    assert_eq!(download(&y), [2; 4]);
    let results = pair.execute(&x, to([None, Some(&y)])).unwrap().results;
    assert_eq!([&results[0], &y].map(download), [[1; 4]; 2]);
}

#[test]
fn threads_that_write_each_others_arguments_do_not_deadlock() {
    on_both_paths(|client, device| {
        let (copier, looping) = (load(client, 1, vec![copy(X, OUT)]), load(client, 1, countdown()));
        let buffers = [upload(device, &[0; 4]), upload(device, &[0; 4])];
        let work = |thread: usize| {
            let (from, to) = (&buffers[thread % 2], &buffers[1 - thread % 2]);
            for _ in 0..scale(40, 2000) {
                [&copier, &looping][thread / 2].execute(std::slice::from_ref(from), into(to)).unwrap();
                from.write(0, &[0; 8]).unwrap();
                assert_eq!(download(&call(&copier, &[to])), [0; 4]);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || work(thread))));
    });
}

#[test]
fn a_large_write_goes_in_pieces() {
    let (_, device) = open(&[("staging", "true"), ("guards", "true")]);
    let buffer = Buffer::zeroed(&device, MemoryKind::Device, words((2 << 20) + 9)).unwrap();
    let values: Vec<u32> = (1..(2 << 20) + 8).collect();
    buffer.write(4, &bytes_of(&values)).unwrap();
    assert!(download(&buffer) == [&[0], &values[..], &[0]].concat());
}

#[test]
fn packed_elements_are_written_by_whole_bytes() {
    on_both_paths(|_, device| {
        let ty = TensorType::new(Element::Unsigned(4), &[5]);
        let buffer =
            Buffer::from_host(device, MemoryKind::Device, ty, HostArray::dense(&[1, 2, 3, 4, 5])).unwrap();
        expect_error(buffer.write(1, &[9]), Code::InvalidArgument, "share a byte");
        expect_error(buffer.write(2, &[9]), Code::InvalidArgument, "share a byte");
        buffer.write(2, &[7, 8, 9]).unwrap();
        assert_eq!(buffer.to_vec().unwrap(), [1, 2, 7, 8, 9]);
    });
}

#[test]
fn borrowed_memory_is_never_written_or_handed_out() {
    on_both_paths(|client, device| {
        let borrowed = Buffer::borrowing(device, words(4), bytes_of(&[1; 4]).into()).unwrap();
        let raw = RawBuffer::of(&borrowed).unwrap();
        let run = load(client, 1, vec![add(X, X, OUT)]).execute(&[upload(device, &[1; 4])], into(&borrowed));
        for refused in [
            run.map(drop),
            borrowed.write(0, &[0; 4]),
            raw.write(0, &[0; 4]).map(drop),
            raw.placement().map(drop),
        ] {
            expect_error(refused, Code::InvalidArgument, "never written");
        }
        assert_eq!(download(&borrowed), [1; 4]);
    });
}
