//! `qselect`.

use std::process::ExitCode;

use super::client::{Client, ClientError};
use super::each_job::hold_kinds;
use super::{output, qsub};
use crate::wire::{Answer, Attribute, Body, Operator};

const COMPARISONS: [(&str, Operator); 6] = [
    (".eq.", Operator::Equal),
    (".ne.", Operator::NotEqual),
    (".ge.", Operator::AtLeast),
    (".gt.", Operator::Above),
    (".le.", Operator::AtMost),
    (".lt.", Operator::Below),
];

/// List the ids of the jobs that meet all conditions
#[derive(clap::Args)]
#[command(disable_help_flag = true, after_help = "OP is .eq., .ne., .ge., .gt., .le. or .lt.")]
pub struct Args {
    /// In any of these states, such as QH
    #[arg(short, value_parser = states)]
    states: Option<String>,
    /// Of these users
    #[arg(short, value_name = "USER,...")]
    users: Option<String>,
    /// In this queue
    #[arg(short, value_name = "QUEUE[@SERVER]")]
    queue: Option<String>,
    /// With this name
    #[arg(short = 'N')]
    name: Option<String>,
    /// Of this account
    #[arg(short = 'A')]
    account: Option<String>,
    /// With these resources: walltime.gt.1:00:00
    #[arg(short = 'l', value_name = "NAME.OP.VALUE,...", value_delimiter = ',')]
    #[arg(value_parser = resource)]
    resources: Vec<Attribute>,
    /// With exactly these holds: n, or any of u, o and s
    #[arg(short, value_parser = hold_kinds)]
    holds: Option<String>,
    /// With this priority
    #[arg(short, value_name = "[OP]NUMBER", allow_hyphen_values = true)]
    priority: Vec<String>,
    /// With this start time
    #[arg(short = 'a', value_name = "[OP]TIME", value_parser = start_time)]
    start: Vec<Attribute>,
    /// With this checkpoint setting
    #[arg(short, value_name = "[OP]VALUE")]
    checkpoint: Option<String>,
    /// That may run again, or may not
    #[arg(short, value_parser = ["y", "n"])]
    rerunnable: Option<String>,
    /// In an execution queue
    #[arg(short)]
    executable: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: (),
}

fn states(text: &str) -> Result<String, &'static str> {
    let known = !text.is_empty() && text.chars().all(|state| "CEHQRSTW".contains(state));
    known.then(|| text.into()).ok_or("write any of C, E, H, Q, R, S, T and W")
}

/// `[OP]VALUE` as a criterion for the attribute `name`.
fn compared(name: &str, text: &str) -> Attribute {
    let mut found =
        COMPARISONS.iter().filter_map(|(word, it)| Some((text.strip_prefix(word)?, *it)));
    let (value, operator) = found.next().unwrap_or((text, Operator::Equal));
    Attribute::new(name, value).with(operator)
}

fn resource(text: &str) -> Result<Attribute, &'static str> {
    let advice = "write it like walltime.gt.1:00:00";
    let at = COMPARISONS.iter().filter_map(|(word, _)| text.find(word)).min().ok_or(advice)?;
    let (name, rest) = text.split_at(at);
    let criterion =
        Attribute { resource: Some(name.trim().into()), ..compared("Resource_List", rest) };
    if name.is_empty() || criterion.value.is_empty() { Err(advice) } else { Ok(criterion) }
}

fn start_time(text: &str) -> Result<Attribute, &'static str> {
    let criterion = compared("Execution_Time", text);
    let epoch = qsub::start_time::epoch(&criterion.text())?;
    Ok(Attribute { value: epoch.to_string().into(), ..criterion })
}

impl Args {
    /// The queue and the server.
    fn destination(&self) -> (&str, Option<&str>) {
        let text = self.queue.as_deref().unwrap_or_default();
        text.split_once('@').map_or((text, None), |(queue, server)| (queue, Some(server)))
    }

    fn criteria(&self) -> Vec<Attribute> {
        let equal = [
            ("User_List", self.users.as_deref()),
            ("job_state", self.states.as_deref()),
            ("destination", Some(self.destination().0).filter(|queue| !queue.is_empty())),
            ("Job_Name", self.name.as_deref()),
            ("Account_Name", self.account.as_deref()),
            ("Hold_Types", self.holds.as_deref()),
            ("Rerunable", self.rerunnable.as_deref()),
        ];
        (equal.into_iter())
            .filter_map(|(name, value)| Some(Attribute::new(name, value?).with(Operator::Equal)))
            .chain(self.priority.iter().map(|text| compared("Priority", text)))
            .chain(self.checkpoint.iter().map(|text| compared("Checkpoint", text)))
            .chain(self.start.iter().chain(&self.resources).cloned())
            .collect()
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut client = Client::connect(args.destination().1)?;
    let request = Body::SelectJobs { criteria: args.criteria() };
    match client.call(request, args.executable.then_some("exec_queue_only")) {
        Ok(Answer::Selected(jobs)) => {
            output::print(&jobs.iter().map(|job| format!("{job}\n")).collect::<String>())?;
        }
        Ok(Answer::Done) => {}
        Ok(_) => return Err(client.unexpected().into()),
        Err(ClientError::Rejected(rejection)) => {
            output::complain(format_args!("qselect: {rejection}"));
            return Ok(output::exit_code(rejection.code));
        }
        Err(error) => return Err(error.into()),
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Qselect {
        #[command(flatten)]
        args: Args,
    }

    fn criteria(line: &str) -> Option<Vec<String>> {
        let criteria = Qselect::try_parse_from(line.split(' ')).ok()?.args.criteria();
        let show = |it: &Attribute| format!("{} {:?} {}", it.full_name(), it.operator, it.value);
        Some(criteria.iter().map(show).collect())
    }

    #[test]
    fn options_become_criteria() {
        let expected = [
            "destination Equal batch",
            "Priority AtMost -3",
            "Resource_List.walltime Above 15:00",
            "Resource_List.mem NotEqual 1.5gb",
        ];
        let line = "q -q batch@head -p .le.-3 -l walltime.gt.15:00,mem.ne.1.5gb";
        assert_eq!(criteria(line).unwrap(), expected);
        for refused in ["q -l walltime", "q -l .eq.1", "q -l mem.eq.", "q -s Z", "q -a noon", "q x"]
        {
            assert_eq!(criteria(refused), None, "{refused}");
        }
    }
}
