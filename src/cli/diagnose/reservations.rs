//! `diagnose -r`.

use std::process::ExitCode;

use itertools::Itertools;

use super::Args;
use crate::batch::maui::diagnose_reservations::{
    DiagnoseReservations, Diagnosed, Diagnosis, Extent, JobReservation,
};
use crate::cli::maui::format::{duration, gres_line, offset, percent, size};
use crate::cli::maui::{Page, put};
use crate::model::{
    AclEntry, AclMark, AclTest, Affinity, Credential, CredentialKind, Interval, JobFlag,
    ReservationOrigin, ReservedTask, Timestamp, Zone,
};
use crate::sched::ReservedUse;
use crate::sys::clock;

const HEADING: &str = "\
Diagnosing Reservations
ResID                      Type Par   StartTime     EndTime     Duration Node Task Proc
-----                      ---- ---   ---------     -------     -------- ---- ---- ----";

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let diagnosis = args.common.ask(DiagnoseReservations { name: args.name.clone() })?;
    args.common.show(&diagnosis, |it| render(it, args.verbose, &clock::local_zone()))
}

fn render(Diagnosis { now, reservations, jobs }: &Diagnosis, verbose: bool, zone: &Zone) -> String {
    let mut page = Page::default();
    HEADING.lines().for_each(|line| page.line(line));
    // As in Maui, in the order in which they were made.
    let first_waiting = jobs.iter().filter(|it| it.priority.is_some()).map(|it| it.submitted).min();
    let made =
        |job: &JobReservation| job.priority.and(first_waiting).unwrap_or(job.extent.interval.start);
    let mut unlisted = jobs.iter().peekable();
    for it in reservations {
        if let ReservationOrigin::Command { at, .. } = it.origin {
            unlisted
                .peeking_take_while(|job| made(job) < at)
                .for_each(|job| put_job(&mut page, job, *now));
        }
        page.line(row(it.name.as_str(), "User", &it.extent, *now));
        put_reservation(&mut page, it);
        if verbose {
            put!(page, "    Origin: {}", it.origin.describe(zone));
            put!(page, "    Nodes: {}", it.extent.nodes.iter().join(" "));
        }
    }
    unlisted.for_each(|job| put_job(&mut page, job, *now));
    let active = jobs.iter().filter(|job| job.extent.interval.contains(*now));
    page.blank();
    put!(page, "Active Reserved Processors: {}", active.map(|it| it.extent.cores).sum::<u64>());
    page.finish() + "\n"
}

fn row(name: &str, kind: &str, extent: &Extent, now: Timestamp) -> String {
    let Extent {
        interval: Interval { start, end }, ref nodes, ref partition, tasks, cores, ..
    } = *extent;
    let partition = partition.as_ref().map_or("ALL", |name| name.as_str());
    format!(
        "{name:<20} {kind:>10} {partition:>3.3} {:>11} {:>11}  {:>11} {:>4} {tasks:>4} {cores:>4}",
        offset(start, now),
        offset(end, now),
        duration(end.since(start)),
        nodes.len()
    )
}

fn put_reservation(page: &mut Page, it: &Diagnosed) {
    let rules = &it.rules;
    let standing = it.standing.iter().map(|_| "STANDINGRES");
    let flags = standing.chain(rules.flags.iter().map(Into::into)).join(" ");
    if !flags.is_empty() {
        put!(page, "    Flags: {flags}");
    }
    let stem = it.name.as_str().rsplit_once('.').map_or(it.name.as_str(), |(stem, _)| stem);
    let entries = rules.acl.0.iter().map(acl_entry).chunk_by(|(kind, _)| *kind);
    let lists =
        entries.into_iter().map(|(kind, all)| format!("{kind}{} ", all.map(|it| it.1).join(":")));
    put!(page, "    ACL: RES=={stem}= {}", lists.format(""));
    put!(page, "    CL:  RES=={stem} ");
    if let Some(owner) = &rules.owner {
        put!(page, "    Owner:  {}:{}", label(owner.kind()), owner.name());
    }
    if let Some(account) = &rules.charge_account {
        put!(page, "    Accounting Creds:  Account:{account}");
    }
    put!(page, "    Task Resources: {}", task(&rules.task));
    gres_line(&it.extent.gres).into_iter().for_each(|line| page.line(line));
    let hosts = match it.expression.starts_with("TASKS") {
        true => it.extent.nodes.iter().join(" "),
        false => it.expression.clone(),
    };
    match rules.priority {
        0 => put!(page, "    Attributes (HostList='{hosts}')"),
        priority => put!(page, "    Attributes (HostList='{hosts}'   Priority={priority})"),
    }
    if let Some(ReservedUse { used, reserved: reserved @ 1.. }) = it.core_seconds {
        let [active, all] = [used, reserved].map(|seconds| seconds as f64 / 3600.0);
        put!(page, "    Active PH: {active:.2}/{all:.2} ({})", percent(used, reserved));
    }
    if let Some(standing) = &it.standing {
        put!(
            page,
            "    SRAttributes (TaskCount: {}  StartTime: {}  EndTime: {}  Days: {})",
            standing.task_count.unwrap_or(0),
            duration(standing.start),
            duration(standing.end),
            if standing.days.is_empty() { "ALL".into() } else { standing.days.join(",") }
        );
        if let Some(count) = standing.task_count.filter(|count| *count > it.extent.tasks) {
            let (name, tasks) = (&it.name, it.extent.tasks);
            put!(page, "WARNING:  reservation '{name}' has only {tasks} of its {count} tasks");
        }
    }
}

