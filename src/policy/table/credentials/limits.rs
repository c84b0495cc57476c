//! `MAXJOB` and its kin.

use super::{DEFAULT, Outcome, Row};
use crate::model::CredentialKind::{self, Account, Class, Group, Qos, User};
use crate::policy::Measure::{
    self, CoreSeconds, Cores, Equivalents, Gres, Jobs, Memory, Nodes, Walltime,
};
use crate::policy::Reach::{self, EachJob, Idle, Running};
use crate::policy::draft::{Draft, gres_name};
use crate::policy::reader::Entry;
use crate::policy::reserving::credential_kind;
use crate::policy::{Limit, Per};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

const PAIR: &str = "limit, or `soft,hard`";

/// The rows of [`TOTALS`] and [`OVERRIDES`], from the end of each name and what it counts.
macro_rules! rows {
    ($($end:literal $($aliases:literal)? => $measure:ident $what:literal,)*) => {
        pub const TOTALS: &[Row] = &[
            $(Row::new(
                concat!("MAX", $end, $("/", $aliases)?),
                [PAIR, "none", concat!("The most ", $what, " that it has running.")],
                |draft, entry| total(draft, entry, Running, $measure),
            ).indexed(),)*
            $(Row::new(
                concat!("MAXI", $end),
                [PAIR, "none", concat!("The most ", $what, " that it has eligible and waiting.")],
                |draft, entry| total(draft, entry, Idle, $measure),
            ).indexed(),)*
            Row::new(
                "MAXGRES[]",
                [PAIR, "none", "`MAXGRES[gpu]`: the most of that resource that its jobs hold."],
                |draft, entry| gres_total(draft, entry, Running),
            ).indexed(),
            Row::new(
                "MAXIGRES[]",
                [PAIR, "none", "The most of that resource that its eligible jobs wait for."],
                |draft, entry| gres_total(draft, entry, Idle),
            ).indexed(),
        ];

        pub const OVERRIDES: &[Row] = &[
            $(Row::new(
                concat!("OMAX", $end),
                [PAIR, "none", concat!("Replaces `MAX", $end, "` for its jobs.")],
                |draft, entry| replacing(draft, entry, Running, $measure),
            ),)*
            $(Row::new(
                concat!("OMAXI", $end),
                [PAIR, "none", concat!("Replaces `MAXI", $end, "` for its jobs.")],
                |draft, entry| replacing(draft, entry, Idle, $measure),
            ),)*
            Row::new(
                "OMAXGRES[]",
                [PAIR, "none", "Replaces `MAXGRES` for its jobs."],
                |draft, entry| gres_override(draft, entry, Running),
            ).indexed(),
            Row::new(
                "OMAXIGRES[]",
                [PAIR, "none", "Replaces `MAXIGRES` for its jobs."],
                |draft, entry| gres_override(draft, entry, Idle),
            ).indexed(),
            rows!(@each_job "PROC" Cores "cores"),
            rows!(@each_job "NODE" Nodes "nodes"),
            rows!(@each_job "PE" Equivalents "processor equivalents"),
            rows!(@each_job "PS" CoreSeconds "core-seconds"),
            rows!(@each_job "WC" Walltime "walltime"),
            rows!(@each_job "MEM" Memory "memory"),
        ];
    };
    (@each_job $end:literal $measure:ident $what:literal) => {
        Row::new(
            concat!("OMAXJ", $end),
            [PAIR, "none", concat!("The most ", $what, " of one job, in place of the system's limit.")],
            |draft, entry| replacing(draft, entry, EachJob, $measure),
        )
    };
}

rows! {
    "JOB" "MAXJOB[]/MAXJOB[USER]" => Jobs "jobs",
    "PROC" "MAXPROC[]" => Cores "cores",
    "NODE" => Nodes "nodes",
    "PE" => Equivalents "processor equivalents",
    "PS" => CoreSeconds "outstanding core-seconds",
    "WC" => Walltime "outstanding walltime",
    "MEM" => Memory "memory",
}

