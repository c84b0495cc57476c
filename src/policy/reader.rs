//! From the lines of maui.cfg to a [`Policy`], by way of the table.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::draft::Draft;
use super::table::{Known, Outcome, PLAIN, Row, SECTIONS, Section};
use super::{Policy, cross_check};
use crate::model::{ConfigLine, NodeSpec, Seconds};
use crate::syntax::maui_cfg::{Attribute, Line};
use crate::syntax::values::{self, Word};
use crate::syntax::{Diagnostic, Severity, Span, closest, gres_conf};

#[derive(Debug)]
pub struct Reading {
    /// Without what has an error.
    pub policy: Policy,
    pub problems: Vec<Diagnostic>,
    pub changes: Vec<Change>,
}

/// A line that does what it says, which it did not under Maui.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub line: ConfigLine,
    pub what: &'static str,
}

/// For a site without gres.conf.
pub fn read(lines: &[Line], nodes: Option<&[NodeSpec]>) -> Reading {
    read_site(lines, Vec::new(), nodes)
}

/// `nodes` are all the nodes of the cluster, if those are known.
pub fn read_site(
    lines: &[Line],
    gres: Vec<gres_conf::Entry>,
    nodes: Option<&[NodeSpec]>,
) -> Reading {
    let mut reader = Reader::default();
    for line in lines {
        match SECTIONS.iter().find(|section| line.name.is(section.name)) {
            Some(section) => reader.section_line(section, line),
            None => reader.plain_line(line),
        }
    }
    let Reader { mut draft, mut notes, .. } = reader;
    draft.policy.lines = lines.to_vec();
    draft.finish(&mut notes);
    cross_check::run(&mut draft, gres, nodes, &mut notes.problems);
    Reading { policy: draft.policy, problems: notes.problems, changes: notes.changes }
}

#[derive(Default)]
pub struct Notes {
    pub problems: Vec<Diagnostic>,
    changes: Vec<Change>,
}

impl Notes {
    pub fn changed(&mut self, span: &Span, what: &'static str) {
        self.changes.push(Change { line: span.line(), what });
    }
}

/// A parameter or an attribute, as its row gets it.
pub struct Entry<'a> {
    pub name: &'a Word,
    /// That of the line; empty if it has none.
    pub index: &'a Word,
    /// The `USER` of `MAXJOB[USER]`.
    pub qualifier: Option<&'a Word>,
    pub value: &'a Word,
    notes: &'a mut Notes,
}

impl Entry<'_> {
    pub fn warnings(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.notes.problems
    }

    pub fn warn(&mut self, warning: Diagnostic) {
        self.warnings().push(warning);
    }

    pub fn changed(&mut self, what: &'static str) {
        self.notes.changed(&self.name.span, what);
    }

    pub fn integer(&mut self, range: RangeInclusive<u64>) -> Result<u64, Diagnostic> {
        values::integer(self.value, range, self.warnings())
    }

    pub fn duration(&mut self) -> Result<Seconds, Diagnostic> {
        values::duration(self.value, self.warnings())
    }
}

#[derive(Default)]
struct Reader {
    draft: Draft,
    notes: Notes,
    /// The first value by section, index and name.
    given: HashMap<(&'static str, String, &'static str), Word>,
}

const CASE: &str = "names ignore case; Maui skipped this one";

fn index_of(line: &Line) -> Word {
    line.index.clone().unwrap_or_else(|| line.name.part(&line.name.text[line.name.text.len()..]))
}

impl Reader {
    fn plain_line(&mut self, line: &Line) {
        let (name, mut index) = (&line.name, index_of(line));
        let outcome = match PLAIN.find(&name.text, None) {
            None => Err(unknown_parameter(name)),
            Some(Known::Idle(idle)) => Err(idle.warning(name, &name.text.to_uppercase())),
            Some(Known::InForce(row)) => {
                // Partition 0, or ALL, is the whole cluster.
                if index.is("0") || index.is("ALL") {
                    index.text.clear();
                }
                if row.indexed || index.text.is_empty() {
                    let read = self.apply(&PLAIN, row, name, &index, None, &line.value);
                    if read.is_ok() && line.indented {
                        self.notes.changed(&name.span, "an indented line counts; Maui skipped it");
                    }
                    read
                } else {
                    let message = format!("{}[{}] is not in force yet", row.name(), index.text);
                    Err(index.span.warning(message).help("without an index it holds everywhere"))
                }
            }
        };
        self.notes.problems.extend(outcome.err());
    }

