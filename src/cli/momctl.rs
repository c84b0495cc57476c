//! `momctl`.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::client::Client;
use super::output;
use super::status::field_or;
use crate::model::{HostName, MomPorts};
use crate::net::{Connection, Endpoint};
use crate::site::Home;
use crate::wire::ObjectKind;
use crate::wire::dis::MAX_VALUE;
use crate::wire::monitor::{MomCommand, MomCommands, MomConsent, MomValue};

const PATIENCE: Duration = Duration::from_secs(30);

/// Ask and control the moms of nodes (for root)
#[derive(clap::Args)]
#[command(disable_help_flag = true, group(clap::ArgGroup::new("command").required(true).multiple(true)))]
pub struct Args {
    /// The nodes, by name or as :PROPERTY [default: this host]
    #[arg(short, value_name = "HOST,...", value_delimiter = ',')]
    hosts: Vec<String>,
    /// A file that lists them
    #[arg(short)]
    file: Option<PathBuf>,
    /// The moms' manager port
    #[arg(short, default_value_t = MomPorts::default().manager)]
    port: u16,
    /// Show the mom's state and its jobs; a stock mom tells more at the levels 1 to 3
    #[arg(short, value_name = "LEVEL", group = "command")]
    diagnose: Option<u8>,
    /// Ask for a value of its status, such as loadave
    #[arg(short, value_name = "NAME", group = "command")]
    queries: Vec<String>,
    /// Send the status to the server now
    #[arg(short = 'C', group = "command")]
    cycle: bool,
    /// Kill a job, or `all`
    #[arg(short, value_name = "JOB", group = "command")]
    clear: Option<String>,
    /// Have the mom read this file of its host, or LOCAL:FILE of this one, as its config
    #[arg(short, value_name = "FILE", group = "command")]
    reconfigure: Option<String>,
    /// Show the node's sockets and cores
    #[arg(short, group = "command")]
    layout: bool,
    /// Have the mom send that layout to the server
    #[arg(short, group = "command")]
    update_layout: bool,
    /// Stop the mom
    #[arg(short, group = "command")]
    shutdown: bool,
    /// End with a count of the nodes
    #[arg(short)]
    verbose: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: (),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (commands, hosts) = (args.commands()?, args.hosts()?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut failed = 0;
    for host in &hosts {
        let outcome = commands.iter().try_for_each(|command| {
            let asked = async { tokio::time::timeout(PATIENCE, args.ask(host, command)).await };
            let value =
                runtime.block_on(asked).with_context(|| format!("{host} does not answer"))??;
            anyhow::Ok(output::print(&report(host, command, &value))?)
        });
        if let Err(error) = outcome {
            output::complain(format_args!("{error:#}"));
            failed += 1;
        }
    }
    if args.verbose {
        let good = hosts.len() - failed;
        output::print(&format!("Node Summary:  {good} Successful  {failed} Failed\n"))?;
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Args {
    fn commands(&self) -> anyhow::Result<Vec<MomCommand>> {
        let queries = (self.diagnose.iter().map(|level| format!("diag{level}")))
            .chain(self.queries.iter().cloned())
            .chain(self.clear.iter().map(|job| format!("clearjob={job}")))
            .chain(self.cycle.then(|| "cycle".into()));
        let config = self.reconfigure.as_deref().map(|file| match file.strip_prefix("LOCAL:") {
            Some(local) => read(local.into()).map(|text| format!("CONFIG:{text}")),
            None => Ok(file.into()),
        });
        let others = [
            config.transpose()?.map(MomCommand::Configure),
            self.layout.then_some(MomCommand::Layout),
            self.update_layout.then_some(MomCommand::UpdateLayout),
            self.shutdown.then_some(MomCommand::Shutdown),
        ];
        Ok(queries.map(MomCommand::Query).chain(others.into_iter().flatten()).collect())
    }

    fn hosts(&self) -> anyhow::Result<Vec<HostName>> {
        let listed = self.file.clone().map(read).transpose()?.unwrap_or_default();
        let words =
            self.hosts.iter().chain([&listed]).flat_map(|it| it.split([',', ' ', '\t', '\n']));
        let mut hosts = Vec::new();
        for word in words.map(str::trim).filter(|word| !word.is_empty()) {
            if !word.starts_with(':') {
                hosts.push(word.into());
                continue;
            }
            let (property, server) = word.split_once('@').unzip();
            let nodes =
                Client::connect(server)?.status(ObjectKind::Node, property.unwrap_or(word), vec![]);
            for node in nodes.with_context(|| format!("no nodes found in {word}"))? {
                if field_or(&node, "state", "").contains("down") {
                    output::complain(format_args!("{:>12}:   skipping down node", node.name));
                } else {
                    hosts.push(node.name.as_str().into());
                }
            }
        }
        let names_none = self.hosts.is_empty() && self.file.is_none();
        hosts.extend(names_none.then(|| "localhost".into()));
        Ok(hosts)
    }

    /// The moms of a sandbox have no ports, and its nodes' names may be those of real hosts.
    fn endpoint(&self, host: &HostName) -> Endpoint {
        match Home::named().filter(|home| home.path().join("bin/momctl").exists()) {
            Some(sandbox) => Endpoint::Unix(sandbox.mom_socket(host)),
            None => Endpoint::Tcp(host.clone(), self.port),
        }
    }

    async fn ask(&self, host: &HostName, command: &MomCommand) -> anyhow::Result<String> {
        let opened = Connection::open(&self.endpoint(host)).await;
        let mut mom = opened.with_context(|| format!("cannot connect to MOM on node '{host}'"))?;
        let unanswered = || {
            format!("ERROR:    {host} did not answer; ask as root from there, or from the server")
        };
        let MomConsent(is_done) =
            mom.exchange(&MomCommands(vec![command.clone()])).await.with_context(unanswered)?;
        ensure!(
            is_done,
            "ERROR:    {host} refused; its log says why, and -r needs $remote_reconfig true in its config"
        );
        let value = match command {
            MomCommand::Query(_) | MomCommand::Layout => {
                mom.receive().await.with_context(unanswered)?
            }
            _ => None,
        };
        // A mom that is stopping may have gone.
        let _ = mom.send(&MomCommands(vec![MomCommand::Close])).await;
        Ok(value.map(|MomValue(value)| value).unwrap_or_default())
    }
}

fn read(path: PathBuf) -> anyhow::Result<String> {
    let mut text = String::new();
    let read = |file: fs::File| file.take(MAX_VALUE as u64 + 1).read_to_string(&mut text);
    (fs::File::open(&path).and_then(read))
        .with_context(|| format!("cannot open file '{}'", path.display()))?;
    anyhow::ensure!(
        text.len() <= MAX_VALUE,
        "{} has more than {} MiB",
        path.display(),
        MAX_VALUE >> 20
    );
    Ok(text)
}

fn report(host: &HostName, command: &MomCommand, value: &str) -> String {
    match command {
        MomCommand::Query(query) => match query.split('=').next().unwrap_or_default() {
            "clearjob" => format!("job clear request successful on {host}\n"),
            "cycle" => format!("mom {host} successfully cycled {value}\n"),
            name if name.starts_with("diag") => format!("{value}\n"),
            name => format!("{:>12}: {name:>12} = '{value}'\n", host.as_str()),
        },
        MomCommand::Configure(_) => format!("reconfig successful on {host}\n"),
        MomCommand::Shutdown => format!("shutdown request successful on {host}\n"),
        MomCommand::Layout | MomCommand::UpdateLayout | MomCommand::Close => value.into(),
    }
}
