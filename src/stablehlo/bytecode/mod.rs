//! Reads MLIR bytecode that holds VHLO, StableHLO's versioned form, or the dialects themselves.
//!
//! A file is a set of tables (strings, operation names, attributes, types, properties) and one tree of
//! operations that refers to them by index. A table's entry is decoded only when an operation uses it.

mod attributes;
mod cursor;
mod mesh_axes;
mod operations;
mod shardy;
mod tables;
mod types;
mod unversioned;
mod vhlo;

use std::collections::HashMap;

use bytes::Bytes;

use self::cursor::Cursor;
use self::tables::Tables;
use super::OLDEST_VERSION;
use super::dense::Dense;
use super::limits::Meter;
use super::syntax::{Module, Type, ValueId, Values};
use crate::error::{Result, ensure};
use crate::ir::{Literal, Location};

pub const MAGIC: &[u8] = b"ML\xefR";

/// The version of the container. Every StableHLO from 1.0.0 on writes this one.
const FORMAT_VERSION: u64 = 6;

pub fn read(source: &Bytes) -> Result<Module> {
    let mut file = Cursor::new(source);
    file.take(MAGIC.len() as u64)?;
    let version = file.number()?;
    let producer = String::from_utf8_lossy(file.terminated()?);
    let [major, minor, patch] = OLDEST_VERSION;
    ensure!(
        version == FORMAT_VERSION,
        Unimplemented,
        "the program is MLIR bytecode of version {version}, from {producer:.40}, and only version \
         {FORMAT_VERSION} is read: serialize it for StableHLO {major}.{minor}.{patch} or later, or pass text"
    );
    let tables = Tables::read(file)?;
    let mut reader = Reader {
        source,
        tables: &tables,
        meter: Meter::new(source.len()),
        values: Values::default(),
        names: HashMap::new(),
        locations: vec![None; tables.attributes.len()],
        tensor_types: vec![None; tables.types.len()],
        constants: HashMap::new(),
        resources: tables
            .resources
            .iter()
            .map(|it| it.map(|bytes| Literal::new(source.slice_ref(bytes))))
            .collect(),
    };
    let root = reader.root()?;
    let locations = reader.locations.into_iter().map(Option::flatten).collect();
    Ok(Module { root, values: reader.values, locations, names: reader.names })
}

struct Reader<'a> {
    source: &'a Bytes,
    tables: &'a Tables<'a>,
    meter: Meter,
    values: Values,
    names: HashMap<ValueId, String>,
    resources: Vec<Option<Literal>>,
    // What has been decoded already, by its index in the file's table.
    locations: Vec<Option<Location>>,
    tensor_types: Vec<Option<Type>>,
    constants: HashMap<u64, Dense>,
}
