//! The table as `docs/parameters.md`.

use itertools::Itertools;

use super::{Idle, Known, PLAIN, Row, SECTIONS, Section, Status};

const OPENING: &str = "\
# Parameters of maui.cfg

This page is the output of `lanai check --parameters`. [configuration.md](configuration.md) gives
the syntax of lines and values.

The names in the tables are in force. Where a value reads \"only\", any other value warns and the
default holds. The names listed under a table are known, but warn and are skipped. `A/B` gives an
alias, and `A[]` stands for `A` with a qualifier.
";

pub fn manual() -> String {
    let sections = [&PLAIN].into_iter().chain(&SECTIONS).map(section);
    [OPENING.to_owned()].into_iter().chain(sections).join("\n")
}

fn section(section: &Section) -> String {
    let mut text = match (section.name, section.index) {
        ("", _) => "## Plain parameters\n".into(),
        (name, Some(index)) => format!("## {name}[{index}]\n"),
        (name, None) => format!("## {name}\n"),
    };
    if !section.rows.is_empty() {
        text += "\n| Name | Value | Default | Meaning |\n|---|---|---|---|\n";
        text.extend(section.rows.iter().copied().flatten().map(row));
    }
    let lists = section.idle.iter().copied().flatten();
    let names = lists.flat_map(|idle| decided_by(section, idle).map(|name| (idle.status, name)));
    for (status, names) in &names.sorted().chunk_by(|(status, _)| *status) {
        let names = names.map(|(_, name)| format!("`{name}`")).collect_vec();
        let lines = names.chunks(5).map(|names| names.join(", ")).join(",\n");
        text += &format!("\n**{}:**\n{lines}\n", heading(status));
    }
    text
}

fn row(row: &Row) -> String {
    let repeats = if row.adds_up { " Repeats add up." } else { "" };
    format!("| `{}` | {}{repeats} |\n", row.names, row.manual.join(" | "))
}

/// The names of `idle` that no row or earlier list of the section has.
fn decided_by(section: &Section, idle: &Idle) -> impl Iterator<Item = &'static str> {
    idle.names.split(' ').filter(move |names| {
        let first = section.entries().find(|(name, _)| Some(*name) == names.split('/').next());
        matches!(first, Some((_, Known::Idle(it))) if it.names == idle.names)
    })
}

fn heading(status: Status) -> &'static str {
    match status {
        Status::NoEffectInMaui => "Had no effect in Maui",
        Status::NoEffectWithTorque => "Had no effect in Maui with Torque",
        Status::OnlyInManual => "Only in Maui's manual",
        Status::MauiSimulator => "For Maui's simulator",
        Status::AllocationManager => "For allocation managers, which are not supported",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_is_up_to_date() {
        assert!(
            manual() == include_str!("../../../docs/parameters.md"),
            "run: cargo run -q -- check --parameters > page.md && mv page.md docs/parameters.md"
        );
    }

    #[test]
    fn a_name_in_force_is_in_no_other_row() {
        for section in [&PLAIN].into_iter().chain(&SECTIONS) {
            let live = section.entries().filter(|(_, known)| known.is_heeded());
            let twice = live.map(|(name, _)| name).duplicates().collect_vec();
            assert_eq!(twice, [""; 0], "{}", section.name);
        }
    }
}
