//! Ragged dot products, whose groups have sizes that are known only at run time.
//!
//! The ragged axis is cut into tiles, and each group starts a new tile. So groups of 3, 0 and 4 rows make
//! the tiles `0 1`, `2 .`, `3 4` and `5 6`, of the groups 0, 0, 2 and 2. One batched product then does all the
//! tiles. There are as many as the worst sizes would need: about one more for each group.

use super::contraction::accumulator;
use super::{Builder, DotDimensions, Tensor, check_axes, other_axes, pick};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Collisions, Element, element_count};

/// What a tile costs besides its multiplications, in rows: it loads its group's matrix.
const ROWS_TO_LOAD_A_MATRIX: usize = 24;
/// The same for a tile of depths, which stores a matrix and adds it to its group's.
const DEPTHS_TO_ADD_A_MATRIX: usize = 192;
/// The most elements that such tiles store at once. More of them take turns.
const MOST_PARTIAL_SUMS: usize = 1 << 24;
/// The longest tile is 2 to this power.
const MOST_DOUBLINGS: usize = 12;

#[derive(Clone, Debug)]
pub struct RaggedDimensions {
    pub dot: DotDimensions,
    /// The ragged axis, of the left operand.
    pub ragged: usize,
    /// The right operand's axis of groups, which it has when the ragged axis is one of the result's rows.
    pub group: Option<usize>,
}

impl RaggedDimensions {
    /// The axes of each operand that have no other role, once the named ones are checked.
    fn free_axes(&self, left: Tensor<'_>, right: Tensor<'_>) -> Result<[Vec<usize>; 2]> {
        let DotDimensions { batching, contracting } = &self.dot;
        let left_named = [&batching[0][..], &contracting[0]].concat();
        let right_named = [&batching[1][..], &contracting[1], self.group.as_slice()].concat();
        check_axes("batching and contracting dimensions", &left_named, left.rank())?;
        check_axes("batching, contracting and group dimensions", &right_named, right.rank())?;
        check_axes("ragged dimension", &[self.ragged], left.rank())?;
        let agree = |axes: &[Vec<usize>; 2]| pick(&left.dims(), &axes[0]) == pick(&right.dims(), &axes[1]);
        ensure!(
            agree(batching) && agree(contracting),
            InvalidArgument,
            "{} and {} do not agree",
            left.ty(),
            right.ty()
        );
        Ok([other_axes(left.rank(), &left_named), other_axes(right.rank(), &right_named)])
    }
}

impl<'b> Tensor<'b> {
    /// `sizes` is `[groups]`, or has that for each element of the batch and of the axes of the ragged one's kind
    /// that come before it. What lies past the last group counts as zero.
    pub fn ragged_dot(
        self,
        right: Self,
        sizes: Self,
        dimensions: &RaggedDimensions,
        element: Element,
    ) -> Result<Self> {
        let &RaggedDimensions { ref dot, ragged, group } = dimensions;
        let DotDimensions { batching, contracting } = dot;
        let free = dimensions.free_axes(self, right)?;
        let (left_dims, right_dims) = (self.dims(), right.dims());
        let place = |axes: &[usize]| axes.iter().position(|&axis| axis == ragged);
        ensure!(
            group.is_some() == place(&free[0]).is_some(),
            InvalidArgument,
            "the right operand has a group dimension just when the ragged one is neither batching nor contracting"
        );
        let Some(place) = place(&free[0]).or(place(&contracting[0])) else {
            return self.dot_general(right, dot, element);
        };

        // The ragged axis is one of the rows or one of the depths.
        let kind = if group.is_some() { &free[0] } else { &contracting[0] };
        let outer = pick(&left_dims, &[&batching[0][..], &kind[..place]].concat());
        let groups = sizes.dims().last().copied().unwrap_or(0);
        let sizes_dims = [&outer[..], &[groups]].concat();
        ensure!(
            sizes.element().is_integer()
                && (sizes.rank() == 1 || sizes.dims() == sizes_dims)
                && group.is_none_or(|axis| right_dims[axis] == groups),
            InvalidArgument,
            "group sizes of {} do not suit {} and {}",
            sizes.ty(),
            self.ty(),
            right.ty()
        );
        let [batch, rows, depth] =
            [&batching[0], &free[0], &contracting[0]].map(|axes| pick(&left_dims, axes));
        let columns = pick(&right_dims, &free[1]);
        let dims = [group.is_none().then_some(groups).as_slice(), &batch, &rows, &columns].concat();
        if groups == 0 || self.count() == 0 || right.count() == 0 {
            return self.builder.full(element, &dims, 0.0);
        }

        let (lines, length) = (element_count(&outer), left_dims[ragged]);
        let sizes = sizes.broadcast_to(&sizes_dims)?.reshape(&[lines, groups])?;
        let (batch, columns) = (element_count(&batch), element_count(&columns));
        let (inner, wide) = (
            element_count(&pick(&left_dims, &kind[place + 1..])),
            accumulator([self.element(), right.element(), element]),
        );
        let (left, right) = (self.before_widening_to(wide)?, right.before_widening_to(wide)?);
        let product = if let Some(group) = group {
            let depth = element_count(&depth);
            let left = left.transpose(&[&batching[0][..], &free[0], &contracting[0]].concat())?;
            let right = right.transpose(&[&batching[1][..], &[group], &contracting[1], &free[1]].concat())?;
            Tiles::new(sizes, length, ROWS_TO_LOAD_A_MATRIX.div_ceil(inner))?.multiply_rows(
                left.reshape(&[lines, length, inner, depth])?,
                right.reshape(&[batch, groups, depth, columns])?,
                element,
            )?
        } else {
            let side = |operand: Self, side: usize, width: usize| {
                let order = [&batching[side][..], &contracting[side], &free[side]].concat();
                operand.transpose(&order)?.reshape(&[lines, length, inner, width])
            };
            let operands = [side(left, 0, element_count(&rows))?, side(right, 1, columns)?];
            Tiles::new(sizes, length, DEPTHS_TO_ADD_A_MATRIX.div_ceil(inner))?
                .multiply_depths(operands, batch, wide)?
        };
        Ok(product.reshape(&dims)?.convert(element))
    }
}

