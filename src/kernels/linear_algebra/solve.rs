//! Forward substitution, a tile of rows at a time.
//!
//! For rows 16 to 23, the crew shares out the products with the 16 unknowns that it has, and pools eight
//! sums. Each member then solves the 8 by 8 triangle in registers. So a small system has no loop at all.

use super::crew::Crew;
use super::number::Number;
use crate::index::Index;

pub fn substitute(crew: &Crew<'_, '_, '_>, unit_diagonal: bool) {
    let (size, height) = (crew.problem.rows, crew.config.tile[0]);
    let tiles = size / height;
    crew.steps(crew.span(tiles), |tile| {
        solve_rows(crew, crew.index(tile, tiles) * height, height, unit_diagonal)
    });
    if !size.is_multiple_of(height) {
        solve_rows(crew, crew.emitter.indices.constant(tiles * height), size % height, unit_diagonal);
    }
}

fn solve_rows<'t>(crew: &Crew<'_, 't, '_>, first: Index<'t>, height: usize, unit_diagonal: bool) {
    let (emitter, problem, width) = (crew.emitter, crew.problem, crew.config.tile[1]);
    let ((matrix, band), size) = (crew.member.job.divide(problem.columns / width), problem.rows);
    let coefficient = |row: usize, column| crew.operand(0, (matrix * size + first + row) * size + column);
    let position =
        |row: Index<'t>, column: usize| (matrix * size + row) * problem.columns + band * width + column;
    let buffers = crew.buffers(0);

    let mut tile: Vec<_> = (0..height * width)
        .map(|at| crew.operand(problem.parts(), position(first + at / width, at % width)))
        .collect();
    let quads = first.range().1 as usize / 4;
    if quads > 0 {
        let totals: Vec<_> = tile.iter().map(|_| crew.zero().register()).collect();
        crew.share(crew.span(quads).before(emitter.number(first) / 4), |quad| {
            let quad = crew.index(quad, quads);
            for known in (0..4).map(|place| quad * 4 + place) {
                for column in 0..width {
                    let at = emitter.number(position(known, column));
                    let unknown = Number::from_parts(buffers.iter().map(|buffer| buffer.load(at, 0, false)));
                    (0..height).for_each(|row| {
                        totals[row * width + column].add_product(coefficient(row, known), unknown)
                    });
                }
            }
        });
        let sums = crew.sums(&Vec::from_iter(totals.iter().map(|total| total.get())));
        tile.iter_mut().zip(sums).for_each(|(side, sum)| *side = *side - sum);
    }
    for at in 0..height * width {
        let (row, column) = (at / width, at % width);
        let rest = (0..row).fold(tile[at], |rest, known| {
            rest.plus_product(-coefficient(row, first + known), tile[known * width + column])
        });
        tile[at] = if unit_diagonal { rest } else { rest / coefficient(row, first + row) };
    }
    crew.lead(|| {
        for (row, numbers) in tile.chunks(width).enumerate() {
            let positions: Vec<_> = (0..width).map(|column| position(first + row, column)).collect();
            for (part, &buffer) in buffers.iter().enumerate() {
                let scalars: Vec<_> = numbers.iter().filter_map(|number| number.parts().nth(part)).collect();
                emitter.store_to(buffer, &positions, &scalars);
            }
        }
    });
    crew.barrier();
}
