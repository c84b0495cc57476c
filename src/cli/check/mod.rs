//! `lanai check`.

mod problems;
mod summary;
mod torque;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::Context;
use itertools::Itertools;

use super::output;
use crate::batch::{self, Declared};
use crate::net::Endpoint;
use crate::policy;
use crate::sched::View;
use crate::site::{Site, SiteFiles};
use crate::syntax::Severity;

/// Read a configuration and say what it will do
///
/// Exits with 1 if there is an error; warnings alone give 0.
#[derive(clap::Args)]
pub struct Args {
    /// A site folder, a maui.cfg (read with the site's files beside it), or a nodes file, qmgr file
    /// or gres.conf alone [default: the files that `lanai serve` would read]
    site_or_file: Option<PathBuf>,
    /// What kind of file it is [default: as its name or its first lines suggest]
    #[arg(long = "as", requires = "site_or_file")]
    kind: Option<Kind>,
    /// Take the nodes and Torque's release from a running pbs_server [default: as `lanai attach`]
    #[arg(long, value_name = "HOST[:PORT]", require_equals = true, value_parser = Endpoint::server)]
    server: Option<Option<Endpoint>>,
    /// Name every node, however many there are
    #[arg(short, long)]
    verbose: bool,
    /// Print every name that maui.cfg may hold, as Markdown
    #[arg(long, exclusive = true)]
    parameters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    MauiCfg,
    Nodes,
    Qmgr,
    GresConf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.parameters {
        output::print(&policy::manual())?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut site = match &args.site_or_file {
        None => Site::load(&SiteFiles::find()).context("name a site folder or a file")?,
        Some(folder) if folder.is_dir() => Site::load(&SiteFiles::in_folder(folder))?,
        Some(file) => load_file(file, args.kind)?,
    };
    let mut release = None;
    if let Some(named) = args.server {
        let server = named.map_or_else(|| super::attach::locate(&site.policy.attach), Ok)?;
        (release, site.nodes) = Some(torque::ask(&server, &site.policy.attach)?).unzip();
    }
    let view = try_out(&mut site);
    let colour = io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none();
    io::stdout().write_all(problems::render(&site.problems, colour)?.as_bytes())?;
    output::print(&summary::render(&site, &view, release.as_deref(), args.verbose))?;
    let failed = site.problems.iter().any(|problem| problem.severity == Severity::Error);
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// What a new server makes of the site. What it finds in the qmgr file joins the site's problems.
fn try_out(site: &mut Site) -> View {
    let declared = Declared {
        policy: site.policy.clone(),
        nodes: site.nodes.clone().unwrap_or_default(),
        qmgr: site.qmgr.clone(),
        problems: Vec::new(),
    };
    let view = batch::dry_run(declared, &mut site.problems);
    site.problems.extend(site.policy.undefined_names());
    if site.qmgr.is_some() {
        let queues = view.cluster.queues.iter().map(|queue| &queue.name);
        site.problems.extend(site.policy.undefined_classes(queues));
    }
    let files = site.problems.iter().map(|it| it.span.source.name.clone()).unique().collect_vec();
    site.problems.sort_by_cached_key(|it| {
        (files.iter().position(|name| *name == it.span.source.name), it.span.bytes.start)
    });
    view
}

fn load_file(file: &Path, kind: Option<Kind>) -> anyhow::Result<Site> {
    // A pipe can be read only once. If a file cannot be read, loading it says why.
    let text = || Some(file).filter(|it| it.is_file()).and_then(|it| fs::read(it).ok());
    let guess = || Kind::of(file, &String::from_utf8_lossy(&text().unwrap_or_default()));
    match kind.unwrap_or_else(guess) {
        Kind::Nodes => Site::of_nodes(file),
        Kind::Qmgr => Site::of_qmgr(file),
        Kind::GresConf => Site::of_gres_conf(file),
        Kind::MauiCfg => {
            let beside = SiteFiles::in_folder(file.parent().unwrap_or(file));
            Site::load(&SiteFiles { maui_cfg: file.into(), ..beside })
        }
    }
}

impl Kind {
    fn of(path: &Path, text: &str) -> Self {
        let is_gres_key = |word: &str| {
            let keys = ["name=", "nodename=", "autodetect="];
            keys.iter().any(|key| word.to_lowercase().starts_with(key))
        };
        let by_line = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [first, ..] if first.starts_with('#') => None,
            ["create" | "set", ..] => Some(Self::Qmgr),
            [first, ..] if is_gres_key(first) => Some(Self::GresConf),
            ref words => words.iter().any(|word| word.starts_with("np=")).then_some(Self::Nodes),
        };
        let mut name = path.file_name().and_then(|name| name.to_str()).unwrap_or("").rsplit('.');
        let by_name = name.find_map(|part| match part {
            "cfg" => Some(Self::MauiCfg),
            "nodes" => Some(Self::Nodes),
            "qmgr" => Some(Self::Qmgr),
            "gres" => Some(Self::GresConf),
            _ => None,
        });
        by_name.or_else(|| text.lines().find_map(by_line)).unwrap_or(Self::MauiCfg)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_s_kind_follows_its_name_and_then_its_lines() {
        let kind = |name, text| Kind::of(Path::new(name), text);
        assert_eq!(kind("priv/nodes.old", "n1"), Kind::Nodes);
        assert_eq!(kind("nodes.cfg", "n1 np=2"), Kind::MauiCfg);
        assert_eq!(kind("a.txt", "n1\nn2 np=2"), Kind::Nodes);
        assert_eq!(kind("a.txt", "# np=2\ncreate node n1 np=2"), Kind::Qmgr);
        assert_eq!(kind("a.txt", "NodeName=n1 Name=gpu"), Kind::GresConf);
        assert_eq!(kind("a.txt", "ADMIN1 root"), Kind::MauiCfg);
    }
}
