//! `lanai attach`, which is also `maui`.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, bail};

use super::maui::Common;
use super::observing::Observing;
use crate::batch::attach::watch::ListFindings;
use crate::batch::{Declared, Setup};
use crate::daemon::{self, Options};
use crate::model::Duty;
use crate::net::{self, Endpoint, SERVER_PORT};
use crate::policy::{AttachPolicy, Mode};
use crate::site::{Home, SiteFiles};
use crate::store::Location;

/// Schedule for a running pbs_server, in the place of maui
#[derive(clap::Args)]
pub struct Args {
    /// The folder of maui.cfg [default: where Maui looks]
    #[arg(value_name = "SITE")]
    site: Option<PathBuf>,
    /// Read this file as maui.cfg
    #[arg(short = 'C', long, value_name = "FILE", conflicts_with = "site")]
    config: Option<PathBuf>,
    /// Only watch the scheduler that runs, as under SERVERMODE TEST
    #[arg(long)]
    watch: bool,
    /// The pbs_server [default: that of RMCFG, else Torque's default]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = Endpoint::server)]
    server: Option<Endpoint>,
    /// Where to listen on SERVERPORT and RMEPORT
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::UNSPECIFIED.into())]
    listen: IpAddr,
    /// Stay in the foreground even when called as maui
    #[arg(short = 'd', long)]
    foreground: bool,
    #[command(flatten)]
    observing: Observing,
}

/// Show where the watching scheduler would have decided differently
#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    common: Common,
}

pub fn report(ReportArgs { common }: ReportArgs) -> anyhow::Result<ExitCode> {
    common.show(&common.ask(ListFindings)?, ToString::to_string)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    daemon::log::start(args.observing.logging.log_format);
    let (options, declared) = args.read()?;
    daemon::run(options, declared)
}

/// As Maui does, it returns once the daemon runs in the background.
pub fn run_as_maui(args: Args) -> anyhow::Result<ExitCode> {
    if args.foreground || env::var_os("MAUIDEBUG").is_some() {
        return run(args);
    }
    let home = args.read()?.0.home;
    let log = home.path().join("stderr.log");
    let file = fs::create_dir_all(home.path())
        .and_then(|()| File::options().create(true).append(true).open(&log))
        .with_context(|| format!("cannot write {}", log.display()))?;
    let mut command = Command::new(env::current_exe()?);
    let mut words = env::args_os().skip(1).peekable();
    words.next_if(|word| word == "maui");
    command.arg0("lanai").arg("attach").args(words).process_group(0);
    let mut daemon = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(file).spawn()?;
    let pid = format!("{}\n", daemon.id());
    while !(fs::read_to_string(home.server_pid()).is_ok_and(|it| it == pid) && home.is_served()) {
        if daemon.try_wait()?.is_some() {
            let said = fs::read_to_string(&log).unwrap_or_default();
            bail!("{}", said.lines().last().unwrap_or("the daemon ended at once"));
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn read(&self) -> anyhow::Result<(Options, Declared)> {
        let files = match (&self.site, &self.config) {
            (Some(folder), _) => SiteFiles::in_folder(folder),
            (None, Some(file)) => {
                let beside = SiteFiles::in_folder(file.parent().unwrap_or(file));
                SiteFiles { maui_cfg: file.clone(), ..beside }
            }
            (None, None) => SiteFiles::find(),
        };
        let folder = std::path::absolute(&files.maui_cfg)?.with_file_name("");
        let home = Home::named().unwrap_or_else(|| Home::at(folder.clone()));
        let mut options = Options {
            store: Location::File(home.store()),
            home,
            name: net::hostname(),
            listen: SocketAddr::new(self.listen, 0),
            setup: Setup::Cluster,
            duty: Duty::Attach,
            attached_to: None,
            metrics: self.observing.metrics,
            site_folder: Some(folder),
            files: Some(files),
        };
        let declared = (options.read_site())
            .context("name a site folder, or set MAUIHOMEDIR to the folder of maui.cfg")?;
        let policy = &declared.policy;
        if self.watch || policy.operation.mode() == Mode::Test {
            options.duty = Duty::Watch;
        }
        options.attached_to = Some(self.server.clone().map_or_else(|| locate(&policy.attach), Ok)?);
        options.listen.set_port(policy.attach.command_port);
        options.home = options.home.of_scheduler(options.duty);
        options.store = Location::File(options.home.store());
        Ok((options, declared))
    }
}

/// A server in `LANAI_HOME` comes first, so that a site's files can be tried in a sandbox.
pub(super) fn locate(policy: &AttachPolicy) -> anyhow::Result<Endpoint> {
    if let Some(home) = Home::named().filter(Home::is_served) {
        return Ok(Endpoint::Unix(home.server_socket()));
    }
    Ok(match &policy.host {
        Some(host) => Endpoint::Tcp(host.clone(), policy.port.unwrap_or(SERVER_PORT)),
        None => match Home::server().context("name the pbs_server with RMCFG HOST or --server")? {
            Endpoint::Tcp(host, port) => Endpoint::Tcp(host, policy.port.unwrap_or(port)),
            local => local,
        },
    })
}