/// A line is one ragged axis, with its own sizes.
struct Tiles<'b> {
    builder: &'b Builder,
    /// The lines, the tiles of each, and their length.
    dims: [usize; 3],
    /// `[lines, groups]`: where each group ends, and how many unused places then follow in its last tile.
    ends: Tensor<'b>,
    gaps: Tensor<'b>,
    /// `[lines, tiles]`. It is the count of groups for a tile that is not needed.
    groups: Tensor<'b>,
    /// `[lines, tiles, length]`: where each place is on the ragged axis.
    sources: Tensor<'b>,
}

impl<'b> Tiles<'b> {
    fn new(sizes: Tensor<'b>, length: usize, overhead: usize) -> Result<Self> {
        let (builder, [lines, groups]) = (sizes.builder, [0, 1].map(|axis| sizes.dims()[axis]));
        let count = |tile: usize| (length + groups.min(length) * (tile - 1)) / tile;
        let lengths = (0..=MOST_DOUBLINGS).map(|power| 1 << power);
        let tile = lengths.min_by_key(|&tile| count(tile) * (tile + overhead)).unwrap_or(1);
        let dims = [lines, count(tile), tile];
        super::check_positions(
            "a ragged dimension in tiles of",
            builder.full(Element::I32, &dims[1..], 0.0)?,
        )?;

        let add = builder.binary_combiner(Binary::Add, Element::I32)?;
        let sizes = if sizes.element().bits() < 32 { sizes.convert(Element::I32) } else { sizes };
        let sizes = sizes.max(0.0).min(length as f64).convert(Element::I32);
        let ends = builder.scan(&[sizes], 1, &add)?[0].min(length as f64);
        let gaps = (ends.pad_axis(builder.scalar(Element::I32, 0.0), 1, 1, -1)? - ends) & (tile - 1) as f64;
        let padded_ends = ends + builder.scan(&[gaps], 1, &add)?[0];
        let starts = builder.iota(Element::I32, &dims[..2], 1)? * tile as f64;
        let groups = sum_of_ended(gaps.full_like(1.0), padded_ends, starts)?;
        let sources = (starts - sum_of_ended(gaps, padded_ends, starts)?).broadcast(&dims, &[0, 1])?
            + builder.iota(Element::I32, &dims, 2)?;
        Ok(Self { builder, dims, ends, gaps, groups, sources })
    }