pub const PER_USER: &[Row] = &[
    Row::new("MAXJOBPERUSER", [PAIR, "none", "As `MAXJOB[USER]`."], |draft, entry| {
        per_user(draft, entry, Jobs)
    }),
    Row::new("MAXPROCPERUSER", [PAIR, "none", "As `MAXPROC[USER]`."], |draft, entry| {
        per_user(draft, entry, Cores)
    }),
    Row::new("MAXNODEPERUSER", [PAIR, "none", "As `MAXNODE[USER]`."], |draft, entry| {
        per_user(draft, entry, Nodes)
    }),
];

pub const WALLTIME: &[Row] =
    &[Row::new("MAX.WCLIMIT", ["duration", "none", "Longer jobs are blocked."], |draft, entry| {
        draft.note_inherited(entry);
        each_job(draft, entry, Walltime)
    })];

pub const JOB_SIZE: &[Row] = &[
    Row::new(
        "MAXPROCPERJOB",
        ["integer", "none", "Jobs with more cores are blocked."],
        |draft, entry| each_job(draft, entry, Cores),
    ),
    Row::new(
        "MAXNODEPERJOB",
        ["integer", "none", "Jobs with more nodes are blocked."],
        |draft, entry| each_job(draft, entry, Nodes),
    ),
];

pub fn system(draft: &mut Draft, entry: &mut Entry, measure: Measure) -> Outcome {
    draft.policy.credentials.system.limits.set(limit(entry, EachJob, measure)?);
    Ok(())
}

fn each_job(draft: &mut Draft, entry: &mut Entry, measure: Measure) -> Outcome {
    draft.credential().limits.set(limit(entry, EachJob, measure)?);
    Ok(())
}

fn replacing(draft: &mut Draft, entry: &mut Entry, reach: Reach, measure: Measure) -> Outcome {
    draft.credential().overrides.set(summed(entry, reach, measure)?);
    if reach != EachJob {
        entry.changed("it bounds each user, and others only in place of a limit that they have; Maui also applied it to the total of every group and queue");
    }
    Ok(())
}

const TWO_DIMENSIONS: &str = "this limit in two dimensions holds; Maui skipped or misread it";

fn per_user(draft: &mut Draft, entry: &mut Entry, measure: Measure) -> Outcome {
    let per = Some(Per { kind: User, name: None });
    let limit = Limit { per, ..limit(entry, Running, measure)? };
    draft.credential().limits.set(limit);
    if draft.current().kind() != Class {
        entry.changed(TWO_DIMENSIONS);
    }
    Ok(())
}

fn total(draft: &mut Draft, entry: &mut Entry, reach: Reach, measure: Measure) -> Outcome {
    let holder = draft.current();
    let per = entry.qualifier.map(|qualifier| per(qualifier, holder.kind())).transpose()?;
    let limit = Limit { per, ..summed(entry, reach, measure)? };
    match (&limit.per, holder.kind(), reach, measure) {
        (Some(Per { kind: User, name: None }), Class, Running, Jobs) => {}
        (Some(_), ..) => entry.changed(TWO_DIMENSIONS),
        (None, Group | Account | Qos, Idle, _) if holder.name() == DEFAULT => entry.changed(
            "it holds for all without one of their own; in Maui only if they had another idle limit",
        ),
        (None, ..) => {}
    }
    draft.credential().limits.set(limit);
    Ok(())
}

/// `MAXGRES[gpu]`, and what follows the resource in `MAXGRES[gpu:USER]`.
fn on_gres(
    draft: &mut Draft,
    entry: &mut Entry,
    reach: Reach,
) -> Result<(Limit, Option<Word>), Diagnostic> {
    let name = entry.name.text.to_uppercase();
    let qualifier = entry.qualifier.ok_or_else(|| {
        let error = entry.name.span.error(format!("{name} needs a resource"));
        error.help(format!("write {name}[gpu]=4"))
    })?;
    let text = qualifier.text.as_str();
    let (resource, rest) = text.split_once(':').map_or((text, None), |(it, rest)| (it, Some(rest)));
    let resource = gres_name(&qualifier.part(resource))?;
    draft.rule_places.entry(resource.clone()).or_insert_with(|| qualifier.span.clone());
    let limit = Limit { resource: Some(resource), ..limit(entry, reach, Gres)? };
    Ok((limit, rest.map(|rest| qualifier.part(rest))))
}

