//! A finished job as Maui told of it: its workload record, and the arguments of `FEEDBACKPROGRAM`.

use std::fmt::Display;

use itertools::Itertools;

use super::statistics::held_cores;
use crate::model::{Bytes, Finished, JobAttribute, JobFlag, Layout, Seconds, Timestamp, Zone};
use crate::sched::View;

pub const VERSION: &str = "VERSION 230\n";
const NONE: &str = "[NONE]";

/// Each field's heading, the heading's width and the field's own. A negative one aligns left.
#[rustfmt::skip]
const COLUMNS: [(&str, isize, isize); 44] = [
    ("# JobID", -20, -20), ("NRQ", 3, 3), ("TRQ", 3, 3), ("UserName", 8, 8), ("GroupName", 9, 9),
    ("WCLimit", 7, 7), ("JobState", 9, 9), ("Class", 11, 11), ("QueueTime", 9, 9),
    ("DispatchT", 9, 9), ("StartTime", 9, 9), ("CompleteT", 9, 9), ("Network", 9, 9),
    ("Arch", 6, 6), ("Opsys", 6, 6), ("MC", 2, 2), ("Mem", 4, 5), ("DC", 2, 2), ("Disk", 6, 7),
    ("Features", 10, 10), ("SQTime", 9, 9), ("Tas", 3, 3), ("TPNd", 4, 4), ("QOS", 3, 0),
    ("Flags", 5, 5), ("Account", 9, 9), ("Command", 15, 15), ("Comm", 4, 4), ("Byp", 3, 3),
    ("PSUtil", 7, 7), ("Partition", 9, 9), ("DProcs", 6, 6), ("DMem", 6, 7), ("DDisk", 6, 7),
    ("DSwap", 6, 7), ("StartDate", 9, 9), ("EndDate", 9, 9), ("MNode", 0, 0), ("RMName", 0, 0),
    ("HostList", 0, 0), ("Reservation", 0, 0), ("AppType", 0, 0), ("RES1", 0, 0), ("RES2", 0, 0),
];

fn pad(text: &str, width: isize) -> String {
    let room = width.unsigned_abs();
    if width < 0 { format!("{text:<room$}") } else { format!("{text:>room$}") }
}

/// Exactly one word, whatever a user wrote.
fn word(value: impl Display) -> String {
    let text = value.to_string().replace(|c: char| c.is_whitespace() || c.is_control(), "_");
    if text.is_empty() { NONE.into() } else { text }
}

fn optional(value: Option<impl Display>) -> String {
    value.map_or(NONE.into(), word)
}

fn bracketed(items: impl Iterator<Item = impl Display>) -> String {
    items.map(|item| format!("[{item}]")).join("")
}

/// `Fri_Dec_25_2026`.
pub fn file_name(moment: Timestamp, zone: &Zone) -> String {
    zone.local(moment).format("%a_%b_%d_%Y").to_string()
}

pub fn heading() -> String {
    COLUMNS.iter().map(|(name, width, _)| pad(name, *width)).join(" ") + "\n"
}

/// Figures per task are those of the job's first part.
pub fn record(finished: Finished, view: &View) -> String {
    let Finished { job, run, outcome } = finished;
    let (request, who, first) = (&job.request, &job.credentials, job.request.parts.first());
    let memory = format!("{}M", first.map_or(0, |part| part.memory_per_task.mb()));
    let features = bracketed(request.parts.iter().flat_map(|part| &part.features).unique());
    let named_hosts = request.parts.iter().filter_map(|part| match &part.layout {
        Layout::Named { host, .. } => Some(host),
        _ => None,
    });
    let mut flags = request.options.flags;
    flags.extend(job.is_rerunnable().then_some(JobFlag::Restartable));
    let manager = (view.policy.lines.iter().filter(|line| line.name.is("RMCFG")))
        .find_map(|line| line.index.as_ref());
    let fields: [&dyn Display; 44] = [
        &job.id,
        &0,
        &request.tasks(),
        &who.user,
        &who.group,
        &request.walltime.0,
        &finished.state(),
        &format!("[{}:1]", who.class),
        &job.submitted.0,
        &run.started.0,
        &run.started.0,
        &outcome.ended.0,
        &NONE,
        &optional(job.description.resource("arch")),
        &optional(job.description.resource("opsys")),
        &">=",
        &memory,
        &">=",
        &"0M",
        &features,
        &job.eligible_since.0,
        &run.allocation.hosts.iter().map(|share| share.tasks).sum::<u64>(),
        &first.map_or(1, |part| part.layout.tasks_per_host()),
        &format!("{}:{}", optional(request.options.qos.as_ref()), who.qos),
        &bracketed(flags.iter()),
        &optional(who.account.as_ref()),
        &NONE,
        &optional(job.description.get(JobAttribute::Extensions)),
        &run.manner.bypassed,
        &format!("{}.00", run.usage.unwrap_or_default().cpu_time.0),
        &view.partition_of(job),
        &first.map_or(1, |part| part.cores_per_task),
        &memory,
        &"0M",
        &"0M",
        &0,
        &Seconds::INFINITY.0,
        &run.allocation.hosts.iter().map(|share| &share.node).join(":"),
        &manager.map_or(view.cluster.server.as_str(), |name| &name.text),
        &{ named_hosts }.join(":"),
        &optional(request.options.reservation.as_ref()),
        &"[DEFAULT]",
        &NONE,
        &NONE,
    ];
    fields.iter().zip(COLUMNS).map(|(field, (.., width))| pad(&word(field), width)).join(" ") + "\n"
}

/// Moms report a job's CPU time and its peak memory. So peak load is given as the mean, and mean
/// memory as the peak.
pub fn feedback(finished: Finished) -> Vec<String> {
    let Finished { job, run, outcome } = finished;
    let (usage, run_time) = (run.usage.unwrap_or_default(), finished.run_time().0.max(1) as f64);
    let load = format!("{:.6}", usage.cpu_time.0 as f64 / run_time);
    let arguments: [&dyn Display; 16] = [
        &job.id,
        &job.credentials.user,
        &NONE,
        &finished.state(),
        &optional(job.request.options.qos.as_ref()),
        &job.submitted.0,
        &run.started.0,
        &outcome.ended.0,
        &format!("{:.6}", 1.0 + finished.queue_time().0 as f64 / run_time),
        &job.request.walltime.0,
        &held_cores(run),
        &Bytes(job.request.memory()).mb(),
        &load,
        &load,
        &usage.memory.mb(),
        &usage.memory.mb(),
    ];
    arguments.iter().map(word).collect()
}