fn put_job(page: &mut Page, job: &JobReservation, now: Timestamp) {
    page.line(row(&job.id.to_string(), "Job", &job.extent, now));
    if job.priority.is_some() {
        page.line("    Flags: PREEMPTEE");
    }
    put!(page, "    ACL: JOB=={}= ", job.id);
    let credential = |it: Credential| format!("{}=={}", label(it.kind()), it.name());
    put!(
        page,
        "    CL:  JOB=={} {} {}DURATION=={} PROC=={} ",
        job.id,
        job.credentials.each().map(credential).join(" "),
        if job.flags.contains(JobFlag::Preemptee) { "JFEATURE==PREEMPTEE " } else { "" },
        duration(job.walltime),
        job.extent.cores
    );
    gres_line(&job.extent.gres).into_iter().for_each(|line| page.line(line));
    if let Some(priority) = job.priority {
        put!(page, "    Attributes (Priority={priority})");
    }
}

fn label(kind: CredentialKind) -> &'static str {
    match kind {
        CredentialKind::User => "USER",
        CredentialKind::Group => "GROUP",
        CredentialKind::Account => "ACCT",
        CredentialKind::Class => "CLASS",
        CredentialKind::Qos => "QOS",
    }
}

/// `USER` and `==bob+`.
fn acl_entry(entry: &AclEntry) -> (&'static str, String) {
    let (kind, test) = match &entry.test {
        AclTest::User(name) => ("USER", format!("=={name}")),
        AclTest::Group(name) => ("GROUP", format!("=={name}")),
        AclTest::Account(name) => ("ACCT", format!("=={name}")),
        AclTest::Class(name) => ("CLASS", format!("=={name}")),
        AclTest::Qos(name) => ("QOS", format!("=={name}")),
        AclTest::Flag(flag) => ("JFEATURE", format!("=={flag}")),
        AclTest::Overlap(how, limit) => ("DURATION", format!("{how}{}", duration(*limit).trim())),
        AclTest::Cores(how, limit) => ("PROC", format!("{how}{limit}")),
        AclTest::Tasks(how, limit) => ("TASK", format!("{how}{limit}")),
    };
    let mark = match entry.mark {
        AclMark::Plain(Affinity::Positive) => "+",
        AclMark::Plain(Affinity::Neutral) => "=",
        AclMark::Plain(Affinity::Negative) => "-",
        AclMark::Required => "+*",
        AclMark::Refused => "+!",
        AclMark::Excepted => "+^",
    };
    (kind, test + mark)
}

fn task(task: &ReservedTask) -> String {
    let cores = format!("PROCS: {}", task.cores.map_or("[ALL]".into(), |cores| cores.to_string()));
    let sizes = [("MEM", task.memory), ("SWAP", task.swap), ("DISK", task.disk)].into_iter();
    let memory = sizes.filter(|(_, it)| it.0 > 0).map(|(name, it)| format!("{name}: {}", size(it)));
    let gres = task.gres.iter().map(|(name, count)| format!("{name}: {count}"));
    [cores].into_iter().chain(memory).chain(gres).join("  ")
}
