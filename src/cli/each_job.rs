//! The loop of the commands that send one request for each job that they are given.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::process::ExitCode;

use super::client::{Client, ClientError};
use super::output;
use crate::wire::{
    ARRAY_RANGE, Answer, Attribute, Body, Code, Manage, ManageAction, ObjectKind, Rejection, Verb,
};

/// What a command asks of the server.
pub trait JobRequest {
    const COMMAND: &str;

    fn body(&self, job: &str) -> Body;

    fn extension(&self) -> Option<String> {
        None
    }

    /// The seconds to wait for a server that is down.
    fn patience(&self) -> Option<u64> {
        None
    }

    fn accepts(job: &str) -> bool {
        is_job_id(job)
    }

    fn refusal(&self, job: &str, rejection: &Rejection) -> String {
        format!("{rejection} {job}")
    }

    fn exit_code(code: Code) -> ExitCode {
        output::exit_code(code)
    }
}

/// `12` or `12.head`. Whether there is such a job is for the server to say.
pub fn is_job_id(text: &str) -> bool {
    let number = text.split(['.', '[', '@']).next().unwrap_or_default();
    !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
}

/// A job that fails does not keep the others from their turn. The last failure is the exit code.
pub fn send<R: JobRequest>(request: &R, jobs: &[String]) -> ExitCode {
    let mut clients = HashMap::new();
    let mut exit_code = ExitCode::SUCCESS;
    let mut fail = |message: String, code| {
        output::complain(format_args!("{}: {message}", R::COMMAND));
        exit_code = code;
    };
    for named in jobs {
        let (job, server) = named.split_once('@').unzip();
        let job = job.unwrap_or(named);
        if !R::accepts(job) {
            fail(format!("illegally formed job identifier: {named}"), ExitCode::FAILURE);
            continue;
        }
        // A server that cannot be reached is tried once, and reported for each of its jobs.
        let connected = match clients.entry(server) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Client::connect_within(server, request.patience())),
        };
        let client = match connected {
            Ok(client) => client,
            Err(outage) => {
                fail(format!("{job}: {outage}"), ExitCode::FAILURE);
                continue;
            }
        };
        let mut job = job.to_owned();
        let result = complete(&mut job, client)
            .and_then(|()| client.call(request.body(&job), request.extension().as_deref()));
        match result {
            Ok(answer) => {
                if let Answer::Text(warning) = answer {
                    output::complain(format_args!("{}: warning: {job}: {warning}", R::COMMAND));
                }
                continue;
            }
            Err(ClientError::Rejected(rejection)) => {
                fail(request.refusal(&job, &rejection), R::exit_code(rejection.code));
            }
            Err(error) => fail(format!("{job}: {error}"), ExitCode::FAILURE),
        }
        // Torque's server hangs up after some refusals.
        clients.remove(&server);
    }
    exit_code
}

/// Torque's server knows a job only by its full id, and does not always say so.
fn complete(job: &mut String, client: &mut Client) -> Result<(), ClientError> {
    if is_job_id(job) && !job.contains('.') {
        job.push_str(client.id_suffix()?);
    }
    Ok(())
}

/// The arguments that qhold and qrls have in common.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Holds {
    /// The kinds of hold: any of u (user), o (operator) and s (system)
    #[arg(short = 'h', default_value = "u", value_parser = hold_kinds)]
    kinds: String,
    /// Only these members of an array, such as 1,5-9
    #[arg(short = 't', value_name = "INDEXES")]
    range: Option<String>,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: (),
    /// Job ids, such as 12 or 12.head
    #[arg(value_name = "JOB", required = true)]
    pub jobs: Vec<String>,
}

pub fn hold_kinds(text: &str) -> Result<String, &'static str> {
    let known = text == "n" || !text.is_empty() && text.chars().all(|kind| "uos".contains(kind));
    known.then(|| text.into()).ok_or("write any of u, o and s")
}

/// The extension for `-t`.
pub fn array_range(indexes: Option<&str>) -> Option<String> {
    indexes.map(|indexes| format!("{ARRAY_RANGE}{indexes}"))
}

impl Holds {
    pub fn extension(&self) -> Option<String> {
        array_range(self.range.as_deref())
    }

    pub fn body(&self, action: ManageAction, job: &str) -> Body {
        let attributes = vec![Attribute::new("Hold_Types", &self.kinds)];
        let (verb, kind) = (Verb::Set, ObjectKind::Job);
        Body::Manage(action, Manage { verb, kind, name: job.into(), attributes })
    }
}

#[cfg(test)]
pub mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;
    use crate::wire::{Message, Request};

    /// What the command sends for job `1.head` as user carol.
    pub fn sent<R: JobRequest + clap::Args + FromArgMatches>(options: &str) -> String {
        let command = R::augment_args(Command::new(R::COMMAND).no_binary_name(true));
        let matches = command.try_get_matches_from(options.split_whitespace().chain(["1.head"]));
        let args = R::from_arg_matches(&matches.unwrap()).unwrap();
        let request = Request::new("carol", args.body("1.head"));
        String::from_utf8(Request { extension: args.extension(), ..request }.encode()).unwrap()
    }

    #[test]
    fn a_job_id_starts_with_its_number() {
        assert!(["12", "12.head", "12.head.example.org", "3[].head"].into_iter().all(is_job_id));
        assert!(!["", "all", ".head", "12x", "1,2", "-1"].into_iter().any(is_job_id));
    }
}
