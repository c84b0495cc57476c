//! The daemon and its peers.

use itertools::Itertools;

use super::plain::{host, list};
use super::{Manual, Outcome, Row};
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{Mode, ShownUnit};
use crate::syntax::Diagnostic;
use crate::syntax::values;

/// A name with nothing left to decide, so that no value of it is wrong.
const fn needless(names: &'static str, why: &'static str) -> Row {
    Row::new(names, ["any", "none", why], |_, _| Ok(()))
}

const NO_ITERATIONS: &str = "Not needed: Lanai schedules as soon as something changes.";
const ONE_PORT: &str = "Not needed: Maui's commands speak Torque's protocol.";
const NO_KEYS: &str = "Not needed: the kernel, trqauthd or MUNGE says who calls.";
const MODE: Manual = [
    "`NORMAL` or `TEST`",
    "`NORMAL`",
    "Under `TEST`, `lanai attach` only watches, and `lanai serve` starts paused. `SERVERMODE` wins over `SCHEDCFG`.",
];

pub const PLAIN: &[Row] = &[
    Row::new("ADMIN4", ["users, or `ALL`", "none", "Grants nothing, as in Maui."], |_, entry| {
        if list(entry.value).iter().any(|name| name.is("ALL")) {
            entry.changed("every caller must show who it is; Maui took wrong checksums");
        }
        Ok(())
    }),
    Row::new(
        "ADMINHOSTS",
        ["hosts, or `ALL`", "`ALL`", "On any other host, an `ADMIN1` is only an `ADMIN2`."],
        admin_hosts,
    ),
    Row::new(
        "DISPLAYFLAGS",
        ["`NODECENTRIC`", "none", "`showq -r` and `showbf` count nodes instead of processors."],
        display_flags,
    ),
    Row::new("SERVERMODE", MODE, |draft, entry| {
        set_mode(&mut draft.policy.operation.server_mode, entry)
    }),
    Row::new("SERVERNAME", ["name", "none", "What `diagnose -S` calls it."], |draft, entry| {
        draft.policy.operation.name = Some(entry.value.text.clone()).filter(|it| !it.is_empty());
        Ok(())
    }),
    needless("CHECKPOINTEXPIRATIONTIME", "Not needed: a record lasts as long as its subject."),
    needless("CLIENTTIMEOUT", "Not needed: commands do not wait for a pass, and allow 5 minutes."),
    needless("JOBAGGREGATIONTIME", NO_ITERATIONS),
    needless("JOBPURGETIME", "Not needed: Torque's `keep_completed` says how long a job is kept."),
    needless("LOCKFILE", "Not needed: the lock is `server.pid` in the home."),
    needless("MAXSLEEPITERATION", NO_ITERATIONS),
    needless("MCSOCKETPROTOCOL", ONE_PORT),
    needless("RESDEPTH", "Not needed: a node carries any number of reservations."),
    needless("STEPCOUNT", "Not needed: `schedctl -S` runs a single pass."),
];

pub const SCHEDCFG: &[Row] = &[
    Row::new("MODE", MODE, |draft, entry| {
        set_mode(&mut draft.policy.operation.scheduler_mode, entry)
    }),
    Row::new("FBSERVER", ["host", "none", "Warns: a standby is set up otherwise."], |_, entry| {
        let warning = entry.name.span.warning("a fallback server is NOT SUPPORTED");
        Err(warning.help("for a standby, start two servers with one `--store postgres://...`"))
    }),
];

pub const RMCFG: &[Row] = &[
    needless(
        "ASYNCJOBSTART",
        "Not needed: a start is quick, and one that is not waited for may happen twice.",
    ),
    needless("MINETIME", NO_ITERATIONS),
];

pub const CLIENTCFG: &[Row] = &[needless("CSALGO", NO_KEYS), needless("CSKEY", NO_KEYS)];

/// A bad name is skipped alone: to skip the line would admit every host.
fn admin_hosts(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let names = list(entry.value);
    draft.policy.operation.admin_hosts = if names.iter().any(|name| name.is("ALL")) {
        None
    } else {
        let (hosts, errors): (_, Vec<_>) = names.iter().map(host).partition_result();
        entry.warnings().extend(errors);
        entry.changed("an ADMIN1 may work from these hosts; Maui refused every host");
        Some(hosts)
    };
    Ok(())
}

fn display_flags(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let mut unit = ShownUnit::Cores;
    for flag in list(entry.value) {
        if flag.is("NODECENTRIC") {
            unit = ShownUnit::Nodes;
        } else {
            let warning = flag.span.warning(format!("unknown flag {}", flag.text));
            entry.warn(warning.help("it is skipped; the only flag is NODECENTRIC"));
        }
    }
    draft.policy.operation.shown_unit = unit;
    Ok(())
}

/// A mistyped `TEST` must not start jobs beside a live Maui.
fn set_mode(setting: &mut Option<Mode>, entry: &mut Entry) -> Result<(), Diagnostic> {
    let read = mode(entry);
    *setting = Some(*read.as_ref().unwrap_or(&Mode::Test));
    read.map(drop)
}

fn mode(entry: &mut Entry) -> Result<Mode, Diagnostic> {
    let others = ["TEST", "MONITOR", "SIMULATION", "SINGLESTEP", "PROFILE"];
    let modes = [("NORMAL", Mode::Normal)].into_iter().chain(others.map(|it| (it, Mode::Test)));
    let mode = values::keyword(entry.value, &modes.collect_vec())?;
    if mode == Mode::Test {
        let message = format!(
            "in the mode {}, `lanai attach` only watches and `lanai serve` starts paused",
            entry.value.text
        );
        let help = if entry.value.is("SIMULATION") {
            "`lanai simulate SITE --trace FILE` replays a workload, whatever the mode"
        } else {
            "the latter is a real server still, and `schedctl -r` starts jobs; `lanai sandbox` \
             ignores the mode, and is the way to try a site"
        };
        entry.warn(entry.value.span.warning(message).help(help));
    }
    Ok(mode)
}
