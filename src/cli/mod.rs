//! The commands, one file each. Each has an `Args` for clap and a `run`.

mod attach;
mod canceljob;
mod changeparam;
mod check;
mod checkjob;
mod checknode;
mod client;
mod diagnose;
mod each_job;
mod import;
pub mod link;
mod maui;
mod mjobctl;
mod mom;
mod momctl;
mod observing;
pub mod output;
mod pbs_tmrsh;
mod pbsdsh;
mod pbsnodes;
mod qalter;
mod qchkpt;
mod qdel;
mod qhold;
mod qmgr;
mod qmove;
mod qmsg;
mod qorder;
mod qrerun;
mod qrls;
mod qrun;
mod qselect;
mod qsig;
mod qstat;
mod qsub;
mod reference;
mod releasehold;
mod releaseres;
mod resetstats;
mod runjob;
mod sandbox;
mod schedctl;
mod serve;
mod sethold;
mod setqos;
mod setres;
mod setspri;
mod shepherd;
mod showbf;
mod showconfig;
mod showgres;
mod showgrid;
mod showhold;
mod showq;
mod showres;
mod showstart;
mod showstate;
mod showstats;
mod simulate;
mod status;
mod store;
mod switches;
mod task;
mod tracejob;
mod trqauthd;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitCode};
use std::{env, io};

use clap::{Args, CommandFactory, FromArgMatches, Parser};
use strum::VariantNames;

use crate::sys::log;

const WHERE_TO_START: &str = "\
To try it, run `lanai sandbox`: a private cluster on this machine, which needs no root.
The commands from qsub on are Torque's and Maui's; `lanai link DIR` gives them their own names.";

/// A batch server and scheduler in the place of Torque and Maui
#[derive(Parser, strum::IntoStaticStr)]
#[command(name = "lanai", version, propagate_version = false, after_help = WHERE_TO_START)]
// Setting up the options of every command would take longer than all that qsub does.
#[command(defer = true)]
#[strum(serialize_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a process has one")]
enum Command {
    Sandbox(sandbox::Args),
    Serve(serve::Args),
    Attach(attach::Args),
    Report(attach::ReportArgs),
    Check(check::Args),
    Simulate(simulate::Args),
    Import(import::Args),
    Backup(store::Backup),
    Restore(store::Restore),
    #[strum(serialize = "move-store")]
    MoveStore(store::MoveStore),
    Link(link::Args),
    Mom(mom::Args),
    Manpages(reference::ManArgs),
    Completions(reference::CompletionArgs),
    #[command(hide = true)]
    Shepherd(shepherd::Args),
    #[command(hide = true)]
    Task(task::Args),
    #[command(flatten)]
    Stock(StockCommand),
}

/// The commands that also answer to a link of their own name.
#[derive(clap::Subcommand, strum::IntoStaticStr, VariantNames)]
#[command(defer = true)]
#[strum(serialize_all = "snake_case")]
enum StockCommand {
    Qsub(qsub::Args),
    Qstat(qstat::Args),
    Qdel(qdel::Args),
    Qhold(qhold::Args),
    Qrls(qrls::Args),
    Qsig(qsig::Args),
    Qalter(qalter::Args),
    Qmove(qmove::Args),
    Qorder(qorder::Args),
    Qselect(qselect::Args),
    Qmsg(qmsg::Args),
    Qchkpt(qchkpt::Args),
    Qrun(qrun::Args),
    Qrerun(qrerun::Args),
    /// Let the jobs of queues start (for operators)
    Qstart(switches::Queues),
    /// Keep the jobs of queues from starting (for operators)
    Qstop(switches::Queues),
    /// Let queues take jobs (for operators)
    Qenable(switches::Queues),
    /// Keep queues from taking jobs (for operators)
    Qdisable(switches::Queues),
    Qterm(switches::Qterm),
    Tracejob(tracejob::Args),
    Momctl(momctl::Args),
    Trqauthd(trqauthd::Args),
    #[command(hide = true)]
    Qnodes(pbsnodes::Args),
    Qmgr(qmgr::Args),
    Pbsnodes(pbsnodes::Args),
    Pbsdsh(pbsdsh::Args),
    #[command(name = "pbs_tmrsh")]
    PbsTmrsh(pbs_tmrsh::Args),
    Showq(showq::Args),
    Checkjob(checkjob::Args),
    Checknode(checknode::Args),
    Showres(showres::Args),
    Showstart(showstart::Args),
    Showbf(showbf::Args),
    Showstate(showstate::Args),
    Showstats(showstats::Args),
    Showgrid(showgrid::Args),
    Showgres(showgres::Args),
    Showconfig(showconfig::Args),
    Showhold(showhold::Args),
    Canceljob(canceljob::Args),
    Sethold(sethold::Args),
    Releasehold(releasehold::Args),
    Setqos(setqos::Args),
    Setspri(setspri::Args),
    Setres(setres::Args),
    Releaseres(releaseres::Args),
    Runjob(runjob::Args),
    Mjobctl(mjobctl::Args),
    Changeparam(changeparam::Args),
    Schedctl(schedctl::Args),
    Resetstats(resetstats::Args),
    Diagnose(diagnose::Args),
    #[command(hide = true)]
    Mdiag(diagnose::Args),
    #[command(hide = true)]
    Maui(attach::Args),
    #[command(name = "pbs_mom", hide = true)]
    PbsMom(mom::Args),
}

