//! Programs whose sizes are known only at run time: their specializations, and what those share.

use vkpjrt::error::Code;
use vkpjrt::ir::UNKNOWN_SIZE;
use vkpjrt::runtime::*;

use super::common::*;

/// Gives `x + x`, and the model's `weight * constant`.
fn source(model: &Model) -> String {
    let ty = words(Model::COUNT as usize);
    format!(
        "func.func @main(%w: {ty}, %x: tensor<?xui32> {{tf.aliasing_output = 0 : i32}}) -> (tensor<?xui32>, {ty}) {{
           %c = stablehlo.constant dense<{:?}> : {ty}
           %p = stablehlo.multiply %w, %c : {ty}
           %y = stablehlo.add %x, %x : tensor<?xui32>
           return %y, %p : tensor<?xui32>, {ty}
         }}",
        model.constant
    )
}

fn doubler(client: &Client, model: &Model) -> LoadedExecutable {
    let options =
        CompileOptions { bound: vec![(0, "w".into())], weights: Some(model.weights()), ..Default::default() };
    client.compile(&client.devices()[0], source(model).into(), &options).unwrap()
}

#[track_caller]
fn check(executable: &LoadedExecutable, size: u32) {
    let (model, x) = (Model::new(), upload(executable.device(), &Vec::from_iter(0..size)));
    let results = executable.execute(std::slice::from_ref(&x), Default::default()).unwrap().results;
    assert_eq!(download(&results[0]), Vec::from_iter((0..size).map(|value| 2 * value)));
    let products = model.weight.iter().zip(&model.constant).map(|(left, right)| left.wrapping_mul(*right));
    assert!(download(&results[1]) == Vec::from_iter(products) && x.is_deleted());
}

fn sized(executable: &LoadedExecutable, size: usize) -> LoadedExecutable {
    executable.specialize(&[words(size)], &None).unwrap()
}

#[test]
fn sizes_share_the_fingerprint_the_statistics_and_one_copy_of_each_tensor() {
    let (client, device) = open(&[("staging", "true"), ("guards", "true")]);
    let any = doubler(&client, &Model::new());
    let fingerprint = *any.fingerprint();
    assert_eq!(any.signature().parameters[0].ty, words(UNKNOWN_SIZE));
    sized(&any, 1);
    let bytes = device.memory_statistics().bytes_in_use;
    assert!(bytes >= 2 * 4096);
    (2..6).for_each(|size| assert_eq!(*sized(&any, size).fingerprint(), fingerprint));
    assert!(device.memory_statistics().bytes_in_use < bytes + 4096);

    [5, 0, 1000, 5].into_iter().for_each(|size| check(&any, size));
    assert!(any.statistics().queued == 4 && *any.fingerprint() == fingerprint);
    let mut other = Model::new();
    assert_eq!(*doubler(&client, &other).fingerprint(), fingerprint);
    other.constant[9] += 1;
    assert_ne!(*doubler(&client, &other).fingerprint(), fingerprint);
}

#[test]
fn the_least_recently_used_of_64_sizes_goes() {
    let (settings, log) = logged(settings(&[]));
    let any = compile(&open_with(settings).0, "func.func @main(%x: tensor<?xui32>) { return }");
    let compiles = |size| {
        let before = log.lock().len();
        sized(&any, size);
        log.lock()[before..].iter().any(|(_, line)| line.starts_with("loaded"))
    };
    assert!((0..64).all(compiles) && !compiles(0));
    expect_error(any.specialize(&[words(1 << 60)], &None), Code::ResourceExhausted, "limit");
    assert!(compiles(64) && !compiles(0) && !compiles(2) && compiles(1));
    assert_eq!(any.serialize(Parts::ALL).unwrap().program_caches().count(), 64);
}

#[test]
fn threads_that_meet_a_size_together_compile_it_once() {
    let (settings, log) = logged(settings(&[]));
    let any = doubler(&open_with(settings).0, &Model::new());
    log.lock().clear();
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| check(&any, 9))));
    assert_eq!(log.lock().iter().filter(|(_, line)| line.starts_with("loaded")).count(), 1);
}

#[test]
fn a_blob_holds_the_sizes_that_were_met_and_runs_any_other() {
    let model = Model::new();
    let any = doubler(&open(&[]).0, &model);
    check(&any, 3);
    for (tensors, program_cache) in [(true, true), (false, true), (true, false)] {
        let (blob, (client, device)) = (any.serialize(Parts { tensors, program_cache }).unwrap(), open(&[]));
        let options = LoadOptions { weights: (!tensors).then(|| model.weights()), ..Default::default() };
        let loaded = client.deserialize(&device, &blob, &options).unwrap();
        assert!(loaded.fingerprint() == any.fingerprint() && loaded.signature() == any.signature());
        let used = [&loaded, &sized(&loaded, 3), &sized(&loaded, 4)].map(|it| it.load_report().plan.used);
        assert_eq!(used, [program_cache, program_cache, false]);
        [3, 4].into_iter().for_each(|size| check(&loaded, size));

        let distrusted =
            client.deserialize(&device, &blob, &LoadOptions { ignore_program_cache: true, ..options });
        let distrusted = distrusted.unwrap();
        assert!(!distrusted.load_report().plan.used && distrusted.fingerprint() == any.fingerprint());
    }
}

#[test]
fn the_blob_of_a_specialization_has_its_sizes() {
    let six = sized(&doubler(&open(&[]).0, &Model::new()), 6);
    for program_cache in [true, false] {
        let (blob, (client, device)) =
            (six.serialize(Parts { tensors: true, program_cache }).unwrap(), open(&[]));
        let loaded = client.deserialize(&device, &blob, &Default::default()).unwrap();
        assert!(loaded.signature() == six.signature() && loaded.load_report().plan.used == program_cache);
        check(&loaded, 6);
    }
}
