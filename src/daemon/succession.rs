//! Taking up the store, and taking turns on one that is shared.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use super::{Options, in_runtime, log, serve};
use crate::batch::{Declared, Stored};
use crate::model::Duty;
use crate::net;
use crate::store::{self, Address, Candidate, Store, Turn};
use crate::sys::systemd;

/// How long a server that starts waits for PostgreSQL, whose address may be wrong.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

/// Stands by and leads in turn, until it is told to stop or a fault lasts.
pub fn take_turns(
    options: &Options,
    address: &Arc<Address>,
    declared: Declared,
) -> anyhow::Result<()> {
    log::follow(&declared.policy.records.log, options);
    let mut deadline = Some(Instant::now() + FIRST_CONTACT);
    loop {
        let name = format!("{} (pid {})", net::hostname(), std::process::id());
        let candidate = Candidate::new(address, &name);
        let won = in_runtime(stand_by(candidate, deadline.take()));
        let won = won.map_err(|cause| store::refusal(&options.store, &options.home, cause));
        let Some(store) = won? else { return Ok(()) };
        // It may have stood by for months.
        let (declared, lease) = (options.read_site()?, store.lease());
        // Each turn has a runtime of its own, so that nothing of it lives on.
        let ended = in_runtime(serve(options.clone(), declared, Some(store)));
        lease.resign();
        match ended {
            Err(error) if store::is_passing(&error) => {
                tracing::warn!("this server no longer leads: {}", error.root_cause());
            }
            ended => return ended,
        }
    }
}

/// `None` if it is told to stop first.
async fn stand_by(
    candidate: Candidate,
    deadline: Option<Instant>,
) -> anyhow::Result<Option<Store>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // The files are read when it takes over.
    let _hang_up = signal(SignalKind::hangup())?;
    let _watchdog = systemd::Watchdog::feed();
    tokio::select! {
        won = spawn_blocking(move || await_turn(candidate, deadline)) => won?.map(Some),
        _ = terminate.recv() => Ok(None),
        _ = interrupt.recv() => Ok(None),
    }
}

/// Once it has reached the store, it waits out any trouble.
fn await_turn(mut candidate: Candidate, mut deadline: Option<Instant>) -> anyhow::Result<Store> {
    let (mut last_leader, mut last_trouble) = (None, None);
    loop {
        match candidate.look() {
            Ok(Turn::Mine(store)) => return Ok(store),
            Ok(Turn::Of { leader, .. }) => {
                if last_leader.as_ref() != Some(&leader) {
                    let status = format!("standing by for {leader}");
                    tracing::info!("{status}");
                    systemd::ready(&status);
                }
                (deadline, last_leader, last_trouble) = (None, Some(leader), None);
            }
            Err(error)
                if deadline.is_some_and(|at| at < Instant::now() || !store::is_passing(&error)) =>
            {
                return Err(error);
            }
            Err(error) => {
                let trouble = format!("{error:#}");
                if last_trouble.as_ref() != Some(&trouble) {
                    tracing::warn!("waiting for the store: {trouble}");
                }
                (last_leader, last_trouble) = (None, Some(trouble));
            }
        }
        Candidate::pause();
    }
}

/// The state in the store that was `won`, or else in the file of the home.
pub fn take_up(options: &Options, won: Option<Store>) -> anyhow::Result<(Store, Stored)> {
    let Options { home, name, duty, store: location, .. } = options;
    if duty.is_attached() {
        // Each watch starts from what Maui knows.
        let open = if *duty == Duty::Watch { Store::open_empty } else { Store::open };
        let loaded = open(&home.store()).and_then(|mut it| it.load(name).map(|state| (it, state)));
        return loaded.map_err(|cause| {
            let way_out = "without its folder, Lanai starts from what pbs_server and Maui know";
            anyhow::anyhow!(
                "cannot use the store {location}, which is left as it is: {cause:#}; {way_out}"
            )
        });
    }
    let loaded = (won.map_or_else(|| Store::of_home(home), Ok))
        .and_then(|mut store| store.take_up(home, name).map(|stored| (store, stored)));
    loaded.map_err(|cause| store::refusal(location, home, cause))
}
