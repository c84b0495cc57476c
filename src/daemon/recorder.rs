//! The thread that tells of what is durable: to the log, the records, mail and a site's programs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;

use super::metrics::timings;
use super::program::Program;
use super::{Options, log, torque_logs};
use crate::batch::mail::{self, Mail};
use crate::batch::{Event, Setup, Step, workload};
use crate::model::{Duty, Finished, Key};
use crate::policy::{Policy, Programs};
use crate::sched::View;
use crate::sys::clock;

/// How long a server that stops waits for a disk that hangs.
const PATIENCE: Duration = Duration::from_secs(5);
/// A heading comes before so many records.
const PAGE: u64 = 100;
const SENDMAIL: &str = "/usr/sbin/sendmail";

#[derive(Clone)]
pub struct Recorder {
    notes: mpsc::Sender<Note>,
    /// As last passed on.
    policy: Option<Arc<Policy>>,
}

enum Note {
    News(Box<View>, Vec<Event>),
    Finish(oneshot::Sender<()>),
}

impl Recorder {
    pub fn start(options: Options) -> Self {
        let (notes, inbox) = mpsc::channel();
        let mut scribe = Scribe {
            options,
            programs: Programs::default(),
            feedback: Program::new("FEEDBACKPROGRAM"),
            notification: Program::new("NOTIFICATIONPROGRAM"),
            sendmail: Program::new("sendmail_path"),
            day_file: PathBuf::new(),
            records: 0,
        };
        tokio::task::spawn_blocking(move || {
            for note in inbox {
                match note {
                    Note::News(view, events) => scribe.tell(&view, &events),
                    Note::Finish(done) => drop(done.send(())),
                }
            }
        });
        Self { notes, policy: None }
    }

    /// `view` is the state after `events`.
    pub fn hear(&mut self, view: &View, events: Vec<Event>) {
        timings::note_waits(&events);
        let known = self.policy.replace(view.policy.clone());
        if !events.is_empty() || known.is_none_or(|known| !Arc::ptr_eq(&known, &view.policy)) {
            let _ = self.notes.send(Note::News(Box::new(view.clone()), events));
        }
    }

    /// Waits until all that it has heard is written.
    pub async fn finish(self) {
        let (done, finished) = oneshot::channel();
        let _ = self.notes.send(Note::Finish(done));
        if tokio::time::timeout(PATIENCE, finished).await.is_err() {
            tracing::warn!("the last workload records are not written: STATDIR does not answer");
        }
    }
}

struct Scribe {
    options: Options,
    programs: Programs,
    feedback: Program,
    notification: Program,
    sendmail: Program,
    /// The file of the last record, and how many this server has put there.
    day_file: PathBuf,
    records: u64,
}

impl Scribe {
    fn tell(&mut self, view: &View, events: &[Event]) {
        self.follow(&view.policy);
        // A server that Lanai is attached to keeps the accounting log and sends mail itself.
        let is_server = !view.duty.is_attached();
        if is_server {
            torque_logs::write(&self.options.home, view, events, clock::now());
        }
        for event in events {
            log::tell(event);
            if let (true, Event::Job(step, job)) = (is_server, event) {
                mail::compose(step, job, view).into_iter().for_each(|mail| self.send(mail, view));
            }
            match event {
                Event::Alert(message) => {
                    self.notification.run(|| vec![message.replace(char::is_control, " ")]);
                }
                Event::Job(Step::Ended, job) => {
                    if let Some(finished) = Finished::of(job) {
                        self.record(finished, view);
                        self.feedback.run(|| workload::feedback(finished));
                    }
                }
                Event::Job(..) => {}
            }
        }
    }

    fn follow(&mut self, policy: &Policy) {
        log::follow(&policy.records.log, &self.options);
        // Beside Maui they would run twice.
        if self.programs != policy.records.programs && self.options.duty != Duty::Watch {
            self.programs = policy.records.programs.clone();
            let Programs { folder, feedback, notification } = &self.programs;
            self.feedback.locate(feedback.as_deref(), folder.as_deref(), &self.options);
            self.notification.locate(notification.as_deref(), folder.as_deref(), &self.options);
        }
    }

    /// A sandbox keeps mail in a file, unless it is given a `sendmail_path`.
    fn send(&self, Mail { from, to, text }: Mail, view: &View) {
        match (view.cluster.settings.text(Key::SendmailPath), self.options.setup) {
            (None, Setup::Sandbox) => {
                let path = self.options.home.path().join("mail");
                if let Err(error) = append(&path, |_| format!("From {from}\n{text}\n")) {
                    tracing::warn!("cannot write {}: {error}", path.display());
                }
            }
            (path, _) => {
                let arguments = [vec!["-f".into(), from], to].concat();
                self.sendmail.feed(path.unwrap_or(SENDMAIL).into(), arguments, text);
            }
        }
    }

    fn record(&mut self, finished: Finished, view: &View) {
        let folder = self.options.output_path(view.policy.records.stat_dir.as_deref(), "stats");
        let path = folder.join(workload::file_name(finished.outcome.ended, &view.zone));
        if path != self.day_file {
            (self.day_file, self.records) = (path, 0);
        }
        let record = workload::record(finished, view);
        if let Err(error) = self.append(&record) {
            let path = self.day_file.display();
            tracing::warn!("cannot write {path}: {error}; the record is: {record}");
        }
    }

    fn append(&mut self, record: &str) -> io::Result<()> {
        let heading =
            if self.records.is_multiple_of(PAGE) { workload::heading() } else { String::new() };
        append(&self.day_file, |is_new| {
            let version = if self.records == 0 || is_new { workload::VERSION } else { "" };
            format!("{version}{heading}{record}")
        })?;
        self.records += 1;
        Ok(())
    }
}

/// `text` is told whether the file is empty. The folder is made if need be.
pub(super) fn append(path: &Path, text: impl FnOnce(bool) -> String) -> io::Result<()> {
    let open = || File::options().create(true).append(true).open(path);
    let mut file = open().or_else(|error| match path.parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| open())
        }
        _ => Err(error),
    })?;
    let length = file.metadata()?.len();
    // Half a line would spoil the next one too.
    file.write_all(text(length == 0).as_bytes()).inspect_err(|_| drop(file.set_len(length)))
}
