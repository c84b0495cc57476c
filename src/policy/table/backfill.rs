//! Reservations for waiting jobs, backfill, and the accrual of queue time.

use itertools::Itertools;

use super::{Outcome, Row};
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{Accrual, Backfill, BackfillMetric, BackfillOrder, Bucket, Keeping, Threshold};
use crate::syntax::Diagnostic;
use crate::syntax::values;

const LARGEST: u64 = u32::MAX as u64;

pub const PLAIN: &[Row] = &[
    Row::new(
        "BACKFILLPOLICY/BACKFILLTYPE",
        [
            "`FIRSTFIT`, `BESTFIT`, `GREEDY`, `SHORTESTFIRST`, `PREEMPT` or `NONE`",
            "`FIRSTFIT`",
            "How later jobs fill the gaps before those that wait.",
        ],
        method,
    ),
    Row::new(
        "BACKFILLDEPTH",
        ["integer", "`0`", "How many jobs backfill tries; 0 for all."],
        |draft, entry| {
            draft.policy.backfill.depth = Some(count(entry)?).filter(|depth| *depth > 0);
            Ok(())
        },
    ),
    Row::new(
        "BACKFILLMAXSCHEDULES",
        ["integer", "`200`", "How many placements `GREEDY` tries in a pass."],
        |draft, entry| {
            draft.policy.backfill.max_schedules = count(entry)?;
            entry.changed("it bounds the search of GREEDY; Maui ignored it");
            Ok(())
        },
    ),
    Row::new(
        "BACKFILLMETRIC",
        [
            "`PROCS`, `NODES`, `PROCSECONDS` or `SECONDS`",
            "`PROCS`",
            "What `BESTFIT` and `GREEDY` make large.",
        ],
        |draft, entry| {
            use BackfillMetric::*;
            let metrics = [
                ("PROCS", Procs),
                ("NODES", Nodes),
                ("PROCSECONDS", ProcSeconds),
                ("SECONDS", Seconds),
            ];
            draft.policy.backfill.metric = one_of(entry, &metrics)?;
            if draft.policy.backfill.metric == Nodes {
                entry.changed("backfill counts nodes; Maui counted processors");
            }
            Ok(())
        },
    ),
    Row::new(
        "BFCHUNKDURATION",
        [
            "duration",
            "`0`",
            "For this long after a job ends, `FIRSTFIT` lets no small job pass a large one.",
        ],
        |draft, entry| {
            draft.policy.backfill.chunk_duration = entry.duration()?;
            Ok(())
        },
    ),
    Row::new(
        "BFCHUNKSIZE",
        ["processors", "`0`", "From this size on a job is large."],
        |draft, entry| {
            draft.policy.backfill.chunk_size = entry.integer(0..=LARGEST)?;
            Ok(())
        },
    ),
    Row::new(
        "BFPREDICTRUNTIME",
        [
            "boolean",
            "`FALSE`",
            "Backfill also goes by how long each user's last jobs ran. No job is ended early.",
        ],
        |draft, entry| {
            draft.policy.backfill.predicts = values::boolean(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "BFPRIORITYPOLICY",
        [
            "`RANDOM`, `DURATION` or `HWDURATION`",
            "`RANDOM`",
            "The order of backfill under `PREEMPT`: by priority, shortest walltime first, or that scaled by how much of their walltimes the user's jobs have used.",
        ],
        |draft, entry| {
            let orders = [
                ("RANDOM", BackfillOrder::Priority),
                ("DURATION", BackfillOrder::Walltime),
                ("HWDURATION", BackfillOrder::LikelyDuration),
            ];
            draft.policy.backfill.order = one_of(entry, &orders)?;
            Ok(())
        },
    ),
    Row::new(
        "JOBPRIOACCRUALPOLICY",
        [
            "`ALWAYS`, `QUEUEPOLICY` or `FULLPOLICY`",
            "`QUEUEPOLICY`",
            "Queue time counts always, not while a hard limit blocks the job, or not while anything does.",
        ],
        |draft, entry| {
            use Accrual::*;
            let policies =
                [("ALWAYS", Always), ("QUEUEPOLICY", QueuePolicy), ("FULLPOLICY", FullPolicy)];
            draft.policy.backfill.accrual = one_of(entry, &policies)?;
            Ok(())
        },
    ),
    Row::new(
        "RESERVATIONDEPTH",
        ["integer", "`1`", "How many waiting jobs get a reservation. An index names a bucket."],
        |draft, entry| {
            bucket(draft, entry)?.depth = count(entry)?;
            Ok(())
        },
    )
    .indexed(),
    Row::new(
        "RESERVATIONPOLICY",
        [
            "`CURRENTHIGHEST`, `HIGHEST` or `NEVER`",
            "`CURRENTHIGHEST`",
            "Reservations are dealt anew each pass, kept until their jobs start, or not made.",
        ],
        |draft, entry| {
            use Keeping::*;
            let policies =
                [("CURRENTHIGHEST", CurrentHighest), ("HIGHEST", Highest), ("NEVER", Never)];
            draft.policy.backfill.keeping = one_of(entry, &policies)?;
            Ok(())
        },
    ),
    Row::new(
        "RESERVATIONQOSLIST",
        ["QOS names, or `[ALL]`", "`[ALL]`", "The jobs that draw on the bucket of this index."],
        |draft, entry| {
            let names = entry.value.split(&[',', ':']);
            let all = names.iter().any(|name| name.is("[ALL]") || name.is("ALL"));
            let names = names.iter().map(|name| name.text.as_str().into());
            bucket(draft, entry)?.qos = (!all).then(|| names.collect());
            Ok(())
        },
    )
    .indexed(),
    Row::new(
        "RESERVATIONRETRYTIME",
        ["duration", "none", "Not needed: a job whose nodes are late keeps its reservation."],
        |_, entry| entry.duration().map(drop),
    ),
    Row::new(
        "RESERVATIONTHRESHOLDTYPE",
        [
            "`BYPASS`, `QUEUETIME`, `XFACTOR` or `NONE`",
            "`NONE`",
            "What a job must have more of than the threshold value to get a reservation.",
        ],
        |draft, entry| {
            use Threshold::*;
            let kinds = [
                ("BYPASS", Some(Bypass)),
                ("QUEUETIME", Some(QueueTime)),
                ("XFACTOR", Some(ExpansionFactor)),
                ("NONE", None),
            ];
            draft.policy.backfill.threshold = one_of(entry, &kinds)?;
            Ok(())
        },
    ),
    Row::new(
        "RESERVATIONTHRESHOLDVALUE",
        ["integer", "`0`", "That value; seconds for `QUEUETIME`."],
        |draft, entry| {
            draft.policy.backfill.threshold_value = entry.integer(0..=LARGEST)?;
            Ok(())
        },
    ),
];

fn count(entry: &mut Entry) -> Result<usize, Diagnostic> {
    Ok(entry.integer(0..=LARGEST)?.try_into().unwrap_or(usize::MAX))
}

fn one_of<T: Copy>(entry: &Entry, choices: &[(&str, T)]) -> Result<T, Diagnostic> {
    let chosen = choices.iter().find(|(word, _)| entry.value.is(word));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let words = choices.iter().map(|(word, _)| word).join(", ");
        entry
            .value
            .is_not(&format!("a value of {}", entry.name.text))
            .help(format!("write one of {words}"))
    })
}

