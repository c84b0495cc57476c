//! `diagnose -u`, `-g`, `-a`, `-c` and `-Q`.

use std::fmt::Display;
use std::process::ExitCode;

use itertools::Itertools;

use super::Args;
use crate::batch::maui::credentials::{
    CredentialList, DescribeCredentials, DescribedCredential, DescribedLimit, Granted, Lister,
};
use crate::cli::maui::format::{NONE, bracketed, duration};
use crate::cli::maui::{Page, put};
use crate::model::{CredentialKind, QosName, Seconds};
use crate::policy::{AccessMode, Measure, Per, Reach};

pub fn run(args: &Args, kind: CredentialKind) -> anyhow::Result<ExitCode> {
    let list = args.common.ask(DescribeCredentials { kind, name: args.name.clone() })?;
    args.common.show(&list, |list| {
        let mut page = Page::default();
        match kind {
            CredentialKind::Class => classes(&mut page, list),
            CredentialKind::Qos => qos_levels(&mut page, list),
            _ => owners(&mut page, list, kind),
        }
        page.blank();
        page.finish()
    })
}

fn owners(page: &mut Page, list: &CredentialList, kind: CredentialKind) {
    put!(page, "Displaying {kind} information...");
    page.line("Name         Priority        Flags         QDef      QOSList*        PartitionList Target  Limits");
    page.blank();
    for it @ DescribedCredential { name, priority, .. } in &list.credentials {
        let Columns { flags, default_qos, qos, partitions, target } = Columns::of(it);
        let limits = or_none(totals(&it.limits, "", Usage::Hidden));
        put!(
            page,
            "{name:<12} {priority:8} {flags:>12} {default_qos:>12} {qos:>13} {partitions:>20} {target:6.2} {limits:>7}"
        );
        further_settings(page, it);
    }
}

fn classes(page: &mut Page, list: &CredentialList) {
    page.line("Class/Queue Status");
    page.blank();
    page.line("Name           Priority Flags        QDef              QOSList* PartitionList        Target Limits");
    page.blank();
    for it @ DescribedCredential { name, priority, .. } in &list.credentials {
        let Columns { flags, default_qos, qos, partitions, target } = Columns::of(it);
        let limits = or_none(totals(&it.limits, "", Usage::Shown));
        put!(
            page,
            "{name:<14} {priority:8} {flags:<12} {default_qos:<12} {qos:>13} {partitions:<20} {target:5.2} {limits:>7}"
        );
        further_settings(page, it);
    }
}

fn qos_levels(page: &mut Page, list: &CredentialList) {
    page.line("QOS Status");
    page.blank();
    let system = &list.system_qos;
    let (names, default) = (qos_names(system), joined(&system.default, ""));
    put!(page, "System QOS Settings:  QList: {names} (Def: {default})  Flags: 0");
    page.blank();
    page.line("Name                * Priority QTWeight QTTarget XFWeight XFTarget     QFlags   JobFlags Limits");
    page.blank();
    for it @ DescribedCredential { name, priority, .. } in &list.credentials {
        let Some(qos) = &it.as_qos else { continue };
        let limits =
            totals(&it.limits, "", Usage::Hidden) + &totals(&qos.overrides, "O", Usage::Hidden);
        put!(
            page,
            "{name:<21} {priority:8} {:8} {:8} {:8} {:8.2} {:>10} {NONE:>10} {}",
            qos.queue_time_weight,
            qos.queue_time_target.unwrap_or_default().0,
            qos.expansion_weight,
            qos.expansion_target.unwrap_or_default(),
            joined(&qos.flags, ","),
            or_none(limits)
        );
        listers(page, &qos.listed_by);
        further_settings(page, it);
        if name == QosName::DEFAULT.as_str() {
            page.line(PLACEHOLDER);
        }
    }
}

/// Maui's second QOS, which has no settings and no jobs.
const PLACEHOLDER: &str = "[ALL]                        0        0        0        0     0.00     [NONE]     [NONE] [NONE]";

/// A line for each kind of credential.
pub(super) fn listers(page: &mut Page, all: &[Lister]) {
    for (kind, listers) in &all.iter().chunk_by(|it| it.credential.kind()) {
        let label = match kind {
            CredentialKind::User => "Users:    ",
            CredentialKind::Group => "Groups:   ",
            CredentialKind::Account => "Accounts: ",
            CredentialKind::Class | CredentialKind::Qos => "Classes: ",
        };
        let mut names =
            listers.map(|it| format!("{}{}", it.credential.name(), mark(it.mode).trim()));
        put!(page, "  {label} {}", names.join(" "));
    }
}

struct Columns {
    flags: String,
    default_qos: String,
    qos: String,
    partitions: String,
    target: f64,
}

