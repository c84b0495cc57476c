//! maui.ck: the holds, priorities and reservations that Maui kept to itself.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use enumset::EnumSet;
use itertools::Itertools;

use super::{Diagnostic, Source};
use crate::model::{
    CredentialKind, Hold, Interval, JobId, QosName, ReservationFlag, ReservationName, Seconds,
    SystemPriority, Timestamp,
};

/// Maui adds this to a relative system priority.
const RELATIVE: i64 = 2_000_000_000;
/// Maui's reservation without an end lasts this long.
const ENDLESS: Seconds = Seconds(100_000_000);

const HOLDS: [(u32, Hold); 3] = [(2, Hold::User), (4, Hold::System), (8, Hold::Batch)];

/// Maui marks every reservation of `setres` as PREEMPTEE, so that bit says nothing.
const FLAGS: [(u32, ReservationFlag); 5] = [
    (1 << 2, ReservationFlag::SingleUse),
    (1 << 3, ReservationFlag::ByName),
    (1 << 9, ReservationFlag::DedicatedResource),
    (1 << 11, ReservationFlag::Force),
    (1 << 12, ReservationFlag::OwnerPreempt),
];

const KINDS: [(&str, CredentialKind); 5] = [
    ("USER", CredentialKind::User),
    ("GROUP", CredentialKind::Group),
    ("ACCT", CredentialKind::Account),
    ("CLASS", CredentialKind::Class),
    ("QOS", CredentialKind::Qos),
];

#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    /// When Maui wrote it.
    pub written: Timestamp,
    pub jobs: Vec<SavedJob>,
    pub reservations: Vec<SavedReservation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedJob {
    pub id: JobId,
    pub holds: BTreeSet<Hold>,
    pub priority: Option<SystemPriority>,
    pub qos: Option<QosName>,
    pub queue_time: Seconds,
}

/// Its lists are as `setres` takes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedReservation {
    pub base: ReservationName,
    pub serial: u64,
    pub interval: Interval,
    pub hosts: String,
    pub node_count: usize,
    pub resources: Option<String>,
    pub flags: EnumSet<ReservationFlag>,
    pub access_lists: Vec<(CredentialKind, String)>,
    pub job_attributes: Option<String>,
    pub charge: Option<String>,
}

pub fn parse(source: &Arc<Source>, problems: &mut Vec<Diagnostic>) -> Checkpoint {
    let mut checkpoint = Checkpoint::default();
    for record in records(&source.text) {
        let Some((kind, name, epoch)) = record.split_whitespace().next_tuple() else { continue };
        checkpoint.written = checkpoint.written.max(Timestamp(epoch.parse().unwrap_or(0)));
        let whole = Some(Element(record)).filter(|_| record.ends_with('>'));
        let read = match kind {
            "JOB" => whole.and_then(|it| it.job(name)).map(|job| checkpoint.jobs.push(job)),
            "RESERVATION" => (whole.and_then(|it| it.reservation(name)))
                .map(|reservation| checkpoint.reservations.push(reservation)),
            _ => Some(()),
        };
        if read.is_none() {
            let warning = source.span_of(name).warning(format!("{kind} {name} cannot be read"));
            problems.push(warning.help("it is skipped; set it again with sethold or setres"));
        }
    }
    checkpoint
}

fn records(text: &str) -> impl Iterator<Item = &str> {
    let begins_record = |at: &usize| text[*at..].starts_with(|c: char| c.is_ascii_uppercase());
    let starts = text.match_indices(['\n', '\r']).map(|(at, _)| at + 1).filter(begins_record);
    let bounds = [0].into_iter().chain(starts).chain([text.len()]);
    bounds
        .tuple_windows()
        .map(|(start, end)| text[start..end].trim_matches(['\u{feff}', ' ', '\r', '\n']))
}

/// It looks like XML, but Maui escapes nothing.
struct Element<'a>(&'a str);

