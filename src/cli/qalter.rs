//! `qalter`, which shares most of its options with qsub.

use std::process::ExitCode;

use super::each_job::{self, JobRequest, hold_kinds};
use super::output;
use super::qsub::{Draft, Level, Options, Origin, USAGE};
use crate::model::JobAttribute;
use crate::wire::{Attribute, Body, Manage, ManageAction, ObjectKind, Verb};

/// Change the attributes of jobs
#[derive(clap::Args)]
#[command(disable_help_flag = true, args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    options: Options<true>,
    /// The job's holds from now on: n, or any of u, o and s
    #[arg(short = 'h', value_parser = hold_kinds)]
    holds: Option<String>,
    /// Whether the job shares no node with another
    #[arg(short = 'n', value_parser = ["y", "n"])]
    exclusive: Option<String>,
    /// The members of an array to change, its new slot limit, or both: 1-5, %10
    #[arg(short = 't', value_name = "RANGE")]
    members: Option<String>,
    /// Keep a waiting job to these hosts, written as in exec_host (for operators)
    #[arg(short = 'x', value_name = "HOSTS")]
    hosts: Option<String>,
    /// Do not wait for Torque's server to make the change
    #[arg(short)]
    quick: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: (),
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    jobs: Vec<String>,
}

struct Changes {
    action: ManageAction,
    attributes: Vec<Attribute>,
    members: Option<String>,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let jobs = std::mem::take(&mut args.jobs);
    Ok(match args.changes(&Origin::here()?) {
        Ok(changes) => each_job::send(&changes, &jobs),
        Err(reason) => {
            output::complain(format_args!("qalter: {reason}"));
            ExitCode::from(USAGE)
        }
    })
}

impl Args {
    fn changes(self, origin: &Origin) -> Result<Changes, String> {
        let mut draft = Draft::blank(origin);
        draft.apply(&Options(self.options.0), Level::CommandLine)?;
        let mut attributes = draft.into_changes();
        let own = [
            ("Hold_Types", self.holds),
            (JobAttribute::NodeExclusive.into(), self.exclusive),
            ("exec_host", self.hosts),
        ];
        attributes
            .extend(own.iter().filter_map(|(name, it)| Some(Attribute::new(name, it.as_ref()?))));
        let action =
            if self.quick { ManageAction::AsyncModifyJob } else { ManageAction::ModifyJob };
        Ok(Changes { action, attributes, members: self.members })
    }
}

impl JobRequest for Changes {
    const COMMAND: &str = "qalter";

    fn body(&self, job: &str) -> Body {
        let (verb, kind, attributes) = (Verb::Set, ObjectKind::Job, self.attributes.clone());
        Body::Manage(self.action, Manage { verb, kind, name: job.into(), attributes })
    }

    fn extension(&self) -> Option<String> {
        each_job::array_range(self.members.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::wire::{Message, Request};

    #[derive(Parser)]
    struct Qalter {
        #[command(flatten)]
        args: Args,
    }

    fn changes(line: &str) -> Result<Changes, String> {
        let origin = Origin::new("head".into(), "/work".into(), Vec::new());
        Qalter::try_parse_from(line.split(' ')).map_err(|it| it.to_string())?.args.changes(&origin)
    }

    #[test]
    fn the_request_is_torques() {
        let body = changes("qalter -N renamed -l walltime=00:20:00 1").unwrap().body("1.head");
        let recorded = "+2+22+11+5carol+2+2+61.head+22+17+8Job_Name+0+7renamed+0\
            2+322+13Resource_List+1+8walltime+800:20:00+0+0";
        assert_eq!(Request::new("carol", body).encode(), recorded.as_bytes());
    }

    #[test]
    fn only_what_is_typed_is_sent() {
        let sent = changes("qalter -v X=1 -o log -h n -W x=GRES:gpu@1 1").unwrap().attributes;
        let sent: Vec<_> = sent.iter().map(|it| format!("{}={}", it.name, it.value)).collect();
        let expected =
            ["Output_Path=head:/work/log", "Variable_List=X=1", "x=GRES:gpu@1", "Hold_Types=n"];
        assert_eq!(sent, expected);
        for refused in ["qalter -p 9999 1", "qalter -V 1", "qalter -L tasks=1 1", "qalter -N a"] {
            assert!(changes(refused).is_err(), "{refused}");
        }
    }
}
