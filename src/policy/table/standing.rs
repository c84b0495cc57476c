//! `SRCFG`, its old `SR*` spellings, and `RESCTLPOLICY`.

use chrono::{Weekday, WeekdaySet};
use itertools::Itertools;

use super::{Outcome, Row};
use crate::model::CredentialKind::{self, Account, Class, Group, Qos, User};
use crate::model::{AclEntry, AclMark, AclTest, Comparison, ReservationFlag, Seconds};
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::standing_draft::{Recurrence, Written};
use crate::policy::{PartitionChoice, WhoReserves, reserving};
use crate::syntax::values::{self, Word};
use crate::syntax::{Diagnostic, Severity};

const MAX_DEPTH: u32 = 366;

pub const SRCFG: &[Row] = &[
    Row::new(
        "PERIOD",
        ["`DAY`, `WEEK` or `INFINITY`", "`DAY`", "How often it recurs. `INFINITY` never ends."],
        period,
    ),
    Row::new("DAYS", ["`MON,TUE,...` or `ALL`", "`ALL`", "The days of a `DAY` period."], days),
    Row::new(
        "STARTTIME",
        ["duration", "midnight", "The start in a `DAY` period, in local time."],
        day_start,
    ),
    Row::new(
        "ENDTIME",
        ["duration", "midnight", "Its end. One that is not after the start is on the next day."],
        day_end,
    ),
    Row::new(
        "WSTARTTIME",
        ["duration", "Sunday 00:00", "The start in a `WEEK` period: `1:08:00:00` is Monday at 8."],
        week_start,
    ),
    Row::new(
        "WENDTIME",
        [
            "duration",
            "Sunday 00:00",
            "Its end. One that is not after the start is in the next week.",
        ],
        week_end,
    ),
    Row::new(
        "DEPTH",
        ["1 to 366", "2", "For how many periods, the present one included, it is laid out."],
        depth,
    ),
    Row::new(
        "HOSTLIST",
        ["host expressions, or `ALL`", "every node", "The nodes to reserve."],
        hosts,
    ),
    Row::new(
        "NODEFEATURES",
        ["`a,b` or `[a][b]`", "none", "Properties that each of its nodes must have."],
        features,
    ),
    Row::new(
        "PARTITION",
        ["name, or `ALL`", "the one with most tasks", "The partition of its nodes."],
        partition,
    ),
    Row::new(
        "TASKCOUNT",
        ["integer", "0", "Its tasks: on each host of HOSTLIST, else in all. 0 is all that fit."],
        task_count,
    ),
    Row::new("TPN", ["integer", "0", "The tasks on a node are a multiple of this."], task_step),
    Row::new(
        "RESOURCES",
        [
            "`PROCS:n,MEM:size,SWAP:size,DISK:size,GRES=name:n`",
            "`PROCS:ALL`",
            "The size of one task. Without `PROCS` it has no core; `-1` or `ALL` is all of \
             a node's.",
        ],
        resources,
    ),
    Row::new(
        "ACCESS",
        [
            "`SHARED` or `DEDICATED`",
            "`SHARED`",
            "`DEDICATED` takes its TASKCOUNT from what no other reservation holds.",
        ],
        access,
    ),
    Row::new(
        "FLAGS",
        [
            "list",
            "none",
            "`BYNAME`, `DEDICATEDRESOURCE`, `FORCE`, `OWNERPREEMPT`, `PREEMPTEE`, `SINGLEUSE`, \
             `SPACEFLEX`; see reservations.md.",
        ],
        flags,
    ),
    Row::new(
        "OWNER",
        [
            "`USER:name`, or `GROUP`, `ACCT`, `CLASS`, `QOS`",
            "none",
            "Who preempts under `OWNERPREEMPT`. It gives no access.",
        ],
        |draft, entry| {
            draft.standing(entry.index).rules.owner = Some(reserving::owner(entry.value)?);
            Ok(())
        },
    ),
    Row::new(
        "PRIORITY",
        [
            "integer",
            "0",
            "When short of tasks it displaces `PREEMPTEE` reservations of lower priority.",
        ],
        priority,
    ),
    Row::new(
        "CHARGEACCOUNT",
        ["account", "none", "Shown by `diagnose -r`. Lanai charges nobody."],
        charge_account,
    ),
    Row::new("USERLIST", ["access list", "none", "The users that it admits."], |draft, entry| {
        list(draft, entry, User)
    })
    .adding_up(),
    Row::new("GROUPLIST", ["access list", "none", "The groups that it admits."], |draft, entry| {
        list(draft, entry, Group)
    })
    .adding_up(),
    Row::new(
        "ACCOUNTLIST",
        ["access list", "none", "The accounts that it admits."],
        |draft, entry| list(draft, entry, Account),
    )
    .adding_up(),
    Row::new("CLASSLIST", ["access list", "none", "The queues that it admits."], |draft, entry| {
        list(draft, entry, Class)
    })
    .adding_up(),
    Row::new(
        "QOSLIST",
        ["access list", "none", "The QOS levels that it admits."],
        |draft, entry| list(draft, entry, Qos),
    )
    .adding_up(),
    Row::new(
        "JOBATTRLIST",
        ["`PREEMPTEE` with a mark", "none", "Admits jobs that may be preempted."],
        |draft, entry| admit(draft, entry.index, reserving::job_attributes(entry.value)?),
    )
    .adding_up(),
    Row::new(
        "MAXTIME",
        ["duration with a mark", "none", "Admits jobs that overlap it for at most this long."],
        max_time,
    ),
    Row::new(
        "TIMELIMIT",
        [
            "limit on a duration",
            "none",
            "As `MAXTIME`; `<`, `<=`, `==`, `<>`, `>=` or `>` may come first.",
        ],
        |draft, entry| admit(draft, entry.index, [time_limit(entry)?]),
    )
    .adding_up(),
    Row::new(
        "PROCLIMIT",
        ["limit on an integer", "none", "Admits jobs by their cores: `PROCLIMIT=>=8`."],
        |draft, entry| admit(draft, entry.index, [size_limit(entry, AclTest::Cores)?]),
    )
    .adding_up(),
    Row::new(
        "TASKLIMIT",
        ["limit on an integer", "none", "Admits jobs by their tasks."],
        |draft, entry| {
            entry.changed("TASKLIMIT admits the jobs that meet it; in Maui none did");
            admit(draft, entry.index, [size_limit(entry, AclTest::Tasks)?])
        },
    )
    .adding_up(),
];

