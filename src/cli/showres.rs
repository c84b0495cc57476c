//! `showres`.

use std::process::ExitCode;

use itertools::Itertools;

use super::maui::format::{Span, gres_line, job_state, reservation_type};
use super::maui::{Common, Page, put};
use crate::batch::maui::claim::Claim;
use crate::batch::maui::showres::{ListReservations, ReservationList};
use crate::model::{Seconds, Zone};
use crate::sys::clock;

/// In the list by node, anything longer counts as endless.
const LONGEST: Seconds = Seconds(99 * Seconds::DAY.0);

/// List the reservations of jobs and of the site
#[derive(clap::Args)]
pub struct Args {
    /// Only this reservation or job
    id: Option<String>,
    /// List them node by node
    #[arg(short = 'n')]
    by_node: bool,
    /// Only this partition's
    #[arg(short)]
    partition: Option<String>,
    /// Add the year, and the generic resources
    #[arg(short)]
    verbose: bool,
    // Maui takes these, and prints the same with them.
    #[arg(short = 's', short_aliases = ['g', 'r'], action = clap::ArgAction::Count, hide = true)]
    _formats: u8,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let list = args.common.ask(args.question())?;
    args.common.show(&list, |list| args.render(list, &clock::local_zone()))
}

impl Args {
    pub(super) fn question(&self) -> ListReservations {
        let (name, partition) = (self.id.clone(), self.partition.clone());
        ListReservations { name, partition, by_node: self.by_node }
    }

    pub(super) fn render(&self, list: &ReservationList, zone: &Zone) -> String {
        if self.by_node { self.node_by_node(list, zone) } else { self.one_by_one(list, zone) }
    }

    fn one_by_one(&self, list: &ReservationList, zone: &Zone) -> String {
        let mut page = Page::default();
        page.line("Reservations");
        page.blank();
        page.line(
            "ReservationID       Type S       Start         End    Duration    N/P    StartTime",
        );
        page.blank();
        for claim in &list.reservations {
            let Span { start, end, length } = Span::of(claim, list.now);
            put!(
                page,
                "{:<18} {:>5} {:.1} {start:>11} {end:>11} {length:>11} {:4}/{:<4} {}",
                claim.name,
                reservation_type(claim),
                claim.job_state().map_or("-", job_state),
                claim.nodes.len(),
                claim.nodes.iter().map(|share| share.resources.cores).sum::<u64>(),
                self.date(claim, zone)
            );
            if self.verbose {
                gres_line(&claim.gres()).into_iter().for_each(|line| page.line(line));
            }
        }
        page.blank();
        let count = list.reservations.len();
        put!(page, "{count} reservation{} located", if count == 1 { "" } else { "s" });
        page.blank();
        page.finish()
    }

    /// Maui names the node on each row and counts the rows; with `-v` it does both once a node.
    fn node_by_node(&self, list: &ReservationList, zone: &Zone) -> String {
        let mut page = Page::default();
        put!(page, "reservations on {}", zone.format(list.now));
        page.blank();
        put!(
            page,
            "            NodeName       Type      ReservationID   JobState Task       Start    \
             Duration {:>1$}",
            "StartTime",
            if self.verbose { 25 } else { 20 }
        );
        page.blank();
        let claims = list.reservations.iter().sorted_by_key(|claim| claim.job_state().is_some());
        let mut by_node = claims
            .flat_map(|claim| claim.nodes.iter().map(move |it| (&it.node, (claim, it.tasks))))
            .into_group_map();
        let mut count = 0;
        for node in &list.nodes {
            for (row, (claim, tasks)) in by_node.remove(node).into_iter().flatten().enumerate() {
                let is_named = row == 0 || !self.verbose;
                count += usize::from(is_named);
                let Span { start, length, .. } = Span::of(claim, list.now);
                let has_end = claim.end.is_some_and(|end| end.since(claim.start) <= LONGEST);
                put!(
                    page,
                    "{:>20}  {:>9} {:>18} {:>10} {tasks:4} {start:>11} {:>11}  {}",
                    if is_named { node.as_str() } else { "" },
                    reservation_type(claim),
                    claim.name,
                    claim.job_state().map_or("N/A", job_state),
                    if has_end { &length } else { "INFINITE" },
                    self.date(claim, zone)
                );
            }
        }
        put!(page, "{count} nodes reserved");
        page.finish()
    }

    fn date(&self, claim: &Claim, zone: &Zone) -> String {
        let year = zone.local(claim.start).format(if self.verbose { " %Y" } else { "" });
        format!("{}{year}", zone.format(claim.start))
    }
}
