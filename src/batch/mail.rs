//! Mail to a job's owner, in Torque's words.

use itertools::Itertools;

use super::Step;
use crate::model::{Job, JobAttribute, JobState, Key, Outcome, Settings};
use crate::sched::View;
use crate::wire::hosts;

const DEFAULT_SENDER: &str = "adm";
const DEFAULT_SUBJECT: &str = "PBS JOB %i";

#[derive(Debug, PartialEq, Eq)]
pub struct Mail {
    pub from: String,
    /// Never empty, and each safe as an argument of sendmail.
    pub to: Vec<String>,
    /// The header and the body.
    pub text: String,
}

/// Whether sendmail would take it for a mailbox, and not for an option, a file or a program.
pub fn is_address(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._+-=%@".contains(c))
}

pub fn addresses(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|address| !address.is_empty())
}

struct News {
    words: &'static str,
    details: Vec<String>,
    has_ended: bool,
}

/// The mail for a step of `job`, if its `Mail_Points` ask for one.
pub fn compose(step: &Step, job: &Job, view: &View) -> Option<Mail> {
    let (settings, who) = (&view.cluster.settings, job.owner());
    let domain = settings.text(Key::MailDomain);
    if domain.is_some_and(|domain| domain.eq_ignore_ascii_case("never")) {
        return None;
    }
    let news = news(step, job, settings)?;
    let owner = format!("{who}@{}", domain.unwrap_or(job.submit_host.as_str()));
    let named = job.description.get(JobAttribute::MailUsers).filter(|list| !list.is_empty());
    let to =
        addresses(named.unwrap_or(&owner)).filter(|it| is_address(it)).map_into().collect_vec();
    let fill = |pattern: &str| fill(pattern, job, &news, view);
    let subject = fill(settings.text(Key::MailSubjectFmt).unwrap_or(DEFAULT_SUBJECT));
    let body =
        fill(&settings.text(Key::MailBodyFmt).map_or_else(|| default_body(job, &news), Into::into));
    // A dot alone would end the message.
    let body = body.lines().map(|line| if line == "." { " ." } else { line }).join("\n");
    let subject = subject.replace(char::is_control, " ");
    let text =
        format!("To: {}\nSubject: {subject}\nPrecedence: bulk\n\n{body}\n", to.iter().join(","));
    let from = settings.text(Key::MailFrom).unwrap_or(DEFAULT_SENDER).into();
    (!to.is_empty()).then_some(Mail { from, to, text })
}

fn news(step: &Step, job: &Job, settings: &Settings) -> Option<News> {
    let points = job.description.get(JobAttribute::MailPoints).unwrap_or("a");
    let wants = |letter| points.contains(letter);
    let is_forced = !settings.flag(Key::NoMailForce) && !wants('p');
    let of_another = |by: &str| by.split('@').next() != Some(job.owner().as_str());
    let told = |words, details| Some(News { words, details, has_ended: false });
    let comment = job.comment.iter().cloned().collect_vec();
    match (step, &job.state) {
        (Step::Started, _) if wants('b') => told("Begun execution", Vec::new()),
        (Step::Aborted, _) if wants('a') || wants('f') => told("Aborted by PBS Server", comment),
        (Step::Deleted { by }, _) if of_another(by) && (is_forced || wants('a')) => {
            told("job deleted", [vec![format!("Job deleted at request of {by}")], comment].concat())
        }
        (Step::Ended, JobState::Complete(outcome)) if outcome.run.is_some() => {
            let status = outcome.exit_status.0;
            let is_wanted = wants('e') || wants('f') && status != 0 || wants('a') && status < 0;
            let words = if status < 0 { "Aborted by PBS Server" } else { "Execution terminated" };
            let details = [comment, vec![format!("Exit_status={status}")], usage(outcome)].concat();
            is_wanted.then_some(News { words, details, has_ended: true })
        }
        _ => None,
    }
}

fn usage(outcome: &Outcome) -> Vec<String> {
    let Some(used) = outcome.run.as_ref().and_then(|run| run.usage) else { return Vec::new() };
    vec![
        format!("resources_used.cput={}", used.cpu_time),
        format!("resources_used.vmem={}kb", used.virtual_memory.kb()),
        format!("resources_used.walltime={}", used.walltime),
        format!("resources_used.mem={}kb", used.memory.kb()),
    ]
}

fn default_body(job: &Job, news: &News) -> String {
    let lines = [
        (true, "PBS Job Id: %i\nJob Name:   %j\n"),
        (job.last_run().is_some(), "Exec host:  %h\n"),
        (true, "%m\n"),
        (!news.details.is_empty(), "%d\n"),
        (news.has_ended, "Error_Path: %k\nOutput_Path: %l\n"),
    ];
    lines.into_iter().filter(|(is_there, _)| *is_there).map(|(_, line)| line).collect()
}

/// `mail_subject_fmt` or `mail_body_fmt`. What is put in is not read again.
fn fill(pattern: &str, job: &Job, news: &News, view: &View) -> String {
    let described = |name| job.description.get(name).unwrap_or_default().to_owned();
    let (mut text, mut letters) = (String::new(), pattern.chars().peekable());
    while let Some(letter) = letters.next() {
        text += &match (letter, letters.next_if(|_| matches!(letter, '%' | '\\'))) {
            ('\\', Some('n')) => "\n".into(),
            ('\\', Some('t')) => "\t".into(),
            ('\\', Some(it @ ('\\' | '\'' | '"'))) | ('%', Some(it @ '%')) => it.into(),
            ('%', Some('d')) => news.details.join("\n"),
            ('%', Some('h')) => {
                job.last_run().iter().map(|it| hosts::exec_host(&it.allocation)).collect()
            }
            ('%', Some('i')) => view.cluster.full_id(job.id),
            ('%', Some('j')) => described(JobAttribute::Name),
            ('%', Some('k')) => described(JobAttribute::ErrorPath),
            ('%', Some('l')) => described(JobAttribute::OutputPath),
            ('%', Some('m' | 'r')) => news.words.into(),
            ('%', Some('o')) => format!("{}@{}", job.owner(), job.submit_host),
            ('%', Some('q')) => job.credentials.class.to_string(),
            ('%', Some('R')) => {
                job.description.resources.iter().map(|(name, it)| format!("{name}={it}")).join(",")
            }
            ('%', Some('u')) => match &job.state {
                JobState::Complete(outcome) => usage(outcome).join(" "),
                _ => String::new(),
            },
            ('%', Some('w')) => described(JobAttribute::InitWorkDir),
            (letter, next) => [letter].into_iter().chain(next).collect(),
        };
    }
    text
}
