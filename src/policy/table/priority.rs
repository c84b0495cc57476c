//! The weights and caps of a job's priority.

use super::{Outcome, Row};
use crate::policy::reader::Entry;
use crate::policy::{Component, Factor, Term};
use crate::syntax::{Diagnostic, values};

/// For names that Maui read, but left out of its sums.
const IGNORED: &str = "it counts in the priority; Maui read it and left it out";

macro_rules! component {
    ($names:literal, $component:ident, $value:literal) => {
        Row::new($names, ["integer", "`1`", concat!("Multiplies ", $value, ".")], |draft, entry| {
            component_weight(draft.policy.priority.component_mut(Component::$component), entry)
        })
    };
}

macro_rules! weight {
    ($names:literal, $term:ident, $default:literal, $value:literal $(, $change:ident)?) => {
        Row::new($names, ["integer", $default, concat!("Multiplies ", $value, ".")], |draft, entry| {
            let weight = signed(entry)?;
            if weight == -1 {
                entry.changed("a weight of -1 counts; Maui skipped it");
            }
            $(if weight != 0 {
                entry.changed($change);
            })?
            draft.policy.priority.term_mut(Term::$term).weight = weight;
            Ok(())
        })
    };
}

macro_rules! cap {
    ($names:literal, $factor:ident($of:expr), $value:literal $(, $change:ident)?) => {
        Row::new(
            $names,
            ["integer", "`0`, for none", concat!("The most that counts of ", $value, ".")],
            |draft, entry| {
                let cap = Some(signed(entry)?).filter(|cap| *cap > 0);
                $(if cap.is_some() {
                    entry.changed($change);
                })?
                draft.policy.priority.$factor($of).cap = cap;
                Ok(())
            },
        )
    };
}

