//! The smallest pieces of the text: punctuation, words, numbers and strings.
//!
//! The scanner always rests on the start of a piece, having skipped the spaces and comments before it.

use std::fmt::Display;

use super::diagnostic;
use crate::error::{Error, Result, error};

pub struct Scanner<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut scanner = Self { text, position: 0 };
        scanner.advance(0);
        scanner
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Returns the position that it left.
    pub fn jump(&mut self, position: usize) -> usize {
        std::mem::replace(&mut self.position, position)
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    pub fn sees(&self, punctuation: &str) -> bool {
        self.rest().starts_with(punctuation)
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        let seen = self.sees(punctuation);
        if seen {
            self.advance(punctuation.len());
        }
        seen
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(format_args!("`{punctuation}`"))) }
    }

    /// The word that comes next, or nothing.
    pub fn peek_word(&self) -> &'a str {
        let starts_word = self.peek().is_some_and(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        if starts_word { self.run(0, is_word_byte) } else { "" }
    }

    pub fn word(&mut self) -> Result<&'a str> {
        match self.peek_word() {
            "" => Err(self.expected("a name")),
            word => Ok(self.advance(word.len())),
        }
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    /// A word that is followed by `=`, and that sign.
    pub fn keyword(&mut self, word: &str) -> Result<()> {
        self.expect(word)?;
        self.expect("=")
    }

    /// A name such as `%0` or `#loc`, with its first character.
    pub fn prefixed(&mut self, sigil: u8) -> Result<&'a str> {
        if self.peek() == Some(sigil) {
            let name = self.run(1, |byte| is_word_byte(byte) || byte == b'-');
            // The arrow in `!stablehlo.token->` is no part of the name.
            let arrow = name.ends_with('-') && self.rest()[name.len()..].starts_with('>');
            if name.len() > 1 {
                return Ok(self.advance(name.len() - usize::from(arrow)));
            }
        }
        Err(self.expected(format_args!("a name that starts with `{}`", char::from(sigil))))
    }

    /// A word or a string.
    pub fn name(&mut self) -> Result<String> {
        if self.sees("\"") { self.string() } else { self.word().map(String::from) }
    }

    /// `@name`, without its first character.
    pub fn symbol(&mut self) -> Result<String> {
        if self.sees("@\"") {
            self.advance(1);
            return self.string();
        }
        Ok(self.prefixed(b'@')?[1..].to_owned())
    }

    pub fn sees_digit(&self) -> bool {
        self.peek().is_some_and(|byte| byte.is_ascii_digit())
    }

    /// A decimal integer.
    pub fn integer(&mut self) -> Result<i64> {
        let digits = self.run(usize::from(self.sees("-")), |byte| byte.is_ascii_digit());
        let value = digits.parse().map_err(|_| self.expected("an integer of at most 64 bits"))?;
        self.advance(digits.len());
        Ok(value)
    }

    /// The characters of a number of any kind, or of `true` or `false`.
    pub fn numeral(&mut self) -> &'a str {
        self.advance(self.run(0, |byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)).len())
    }

    /// What is between the quotes, with its escapes as they are.
    pub fn raw_string(&mut self) -> Result<&'a str> {
        let Some(body) = self.rest().strip_prefix('"') else { return Err(self.expected("a string")) };
        let mut end = 0;
        while let Some(distance) = body[end..].find('"') {
            end += distance;
            if body[..end].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0 {
                self.advance(end + 2);
                return Ok(&body[..end]);
            }
            end += 1;
        }
        Err(self.locate(error!(InvalidArgument, "this string does not end")))
    }

    pub fn string(&mut self) -> Result<String> {
        let start = self.position;
        let mut rest = self.raw_string()?.as_bytes();
        let mut bytes = Vec::with_capacity(rest.len());
        while !rest.is_empty() {
            let (byte, length) = match *rest {
                [b'\\', b'n', ..] => (Some(b'\n'), 2),
                [b'\\', b't', ..] => (Some(b'\t'), 2),
                [b'\\', byte @ (b'\\' | b'"'), ..] => (Some(byte), 2),
                [b'\\', high, low, ..] => (hexadecimal_byte(high, low), 3),
                _ => (Some(rest[0]), 1),
            };
            bytes.push(byte.ok_or_else(|| self.invalid_at(start, "this string has an unknown escape"))?);
            rest = &rest[length..];
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Skips one piece of any kind.
    pub fn skip(&mut self) -> Result<()> {
        match self.rest().chars().next() {
            None => return Err(self.expected("a closing bracket")),
            Some('"') => drop(self.raw_string()?),
            Some('-') if self.eat("->") => {}
            Some(first) => drop(self.advance(self.run(0, is_word_byte).len().max(first.len_utf8()))),
        }
        Ok(())
    }

    /// Skips from an opening bracket to the one that closes it.
    pub fn skip_brackets(&mut self) -> Result<()> {
        let mut depth = 0usize;
        loop {
            match self.peek() {
                Some(b'(' | b'[' | b'{' | b'<') => depth += 1,
                Some(b')' | b']' | b'}' | b'>') if depth > 0 => depth -= 1,
                _ if depth == 0 => return Err(self.expected("an opening bracket")),
                _ => {}
            }
            self.skip()?;
            if depth == 0 {
                return Ok(());
            }
        }
    }

    pub fn skip_past(&mut self, end: &str) -> Result<()> {
        while !self.eat(end) {
            self.skip()?;
        }
        Ok(())
    }

    pub fn expected(&self, what: impl Display) -> Error {
        let found = if self.peek().is_none() { ", but the text ends" } else { "" };
        self.invalid_at(self.position, format_args!("expected {what}{found}"))
    }

    pub fn invalid_at(&self, position: usize, message: impl Display) -> Error {
        self.locate_at(position, error!(InvalidArgument, "{message}"))
    }

    pub fn locate(&self, error: Error) -> Error {
        self.locate_at(self.position, error)
    }

    pub fn locate_at(&self, position: usize, error: Error) -> Error {
        diagnostic::locate(error, self.text, position)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    /// The next `start` bytes, and as many more as are accepted. All of them must be ASCII.
    fn run(&self, start: usize, accept: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        &rest[..start + rest.bytes().skip(start).take_while(|&byte| accept(byte)).count()]
    }

    /// Takes `length` bytes, then skips to the next piece.
    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, mut rest) = self.rest().split_at(length);
        rest = rest.trim_ascii_start();
        while rest.starts_with("//") {
            rest = rest.split_once(['\n', '\r']).map_or("", |(_, next)| next.trim_ascii_start());
        }
        self.position = self.text.len() - rest.len();
        taken
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

pub fn hexadecimal_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}
