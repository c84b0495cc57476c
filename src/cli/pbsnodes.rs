//! `pbsnodes`: lists nodes, and marks them offline or online.

use std::fmt::Display;
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;

use super::client::{Client, ClientError};
use super::output::{self, printable};
use super::status::{self, field, field_or, shown, xml};
use crate::wire::{Attribute, Body, Manage, ManageAction, Object, ObjectKind, Operator, Verb};

/// The last of these on the command line holds.
const MODES: [&str; 6] = ["all", "xml", "list", "offline", "clear", "reset"];

/// List nodes, or mark them offline or online
#[derive(clap::Args)]
#[command(args_override_self = true)]
#[command(group(clap::ArgGroup::new("change").multiple(true).requires("nodes")))]
pub struct Args {
    /// Show every attribute (the default)
    #[arg(short, overrides_with_all = ["list", "offline", "clear", "reset"])]
    all: bool,
    /// Show every attribute, as XML
    #[arg(short, long, conflicts_with_all = ["json", "note"])]
    xml: bool,
    /// List the nodes that are down or offline, or are in the state that the first operand names:
    /// all, up, active, free, offline, down, busy, job-exclusive, unknown
    #[arg(short, overrides_with_all = MODES, conflicts_with = "note")]
    list: bool,
    /// With -l, add the notes
    #[arg(short = 'n', requires = "list")]
    with_notes: bool,
    /// Mark the nodes offline: they start no more jobs. NODE-gpu/N names one GPU
    #[arg(short, group = "change", overrides_with_all = MODES)]
    offline: bool,
    /// Clear the offline mark
    #[arg(short, group = "change", overrides_with_all = MODES)]
    clear: bool,
    /// Clear the offline mark, and count the nodes as down until they report
    #[arg(short, group = "change", overrides_with_all = MODES)]
    reset: bool,
    /// Set the nodes' note; "" or n removes it
    #[arg(short = 'N', group = "change", allow_hyphen_values = true)]
    note: Option<String>,
    /// Add to the nodes' note
    #[arg(short = 'A', group = "change", conflicts_with_all = ["note", "list", "xml"])]
    addition: Option<String>,
    /// Change the nodes' power state: running, standby, suspend, sleep, hibernate or shutdown
    #[arg(short = 'm', value_name = "STATE", group = "change")]
    #[arg(conflicts_with_all = ["all", "xml", "list", "offline", "clear", "reset", "note", "addition"])]
    power: Option<String>,
    /// Only see that the server answers
    #[arg(short, short_alias = 'd', conflicts_with = "change", hide = true)]
    ping: bool,
    /// Print no error messages
    #[arg(short)]
    quiet: bool,
    /// Ask this server
    #[arg(short)]
    server: Option<String>,
    /// Show every attribute, as JSON
    #[arg(long, conflicts_with = "change")]
    json: bool,
    /// Print the version
    #[arg(long)]
    version: bool,
    /// Nodes, single GPUs, or the nodes with a property [default: all nodes]
    #[arg(value_name = "NODE|NODE-gpu/N|:PROPERTY", value_parser = NonEmptyStringValueParser::new())]
    nodes: Vec<String>,
}

/// The nodes that `-l` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
enum Filter {
    All,
    Up,
    Active,
    Down,
    Free,
    Offline,
    Reserve,
    JobExclusive,
    JobSharing,
    Busy,
    TimeShared,
    #[strum(to_string = "state-unknown", serialize = "unknown")]
    Unknown,
}

