//! `JOBFLAGS` and `QFLAGS`.

use super::Outcome;
use crate::model::JobFlag;
use crate::policy::reader::Entry;
use crate::policy::{CredentialSettings, Measure, Reach};
use crate::syntax::{Diagnostic, closest, values};

#[derive(Clone, Copy)]
enum Effect {
    Gives(JobFlag),
    Lifts(&'static [&'static [(Reach, Measure)]]),
    Nothing,
}
use Effect::{Gives, Lifts, Nothing};

const JOBS: &[(Reach, Measure)] = &[(Reach::Running, Measure::Jobs)];
const IDLE_JOBS: &[(Reach, Measure)] = &[(Reach::Idle, Measure::Jobs)];
const CORES: &[(Reach, Measure)] = &[(Reach::Running, Measure::Cores)];
const SIZE: &[(Reach, Measure)] = &[
    (Reach::Running, Measure::Nodes),
    (Reach::Running, Measure::Cores),
    (Reach::EachJob, Measure::Nodes),
    (Reach::EachJob, Measure::Cores),
];
const WORK: &[(Reach, Measure)] =
    &[(Reach::Running, Measure::CoreSeconds), (Reach::EachJob, Measure::CoreSeconds)];
const TIME: &[(Reach, Measure)] = &[(Reach::EachJob, Measure::Walltime)];

const QOS_FLAGS: &[(&str, Effect)] = &[
    ("IGNJOBPERUSER", Lifts(&[JOBS])),
    ("IGNPROCPERUSER", Lifts(&[CORES])),
    ("IGNNODEPERUSER", Lifts(&[SIZE])),
    ("IGNPSPERUSER", Lifts(&[WORK])),
    ("IGNJOBQUEUEDPERUSER", Lifts(&[IDLE_JOBS])),
    ("IGNSYSMAXPROC", Lifts(&[SIZE])),
    ("IGNSYSMAXTIME", Lifts(&[TIME])),
    ("IGNSYSMAXPS", Lifts(&[WORK])),
    ("IGNSRMAXTIME", Nothing),
    ("IGNUSER", Lifts(&[JOBS, SIZE, WORK, IDLE_JOBS])),
    ("IGNSYSTEM", Lifts(&[SIZE, WORK, TIME])),
    ("IGNALL", Lifts(&[JOBS, SIZE, WORK, IDLE_JOBS, TIME])),
    ("PREEMPTOR", Gives(JobFlag::Preemptor)),
    ("PREEMPTEE", Gives(JobFlag::Preemptee)),
    ("DEDICATED", Gives(JobFlag::DedicatedNode)),
    ("RESERVEALWAYS", Gives(JobFlag::ReserveAlways)),
    ("USERESERVED", Gives(JobFlag::AdvRes)),
    ("NOBF", Gives(JobFlag::NoBf)),
    ("NORESERVATION", Gives(JobFlag::NoReservation)),
    ("RESTARTPREEMPT", Nothing),
    ("NTR", Nothing),
    ("RUNNOW", Nothing),
    ("PREEMPTSPV", Gives(JobFlag::PreemptSpv)),
    ("IGNHOSTLIST", Gives(JobFlag::IgnHostList)),
];

const JOB_FLAGS: &[(&str, Effect)] = &[
    ("ADVRES", Gives(JobFlag::AdvRes)),
    ("NOQUEUE", Gives(JobFlag::NoQueue)),
    ("PREEMPTEE", Gives(JobFlag::Preemptee)),
    ("PREEMPTOR", Gives(JobFlag::Preemptor)),
    ("RESTARTABLE", Gives(JobFlag::Restartable)),
    ("DEDICATEDNODE", Gives(JobFlag::DedicatedNode)),
    ("NASINGLETASK", Gives(JobFlag::DedicatedNode)),
    ("SPAN", Gives(JobFlag::Span)),
    ("BENCHMARK", Nothing),
    ("BESTEFFORT", Nothing),
    ("BYNAME", Nothing),
    ("SHAREDRESOURCES", Nothing),
];

pub fn job_flags(settings: &mut CredentialSettings, entry: &mut Entry) -> Outcome {
    add(settings, entry, JOB_FLAGS).map(drop)
}

pub fn qos_flags(settings: &mut CredentialSettings, entry: &mut Entry) -> Outcome {
    let mut read = CredentialSettings::default();
    settings.flag_names = add(&mut read, entry, QOS_FLAGS)?;
    (settings.flags, settings.reservation) = (read.flags, read.reservation);
    settings.lifted = read.lifted;
    if settings.flags.contains(JobFlag::NoReservation) {
        entry.changed("NORESERVATION holds; Maui discarded it");
    }
    if TIME.iter().all(|limit| settings.lifted.contains(limit)) {
        entry.changed("this lifts SYSTEMMAXJOBWALLTIME, which it did not in Maui");
    }
    Ok(())
}

/// Returns the names of the flags. As in Maui, a flag may stand anywhere within a word.
fn add(
    settings: &mut CredentialSettings,
    entry: &mut Entry,
    known: &[(&'static str, Effect)],
) -> Result<Vec<&'static str>, Diagnostic> {
    let mut names = Vec::new();
    let mut name_may_follow = false;
    for item in entry.value.split(&[',', ':', '|', ';', '[', ']']) {
        let exact = known.iter().any(|(name, _)| item.is(name));
        if std::mem::take(&mut name_may_follow) && !exact {
            settings.reservation = Some(values::name(&item, "a reservation's name")?);
            entry.changed("jobs are confined to the reservation named; Maui dropped the name");
            continue;
        }
        let before = names.len();
        for (name, effect) in known.iter().filter(|(it, _)| item.is(it) || item.text.contains(it)) {
            names.push(*name);
            match effect {
                Gives(flag) => settings.flags |= *flag,
                Lifts(limits) => settings.lifted.extend(limits.concat()),
                Nothing => {
                    let message = format!("{name} is not in force, and had no effect in Maui");
                    entry.warn(item.span.warning(message).help("remove it"));
                }
            }
            name_may_follow = matches!(effect, Gives(JobFlag::AdvRes));
        }
        if names.len() > before && item.text.contains(char::is_lowercase) {
            entry.changed("flags ignore case; Maui skipped this one");
        } else if names.len() == before && !item.is("NONE") {
            let help = match closest(&item.text, known.iter().map(|(name, _)| *name)) {
                Some(meant) => format!("did you mean {meant}?"),
                None => "it is skipped, as in Maui; docs/credentials.md lists the flags".into(),
            };
            entry.warn(item.span.warning(format!("unknown flag {}", item.text)).help(help));
        }
    }
    Ok(names)
}
