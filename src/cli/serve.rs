//! `lanai serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::observing::Observing;
use super::store::StoreOption;
use crate::batch::Setup;
use crate::daemon::{self, Options};
use crate::model::{Duty, HostName};
use crate::net::{self, SERVER_PORT};
use crate::site::{Home, SiteFiles};
use crate::syntax::values::host_name;

/// Be the batch server and the scheduler, in the place of pbs_server and maui
#[derive(clap::Args)]
pub struct Args {
    /// The folder of maui.cfg, nodes and qmgr [default: LANAI_HOME, /etc/lanai, else Maui's and
    /// Torque's own]
    #[arg(value_name = "SITE")]
    site: Option<PathBuf>,
    /// Where to listen
    #[arg(long, value_name = "ADDRESS:PORT")]
    #[arg(default_value_t = SocketAddr::from((Ipv4Addr::UNSPECIFIED, SERVER_PORT)))]
    listen: SocketAddr,
    /// The name that job ids end in [default: SERVERHOST if that is this host, else the host name]
    #[arg(long, value_name = "HOST", value_parser = host_name)]
    name: Option<HostName>,
    #[command(flatten)]
    store: StoreOption,
    /// Be a plain pbs_server: take any job, start none, and wake the scheduler on RMEPORT
    #[arg(long)]
    no_scheduler: bool,
    #[command(flatten)]
    observing: Observing,
    #[arg(long, hide = true)]
    sandbox: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    daemon::log::start(args.observing.logging.log_format);
    let setup = if args.sandbox { Setup::Sandbox } else { Setup::Cluster };
    let files = match (&args.site, setup) {
        (Some(folder), _) => Some(SiteFiles::in_folder(folder)),
        (None, Setup::Sandbox) => None,
        (None, Setup::Cluster) => Some(SiteFiles::find()),
    };
    let site_folder = files.as_ref().and_then(|files| Some(files.maui_cfg.parent()?.into()));
    let home = Home::find();
    let mut options = Options {
        store: args.store.locate(&home)?,
        home,
        name: net::hostname(),
        listen: args.listen,
        setup,
        duty: if args.no_scheduler { Duty::ServeOnly } else { Duty::Serve },
        attached_to: None,
        metrics: args.observing.metrics,
        site_folder,
        files,
    };
    let declared = (options.read_site()).context(
        "name a site folder, put one in /etc/lanai, or set LANAI_HOME or MAUIHOMEDIR to it",
    )?;
    let configured =
        declared.policy.server_host.clone().filter(|host| host.is_same_host(&options.name));
    options.name = args.name.or(configured).unwrap_or(options.name);
    daemon::run(options, declared)
}
