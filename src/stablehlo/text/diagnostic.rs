//! Shows where in the text an error is.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::error::Error;

/// How many characters to show on each side: a line with a constant can be megabytes long.
const CONTEXT: usize = 60;

/// Adds the line, the column and an excerpt to an error.
pub fn locate(error: Error, text: &str, position: usize) -> Error {
    let (before, after) = text.split_at_checked(position).unwrap_or((text, ""));
    let line = 1 + before.bytes().filter(|&byte| byte == b'\n').count();
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.lines().next().unwrap_or_default();
    let column = 1 + before.chars().count();

    let visible = |character: char| if character.is_control() { ' ' } else { character };
    let hidden = (column - 1).saturating_sub(CONTEXT);
    let mut excerpt = String::from(if hidden > 0 { "..." } else { "" });
    excerpt.extend(before.chars().skip(hidden).map(visible));
    let mark = excerpt.len();
    excerpt.extend(after.chars().take(CONTEXT).map(visible));
    excerpt += if after.chars().nth(CONTEXT).is_some() { "..." } else { " " };

    let mut title = format!("line {line}, column {column}: {:.300}", error.message);
    // Text that was copied from a web page or a terminal has characters that look like others, or like nothing.
    if let Some(odd) = after.chars().next().filter(|c| !c.is_ascii_graphic() && !c.is_ascii_whitespace()) {
        title += &format!(" (the character there is U+{:04X})", u32::from(odd));
    }
    let snippet =
        Snippet::source(&excerpt).line_start(line).annotation(AnnotationKind::Primary.span(mark..mark));
    let report = [Level::ERROR.no_name().primary_title(title).element(snippet)];
    Error::new(error.code, Renderer::plain().render(&report))
}
