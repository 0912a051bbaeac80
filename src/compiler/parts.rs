//! Cuts a long axis into parts that different threads take.

/// About `parts` parts of `length`, each a multiple of `step` long, and exact if that is possible.
/// Gives their number and their length: `cut_into_parts(1000, 3, 4)` is 5 parts of 200.
pub fn cut_into_parts(length: usize, parts: usize, step: usize) -> (usize, usize) {
    let longest = length.div_ceil(parts).next_multiple_of(step);
    let mut lengths = (longest.div_ceil(2)..=longest).rev().step_by(step);
    let each = lengths.find(|&each| length.is_multiple_of(each)).unwrap_or(longest);
    (length.div_ceil(each), each)
}
