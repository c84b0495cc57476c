//! Writing parameters in Maui's columns, and their values in its forms.

use std::fmt::Display;

use itertools::Itertools;

use crate::cli::maui::format::duration;
use crate::cli::maui::{Page, put};
use crate::policy::Parameter;
use crate::syntax::values::{self, Word};

#[derive(Clone, Copy)]
pub enum Form {
    Text,
    Keyword,
    /// With a blank after each item.
    List,
    Flag,
    Integer,
    Duration,
    Seconds,
    Decimal(fn(f64) -> String),
}

impl Form {
    /// What cannot be read stays as it is written.
    fn apply(self, text: &str) -> String {
        let (word, warnings) = (Word::given("", text), &mut Vec::new());
        let formed = match self {
            Self::Text => None,
            Self::Keyword => Some(text.to_uppercase()),
            Self::List => Some(word.split(&[',']).iter().map(|it| it.text.clone() + " ").join("")),
            Self::Flag => values::boolean(&word).ok().map(|it| it.to_string().to_uppercase()),
            Self::Integer => {
                values::integer(&word, 0..=u64::MAX, warnings).ok().map(|it| it.to_string())
            }
            Self::Duration => values::duration(&word, warnings).ok().map(duration),
            Self::Seconds => values::duration(&word, warnings).ok().map(|it| it.0.to_string()),
            Self::Decimal(write) => text.parse().ok().map(write),
        };
        formed.unwrap_or_else(|| text.into())
    }
}

pub struct Sheet<'a> {
    pub page: Page,
    parameters: &'a [Parameter],
    shown: Vec<&'a Parameter>,
    with_origins: bool,
}

impl<'a> Sheet<'a> {
    pub fn new(parameters: &'a [Parameter], with_origins: bool) -> Self {
        Self { page: Page::default(), parameters, shown: Vec::new(), with_origins }
    }

    /// Those of this name that maui.cfg or changeparam gives.
    pub fn written(&self, name: &str) -> Vec<&'a Parameter> {
        self.parameters.iter().filter(|it| it.name == name && it.origin.is_some()).collect()
    }

    /// A line for each of `names`. `NAME=value` says what to show unless it is written.
    pub fn plain(&mut self, form: Form, names: &str) {
        names.split(' ').for_each(|name| self.parameter(name, None, form));
    }

    pub fn plain_if_written(&mut self, form: Form, name: &str) {
        if !self.written(name).is_empty() {
            self.plain(form, name);
        }
    }

    /// As [`Self::plain`], with the number that Maui gives a partition, or 0 for all.
    pub fn indexed(&mut self, partition: usize, form: Form, names: &str) {
        names.split(' ').for_each(|name| self.parameter(name, Some(partition), form));
    }

    fn parameter(&mut self, name: &str, index: Option<usize>, form: Form) {
        let (name, unwritten) = name.split_once('=').map_or((name, None), |(a, b)| (a, Some(b)));
        let found = self.parameters.iter().find(|it| it.name == name && it.index.is_none());
        let written = found.filter(|it| it.origin.is_some() || unwritten.is_none());
        let value = form.apply(written.map(|it| &*it.value).or(unwritten).unwrap_or_default());
        match index {
            Some(index) => self.entry_for(found, &format!("{name}[{index}]"), value),
            None => self.entry_for(found, name, value),
        }
    }

    pub fn entry(&mut self, label: &str, value: impl Display) {
        self.entry_for(None, label, value);
    }

    /// A line that stands for `parameter`, which then needs no other.
    pub fn entry_for(
        &mut self,
        parameter: Option<&'a Parameter>,
        label: &str,
        value: impl Display,
    ) {
        let width = if label.ends_with(']') { 32 } else { 30 };
        self.line_for(parameter, format!("{label:<width$}  {value}"));
    }

    pub fn line_for(&mut self, parameter: Option<&'a Parameter>, text: String) {
        self.shown.extend(parameter);
        match parameter.and_then(|it| it.origin.as_ref()).filter(|_| self.with_origins) {
            Some(origin) => put!(self.page, "{text}  # {origin}"),
            None => self.page.line(text),
        }
    }

    /// Adds the parameters that have no line yet.
    pub fn finish(mut self, with_defaults: bool) -> String {
        let rest = (self.parameters.iter())
            .filter(|it| (with_defaults || it.origin.is_some()) && !self.shown.contains(it))
            .collect_vec();
        if !rest.is_empty() {
            self.page.line("# further settings");
            self.page.blank();
        }
        for it @ Parameter { name, index, value, .. } in rest {
            let by_partition = name.ends_with("CAP") || name.starts_with("RESERVATION");
            match index.as_deref().or(by_partition.then_some("0")) {
                Some(index) if it.has_attributes() => {
                    self.line_for(Some(it), format!("{name}[{index}] {value}"));
                }
                Some(index) => self.entry_for(Some(it), &format!("{name}[{index}]"), value),
                None => self.entry_for(Some(it), name, value),
            }
        }
        self.page.blank();
        self.page.finish()
    }

    /// The caps that are set.
    pub fn caps(&mut self) {
        let is_set = |it: &&Parameter| it.name.ends_with("CAP") && it.value != "0";
        for cap in self.parameters.iter().filter(is_set) {
            self.indexed(0, Form::Integer, &cap.name);
        }
    }
}