impl Element<'_> {
    fn text(&self, attribute: &str) -> Option<&str> {
        let (_, rest) = self.0.split_once(&format!(" {attribute}=\""))?;
        rest.split('"').next().filter(|value| !value.is_empty())
    }

    /// Zero if it is absent.
    fn number<N: FromStr>(&self, attribute: &str) -> Option<N> {
        self.text(attribute).unwrap_or("0").parse().ok()
    }

    fn bits<T: Copy>(&self, attribute: &str, meanings: &[(u32, T)]) -> Option<Vec<T>> {
        let mask: u32 = self.number(attribute)?;
        Some(meanings.iter().filter(|(bit, _)| mask & bit != 0).map(|(_, it)| *it).collect())
    }

    fn job(&self, name: &str) -> Option<SavedJob> {
        Some(SavedJob {
            id: name.parse().ok()?,
            holds: self.bits("Hold", &HOLDS)?.into_iter().collect(),
            priority: match self.number::<i64>("SysPrio")? {
                ..=0 => None,
                value if value > RELATIVE / 2 => Some(SystemPriority::Relative(value - RELATIVE)),
                value => Some(SystemPriority::Absolute(value)),
            },
            qos: self.text("QOSReq").map(Into::into),
            queue_time: Seconds(self.number::<i64>("EEWDuration")?.try_into().unwrap_or(0)),
        })
    }

    fn reservation(&self, name: &str) -> Option<SavedReservation> {
        let (base, serial) = name.rsplit_once('.')?;
        let moment = |name| Some(Timestamp(self.text(name)?.parse::<u32>().ok()?.into()));
        let (start, end) = (moment("starttime")?, moment("endtime")?);
        let end = if end.since(start) >= ENDLESS { Timestamp::NEVER } else { end };
        let charge = ["AAccount", "AGroup", "AUser"].iter().map_while(|it| self.text(it)).join(",");
        Some(SavedReservation {
            base: base.into(),
            serial: serial.parse().ok()?,
            interval: Interval { start, end },
            hosts: self.text("HostExp")?.into(),
            node_count: self.number("NodeCount")?,
            resources: self.text("Resources").map(Into::into),
            flags: self.bits("flags", &FLAGS)?.into_iter().collect(),
            access_lists: (KINDS.iter())
                .filter_map(|(word, kind)| Some((*kind, self.access_list(word)?)))
                .collect(),
            job_attributes: self.access_list("JFEATURE"),
            charge: Some(charge).filter(|charge| !charge.is_empty()),
        })
    }

    /// Maui writes an affinity and then any other mark, where `setres` takes one of them.
    fn access_list(&self, kind: &str) -> Option<String> {
        let mut lists = self.text("ACL")?.split(';').filter_map(|list| list.split_once('='));
        let (_, entries) = lists.find(|(found, _)| *found == kind)?;
        let entry = |text: &str| {
            let text = text.trim_start_matches("%=");
            let marked = text.trim_end_matches(['*', '!', '^']);
            let name = marked.strip_suffix(['+', '-', '=', '?']).unwrap_or(marked);
            let mark = text[name.len()..].chars().next_back().filter(|mark| *mark != '?');
            name.chars().chain(mark).collect::<String>()
        };
        Some(entries.split(':').map(entry).join(":"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (Checkpoint, Vec<Diagnostic>) {
        let mut problems = Vec::new();
        (parse(&Source::new("maui.ck", text), &mut problems), problems)
    }

    #[test]
    fn the_grammar_s_examples_hold() {
        crate::syntax::examples::check(include_str!("../../grammar/checkpoint.ebnf"), |text| {
            read(text).1.first().map(ToString::to_string)
        });
    }

    #[test]
    fn a_job_is_read_past_a_newline_in_its_messages() {
        let text = "JOB  7 100 <job EEWDuration=\"9\" Hold=\"26\" Messages=\"job '7' (x)\r\n\
                    \" QOSReq=\"high\" SysPrio=\"1999999995\"></job>\r\nNODE n1 100 <node></node>";
        let (checkpoint, problems) = read(text);
        let job = SavedJob {
            id: JobId(7),
            holds: [Hold::User, Hold::Batch].into(),
            priority: Some(SystemPriority::Relative(-5)),
            qos: Some("high".into()),
            queue_time: Seconds(9),
        };
        assert_eq!(
            (checkpoint.written, checkpoint.jobs, problems),
            (Timestamp(100), vec![job], vec![])
        );
    }

    #[test]
    fn an_access_list_keeps_one_mark_for_each_name() {
        let text = r#"RESERVATION a.b.1 9 <res ACL="RES=%=a=;USER=%=ann+:%=b-n-;GROUP=%=lab+*;ACCT=%=p1?!;" HostExp="n1" endtime="100000020" flags="40" starttime="20"></res>"#;
        let saved = read(text).0.reservations.remove(0);
        let lists = saved.access_lists.iter().map(|(_, list)| list).join(" ");
        assert_eq!((saved.base.as_str(), saved.serial), ("a.b", 1));
        assert_eq!(lists, "ann+:b-n- lab* p1!");
        assert_eq!(
            (saved.interval.end, saved.flags),
            (Timestamp::NEVER, ReservationFlag::ByName.into())
        );
    }
}
