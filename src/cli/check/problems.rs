//! Each problem with its line and the marked text.

use std::collections::HashMap;
use std::fmt;

use itertools::Itertools;
use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, Report, SourceCode, SourceSpan, SpanContents,
};

use crate::cli::output::printable;
use crate::model::{ConfigLine, Numbers};
use crate::syntax::{Diagnostic, Severity, Span};

/// How many characters are shown of the marked text, and on each side of it.
const SHOWN: usize = 100;
const LONGEST_MESSAGE: usize = 500;

/// A warning that repeats is shown once, with its other lines.
pub fn render(problems: &[Diagnostic], colour: bool) -> Result<String, fmt::Error> {
    let mut groups: Vec<(&Diagnostic, Vec<ConfigLine>)> = Vec::new();
    let mut by_words = HashMap::new();
    for problem in problems {
        let at = match problem.severity {
            Severity::Error => groups.len(),
            Severity::Warning => {
                *by_words.entry((&problem.message, &problem.help)).or_insert(groups.len())
            }
        };
        match groups.get_mut(at) {
            Some((_, repeats)) => repeats.push(problem.span.line()),
            None => groups.push((problem, Vec::new())),
        }
    }
    let theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    let mut text = String::new();
    for (problem, repeats) in groups {
        handler.render_report(&mut text, report(problem, &repeats).as_ref())?;
        text.push('\n');
    }
    Ok(text)
}

/// `maui.cfg:3-5,9`.
pub fn places<'a>(lines: impl IntoIterator<Item = &'a ConfigLine>) -> String {
    let by_file = lines.into_iter().chunk_by(|line| &line.file);
    let place = |(file, lines)| {
        let numbers: Numbers = Iterator::map(lines, |line: &ConfigLine| line.line).collect();
        format!("{file}:{numbers}")
    };
    by_file.into_iter().map(place).join(", ")
}

fn report(problem: &Diagnostic, repeats: &[ConfigLine]) -> Report {
    let tame = |text: &str| match text.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}...", printable(&text[..end])),
        None => printable(text).into_owned(),
    };
    let excerpt = Excerpt::of(&problem.span);
    let label = (!repeats.is_empty()).then(|| tame(&format!("also at {}", places(repeats))));
    let headline = format!("{}: {}: {}", problem.span.line(), problem.severity, problem.message);
    let mut diagnostic = MietteDiagnostic::new(tame(&headline))
        .with_label(LabeledSpan::new_primary_with_span(label, excerpt.marked))
        .with_severity(match problem.severity {
            Severity::Warning => miette::Severity::Warning,
            Severity::Error => miette::Severity::Error,
        });
    diagnostic.help = problem.help.as_deref().map(tame);
    Report::new(diagnostic).with_source_code(excerpt)
}

/// The surroundings of a span on its first line, safe for a terminal.
struct Excerpt {
    place: ConfigLine,
    column: usize,
    text: String,
    marked: SourceSpan,
}

impl Excerpt {
    fn of(span: &Span) -> Self {
        let (before, rest) = span.source.text.split_at(span.bytes.start);
        let before = before.rsplit('\n').next().unwrap_or_default();
        let rest = rest.split('\n').next().unwrap_or_default();
        let (marked, after) = rest.split_at(span.bytes.len().min(rest.len()));
        let column = before.chars().count();
        let shown = |text: &str, skip| {
            let part: String = text.chars().skip(skip).take(SHOWN).collect();
            printable(&part.replace('\t', " ")).into_owned()
        };
        let after = if marked.chars().count() > SHOWN { "" } else { after };
        let (before, marked) = (shown(before, column.saturating_sub(SHOWN)), shown(marked, 0));
        Self {
            place: span.line(),
            column,
            marked: (before.len(), marked.len()).into(),
            // The blank gives a mark at the end of the line something to stand on.
            text: format!("{before}{marked}{} ", shown(after, 0)),
        }
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        Ok(Box::new(MietteSpanContents::new_named(
            printable(&self.place.file).into_owned(),
            self.text.as_bytes(),
            (0, self.text.len()).into(),
            (self.place.line as usize).saturating_sub(1),
            self.column,
            1,
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::Source;

    #[test]
    fn a_repeated_warning_is_shown_once_with_all_its_lines() {
        let source = Source::new("maui.cfg", "A x\nB x\nC x\nD\nE x");
        let warning = |x| source.span_of(x).warning("no x").help("drop it");
        let problems = source.text.matches('x').map(warning).collect_vec();
        let text = render(&problems, false).unwrap();
        assert_eq!(text.matches("no x").count(), 1, "{text}");
        for part in ["maui.cfg:1: warning: no x", "1 │ A x", "also at maui.cfg:2-3,5", "drop it"]
        {
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn a_huge_line_with_control_characters_stays_short_and_harmless() {
        let source = Source::new("f", &"é\u{1b}[2J".repeat(50_000));
        let error = source.span_of(&source.text[120_000..]).error(source.text.clone());
        let text = render(&[error], false).unwrap();
        assert!(text.len() < 4000 && !text.contains('\u{1b}'), "{text}");
    }
}
