//! What Maui's commands say of themselves, on Maui's stream and with its exit codes.

use std::process::ExitCode;

use clap::error::ErrorKind;

use crate::cli::output;

/// Tools tell Maui from Moab by this line.
const VERSION: &str = "maui client version 3.3.1";

/// Ends a command whose arguments clap has not taken. Unlike Maui's, `--help` succeeds.
pub fn misuse(error: &clap::Error, command: Option<&clap::Command>, is_link: bool) -> ExitCode {
    let is_mauis = |command: &&clap::Command| {
        command.get_arguments().any(|option| option.get_long() == Some("configfile"))
    };
    match (command.filter(is_mauis), error.kind()) {
        (Some(_), ErrorKind::DisplayVersion) if is_link => {
            output::complain(VERSION);
            error.exit()
        }
        (Some(command), _) if error.use_stderr() => {
            output::complain(usage(command, error));
            ExitCode::FAILURE
        }
        _ => error.exit(),
    }
}

/// The options, and last what was wrong.
fn usage(command: &clap::Command, error: &clap::Error) -> String {
    let template = "Usage: {usage}\n{about-with-newline}\n{all-args}\n\n\
                    Without effect: --configfile, --format, --keyfile, --loglevel, --port";
    let help = command.clone().help_template(template).render_help().to_string();
    let help = help.replacen("Usage: lanai ", "Usage: ", 1).replacen("[OPTIONS]", "[FLAGS]", 1);
    let message = error.to_string();
    let cause = message.split("\n\n").next().and_then(|first| first.strip_prefix("error: "));
    match cause {
        Some(cause) => format!("{help}\nERROR:  {cause}"),
        None => help.trim_end().into(),
    }
}
