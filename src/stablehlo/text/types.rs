//! Parses types.

use super::{Alias, Parser};
use crate::error::Result;
use crate::stablehlo::syntax::Type;

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Result<Type> {
        self.nested(|parser| match parser.scanner.peek() {
            Some(b'(') => parser.function_type().map(|(inputs, outputs)| Type::Function(inputs, outputs)),
            Some(b'!') => parser.dialect_type(),
            _ => parser.builtin_type(),
        })
    }

    /// `(inputs) -> outputs`
    pub(super) fn function_type(&mut self) -> Result<(Vec<Type>, Vec<Type>)> {
        let inputs = self.between("(", ")", Self::ty)?;
        self.scanner.expect("->")?;
        Ok((inputs, self.result_types()?))
    }

    /// One type, or any number in parentheses.
    pub(super) fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.scanner.eat("(") { self.until(")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    fn builtin_type(&mut self) -> Result<Type> {
        let start = self.scanner.position();
        if self.scanner.peek_word().is_empty() {
            return Err(self.scanner.expected("a type"));
        }
        Ok(match self.scanner.word()? {
            "tensor" => self.tensor_type()?,
            "tuple" => Type::Tuple(self.between("<", ">", Self::ty)?),
            "complex" => {
                self.scanner.expect("<")?;
                let part = self.ty()?;
                self.scanner.expect(">")?;
                Type::complex(part)
            }
            word @ ("memref" | "vector") => {
                self.scanner.skip_brackets()?;
                Type::Other(format!("{word}<f32>").into())
            }
            word => match Type::named(word) {
                Type::Other(_) if !is_scalar_name(word) => {
                    return Err(self.scanner.invalid_at(start, format_args!("`{word}` is not a type")));
                }
                ty => ty,
            },
        })
    }

    fn tensor_type(&mut self) -> Result<Type> {
        const DYNAMIC: i64 = -1;
        let start = self.scanner.position();
        self.scanner.expect("<")?;
        let is_unranked = self.scanner.eat("*");
        if is_unranked {
            self.scanner.expect("x")?;
        }
        let mut sizes = Vec::new();
        loop {
            sizes.push(match self.scanner.sees_digit() {
                true => self.scanner.integer()?,
                false if self.scanner.eat("?") => DYNAMIC,
                false => break,
            });
            self.scanner.expect("x")?;
        }
        let element = self.ty()?;
        if self.scanner.eat(",") {
            let _encoding = self.attribute()?;
        }
        self.scanner.expect(">")?;
        if is_unranked {
            return Ok(Type::unranked(&element));
        }
        Type::tensor(&sizes, element).map_err(|error| self.scanner.locate_at(start, error))
    }

    fn dialect_type(&mut self) -> Result<Type> {
        let start = self.scanner.position();
        let name = self.scanner.prefixed(b'!')?;
        if let Some(&Alias::At(position)) = self.aliases.get(name) {
            return self.revisit(position, Self::ty);
        }
        if name == "!quant.uniform" {
            return self.uniform_quantized_type();
        }
        if self.scanner.sees("<") {
            self.scanner.skip_brackets()?;
        }
        Ok(match name {
            "!stablehlo.token" | "!mhlo.token" => Type::token(),
            _ if name.contains('.') => Type::named(name),
            _ => return Err(self.scanner.invalid_at(start, format_args!("`{name}` is not defined"))),
        })
    }
}

/// Whether MLIR knows this word as a type, as it does `i3` and `f80`.
fn is_scalar_name(word: &str) -> bool {
    let width = ["i", "si", "ui", "f", "tf"].iter().find_map(|prefix| word.strip_prefix(prefix));
    word == "none" || width.is_some_and(|width| width.starts_with(|first: char| first.is_ascii_digit()))
}