/// Runs the command that `args` name, the program's own name first, as in `main`.
///
/// Called by the name of one of Torque's or Maui's commands, it acts as that command.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    crate::sys::heap::share_between_threads();
    let mut args: Vec<OsString> = args.into_iter().collect();
    let called_by = args.first().and_then(|path| Path::new(path).file_name()?.to_str());
    let link = StockCommand::VARIANTS.iter().find(|name| Some(**name) == called_by);
    if let Some(name) = link {
        args.splice(..1, ["lanai".into(), name.into()]);
    }
    let command = match Command::try_parse_from(&args).or_else(|_| Command::parse_in_full(&args)) {
        Ok(command) => command,
        Err(error) if error.use_stderr() && args.get(1).is_some_and(fails_with_one) => {
            output::complain(error.to_string().trim_end());
            return ExitCode::FAILURE;
        }
        Err(error) => {
            let all = Command::in_full();
            let command = args.get(1).and_then(|name| all.find_subcommand(name));
            return maui::misuse(&error, command, link.is_some());
        }
    };
    let name = match &command {
        Command::Stock(stock) => <&str>::from(stock).to_owned(),
        own => format!("lanai {}", <&str>::from(own)),
    };
    conclude(&name, command.run())
}

/// The whole of `lanai-qsub`. It leaves help and mistakes to the `lanai` beside it.
pub fn run_qsub(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().collect();
    let matches = qsub::Args::augment_args(clap::Command::new("qsub")).try_get_matches_from(&args);
    match matches.and_then(|matches| qsub::Args::from_arg_matches(&matches)) {
        Ok(args) => conclude("qsub", qsub::run(args)),
        Err(error) => {
            if let Ok(own) = env::current_exe() {
                let mut whole = process::Command::new(own.with_file_name("lanai"));
                let _ = whole.arg0("qsub").args(args.iter().skip(1)).exec();
            }
            error.exit()
        }
    }
}

fn conclude(name: &str, result: anyhow::Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        let reader_left = error.downcast_ref::<io::Error>().map(io::Error::kind);
        if let Some(refusal) = error.downcast_ref::<maui::Refusal>() {
            output::complain(refusal.report(name));
        } else if error.is::<maui::NoServer>() {
            output::complain(error);
        } else if log::format() == log::Format::Json {
            tracing::error!("{error:#}");
        } else if reader_left != Some(io::ErrorKind::BrokenPipe) {
            output::complain(format_args!("{name}: {error:#}"));
        }
        ExitCode::FAILURE
    })
}

/// Whether a wrong option makes Torque's command of this name exit with 1, not with 2.
fn fails_with_one(command: &OsString) -> bool {
    let names = "qchkpt qrun qterm qstart qstop qenable qdisable pbsnodes qnodes tracejob momctl";
    names.split(' ').any(|name| command == name)
}

impl Command {
    /// With the options and the description of every command.
    fn in_full() -> clap::Command {
        let mut all = Self::command();
        all.build();
        all
    }

    /// For help and errors, which may tell of other commands than the one that was named.
    fn parse_in_full(args: &[OsString]) -> clap::error::Result<Self> {
        let mut all = Self::in_full();
        Self::from_arg_matches(&all.try_get_matches_from_mut(args)?)
            .map_err(|it| it.format(&mut all))
    }

