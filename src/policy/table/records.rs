//! Where logs and records go, which programs hear of events, and the buckets of `showgrid`.

use std::path::PathBuf;

use super::{Outcome, Row};
use crate::model::{Bytes, Seconds};
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::syntax::{Diagnostic, values};

pub const PLAIN: &[Row] = &[
    Row::new(
        "STATDIR",
        ["path", "`stats`", "The folder of workload records and `FS.*` files, from maui.cfg's."],
        |draft, entry| set(&mut draft.policy.records.stat_dir, path(entry)),
    ),
    Row::new(
        "LOGDIR",
        ["path", "`log`", "The folder of the log, from maui.cfg's."],
        |draft, entry| set(&mut draft.policy.records.log.folder, path(entry)),
    ),
    Row::new(
        "LOGFILE",
        ["path", "`maui.log`", "The log, in `LOGDIR`. With neither of them, it goes to stderr."],
        |draft, entry| set(&mut draft.policy.records.log.file, path(entry)),
    ),
    Row::new(
        "LOGLEVEL",
        ["integer", "`1`", "0 logs warnings and errors, 1 to 3 also jobs, and more also detail."],
        |draft, entry| set(&mut draft.policy.records.log.level, entry.integer(0..=LARGEST)),
    ),
    Row::new(
        "LOGFILEMAXSIZE",
        ["bytes", "`1000000`", "The size at which the log is rolled; 0 for never."],
        |draft, entry| {
            set(&mut draft.policy.records.log.max_size, entry.integer(0..=u64::MAX).map(Bytes))
        },
    ),
    Row::new(
        "LOGFILEROLLDEPTH",
        ["0 to 10000", "`1`", "How many rolled logs are kept."],
        |draft, entry| set(&mut draft.policy.records.log.roll_depth, entry.integer(0..=10_000)),
    ),
    Row::new(
        "LOGFACILITY",
        ["list", "none", "Not needed: Lanai has none of Maui's subsystems, and logs little."],
        |_, _| Ok(()),
    ),
    Row::new(
        "USESYSLOG",
        ["boolean`[:facility]`", "`FALSE`", "The log goes to syslog too, by default as daemon."],
        syslog,
    ),
    Row::new(
        "TOOLSDIR",
        ["path", "`tools`", "The folder of the next two programs, from maui.cfg's."],
        |draft, entry| set(&mut draft.policy.records.programs.folder, path(entry)),
    ),
    Row::new(
        "FEEDBACKPROGRAM",
        ["path", "none", "Is run with 16 arguments when a job that ran ends."],
        |draft, entry| set(&mut draft.policy.records.programs.feedback, path(entry)),
    ),
    Row::new(
        "NOTIFICATIONPROGRAM",
        ["path", "none", "Is run with a message on notable events."],
        |draft, entry| set(&mut draft.policy.records.programs.notification, path(entry)),
    ),
    Row::new(
        "NOTIFICATIONINTERVAL",
        ["duration", "`00:10:00`", "The least time between alerts that a job exceeds a limit."],
        |draft, entry| set(&mut draft.policy.records.reminder_interval, entry.duration()),
    ),
    Row::new("PLOTMINPROC", ["cores", "`1`", "The first row of `showgrid`."], |draft, entry| {
        set(&mut draft.policy.records.core_scale.least, entry.integer(1..=LARGEST))
    }),
    Row::new("PLOTMAXPROC", ["cores", "`512`", "Its last row."], |draft, entry| {
        set(&mut draft.policy.records.core_scale.most, entry.integer(1..=LARGEST))
    }),
    Row::new("PLOTPROCSCALE", ["1 to 32", "`9`", "The steps between them."], |draft, entry| {
        set(&mut draft.policy.records.core_scale.steps, entry.integer(1..=32))
    }),
    Row::new(
        "PLOTMINTIME",
        ["duration", "`00:02:00`", "The first column of `showgrid`."],
        |draft, entry| set(&mut draft.policy.records.time_scale.least, seconds(entry)),
    ),
    Row::new("PLOTMAXTIME", ["duration", "`2:20:16:00`", "Its last column."], |draft, entry| {
        set(&mut draft.policy.records.time_scale.most, seconds(entry))
    }),
    Row::new("PLOTTIMESCALE", ["1 to 32", "`11`", "The steps between them."], |draft, entry| {
        set(&mut draft.policy.records.time_scale.steps, entry.integer(1..=32))
    }),
];

const LARGEST: u64 = u32::MAX as u64;

fn set<T>(setting: &mut T, value: Result<T, Diagnostic>) -> Outcome {
    value.map(|value| *setting = value)
}

fn path(entry: &Entry) -> Result<Option<PathBuf>, Diagnostic> {
    match entry.value.text.as_str() {
        "" => Err(entry.value.is_not("a path").help("write one, or remove the line")),
        "[NONE]" => Ok(None),
        text => Ok(Some(text.into())),
    }
}

fn seconds(entry: &mut Entry) -> Result<u64, Diagnostic> {
    match entry.duration()?.min(Seconds::INFINITY) {
        Seconds(0) => Err(entry.value.is_not("a column's bound").help("write at least a second")),
        Seconds(seconds) => Ok(seconds),
    }
}

fn syslog(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    const DAEMON: u8 = 3;
    const FACILITIES: [(&str, u8); 10] = [
        ("user", 1),
        ("daemon", DAEMON),
        ("local0", 16),
        ("local1", 17),
        ("local2", 18),
        ("local3", 19),
        ("local4", 20),
        ("local5", 21),
        ("local6", 22),
        ("local7", 23),
    ];
    let value = entry.value;
    let (switch, facility) = match value.text.split_once(':') {
        None => (value.clone(), DAEMON),
        Some((switch, name)) => {
            let facility = values::keyword(&value.part(name), &FACILITIES)?;
            entry.changed("the facility is used; Maui misread it");
            (value.part(switch), facility)
        }
    };
    draft.policy.records.log.syslog = values::boolean(&switch)?.then_some(facility);
    Ok(())
}
