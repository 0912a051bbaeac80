//! The attributes of an operation, and typed access to them by name.

use std::borrow::Cow;
use std::sync::Arc;

use super::dense::Dense;
use super::limits::{MAX_RANK, NODE_BYTES};
use super::spmd::Reshard;
use super::syntax::Type;
use crate::error::{Error, Result, error};
use crate::ir::{Element, Float};

pub type Name = Cow<'static, str>;

#[derive(Clone, Debug)]
pub enum Attribute {
    Unit,
    Bool(bool),
    Integer(i64, Element),
    Float(f64, Float),
    String(String),
    Symbol(String),
    Type(Type),
    List(Vec<Attribute>),
    /// `array<i64: 1, 2>`, of integers or `Bool`.
    Array(Vec<i64>, Element),
    Dense(Dense),
    Dictionary(Attributes),
    /// `#stablehlo<kind CASE>`
    Enum {
        kind: Name,
        case: Name,
    },
    /// `#stablehlo.kind<field = value>`
    Record {
        kind: Name,
        fields: Attributes,
    },
    /// One of Shardy's, as text. Only a program over several devices needs it understood.
    Shardy(String),
    /// Made by the partitioner, and never read or printed.
    Reshard(Arc<Reshard>),
    /// One that cannot change a result, such as a layout. It is not decoded.
    Ignored,
}

impl Attribute {
    pub fn integer(value: i64) -> Self {
        Self::Integer(value, Element::I64)
    }

    pub fn integer_list(values: impl IntoIterator<Item = i64>) -> Self {
        Self::List(values.into_iter().map(Self::integer).collect())
    }

    /// Of a number's stored bits.
    pub fn number(element: Element, bits: u64) -> Self {
        match element {
            Element::Bool => Self::Bool(bits != 0),
            Element::Float(float) => Self::Float(float.decode(bits), float),
            _ => Self::Integer(element.integer(bits) as i64, element),
        }
    }

    /// Roughly how many nodes it takes, without a constant's data.
    pub fn nodes(&self) -> usize {
        1 + match self {
            Self::String(text) | Self::Symbol(text) | Self::Shardy(text) => text.len() / NODE_BYTES,
            Self::Array(values, _) => size_of_val(&values[..]) / NODE_BYTES,
            Self::List(items) => items.iter().map(Self::nodes).sum(),
            Self::Dictionary(fields) | Self::Record { fields, .. } => fields.nodes(),
            _ => 0,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Integer(value, _) => Some(value),
            Self::Bool(value) => Some(value.into()),
            _ => None,
        }
    }

    /// Integers in any of the spellings that StableHLO has had, flattened.
    pub fn as_integers(&self) -> Option<Vec<i64>> {
        match self {
            Self::Array(values, _) => Some(values.clone()),
            Self::List(items) => items.iter().map(Self::as_integer).collect(),
            // The longest list is a padding, with two numbers for each dimension.
            Self::Dense(dense) if dense.ty.count() <= 2 * MAX_RANK => dense.integers(),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Symbol(text) => Some(text),
            Self::Enum { case, .. } => Some(case),
            _ => None,
        }
    }

    pub fn as_fields(&self) -> Option<&Attributes> {
        match self {
            Self::Dictionary(fields) | Self::Record { fields, .. } => Some(fields),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Attributes(pub Vec<(Name, Attribute)>);

static NONE: Attributes = Attributes(Vec::new());

impl Attributes {
    pub fn push(&mut self, name: impl Into<Name>, value: Attribute) {
        self.0.push((name.into(), value));
    }

    pub fn set(&mut self, name: &'static str, value: Attribute) {
        self.take(name);
        self.push(name, value);
    }

    pub fn nodes(&self) -> usize {
        self.0.iter().map(|(_, value)| value.nodes()).sum()
    }

    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// An ignored one does not count, since a blob's program is printed without it.
    pub fn has(&self, name: &str) -> bool {
        !matches!(self.get(name), None | Some(Attribute::Ignored))
    }

    pub fn take(&mut self, name: &str) -> Option<Attribute> {
        Some(self.0.remove(self.0.iter().position(|(key, _)| key == name)?).1)
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        self.required(name, "an integer", Attribute::as_integer)
    }

    pub fn integer_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional(name, "an integer", Attribute::as_integer)?.unwrap_or(default))
    }

    /// A size or the number of a dimension.
    pub fn size(&self, name: &str) -> Result<usize> {
        to_size(name, self.integer(name)?)
    }

    pub fn size_or(&self, name: &str, default: usize) -> Result<usize> {
        if self.get(name).is_some() { self.size(name) } else { Ok(default) }
    }

    /// Empty when absent.
    pub fn integers(&self, name: &str) -> Result<Vec<i64>> {
        Ok(self.optional(name, "a short list of integers", Attribute::as_integers)?.unwrap_or_default())
    }

    /// Empty when absent.
    pub fn sizes(&self, name: &str) -> Result<Vec<usize>> {
        self.integers(name)?.into_iter().map(|value| to_size(name, value)).collect()
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.required(name, "a float", |found| match found {
            Attribute::Float(value, _) => Some(*value),
            _ => None,
        })
    }

    pub fn flag_or(&self, name: &str, default: bool) -> Result<bool> {
        let flag = self.optional(name, "true or false", |found| match found {
            Attribute::Unit => Some(true),
            _ => found.as_integer().map(|value| value != 0),
        });
        Ok(flag?.unwrap_or(default))
    }

    /// False when absent.
    pub fn flag(&self, name: &str) -> Result<bool> {
        self.flag_or(name, false)
    }

    /// A string, a symbol or the case of an enumeration.
    pub fn text(&self, name: &str) -> Result<&str> {
        self.required(name, "a name", Attribute::as_text)
    }

    pub fn text_or<'a>(&'a self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.optional(name, "a name", Attribute::as_text)?.unwrap_or(default))
    }

    /// The meaning of an enumeration's case.
    pub fn choice<T: Copy>(&self, name: &str, cases: &[(&str, T)]) -> Result<T> {
        let found = self.text(name)?;
        let case = cases.iter().find(|(case, _)| *case == found);
        case.map(|(_, meaning)| *meaning).ok_or_else(|| error!(InvalidArgument, "`{name}` cannot be {found}"))
    }

    /// Empty when absent.
    pub fn list(&self, name: &str) -> Result<&[Attribute]> {
        let list = self.optional(name, "a list", |found| match found {
            Attribute::List(items) => Some(items.as_slice()),
            _ => None,
        });
        Ok(list?.unwrap_or_default())
    }

    /// Of a record or a dictionary; empty when absent.
    pub fn fields(&self, name: &str) -> Result<&Self> {
        Ok(self.optional(name, "a record", Attribute::as_fields)?.unwrap_or(&NONE))
    }

    pub fn dense(&self, name: &str) -> Result<&Dense> {
        self.required(name, "a tensor constant", |found| match found {
            Attribute::Dense(dense) => Some(dense),
            _ => None,
        })
    }

    fn optional<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(&'a Attribute) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(|found| convert(found).ok_or_else(|| must_be(name, expected))).transpose()
    }

    fn required<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(&'a Attribute) -> Option<T>,
    ) -> Result<T> {
        self.optional(name, expected, convert)?
            .ok_or_else(|| error!(InvalidArgument, "the attribute `{name}` is missing"))
    }
}

fn to_size(name: &str, value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| must_be(name, "zero or more"))
}

fn must_be(name: &str, expected: &str) -> Error {
    error!(InvalidArgument, "the attribute `{name}` must be {expected}")
}
