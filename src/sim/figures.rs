//! A replay in figures.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::meter::{Load, means};
use super::replay::Served;
use super::{History, Remarks};
use crate::model::quotient;

/// Shorter jobs count as this long in their slowdown.
const SHORTEST_RUN: f64 = 10.0;

#[derive(Serialize)]
pub struct Figures<'a> {
    pub site: &'a str,
    pub nodes: usize,
    pub cores: u64,
    pub gpus: u64,
    #[serde(flatten)]
    pub all: Waits,
    /// From 0 to 1.
    pub core_utilization: f64,
    pub gpu_utilization: f64,
    pub stranded_gpu_hours: f64,
    pub span_s: u64,
    pub backfilled_jobs: usize,
    pub preemptions: u64,
    pub jobs_not_run: u64,
    pub not_run: &'a Remarks,
    pub adjusted: &'a Remarks,
    pub cpu_jobs: Waits,
    pub gpu_jobs: Waits,
    /// By cores, the smallest first.
    pub by_size: Vec<Group>,
    /// Those with the most jobs first, as in the next two.
    pub by_user: Vec<Group>,
    pub by_group: Vec<Group>,
    pub by_queue: Vec<Group>,
    #[serde(skip)]
    pub history: &'a History,
}

/// Without jobs, all are zero.
#[derive(Clone, Copy, Serialize)]
pub struct Waits {
    pub jobs: usize,
    pub mean_wait_s: f64,
    pub median_wait_s: u64,
    pub p95_wait_s: u64,
    pub max_wait_s: u64,
    pub mean_bounded_slowdown: f64,
}

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub waits: Waits,
    /// For a size, its most cores.
    #[serde(skip)]
    pub rank: u64,
}

impl Waits {
    fn of<'j>(jobs: impl IntoIterator<Item = &'j Served>) -> Self {
        let (mut waits, mut slowdowns) = (Vec::new(), 0.0);
        for Served { wait, run_time, .. } in jobs {
            let run = run_time.0 as f64;
            slowdowns += ((wait.0 as f64 + run) / run.max(SHORTEST_RUN)).max(1.0);
            waits.push(wait.0);
        }
        waits.sort_unstable();
        let mean = |sum| quotient(sum, waits.len() as f64).unwrap_or(0.0);
        let percentile = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100);
            waits.get(rank.saturating_sub(1)).copied().unwrap_or(0)
        };
        Self {
            jobs: waits.len(),
            mean_wait_s: mean(waits.iter().map(|wait| *wait as f64).sum()),
            median_wait_s: percentile(50),
            p95_wait_s: percentile(95),
            max_wait_s: percentile(100),
            mean_bounded_slowdown: mean(slowdowns),
        }
    }
}

fn by_size(jobs: &[Served]) -> Vec<Group> {
    let sizes = jobs.iter().into_group_map_by(|job| job.cores.next_power_of_two());
    let groups = sizes.into_iter().map(|(most, jobs)| {
        let name = if most > 2 { format!("{}-{most}", most / 2 + 1) } else { most.to_string() };
        Group { name, waits: Waits::of(jobs), rank: most }
    });
    groups.sorted_by_key(|group| group.rank).collect()
}

fn by_name(jobs: &[Served], name: fn(&Served) -> &str) -> Vec<Group> {
    let named = jobs.iter().into_group_map_by(|job| name(job));
    let named = named.into_iter().sorted_by_key(|(name, jobs)| (Reverse(jobs.len()), *name));
    named.map(|(name, jobs)| Group { name: name.into(), waits: Waits::of(jobs), rank: 0 }).collect()
}

impl<'a> Figures<'a> {
    pub fn of(site: &'a str, history: &'a History) -> Self {
        let History { jobs, meter, span, .. } = history;
        let mean = |of: fn(&Load) -> u64| means(&meter.load, *span, 1, of)[0];
        let share = |of, all: u64| quotient(mean(of), all as f64).unwrap_or(0.0);
        let span_s = span.1.since(span.0).0;
        Self {
            site,
            nodes: meter.nodes,
            cores: meter.cores,
            gpus: meter.gpus(),
            all: Waits::of(jobs),
            core_utilization: share(|it| it.cores, meter.cores),
            gpu_utilization: share(|it| it.gpus.used, meter.gpus()),
            stranded_gpu_hours: mean(|it| it.gpus.stranded) * span_s as f64 / 3600.0,
            span_s,
            backfilled_jobs: jobs.iter().filter(|job| job.backfilled).count(),
            preemptions: history.preemptions,
            jobs_not_run: history.not_run.count(),
            not_run: &history.not_run,
            adjusted: &history.adjusted,
            cpu_jobs: Waits::of(jobs.iter().filter(|job| job.gpus == 0)),
            gpu_jobs: Waits::of(jobs.iter().filter(|job| job.gpus > 0)),
            by_size: by_size(jobs),
            by_user: by_name(jobs, |job| job.credentials.user.as_str()),
            by_group: by_name(jobs, |job| job.credentials.group.as_str()),
            by_queue: by_name(jobs, |job| job.credentials.class.as_str()),
            history,
        }
    }