fn method(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    use Backfill::{BestFit, FirstFit, Greedy, Preempt, ShortestFirst};
    let methods = [
        ("FIRSTFIT", FirstFit),
        ("BESTFIT", BestFit),
        ("GREEDY", Greedy),
        ("SHORTESTFIRST", ShortestFirst),
        ("PREEMPT", Preempt),
        ("NONE", Backfill::None),
    ];
    let method = match values::boolean(entry.value) {
        Ok(true) => FirstFit,
        Ok(false) => Backfill::None,
        Err(_) if entry.value.is("BESTTIMEFIT") || entry.value.is("LAZY") => FirstFit,
        Err(_) => one_of(entry, &methods)?,
    };
    match method {
        Greedy => {
            entry.changed("GREEDY starts the best combination of jobs; in Maui it started none")
        }
        Preempt => entry
            .changed("backfilled jobs give way to those that outrank them; in Maui they never did"),
        _ => {}
    }
    draft.policy.backfill.method = method;
    draft.policy.backfill.origin = Some(entry.name.span.line());
    Ok(())
}

fn bucket<'d>(draft: &'d mut Draft, entry: &mut Entry) -> Result<&'d mut Bucket, Diagnostic> {
    let index = match entry.index.text.as_str() {
        "" => 0,
        _ => values::integer(entry.index, 0..=LARGEST, entry.warnings())?,
    };
    Ok(draft.policy.backfill.buckets.entry(index).or_default())
}
