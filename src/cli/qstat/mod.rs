//! `qstat`: the status of jobs, queues and servers.

mod full;
mod jobs;
mod pro;
mod queues;

use std::process::ExitCode;

use clap::ArgGroup;

use super::client::ClientError;
use super::output;
use super::status::{self, Servers, field_or, xml};
use crate::model::HostName;
use crate::syntax::quantity;
use crate::sys::clock;
use crate::wire::{Answer, Attribute, Body, Code, Object, ObjectKind, Operator};

const JOB_OPTIONS: [&str; 7] = ["all", "idle", "running", "user", "nodes", "comments", "xml"];

/// Show the status of jobs, queues or servers
#[derive(clap::Args)]
#[command(args_override_self = true)]
#[command(group(ArgGroup::new("subject").conflicts_with_all(JOB_OPTIONS)))]
#[command(group(ArgGroup::new("states")), group(ArgGroup::new("wrapped").multiple(true)))]
pub struct Args {
    /// List jobs in the wide table
    #[arg(short, group = "states")]
    all: bool,
    /// Only jobs that are not running, in the wide table
    #[arg(short, group = "states")]
    idle: bool,
    /// Only running and suspended jobs, in the wide table
    #[arg(short, group = "states")]
    running: bool,
    /// Only the jobs of these users, in the wide table
    #[arg(short, value_name = "USER,...")]
    user: Option<String>,
    /// Add each job's nodes to the wide table
    #[arg(short, group = "wrapped")]
    nodes: bool,
    /// Add each job's comment to the wide table
    #[arg(short = 's')]
    comments: bool,
    /// Show every attribute
    #[arg(short, group = "wrapped")]
    full: bool,
    /// Do not wrap the lines of -n or -f
    #[arg(short = '1', requires = "wrapped")]
    one_line: bool,
    /// List the members of arrays
    #[arg(short = 't')]
    members: bool,
    /// Show every attribute of jobs, as XML
    #[arg(short, long, conflicts_with = "json")]
    xml: bool,
    /// Show every attribute, as JSON
    #[arg(long)]
    json: bool,
    /// Show every attribute in PBS Pro's JSON; -x then calls an ended job's state F
    #[arg(short = 'F', value_parser = ["json"], ignore_case = true, conflicts_with = "json")]
    format: Option<String>,
    /// Leave out completed jobs
    #[arg(short = 'c')]
    no_completed: bool,
    /// Only jobs in execution queues
    #[arg(short)]
    executable: bool,
    /// Show memory in gigabytes, in the wide table
    #[arg(short = 'G')]
    gigabytes: bool,
    /// Show memory in megawords, in the wide table
    #[arg(short = 'M', conflicts_with = "gigabytes")]
    megawords: bool,
    /// The table of disk reservations, which only Crays had
    #[arg(short = 'R', hide = true)]
    disks: bool,
    /// Torque's aliases of the server's name and its shorter replies, which change no table
    #[arg(short = 'l', short_alias = 'C', hide = true)]
    _cosmetic: bool,
    /// Show queues with their limits
    #[arg(short = 'q', group = "subject", conflicts_with = "full")]
    queue_limits: bool,
    /// Show queues with their job counts
    #[arg(short = 'Q', group = "subject")]
    queues: bool,
    /// Show servers
    #[arg(short = 'B', group = "subject")]
    servers: bool,
    /// More options, by their letters, as in -W 'an' or -W 'u alice'
    #[arg(short = 'W', value_name = "LETTERS", value_parser = as_options)]
    more: Option<MoreOptions>,
    /// The extension of the request to the server, in place of summarize_arrays
    #[arg(short = 'E', value_name = "TEXT")]
    extension: Option<String>,
    /// Print the version
    #[arg(long, alias = "about")]
    version: bool,
    /// Jobs or queues, each with an optional @SERVER; with -B, servers
    #[arg(value_name = "JOB|QUEUE")]
    operands: Vec<String>,
}

/// The letters of `-W`, and the users after its `u`.
#[derive(Clone)]
struct MoreOptions(String, Option<String>);

fn as_options(text: &str) -> Result<MoreOptions, &'static str> {
    let (letters, users) = text.split_once('u').unzip();
    let letters = letters.unwrap_or(text);
    let are_known = letters.chars().all(|letter| "airnsqRGM ".contains(letter));
    let options = MoreOptions(letters.into(), users.map(|users| users.trim().into()));
    are_known
        .then_some(options)
        .ok_or("write any of a, i, r, n, s, q, R, G and M, then u and users")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Jobs,
    WideJobs,
    Disks,
    QueueLimits,
    QueueCounts,
    ServerCounts,
    Full,
    Xml,
    Json,
}

