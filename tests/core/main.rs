//! The Rust integration tests, in one binary so that it links once.
mod header;
mod pjrt_layout;
