//! qsub's options. One table serves the command line, `#PBS` lines and `--help`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use bstr::BString;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::model::JobAttribute as Kept;

#[derive(Clone, Copy)]
pub struct Flag {
    /// As it is typed: `-l`.
    pub name: &'static str,
    value_name: Option<&'static str>,
    pub effect: Effect,
    help: &'static str,
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// Sets an attribute to the option's value.
    Set(Kept, Form),
    /// The same, for an attribute that the server does not keep as text.
    Send(&'static str),
    Enable(Kept),
    Hold,
    Stream(Kept),
    StartTime,
    Resources,
    Attributes,
    Variables,
    ExportAll,
    StartFolder,
    WorkFolder,
    Destination,
    Quiet,
    Retry,
    Tasks,
    Interactive,
    /// The operands are a command for the interactive shell.
    Command,
    ForwardX,
    RootFolder,
    ChosenId,
}

/// What a value must look like.
#[derive(Clone, Copy)]
pub enum Form {
    Any,
    Word,
    OneOf(&'static [&'static str]),
    MailPoints,
    Checkpoints,
    Priority,
    Count,
}

const CHECKPOINT_OPTIONS: &str =
    "n, s, c, u, none, shutdown, periodic, enabled, interval=MINUTES, depth=COUNT, dir=FOLDER";

fn is_checkpoint_option(option: &str) -> bool {
    let name = |text: &str| text.split('=').next().unwrap_or_default().trim().to_owned();
    CHECKPOINT_OPTIONS.split(',').any(|known| name(known) == name(option))
}

impl Form {
    pub fn check(self, value: &str) -> Result<(), String> {
        let only = |letters: &str| !value.is_empty() && value.chars().all(|c| letters.contains(c));
        let is_gap = |c: char| c.is_whitespace() || c.is_control();
        match self {
            Self::Word if value.is_empty() || value.contains(is_gap) => {
                Err("write one word, without spaces".into())
            }
            Self::OneOf(choices) if !choices.contains(&value) => {
                Err(format!("write one of {}", choices.join(", ")))
            }
            Self::MailPoints if !(only("abef") || ["n", "p"].contains(&value)) => {
                Err("write n, p, or any of a, b, e and f".into())
            }
            Self::Checkpoints if !value.split(',').all(is_checkpoint_option) => {
                Err(format!("write some of {CHECKPOINT_OPTIONS}"))
            }
            Self::Priority if !matches!(value.parse(), Ok(-1024..=1023)) => {
                Err("write a number from -1024 to 1023".into())
            }
            Self::Count if value.parse::<u32>().is_err() => Err("write a whole number".into()),
            _ => Ok(()),
        }
    }
}