/// A job, a queue or nothing, at a server.
#[derive(Clone, Copy)]
struct Operand<'a> {
    name: &'a str,
    server: Option<&'a str>,
}

impl<'a> Operand<'a> {
    fn new(text: &'a str, kind: ObjectKind) -> Self {
        let (name, server) = match text.trim().split_once('@') {
            Some(parts) => parts,
            None if kind == ObjectKind::Server => ("", text.trim()),
            None => (text.trim(), ""),
        };
        Self { name, server: Some(server).filter(|server| !server.is_empty()) }
    }

    fn is_job(self) -> bool {
        self.name.starts_with(|c: char| c.is_ascii_digit())
    }
}

impl Args {
    fn with_more_options(mut self) -> Self {
        let Some(MoreOptions(letters, users)) = self.more.take() else { return self };
        for (letter, option) in [
            ('a', &mut self.all),
            ('i', &mut self.idle),
            ('r', &mut self.running),
            ('n', &mut self.nodes),
            ('s', &mut self.comments),
            ('q', &mut self.queue_limits),
            ('R', &mut self.disks),
            ('G', &mut self.gigabytes),
            ('M', &mut self.megawords),
        ] {
            *option |= letters.contains(letter);
        }
        Self { user: users.or(self.user), ..self }
    }

    fn kind(&self) -> ObjectKind {
        match (self.servers, self.queues || self.queue_limits) {
            (true, _) => ObjectKind::Server,
            (_, true) => ObjectKind::Queue,
            _ => ObjectKind::Job,
        }
    }

    fn layout(&self) -> Layout {
        let in_unit = self.unit().is_some() && self.kind() == ObjectKind::Job;
        let wide = self.all || self.idle || self.running || self.nodes || self.comments || in_unit;
        let choices = [
            (self.json || self.format.is_some(), Layout::Json),
            (self.xml, Layout::Xml),
            (self.disks, Layout::Disks),
            (wide, Layout::WideJobs),
            (self.full, Layout::Full),
            (self.user.is_some(), Layout::WideJobs),
            (self.queue_limits, Layout::QueueLimits),
            (self.queues, Layout::QueueCounts),
            (self.servers, Layout::ServerCounts),
        ];
        choices.into_iter().find(|(chosen, _)| *chosen).map_or(Layout::Jobs, |(_, layout)| layout)
    }

    /// The bytes and the name of the unit that memory is shown in.
    fn unit(&self) -> Option<(u64, &'static str)> {
        self.gigabytes.then_some((1 << 30, "gb")).or(self.megawords.then_some((8 << 20, "mw")))
    }

    /// A table asks for its own columns alone, which keeps a long listing fast.
    fn wanted(&self) -> Vec<Attribute> {
        let mut names = vec!["Job_Name", "Job_Owner", "resources_used", "job_state", "queue"];
        match self.layout() {
            Layout::Jobs => {}
            Layout::WideJobs | Layout::Disks => {
                names.extend(["session_id", "Resource_List"]);
                names.extend(self.nodes.then_some("exec_host"));
                names.extend(self.comments.then_some("comment"));
            }
            _ => names.clear(),
        }
        names.into_iter().map(|name| Attribute::new(name, "")).collect()
    }