impl Columns {
    fn of(it: &DescribedCredential) -> Self {
        Self {
            flags: joined(it.job_flags, ":"),
            default_qos: joined(&it.qos.default, ""),
            qos: qos_names(&it.qos) + mark(it.qos.mode),
            partitions: it.partitions.names.as_ref().map_or("[ALL]".into(), bracketed),
            target: it.fairshare_target.unwrap_or_default(),
        }
    }
}

/// What has no column.
fn further_settings(page: &mut Page, it: &DescribedCredential) {
    let class = it.as_class.as_ref();
    let features = class.map(|class| &class.default_features).filter(|all| !all.is_empty());
    let plain = [
        ("PDEF", it.partitions.default.as_ref().map(ToString::to_string)),
        ("OCNODE", class.and_then(|it| Some(it.overcommit_node.as_ref()?.to_string()))),
        ("DEFAULT.FEATURES", features.map(bracketed)),
        ("MAXPROCPERNODE", class.and_then(|it| Some(it.most_cores_per_node?.to_string()))),
        ("WCOVERRUN", class.and_then(|it| it.overrun).map(duration)),
    ];
    let defaults = [
        ("DEFAULT.WCLIMIT", it.default_walltime.map(duration)),
        ("ADEF", it.default_account.as_ref().map(ToString::to_string)),
    ];
    let written = |(name, value): (&str, Option<String>)| Some(format!("  {name}={}", value?));
    let line = (plain.into_iter().filter_map(written))
        .chain(it.limits.iter().filter_map(special_limit))
        .chain(defaults.into_iter().filter_map(written))
        .join("");
    if !line.is_empty() {
        page.line(line);
    }
}

/// A limit on each job, or in two dimensions.
fn special_limit(limit: &DescribedLimit) -> Option<String> {
    let ([soft, hard], name) = (values(limit), limit.measure.maui_name());
    let setting = match (limit.reach, limit.measure, &limit.per) {
        (Reach::EachJob, Measure::Walltime, _) => {
            format!("MAX.WCLIMIT={}", duration(limit.hard.map_or(Seconds::INFINITY, Seconds)))
        }
        (Reach::EachJob, ..) => format!("MAX{name}PERJOB={hard}"),
        (_, _, None) => return None,
        (
            Reach::Running,
            Measure::Jobs | Measure::Cores | Measure::Nodes,
            Some(Per { kind: CredentialKind::User, name: None }),
        ) => format!("MAX{name}PERUSER={soft},{hard}"),
        (_, _, Some(per)) => {
            let kind = per.kind.to_string().to_uppercase();
            let whom = per.name.iter().map(|name| format!(":{name}")).join("");
            format!("{}={soft},{hard}", attribute(limit, Some(kind + &whom)))
        }
    };
    Some(format!("  {setting}"))
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Shown,
    Hidden,
}

/// ` MAXJOB=2 MAXPROC=12,16`. The `prefix` of overrides takes in those on each job too.
fn totals(limits: &[DescribedLimit], prefix: &str, usage: Usage) -> String {
    let is_total = |it: &&DescribedLimit| {
        it.per.is_none() && (it.reach != Reach::EachJob || !prefix.is_empty())
    };
    let written = |limit: &DescribedLimit| {
        let used = limit.used.filter(|_| usage == Usage::Shown);
        let used = used.map(|used| format!("{}:", limit.measure.in_maui_units(used)));
        let values = values(limit).iter().dedup().join(",");
        format!(" {prefix}{}={}{values}", attribute(limit, None), used.unwrap_or_default())
    };
    limits.iter().filter(is_total).map(written).join("")
}

fn attribute(limit: &DescribedLimit, per: Option<String>) -> String {
    let reach = match limit.reach {
        Reach::Running => "",
        Reach::Idle => "I",
        Reach::EachJob => "J",
    };
    let name = format!("MAX{reach}{}", limit.measure.maui_name());
    let qualifier = limit.resource.iter().map(ToString::to_string).chain(per).join(":");
    if qualifier.is_empty() { name } else { format!("{name}[{qualifier}]") }
}

fn values(limit: &DescribedLimit) -> [String; 2] {
    [limit.soft, limit.hard]
        .map(|value| value.map_or("-1".into(), |it| limit.measure.in_maui_units(it).to_string()))
}

fn qos_names(list: &Granted<impl Display>) -> String {
    joined(list.names.iter().flatten(), ":")
}

fn mark(mode: AccessMode) -> &'static str {
    match mode {
        AccessMode::Union => " ",
        AccessMode::Intersection => "&",
        AccessMode::Alone => "^",
    }
}

fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    or_none(items.into_iter().join(separator))
}

fn or_none(text: String) -> String {
    if text.is_empty() { NONE.into() } else { text }
}
