//! Parses attributes.

use super::{Alias, Parser};
use crate::error::Result;
use crate::ir::Element;
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::Type;

/// The records whose fields matter. The rest are skipped.
const RECORDS: &[&str] = &[
    "axis_ref",
    "channel_handle",
    "dot",
    "dot_algorithm",
    "gather",
    "mesh",
    "mesh_axis",
    "ragged_dot",
    "replica_group_mesh_axes",
    "scatter",
];

impl Parser<'_> {
    pub(super) fn attribute(&mut self) -> Result<Attribute> {
        self.nested(|parser| match parser.scanner.peek() {
            Some(b'"') => parser.scanner.string().map(Attribute::String),
            Some(b'@') => parser.scanner.symbol().map(Attribute::Symbol),
            Some(b'[') => parser.between("[", "]", Self::attribute).map(Attribute::List),
            Some(b'{') => parser.entries("{", "}").map(Attribute::Dictionary),
            Some(b'#') => parser.dialect_attribute(),
            // A mesh prints its axes without their kind.
            Some(b'<') => {
                Ok(Attribute::Record { kind: "mesh_axis".into(), fields: parser.entries("<", ">")? })
            }
            Some(b'-' | b'0'..=b'9') => parser.number(),
            _ => parser.worded_attribute(),
        })
    }

    /// `name = value` pairs between two brackets.
    pub(super) fn entries(&mut self, open: &str, close: &str) -> Result<Attributes> {
        self.scanner.expect(open)?;
        self.entries_until(close)
    }

    pub(super) fn entries_until(&mut self, close: &str) -> Result<Attributes> {
        let entries = self.until(close, |parser| {
            let name = parser.scanner.name()?;
            let value = match parser.scanner.eat("=") {
                true if name == "sub_axis_info" && parser.scanner.eat("(") => parser.sub_axis()?,
                true => parser.attribute()?,
                false => Attribute::Unit,
            };
            Ok((name.into(), value))
        });
        entries.map(Attributes)
    }

    /// The rest of `(1)2`, as `[1, 2]`.
    fn sub_axis(&mut self) -> Result<Attribute> {
        let before = self.scanner.integer()?;
        self.scanner.expect(")")?;
        Ok(Attribute::integer_list([before, self.scanner.integer()?]))
    }

    /// Adds a dictionary's entries, if one comes next.
    pub(super) fn optional_dictionary(&mut self, attributes: &mut Attributes) -> Result<()> {
        if self.scanner.sees("{") {
            attributes.0.extend(self.entries("{", "}")?.0);
        }
        Ok(())
    }

    /// An opening bracket, and all up to the one that closes it.
    pub(super) fn bracketed(&mut self) -> Result<String> {
        let start = self.scanner.position();
        self.scanner.skip_brackets()?;
        let text = &self.scanner.text()[start..self.scanner.position()];
        // A comment must keep the end of its line.
        Ok(if text.contains("//") { text } else { text.trim_end() }.to_owned())
    }

    /// `[1, 2]`, or `[true, false]`.
    pub(super) fn integers(&mut self) -> Result<Vec<i64>> {
        if self.scanner.eat_word("array") {
            return Ok(self.array()?.as_integers().unwrap_or_default());
        }
        self.between("[", "]", Self::integer_or_bool)
    }

    fn integer_or_bool(&mut self) -> Result<i64> {
        match self.scanner.peek_word() {
            "true" | "false" => Ok((self.scanner.word()? == "true").into()),
            _ => self.scanner.integer(),
        }
    }

    fn worded_attribute(&mut self) -> Result<Attribute> {
        let word = self.scanner.peek_word();
        let parse: fn(&mut Self) -> Result<Attribute> = match word {
            "true" => |_| Ok(Attribute::Bool(true)),
            "false" => |_| Ok(Attribute::Bool(false)),
            "unit" => |_| Ok(Attribute::Unit),
            "array" => Self::array,
            "dense" => Self::dense,
            "dense_resource" => Self::dense_resource,
            "loc" | "affine_map" => |parser| parser.scanner.skip_brackets().map(|()| Attribute::Ignored),
            "" if !self.scanner.sees("(") && !self.scanner.sees("!") => {
                return Err(self.scanner.expected("an attribute"));
            }
            _ => return self.ty().map(Attribute::Type),
        };
        self.scanner.word()?;
        parse(self)
    }

    /// `1`, `1.5` or `1 : i32`.
    fn number(&mut self) -> Result<Attribute> {
        let start = self.scanner.position();
        let numeral = self.scanner.numeral();
        let default = if numeral.contains('.') { Element::F64 } else { Element::I64 };
        let ty = if self.scanner.eat(":") { self.ty()? } else { Type::Scalar(default) };
        let Type::Scalar(element) = ty else { return Ok(Attribute::Ignored) };
        Ok(Attribute::number(element, self.encode(numeral, element, start)?))
    }

    /// What follows `array`: `<i64: 1, 2>`.
    fn array(&mut self) -> Result<Attribute> {
        self.scanner.expect("<")?;
        match self.ty()? {
            Type::Scalar(element) if element.is_integer() || element == Element::Bool => {
                self.scanner.eat(":");
                let values = self.until(">", |parser| {
                    let (start, numeral) = (parser.scanner.position(), parser.scanner.numeral());
                    Ok(element.integer(parser.encode(numeral, element, start)?) as i64)
                });
                Ok(Attribute::Array(values?, element))
            }
            _ => self.scanner.skip_past(">").map(|()| Attribute::Ignored),
        }
    }

    fn dialect_attribute(&mut self) -> Result<Attribute> {
        let start = self.scanner.position();
        let name = self.scanner.prefixed(b'#')?;
        if !self.scanner.sees("<") {
            return match self.aliases.get(name).cloned() {
                Some(Alias::At(position)) => self.revisit(position, Self::attribute),
                Some(Alias::Constant(dense)) => Ok(Attribute::Dense(dense)),
                None if name.contains('.') => Ok(Attribute::Ignored),
                None => Err(self.scanner.invalid_at(start, format_args!("`{name}` is not defined"))),
            };
        }
        let (dialect, kind) = name.split_once('.').unwrap_or((name, ""));
        if dialect == "#sdy" {
            return Ok(Attribute::Shardy(format!("{name}{}", self.bracketed()?)));
        }
        let ours = matches!(dialect, "#stablehlo" | "#chlo" | "#mhlo");
        if !ours || !(kind.is_empty() || kind == "conv" || RECORDS.contains(&kind)) {
            return self.scanner.skip_brackets().map(|()| Attribute::Ignored);
        }
        self.scanner.expect("<")?;
        let attribute = match kind {
            "" => {
                let kind = self.scanner.word()?.to_owned().into();
                Attribute::Enum { kind, case: self.scanner.word()?.to_owned().into() }
            }
            "conv" if !self.scanner.eat_word("raw") => self.convolution_dimensions()?,
            _ => {
                return Ok(Attribute::Record {
                    kind: kind.to_owned().into(),
                    fields: self.entries_until(">")?,
                });
            }
        };
        self.scanner.expect(">")?;
        Ok(attribute)
    }
}