    fn request(&self, operand: Operand<'_>) -> Body {
        let (kind, wanted) = (self.kind(), self.wanted());
        let criteria = [
            ("job_state", self.idle.then_some("EHQTW").or(self.running.then_some("RS"))),
            ("User_List", self.user.as_deref()),
            ("destination", Some(operand.name).filter(|queue| !queue.is_empty())),
        ];
        let criteria: Vec<_> = (criteria.into_iter())
            .filter_map(|(name, value)| Some(Attribute::new(name, value?).with(Operator::Equal)))
            .collect();
        if kind != ObjectKind::Job || operand.is_job() || criteria.is_empty() {
            Body::Status { kind, name: operand.name.into(), wanted }
        } else {
            Body::SelectStatus { criteria, wanted }
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.version {
        return status::print_version();
    }
    let (args, everything) = (args.with_more_options(), [String::new()]);
    let operands = if args.operands.is_empty() { &everything[..] } else { &args.operands };
    let mut listing = Listing { args: &args, servers: Servers::default(), headed: Vec::new() };
    let (mut for_json, mut failures) = (None, Vec::new());
    for operand in operands.iter().map(|text| Operand::new(text, args.kind())) {
        let in_outage = |failure: &Failure| failure.is_outage() && failure.server == operand.server;
        if failures.last().is_some_and(in_outage) {
            continue;
        }
        match listing.find(operand) {
            Ok(objects) if args.layout() == Layout::Json => {
                for_json.get_or_insert_with(Vec::new).extend(objects)
            }
            Ok(objects) => output::print(&listing.text(operand, &objects)?)?,
            Err(failure) => failures.push(failure),
        }
    }
    match for_json {
        Some(objects) if args.json => status::print_json(&objects)?,
        Some(objects) => {
            let server =
                listing.servers.describe(Operand::new(&operands[0], args.kind()).server)?;
            let (now, zone) = (clock::now(), clock::local_zone());
            let report = pro::Report { server: &server.name, now, zone, with_history: args.xml };
            output::print_json(&report.of(args.kind(), &objects))?;
        }
        None => {}
    }
    let codes: Vec<_> = failures.iter().map(Failure::report).collect();
    Ok(codes.first().copied().unwrap_or(ExitCode::SUCCESS))
}

struct Failure<'a> {
    error: ClientError,
    /// What the message names after the server's words.
    subject: String,
    server: Option<&'a str>,
}

impl Failure<'_> {
    fn is_outage(&self) -> bool {
        !matches!(self.error, ClientError::Rejected(_))
    }

    fn report(&self) -> ExitCode {
        if let ClientError::Rejected(rejection) = &self.error {
            output::complain(format_args!("qstat: {rejection} {}", self.subject));
            return output::exit_code(rejection.code);
        }
        output::complain(format_args!("qstat: {}", self.error));
        ExitCode::FAILURE
    }
}

/// The id by which `server` knows a job, if `job` leaves out the server's name or its domain.
fn completed_id(job: &str, server: &str) -> Option<String> {
    let server = HostName::from(server.split(':').next()?);
    let (number, host) = job.split_once('.').unwrap_or((job, server.as_str()));
    let id = format!("{number}.{server}");
    (server.is_same_host(&host.into()) && id != job).then_some(id)
}

/// Rounds an amount of memory up to whole units.
fn convert(attribute: &mut Attribute, (bytes, name): (u64, &str)) {
    let is_memory = attribute.resource.as_ref().is_some_and(|it| it.ends_with("mem"));
    if let Some(size) = quantity::size(&attribute.text()).ok().filter(|_| is_memory) {
        attribute.value = format!("{}{name}", size.0.div_ceil(bytes)).into();
    }
}

struct Listing<'a> {
    args: &'a Args,
    servers: Servers,
    /// The servers whose objects a table already shows.
    headed: Vec<Option<&'a str>>,
}

