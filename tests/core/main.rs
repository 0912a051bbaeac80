//! The Rust integration tests, in one binary so that it links once.
mod filetests;
mod guard;
mod header;
mod layout;
mod pjrt_layout;
mod quantized;
mod runtime;
mod stablehlo_errors;
mod stablehlo_interface;
mod stablehlo_reading;
mod stablehlo_sizes;
mod varying_sizes;
