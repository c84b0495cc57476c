//! `SRCFG`.

use chrono::{Weekday, WeekdaySet};
use itertools::Itertools;

use super::gres::counted;
use super::{Outcome, Row};
use crate::model::{AclEntry, AclMark, AclTest, Affinity, Seconds};
use crate::policy::draft::{Draft, Recurrence, Written};
use crate::policy::reader::Entry;
use crate::policy::{HostPattern, ReservedTask};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

const MAX_DEPTH: u32 = 366;

pub const SRCFG: &[Row] = &[
    Row::new(
        "PERIOD",
        ["`DAY`, `WEEK` or `INFINITY`", "`DAY`", "How often it recurs. `INFINITY` never ends."],
        |draft, entry| {
            use Recurrence::{Day, Infinity, Week};
            let periods = [("DAY", Day), ("WEEK", Week), ("INFINITY", Infinity)];
            draft.standing(entry.index).recurrence = values::keyword(entry.value, &periods)?;
            Ok(())
        },
    ),
    Row::new("DAYS", ["`MON,TUE,...` or `ALL`", "`ALL`", "The days of a `DAY` period."], days),
    Row::new(
        "STARTTIME",
        ["duration", "midnight", "The start in a `DAY` period, in local time."],
        |draft, entry| time(&mut draft.standing(entry.index).day.start, entry),
    ),
    Row::new(
        "ENDTIME",
        ["duration", "midnight", "Its end. One that is not after the start is on the next day."],
        |draft, entry| time(&mut draft.standing(entry.index).day.end, entry),
    ),
    Row::new(
        "WSTARTTIME",
        ["duration", "Sunday 00:00", "The start in a `WEEK` period: `1:08:00:00` is Monday at 8."],
        |draft, entry| time(&mut draft.standing(entry.index).week.start, entry),
    ),
    Row::new(
        "WENDTIME",
        [
            "duration",
            "Sunday 00:00",
            "Its end. One that is not after the start is in the next week.",
        ],
        |draft, entry| time(&mut draft.standing(entry.index).week.end, entry),
    ),
    Row::new(
        "DEPTH",
        ["1 to 366", "2", "For how many periods, the present one included, it is laid out."],
        |draft, entry| {
            let depth = entry.integer(1..=MAX_DEPTH.into())?;
            draft.standing(entry.index).depth = depth.try_into().ok();
            Ok(())
        },
    ),
    Row::new(
        "HOSTLIST",
        ["host expressions, or `ALL`", "every node", "The nodes to reserve or to choose from."],
        hosts,
    ),
    Row::new(
        "NODEFEATURES",
        ["`a,b` or `[a][b]`", "none", "Properties that each of its nodes must have."],
        features,
    ),
    Row::new(
        "TASKCOUNT",
        ["integer", "0", "How many tasks it holds. 0 is all that fit on its nodes."],
        |draft, entry| {
            let count = entry.integer(0..=u32::MAX.into())?;
            draft.standing(entry.index).task_count = Some(count).filter(|count| *count > 0);
            Ok(())
        },
    ),
    Row::new(
        "RESOURCES",
        [
            "`PROCS:n,MEM:size,GRES=name:n`",
            "`PROCS:ALL`",
            "The size of one task. Without `PROCS` it has no core; `-1` or `ALL` is all of \
             a node's.",
        ],
        resources,
    ),
    Row::new(
        "ACCESS",
        ["only `SHARED`", "`SHARED`", "It may overlap jobs and other reservations."],
        |_, entry| entry.only(&["SHARED"], "this reservation may overlap others"),
    ),
    Row::new("USERLIST", ["access list", "none", "The users that it admits."], |draft, entry| {
        access(draft, entry, |name| AclTest::User(name.into()))
    })
    .adding_up(),
    Row::new("GROUPLIST", ["access list", "none", "The groups that it admits."], |draft, entry| {
        access(draft, entry, |name| AclTest::Group(name.into()))
    })
    .adding_up(),
    Row::new(
        "ACCOUNTLIST",
        ["access list", "none", "The accounts that it admits."],
        |draft, entry| access(draft, entry, |name| AclTest::Account(name.into())),
    )
    .adding_up(),
    Row::new("CLASSLIST", ["access list", "none", "The queues that it admits."], |draft, entry| {
        access(draft, entry, |name| AclTest::Class(name.into()))
    })
    .adding_up(),
    Row::new(
        "QOSLIST",
        ["access list", "none", "The QOS levels that it admits."],
        |draft, entry| access(draft, entry, |name| AclTest::Qos(name.into())),
    )
    .adding_up(),
    Row::new(
        "MAXTIME",
        ["duration with a mark", "none", "Admits jobs that overlap it for at most this long."],
        |draft, entry| {
            let limit = time_limit(entry)?;
            let standing = draft.standing(entry.index);
            if let Some(earlier) = standing.max_time_at {
                standing.acl[earlier] = limit;
            } else {
                standing.max_time_at = Some(standing.acl.len());
                standing.acl.push(limit);
            }
            Ok(())
        },
    ),
    Row::new(
        "TIMELIMIT",
        ["duration with a mark", "none", "As `MAXTIME`; `<` or `<=` may come first."],
        |draft, entry| {
            draft.standing(entry.index).acl.push(time_limit(entry)?);
            Ok(())
        },
    )
    .adding_up(),
];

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