pub const PLAIN: &[Row] = &[
    component!("CREDWEIGHT/DIRECTSPECWEIGHT", Credentials, "the sum of the credential terms"),
    cap!("CREDCAP", component_mut(Component::Credentials), "the sum of the credential terms"),
    component!("FSWEIGHT", Fairshare, "the sum of the fairshare terms"),
    cap!("FSCAP", component_mut(Component::Fairshare), "the sum of the fairshare terms"),
    component!("SERVICEWEIGHT/SERVICETARGETWEIGHT", Service, "the sum of the service terms"),
    cap!("SERVICEWCAP", component_mut(Component::Service), "the sum of the service terms"),
    component!("TARGETWEIGHT", Target, "the sum of the target terms"),
    cap!("TARGETCAP", component_mut(Component::Target), "the sum of the target terms"),
    component!("RESWEIGHT", Resources, "the sum of the resource terms"),
    cap!("RESCAP", component_mut(Component::Resources), "the sum of the resource terms"),
    component!("USAGEWEIGHT", Usage, "the sum of the usage terms, which order victims"),
    cap!("USAGECAP", component_mut(Component::Usage), "the sum of the usage terms", IGNORED),
    weight!("USERWEIGHT", User, "`0`", "the user's `PRIORITY`"),
    cap!("USERCAP", term_mut(Term::User), "the user's `PRIORITY`"),
    weight!("GROUPWEIGHT", Group, "`0`", "the group's `PRIORITY`"),
    cap!("GROUPCAP", term_mut(Term::Group), "the group's `PRIORITY`"),
    weight!("ACCOUNTWEIGHT", Account, "`0`", "the account's `PRIORITY`"),
    cap!("ACCOUNTCAP", term_mut(Term::Account), "the account's `PRIORITY`"),
    weight!("QOSWEIGHT", Qos, "`0`", "the QOS's `PRIORITY`"),
    cap!("QOSCAP", term_mut(Term::Qos), "the QOS's `PRIORITY`"),
    weight!("CLASSWEIGHT", Class, "`0`", "the queue's priority"),
    cap!("CLASSCAP", term_mut(Term::Class), "the queue's priority"),
    weight!("FSUSERWEIGHT/UFSWEIGHT", UserShare, "`0`", "the user's target less its share"),
    cap!("FSUSERCAP", term_mut(Term::UserShare), "the user's target less its share"),
    weight!("FSGROUPWEIGHT/GFSWEIGHT", GroupShare, "`0`", "the group's target less its share"),
    cap!("FSGROUPCAP", term_mut(Term::GroupShare), "the group's target less its share"),
    weight!(
        "FSACCOUNTWEIGHT/AFSWEIGHT",
        AccountShare,
        "`0`",
        "the account's target less its share"
    ),
    cap!("FSACCOUNTCAP", term_mut(Term::AccountShare), "the account's target less its share"),
    weight!("FSQOSWEIGHT", QosShare, "`0`", "the QOS's target less its share"),
    cap!("FSQOSCAP", term_mut(Term::QosShare), "the QOS's target less its share"),
    weight!("FSCLASSWEIGHT", ClassShare, "`0`", "the queue's target less its share"),
    cap!("FSCLASSCAP", term_mut(Term::ClassShare), "the queue's target less its share"),
    weight!("QUEUETIMEWEIGHT", QueueTime, "`1`", "the minutes waited"),
    cap!("QUEUETIMECAP", term_mut(Term::QueueTime), "the minutes waited"),
    weight!("XFACTORWEIGHT", Expansion, "`0`", "the expansion factor"),
    cap!("XFACTORCAP", term_mut(Term::Expansion), "the expansion factor"),
    weight!("SPVIOLATIONWEIGHT", SoftViolation, "`0`", "the 1 of a run over a soft limit"),
    cap!("SPVIOLATIONCAP", term_mut(Term::SoftViolation), "the 1 of a run over a soft limit"),
    weight!("BYPASSWEIGHT", Bypass, "`0`", "the times that backfill passed the job"),
    cap!("BYPASSCAP", term_mut(Term::Bypass), "the times that backfill passed the job"),
    weight!("TARGETQUEUETIMEWEIGHT", QueueTimeTarget, "`0`", "the nearness of `QTTARGET`"),
    cap!("TARGETQUEUETIMECAP", term_mut(Term::QueueTimeTarget), "the nearness of `QTTARGET`"),
    weight!("TARGETXFACTORWEIGHT", ExpansionTarget, "`0`", "the nearness of `XFTARGET`"),
    cap!("TARGETXFACTORCAP", term_mut(Term::ExpansionTarget), "the nearness of `XFTARGET`"),
    weight!("NODEWEIGHT", Nodes, "`0`", "the number of nodes that the job insists on"),
    cap!("NODECAP", term_mut(Term::Nodes), "the number of nodes that the job insists on"),
    weight!("PROCWEIGHT", Cores, "`0`", "the job's cores"),
    cap!("PROCCAP", term_mut(Term::Cores), "the job's cores"),
    weight!("MEMWEIGHT", Memory, "`0`", "the job's memory in MB"),
    cap!("MEMCAP", term_mut(Term::Memory), "the job's memory in MB"),
    weight!("SWAPWEIGHT", Swap, "`0`", "the job's swap in MB"),
    cap!("SWAPCAP", term_mut(Term::Swap), "the job's swap in MB"),
    weight!("DISKWEIGHT", Disk, "`0`", "the job's disk in MB"),
    cap!("DISKCAP", term_mut(Term::Disk), "the job's disk in MB"),
    weight!("PSWEIGHT", CoreSeconds, "`0`", "cores times walltime"),
    cap!("PSCAP", term_mut(Term::CoreSeconds), "cores times walltime"),
    weight!("PEWEIGHT", Equivalents, "`0`", "the job's processor equivalents"),
    cap!("PECAP", term_mut(Term::Equivalents), "the job's processor equivalents"),
    weight!("GRESWEIGHT", Gres, "`0`", "the job's GPUs and other generic resources"),
    cap!("GRESCAP", term_mut(Term::Gres), "the job's GPUs and other generic resources"),
    weight!("WALLTIMEWEIGHT", Walltime, "`0`", "the walltime in seconds"),
    cap!("WALLTIMECAP", term_mut(Term::Walltime), "the walltime in seconds"),
    weight!("UPROCWEIGHT", UserCores, "`0`", "the cores of the user's running jobs", IGNORED),
    weight!("UJOBWEIGHT", UserJobs, "`0`", "the number of the user's running jobs", IGNORED),
    weight!("CONSUMEDWEIGHT", Consumed, "`0`", "the core-seconds used", IGNORED),
    cap!("CONSUMEDCAP", term_mut(Term::Consumed), "the core-seconds used", IGNORED),
    weight!("REMAININGWEIGHT", Remaining, "`0`", "the core-seconds left", IGNORED),
    cap!("REMAININGCAP", term_mut(Term::Remaining), "the core-seconds left", IGNORED),
    weight!("PERCENTWEIGHT", PercentConsumed, "`0`", "the percentage of walltime used", IGNORED),
    cap!("PERCENTCAP", term_mut(Term::PercentConsumed), "the percentage of walltime used", IGNORED),
    weight!("USAGEEXECUTIONTIMEWEIGHT", ExecutionTime, "`0`", "the seconds run"),
    cap!("USAGEEXECUTIONTIMECAP", term_mut(Term::ExecutionTime), "the seconds run", IGNORED),
    Row::new(
        "XFMINWCLIMIT",
        ["duration", "`120`", "The least divisor in the expansion factor."],
        |draft, entry| {
            draft.policy.priority.least_walltime = entry.duration()?;
            Ok(())
        },
    ),
    Row::new(
        "USESYSTEMQUEUETIME",
        ["boolean", "none", "Not needed: `JOBPRIOACCRUALPOLICY` says when queue time starts."],
        |_, entry| values::boolean(entry.value).map(drop),
    ),
    Row::new(
        "ENABLENEGJOBPRIORITY",
        ["boolean", "`FALSE`", "Lets a priority fall below 1."],
        |draft, entry| {
            draft.policy.priority.allows_negative = switch(entry)?;
            Ok(())
        },
    ),
    Row::new(
        "REJECTNEGPRIOJOBS",
        ["boolean", "`FALSE`", "Lets a priority fall below 1, and blocks a job below 0."],
        |draft, entry| {
            draft.policy.priority.rejects_negative = switch(entry)?.then(|| entry.name.span.line());
            Ok(())
        },
    ),
];

pub(super) fn switch(entry: &mut Entry) -> Result<bool, Diagnostic> {
    if entry.value.text == "on" {
        entry.changed("`on` is true; Maui took it for false");
    }
    values::boolean(entry.value)
}

fn signed(entry: &mut Entry) -> Result<i64, Diagnostic> {
    let value = entry.value;
    let (sign, digits) = value.text.strip_prefix('-').map_or((1, &*value.text), |rest| (-1, rest));
    let size = values::integer(&value.part(digits), 0..=u32::MAX.into(), entry.warnings());
    let help = "write it in digits, with a minus sign if it is negative";
    let wrong = |_| value.is_not("a whole number of at most 32 bits").help(help);
    Ok(sign * size.map_err(wrong)?.cast_signed())
}

fn component_weight(factor: &mut Factor, entry: &mut Entry) -> Outcome {
    let value = entry.value;
    factor.weight = if value.text.strip_suffix('%').is_some_and(|it| it.parse::<i64>().is_ok()) {
        let warning = value.span.warning("any percentage is read as the weight 10, as in Maui");
        entry.warn(warning.help("write the weight as a plain number"));
        10
    } else {
        signed(entry)?
    };
    Ok(())
}
