//! Maui's `FS.*` files, each the usage in one fairshare window.

use std::sync::Arc;

use itertools::Itertools;

use super::{Diagnostic, Source};
use crate::model::{CredentialKind, Seconds, Timestamp, UsageWindow, Zone};

const KINDS: [(&str, CredentialKind); 5] = [
    ("user", CredentialKind::User),
    ("group", CredentialKind::Group),
    ("acct", CredentialKind::Account),
    ("qos", CredentialKind::Qos),
    ("class", CredentialKind::Class),
];

/// Far beyond any cluster, and far from overflowing a sum.
const MOST_USAGE: f64 = 1e30;

pub fn name(start: Timestamp) -> String {
    format!("FS.{}", start.0)
}

pub fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> UsageWindow {
    let mut window = UsageWindow::default();
    for line in
        source.text.split(['\n', '\r']).filter_map(|line| line.split('#').next()).map(str::trim)
    {
        if !line.is_empty() && read_entry(line, &mut window).is_none() {
            let help = "it is skipped; write user, group, acct, qos, class or sched, a name and \
                        a number";
            problems.push(source.span_of(line).warning("this is no line of usage").help(help));
        }
    }
    if window.total == 0.0 && window.entries().any(|(.., usage)| usage > 0.0) {
        let warning = source.span_of(source.text.trim_end()).warning("the file has no total");
        problems.push(warning.help("it is skipped; end it with a line such as `sched total 3600`"));
    }
    window
}

fn read_entry(line: &str, window: &mut UsageWindow) -> Option<()> {
    let (word, name, usage) = line.split_whitespace().collect_tuple()?;
    let usage = usage.parse().ok().filter(|usage| (0.0..=MOST_USAGE).contains(usage))?;
    match word {
        "sched" | "TOTAL" => window.total = usage,
        _ => *window.entry(KINDS.iter().find(|(it, _)| *it == word)?.1, name) = usage,
    }
    Some(())
}

pub fn write(window: &UsageWindow, length: Seconds, now: Timestamp, zone: &Zone) -> String {
    let line = |word: &str, name: &str, usage: f64| {
        let name = name.replace(|c: char| c == '#' || c.is_whitespace(), "_");
        format!("{word:<10} {name:>15} {usage:12.3}\n")
    };
    let (length, now) = (length.0, zone.format(now));
    let mut text = format!("# FS Data File (Duration: {length:6} seconds)  Starting: {now}\n\n");
    for (word, kind) in KINDS {
        let used = window.usage.get(&kind).into_iter().flatten().filter(|(_, it)| **it > 0.0);
        text.extend(used.map(|(name, usage)| line(word, name, *usage)));
    }
    text + &line("sched", "total", window.total)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
# FS Data File (Duration:     60 seconds)  Starting: Thu Jan  1 00:01:00

user                 alice       30.560
user                   bob        7.640
group                staff       38.200
acct               physics       30.560
qos                    low        7.640
class                batch       38.200
sched                total       38.200
";

    fn read(text: &str) -> (UsageWindow, Vec<Diagnostic>) {
        let mut problems = Vec::new();
        (parse(&Source::new("FS.0", text), &mut problems), problems)
    }

    #[test]
    fn the_parser_follows_the_grammar() {
        crate::syntax::examples::check(include_str!("../../grammar/fairshare-file.ebnf"), |text| {
            read(text).1.first().map(ToString::to_string)
        });
    }

    #[test]
    fn a_file_is_written_as_it_was_read() {
        let (window, _) = read(FILE);
        assert_eq!(write(&window, Seconds(60), Timestamp(60), &Zone::utc()), FILE);
    }

    #[test]
    fn line_ends_and_a_byte_order_mark_change_nothing() {
        let foreign = format!("\u{feff}{}", FILE.trim_end().replace('\n', "\r\n"));
        assert_eq!(read(&foreign), (read(FILE).0, vec![]));
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let (window, problems) = read("user alice lots\nuser bob 5\nsched total 9");
        assert_eq!(window.entries().collect_vec(), [(CredentialKind::User, "bob", 5.0)]);
        assert_eq!(problems.iter().map(|it| it.span.line().line).collect_vec(), [1]);
    }
}
