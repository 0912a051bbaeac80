//! What a fingerprint depends on, and what equal programs share.

use vkpjrt::error::Code;
use vkpjrt::runtime::*;

use super::common::*;

#[test]
fn names_and_locations_do_not_count() {
    let (client, _) = open(&[]);
    let original = compile(&client, &adder(1));
    let renamed = adder(1)
        .replace("%y", "%sum")
        .replace("%c : tensor<4xui32>", "%c : tensor<4xui32> loc(\"a.py\":3:4)");
    for source in [format!("module @other {{ {renamed} }}"), original.program_text().unwrap()] {
        let again = compile(&client, &source);
        assert_eq!(again.fingerprint(), original.fingerprint());
        assert!(again.load_report().plan.used && std::ptr::eq(again.plan(), original.plan()));
    }
    assert!(!original.load_report().plan.used);
    let elsewhere = compile(&open(&[("schedule", "gpu"), ("staging", "true")]).0, &adder(1));
    assert_eq!(elsewhere.fingerprint_hex(), original.fingerprint_hex());
}

#[test]
fn constants_weights_donation_and_memory_kinds_count() {
    let (client, _) = open(&[]);
    let (mut other_weight, mut other_constant) = (Model::new(), Model::new());
    other_weight.weight[700] ^= 1;
    other_constant.constant[700] ^= 1;
    let attributed =
        |attribute| adder(1).replace("%x: tensor<4xui32>", &format!("%x: tensor<4xui32> {{{attribute}}}"));
    let (donating, pinned) =
        (attributed("tf.aliasing_output = 0 : i32"), attributed("mhlo.memory_kind = \"pinned_host\""));
    let sources =
        [adder(1), adder(2), donating, pinned, Model::new().source()].map(|source| compile(&client, &source));
    let models = [Model::new(), other_weight, other_constant].map(|model| {
        let executable = model.compile(&client);
        model.check(&executable);
        executable
    });
    let distinct: std::collections::HashSet<_> =
        sources.iter().chain(&models).map(|it| it.fingerprint()).collect();
    assert_eq!(distinct.len(), 8);
}

#[test]
fn statistics_follow_the_fingerprint() {
    let (client, _) = open(&[]);
    let [first, equal, other] = [1, 1, 2].map(|amount| compile(&client, &adder(amount)));
    check_adder(&first, 1);
    check_adder(&equal, 1);
    assert_eq!([&first, &equal, &other].map(|executable| executable.statistics().queued), [2, 2, 0]);
}

#[test]
fn bad_bindings_are_named() {
    let (client, device) = open(&[]);
    let model = Model::new();
    let bind = |source: String, bound: &[(usize, &str)]| {
        let bound = bound.iter().map(|&(parameter, name)| (parameter, name.to_owned())).collect();
        client.compile(
            &device,
            source.into(),
            &CompileOptions { bound, weights: Some(model.weights()), ..Default::default() },
        )
    };
    expect_error(bind(model.source(), &[(2, "w")]), Code::InvalidArgument, "parameter 2: there are 2");
    expect_error(bind(model.source(), &[(0, "v")]), Code::NotFound, "\"v\"");
    expect_error(bind(model.source(), &[(1, "w"), (1, "w")]), Code::InvalidArgument, "bound twice");
    expect_error(
        bind(adder(1), &[(0, "w")]),
        Code::InvalidArgument,
        "is tensor<4xui32>, but \"w\" is tensor<1024xui32>",
    );
}