    fn run(self) -> anyhow::Result<ExitCode> {
        use StockCommand as Stock;
        match self {
            Self::Sandbox(args) => sandbox::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Attach(args) => attach::run(args),
            Self::Stock(Stock::Maui(args)) => attach::run_as_maui(args),
            Self::Report(args) => attach::report(args),
            Self::Check(args) => check::run(args),
            Self::Simulate(args) => simulate::run(args),
            Self::Import(args) => import::run(args),
            Self::Backup(args) => args.run(),
            Self::Restore(args) => args.run(),
            Self::MoveStore(args) => args.run(),
            Self::Link(args) => link::run(args),
            Self::Mom(args) | Self::Stock(Stock::PbsMom(args)) => mom::run(args),
            Self::Manpages(args) => reference::manpages(args),
            Self::Completions(args) => reference::completions(args),
            Self::Shepherd(args) => shepherd::run(args),
            Self::Task(args) => task::run(args),
            Self::Stock(Stock::Qsub(args)) => qsub::run(args),
            Self::Stock(Stock::Qstat(args)) => qstat::run(args),
            Self::Stock(Stock::Qdel(args)) => qdel::run(args),
            Self::Stock(Stock::Qhold(args)) => qhold::run(args),
            Self::Stock(Stock::Qrls(args)) => qrls::run(args),
            Self::Stock(Stock::Qsig(args)) => qsig::run(args),
            Self::Stock(Stock::Qalter(args)) => qalter::run(args),
            Self::Stock(Stock::Qmove(args)) => qmove::run(args),
            Self::Stock(Stock::Qorder(args)) => qorder::run(args),
            Self::Stock(Stock::Qselect(args)) => qselect::run(args),
            Self::Stock(Stock::Qchkpt(args)) => qchkpt::run(args),
            Self::Stock(Stock::Qmsg(args)) => qmsg::run(args),
            Self::Stock(Stock::Qrun(args)) => qrun::run(args),
            Self::Stock(Stock::Qrerun(args)) => qrerun::run(args),
            Self::Stock(Stock::Tracejob(args)) => tracejob::run(args),
            Self::Stock(Stock::Momctl(args)) => momctl::run(args),
            Self::Stock(Stock::Trqauthd(args)) => trqauthd::run(args),
            Self::Stock(Stock::Qstart(queues)) => Ok(queues.set("qstart", "started", true)),
            Self::Stock(Stock::Qstop(queues)) => Ok(queues.set("qstop", "started", false)),
            Self::Stock(Stock::Qenable(queues)) => Ok(queues.set("qenable", "enabled", true)),
            Self::Stock(Stock::Qdisable(queues)) => Ok(queues.set("qdisable", "enabled", false)),
            Self::Stock(Stock::Qterm(args)) => Ok(args.run()),
            Self::Stock(Stock::Qmgr(args)) => qmgr::run(args),
            Self::Stock(Stock::Pbsnodes(args) | Stock::Qnodes(args)) => pbsnodes::run(args),
            Self::Stock(Stock::Pbsdsh(args)) => pbsdsh::run(args),
            Self::Stock(Stock::PbsTmrsh(args)) => pbs_tmrsh::run(args),
            Self::Stock(Stock::Showq(args)) => showq::run(args),
            Self::Stock(Stock::Checkjob(args)) => checkjob::run(args),
            Self::Stock(Stock::Checknode(args)) => checknode::run(args),
            Self::Stock(Stock::Showres(args)) => showres::run(args),
            Self::Stock(Stock::Showstart(args)) => showstart::run(args),
            Self::Stock(Stock::Showbf(args)) => showbf::run(args),
            Self::Stock(Stock::Showstate(args)) => showstate::run(args),
            Self::Stock(Stock::Showstats(args)) => showstats::run(args),
            Self::Stock(Stock::Showgrid(args)) => showgrid::run(args),
            Self::Stock(Stock::Showgres(args)) => showgres::run(args),
            Self::Stock(Stock::Showconfig(args)) => showconfig::run(args),
            Self::Stock(Stock::Showhold(args)) => showhold::run(args),
            Self::Stock(Stock::Canceljob(args)) => canceljob::run(args),
            Self::Stock(Stock::Sethold(args)) => sethold::run(args),
            Self::Stock(Stock::Releasehold(args)) => releasehold::run(args),
            Self::Stock(Stock::Setqos(args)) => setqos::run(args),
            Self::Stock(Stock::Setspri(args)) => setspri::run(args),
            Self::Stock(Stock::Setres(args)) => setres::run(args),
            Self::Stock(Stock::Releaseres(args)) => releaseres::run(args),
            Self::Stock(Stock::Runjob(args)) => runjob::run(args),
            Self::Stock(Stock::Mjobctl(args)) => mjobctl::run(args),
            Self::Stock(Stock::Changeparam(args)) => changeparam::run(args),
            Self::Stock(Stock::Schedctl(args)) => schedctl::run(args),
            Self::Stock(Stock::Resetstats(args)) => resetstats::run(args),
            Self::Stock(Stock::Diagnose(args) | Stock::Mdiag(args)) => diagnose::run(args),
        }
    }
}
