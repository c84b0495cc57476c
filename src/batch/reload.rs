//! Changing the configuration while the server runs: from its files, or by changeparam.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Batch, Change, Declared};
use crate::model::Timestamp;
use crate::policy::{self, Parameter, Policy};
use crate::syntax::maui_cfg::{self, Line};
use crate::syntax::{Diagnostic, Severity, Source};
use crate::wire::{Code, Rejection};

/// The name of the file that amendments seem to stand in.
const SOURCE: &str = "changeparam";

/// A line given to changeparam. It holds until the files say something new about its parameter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amendment {
    text: String,
    files_said: Vec<String>,
}

fn is_from_files(line: &&Line) -> bool {
    line.name.span.source.name != SOURCE
}

fn parse<'a>(texts: impl Iterator<Item = &'a str>, problems: &mut Vec<Diagnostic>) -> Vec<Line> {
    maui_cfg::parse(&Source::new(SOURCE, &texts.collect_vec().join("\n")), problems).lines
}

impl Amendment {
    fn parameter(text: &str) -> Option<Parameter> {
        Parameter::of(parse([text].into_iter(), &mut Vec::new()).first()?)
    }

    fn new(text: &str, policy: &Policy) -> Self {
        let changed = Self::parameter(text);
        let written = policy.lines.iter().filter(is_from_files).filter_map(Parameter::of);
        let same = written
            .filter(|it| changed.as_ref().is_some_and(|changed| changed.is_same_setting(it)));
        Self { text: text.into(), files_said: same.map(|it| it.value).collect() }
    }
}

/// The files' lines with the amendments after them, and the problems of the last amendment.
fn amended(policy: &Policy, amendments: &[Amendment]) -> (Policy, Vec<Diagnostic>) {
    let mut problems = Vec::new();
    let added = parse(amendments.iter().map(|it| it.text.as_str()), &mut problems);
    let lines = policy.lines.iter().filter(is_from_files).cloned().chain(added).collect_vec();
    let reading = policy::read(&lines, None);
    problems.extend(reading.problems);
    problems.retain(|it| {
        it.span.source.name == SOURCE && it.span.line().line as usize == amendments.len()
    });
    (Policy { gres_conf: policy.gres_conf.clone(), ..reading.policy }, problems)
}

impl Batch {
    /// Puts the files' policy in force, with the amendments that the files have not overtaken.
    pub(super) fn adopt_policy(&mut self, policy: Policy) {
        let amendments = &mut self.applied.amendments;
        amendments.retain(|it| Amendment::new(&it.text, &policy) == *it);
        self.set_policy(if self.applied.amendments.is_empty() {
            policy
        } else {
            amended(&policy, &self.applied.amendments).0
        });
    }

    fn set_policy(&mut self, policy: Policy) {
        self.view.policy = Arc::new(policy);
        self.take_inventory();
        self.reconfigured = true;
        self.outdate_passes();
    }

    /// Refuses files with an error that they did not have before. Else gives the warnings of the
    /// qmgr file, if that has changed.
    pub fn reload(
        &mut self,
        declared: Declared,
        now: Timestamp,
    ) -> Result<Vec<Diagnostic>, Rejection> {
        let errors = declared.errors();
        let mut new =
            errors.iter().filter(|error| !self.tolerated.contains(&error.message)).peekable();
        if new.peek().is_some() {
            let detail = format!(
                "the old configuration stays, since the new one has errors: {}",
                new.join(" | ")
            );
            return Err(Code::BAD_VALUE.because(detail));
        }
        let mut problems = Vec::new();
        self.apply_files(declared, errors, now, &mut problems);
        Ok(problems)
    }

    /// Reads `text` as one more line of maui.cfg. Gives its warnings.
    pub(super) fn amend(&mut self, text: &str) -> Result<Vec<String>, Rejection> {
        if text.contains(|c: char| c.is_control() || "#\\".contains(c)) {
            return Err(Code::BAD_VALUE.because("give one parameter on one line, without # or \\"));
        }
        let changed = Amendment::parameter(text);
        let is_replaced = |old: &Amendment| {
            let same = |changed: &Parameter| {
                Amendment::parameter(&old.text).is_some_and(|it| it.is_same_setting(changed))
            };
            old.text == text
                || changed
                    .as_ref()
                    .is_some_and(|changed| !changed.has_attributes() && same(changed))
        };
        let mut amendments = self.applied.amendments.clone();
        amendments.retain(|old| !is_replaced(old));
        amendments.push(Amendment::new(text, &self.view.policy));
        let (policy, problems) = amended(&self.view.policy, &amendments);
        let words = |it: &Diagnostic| [&it.message].into_iter().chain(&it.help).join("; ");
        let unknown = |it: &Diagnostic| it.message.starts_with("unknown ");
        if changed.is_none()
            || problems.iter().any(|it| it.severity == Severity::Error || unknown(it))
        {
            let detail = problems.iter().map(words).join("; ");
            return Err(Code::BAD_VALUE.because(format!("nothing is changed: {detail}")));
        }
        self.applied.amendments = amendments;
        self.effects.changes.push(Change::Applied(self.applied.clone()));
        self.set_policy(policy);
        Ok(problems.iter().map(words).collect())
    }
}
