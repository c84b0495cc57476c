//! The parameters of a scheduler apart from its batch server.

use super::plain::host;
use super::{Manual, Outcome, Row};
use crate::model::Seconds;
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};
use crate::wire::SERVER_PORT;

const HOST: Manual =
    ["`host[:port]`", "Torque's default", "The pbs_server that `lanai attach` schedules for."];
const PORT: Manual =
    ["port", "`15001`", "The port of that server. `lanai serve --listen` sets its own."];
const TIMEOUT: Manual = [
    "duration",
    "`9`",
    "How long `lanai attach` waits for an answer, and a tenth of how long for a list of all jobs.",
];
const WAKE_PORT: Manual =
    ["port", "`15004`", "Where `lanai attach` takes the server's wake-up calls."];

pub const PLAIN: &[Row] = &[
    Row::new(
        "CHECKPOINTFILE",
        ["path", "`maui.ck`", "Maui's holds and reservations, which `lanai attach` reads."],
        |draft, entry| {
            draft.policy.attach.checkpoint = entry.value.text.as_str().into();
            Ok(())
        },
    ),
    Row::new("RMEPORT", WAKE_PORT, wake_port).indexed(),
    Row::new("RMHOST/RMSERVER", HOST, server_host).indexed(),
    Row::new(
        "RMPOLLINTERVAL",
        [
            "duration",
            "`00:01:00`",
            "The longest that `lanai attach` goes without asking the server.",
        ],
        |draft, entry| {
            draft.policy.attach.poll_interval = entry.duration()?.max(Seconds(1));
            Ok(())
        },
    ),
    Row::new("RMPORT", PORT, server_port).indexed(),
    Row::new("RMTIMEOUT", TIMEOUT, timeout).indexed(),
    Row::new(
        "SERVERPORT",
        ["port", "`40559`", "Where `lanai attach` takes Maui's commands from other hosts."],
        |draft, entry| {
            draft.policy.attach.command_port = port(entry.value, entry)?;
            Ok(())
        },
    ),
];

pub const RMCFG: &[Row] = &[
    Row::new("EPORT", WAKE_PORT, |draft, entry| {
        entry.changed("EPORT sets the port of wake-up calls; Maui always read it as 0");
        wake_port(draft, entry)
    }),
    Row::new("HOST", HOST, server_host),
    Row::new("PORT", PORT, server_port),
    Row::new("TIMEOUT", TIMEOUT, timeout),
];

pub(super) fn port(word: &Word, entry: &mut Entry) -> Result<u16, Diagnostic> {
    values::integer(word, 0..=u16::MAX.into(), entry.warnings()).map(|port| port as u16)
}

fn server_host(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let value = entry.value;
    let (name, number) = value.text.split_once(':').unzip();
    draft.policy.attach.host = Some(host(&value.part(name.unwrap_or(&value.text)))?);
    if let Some(number) = number {
        draft.policy.attach.port = Some(port(&value.part(number), entry)?);
    }
    Ok(())
}

/// Moms and clients look for the server where Maui did.
fn server_port(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    draft.policy.attach.port = Some(port(entry.value, entry)?).filter(|port| *port != 0);
    if let Some(port) = draft.policy.attach.port.filter(|port| *port != SERVER_PORT) {
        let warning = entry.value.span.warning("only `lanai attach` follows this port");
        entry.warn(warning.help(format!("run `lanai serve --listen 0.0.0.0:{port}`")));
    }
    Ok(())
}

fn wake_port(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    if let given @ 1.. = port(entry.value, entry)? {
        draft.policy.attach.wake_port = given;
    }
    Ok(())
}

fn timeout(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    if let given @ Seconds(1..) = entry.duration()? {
        draft.policy.attach.timeout = given.min(Seconds::DAY);
    }
    Ok(())
}
