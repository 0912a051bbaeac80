//! Parses Shardy's meshes and shardings, such as `#sdy.sharding<@mesh, [{"x", "y":(1)2}, {?}], unreduced={"z"}>`.

use std::rc::Rc;

use super::annotations::Annotation;
use super::mesh::Mesh;
use super::sharding::{Axis, Sharding};
use crate::error::{Result, ensure, error};
use crate::ir::Grid;
use crate::stablehlo::text::scanner::Scanner;

pub fn parse_mesh(text: &str) -> Result<Mesh> {
    let mut scanner = Scanner::new(text);
    scanner.expect("#sdy.")?;
    mesh(&mut scanner)
}

/// `mesh<["x"=2, "y"=2], device_ids=[3, 2, 1, 0]>`
fn mesh(scanner: &mut Scanner<'_>) -> Result<Mesh> {
    scanner.expect("mesh")?;
    scanner.expect("<")?;
    let axes = list(scanner, "[]", |scanner| {
        let name = scanner.string()?;
        scanner.expect("=")?;
        Ok((name, count(scanner)?))
    })?;
    let mut partitions = Vec::new();
    if scanner.eat(",") {
        scanner.keyword("device_ids")?;
        partitions = list(scanner, "[]", number)?;
    }
    scanner.expect(">")?;
    Ok(Mesh { axes, partitions })
}

/// One sharding, or one for each value.
pub fn parse(text: &str, meshes: &[(&str, Rc<Mesh>)], grid: Grid) -> Result<Vec<Annotation>> {
    let scanner = &mut Scanner::new(text);
    if scanner.eat("#sdy.sharding_per_value") {
        scanner.expect("<")?;
        return list(scanner, "[]", |scanner| sharding(scanner, meshes, grid));
    }
    ensure!(scanner.eat("#sdy.sharding"), Unimplemented, "{text:.200} is not a sharding that is supported");
    Ok(vec![sharding(scanner, meshes, grid)?])
}

/// `#sdy<manual_axes{"x"}>`, in the first of the meshes that has them all.
pub fn manual_axes<'a>(
    text: &str,
    mut meshes: impl Iterator<Item = &'a Rc<Mesh>>,
    grid: Grid,
) -> Result<Vec<Axis>> {
    let scanner = &mut Scanner::new(text);
    ["#sdy", "<", "manual_axes"].into_iter().try_for_each(|word| scanner.expect(word))?;
    let names = list(scanner, "{}", Scanner::string)?;
    let mesh = meshes.find(|mesh| names.iter().all(|name| mesh.axes.iter().any(|(own, _)| own == name)));
    let axis = |name: &String| {
        mesh.ok_or_else(|| error!(InvalidArgument, "no mesh has the manual axis {name:.100}"))?
            .axis(name, None, grid)
    };
    Ok(names.iter().map(axis).collect::<Result<Vec<_>>>()?.concat())
}

fn sharding(scanner: &mut Scanner<'_>, meshes: &[(&str, Rc<Mesh>)], grid: Grid) -> Result<Annotation> {
    scanner.expect("<")?;
    let mesh = if scanner.sees("@") {
        let name = scanner.symbol()?;
        let found = meshes.iter().find(|(own, _)| *own == name);
        found.ok_or_else(|| error!(InvalidArgument, "there is no mesh @{name:.100}"))?.1.clone()
    } else {
        Rc::new(mesh(scanner)?)
    };
    scanner.expect(",")?;
    let dims = list(scanner, "[]", |scanner| {
        let axes = axes(scanner, &mesh, grid)?;
        // A priority, such as `p1`, only steers propagation.
        if scanner.peek_word().starts_with('p') {
            scanner.word()?;
        }
        Ok(axes)
    })?;
    let mut unreduced = Vec::new();
    while scanner.eat(",") {
        let kind = scanner.word()?;
        scanner.expect("=")?;
        ensure!(
            scanner.eat_word("sum") || scanner.sees("{"),
            Unimplemented,
            "only a sum may be left unreduced"
        );
        let listed = axes(scanner, &mesh, grid)?;
        unreduced.extend(listed.into_iter().filter(|_| kind == "unreduced"));
    }
    scanner.expect(">")?;
    unreduced.sort();
    let only_partition = mesh.partitions.first().copied().filter(|_| mesh.axes.is_empty());
    Ok(Annotation { sharding: Some(Sharding { dims, unreduced }), only_partition, mesh: Some(mesh) })
}

/// `{"x", "y":(2)2, ?}`
fn axes(scanner: &mut Scanner<'_>, mesh: &Mesh, grid: Grid) -> Result<Vec<Axis>> {
    let listed = list(scanner, "{}", |scanner| {
        if scanner.eat("?") {
            return Ok(Vec::new());
        }
        let (name, mut part) = (scanner.string()?, None);
        if scanner.eat(":") {
            scanner.expect("(")?;
            let before = count(scanner)?;
            scanner.expect(")")?;
            part = Some((before, count(scanner)?));
        }
        mesh.axis(&name, part, grid)
    });
    Ok(listed?.concat())
}

/// Items with commas between them, inside a pair of brackets such as `"[]"`.
pub fn list<'a, T>(
    scanner: &mut Scanner<'a>,
    brackets: &str,
    mut item: impl FnMut(&mut Scanner<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let ((open, close), mut items) = (brackets.split_at(1), Vec::new());
    scanner.expect(open)?;
    while !scanner.eat(close) {
        if !items.is_empty() {
            scanner.expect(",")?;
        }
        items.push(item(scanner)?);
    }
    Ok(items)
}

pub fn number(scanner: &mut Scanner<'_>) -> Result<usize> {
    usize::try_from(scanner.integer()?).map_err(|_| scanner.expected("no negative number before this"))
}

pub fn count(scanner: &mut Scanner<'_>) -> Result<usize> {
    Some(number(scanner)?)
        .filter(|&count| count > 0)
        .ok_or_else(|| scanner.expected("no size of zero before this"))
}