/// The row of `SRNAME[reservation] value`, which stands for an attribute of SRCFG.
macro_rules! old {
    ($name:literal, $attribute:literal, $read:expr) => {
        Row::new(
            $name,
            ["as in SRCFG", "as in SRCFG", concat!("The old form of SRCFG ", $attribute, ".")],
            |draft, entry| old_form(draft, entry, $read),
        )
        .indexed()
    };
}

pub const PLAIN: &[Row] = &[
    Row::new(
        "RESCTLPOLICY",
        ["`ADMINONLY` or `ANY`", "`ADMINONLY`", "Whether every user may run `setres`."],
        |draft, entry| {
            let choices = [("ADMINONLY", WhoReserves::Admins), ("ANY", WhoReserves::Anybody)];
            draft.policy.who_reserves = values::keyword(entry.value, &choices)?;
            Ok(())
        },
    ),
    old!("SRPERIOD", "PERIOD", period),
    old!("SRDAYS", "DAYS", days),
    old!("SRSTARTTIME", "STARTTIME", day_start),
    old!("SRENDTIME", "ENDTIME", day_end),
    old!("SRWSTARTTIME", "WSTARTTIME", week_start),
    old!("SRWENDTIME", "WENDTIME", week_end),
    old!("SRDEPTH", "DEPTH", depth),
    old!("SRHOSTLIST", "HOSTLIST", hosts),
    old!("SRFEATURES", "NODEFEATURES", features),
    old!("SRPARTITION", "PARTITION", partition),
    old!("SRTASKCOUNT", "TASKCOUNT", task_count),
    old!("SRTPN", "TPN", task_step),
    old!("SRRESOURCES", "RESOURCES", |draft, entry| revived(draft, entry, resources)),
    old!("SRACCESS", "ACCESS", |draft, entry| revived(draft, entry, access)),
    old!("SRFLAGS", "FLAGS", |draft, entry| revived(draft, entry, flags)),
    old!("SRPRIORITY", "PRIORITY", priority),
    old!("SRCHARGEACCOUNT", "CHARGEACCOUNT", charge_account),
    old!("SRUSERLIST", "USERLIST", |draft, entry| old_list(draft, entry, User)),
    old!("SRGROUPLIST", "GROUPLIST", |draft, entry| old_list(draft, entry, Group)),
    old!("SRACCOUNTLIST", "ACCOUNTLIST", |draft, entry| old_list(draft, entry, Account)),
    old!("SRCLASSLIST", "CLASSLIST", |draft, entry| old_list(draft, entry, Class)),
    old!("SRQOSLIST", "QOSLIST", |draft, entry| old_list(draft, entry, Qos)),
    old!("SRMAXTIME", "MAXTIME, but always required", old_max_time),
];

