//! Writing to stdout and stderr without a panic, and without letting user text drive a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::wire::Code;

/// `text` with control characters written as escapes, so that it stays on its line.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, char::is_control)
}

fn escape(text: &str, unsafe_char: impl Fn(char) -> bool) -> Cow<'_, str> {
    // A search for bytes is much quicker, and what it spares may be all of a long listing.
    let is_suspect = |byte: u8| !byte.is_ascii() || unsafe_char(byte.into());
    if !text.bytes().fold(false, |any, byte| any | is_suspect(byte)) || !text.contains(&unsafe_char)
    {
        return text.into();
    }
    let pieces = text
        .chars()
        .map(|c| if unsafe_char(c) { c.escape_default().to_string() } else { c.to_string() });
    pieces.collect::<String>().into()
}

/// Only line breaks and tabs pass.
fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.is_control() && !matches!(c, '\n' | '\t'))
}

pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(printable_lines(text).as_bytes())?;
    stdout.flush()
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    writeln!(io::stdout().lock(), "{text}")
}

/// One line on stderr. If that fails there is nobody to tell.
pub fn complain(message: impl Display) {
    let _ = io::stderr().write_all(printable_lines(&format!("{message}\n")).as_bytes());
}

/// Torque's commands exit with the code of a refusal, modulo 256.
pub fn exit_code(code: Code) -> ExitCode {
    ExitCode::from(code.0.to_le_bytes()[0].max(1))
}