fn gres_total(draft: &mut Draft, entry: &mut Entry, reach: Reach) -> Outcome {
    let (limit, rest) = on_gres(draft, entry, reach)?;
    let per = rest.map(|rest| per(&rest, draft.current().kind())).transpose()?;
    draft.credential().limits.set(Limit { per, ..limit });
    Ok(())
}

fn gres_override(draft: &mut Draft, entry: &mut Entry, reach: Reach) -> Outcome {
    let (limit, rest) = on_gres(draft, entry, reach)?;
    if let Some(rest) = rest {
        return Err(rest
            .span
            .error("an override has one dimension")
            .help("name only the resource"));
    }
    draft.credential().overrides.set(limit);
    Ok(())
}

fn per(qualifier: &Word, holder: CredentialKind) -> Result<Per, Diagnostic> {
    let text = qualifier.text.as_str();
    let (kind, name) = text.split_once(':').map_or((text, None), |(kind, it)| (kind, Some(it)));
    let kind = credential_kind(&qualifier.part(kind))?;
    if kind == holder {
        let error = qualifier.span.error(format!("this line is about one {kind} already"));
        return Err(error.help("leave the brackets out"));
    }
    let name = name.map(|name| values::name(&qualifier.part(name), "a name")).transpose()?;
    Ok(Per { kind, name })
}

/// For the attributes that Maui read as plain numbers, whatever they count.
fn summed(entry: &mut Entry, reach: Reach, measure: Measure) -> Result<Limit, Diagnostic> {
    let limit = limit(entry, reach, measure)?;
    if measure == Walltime && entry.value.text.contains(':') {
        entry.changed("this is a duration; Maui read its first field as seconds");
    }
    if limit.hard == 0 {
        let warning = entry.value.span.warning("0 means that no limit is set, as in Maui");
        entry.warn(warning.help("a limit of DEFAULT then holds; -1 lifts that too"));
    }
    Ok(limit)
}

pub(super) fn limit(
    entry: &mut Entry,
    reach: Reach,
    measure: Measure,
) -> Result<Limit, Diagnostic> {
    let (value, text) = (entry.value, entry.value.text.as_str());
    let (soft, hard) = text.split_once(',').map_or((None, text), |(soft, it)| (Some(soft), it));
    let soft = soft.map(|soft| amount(&value.part(soft), measure, entry)).transpose()?;
    let hard = amount(&value.part(hard), measure, entry)?;
    match measure {
        Nodes => entry.changed("nodes are counted; Maui took Torque's jobs to have none"),
        Memory => entry.changed("memory is limited; Maui never checked it"),
        _ => {}
    }
    let soft = soft.filter(|soft| *soft > 0 || measure == Gres).unwrap_or(hard);
    if soft > hard && soft != Limit::NONE {
        let warning = value.span.warning("the soft limit is above the hard one");
        entry.warn(warning.help("write the lower one first"));
    }
    let qualifier = entry.qualifier.map(|it| format!("[{}]", it.text)).unwrap_or_default();
    let name = (entry.name.text.to_uppercase() + &qualifier).into();
    let origin = entry.name.span.line();
    Ok(Limit {
        reach,
        measure,
        resource: None,
        per: None,
        soft: soft.min(hard),
        hard,
        name,
        origin,
    })
}

fn amount(word: &Word, measure: Measure, entry: &mut Entry) -> Result<u64, Diagnostic> {
    if word.text.parse::<i64>().is_ok_and(|number| number < 0) || word.is("INFINITY") {
        return Ok(Limit::NONE);
    }
    match measure {
        Walltime => Ok(values::duration(word, entry.warnings())?.0),
        Memory => Ok(values::size(word)?.0),
        _ => values::integer(word, 0..=1 << 62, entry.warnings()),
    }
}