type Read = fn(&mut Draft, &mut Entry) -> Outcome;

fn old_form(draft: &mut Draft, entry: &mut Entry, read: Read) -> Outcome {
    if !entry.index.text.is_empty() {
        draft.open_standing(entry.index)?;
    }
    read(draft, entry).inspect_err(|problem| {
        draft.standing(entry.index).spoilt |= problem.severity == Severity::Error;
    })
}

fn revived(draft: &mut Draft, entry: &mut Entry, read: Read) -> Outcome {
    entry.changed("this old form does what the SRCFG attribute does; Maui lost its value");
    read(draft, entry)
}

fn old_list(draft: &mut Draft, entry: &mut Entry, kind: CredentialKind) -> Outcome {
    let entries = reserving::names(entry.value, kind, entry.warnings())?;
    draft.standing(entry.index).old_lists.insert(entry.name.text.to_uppercase(), entries);
    Ok(())
}

fn old_max_time(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let limit = AclEntry { mark: AclMark::Required, ..time_limit(entry)? };
    draft.standing(entry.index).old_lists.insert(entry.name.text.to_uppercase(), vec![limit]);
    Ok(())
}

fn period(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    use Recurrence::{Day, Infinity, Week};
    let periods = [("DAY", Day), ("WEEK", Week), ("INFINITY", Infinity)];
    draft.standing(entry.index).recurrence = values::keyword(entry.value, &periods)?;
    Ok(())
}

fn day_start(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    time(&mut draft.standing(entry.index).day.start, entry)
}

fn day_end(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    time(&mut draft.standing(entry.index).day.end, entry)
}

fn week_start(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    time(&mut draft.standing(entry.index).week.start, entry)
}

fn week_end(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    time(&mut draft.standing(entry.index).week.end, entry)
}

fn time(field: &mut Option<Written<Seconds>>, entry: &mut Entry) -> Outcome {
    *field = Some(Written { value: entry.duration()?, attribute: entry.name.clone() });
    Ok(())
}

fn days(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let mut days = WeekdaySet::EMPTY;
    for item in entry.value.items(&[',', ':', '|', ';', '+', '[', ']'], "a list of days")? {
        // Maui looks for each day's three letters anywhere in the value.
        for word in item.items(&['-'], "a day")? {
            let text = word.text.to_uppercase();
            let is_named = |day: &Weekday| text.contains(&day.to_string().to_uppercase());
            let named: WeekdaySet = WeekdaySet::ALL.iter(Weekday::Mon).filter(is_named).collect();
            if named.is_empty() && text != "ALL" {
                return Err(word.is_not("a day").help("write MON,TUE,WED,THU,FRI,SAT,SUN or ALL"));
            }
            days = days.union(if named.is_empty() { WeekdaySet::ALL } else { named });
        }
        if item.text.contains('-') {
            let message =
                format!("`{}` is only the days named, as in Maui, not a range", item.text);
            entry.warn(item.span.warning(message).help("list each day: MON,TUE,WED"));
        }
    }
    draft.standing(entry.index).days = Some(Written { value: days, attribute: entry.name.clone() });
    Ok(())
}

fn depth(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let depth = entry.integer(1..=MAX_DEPTH.into())?;
    draft.standing(entry.index).depth = depth.try_into().ok();
    Ok(())
}

