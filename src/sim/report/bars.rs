//! Mean waits as bars, each with its figure.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{FONT, INK, SITES, Svg};
use crate::sim::figures::Group;
use crate::sim::span_in_words;

/// In pixels.
const WIDTH: u32 = 470;
const LABELS: i32 = 165;
const LONGEST_BAR: f64 = 235.0;
const BAR: i32 = 15;
const GAP: i32 = 8;
/// In characters.
const LONGEST_NAME: usize = 12;

/// A row for each of `rows`, with a bar for each of the `sites` that has a group of that name.
pub fn draw(rows: &[&Group], sites: &[&[Group]]) -> Svg {
    let wait = |site: &[Group], row: &Group| {
        site.iter().find(|it| it.name == row.name).map(|it| it.waits.mean_wait_s)
    };
    let waits = sites.iter().flat_map(|site| rows.iter().filter_map(|row| wait(site, row)));
    let longest = waits.fold(1.0, f64::max);
    let pitch = BAR * sites.len() as i32 + GAP;
    let text = |side| FONT.into_font().color(&INK).pos(Pos::new(side, VPos::Center));
    let mut svg = String::new();
    {
        let height = (pitch * rows.len() as i32 + GAP).unsigned_abs();
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        for (row, top) in rows.iter().zip((GAP..).step_by(pitch as usize)) {
            let label = format!("{} ({} jobs)", shortened(&row.name), row.waits.jobs);
            area.draw_text(&label, &text(HPos::Right), (LABELS - GAP, top + (pitch - GAP) / 2))?;
            for ((site, colour), top) in sites.iter().zip(SITES).zip((top..).step_by(BAR as usize))
            {
                let Some(wait) = wait(site, row) else { continue };
                let end = LABELS + 1 + (wait / longest * LONGEST_BAR) as i32;
                area.draw(&Rectangle::new([(LABELS, top), (end, top + BAR - 1)], colour.filled()))?;
                area.draw_text(&span_in_words(wait), &text(HPos::Left), (end + 5, top + BAR / 2))?;
            }
        }
        area.present()?;
    }
    Ok(svg)
}

pub fn shortened(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.into(),
    }
}
