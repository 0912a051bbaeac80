//! Bounds-checked reading of the bytecode's primitives.

use crate::error::{Error, Result, error};
use crate::ir::little_endian;

/// A position in a stretch of the file.
#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    /// From the start of the file, for alignment and for errors.
    offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { rest: file, offset: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn damaged(&self, what: impl std::fmt::Display) -> Error {
        error!(InvalidArgument, "the bytecode is truncated or damaged: {what} at byte {}", self.offset)
    }

    /// Splits off the next `length` bytes.
    pub fn take(&mut self, length: u64) -> Result<Self> {
        let split = usize::try_from(length).ok().and_then(|length| self.rest.split_at_checked(length));
        let (taken, rest) = split.ok_or_else(|| self.damaged("the data ends early"))?;
        let taken = Self { rest: taken, offset: self.offset };
        *self = Self { rest, offset: self.offset + taken.rest.len() };
        Ok(taken)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?.rest[0])
    }

    /// The first byte's trailing zeros say how many more bytes there are.
    pub fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros();
        let high = little_endian(self.take(more.into())?.rest);
        Ok(if first == 0 { high } else { (high << 8 | u64::from(first)) >> (more + 1) })
    }

    /// A number whose lowest bit is a flag.
    pub fn flagged(&mut self) -> Result<(u64, bool)> {
        self.number().map(|number| (number >> 1, number & 1 == 1))
    }

    pub fn signed(&mut self) -> Result<i64> {
        self.flagged().map(|(magnitude, negative)| if negative { !magnitude } else { magnitude } as i64)
    }

    /// The bits of an integer or float whose width is known.
    pub fn bits(&mut self, width: u32) -> Result<u64> {
        if width <= 8 { self.byte().map(u64::from) } else { self.signed().map(|bits| bits as u64) }
    }

    /// A count, then that many items. Each takes a byte at least, which bounds the memory used.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    /// A length, then that many bytes.
    pub fn blob(&mut self) -> Result<Self> {
        let length = self.number()?;
        self.take(length)
    }

    /// Text that ends with a zero byte.
    pub fn terminated(&mut self) -> Result<&'a [u8]> {
        let length = self.rest.iter().position(|&byte| byte == 0).unwrap_or(self.rest.len());
        let text = self.take(length as u64)?.rest;
        self.byte()?;
        Ok(text)
    }

    /// A section's identifier and contents.
    pub fn section(&mut self) -> Result<(u8, Self)> {
        const IS_ALIGNED: u8 = 0x80;
        let (header, length) = (self.byte()?, self.number()?);
        if header & IS_ALIGNED != 0 {
            let alignment = self.number()?;
            self.align(alignment)?;
        }
        Ok((header & !IS_ALIGNED, self.take(length)?))
    }

    /// Skips the padding up to a multiple of so many bytes.
    pub fn align(&mut self, alignment: u64) -> Result<()> {
        if !alignment.is_power_of_two() {
            return Err(self.damaged("an alignment is not a power of two"));
        }
        self.take((self.offset as u64).wrapping_neg() % alignment).map(drop)
    }

    /// Looks up an index that was read here.
    pub fn find<'t, T>(&self, table: &'t [T], index: u64, what: &str) -> Result<&'t T> {
        let found = usize::try_from(index).ok().and_then(|index| table.get(index));
        found.ok_or_else(|| self.damaged(format_args!("{what} {index} does not exist")))
    }

    /// Reads an index and looks it up.
    pub fn entry<'t, T>(&mut self, table: &'t [T], what: &str) -> Result<&'t T> {
        let index = self.number()?;
        self.find(table, index, what)
    }
}