    /// `8 nodes, 128 cores, 16 GPUs`.
    pub fn size_in_words(&self) -> String {
        let counts = [(self.nodes as u64, "node"), (self.cores, "core"), (self.gpus, "GPU")];
        let words = |(count, what)| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        counts.into_iter().filter(|(count, _)| *count > 0).map(words).join(", ")
    }
}

/// A line of the summary.
pub struct Headline {
    pub label: &'static str,
    /// For each site.
    pub values: Vec<String>,
    /// Of the first site against the second, if they differ.
    pub change: Option<Change>,
}

pub struct Change {
    /// `-25%`.
    pub words: String,
    /// `None` where neither way is better.
    pub is_gain: Option<bool>,
}

/// The summary of one site or two, without the lines that do not apply.
pub fn headlines(sites: &[Figures]) -> Vec<Headline> {
    type Line = (&'static str, fn(&Figures) -> f64, fn(f64) -> String, Option<bool>);
    let (more, less) = (Some(true), Some(false));
    let count: fn(f64) -> String = |it| format!("{it:.0}");
    let percent: fn(f64) -> String = |it| format!("{:.1}%", it * 100.0);
    let of_all: [Line; 10] = [
        ("Jobs run", |it| it.all.jobs as f64, count, more),
        ("Jobs not run", |it| it.jobs_not_run as f64, count, less),
        ("Mean wait", |it| it.all.mean_wait_s, span_in_words, less),
        ("Median wait", |it| it.all.median_wait_s as f64, span_in_words, less),
        ("95th percentile wait", |it| it.all.p95_wait_s as f64, span_in_words, less),
        ("Longest wait", |it| it.all.max_wait_s as f64, span_in_words, less),
        ("Mean bounded slowdown", |it| it.all.mean_bounded_slowdown, |it| format!("{it:.2}"), less),
        ("Core utilization", |it| it.core_utilization, percent, more),
        ("Jobs backfilled", |it| it.backfilled_jobs as f64, count, None),
        ("Preemptions", |it| it.preemptions as f64, count, None),
    ];
    let of_gpus: [Line; 4] = [
        ("GPU utilization", |it| it.gpu_utilization, percent, more),
        ("Stranded GPU-hours", |it| it.stranded_gpu_hours, |it| format!("{it:.1}"), less),
        ("Mean wait of GPU jobs", |it| it.gpu_jobs.mean_wait_s, span_in_words, less),
        ("Mean wait of CPU jobs", |it| it.cpu_jobs.mean_wait_s, span_in_words, less),
    ];
    let has_gpus = sites.iter().any(|site| site.gpus > 0);
    let lines = of_all.into_iter().chain(of_gpus.into_iter().filter(|_| has_gpus));
    let headline = |(label, figure, words, more_is_better): Line| {
        let figures = sites.iter().map(figure).collect_vec();
        let values = figures.iter().copied().map(words).collect_vec();
        let change = match figures[..] {
            [own, other] if !values.iter().all_equal() => Some(Change {
                words: quotient(own - other, other).map_or_else(
                    || format!("+{}", words(own)),
                    |share| format!("{:+.1}%", share * 100.0),
                ),
                is_gain: more_is_better.map(|more| more == (own > other)),
            }),
            _ => None,
        };
        Headline { label, values, change }
    };
    lines.map(headline).collect()
}

/// In its two largest units: `3h 07m`.
pub fn span_in_words(seconds: f64) -> String {
    match seconds.round() as u64 {
        it @ ..60 => format!("{it}s"),
        it @ ..3600 => format!("{}m {:02}s", it / 60, it % 60),
        it @ ..86_400 => format!("{}h {:02}m", it / 3600, it / 60 % 60),
        it => format!("{}d {:02}h", it / 86_400, it / 3600 % 24),
    }
}