fn hosts(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    entry.value.items(&[','], "a list of hosts")?;
    let mut hosts = Vec::new();
    for word in values::host_expressions(entry.value) {
        let pattern = if word.is("ALL") || word.is("[ALL]") {
            HostPattern::All
        } else {
            HostPattern::Expression(values::host_expression(&word, entry.warnings())?)
        };
        hosts.push((word, pattern));
    }
    draft.standing(entry.index).hosts = hosts;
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

fn resources(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    let mut task = ReservedTask { cores: Some(0), ..ReservedTask::default() };
    let mut in_gres_list = false;
    for item in entry.value.items(&[',', ';', '+'], "a list of resources")? {
        let (key, amount) =
            item.text.split_at(item.text.find([':', '=']).unwrap_or(item.text.len()));
        let amount = item.part(amount.get(1..).unwrap_or(amount));
        match key.to_uppercase().as_str() {
            "PROCS" if ["-1", "ALL", "[ALL]"].iter().any(|all| amount.is(all)) => task.cores = None,
            "PROCS" => {
                task.cores = Some(values::integer(&amount, 0..=u32::MAX.into(), entry.warnings())?);
            }
            "MEM" => task.memory = values::size(&amount)?,
            key @ ("SWAP" | "DISK") => {
                if values::size(&amount)?.0 > 0 {
                    let warning = item.span.warning(format!("{key} is not in force yet"));
                    entry.warn(warning.help("the reservation holds the rest of its RESOURCES"));
                }
            }
            key if key == "GRES" || in_gres_list => {
                let (name, count) = counted(if key == "GRES" { &amount } else { &item })?;
                task.gres.insert(name, count.unwrap_or(1));
                in_gres_list = true;
            }
            _ => {
                let error = item.part(key).is_not("one of PROCS, MEM, SWAP, DISK, GRES");
                return Err(error.help("write, for example, RESOURCES=PROCS:1,MEM:512,GRES=gpu:1"));
            }
        }
    }
    task.gres.retain(|_, count| *count > 0);
    if task.cores == Some(0) && task.memory.0 > 0 {
        entry.changed("memory is reserved without PROCS; Maui reserved nothing");
    }
    draft.standing(entry.index).task = task;
    Ok(())
}

/// An entry of an access list without its one mark, and what the mark means.
fn marked(item: &Word) -> (Word, AclMark) {
    let text = item.text.as_str();
    let (bare, mark) = match (text.strip_prefix(['*', '!', '^']), text.chars().next_back()) {
        (Some(bare), _) => (bare, text.chars().next()),
        (None, last @ Some('*' | '!' | '^' | '+' | '=' | '-')) => (&text[..text.len() - 1], last),
        (None, _) => (text, None),
    };
    let mark = match mark {
        Some('*') => AclMark::Required,
        Some('!') => AclMark::Refused,
        Some('^') => AclMark::Excepted,
        Some('=') => AclMark::Plain(Affinity::Neutral),
        Some('-') => AclMark::Plain(Affinity::Negative),
        _ => AclMark::Plain(Affinity::Positive),
    };
    (item.part(bare), mark)
}

fn access(draft: &mut Draft, entry: &mut Entry, test: fn(&str) -> AclTest) -> Outcome {
    for item in entry.value.items(&[',', ':', '|'], "a list of names")? {
        let (name, mark) = marked(&item);
        let help = "write whole names, each with at most one of the marks + = - * ! ^";
        let text = values::name(&name, "a name").map_err(|error| error.help(help))?;
        if text == "ALL" {
            let warning = name.span.warning("`ALL` is a name here, as in Maui, not everybody");
            entry.warn(warning.help("to admit every job, write MAXTIME=INFINITY"));
        }
        draft.standing(entry.index).acl.push(AclEntry { test: test(text), mark });
    }
    Ok(())
}

fn time_limit(entry: &mut Entry) -> Result<AclEntry, Diagnostic> {
    let (word, mark) = marked(entry.value);
    let time = word.text.trim_start_matches(['<', '>', '=']);
    let margin = match &word.text[..word.text.len() - time.len()] {
        "" | "<=" => 0,
        "<" => 1,
        other => {
            let error = word.span.error(format!("the comparison `{other}` is not supported"));
            return Err(error.help("write `<` or `<=`; `!` after the time keeps shorter jobs out"));
        }
    };
    let limit = values::duration(&word.part(time), entry.warnings())?;
    Ok(AclEntry { test: AclTest::MaxTime(Seconds(limit.0.saturating_sub(margin))), mark })
}

pub const PLAIN: &[Row] = &[];
