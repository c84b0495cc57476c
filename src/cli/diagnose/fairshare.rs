//! `diagnose -f`.

use std::process::ExitCode;

use itertools::Itertools;

use super::Args;
use crate::batch::maui::shares::{ListShares, Share, ShareList, Target, WindowTotal};
use crate::cli::maui::{Page, format, put};
use crate::model::CredentialKind;
use crate::policy::FairshareMode;

const NOTHING: &str = "-------";

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let list = args.common.ask(ListShares { name: args.name.clone(), all: args.verbose })?;
    args.common.show(&list, render)
}

fn render(list: &ShareList) -> String {
    let mut page = Page::default();
    let (depth, length, decay) = (list.windows.len(), format::duration(list.interval), list.decay);
    page.line("FairShare Information");
    page.blank();
    put!(page, "Depth: {depth} intervals   Interval Length: {length}   Decay Rate: {decay:.2}");
    page.blank();
    put!(page, "FS Policy: {}", list.measure.map_or(format::NONE.into(), |it| it.to_string()));
    // The system as a whole can have neither a target nor flags.
    page.line("System FS Settings:  Target Usage: 0.00    Flags: 0");
    if let Some(charge) = list.gpu_charge {
        put!(page, "GPU Charge: each GPU counts as {charge} processors (GRESCFG[gpu] CHARGE)");
    }
    page.blank();

    let used = list.windows.iter().enumerate().filter(|(_, it)| it.usage > 0.0).collect_vec();
    let row = |head: [&str; 3], cell: &dyn Fn(usize, &WindowTotal) -> String| {
        let cells = used.iter().map(|(age, window)| format!(" {:>7}", cell(*age, window))).join("");
        format!("{:<14} {:>7} {:>7}{cells}", head[0], head[1], head[2])
    };
    page.line(row(["FSInterval", "  %   ", "Target"], &|age, _| age.to_string()));
    page.line(row(["FSWeight", NOTHING, NOTHING], &|_, it| format!("{:.4}", it.weight)));
    page.line(row(["TotalUsage", "100.00", NOTHING], &|_, it| format!("{:.1}", it.usage / 3600.0)));
    for (kind, shares) in &list.credentials.iter().chunk_by(|share| share.credential.kind()) {
        page.blank();
        page.line(heading(kind));
        page.line("-------------");
        for share in shares {
            let mark = if !used.is_empty() && is_off_target(share) { "*" } else { "" };
            let name = format!("{}{mark}", share.credential.name());
            let target = share.target.as_ref().map_or(NOTHING.into(), target);
            let percent = |age, window: &WindowTotal| match share.usage.get(age) {
                Some(&usage) if usage > 0.0 => format!("{:.2}", 100.0 * usage / window.usage),
                _ => NOTHING.into(),
            };
            page.line(row([&name, &format!("{:.2}", share.percent), &target], &percent));
        }
    }
    page.blank();
    page.finish()
}

fn heading(kind: CredentialKind) -> &'static str {
    match kind {
        CredentialKind::User => "USER",
        CredentialKind::Group => "GROUP",
        CredentialKind::Account => "ACCT",
        CredentialKind::Qos => "QOS",
        CredentialKind::Class => "CLASS",
    }
}

fn target(target: &Target) -> String {
    let mark = match target.mode {
        FairshareMode::Target => ' ',
        FairshareMode::Floor => '+',
        FairshareMode::Ceiling => '-',
        FairshareMode::AbsoluteCap => '^',
        FairshareMode::RelativeCap => '%',
    };
    format!("{:.2}{mark}", target.value)
}

fn is_off_target(share: &Share) -> bool {
    share.target.as_ref().is_some_and(|target| match target.mode {
        FairshareMode::Target => (share.percent - target.value).abs() > 5.0,
        FairshareMode::Floor => share.percent < target.value,
        FairshareMode::Ceiling => share.percent > target.value,
        FairshareMode::AbsoluteCap | FairshareMode::RelativeCap => false,
    })
}
