//! `lanai import`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::output;
use crate::batch::Stored;
use crate::batch::import::{Destination, Imported, import};
use crate::model::{Cluster, Duty, Job};
use crate::site::{Home, ServerPriv, Site, SiteFiles, read_checkpoint, torque_home};
use crate::store::{Mark, Store};
use crate::sys::clock;
use crate::{daemon, net};

/// Take over the queues, nodes and jobs of a stopped pbs_server 6.1, and its scheduler's state
#[derive(clap::Args)]
pub struct Args {
    /// Torque's home, or its server_priv [default: PBS_HOME, else /var/spool/torque]
    #[arg(value_name = "TORQUE")]
    torque: Option<PathBuf>,
    /// The folder of maui.cfg [default: where `lanai serve` looks]
    #[arg(long, value_name = "SITE")]
    site: Option<PathBuf>,
    /// Only say what would be imported; the old daemons may still run
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Go on without the jobs that cannot be carried over
    #[arg(long)]
    leave_behind: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let torque = ServerPriv::at(&args.torque.clone().unwrap_or_else(torque_home));
    let (home, mut notes) = (Home::find(), Vec::new());
    let mut require_stopped = |runs: bool, daemon: &str, way_out: &str| {
        ensure!(!runs || args.dry_run, "{daemon} is running; {way_out}, and import then");
        notes.extend(runs.then(|| format!("{daemon} is running, so its state may yet change")));
        anyhow::Ok(())
    };
    require_stopped(torque.is_in_use(), "pbs_server", "stop it with `qterm -t quick`")?;
    let saved = torque.read()?;

    let files = args.site.as_deref().map_or_else(SiteFiles::find, SiteFiles::in_folder);
    let folder = std::path::absolute(&files.maui_cfg)?.with_file_name("");
    let schedulers = Home::named().into_iter().chain([Home::at(folder.clone())]);
    let attach = schedulers.map(|it| it.of_scheduler(Duty::Attach)).find(|it| it.store().exists());
    let is_attached = attach.as_ref().is_some_and(Home::is_served);
    require_stopped(is_attached, "lanai attach", "stop it with `schedctl -k`")?;
    let attached = attach.map(|home| load(&home.store())).transpose()?;

    let site = if args.site.is_some() || files.maui_cfg.exists() {
        Site::load(&files)?
    } else {
        let missing = files.maui_cfg.display();
        notes.push(format!("there is no {missing}; name the folder of maui.cfg with --site"));
        Site::default()
    };
    let checkpoint = read_checkpoint(&folder.join(&site.policy.attach.checkpoint), &mut notes);

    let store = home.store();
    let _lock = (!args.dry_run).then(|| home.claim()).transpose()?;
    let mut cluster =
        if store.exists() { load(&store)?.cluster } else { Cluster::new(net::hostname()) };
    if !(cluster.jobs.is_empty() && cluster.arrays.is_empty()) {
        bail!("{} has jobs; move it away, or set LANAI_HOME to another folder", store.display());
    }
    cluster.next_job = cluster.next_job.max(Mark::read(&home).unwrap_or_default());
    let destination = Destination {
        cluster,
        declared: site.into_declared(),
        attached: attached.as_ref(),
        checkpoint: checkpoint.as_ref(),
        groups: &daemon::attach::groups_of,
        zone: clock::local_zone(),
        now: clock::now(),
    };
    let mut imported = import(&saved, destination);
    imported.notes.splice(..0, notes);
    output::print(&report(&imported))?;

    ensure!(
        imported.left_behind.is_empty() || args.leave_behind,
        "nothing is imported; mend or delete those jobs under Torque, or give --leave-behind"
    );
    if args.dry_run {
        output::print("Nothing is written, as this is a dry run.\n")?;
    } else {
        (Store::open(&store).and_then(|mut store| store.commit(&imported.changes)))
            .with_context(|| format!("nothing is imported: cannot write {}", store.display()))?;
        output::print(&format!("Imported into {}. Start `lanai serve`.\n", store.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn load(store: &Path) -> anyhow::Result<Stored> {
    let loaded = Store::open(store).and_then(|mut store| store.load(&net::hostname()));
    loaded.with_context(|| format!("cannot use the store {}", store.display()))
}

fn report(Imported { view, notes, left_behind, .. }: &Imported) -> String {
    let cluster = &view.cluster;
    let offline = cluster.nodes.iter().filter(|node| node.offline).count();
    let jobs = |counts: fn(&Job) -> bool| -> u64 {
        cluster.counted_jobs().filter(|(job, _)| counts(job)).map(|(_, count)| count).sum()
    };
    let rows = [
        ("Server", format!("{}, whose next job is {}", cluster.server, cluster.next_job)),
        ("Queues", cluster.queues.iter().map(|queue| &queue.name).join(", ")),
        ("Nodes", format!("{}, {offline} offline", cluster.nodes.len())),
        ("Running jobs", jobs(|job| job.running().is_some()).to_string()),
        ("Queued jobs", jobs(|job| job.is_queued() && job.holds.is_empty()).to_string()),
        ("Held jobs", jobs(|job| job.is_queued() && !job.holds.is_empty()).to_string()),
        ("Arrays", cluster.arrays.len().to_string()),
        ("Reservations", cluster.reservations.administrative.len().to_string()),
    ];
    let mut text = rows.map(|(name, value)| format!("{name:<14}{value}\n")).concat();
    for (title, lines) in [("Note", notes), ("Cannot be carried over", left_behind)] {
        let lines: String =
            lines.iter().map(|line| format!("  {}\n", output::printable(line))).collect();
        if !lines.is_empty() {
            text += &format!("\n{title}:\n{lines}");
        }
    }
    text + "\n"
}
