//! Symbolic positions: sums of atoms with known ranges.
//!
//! The ranges let most divisions cancel, and show when four neighbours can load as one vector.
//! Everything is interned, so equal expressions have equal ids.
//!
//! With `t` in `0..1000`, position `4t + 3` of a matrix 40 wide is in row `t / 10`, as `4t` is. So a
//! thread's four elements share one load of a value that is broadcast along the rows.

pub mod access;
mod division;
mod store_map;

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::{Add, Mul, Sub};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

pub use store_map::StoreMap;

use crate::ir::Value;

/// The arena that a kernel's or a pass's indices are interned in.
#[derive(Default)]
pub struct Indices(RefCell<Tables>);

/// A symbolic integer, such as `4t + 3`. Arithmetic on it writes no code.
#[derive(Clone, Copy)]
pub struct Index<'a> {
    arena: &'a Indices,
    pub id: IndexId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IndexId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AtomId(u32);

/// A number from zero up to a known maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// Variables are numbered in the order in which they are made.
    Variable(usize),
    Quotient(IndexId, i64),
    Remainder {
        dividend: IndexId,
        divisor: i64,
        quotient: IndexId,
    },
    /// The index where it is within `0..=max`, and otherwise any number there.
    Confined(IndexId, i64),
    /// An element of an integer tensor, clamped to `0..=max`.
    Read(Value, IndexId, i64),
    /// The index times a factor that varies with the program's sizes.
    Multiple(IndexId, i64),
}

/// Whether the range of an index changes with the program's sizes, in a kernel that serves many of them.
/// Such a kernel takes at run time what the index is divided by and compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variation {
    None,
    /// An axis whose size is a multiple of four still has quads, and so other code than one whose size is not.
    InQuads,
    Any,
}

/// Holds where `0 <= index < limit`.
#[derive(Clone, Copy)]
pub struct Within<'a> {
    pub index: Index<'a>,
    pub limit: i64,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    /// Atoms with their factors; those that change least often come first.
    pub terms: SmallVec<[(AtomId, i64); 4]>,
    pub constant: i64,
}

#[derive(Default)]
struct Tables {
    atoms: Vec<AtomFacts>,
    atom_ids: FxHashMap<Atom, AtomId>,
    sums: Vec<Sum>,
    sum_ids: HashTable<IndexId>,
    variables: usize,
}

#[derive(Clone, Copy)]
struct AtomFacts {
    atom: Atom,
    max: i64,
    /// The newest variable in it, which belongs to the innermost loop.
    newest: usize,
    variation: Variation,
}

impl Indices {
    pub fn constant(&self, constant: usize) -> Index<'_> {
        self.intern(Sum { constant: constant as i64, ..Sum::default() })
    }

    /// The next variable, over `0..extent`.
    pub fn variable(&self, extent: usize) -> Index<'_> {
        self.variable_with(extent, Variation::None)
    }

    pub fn variable_with(&self, extent: usize, variation: Variation) -> Index<'_> {
        let number = self.variable_count();
        self.0.borrow_mut().variables += 1;
        self.atom_index(AtomFacts {
            atom: Atom::Variable(number),
            max: extent as i64 - 1,
            newest: number,
            variation,
        })
    }

    /// Any position in a tensor of these dimensions, with the next variables as its coordinates.
    pub fn position(&self, dims: &[usize]) -> Index<'_> {
        dims.iter().fold(self.constant(0), |outer, &size| outer * size + self.variable(size))
    }

    pub fn variable_count(&self) -> usize {
        self.0.borrow().variables
    }

    pub fn get(&self, id: IndexId) -> Index<'_> {
        Index { arena: self, id }
    }

    pub fn atom(&self, id: AtomId) -> Atom {
        self.facts(id).atom
    }

    pub fn varies(&self, id: AtomId) -> bool {
        self.facts(id).variation != Variation::None
    }

    fn facts(&self, id: AtomId) -> AtomFacts {
        self.0.borrow().atoms[id.0 as usize]
    }

    fn atom_index(&self, facts: AtomFacts) -> Index<'_> {
        let mut sum = Sum::default();
        if facts.max > 0 {
            let Tables { atoms, atom_ids, .. } = &mut *self.0.borrow_mut();
            let id = *atom_ids.entry(facts.atom).or_insert_with(|| {
                atoms.push(facts);
                AtomId(atoms.len() as u32 - 1)
            });
            sum.terms.push((id, 1));
        }
        self.intern(sum)
    }

    fn intern(&self, mut sum: Sum) -> Index<'_> {
        let Tables { atoms, sums, sum_ids, .. } = &mut *self.0.borrow_mut();
        sum.terms.sort_unstable_by_key(|&(atom, _)| (atoms[atom.0 as usize].newest, atom));
        sum.terms.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
        sum.terms.retain(|term| term.1 != 0);
        let hash = FxBuildHasher.hash_one(&sum);
        if let Some(&id) = sum_ids.find(hash, |id| sums[id.0 as usize] == sum) {
            return self.get(id);
        }
        let id = IndexId(sums.len() as u32);
        sums.push(sum);
        sum_ids.insert_unique(hash, id, |id| FxBuildHasher.hash_one(&sums[id.0 as usize]));
        self.get(id)
    }
}

