//! `lanai manpages` and `lanai completions`, both made from the commands' own help.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use clap_mangen::Man;
use itertools::Itertools;
use strum::VariantNames;

use super::{Command, StockCommand, output};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Write a man page for each command
#[derive(clap::Args)]
pub struct ManArgs {
    /// The folder for the pages, such as /usr/local/share/man/man1; it is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

/// Print the script by which a shell completes options
#[derive(clap::Args)]
pub struct CompletionArgs {
    /// The shell
    shell: Shell,
    /// A command of `lanai link`, such as qsub [default: lanai]
    #[arg(value_parser = PossibleValuesParser::new(StockCommand::VARIANTS), hide_possible_values = true)]
    command: Option<String>,
}

/// `lanai` without the commands that only its daemons call.
fn for_people() -> clap::Command {
    let all = Command::command();
    let is_stock = |it: &clap::Command| StockCommand::VARIANTS.contains(&it.get_name());
    let commands = all.get_subcommands().filter(|it| !it.is_hide_set() || is_stock(it));
    clap::Command::new("lanai")
        .version(VERSION)
        .about(all.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .subcommands(commands.cloned())
}

pub fn manpages(ManArgs { folder }: ManArgs) -> anyhow::Result<ExitCode> {
    let shown = folder.display();
    let count = write_pages(&folder).with_context(|| format!("cannot write to {shown}"))?;
    output::print(&format!("{count} pages are in {shown}\n"))?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(folder: &Path) -> std::io::Result<usize> {
    fs::create_dir_all(folder)?;
    let mut lanai = for_people();
    lanai.build();
    for command in lanai.get_subcommands().chain([&lanai]) {
        let man = Man::new(command.clone()).source(format!("Lanai {VERSION}")).manual("Lanai");
        let mut page = Vec::new();
        man.render(&mut page)?;
        fs::write(
            folder.join(man.get_filename()),
            polished(&String::from_utf8_lossy(&page), command),
        )?;
    }
    Ok(lanai.get_subcommands().count() + 1)
}

/// The generator's synopsis leaves out the options' values, and it would reflow the closing notes.
fn polished(page: &str, command: &clap::Command) -> String {
    let usage = command.clone().render_usage().to_string().replace('-', "\\-");
    let sections = page.split(".SH ").map(|section| match section.split_once('\n') {
        Some(("SYNOPSIS", _)) => format!("SYNOPSIS\n{}\n", usage.trim_start_matches("Usage: ")),
        Some(("EXTRA", notes)) => format!("NOTES\n.nf\n{notes}.fi\n"),
        _ => section.into(),
    });
    let overview = if command.has_subcommands() { "" } else { "\\fBlanai\\fR(1). " };
    let manual = "The manual is \\fIdocs\\fR in Lanai's source, and \\fI/usr/share/doc/lanai\\fR";
    format!("{}.SH \"SEE ALSO\"\n{overview}{manual} in its package.\n", sections.format(".SH "))
}

pub fn completions(args: CompletionArgs) -> anyhow::Result<ExitCode> {
    output::print(&args.script())?;
    Ok(ExitCode::SUCCESS)
}

impl CompletionArgs {
    fn script(&self) -> String {
        let lanai = for_people();
        let stock = self.command.as_ref().and_then(|name| lanai.find_subcommand(name).cloned());
        let (mut command, mut script) = (stock.unwrap_or(lanai), Vec::new());
        let name = command.get_name().to_owned();
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        String::from_utf8_lossy(&script).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_that_people_type_has_a_page() {
        let folder = tempfile::tempdir().unwrap();
        let count = write_pages(folder.path()).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), count);
        let page = |name| fs::read_to_string(folder.path().join(format!("lanai{name}.1")));
        for name in StockCommand::VARIANTS.iter().chain(&["serve", "mom"]) {
            let synopsis = format!(".SH SYNOPSIS\nlanai {name}");
            assert!(page(format!("-{name}")).unwrap().contains(&synopsis), "{name}");
        }
        assert!(page(String::new()).unwrap().contains("lanai\\-showq(1)"));
        assert!(page("-shepherd".into()).is_err());
    }

    #[test]
    fn a_link_is_completed_under_its_own_name() {
        let script = |command: Option<&str>| {
            CompletionArgs { shell: Shell::Fish, command: command.map(Into::into) }.script()
        };
        assert!(script(Some("showq")).contains("complete -c showq -l json"));
        assert!(script(None).contains("-l metrics") && !script(None).contains("shepherd"));
    }
}
