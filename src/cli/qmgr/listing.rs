//! What qmgr's `list` and `print` write.

use crate::cli::output::printable;
use crate::cli::status::{date, shown};
use crate::model::Zone;
use crate::syntax::qmgr::quote;
use crate::wire::{Attribute, Object, ObjectKind};

const WIDTH: usize = 80;
const TAB: usize = 8;

/// What the server reports of itself or of a queue, and nobody sets.
const READ_ONLY: [&str; 7] = [
    "mtime",
    "net_counter",
    "pbs_version",
    "resources_assigned",
    "server_state",
    "state_count",
    "total_jobs",
];

/// Most of a node's attributes are its mom's reports; these are set.
const NODE_SETTINGS: [&str; 6] = ["state", "np", "properties", "ntype", "note", "gpus"];

/// The lists whose names do not start with `acl_`.
const LISTS: [&str; 7] = [
    "disallowed_types",
    "extra_resc",
    "managers",
    "operators",
    "properties",
    "route_destinations",
    "submit_hosts",
];

pub fn list(object: &Object, zone: &Zone) -> String {
    let label = match object.kind {
        ObjectKind::Server => "Server",
        ObjectKind::Queue => "Queue",
        ObjectKind::Node => "Node",
        ObjectKind::Job => "Job",
    };
    let mut text = format!("{label} {}\n", printable(&object.name));
    for attribute in &object.attributes {
        let value =
            if attribute.name == "mtime" { date(attribute, zone) } else { shown(attribute) };
        let start = format!("{} = ", printable(&attribute.full_name()));
        text += &format!("\t{start}{}\n", wrap(&value, TAB + start.len()));
    }
    text + "\n"
}

/// Breaks after a comma, and goes on below the start of the value.
fn wrap(value: &str, indent: usize) -> String {
    let (mut text, mut column) = (String::new(), indent);
    for (index, item) in value.split(',').enumerate() {
        column += item.len() + 1;
        if index == 0 {
            text += item;
        } else if column < WIDTH {
            text += &format!(",{item}");
        } else {
            text += &format!(",\n{}{}", " ".repeat(indent), item.trim_start());
            column = indent + item.len();
        }
    }
    text
}

/// The commands that make `objects`, which are of one kind.
pub fn print(objects: &[Object]) -> String {
    let mut text = match objects.first().map(|first| first.kind) {
        None | Some(ObjectKind::Job) => return String::new(),
        Some(ObjectKind::Server) => "#\n# Set server attributes.\n#\n",
        Some(ObjectKind::Queue) => "#\n# Create queues and set their attributes.\n#\n",
        Some(ObjectKind::Node) => "#\n# Create nodes and set their properties.\n#\n",
    }
    .to_owned();
    for Object { kind, name, attributes } in objects {
        let mut subject = kind.to_string();
        if *kind != ObjectKind::Server {
            subject = format!("{kind} {}", printable(name));
            text += &format!("#\n# Create and define {subject}\n#\ncreate {subject}\n");
        }
        for attribute in attributes {
            let name = attribute.full_name();
            for (index, value) in values_to_set(*kind, attribute).iter().enumerate() {
                let operator = if index == 0 { "=" } else { "+=" };
                text +=
                    &format!("set {subject} {} {operator} {}\n", printable(&name), quote(value));
            }
        }
    }
    text
}

/// None for what cannot be set, and one for each item of a list.
fn values_to_set(kind: ObjectKind, attribute: &Attribute) -> Vec<String> {
    let (name, value) = (attribute.name.as_str(), shown(attribute));
    let items = value.split(',').map(String::from);
    match kind {
        ObjectKind::Node if !NODE_SETTINGS.contains(&name) => Vec::new(),
        ObjectKind::Node if name == "state" => {
            items.filter(|state| state == "free" || state == "offline").collect()
        }
        _ if READ_ONLY.contains(&name) => Vec::new(),
        _ if name.starts_with("acl_") || LISTS.contains(&name) => items.collect(),
        _ => vec![value.to_string()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::status::object;
    use crate::syntax::{Source, qmgr};

    fn batch() -> Object {
        let lines = [
            "queue_type = Execution",
            "total_jobs = 8",
            "acl_users = alice@head.example.org,bob@head.example.org,carol@head.example.org",
            "resources_default.walltime = 01:00:00",
            "mtime = 1798198972",
            "resources_assigned.mem = 0b",
        ];
        object(ObjectKind::Queue, "batch", &lines)
    }

    #[test]
    fn list_is_as_torque_prints_it() {
        assert_eq!(
            list(&batch(), &Zone::utc()),
            "Queue batch
\tqueue_type = Execution
\ttotal_jobs = 8
\tacl_users = alice@head.example.org,bob@head.example.org,
                    carol@head.example.org
\tresources_default.walltime = 01:00:00
\tmtime = Fri Dec 25 11:42:52 2026
\tresources_assigned.mem = 0b

"
        );
    }

    #[test]
    fn print_is_as_torque_prints_it() {
        assert_eq!(
            print(&[batch()]),
            "#
# Create queues and set their attributes.
#
#
# Create and define queue batch
#
create queue batch
set queue batch queue_type = Execution
set queue batch acl_users = alice@head.example.org
set queue batch acl_users += bob@head.example.org
set queue batch acl_users += carol@head.example.org
set queue batch resources_default.walltime = 01:00:00
"
        );
    }

    #[test]
    fn print_reads_back_to_the_settings_alone() {
        let settings = ["state = offline", "np = 8", r#"note = Bob's "fan", again; see #12"#];
        let reported = ["state = down,offline", settings[1], "status = ncpus=8", settings[2]];
        let text = print(&[object(ObjectKind::Node, "n1", &reported)]);
        let mut problems = Vec::new();
        let changes = qmgr::changes(&Source::new("qmgr", &text), &mut problems);
        let read: Vec<_> = changes.into_iter().flat_map(|(_, change)| change.attributes).collect();
        assert_eq!(problems, []);
        assert_eq!(read, object(ObjectKind::Node, "n1", &settings).attributes);
    }
}
