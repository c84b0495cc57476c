//! Preemption, deferral, and what is done to jobs that take more than they asked for.

use std::collections::BTreeMap;

use super::{Outcome, Row};
use crate::model::Seconds;
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{Metered, OnNodeFailure, Preemption, Sanction, Trigger, UsageLimit};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

pub const PLAIN: &[Row] = &[
    Row::new(
        "DEFERCOUNT",
        ["number", "`24`", "One deferral more than this gives a job a batch hold. 0 never does."],
        |draft, entry| count(entry).map(|it| draft.policy.control.deferral.tolerated = it),
    ),
    Row::new(
        "DEFERSTARTCOUNT",
        ["number", "`1`", "From this failed start on, each one counts as a deferral."],
        |draft, entry| count(entry).map(|it| draft.policy.control.deferral.from_failure = it),
    ),
    Row::new(
        "DEFERTIME",
        [
            "duration",
            "`1:00:00`",
            "The longest that a job sits out after a failed start. With 0 it is tried every \
             second, and never held.",
        ],
        |draft, entry| entry.duration().map(|it| draft.policy.control.deferral.longest = it),
    ),
    Row::new(
        "JOBACTIONONNODEFAILURE",
        [
            "`REQUEUE`, `CANCEL` or `IGNORE`",
            "`REQUEUE`",
            "What `lanai serve` does to a job whose node stays down. Maui skips this name.",
        ],
        |draft, entry| {
            use OnNodeFailure::{Cancel, Ignore, Requeue};
            let choices = [("REQUEUE", Requeue), ("CANCEL", Cancel), ("IGNORE", Ignore)];
            draft.policy.control.node_failure.action = values::keyword(entry.value, &choices)?;
            Ok(())
        },
    ),
    Row::new(
        "JOBACTIONONNODEFAILUREDURATION",
        [
            "duration",
            "4 times `node_check_rate`",
            "How long the node must have been down for that.",
        ],
        |draft, entry| {
            entry.duration().map(|it| draft.policy.control.node_failure.after = Some(it))
        },
    ),
    Row::new(
        "JOBMAXOVERRUN",
        [
            "duration, or `-1` for never",
            "`0:10:00`",
            "How long past its walltime the server ends a job that its mom has not ended.",
        ],
        |draft, entry| {
            let overrun = &mut draft.policy.control.overrun;
            overrun.grace = duration_or_never(entry)?;
            overrun.origin = Some(entry.name.span.line());
            Ok(())
        },
    ),
    Row::new(
        "JOBMAXSTARTTIME",
        [
            "duration, or `-1` for never",
            "never",
            "A job that has run this long is cancelled once one of its nodes has been down for \
             five minutes.",
        ],
        |draft, entry| {
            let age = duration_or_never(entry)?;
            draft.policy.control.max_start_time = Some((age, entry.name.span.line()));
            Ok(())
        },
    ),
    Row::new(
        "PREEMPTPOLICY",
        [
            "`REQUEUE`, `SUSPEND`, `CHECKPOINT` or `OVERCOMMIT`",
            "`REQUEUE`",
            "What is done to a preempted job. Under `CHECKPOINT` no job gives way, as on a Torque without BLCR.",
        ],
        preemption,
    ),
    Row::new(
        "RESOURCELIMITPOLICY",
        [
            "list of `RESOURCE[:WHEN[:ACTION[:duration]]]`",
            "none",
            "Acts on a job that uses more `PROC`, `MEM` or `SWAP` than it asked for: `ALWAYS`, \
             after an `EXTENDEDVIOLATION` of the duration, or with `BLOCKEDWORKLOADONLY` while \
             another job waits. The action is `REQUEUE`, `CANCEL` or `SUSPEND`.",
        ],
        usage_limits,
    ),
    Row::new(
        "USEJOBREGEX",
        ["boolean", "`FALSE`", "A job expression may match any part of a job's number."],
        |draft, entry| {
            draft.policy.control.unanchored_job_expressions = values::boolean(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "WCVIOLATIONACTION",
        ["`CANCEL` or `PREEMPT`", "`CANCEL`", "What is done to a job past `JOBMAXOVERRUN`."],
        |draft, entry| {
            let preempts = values::keyword(entry.value, &[("CANCEL", false), ("PREEMPT", true)])?;
            if preempts {
                entry.changed("a job that overruns is preempted; Maui cancelled it");
            }
            draft.policy.control.overrun.preempts = preempts;
            Ok(())
        },
    ),
];

pub const RMCFG: &[Row] = &[Row::new(
    "SUSPENDSIG",
    ["a signal's name or number", "`suspend`", "The signal that suspends a job."],
    suspend_signal,
)];

fn count(entry: &mut Entry) -> Result<u32, Diagnostic> {
    entry.integer(0..=u32::MAX.into()).map(|count| count.try_into().unwrap_or(u32::MAX))
}

fn duration_or_never(entry: &mut Entry) -> Result<Seconds, Diagnostic> {
    if entry.value.is("-1") { Ok(Seconds::INFINITY) } else { entry.duration() }
}

fn preemption(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let choices = [
        ("REQUEUE", Preemption::Requeue),
        ("SUSPEND", Preemption::Suspend),
        ("CHECKPOINT", Preemption::Checkpoint),
        ("OVERCOMMIT", Preemption::Overcommit),
    ];
    draft.policy.control.preemption = values::keyword(entry.value, &choices)?;
    if draft.policy.control.preemption == Preemption::Checkpoint {
        entry.changed("a cancelled job ends; Maui held and released it instead");
        let warning = entry.value.span.warning("jobs are not checkpointed");
        entry.warn(
            warning
                .help("none is preempted, as on a Torque without BLCR; write REQUEUE or SUSPEND"),
        );
    }
    Ok(())
}

fn suspend_signal(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    const NAMES: [&str; 12] = [
        "STOP", "TSTP", "TTIN", "TTOU", "USR1", "USR2", "HUP", "INT", "QUIT", "ALRM", "TERM",
        "KILL",
    ];
    let (value, upper) = (entry.value, entry.value.text.to_uppercase());
    draft.policy.control.suspend_signal = match upper.strip_prefix("SIG").unwrap_or(&upper) {
        "SUSPEND" => None,
        name if NAMES.contains(&name) => Some(format!("SIG{name}").into()),
        _ if matches!(upper.parse(), Ok(1..=64_u8)) => Some(upper.into()),
        _ => return Err(value.is_not("a signal").help("write suspend, a name like TSTP, or 20")),
    };
    Ok(())
}

fn usage_limits(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let mut limits = BTreeMap::new();
    for item in entry.value.items(&[','], "a resource's limit")? {
        let mut parts = item.text.splitn(4, ':').map(|part| item.part(part));
        let resources = [
            ("PROC", Some(Metered::Cores)),
            ("MEM", Some(Metered::Memory)),
            ("SWAP", Some(Metered::VirtualMemory)),
            ("DISK", None),
        ];
        let resource = values::keyword(&parts.next().unwrap_or(item.clone()), &resources)?;
        let limit = usage_limit(entry, [parts.next(), parts.next(), parts.next()])?;
        match resource {
            Some(resource) => drop(limits.insert(resource, limit)),
            None => {
                let warning = item.span.warning("a limit on DISK is not in force");
                entry.warn(warning.help("moms do not report a job's use of disk, to Maui either"));
            }
        }
    }
    draft.policy.control.usage_limits.extend(limits);
    Ok(())
}

fn usage_limit(
    entry: &mut Entry,
    [when, action, duration]: [Option<Word>; 3],
) -> Result<UsageLimit, Diagnostic> {
    let patience = duration.map(|it| values::duration(&it, entry.warnings())).transpose()?;
    let at_once = Trigger::After(Seconds(0));
    let triggers = [
        ("ALWAYS", at_once),
        ("EXTENDEDVIOLATION", Trigger::After(patience.unwrap_or_default())),
        ("BLOCKEDWORKLOADONLY", Trigger::OthersWait),
    ];
    let sanctions = [
        ("REQUEUE", Sanction::Requeue),
        ("CANCEL", Sanction::Cancel),
        ("SUSPEND", Sanction::Suspend),
    ];
    let trigger = when.map_or(Ok(at_once), |it| values::keyword(&it, &triggers))?;
    let sanction = action.map_or(Ok(Sanction::Requeue), |it| values::keyword(&it, &sanctions))?;
    match trigger {
        Trigger::After(Seconds(0)) => {}
        Trigger::After(_) => entry.changed("a violation must be unbroken; Maui added them all up"),
        Trigger::OthersWait => entry.changed("BLOCKEDWORKLOADONLY acts; in Maui it never did"),
    }
    Ok(UsageLimit { trigger, sanction, origin: entry.name.span.line() })
}
