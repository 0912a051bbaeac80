//! Splits a file into its sections, and those into entries, without decoding the entries.

use super::cursor::Cursor;
use super::vhlo::Opcode;
use crate::error::Result;

/// Longer than any real name, so that names cannot multiply the file's size.
const LONGEST_OPERATION_NAME: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Builtin,
    Chlo,
    Quant,
    Shardy,
    Stablehlo,
    Vhlo,
    Other,
}

/// An attribute or a type.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub dialect: Dialect,
    /// Otherwise it is in MLIR's text syntax.
    pub is_binary: bool,
    pub data: Cursor<'a>,
}

pub struct Tables<'a> {
    pub strings: Vec<&'a [u8]>,
    pub opcodes: Vec<Opcode>,
    pub attributes: Vec<Entry<'a>>,
    pub types: Vec<Entry<'a>>,
    pub properties: Vec<Cursor<'a>>,
    /// The data of `dense_resource` constants, unless it was left out.
    pub resources: Vec<Option<&'a [u8]>>,
    pub operations: Cursor<'a>,
}

impl<'a> Tables<'a> {
    pub fn read(mut file: Cursor<'a>) -> Result<Self> {
        let mut sections = [None; 9];
        while !file.is_empty() {
            let (id, contents) = file.section()?;
            *sections.get_mut(usize::from(id)).ok_or_else(|| file.damaged("a section is unknown"))? =
                Some(contents);
        }
        let [
            Some(strings),
            Some(mut names),
            Some(entries),
            Some(sizes),
            Some(operations),
            resources,
            resource_sizes,
            _,
            Some(mut properties),
        ] = sections
        else {
            return Err(file.damaged("a section is missing"));
        };
        let strings = read_strings(strings)?;
        let dialects = names.list(|names| read_dialect(names, &strings))?;
        let opcodes = read_opcodes(names, &strings, &dialects)?;
        let (attributes, types) = read_entries(sizes, entries, &dialects)?;
        let properties = properties.list(Cursor::blob)?;
        let resources = match resource_sizes {
            Some(sizes) => read_resources(sizes, resources.unwrap_or_default())?,
            None => Vec::new(),
        };
        Ok(Self { strings, opcodes, attributes, types, properties, resources, operations })
    }
}

/// The lengths come first, last string first, and count a closing zero byte.
fn read_strings(mut section: Cursor<'_>) -> Result<Vec<&[u8]>> {
    let lengths = section.list(Cursor::number)?;
    let string = |length| {
        let bytes = section.take(length)?.rest();
        Ok(bytes.strip_suffix(b"\0").unwrap_or(bytes))
    };
    lengths.into_iter().rev().map(string).collect()
}

fn read_dialect<'a>(section: &mut Cursor<'a>, strings: &[&'a [u8]]) -> Result<&'a [u8]> {
    let (name, has_version) = section.flagged()?;
    if has_version {
        section.section()?;
    }
    section.find(strings, name, "string").copied()
}

fn read_opcodes(mut section: Cursor<'_>, strings: &[&[u8]], dialects: &[&[u8]]) -> Result<Vec<Opcode>> {
    let _total = section.number()?;
    let mut opcodes = Vec::new();
    while !section.is_empty() {
        let dialect = *section.entry(dialects, "dialect")?;
        opcodes.extend(section.list(|section| {
            let (name, _is_registered) = section.flagged()?;
            let name = section.find(strings, name, "string")?;
            if dialect.len() + name.len() > LONGEST_OPERATION_NAME {
                return Err(section.damaged("an operation's name is too long"));
            }
            Ok(Opcode::new(&String::from_utf8_lossy(dialect), &String::from_utf8_lossy(name)))
        })?);
    }
    Ok(opcodes)
}

/// The attributes, then the types.
fn read_entries<'a>(
    mut sizes: Cursor<'a>,
    mut data: Cursor<'a>,
    dialects: &[&[u8]],
) -> Result<(Vec<Entry<'a>>, Vec<Entry<'a>>)> {
    let (attribute_count, type_count) = (sizes.number()?, sizes.number()?);
    let mut entries = Vec::new();
    while !sizes.is_empty() {
        let dialect = match *sizes.entry(dialects, "dialect")? {
            b"builtin" => Dialect::Builtin,
            b"chlo" => Dialect::Chlo,
            b"quant" => Dialect::Quant,
            b"sdy" => Dialect::Shardy,
            b"stablehlo" => Dialect::Stablehlo,
            b"vhlo" => Dialect::Vhlo,
            _ => Dialect::Other,
        };
        entries.extend(sizes.list(|sizes| {
            let (size, is_binary) = sizes.flagged()?;
            Ok(Entry { dialect, is_binary, data: data.take(size)? })
        })?);
    }
    if attribute_count.checked_add(type_count) != Some(entries.len() as u64) {
        return Err(sizes.damaged("the number of attributes and types is wrong"));
    }
    let types = entries.split_off(attribute_count as usize);
    Ok((entries, types))
}

/// Groups that belong to tools come first. Those of dialects follow, and are numbered together.
fn read_resources<'a>(mut sizes: Cursor<'a>, mut data: Cursor<'a>) -> Result<Vec<Option<&'a [u8]>>> {
    const BLOB: u8 = 0;
    let mut group = |sizes: &mut Cursor<'a>| {
        let _owner = sizes.number()?;
        sizes.list(|sizes| {
            let (_name, size, kind) = (sizes.number()?, sizes.number()?, sizes.byte()?);
            let mut entry = data.take(size)?;
            if kind != BLOB || entry.is_empty() {
                return Ok(None);
            }
            let (alignment, length) = (entry.number()?, entry.number()?);
            entry.align(alignment)?;
            Ok(Some(entry.take(length)?.rest()))
        })
    };
    sizes.list(&mut group)?;
    let mut resources = Vec::new();
    while !sizes.is_empty() {
        resources.extend(group(&mut sizes)?);
    }
    Ok(resources)
}
