//! Plots over time. They share one axis.

use std::ops::Range;

use chrono::NaiveTime;
use itertools::Itertools;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::bars::shortened;
use super::{FONT, IDLE, INK, SITES, STRANDED, Svg, USED};
use crate::model::{Seconds, Timestamp, Zone};
use crate::sim::meter::{GpuLoad, GpuNode, Load, means};
use crate::sim::{Figures, Workload};

/// Each point of a plot is the mean of one such part of the time.
const BINS: usize = 200;
/// In pixels.
const WIDTH: u32 = 960;
const HEIGHT: u32 = 220;
const LABELS: u32 = 96;
const DATES: u32 = 30;
const ROW: u32 = 30;
/// More GPU nodes share rows.
const MOST_ROWS: usize = 16;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub struct Axis<'a> {
    span: (Timestamp, Timestamp),
    zone: &'a Zone,
    /// Positions count `unit`s from this midnight, so that marks fall on round times.
    origin: Timestamp,
    unit: Seconds,
    format: &'static str,
}

impl<'a> Axis<'a> {
    pub fn of(sites: &[Figures], workload: &'a Workload) -> Self {
        let (start, zone) = (workload.start(), &workload.zone);
        let ends = sites.iter().map(|site| site.history.span.1);
        let end = ends.fold(start + Seconds(1), Timestamp::max);
        let (unit, format) = match end.since(start).0 {
            ..600 => (Seconds(1), "%H:%M:%S"),
            600..36_000 => (Seconds(60), "%H:%M"),
            36_000..180_000 => (Seconds(3600), "%b %-d %H:%M"),
            180_000..864_000 => (Seconds(6 * 3600), "%b %-d %H:%M"),
            864_000..31_536_000 => (Seconds::DAY, "%b %-d"),
            _ => (Seconds::DAY, "%Y-%m-%d"),
        };
        let origin = zone.moment(zone.local(start).date().and_time(NaiveTime::MIN));
        Self { span: (start, end), zone, origin, unit, format }
    }

    pub fn in_words(&self) -> String {
        let [start, end] = [self.span.0, self.span.1].map(|it| self.zone.local(it).format("%F %R"));
        format!("{start} to {end}")
    }

    pub fn cores(&self, sites: &[Figures]) -> Svg {
        let percent = |site: &Figures| {
            let cores = self.means_of(site, |it| it.cores).into_iter();
            cores.map(|cores| 100.0 * cores / site.cores.max(1) as f64).collect()
        };
        self.lines(&sites.iter().map(percent).collect_vec(), 100.0, "%")
    }

    pub fn waiting_jobs(&self, sites: &[Figures]) -> Svg {
        let lines =
            sites.iter().map(|site| self.means_of(site, |it| it.waiting_jobs)).collect_vec();
        self.lines(&lines, lines.iter().flatten().copied().fold(5.0, f64::max) * 1.05, "")
    }

    /// A row for each node, filled as far as its GPUs are in use or stranded.
    pub fn gpus(&self, site: &Figures) -> Svg {
        let nodes = site.history.meter.gpu_nodes.values().collect_vec();
        let rows = nodes.chunks(nodes.len().div_ceil(MOST_ROWS).max(1)).collect_vec();
        let label = FONT.into_font().color(&INK).pos(Pos::new(HPos::Right, VPos::Center));
        svg(ROW * rows.len() as u32 + DATES + 10, |area| {
            let mut chart = self.chart(area, rows.len() as f64, None)?;
            for (row, floor) in rows.iter().zip((0..rows.len()).rev().map(|it| it as f64)) {
                let used = self.share_of_gpus(row, |it| it.used);
                let with_stranded = self.share_of_gpus(row, |it| it.used + it.stranded);
                for (shares, colour) in
                    [(vec![1.0; BINS], IDLE), (with_stranded, STRANDED), (used, USED)]
                {
                    let heights = shares.into_iter().map(|share| floor + 0.9 * share).collect_vec();
                    chart.draw_series(AreaSeries::new(self.steps(&heights), floor, colour))?;
                }
                let (x, y) = chart.backend_coord(&(self.range().start, floor + 0.45));
                let more = (row.len() > 1).then(|| format!(" +{}", row.len() - 1));
                let name = shortened(row[0].name.short()) + &more.unwrap_or_default();
                area.draw_text(&name, &label, (x - 8, y))?;
            }
            Ok(())
        })
    }

    fn means_of(&self, site: &Figures, value: fn(&Load) -> u64) -> Vec<f64> {
        means(&site.history.meter.load, self.span, BINS, value)
    }

    fn share_of_gpus(&self, nodes: &[&GpuNode], value: fn(&GpuLoad) -> u64) -> Vec<f64> {
        let all = nodes.iter().map(|node| node.gpus).sum::<u64>() as f64;
        let each = nodes.iter().map(|node| means(&node.load, self.span, BINS, value)).collect_vec();
        (0..BINS).map(|bin| each.iter().map(|means| means[bin]).sum::<f64>() / all).collect()
    }

    fn lines(&self, lines: &[Vec<f64>], most: f64, unit: &str) -> Svg {
        svg(HEIGHT, |area| {
            let mut chart = self.chart(area, most, Some(unit))?;
            for (line, colour) in lines.iter().zip(SITES).rev() {
                let middles =
                    line.iter().zip(0..).map(|(y, bin)| (self.x(f64::from(bin) + 0.5), *y));
                let fill = colour.mix(if lines.len() > 1 { 0.06 } else { 0.2 });
                let series = AreaSeries::new(middles, 0.0, fill);
                chart.draw_series(series.border_style(colour.stroke_width(2)))?;
            }
            Ok(())
        })
    }

    /// Without a `unit` it has no scale on the left.
    fn chart<'c, 'b>(
        &self,
        area: &'c Area<'b>,
        most: f64,
        unit: Option<&str>,
    ) -> anyhow::Result<Chart<'c, 'b>> {
        let mut chart = (ChartBuilder::on(area).margin_top(10).margin_right(40))
            .x_label_area_size(DATES)
            .y_label_area_size(LABELS)
            .build_cartesian_2d(self.range(), 0.0..most)?;
        let date = |x: &f64| {
            let moment = self.origin + Seconds((x * self.unit.0 as f64).round() as u64);
            self.zone.local(moment).format(self.format).to_string()
        };
        (chart.configure_mesh().max_light_lines(0).bold_line_style(IDLE).axis_style(IDLE))
            .label_style(FONT.into_font().color(&INK))
            .x_labels(9)
            .x_label_formatter(&date)
            .y_labels(if unit.is_some() { 6 } else { 0 })
            .y_label_formatter(&|y| format!("{y:.0}{}", unit.unwrap_or_default()))
            .draw()?;
        Ok(chart)
    }

    fn range(&self) -> Range<f64> {
        let place = |moment: Timestamp| moment.since(self.origin).0 as f64 / self.unit.0 as f64;
        place(self.span.0)..place(self.span.1)
    }

    fn x(&self, bins: f64) -> f64 {
        let Range { start, end } = self.range();
        start + (end - start) * bins / BINS as f64
    }

    fn steps(&self, heights: &[f64]) -> Vec<(f64, f64)> {
        let corners = heights.iter().zip(0..).flat_map(|(y, bin)| [(bin, *y), (bin + 1, *y)]);
        corners.map(|(bin, y)| (self.x(f64::from(bin)), y)).collect()
    }
}

fn svg(height: u32, draw: impl FnOnce(&Area) -> anyhow::Result<()>) -> Svg {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        draw(&area)?;
        area.present()?;
    }
    Ok(svg)
}
