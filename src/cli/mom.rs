//! `lanai mom`, also called as `pbs_mom`.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, ensure};
use tracing::Level;

use super::observing::Logging;
use crate::model::{Bytes, HostName, MomPorts, Seconds};
use crate::mom::{self, Ending, Machine, Place, Settings};
use crate::net::{self, Endpoint, SERVER_PORT, Servers};
use crate::site::{Home, torque_home};
use crate::syntax::mom_config::{self, MomConfig};
use crate::syntax::{Diagnostic, Source};
use crate::sys::process;

const SANDBOX_POLL_TIME: Seconds = Seconds(2);
/// How a mom tells its successor of the file that `momctl -r` has named.
const NEXT_CONFIG: &str = "LANAI_MOM_CONFIG";

/// Run jobs on this node, in the place of pbs_mom
#[derive(clap::Args)]
pub struct Args {
    /// The node's name in the server's nodes file [default: $mom_host, else the host name]
    #[arg(short = 'A', short_alias = 'H', long, value_name = "NAME")]
    node: Option<String>,
    /// The server, or a leader and its standbys [default: $pbsserver in mom_priv/config, else the one that qsub would use]
    #[arg(long, value_name = "HOST[:PORT],...")]
    server: Option<Servers>,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::UNSPECIFIED.into())]
    listen: IpAddr,
    /// The node's mom_service_port
    #[arg(short = 'M', long, value_name = "PORT", default_value_t = MomPorts::default().service)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    service_port: u16,
    /// The node's mom_manager_port
    #[arg(short = 'R', long, value_name = "PORT", default_value_t = MomPorts::default().manager)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    manager_port: u16,
    /// Torque's folder, with mom_priv in it [default: PBS_HOME, else /var/spool/torque]
    #[arg(short = 'd', value_name = "FOLDER")]
    torque_home: Option<PathBuf>,
    /// Read this in place of mom_priv/config
    #[arg(short = 'c', value_name = "FILE")]
    config: Option<PathBuf>,
    /// Torque's options for what it does anyway: keep running jobs, share a host, await the server
    #[arg(short = 'p', short_aliases = ['m', 'w'], action = clap::ArgAction::Count, hide = true)]
    _usual: u8,
    /// Stay in the foreground, as it does anyway
    #[arg(short = 'D', short_alias = 'F')]
    _foreground: bool,
    #[command(flatten)]
    logging: Logging,
    #[arg(long, hide = true, requires_all = ["node", "cores", "memory"])]
    sandbox: bool,
    #[arg(long, hide = true, requires = "sandbox")]
    cores: Option<u32>,
    #[arg(long, hide = true, requires = "sandbox")]
    memory: Option<u64>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.logging.start_on_stderr(if args.sandbox { Level::WARN } else { Level::INFO });
    let home = Home::find();
    let usual = || if args.sandbox { home.path().into() } else { torque_home() };
    let folder = std::path::absolute(args.torque_home.clone().unwrap_or_else(usual))?;
    let config_file =
        folder.join("mom_priv").join(args.config.as_deref().unwrap_or("config".as_ref()));
    ensure!(args.config.is_none() || config_file.exists(), "there is no {}", config_file.display());
    let config = read_config(
        &folder,
        &env::var_os(NEXT_CONFIG).map_or(config_file.clone(), Into::into),
        &args,
    )?;
    let node = args.node.as_deref().map(HostName::from).or(config.name.clone());
    let node = node.unwrap_or_else(net::hostname);
    ensure!(mom::is_file_name(node.as_str()), "{:?} is not a host name", node.as_str());
    let socket = home.mom_socket(&node);
    let settings = match args.cores.zip(args.memory) {
        Some((cores, memory)) => Settings {
            node,
            socket,
            config: config.node,
            config_file,
            servers: Endpoint::Unix(home.server_socket()).into(),
            ports: MomPorts::default(),
            machine: Machine::Sandbox { cores, memory: Bytes(memory) },
            place: Place::Sandbox {
                home: home.path().into(),
                path: env::var_os("PATH").unwrap_or(mom::DEFAULT_PATH.into()),
                settings: config.jobs,
            },
            gres_conf: Vec::new(),
        },
        None => real_node(args, node, socket, config, &folder, config_file)?,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(mom::run(&home, settings));
    runtime.shutdown_background();
    match result? {
        Ending::Stop => Ok(ExitCode::SUCCESS),
        Ending::Restart(config) => {
            let mut words = env::args_os();
            let mut fresh = Command::new(words.next().unwrap_or_default());
            fresh.env_remove(NEXT_CONFIG).envs(config.map(|file| (NEXT_CONFIG, file)));
            process::restore_file_limit(fresh.args(words));
            Err(fresh.exec()).context("cannot start again")
        }
    }
}

fn read_config(folder: &Path, file: &Path, args: &Args) -> anyhow::Result<MomConfig> {
    let mut defaults = MomConfig::default();
    defaults.jobs.hook_folder = folder.join("mom_priv").into();
    if args.sandbox {
        defaults.jobs.poll_time = SANDBOX_POLL_TIME;
    }
    read(file, |source, problems| defaults.amended(source, problems))
}

fn real_node(
    args: Args,
    node: HostName,
    socket: PathBuf,
    config: MomConfig,
    folder: &Path,
    config_file: PathBuf,
) -> anyhow::Result<Settings> {
    let environment = read(&folder.join("pbs_environment"), mom_config::parse_environment)?;
    let configured = config.servers.into_iter();
    let configured =
        configured.map(|(host, port)| Endpoint::Tcp(host, port.unwrap_or(SERVER_PORT)));
    let servers = args.server.or(Servers::of(configured)).map_or_else(Home::servers, Ok);
    Ok(Settings {
        node,
        socket,
        config: config.node,
        config_file,
        servers: servers.context("give --server HOST, or $pbsserver in mom_priv/config")?,
        ports: MomPorts { service: args.service_port, manager: args.manager_port },
        machine: Machine::Real { listen: args.listen },
        place: Place::Node { environment, settings: config.jobs },
        gres_conf: vec![folder.join("mom_priv/gres.conf"), Home::find().path().join("gres.conf")],
    })
}

/// Reads a file that may be missing, and logs its problems.
fn read<T>(
    path: &Path,
    parse: impl FnOnce(&Arc<Source>, &mut Vec<Diagnostic>) -> T,
) -> anyhow::Result<T> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        result => result.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let source = Source::new(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes));
    let mut problems = Vec::new();
    let value = parse(&source, &mut problems);
    for problem in problems {
        tracing::warn!("{problem}");
    }
    Ok(value)
}
