//! A replay as one HTML page that needs no other file.

mod bars;
mod timeline;

use itertools::Itertools;
use plotters::style::RGBColor;
use quick_xml::escape::escape;

use super::figures::Group;
use super::{Figures, Remarks, Workload, headlines};
use timeline::Axis;

const STYLE: &str = include_str!("style.css");
/// For the site, and for the one that it is compared with.
const SITES: [RGBColor; 2] = [RGBColor(0x1f, 0x6f, 0xb2), RGBColor(0xe0, 0x8a, 0x1e)];
const USED: RGBColor = RGBColor(0x7f, 0xbf, 0xad);
const STRANDED: RGBColor = RGBColor(0xb4, 0x23, 0x2f);
const IDLE: RGBColor = RGBColor(0xe8, 0xeb, 0xef);
const INK: RGBColor = RGBColor(0x44, 0x4c, 0x56);
const FONT: (&str, u32) = ("sans-serif", 16);
/// How many users, groups and queues are drawn.
const BUSIEST: usize = 12;
const MOST_REMARKS: usize = 30;

type Svg = anyhow::Result<String>;

/// `sites` are one or two, and `source` says where the workload is from.
pub fn page(sites: &[Figures], workload: &Workload, source: &str) -> anyhow::Result<String> {
    let axis = Axis::of(sites, workload);
    let title = escape(sites.iter().map(|it| it.site).join(" against ")).into_owned();
    let key = match sites {
        [_] => String::new(),
        _ => legend(sites.iter().map(|it| it.site).zip(SITES)),
    };
    let mut parts = vec![summary(sites)];
    parts.push(section(
        "Use over time",
        &key,
        &[
            figure("Cores in use", &axis.cores(sites)?),
            figure("Jobs waiting", &axis.waiting_jobs(sites)?),
        ]
        .concat(),
    ));
    parts.push(section("Mean wait", &key, &format!("<div class=pair>{}</div>", waits(sites)?)));
    let timelines = sites.iter().filter(|site| site.gpus > 0).map(|site| {
        let caption = format!("{}: {:.1} GPU-hours stranded", site.site, site.stranded_gpu_hours);
        anyhow::Ok(figure(&caption, &axis.gpus(site)?))
    });
    let timelines: String = timelines.try_collect()?;
    if !timelines.is_empty() {
        let stranded = "stranded: idle for lack of cores or memory while a GPU job waits";
        let key = legend([("in use", USED), (stranded, STRANDED), ("idle", IDLE)]);
        parts.push(section("GPU timeline", &key, &timelines));
    }
    let of_sites = sites.iter().flat_map(|it| {
        [("not run", it.not_run), ("adjusted", it.adjusted)]
            .map(|(what, all)| remarks(&format!("Jobs {what} on {}", it.site), all))
    });
    let notes = remarks("Unusable rows", &workload.unusable) + &of_sites.collect::<String>();
    parts.extend((!notes.is_empty()).then(|| section("Left out or adjusted", "", &notes)));
    Ok(format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <title>Simulation of {title}</title>\n<style>\n{STYLE}</style>\n\
         <main>\n<h1>Simulation of {title}</h1>\n<p class=source>{} jobs from {}, {}</p>\n{}</main>\n</html>\n",
        workload.jobs.len(),
        escape(source),
        axis.in_words(),
        parts.concat(),
    ))
}

fn section(heading: &str, key: &str, body: &str) -> String {
    format!("<section>\n<h2>{heading}</h2>\n{key}{body}</section>\n")
}

fn figure(caption: &str, svg: &str) -> String {
    format!("<figure>\n<figcaption>{}</figcaption>\n{svg}</figure>\n", escape(caption))
}

fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, RGBColor)>) -> String {
    let entries = entries.into_iter().map(|(label, RGBColor(r, g, b))| {
        format!("<span><i style=\"background:rgb({r},{g},{b})\"></i>{}</span>", escape(label))
    });
    format!("<p class=legend>{}</p>\n", entries.format(""))
}

fn summary(sites: &[Figures]) -> String {
    let heads = sites
        .iter()
        .map(|it| format!("<th>{}<small>{}</small></th>", escape(it.site), it.size_in_words()));
    let change = if sites.len() > 1 { "<th>Change</th>" } else { "" };
    let rows = headlines(sites).into_iter().map(|line| {
        let values = line.values.iter().map(|value| format!("<td>{value}</td>")).join("");
        let change = line.change.map(|it| {
            let class = it.is_gain.map_or("even", |gain| if gain { "gain" } else { "loss" });
            format!("<td class={class}>{}</td>", it.words)
        });
        let change = change.or_else(|| (sites.len() > 1).then(|| "<td></td>".into()));
        format!("<tr><th>{}</th>{values}{}</tr>\n", line.label, change.unwrap_or_default())
    });
    let (heads, rows) = (heads.format(""), rows.format(""));
    let table =
        format!("<table>\n<thead><tr><th></th>{heads}{change}</tr></thead>\n{rows}</table>\n");
    section("Summary", "", &table)
}

/// By size and by user; by group and by queue where there are several.
fn waits(sites: &[Figures]) -> Svg {
    type Kind = (&'static str, for<'f> fn(&'f Figures) -> &'f [Group], usize);
    let kinds: [Kind; 4] = [
        ("job size, in cores", |it| &it.by_size, 0),
        ("user", |it| &it.by_user, 0),
        ("group", |it| &it.by_group, 2),
        ("queue", |it| &it.by_queue, 2),
    ];
    let mut figures = String::new();
    for (what, groups, fewest) in kinds {
        let all = sites.iter().flat_map(groups).unique_by(|it| &it.name);
        let mut all = all.sorted_by_key(|it| it.rank).collect_vec();
        let mut caption = format!("By {what}");
        if all.len() > BUSIEST && all[0].rank == 0 {
            caption += &format!(": the {BUSIEST} of {} with the most jobs", all.len());
            all.truncate(BUSIEST);
        }
        if all.len() >= fewest {
            figures +=
                &figure(&caption, &bars::draw(&all, &sites.iter().map(groups).collect_vec())?);
        }
    }
    Ok(figures)
}

fn remarks(heading: &str, remarks: &Remarks) -> String {
    let items = remarks.iter().take(MOST_REMARKS).map(|it| escape(it.to_string()).into_owned());
    let more = remarks.iter().len().saturating_sub(MOST_REMARKS);
    let items = items.chain((more > 0).then(|| format!("and {more} other reasons")));
    match items.map(|item| format!("<li>{item}</li>\n")).join("") {
        none if none.is_empty() => none,
        items => format!("<h3>{}: {}</h3>\n<ul>\n{items}</ul>\n", escape(heading), remarks.count()),
    }
}