    fn section_line(&mut self, section: &'static Section, line: &Line) {
        let index = index_of(line);
        if let Err(error) = self.open(section, line, &index) {
            self.notes.problems.push(error);
            return;
        }
        let before = self.notes.problems.len();
        match line.attributes(&mut self.notes.problems) {
            Err(error) => self.notes.problems.push(error),
            Ok(attributes) => {
                for it in attributes {
                    let outcome = self.attribute(section, &index, &it);
                    if outcome.is_ok() && line.name.text != section.name {
                        self.notes.changed(&line.name.span, CASE);
                    }
                    self.notes.problems.extend(outcome.err());
                }
            }
        }
        if self.notes.problems[before..].iter().any(|it| it.severity == Severity::Error) {
            (section.spoil)(&mut self.draft, &index);
        }
    }

    fn open(&mut self, section: &Section, line: &Line, index: &Word) -> Outcome {
        if let Some(what) = section.index.filter(|_| index.text.is_empty()) {
            let error = line.name.span.error(format!("{} needs an index", section.name));
            return Err(
                error.help(format!("write {}[{what}], with no blank before `[`", section.name))
            );
        }
        (section.open)(&mut self.draft, index)
    }

    fn attribute(&mut self, section: &'static Section, index: &Word, it: &Attribute) -> Outcome {
        let Attribute { name, qualifier, value } = it;
        let subject = || format!("{} {}", section.name, name.text.to_uppercase());
        match (section.find(&name.text, qualifier.as_ref().map(|it| &*it.text)), qualifier) {
            (None, _) => Err(unknown_attribute(section, name)),
            (Some(Known::Idle(idle)), None) => Err(idle.warning(name, &subject())),
            (Some(Known::Idle(idle)), Some(qualifier)) => {
                Err(idle.warning(name, &format!("{}[{}]", subject(), qualifier.text)))
            }
            (Some(Known::InForce(row)), Some(qualifier)) if !row.indexed => {
                let error = qualifier.span.error(format!("{} takes no qualifier", subject()));
                Err(error.help(format!("write {}=value", row.name())))
            }
            (Some(Known::InForce(row)), _) => {
                self.apply(section, row, name, index, qualifier.as_ref(), value)
            }
        }
    }

    fn apply(
        &mut self,
        section: &'static Section,
        row: &'static Row,
        name: &Word,
        index: &Word,
        qualifier: Option<&Word>,
        value: &Word,
    ) -> Outcome {
        (row.read)(
            &mut self.draft,
            &mut Entry { name, index, qualifier, value, notes: &mut self.notes },
        )?;
        if name.text.contains(char::is_lowercase) {
            self.notes.changed(&name.span, CASE);
        }
        // An included file is meant to override; within one file it is more often a slip.
        let place = [Some(index), qualifier].into_iter().flatten().map(|it| &it.text).join(" ");
        let key = (section.name, place, row.name());
        let earlier = self.given.entry(key).or_insert_with(|| value.clone());
        if !row.adds_up
            && earlier.span.source.name == value.span.source.name
            && !earlier.is(&value.text)
        {
            let message = format!("this {} replaces that of {}", row.name(), earlier.span.line());
            let help = "the values do not add up; keep one of them";
            self.notes.problems.push(name.span.warning(message).help(help));
        }
        Ok(())
    }
}

/// The sections in which an attribute of this name means something.
fn homes_of(name: &Word) -> Option<String> {
    let homes = SECTIONS.iter().filter(|section| section.heeds(&name.text));
    Some(homes.map(|section| section.name).join(", ")).filter(|homes| !homes.is_empty())
}

const SEE_MANUAL: &str = "it is skipped, as in Maui; docs/parameters.md lists the known names";

fn unknown_parameter(name: &Word) -> Diagnostic {
    let known = PLAIN.names().chain(SECTIONS.iter().map(|section| section.name));
    let help = match (homes_of(name), closest(&name.text, known)) {
        (Some(homes), _) => format!("it is an attribute, and belongs on a line of {homes}"),
        (None, Some(known)) => format!("did you mean {known}?"),
        (None, None) => SEE_MANUAL.into(),
    };
    name.span.warning(format!("unknown parameter {}", name.text)).help(help)
}

fn unknown_attribute(section: &Section, name: &Word) -> Diagnostic {
    let upper = name.text.to_uppercase();
    let longer = || section.names().find(|known| upper.len() > 3 && known.ends_with(&upper));
    let help = match (closest(&upper, section.names()).or_else(longer), homes_of(name)) {
        (Some(known), _) => format!("did you mean {known}?"),
        (None, Some(homes)) => format!("it belongs on a line of {homes}"),
        (None, None) => SEE_MANUAL.into(),
    };
    name.span.warning(format!("unknown attribute {} of {}", name.text, section.name)).help(help)
}
