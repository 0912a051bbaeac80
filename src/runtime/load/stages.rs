//! The share that each part of a compile or a load has in the fraction that a progress callback sees.

use std::ops::Range;

pub const HASHING: Range<f64> = 0.0..0.2;
pub const PASSES: Range<f64> = 0.2..0.5;
pub const PIPELINES: Range<f64> = 0.5..0.8;
/// It stops short of 1, which means that all is done.
pub const PLACING: Range<f64> = 0.8..0.99;

/// About how often the compiler reports a pass.
pub const PASS_COUNT: u64 = 12;
