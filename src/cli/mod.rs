//! The commands, one file each. Each has an `Args` for clap and a `run`.

mod check;
mod checkjob;
mod checknode;
mod client;
mod each_job;
pub mod link;
mod maui;
mod mom;
pub mod output;
mod pbsnodes;
mod qdel;
mod qhold;
mod qmgr;
mod qrls;
mod qsig;
mod qstat;
mod qsub;
mod sandbox;
mod serve;
mod shepherd;
mod showq;
mod showres;
mod status;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use strum::VariantNames;

/// A batch server and scheduler in the place of Torque and Maui
#[derive(Parser, strum::IntoStaticStr)]
#[command(name = "lanai", version, propagate_version = false)]
#[strum(serialize_all = "snake_case")]
enum Command {
    Sandbox(sandbox::Args),
    Serve(serve::Args),
    Check(check::Args),
    Link(link::Args),
    Mom(mom::Args),
    #[command(hide = true)]
    Shepherd(shepherd::Args),
    #[command(flatten)]
    Stock(StockCommand),
}

/// The commands that also answer to a link of their own name.
#[derive(clap::Subcommand, strum::IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum StockCommand {
    Qsub(qsub::Args),
    Qstat(qstat::Args),
    Qdel(qdel::Args),
    Qhold(qhold::Args),
    Qrls(qrls::Args),
    Qsig(qsig::Args),
    Qmgr(qmgr::Args),
    Pbsnodes(pbsnodes::Args),
    Showq(showq::Args),
    Checkjob(checkjob::Args),
    Checknode(checknode::Args),
    Showres(showres::Args),
    #[command(name = "pbs_mom", hide = true)]
    PbsMom(mom::Args),
}

/// Runs the command that `args` name, the program's own name first, as in `main`.
///
/// Called by the name of one of Torque's or Maui's commands, it acts as that command.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let mut args: Vec<OsString> = args.into_iter().collect();
    let called_by = args.first().and_then(|path| Path::new(path).file_name()?.to_str());
    if let Some(name) = StockCommand::VARIANTS.iter().find(|name| Some(**name) == called_by) {
        args.splice(..1, ["lanai".into(), name.into()]);
    }
    let command = Command::parse_from(args);
    let name = match &command {
        Command::Stock(stock) => <&str>::from(stock).to_owned(),
        own => format!("lanai {}", <&str>::from(own)),
    };
    command.run().unwrap_or_else(|error| {
        let reader_left = error.downcast_ref::<io::Error>().map(io::Error::kind);
        if reader_left != Some(io::ErrorKind::BrokenPipe) {
            output::complain(format_args!("{name}: {error:#}"));
        }
        ExitCode::FAILURE
    })
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        use StockCommand as Stock;
        match self {
            Self::Sandbox(args) => sandbox::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Check(args) => check::run(args),
            Self::Link(args) => link::run(args),
            Self::Mom(args) | Self::Stock(Stock::PbsMom(args)) => mom::run(args),
            Self::Shepherd(args) => shepherd::run(args),
            Self::Stock(Stock::Qsub(args)) => qsub::run(args),
            Self::Stock(Stock::Qstat(args)) => qstat::run(args),
            Self::Stock(Stock::Qdel(args)) => qdel::run(args),
            Self::Stock(Stock::Qhold(args)) => qhold::run(args),
            Self::Stock(Stock::Qrls(args)) => qrls::run(args),
            Self::Stock(Stock::Qsig(args)) => qsig::run(args),
            Self::Stock(Stock::Qmgr(args)) => qmgr::run(args),
            Self::Stock(Stock::Pbsnodes(args)) => pbsnodes::run(args),
            Self::Stock(Stock::Showq(args)) => showq::run(args),
            Self::Stock(Stock::Checkjob(args)) => checkjob::run(args),
            Self::Stock(Stock::Checknode(args)) => checknode::run(args),
            Self::Stock(Stock::Showres(args)) => showres::run(args),
        }
    }
}
