//! The plain parameters, and the sections that describe the daemon and its peers.

use itertools::Itertools;

use super::{Outcome, Row, Status};
use crate::model::HostName;
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{AdminLevel, Admins, NodeMatch};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

pub const PLAIN: &[Row] = &[
    Row::new(
        "ADMIN1/ADMINS",
        ["users, or `ALL`", "none", "Full administrators."],
        |draft, entry| admins(draft, entry, AdminLevel::Admin1),
    ),
    Row::new(
        "ADMIN2",
        ["users, or `ALL`", "none", "Operators, who may control any job."],
        |draft, entry| admins(draft, entry, AdminLevel::Admin2),
    ),
    Row::new(
        "ADMIN3",
        ["users, or `ALL`", "none", "Users who may look at every job and node."],
        |draft, entry| admins(draft, entry, AdminLevel::Admin3),
    ),
    Row::new(
        "JOBNODEMATCHPOLICY",
        [
            "`EXACTNODE`, `EXACTPROC` or both",
            "none",
            "`EXACTNODE` makes `nodes=N` mean N hosts. `EXACTPROC` gives `ppn=M` only nodes of \
             exactly M cores.",
        ],
        node_match,
    ),
    Row::new("RMTYPE", RESOURCE_MANAGER, resource_manager).indexed(),
    Row::new("SERVERHOST", ["host", "this host", "The host of the server."], |draft, entry| {
        draft.policy.server_host = Some(host(entry.value)?);
        Ok(())
    }),
];

pub const SCHEDCFG: &[Row] = &[Row::new(
    "SERVER",
    ["`host[:port]`", "this host", "As `SERVERHOST`, which wins, and `SERVERPORT`."],
    server,
)];

pub const RMCFG: &[Row] = &[Row::new("TYPE", RESOURCE_MANAGER, resource_manager)];

pub const AMCFG: &[Row] = &[Row::new(
    "TYPE",
    ["only `NONE`", "`NONE`", "Allocation managers are not supported."],
    |_, entry| {
        let (predicate, help) = Status::AllocationManager.words();
        let warning = entry.value.span.warning(format!("AMCFG {predicate}")).help(help);
        if entry.value.is("NONE") { Ok(()) } else { Err(warning) }
    },
)];

const RESOURCE_MANAGER: super::Manual =
    ["only `PBS`", "`PBS`", "Resource managers other than Torque are not supported."];

fn resource_manager(_: &mut Draft, entry: &mut Entry) -> Outcome {
    if entry.value.is("PBS") {
        return Ok(());
    }
    let message = format!("the resource manager `{}` is NOT SUPPORTED", entry.value.text);
    let help = "Lanai works only with Torque (PBS), and sees no job, node or licence of another";
    Err(entry.value.span.warning(message).help(help))
}

/// showconfig prints an empty list as `[NONE]`, and sites paste from it.
pub(super) fn list(value: &Word) -> Vec<Word> {
    if value.is("[NONE]") { Vec::new() } else { value.split(&[',']) }
}

fn admins(draft: &mut Draft, entry: &mut Entry, level: AdminLevel) -> Outcome {
    let names = list(entry.value);
    let users = names.iter().map(|name| values::name(name, "a user's name")).try_collect()?;
    let all = names.iter().find(|name| name.is("ALL"));
    if all.is_some_and(|all| all.text != "ALL") {
        entry.changed("`all` means everybody; Maui took it for a user's name");
    }
    if entry.value.text.contains(',') {
        entry.changed("every name between commas counts; Maui kept only the last");
    }
    let admins = if all.is_some() { Admins::Everybody } else { Admins::Users(users) };
    draft.policy.admins.insert(level, admins);
    Ok(())
}

fn node_match(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let mut chosen = NodeMatch::default();
    for word in list(entry.value) {
        let is_node = values::keyword(&word, &[("EXACTNODE", true), ("EXACTPROC", false)])?;
        chosen.exact_node |= is_node;
        chosen.exact_proc |= !is_node;
    }
    draft.policy.node_match = chosen;
    Ok(())
}

pub(super) fn host(word: &Word) -> Result<HostName, Diagnostic> {
    let host = values::host_name(&word.text);
    host.map_err(|_| word.is_not("a host name").help("write one name, such as head.example.org"))
}

fn server(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let value = entry.value;
    let address = value.text.split_once("://").map_or(&*value.text, |(_, address)| address);
    let (name, port) = address.trim_end_matches('/').split_once(':').unzip();
    draft.scheduler_host = Some(host(&value.part(name.unwrap_or(address)))?);
    if let Some(port) = port {
        draft.policy.attach.command_port = super::attach::port(&value.part(port), entry)?;
    }
    Ok(())
}
