//! A driver that refuses a valid kernel, as Qualcomm's does.

use ash::vk;
use vkpjrt::compiler::{self, Feedback};
use vkpjrt::error::Code;
use vkpjrt::ir::Element;
use vkpjrt::runtime::*;
use vkpjrt::stablehlo;
use vkpjrt::target::Profile;

use super::common::*;
use super::spy::{self, SPY};
use super::tuning::check_product;

fn refuse_the_next_pipeline(result: vk::Result) -> (Client, Log) {
    let loader = spy::loader("vkCreateComputePipelines");
    let (settings, log) = logged(Settings { loader, ..settings(&[("schedule", "gpu"), ("log", "warning")]) });
    SPY.lock().fault = Some((0, result));
    (open_with(settings).0, log)
}

#[test]
fn a_refused_kernel_is_replaced_and_logged() {
    alone(|| {
        let (client, log) = refuse_the_next_pipeline(vk::Result::ERROR_UNKNOWN);
        check_product(&client, 128, Element::F32, "add", 129.0);
        let [(_, line)] = &log.lock()[..] else { panic!("one warning was expected") };
        assert!(line.contains("refused tensor<128x128xf32> by gemm shared-tile"), "{line}");
        assert_eq!(SPY.lock().calls.len(), 2);
    });
}

#[test]
fn a_refusal_of_the_simplest_kernel_is_an_error_that_names_it() {
    alone(|| {
        let (client, _) = refuse_the_next_pipeline(vk::Result::ERROR_UNKNOWN);
        SPY.lock().repeats_fault = true;
        let outcome = client.compile(&client.devices()[0], adder(1).into(), &CompileOptions::default());
        expect_error(outcome, Code::Internal, "tensor<4xui32> by map x1");
    });
}

#[test]
fn a_lack_of_memory_is_no_refusal() {
    alone(|| {
        let (client, log) = refuse_the_next_pipeline(vk::Result::ERROR_OUT_OF_HOST_MEMORY);
        let outcome = client.compile(&client.devices()[0], adder(1).into(), &CompileOptions::default());
        expect_error(outcome, Code::ResourceExhausted, "vkCreateComputePipelines");
        assert!(log.lock().is_empty());
    });
}

/// The labels of each plan that the compiler offers, when the driver refuses the first kernel of each.
fn offers(source: &str) -> Vec<Vec<String>> {
    let program = stablehlo::lower(&stablehlo::read(source.to_owned().into(), &|_| None).unwrap()).unwrap();
    let (target, mut feedback) = (Profile::named("adreno740").unwrap().target(), Feedback::default());
    let mut offers = Vec::new();
    loop {
        let plan = compiler::compile(&program, &target, &feedback, &mut |_, _| Ok(())).unwrap();
        let labels: Vec<_> = plan.dispatches().into_iter().map(|dispatch| dispatch.label.clone()).collect();
        if !feedback.refused.insert(labels[0].clone()) {
            return offers;
        }
        offers.push(labels);
    }
}

#[test]
fn refusals_lead_down_to_the_simplest_kernels() {
    let product = offers(include_str!("../../filetests/large_product.mlir"));
    assert!(product[0][0].contains("gemm shared-tile") && product.len() < 8, "{product:#?}");
    assert!(product[product.len() - 1][0].contains("gemv 1x1x1"), "{product:#?}");

    let attention = offers(include_str!("../../filetests/attention_of_few_queries.mlir"));
    assert!(attention[0][0].contains("flash-attention") && attention[1].len() >= 3, "{attention:#?}");
}
