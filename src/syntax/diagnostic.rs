//! Source files, places in them, and what is wrong there.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::model::ConfigLine;

/// The name and text of a file.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    /// Drops a byte order mark and the carriage returns of CRLF.
    pub fn new(name: &str, text: &str) -> Arc<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        Arc::new(Self { name: name.into(), text, line_starts })
    }

    /// The place of `part`, which must be a slice of this file's text.
    pub fn span_of(self: &Arc<Self>, part: &str) -> Span {
        let offset = part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        let within = |offset: usize| offset.min(self.text.len());
        Span { source: self.clone(), bytes: within(offset)..within(offset + part.len()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn line(&self) -> ConfigLine {
        let line = self.source.line_starts.partition_point(|start| *start <= self.bytes.start);
        ConfigLine {
            file: self.source.name.as_str().into(),
            line: line.try_into().unwrap_or(u32::MAX),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, ..self.warning(message) }
    }

    pub fn warning(&self, message: impl Into<String>) -> Diagnostic {
        let (span, message) = (self.clone(), message.into());
        Diagnostic { severity: Severity::Warning, span, message, help: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    /// The text is unknown, not in force or surprising.
    Warning,
    /// The text cannot be read.
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub span: Span,
    pub message: String,
    /// The way out.
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// One line, for a log.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.span.line(), self.severity, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let distances = (candidates.into_iter())
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate));
    distances.min().filter(|(distance, _)| *distance <= word.len().div_ceil(4)).map(|(_, it)| it)
}
