//! Parses XLA's older notation, which hosts without Shardy put in `mhlo.sharding`.
//!
//! `{devices=[2,1,2]<=[4] last_tile_dim_replicate}` cuts the rows in two, and gives the first tile to devices 0 and 1.

use super::annotations::Annotation;
use super::sharding::{Axis, Sharding};
use super::shardy::{count, list, number};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{Grid, element_count, row_major_strides};
use crate::stablehlo::text::scanner::Scanner;

/// One sharding, or a tuple of them.
pub fn parse(text: &str, grid: Grid) -> Result<Vec<Annotation>> {
    let scanner = &mut Scanner::new(text);
    if text.is_empty() {
        return Ok(Vec::new());
    }
    ensure!(
        scanner.eat("{"),
        Unimplemented,
        "it must be text, such as {{devices=[2,1]<=[2]}}, and not a serialized OpSharding"
    );
    let is_tuple = scanner.sees("{") || scanner.sees("}");
    scanner.jump(0);
    if is_tuple {
        list(scanner, "{}", |scanner| sharding(scanner, grid))
    } else {
        Ok(vec![sharding(scanner, grid)?])
    }
}

fn sharding(scanner: &mut Scanner<'_>, grid: Grid) -> Result<Annotation> {
    let start = scanner.position();
    scanner.expect("{")?;
    let mut annotation = Annotation { sharding: Some(Sharding::default()), ..Annotation::default() };
    match scanner.word()? {
        "replicated" => {}
        "manual" | "unknown" => annotation.sharding = None,
        "maximal" => {
            scanner.keyword("device")?;
            annotation.only_partition = Some(number(scanner)?);
        }
        "devices" => annotation.sharding = Some(tiled(scanner, grid)?),
        other => bail!(Unimplemented, "the sharding `{other:.100}` is not supported"),
    }
    // The rest is metadata.
    scanner.jump(start);
    scanner.skip_brackets()?;
    Ok(annotation)
}

/// `=[2,2]0,1,2,3` or `=[2,2]<=[2,2]T(1,0)`, and what the last dimensions are if they are not the array's.
fn tiled(scanner: &mut Scanner<'_>, grid: Grid) -> Result<Sharding> {
    scanner.expect("=")?;
    let counts = list(scanner, "[]", count)?;
    let tiles = element_count(&counts);
    ensure!(
        tiles == grid.partitions,
        InvalidArgument,
        "it has {tiles} devices, and the program {} partitions",
        grid.partitions
    );
    let mut order = if scanner.eat("<=") { transposed_iota(scanner, tiles)? } else { vec![number(scanner)?] };
    while scanner.eat(",") {
        order.push(number(scanner)?);
    }
    let position = |partition| order.iter().position(|&it| it == partition).filter(|_| order.len() == tiles);
    let positions: Option<Vec<_>> = (0..tiles).map(position).collect();
    let positions = positions.ok_or_else(|| error!(InvalidArgument, "it must list each partition once"))?;

    let mut roles = Vec::new();
    if scanner.eat_word("last_tile_dim_replicate") {
        roles.push("replicated");
    } else if scanner.eat_word("last_tile_dims") {
        scanner.expect("=")?;
        roles = list(scanner, "{}", Scanner::word)?;
    }
    let is_known =
        roles.len() <= counts.len() && roles.iter().all(|role| matches!(*role, "replicated" | "unreduced"));
    ensure!(
        is_known,
        Unimplemented,
        "a sharding that is manual along only some axes needs Shardy's notation"
    );
    let axes = |(&count, stride): (&usize, i64)| {
        Axis::primes(count, grid, |device| positions[device % tiles] / stride as usize % count)
    };
    let mut dims: Vec<_> = counts.iter().zip(row_major_strides(&counts)).map(axes).collect();
    let last = dims.split_off(counts.len() - roles.len()).into_iter().zip(roles);
    let mut unreduced: Vec<_> =
        last.filter(|(_, role)| *role == "unreduced").flat_map(|(axes, _)| axes).collect();
    unreduced.sort();
    Ok(Sharding { dims, unreduced })
}

/// `[2,3]T(1,0)` is 0, 3, 1, 4, 2, 5.
fn transposed_iota(scanner: &mut Scanner<'_>, length: usize) -> Result<Vec<usize>> {
    let dims = list(scanner, "[]", count)?;
    let order = if scanner.eat("T") { list(scanner, "()", number)? } else { (0..dims.len()).collect() };
    let is_permutation = order.len() == dims.len() && (0..dims.len()).all(|axis| order.contains(&axis));
    ensure!(
        is_permutation && element_count(&dims) == length,
        InvalidArgument,
        "its list of devices does not fit"
    );
    let strides = row_major_strides(&dims);
    let along = |starts: Vec<usize>, &axis: &usize| {
        let stride = strides[axis] as usize;
        starts.into_iter().flat_map(|start| (0..dims[axis]).map(move |step| start + step * stride)).collect()
    };
    Ok(order.iter().fold(vec![0], along))
}