impl<'a> Index<'a> {
    pub fn arena(self) -> &'a Indices {
        self.arena
    }

    pub fn sum(self) -> Sum {
        let Sum { ref terms, constant } = self.arena.0.borrow().sums[self.id.0 as usize];
        // Unlike `clone`, this copies the terms in one go.
        Sum { terms: SmallVec::from_slice(terms), constant }
    }

    /// The least and the greatest value.
    pub fn range(self) -> (i64, i64) {
        let Tables { atoms, sums, .. } = &*self.arena.0.borrow();
        let Sum { ref terms, constant } = sums[self.id.0 as usize];
        let reaches = terms.iter().map(|&(atom, factor)| atoms[atom.0 as usize].max * factor);
        reaches.fold((constant, constant), |(low, high), reach| (low + reach.min(0), high + reach.max(0)))
    }

    /// The number of the last variable that it depends on; zero for a constant.
    pub fn newest_variable(self) -> usize {
        self.sum().terms.last().map_or(0, |&(atom, _)| self.arena.facts(atom).newest)
    }

    pub fn varies(self) -> bool {
        self.variation() != Variation::None
    }

    fn variation(self) -> Variation {
        let Tables { atoms, sums, .. } = &*self.arena.0.borrow();
        let terms = sums[self.id.0 as usize].terms.iter();
        terms.map(|&(atom, _)| atoms[atom.0 as usize].variation).max().unwrap_or(Variation::None)
    }

    /// Times a factor that varies. Its range has room for one more step, as that of a varying tile has.
    pub fn times_varying(self, factor: usize) -> Self {
        let (atom, newest) = (Atom::Multiple(self.id, factor as i64), self.newest_variable());
        let max = (self.range().1 + 1) * factor as i64;
        self.arena.atom_index(AtomFacts { atom, max, newest, variation: Variation::InQuads })
    }

    pub fn offset(self, by: i64) -> Self {
        if by == 0 {
            return self;
        }
        let sum = self.sum();
        self.arena.intern(Sum { constant: sum.constant + by, ..sum })
    }

    pub fn scaled(self, by: i64) -> Self {
        if by == 1 {
            return self;
        }
        let Sum { terms, constant } = self.sum();
        let terms = terms.iter().map(|&(atom, factor)| (atom, factor * by)).collect();
        self.arena.intern(Sum { terms, constant: constant * by })
    }

    /// The group of four elements that it lies in, when its place in the group is known.
    fn quad(self) -> Option<(Self, usize)> {
        self.place_in_group(4).map(|place| (self.split(4).0, place))
    }

    /// Its place in an aligned group of this size, if that is known.
    pub fn place_in_group(self, size: usize) -> Option<usize> {
        let Sum { terms, constant } = &self.arena.0.borrow().sums[self.id.0 as usize];
        let is_known = terms.iter().all(|(_, factor)| factor % size as i64 == 0);
        is_known.then(|| constant.rem_euclid(size as i64) as usize)
    }

    /// An index in `0..size` that equals this one where this one is there too, and the test for that.
    pub fn confine(self, size: usize) -> (Self, Option<Within<'a>>) {
        let (limit, (low, high)) = (size as i64, self.range());
        if low >= 0 && high < limit {
            return (self, None);
        }
        match self.quad() {
            // Neighbours stay neighbours, and share one test.
            Some((quad, place))
                if size.is_multiple_of(4) && low < high && self.variation() != Variation::Any =>
            {
                let (quad, test) = quad.confine(size / 4);
                (quad * 4 + place, test)
            }
            _ => (
                self.wrapped(Atom::Confined(self.id, limit - 1), limit - 1),
                Some(Within { index: self, limit }),
            ),
        }
    }

    /// Equal to this index where the tests of its confined terms hold, and otherwise any number at all.
    pub fn unconfined(self) -> Self {
        let Sum { terms, constant } = self.sum();
        terms.iter().fold(self.arena.constant(0).offset(constant), |sum, &(atom, factor)| {
            sum + match self.arena.atom(atom) {
                Atom::Confined(inner, _) => self.arena.get(inner).unconfined().scaled(factor),
                _ => self.arena.intern(Sum { terms: [(atom, factor)][..].into(), constant: 0 }),
            }
        })
    }

    /// The element of `tensor` at this position, as an index.
    pub fn read(self, tensor: Value, max: usize) -> Self {
        self.wrapped(Atom::Read(tensor, self.id, max as i64), max as i64)
    }

    fn wrapped(self, atom: Atom, max: i64) -> Self {
        let is_data = matches!(atom, Atom::Read(..));
        let variation = if is_data { Variation::None } else { self.variation().min(Variation::InQuads) };
        self.arena.atom_index(AtomFacts { atom, max, newest: self.newest_variable(), variation })
    }
}

impl Within<'_> {
    pub fn never_holds(self) -> bool {
        let (low, high) = self.index.range();
        high < 0 || low >= self.limit
    }
}

impl Add for Index<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let (mut sum, other) = (self.sum(), other.sum());
        sum.terms.extend(other.terms);
        sum.constant += other.constant;
        self.arena.intern(sum)
    }
}

impl Sub for Index<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.add(other.scaled(-1))
    }
}

impl Add<usize> for Index<'_> {
    type Output = Self;
    fn add(self, offset: usize) -> Self {
        self.offset(offset as i64)
    }
}

impl Mul<usize> for Index<'_> {
    type Output = Self;
    fn mul(self, factor: usize) -> Self {
        self.scaled(factor as i64)
    }
}