    /// `[lines, length, inner, depth]` times `[batch, groups, depth, columns]`.
    fn multiply_rows(&self, left: Tensor<'b>, right: Tensor<'b>, element: Element) -> Result<Tensor<'b>> {
        let ([lines, tiles, tile], left_dims, right_dims) = (self.dims, left.dims(), right.dims());
        let (length, batch) = (left_dims[1], right_dims[0]);
        // An unused place has some other row, and its product is never read.
        let left = left.take_in_lines(self.sources)?.keep()?;
        let right = right
            .take_in_lines(self.groups.reshape(&[batch, lines / batch * tiles])?)?
            .reshape(&[lines, tiles, right_dims[2], right_dims[3]])?;
        let dimensions =
            DotDimensions { batching: [vec![0, 1], vec![0, 1]], contracting: [vec![4], vec![2]] };
        let product = left.dot_general(right, &dimensions, element)?;

        let rows = self.builder.iota(Element::I32, &[lines, length], 1)?;
        let places = rows + sum_of_ended(self.gaps, self.ends, rows)?;
        let result =
            product.reshape(&[lines, tiles * tile, left_dims[2] * right_dims[3]])?.take_in_lines(places)?;
        let total = self.ends.take(1, right_dims[1] - 1)?.broadcast(&[lines, length], &[0])?;
        Ok(result.replace_where(rows.ge(total).broadcast(&result.dims(), &[0, 1])?, 0.0))
    }

    /// `[groups, batch, rows, columns]`, from operands of `[lines, length, inner, rows or columns]`.
    fn multiply_depths(
        &self,
        operands: [Tensor<'b>; 2],
        batch: usize,
        element: Element,
    ) -> Result<Tensor<'b>> {
        let (builder, [lines, tiles, tile], groups) = (self.builder, self.dims, self.ends.dims()[1]);
        let matrix = operands[0].dims()[3] * operands[1].dims()[3];
        let turns = tiles.div_ceil((MOST_PARTIAL_SUMS / (lines * matrix)).max(1));
        let each = tiles.div_ceil(turns);
        let (zero, spare) = (builder.scalar(Element::I32, 0.0), (turns * each - tiles) as i64);
        let all_owners = self.groups.pad_axis(builder.scalar(Element::I32, groups as f64), 1, 0, spare)?;
        let all_sources = self.sources.pad_axis(zero, 1, 0, spare)?;
        let sums = builder.repeat(
            turns,
            &[builder.full(element, &[groups, batch, matrix], 0.0)?],
            |turn, sums| {
                let (corner, dims) = ([zero, turn * each as f64, zero], [lines, each, tile]);
                let owners = all_owners.dynamic_slice(&corner[..2], &dims[..2])?;
                let sources = all_sources.dynamic_slice(&corner, &dims)?;
                let is_unused = sources.ge(self.ends.take_in_lines(owners)?.broadcast(&dims, &[0, 1])?);
                // Both sides are masked, so that an infinity in one group stays out of the others.
                let [left, right] = operands.map(|operand| {
                    let tiled = operand.take_in_lines(sources)?;
                    tiled.replace_where(is_unused.broadcast(&tiled.dims(), &[0, 1, 2])?, 0.0).keep()
                });
                let dimensions = DotDimensions {
                    batching: [vec![0, 1], vec![0, 1]],
                    contracting: [vec![2, 3], vec![2, 3]],
                };
                let product = left?.dot_general(right?, &dimensions, element)?;

                let dims = [batch, lines / batch * each, matrix];
                let owners = owners.reshape(&dims[..2])?;
                let starts =
                    (owners * batch as f64 + builder.iota(Element::I32, &dims[..2], 0)?) * matrix as f64;
                let positions = (starts.broadcast(&dims, &[0, 1])? + builder.iota(Element::I32, &dims, 2)?)
                    .replace_where(owners.ge(groups as f64).broadcast(&dims, &[0, 1])?, -1.0);
                let (rows, add) = (
                    Collisions::Rows { length: matrix, period: 1 },
                    builder.binary_combiner(Binary::Add, element)?,
                );
                builder.scatter_at(sums, positions, &[product.reshape(&dims)?], rows, &add)
            },
        )?;
        Ok(sums[0])
    }
}

/// For each of `[lines, places]`, the sum of the values of its line's groups that end at or before it.
fn sum_of_ended<'b>(values: Tensor<'b>, ends: Tensor<'b>, places: Tensor<'b>) -> Result<Tensor<'b>> {
    let dims = [&places.dims()[..], &ends.dims()[1..]].concat();
    let goes_on = ends.broadcast(&dims, &[0, 2])?.gt(places.broadcast(&dims, &[0, 1])?);
    values.broadcast(&dims, &[0, 2])?.replace_where(goes_on, 0.0).sum(&[2])
}
