//! How Maui's commands fail: in its words, on stderr, and with exit code 1.

use crate::batch::maui::NOT_AUTHORIZED;
use crate::cli::output::printable;
use crate::wire::{Code, Rejection};

const NARROW: &str = "ERROR:  ";
const WIDE: &str = "ERROR:    ";
const NOTE: &str = "NOTE:  ";

/// The server's "no". What follows its first semicolon is the way out, which Maui did not give.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail())]
pub struct Refusal(pub(super) Rejection);

impl Refusal {
    pub fn report(&self, command: &str) -> String {
        let command = if command == "mdiag" { "diagnose" } else { command };
        let (opening, sequel) = match (command, self.0.code) {
            ("checkjob" | "setres", Code::NOT_PERMITTED) => ("", NOTE),
            ("showq" | "setspri", _) => (NARROW, NOTE),
            ("setres", Code::UNKNOWN_NODE) => (WIDE, WIDE),
            ("showstart" | "releaseres", _) | (_, Code::NOT_PERMITTED) => (WIDE, NOTE),
            _ => (NARROW, NOTE),
        };
        let detail = printable(self.0.detail());
        let (cause, help) = match detail.split_once("; ") {
            Some((cause, help)) => (cause, format!("{sequel}{help}\n")),
            None => (&*detail, String::new()),
        };
        // Several commands ask the same question, so only this end knows which one was refused.
        let deed = match command {
            _ if !cause.ends_with(NOT_AUTHORIZED) => String::new(),
            "changeparam" | "resetstats" | "schedctl" => format!(" to run command '{command}'"),
            _ => format!(" to execute command '{command}'"),
        };
        format!("{WIDE}'{command}' failed\n{opening}{cause}{deed}\n{help}")
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{WIDE}cannot send request to server {server} (server may not be running)\n\
     {WIDE}cannot request service (status)\n{NOTE}{cause}"
)]
pub struct NoServer {
    pub(super) server: String,
    pub(super) cause: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::testing::{Bench, caller};
    use crate::policy::AdminLevel;

    fn lines(command: &str, refusal: Rejection) -> Vec<String> {
        Refusal(refusal).report(command).lines().skip(1).map(Into::into).collect()
    }

    #[test]
    fn a_closed_command_is_named_as_maui_names_it() {
        let bench = Bench::new("n1", "");
        let refusal = || caller("alice").require_admin(AdminLevel::Admin1, bench.view());
        let said = |command| lines(command, refusal().unwrap_err());
        let note = "NOTE:  this takes ADMIN1 in maui.cfg";
        assert_eq!(
            said("schedctl"),
            ["ERROR:    user 'alice' is not authorized to run command 'schedctl'", note]
        );
        assert_eq!(
            said("mdiag"),
            ["ERROR:    user 'alice' is not authorized to execute command 'diagnose'", note]
        );
    }

    #[test]
    fn the_indent_is_mauis_for_each_command() {
        let unknown = || Code::UNKNOWN_JOB.because("cannot locate job '9'");
        assert_eq!(lines("checkjob", unknown()), ["ERROR:  cannot locate job '9'"]);
        assert_eq!(lines("showstart", unknown()), ["ERROR:    cannot locate job '9'"]);
    }
}