#[rustfmt::skip]
const FLAGS: &[Flag] = {
    use Effect::*;
    use Form::*;
    const fn valued(name: &'static str, value: &'static str, effect: Effect, help: &'static str) -> Flag {
        Flag { name, value_name: Some(value), effect, help }
    }
    const fn switch(name: &'static str, effect: Effect, help: &'static str) -> Flag {
        Flag { name, value_name: None, effect, help }
    }
    &[
        valued("-l", "NAME=VALUE,...", Resources, "Resources: nodes=2:ppn=8:gpus=1,walltime=1:00:00"),
        valued("-L", "tasks=N[:...]", Tasks, "Resources by task: tasks=4:lprocs=2:memory=1gb"),
        valued("-W", "NAME=VALUE,...", Attributes, "More attributes: x=GRES:gpu@2"),
        valued("-q", "QUEUE[@SERVER]", Destination, "The queue"),
        valued("-N", "NAME", Set(Kept::Name, Word), "The job's name"),
        valued("-A", "ACCOUNT", Send("Account_Name"), "The account to charge"),
        valued("-o", "PATH", Stream(Kept::OutputPath), "The file or folder for stdout"),
        valued("-e", "PATH", Stream(Kept::ErrorPath), "The file or folder for stderr"),
        valued("-j", "oe|eo|n", Set(Kept::JoinPath, OneOf(&["oe", "eo", "n"])), "Join stderr to stdout, or the reverse"),
        valued("-k", "o|e|oe|n", Set(Kept::KeepFiles, OneOf(&["o", "e", "oe", "eo", "n"])), "Keep streams in the home folder on the node"),
        valued("-d", "FOLDER", StartFolder, "The folder in which the job starts"),
        valued("-w", "FOLDER", WorkFolder, "The value of PBS_O_WORKDIR"),
        valued("-v", "NAME[=VALUE],...", Variables, "Variables for the job"),
        switch("-V", ExportAll, "Pass on the whole environment"),
        valued("-S", "SHELL", Set(Kept::Shell, Word), "The shell that runs the script"),
        valued("-F", "ARGUMENTS", Set(Kept::Arguments, Any), "Arguments for the script"),
        switch("-h", Hold, "Hold the job until qrls"),
        switch("-n", Enable(Kept::NodeExclusive), "Share no node with another job"),
        valued("-p", "NUMBER", Set(Kept::Priority, Priority), "The job's priority, from -1024 to 1023"),
        valued("-r", "y|n", Set(Kept::Rerunable, OneOf(&["y", "n"])), "Whether the job may be run again"),
        valued("-m", "EVENTS", Set(Kept::MailPoints, MailPoints), "When to send mail"),
        valued("-M", "ADDRESS,...", Set(Kept::MailUsers, Any), "Whom to send mail"),
        valued("-c", "OPTIONS", Set(Kept::Checkpoint, Checkpoints), "Accepted for Torque's sake; no checkpoint is taken"),
        valued("-a", "TIME", StartTime, "Do not start before [[[[CC]YY]MM]DD]hhmm[.SS]"),
        valued("-t", "INDEXES[%SLOTS]", Send("job_array_request"), "An array of jobs: 0-99%10"),
        valued("-K", "SECONDS", Set(Kept::UserKillDelay, Count), "The time between SIGTERM and SIGKILL"),
        valued("-b", "SECONDS", Retry, "How long to wait for a server that is down"),
        switch("-I", Interactive, "Get a shell in the job, on this terminal"),
        switch("-x", Command, "With -I: run the operands as a command, and end"),
        switch("-X", ForwardX, "With -I: carry the job's X windows to this display"),
        valued("-D", "FOLDER", RootFolder, "The job's root folder"),
        valued("-T", "TYPE", Set(Kept::Jobtype, Word), "Which of the node's prologues and epilogues to run"),
        switch("-z", Quiet, "Do not print the job's id"),
        // Those without a help text are left out of `--help`.
        switch("-E", Enable(Kept::NodeExclusive), ""),
        switch("-f", Enable(Kept::FaultTolerant), "Go on if a node other than the first fails"),
        valued("-u", "USER", Send("User_List"), "Run as this user, under allow_proxy_user"),
        valued("-P", "USER", Send("proxy_user"), "Submit for another user, as a manager"),
        valued("-i", "COUNT", Send("idle_slot_limit"), ""),
        valued("-J", "NUMBER", ChosenId, "With -P: the job's number"),
    ]
};

/// The options in the order in which they were written. A switch has an empty value.
pub struct Options<const OF_QALTER: bool = false>(pub Vec<(Flag, BString)>);

impl<const OF_QALTER: bool> Options<OF_QALTER> {
    fn flags() -> impl Iterator<Item = &'static Flag> {
        let alters = |flag: &Flag| flag.name.ends_with(|c| "aAcejklmMNoprSuvW".contains(c));
        FLAGS.iter().filter(move |flag| !OF_QALTER || alters(flag))
    }
}

impl<const OF_QALTER: bool> clap::Args for Options<OF_QALTER> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::flags().map(|flag| {
            let arg = (Arg::new(flag.name).short(flag.name.chars().nth(1)))
                .action(ArgAction::Append)
                .value_parser(value_parser!(OsString))
                .help(flag.help)
                .hide(flag.help.is_empty());
            let signed = matches!(flag.effect, Effect::Set(Kept::Priority | Kept::Arguments, _));
            match flag.value_name {
                Some(name) => arg.value_name(name).allow_hyphen_values(signed),
                None => arg.num_args(0).default_missing_value(""),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const OF_QALTER: bool> clap::FromArgMatches for Options<OF_QALTER> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for flag in Self::flags() {
            let places = matches.indices_of(flag.name).into_iter().flatten();
            let values = matches.get_many::<OsString>(flag.name).into_iter().flatten();
            given.extend(places.zip(values.map(|value| (*flag, value.clone().into_vec().into()))));
        }
        given.sort_by_key(|(place, _)| *place);
        Ok(Self(given.into_iter().map(|(_, option)| option).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|more| self.0.extend(more.0))
    }
}