impl Filter {
    fn admits(self, node: &Object) -> bool {
        let any = |filters: &[Self]| filters.iter().any(|filter| filter.admits(node));
        let is = |state: Self| {
            field_or(node, "state", "").split(',').any(|it| it == <&str>::from(state))
        };
        match self {
            Self::All => true,
            Self::Up => !any(&[Self::Down, Self::Offline]),
            Self::Active => any(&[Self::Busy, Self::JobExclusive, Self::JobSharing]),
            Self::Down => is(Self::Down) || is(Self::Unknown),
            state => is(state),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.version {
        return status::print_version();
    }
    let changes = args.changes();
    match Client::connect(args.server.as_deref()) {
        Ok(_) if args.ping => Ok(ExitCode::SUCCESS),
        Ok(mut client) if changes.is_empty() => args.show(&mut client),
        Ok(mut client) => Ok(args.change(&mut client, &changes)),
        Err(error) => Ok(args.fail(format_args!("pbsnodes: {error}"))),
    }
}

impl Args {
    fn changes(&self) -> Vec<Attribute> {
        let state = |state, operator| Attribute::new("state", state).with(operator);
        let note = self.note.as_deref().map(|note| if note == "n" { "" } else { note });
        let changes = [
            note.map(|note| Attribute::new("note", note)),
            self.addition.as_ref().map(|text| Attribute::new("note", text).with(Operator::Add)),
            self.offline.then(|| state("offline", Operator::Add)),
            (self.clear || self.reset).then(|| state("offline", Operator::Subtract)),
            self.reset.then(|| state("down", Operator::Add)),
            self.power.as_ref().map(|state| Attribute::new("power_state", state)),
        ];
        changes.into_iter().flatten().collect()
    }

    fn change(&self, client: &mut Client, changes: &[Attribute]) -> ExitCode {
        let mut code = ExitCode::SUCCESS;
        // Torque's words, whatever else has changed.
        let (action, what) = match self.power {
            Some(_) => (ManageAction::ModifyNode, "node power state"),
            None => (ManageAction::Manager, "note attribute"),
        };
        for node in &self.nodes {
            let (name, attributes) = (node.clone(), changes.to_vec());
            let manage = Manage { verb: Verb::Set, kind: ObjectKind::Node, name, attributes };
            if let Err(error) = client.call(Body::Manage(action, manage), None) {
                code = self.fail(format_args!("Error setting {what} for {node} - {error}"));
                if !matches!(error, ClientError::Rejected(_)) {
                    break;
                }
            }
        }
        code
    }

    fn show(&self, client: &mut Client) -> anyhow::Result<ExitCode> {
        let filter = self.nodes.first().filter(|_| self.list).and_then(|word| word.parse().ok());
        let everything = [String::new()];
        let names = match &self.nodes[usize::from(filter.is_some())..] {
            [] => &everything,
            names => names,
        };
        let (mut nodes, mut code) = (Vec::new(), ExitCode::SUCCESS);
        for name in names {
            match client.status(ObjectKind::Node, name, Vec::new()) {
                Ok(found) if found.is_empty() => {
                    self.fail("pbsnodes: No nodes found");
                    code = ExitCode::from(2);
                }
                Ok(found) => nodes.extend(found),
                Err(error) => code = self.fail(format_args!("pbsnodes: {error}")),
            }
        }
        if nodes.is_empty() {
            return Ok(code);
        }
        if self.list {
            let wants_gpus = matches!(filter, None | Some(Filter::Offline | Filter::Down));
            let with_gpus = |node: Object| {
                let gpus = if wants_gpus { withheld_gpus(&node) } else { Vec::new() };
                [node].into_iter().chain(gpus)
            };
            nodes = nodes.into_iter().flat_map(with_gpus).collect();
            nodes.retain(|node| is_listed(filter, node));
        }
        if self.json {
            status::print_json(&nodes)?;
        } else if self.xml {
            output::print(&xml::document(&nodes)?)?;
        } else {
            let text = |node| if self.list { line(node, self.with_notes) } else { full(node) };
            output::print(&nodes.iter().map(text).collect::<String>())?;
        }
        Ok(code)
    }

    fn fail(&self, message: impl Display) -> ExitCode {
        if !self.quiet {
            output::complain(message);
        }
        ExitCode::FAILURE
    }
}

/// Each as if it were a node, under the name that `-c` takes.
fn withheld_gpus(node: &Object) -> Vec<Object> {
    let gpu = |state: &Attribute| {
        let number = state.name.strip_prefix("gpu")?.strip_suffix("_state")?;
        let note = Attribute::find(&node.attributes, &format!("gpu{number}_note"));
        let note = note.map(|note| Attribute::new("note", note.text()));
        let attributes = [Attribute::new("state", state.text())].into_iter().chain(note).collect();
        Some(Object { kind: node.kind, name: format!("{}-gpu/{number}", node.name), attributes })
    };
    node.attributes.iter().filter_map(gpu).collect()
}

fn is_listed(filter: Option<Filter>, node: &Object) -> bool {
    filter.map_or_else(|| !Filter::Up.admits(node), |filter| filter.admits(node))
}

fn line(node: &Object, with_note: bool) -> String {
    let (name, state) = (printable(&node.name), field_or(node, "state", ""));
    // Torque cuts a node's name. That would take a GPU's number.
    let most = if name.contains('/') { name.len() } else { 20 };
    match field(node, "note").filter(|_| with_note) {
        Some(note) => format!("{name:<20.most$} {state:<26.26} {note}\n"),
        None => format!("{name:<20.most$} {state}\n"),
    }
}

fn full(node: &Object) -> String {
    let lines = (node.attributes.iter())
        .map(|it| format!("     {} = {}\n", printable(&it.full_name()), shown(it)));
    format!("{}\n{}\n", printable(&node.name), lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::status::object;

    #[derive(Parser)]
    struct Pbsnodes {
        #[command(flatten)]
        args: Args,
    }

    fn changes(line: &str) -> Option<Vec<String>> {
        let changes = Pbsnodes::try_parse_from(line.split(' ')).ok()?.args.changes();
        Some(
            changes
                .iter()
                .map(|it| format!("{} {:?} {}", it.name, it.operator, it.value))
                .collect(),
        )
    }

    #[test]
    fn options_become_changes() {
        assert_eq!(changes("p -o -N fan n1").unwrap(), ["note Set fan", "state Add offline"]);
        assert_eq!(changes("p -c -N n n1").unwrap(), ["note Set ", "state Subtract offline"]);
        assert_eq!(changes("p -r n1").unwrap(), ["state Subtract offline", "state Add down"]);
        assert_eq!(changes("p -n -l all n1").unwrap(), [""; 0]);
        for refused in ["p -o", "p -N fan", "p -n", "p -l -N fan n1", "p --json -c n1"] {
            assert_eq!(changes(refused), None, "{refused}");
        }
    }

    #[test]
    fn nodes_are_as_torque_prints_them() {
        let node = object(ObjectKind::Node, "node2", &["state = offline", "note = bad\nfan"]);
        assert_eq!(full(&node), "node2\n     state = offline\n     note = bad\\nfan\n\n");
        assert_eq!(line(&node, false), "node2                offline\n");
        assert_eq!(
            line(&node, true),
            "node2                offline                    bad\\nfan\n"
        );
    }

    #[test]
    fn a_state_word_selects_nodes() {
        let states = ["free", "job-exclusive", "offline,job-exclusive", "down", "state-unknown"];
        for (word, expected) in [
            ("", &states[2..]),
            ("ALL", &states),
            ("up", &states[..2]),
            ("active", &states[1..3]),
            ("offline", &states[2..3]),
            ("down", &states[3..]),
            ("unknown", &states[4..]),
        ] {
            let listed = states.into_iter().filter(|state| {
                let node = object(ObjectKind::Node, "n1", &[&format!("state = {state}")]);
                is_listed(word.parse().ok(), &node)
            });
            assert_eq!(listed.collect::<Vec<_>>(), expected, "{word}");
        }
    }
}
