//! Output, put together line by line.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use crate::cli::output::printable;

#[derive(Default)]
pub struct Page(String);

impl Page {
    /// One line, whatever a user has put into its text.
    pub fn line(&mut self, text: impl Display) {
        let start = self.0.len();
        let _ = write!(self.0, "{text}");
        if let Cow::Owned(escaped) = printable(&self.0[start..]) {
            self.0.replace_range(start.., &escaped);
        }
        self.blank();
    }

    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// Adds a line to a [`Page`], with the arguments of `format!`.
macro_rules! put {
    ($page:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $page.line(text)
    }};
}
pub(crate) use put;
