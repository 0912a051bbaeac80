//! Finds each operation's place in the user's code.
//!
//! Locations mostly refer to aliases that are defined at the end of the file, so they are passed over
//! at first and looked at last.

use std::collections::HashMap;

use super::{Alias, Parser};
use crate::error::Result;
use crate::ir::Location;
use crate::stablehlo::limits::MAX_NESTING;
use crate::stablehlo::syntax::ValueId;

/// Where an operation begins in the text, and where its `loc(...)` does.
pub struct Mention {
    operation: usize,
    location: Option<usize>,
}

/// What each alias leads to, by its position.
type Known = HashMap<usize, Location>;

impl Parser<'_> {
    /// Notes that an operation begins here, and returns the index of its location.
    pub(super) fn mention(&mut self) -> usize {
        self.mentions.push(Mention { operation: self.scanner.position(), location: None });
        self.mentions.len() - 1
    }

    pub(super) fn trailing_location(&mut self, mention: usize) -> Result<()> {
        self.mentions[mention].location = self.skip_location()?;
        Ok(())
    }

    /// Returns where the location was, if there was one.
    pub(super) fn skip_location(&mut self) -> Result<Option<usize>> {
        let start = self.scanner.position();
        if !self.scanner.eat_word("loc") {
            return Ok(None);
        }
        self.scanner.skip_brackets()?;
        Ok(Some(start))
    }

    pub(super) fn resolve_locations(&mut self) -> Result<Vec<Location>> {
        let mut known = Known::new();
        let (mut line, mut counted) = (1, 0);
        let mut locations = Vec::new();
        for Mention { operation, location } in std::mem::take(&mut self.mentions) {
            line += self.scanner.text()[counted..operation].matches('\n').count();
            counted = operation;
            let source = location.map(|position| self.first_source(position, &mut known, 0)).transpose()?;
            locations.push(source.flatten().or_else(|| Some(format!("line {line}").into())));
        }
        Ok(locations)
    }

    pub(super) fn resolve_names(&mut self) -> Result<HashMap<ValueId, String>> {
        let mut names = HashMap::new();
        for (argument, position) in std::mem::take(&mut self.argument_locations) {
            let name = self.revisit(position, |parser| parser.location_name(true))?;
            names.extend(name.map(|name| (argument, name)));
        }
        Ok(names)
    }

    /// `loc("name")` or `loc("name"(...))`, which may stand behind an alias. `loc("file":1:2)` names nothing.
    fn location_name(&mut self, follows_alias: bool) -> Result<Option<String>> {
        if !self.scanner.eat_word("loc") || !self.scanner.eat("(") {
            return Ok(None);
        }
        match self.scanner.peek() {
            Some(b'"') => Ok(Some(self.scanner.string()?).filter(|_| !self.scanner.sees(":"))),
            Some(b'#') if follows_alias => match self.aliases.get(self.scanner.prefixed(b'#')?) {
                Some(&Alias::At(alias)) => self.revisit(alias, |parser| parser.location_name(false)),
                _ => Ok(None),
            },
            _ => Ok(None),
        }
    }

    /// The first file and line in a `loc(...)`, which in a chain of calls is the innermost.
    fn first_source(&mut self, position: usize, known: &mut Known, depth: usize) -> Result<Location> {
        let back = self.scanner.jump(position);
        let end = self.skip_location()?.map_or(position, |_| self.scanner.position());
        self.scanner.jump(position);
        let mut found = None;
        while found.is_none() && self.scanner.position() < end {
            match self.scanner.peek() {
                Some(b'"') => {
                    let file = self.scanner.string()?;
                    if self.scanner.eat(":") && self.scanner.sees_digit() {
                        found = Some(format!("{file}:{}", self.scanner.integer()?).into());
                    }
                }
                Some(b'#') => {
                    let Some(&Alias::At(alias)) = self.aliases.get(self.scanner.prefixed(b'#')?) else {
                        continue;
                    };
                    if depth < MAX_NESTING && !known.contains_key(&alias) {
                        known.insert(alias, None);
                        let source = self.first_source(alias, known, depth + 1)?;
                        known.insert(alias, source);
                    }
                    found = known.get(&alias).cloned().flatten();
                }
                _ => self.scanner.skip()?,
            }
        }
        self.scanner.jump(back);
        Ok(found)
    }
}