fn hosts(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    draft.standing(entry.index).hosts = reserving::hosts(entry.value, entry.warnings())?;
    Ok(())
}

fn features(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let names = entry.value.items(&['[', ']', ',', ':'], "a list of features")?;
    let features = names.iter().map(|name| values::name(name, "a feature")).try_collect()?;
    if entry.value.text.contains(',') {
        entry.changed("commas separate features; Maui read the list as one name");
    }
    draft.standing(entry.index).features = features;
    Ok(())
}

fn partition(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    draft.standing(entry.index).partition = if entry.value.is("ALL") || entry.value.is("[ALL]") {
        PartitionChoice::All
    } else {
        PartitionChoice::Named(values::name(entry.value, "a partition")?)
    };
    Ok(())
}

fn task_count(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let count = entry.integer(0..=u32::MAX.into())?;
    draft.standing(entry.index).task_count = Some(count).filter(|count| *count > 0);
    Ok(())
}

fn task_step(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    draft.standing(entry.index).task_step = entry.integer(0..=u32::MAX.into())?.max(1);
    Ok(())
}

fn resources(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let task = reserving::task(entry.value, entry.warnings())?;
    if task.cores == Some(0) && task.memory.0 > 0 {
        entry.changed("memory is reserved without PROCS; Maui reserved nothing");
    }
    draft.standing(entry.index).rules.task = task;
    Ok(())
}

fn access(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let choices = [("SHARED", false), ("DEDICATED", true)];
    draft.standing(entry.index).dedicated = values::keyword(entry.value, &choices)?;
    Ok(())
}

fn flags(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let standing = draft.standing(entry.index);
    standing.rules.flags = reserving::flags(entry.value, entry.warnings())?;
    if standing.dedicated && !standing.rules.flags.contains(ReservationFlag::DedicatedResource) {
        entry.changed("ACCESS=DEDICATED still holds after FLAGS; in Maui FLAGS undid it");
    }
    Ok(())
}

fn priority(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let (sign, digits) = entry
        .value
        .text
        .strip_prefix('-')
        .map_or((1, entry.value.clone()), |it| (-1, entry.value.part(it)));
    let size = values::integer(&digits, 0..=u32::MAX.into(), entry.warnings())?;
    draft.standing(entry.index).rules.priority = sign * size.cast_signed();
    Ok(())
}

fn charge_account(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    draft.standing(entry.index).rules.charge_account =
        Some(values::name(entry.value, "an account")?);
    Ok(())
}

fn admit(draft: &mut Draft, name: &Word, entries: impl IntoIterator<Item = AclEntry>) -> Outcome {
    draft.standing(name).rules.acl.0.extend(entries);
    Ok(())
}

fn list(draft: &mut Draft, entry: &mut Entry, kind: CredentialKind) -> Outcome {
    let entries = reserving::names(entry.value, kind, entry.warnings())?;
    for it in &entries {
        if let AclTest::Class(name) = &it.test {
            let written = entry.value.text.matches(name.as_str()).next();
            draft
                .policy
                .mentions
                .extend(written.map(|it| (super::Mention::Class, entry.value.part(it))));
        }
    }
    admit(draft, entry.index, entries)
}

fn max_time(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let limit = time_limit(entry)?;
    let standing = draft.standing(entry.index);
    let acl = &mut standing.rules.acl.0;
    match standing.max_time_at {
        Some(earlier) => acl[earlier] = limit,
        None => {
            standing.max_time_at = Some(acl.len());
            acl.push(limit);
        }
    }
    Ok(())
}

fn time_limit(entry: &mut Entry) -> Result<AclEntry, Diagnostic> {
    reserving::limit(entry.value, |comparison, time| {
        Ok(AclTest::Overlap(comparison, values::duration(time, entry.warnings())?))
    })
}

fn size_limit(
    entry: &mut Entry,
    test: fn(Comparison, u64) -> AclTest,
) -> Result<AclEntry, Diagnostic> {
    reserving::limit(entry.value, |comparison, count| {
        Ok(test(comparison, values::integer(count, 0..=u32::MAX.into(), entry.warnings())?))
    })
}
