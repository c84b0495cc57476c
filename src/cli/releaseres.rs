//! `releaseres`.

use std::process::ExitCode;

use super::maui::{Common, Page, Refusal, put};
use super::output;
use crate::batch::maui::releaseres::{ReleaseReservation, Released};
use crate::model::ReservationName;
use crate::sys::clock;

/// End reservations
#[derive(clap::Args)]
pub struct Args {
    /// As showres lists them
    #[arg(required = true, value_name = "RESERVATION")]
    names: Vec<ReservationName>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut released = Vec::new();
    for name in &args.names {
        match args.common.instruct(ReleaseReservation { name: name.clone() }) {
            Ok(answer) => released.push(answer),
            Err(error) => output::complain(error.downcast::<Refusal>()?.report("releaseres")),
        }
    }
    args.common.show(&released, |all| all.iter().map(render).collect())?;
    Ok(if released.len() == args.names.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn render(released: &Released) -> String {
    let mut page = Page::default();
    put!(page, "released User reservation '{}'", released.name);
    if let Some(until) = released.until {
        let until = clock::local_zone().format(until);
        put!(page, "it is a standing reservation, and is left out only until {until}");
    }
    format!("\n\n{}\n\n", page.finish())
}