impl<'a> Listing<'a> {
    /// Torque's server knows a job by its full id alone.
    fn find(&mut self, operand: Operand<'a>) -> Result<Vec<Object>, Failure<'a>> {
        let Operand { name, server } = operand;
        let mut subject = if self.args.kind() == ObjectKind::Job { name } else { "" }.to_owned();
        let mut found = self.fetch(operand);
        if matches!(&found, Err(ClientError::Rejected(it)) if it.code == Code::UNKNOWN_JOB) {
            match self.servers.describe(server).map(|own| completed_id(name, &own.name)) {
                Ok(None) => {}
                Ok(Some(id)) => (found, subject) = (self.fetch(Operand { name: &id, server }), id),
                Err(error) => found = Err(error),
            }
        }
        found.map_err(|error| Failure { error, subject, server })
    }

    fn fetch(&mut self, operand: Operand<'_>) -> Result<Vec<Object>, ClientError> {
        let summarize = self.args.kind() == ObjectKind::Job && !self.args.members;
        let extension = self.args.executable.then_some("exec_queue_only");
        let extension = extension.or(self.args.extension.as_deref());
        let extension = extension.or(summarize.then_some("summarize_arrays"));
        let request = self.args.request(operand);
        let mut objects = self.servers.query(operand.server, |client| {
            match client.call(request.clone(), extension)? {
                Answer::Status(objects) => Ok(objects),
                Answer::Done => Ok(Vec::new()),
                _ => Err(client.unexpected()),
            }
        })?;
        objects.retain(|it| !(self.args.no_completed && field_or(it, "job_state", "") == "C"));
        if let Some(unit) = self.args.unit() {
            objects.iter_mut().flat_map(|it| &mut it.attributes).for_each(|it| convert(it, unit));
        }
        if !self.args.json {
            // Torque's qstat never shows it.
            objects.iter_mut().for_each(|it| it.attributes.retain(|it| it.name != "exec_port"));
        }
        Ok(objects)
    }

    fn text(&mut self, operand: Operand<'a>, objects: &[Object]) -> anyhow::Result<String> {
        let Args { nodes, comments, one_line, .. } = *self.args;
        let layout = self.args.layout();
        if objects.is_empty() && layout != Layout::Xml {
            return Ok(String::new());
        }
        let (first, new_server) = (self.headed.is_empty(), !self.headed.contains(&operand.server));
        self.headed.extend(new_server.then_some(operand.server));
        let table = |heading: &str, row: fn(&Object) -> String| {
            let heading = if first { heading } else { "" };
            objects.iter().map(row).fold(heading.to_owned(), |text, row| text + &row)
        };
        Ok(match layout {
            Layout::Jobs => table(jobs::HEADING, jobs::row),
            Layout::QueueCounts => table(queues::QUEUE_HEADING, queues::queue_row),
            Layout::ServerCounts => table(queues::SERVER_HEADING, queues::server_row),
            Layout::QueueLimits => {
                queues::limits(&self.servers.describe(operand.server)?.name, objects)
            }
            Layout::Disks => {
                let server = self.servers.describe(operand.server)?.name;
                table(
                    &format!("\n{}: {}", output::printable(&server), jobs::DISK_HEADING),
                    jobs::disk_row,
                )
            }
            Layout::WideJobs => {
                let mut text = String::new();
                if new_server {
                    let server = self.servers.describe(operand.server)?;
                    text = jobs::wide_heading(&server.name, &field_or(&server, "comment", ""));
                }
                let extras = jobs::Extras { nodes, comments, one_line };
                text.extend(objects.iter().map(|job| jobs::wide_row(job, extras)));
                text
            }
            Layout::Full => {
                let zone = clock::local_zone();
                objects.iter().map(|object| full::text(object, one_line, &zone)).collect()
            }
            Layout::Xml => format!("<?xml version=\"1.0\"?>\n{}", xml::document(objects)?),
            Layout::Json => String::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Qstat {
        #[command(flatten)]
        args: Args,
    }

    fn args(line: &str) -> Option<Args> {
        Qstat::try_parse_from(line.split(' ')).ok().map(|parsed| parsed.args.with_more_options())
    }

    #[test]
    fn options_choose_the_layout() {
        for (line, layout) in [
            ("qstat -t", Some(Layout::Jobs)),
            ("qstat -an1", Some(Layout::WideJobs)),
            ("qstat -ualice", Some(Layout::WideJobs)),
            ("qstat -f -ualice", Some(Layout::Full)),
            ("qstat -f -1 batch", Some(Layout::Full)),
            ("qstat -Qf", Some(Layout::Full)),
            ("qstat -f -x", Some(Layout::Xml)),
            ("qstat -q --json", Some(Layout::Json)),
            ("qstat -f -F json -x", Some(Layout::Json)),
            ("qstat -G", Some(Layout::WideJobs)),
            ("qstat -q -G", Some(Layout::QueueLimits)),
            ("qstat -Wnualice", Some(Layout::WideJobs)),
            ("qstat -W q", Some(Layout::QueueLimits)),
            ("qstat -W z", None),
            ("qstat -1", None),
            ("qstat -i -r", None),
            ("qstat -Q -B", None),
            ("qstat -Q -u alice", None),
            ("qstat -q -f", None),
        ] {
            assert_eq!(args(line).map(|args| args.layout()), layout, "{line}");
        }
    }

    #[test]
    fn a_short_id_is_completed() {
        assert_eq!(completed_id("3[1]", "head:15001").unwrap(), "3[1].head");
        assert_eq!(completed_id("3.head", "head.example.org").unwrap(), "3.head.example.org");
        assert_eq!(completed_id("3.head", "head"), None);
        assert_eq!(completed_id("3.other", "head"), None);
    }

    #[test]
    fn users_states_and_queues_are_selected_by_the_server() {
        let args = args("qstat -r -u alice").unwrap();
        let request = |operand| args.request(Operand::new(operand, ObjectKind::Job));
        let criteria = [("job_state", "RS"), ("User_List", "alice"), ("destination", "gpu")]
            .map(|(name, value)| Attribute::new(name, value).with(Operator::Equal));
        let wanted = args.wanted();
        assert_eq!(
            request("gpu@head"),
            Body::SelectStatus { criteria: criteria.into(), wanted: wanted.clone() }
        );
        let name = "3[].head".into();
        assert_eq!(request("3[].head@head"), Body::Status { kind: ObjectKind::Job, name, wanted });
    }
}
