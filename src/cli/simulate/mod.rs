//! `lanai simulate`.

mod site;
mod text;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;

use super::output;
use crate::model::{Seconds, Zone};
use crate::sim::{Figures, History, Mix, Remarks, Stage, Walltimes, Workload, replay, report};
use crate::syntax::quantity;
use site::Candidate;

/// So that the mix fits in memory.
const MOST_GENERATED: i64 = 10_000_000;

/// Replay a workload through the scheduler on a virtual clock
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("workload").args(["trace", "generate"]).required(true))]
pub struct Args {
    /// A site folder, or a maui.cfg (read with the site's files beside it)
    site: PathBuf,
    /// SWF, Maui's workload records or Torque's accounting log; gzipped or not, or a folder of
    /// them. May be given several times
    #[arg(long, value_name = "FILE")]
    trace: Vec<PathBuf>,
    /// Let each job of the trace ask for just the time that it takes
    #[arg(long, conflicts_with = "generate")]
    exact_walltimes: bool,
    /// Make up so many CPU and GPU jobs, cut to the size of SITE
    #[arg(long, value_name = "JOBS", value_parser = clap::value_parser!(u32).range(1..=MOST_GENERATED))]
    generate: Option<u32>,
    /// Which jobs to make up
    #[arg(long, default_value_t = 1, conflicts_with = "trace")]
    seed: u64,
    /// The percentage of the cores and of the GPUs that they would keep busy
    #[arg(long, value_name = "PERCENT", default_value_t = 75, conflicts_with = "trace")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    load: u16,
    /// Replay the same jobs on another site too, and compare
    #[arg(long, value_name = "OTHER_SITE")]
    against: Option<PathBuf>,
    /// A nodes file to use instead of the sites' own
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// How often to rank the queue anew when nothing happens; the server does so every 30 seconds
    #[arg(long, value_name = "TIME", default_value = "5:00", value_parser = interval)]
    interval: Seconds,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

fn interval(text: &str) -> Result<Seconds, String> {
    match quantity::duration(text) {
        Ok(Seconds(0)) => Err("expected at least a second".into()),
        read => read.map_err(|what| format!("expected {what}")),
    }
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    figures: Option<&'a Figures<'a>>,
    unusable_rows: u64,
    unusable: &'a Remarks,
    #[serde(skip_serializing_if = "Option::is_none")]
    against: Option<&'a Figures<'a>>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let load = |path| Candidate::load(path, args.nodes.as_deref());
    let (site, other) = (load(&args.site)?, args.against.as_deref().map(load).transpose()?);
    let (workload, source) = args.workload(&site)?;
    let sites = [site].into_iter().chain(other).collect_vec();
    let stages: Vec<_> = sites.iter().map(|it| it.announce_and_stage(&workload)).try_collect()?;
    // Before the replay, which may take long.
    let page = args.report.as_ref().map(|path| args.create_page(path)).transpose()?;

    let run = |(site, stage): (&Candidate, _)| args.replay(&site.name, stage, &workload);
    let histories: Vec<_> = sites.iter().zip(stages).map(run).try_collect()?;
    let figures = sites.iter().zip(&histories).map(|(site, it)| Figures::of(&site.name, it));
    let figures = figures.collect_vec();
    if let Some(mut file) = page {
        let page = report::page(&figures, &workload, &source)?;
        file.write_all(page.as_bytes()).context("cannot write the report")?;
    }
    if args.json {
        let (unusable, against) = (&workload.unusable, figures.get(1));
        let unusable_rows = unusable.count();
        output::print_json(&Json { figures: figures.first(), unusable_rows, unusable, against })?;
    } else {
        output::print(&text::summary(&figures, &workload, &source))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// With where it is from.
    fn workload(&self, site: &Candidate) -> anyhow::Result<(Workload, String)> {
        let Some(jobs) = self.generate else {
            let walltimes =
                if self.exact_walltimes { Walltimes::Exact } else { Walltimes::AsAsked };
            let source = self.trace.iter().map(|path| path.display()).join(", ");
            return Ok((Workload::read(&self.trace, walltimes)?, source));
        };
        let Self { seed, load, .. } = *self;
        let stage = site.stage(&Mix::nodes(), Zone::utc(), Mix::START, &mut Vec::new())?;
        let mix = Mix { jobs, seed, load: f64::from(load) / 100.0 };
        Ok((mix.generate(stage.view()), format!("seed {seed} at a load of {load}%")))
    }

    fn create_page(&self, path: &Path) -> anyhow::Result<File> {
        let is_page =
            |it: &PathBuf| it.canonicalize().is_ok_and(|it| path.canonicalize().ok() == Some(it));
        let mut inputs =
            self.trace.iter().chain([&self.site]).chain(&self.against).chain(&self.nodes);
        ensure!(!inputs.any(is_page), "{} is an input; name another report", path.display());
        File::create(path).with_context(|| format!("cannot write {}", path.display()))
    }

    /// The bar shows only on a terminal.
    fn replay(&self, name: &str, stage: Stage, workload: &Workload) -> anyhow::Result<History> {
        let style =
            ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} jobs, {eta} left")?;
        let bar = ProgressBar::new(workload.jobs.len() as u64).with_style(style);
        bar.set_prefix(output::printable(name).into_owned());
        let history = replay(stage, workload, self.interval, |done| {
            if done as u64 != bar.position() {
                bar.set_position(done as u64);
            }
        });
        bar.finish_and_clear();
        Ok(history)
    }
}
