//! Decides which parameter gets each array that `run` is given.
//!
//! A file whose arrays all have the names of parameters gives them to those. The other arrays take the
//! remaining parameters in order.

use std::path::{Path, PathBuf};

use vkpjrt::error::Result;
use vkpjrt::runtime::{Buffer, LoadedExecutable, match_names};

use crate::arrays::{self, Arrays};

pub struct Arguments {
    pub buffers: Vec<Buffer>,
    /// Each says where an order that may not be the intended one was used.
    pub warnings: Vec<String>,
}

pub fn arrange(executable: &LoadedExecutable, inputs: &[PathBuf]) -> Result<Arguments> {
    let parameters = &executable.interface().parameter_names;
    let (mut by_name, mut in_order) = (vec![None; parameters.len()], Vec::new());
    for input in inputs {
        let arrays = arrays::read(executable.device(), input)?;
        let free: Vec<_> = parameters
            .iter()
            .zip(&by_name)
            .map(|(name, taken)| name.clone().filter(|_| Option::is_none(taken)))
            .collect();
        // Names that are ambiguous count as no match.
        let matches = match_names(&free, &arrays.names).unwrap_or_default();
        if matches.iter().flatten().count() == arrays.buffers.len() {
            for (slot, array) in by_name.iter_mut().zip(matches) {
                *slot = slot.take().or(array.map(|array| arrays.buffers[array].clone()));
            }
        } else {
            in_order.push((input, arrays, matches));
        }
    }

    let (mut buffers, mut warnings) = (by_name, Vec::new());
    let mut free =
        (0..buffers.len()).filter(|&parameter| buffers[parameter].is_none()).collect::<Vec<_>>().into_iter();
    for (input, arrays, matches) in in_order {
        let places: Vec<_> = free.by_ref().take(arrays.buffers.len()).collect();
        warnings.extend(warning_of_order(input, &arrays, &places, &matches));
        let mut arrays = arrays.buffers.into_iter();
        places.iter().zip(&mut arrays).for_each(|(&place, array)| buffers[place] = Some(array));
        // Too many or too few are for the executable to refuse.
        buffers.extend(arrays.map(Some));
    }
    Ok(Arguments { buffers: buffers.into_iter().flatten().collect(), warnings })
}

/// The arrays go to the parameters `places`. That is suspect if a name `matches` another parameter, or if sorting
/// put `arg10` before `arg2`.
fn warning_of_order(
    input: &Path,
    arrays: &Arrays,
    places: &[usize],
    matches: &[Option<usize>],
) -> Option<String> {
    let Arrays { names, is_sorted, .. } = arrays;
    let is_misplaced = |(parameter, array): (usize, &Option<usize>)| {
        array.is_some_and(|it| places.get(it) != Some(&parameter))
    };
    let is_missorted = *is_sorted && !names.is_sorted_by_key(|name| natural_key(name));
    (is_missorted || matches.iter().enumerate().any(is_misplaced)).then(|| {
        let order: Vec<_> = places.iter().zip(names).map(|(place, name)| format!("{place}={name}")).collect();
        let (input, order, how) =
            (input.display(), order.join(", "), if *is_sorted { "sorted" } else { "stored" });
        format!(
            "the names in {input} are not the parameters', so its arrays are taken in {how} order: {order}"
        )
    })
}

/// A key that sorts `arg2` before `arg10`.
fn natural_key(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    let padded = |run: &[u8]| match run[0].is_ascii_digit() {
        true => [&vec![b'0'; 20usize.saturating_sub(run.len())], run].concat(),
        false => run.to_vec(),
    };
    runs.flat_map(padded).collect()
}
