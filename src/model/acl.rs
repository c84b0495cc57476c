//! Whom a reservation admits.

use enumset::EnumSet;
use serde::{Deserialize, Serialize};

use super::{
    AccountName, Credentials, GroupName, JobFlag, QosName, QueueName, Request, Seconds, UserName,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acl(pub Vec<AclEntry>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclEntry {
    pub test: AclTest,
    pub mark: AclMark,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AclTest {
    User(UserName),
    Group(GroupName),
    Account(AccountName),
    Class(QueueName),
    Qos(QosName),
    Flag(JobFlag),
    /// How long the job overlaps the reservation.
    Overlap(Comparison, Seconds),
    Cores(Comparison, u64),
    Tasks(Comparison, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    #[strum(to_string = "<")]
    Less,
    #[strum(to_string = "<=")]
    AtMost,
    #[strum(to_string = "==")]
    Equal,
    #[strum(to_string = "<>")]
    Unequal,
    #[strum(to_string = ">=")]
    AtLeast,
    #[strum(to_string = ">")]
    More,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AclMark {
    /// `*`: must match.
    Required,
    /// `!`: a match refuses the job.
    Refused,
    /// `^`: a match is admitted only by another entry.
    Excepted,
    /// No mark, `+`, `=` or `-`: one match admits the job.
    #[serde(untagged)]
    Plain(Affinity),
}

/// Whether an admitted job seeks a reservation's nodes or takes them last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Affinity {
    Positive,
    Neutral,
    Negative,
}

/// A job, as an access list sees it.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub credentials: &'a Credentials,
    pub request: &'a Request,
    pub flags: EnumSet<JobFlag>,
    pub overlap: Seconds,
}

impl Comparison {
    pub fn holds<T: Ord>(self, value: T, limit: T) -> bool {
        match self {
            Self::Less => value < limit,
            Self::AtMost => value <= limit,
            Self::Equal => value == limit,
            Self::Unequal => value != limit,
            Self::AtLeast => value >= limit,
            Self::More => value > limit,
        }
    }
}

impl AclTest {
    /// `None` for a test of something else than credentials.
    fn names(&self, credentials: &Credentials) -> Option<bool> {
        Some(match self {
            Self::User(user) => *user == credentials.user,
            Self::Group(group) => *group == credentials.group,
            Self::Account(account) => Some(account) == credentials.account.as_ref(),
            Self::Class(class) => *class == credentials.class,
            Self::Qos(qos) => *qos == credentials.qos,
            Self::Flag(_) | Self::Overlap(..) | Self::Cores(..) | Self::Tasks(..) => return None,
        })
    }

    fn matches(&self, job: &Applicant) -> bool {
        match self {
            Self::Flag(flag) => job.flags.contains(*flag),
            Self::Overlap(comparison, limit) => comparison.holds(job.overlap, *limit),
            Self::Cores(comparison, limit) => comparison.holds(job.request.cores(), *limit),
            Self::Tasks(comparison, limit) => comparison.holds(job.request.tasks(), *limit),
            credential => credential.names(job.credentials) == Some(true),
        }
    }
}

impl AclEntry {
    /// Whether a match counts for the job, not against it.
    pub fn admits(&self) -> bool {
        matches!(self.mark, AclMark::Plain(_) | AclMark::Required)
    }

    /// Whether it matches the luckiest of the jobs that overlap for this long or longer.
    fn matches_at_best(&self, overlap: Seconds) -> bool {
        match self.test {
            AclTest::Overlap(upto @ (Comparison::Less | Comparison::AtMost), limit) => {
                self.admits() && upto.holds(overlap, limit)
            }
            _ => self.admits(),
        }
    }
}

impl Acl {
    /// The tests that let a job in.
    pub fn admitting(&self) -> impl Iterator<Item = &AclTest> {
        self.0.iter().filter(|entry| entry.admits()).map(|entry| &entry.test)
    }

    /// False only if it keeps out every job that overlaps for this long or longer.
    pub fn may_admit(&self, overlap: Seconds) -> bool {
        self.judge(|entry| entry.matches_at_best(overlap)).is_some()
    }

    /// The same, for the jobs whose credentials it does not [name](Acl::names).
    pub fn may_admit_strangers(&self, overlap: Seconds) -> bool {
        use AclTest::{Cores, Flag, Overlap, Tasks};
        let is_anonymous = |test: &_| matches!(test, Flag(_) | Overlap(..) | Cores(..) | Tasks(..));
        self.judge(|entry| is_anonymous(&entry.test) && entry.matches_at_best(overlap)).is_some()
    }

    /// Whether one of the credentials counts for a job.
    pub fn names(&self, credentials: &Credentials) -> bool {
        self.admitting().any(|test| test.names(credentials) == Some(true))
    }

    /// The job's affinity, or `None` if it is kept out.
    pub fn admits(&self, job: &Applicant) -> Option<Affinity> {
        self.judge(|entry| entry.test.matches(job))
    }

    /// The affinity of whoever `matches` just these entries. The last match decides it.
    ///
    /// A list without plain entries admits whoever its other entries do not keep out; an empty
    /// list admits nobody.
    pub fn judge(&self, matches: impl Fn(&AclEntry) -> bool) -> Option<Affinity> {
        let (mut by_default, mut by_entry) = (!self.0.is_empty(), false);
        let mut affinity = Affinity::Positive;
        for entry in &self.0 {
            match (entry.mark, matches(entry)) {
                (AclMark::Plain(given), true) => (by_entry, affinity) = (true, given),
                (AclMark::Required, true) => affinity = Affinity::Positive,
                (AclMark::Plain(_), false) | (AclMark::Excepted, true) => by_default = false,
                (AclMark::Required, false) | (AclMark::Refused, true) => return None,
                (AclMark::Refused | AclMark::Excepted, false) => {}
            }
        }
        (by_entry || by_default).then_some(affinity)
    }

    /// The overlaps for which the answer can differ from that for one second more.
    pub fn time_limits(&self) -> impl Iterator<Item = Seconds> + '_ {
        let limits = self.0.iter().filter_map(|entry| match entry.test {
            AclTest::Overlap(comparison, Seconds(limit)) => Some((comparison, limit)),
            _ => None,
        });
        limits.flat_map(|(comparison, limit)| {
            let changes =
                move |at: &u64| comparison.holds(*at, limit) != comparison.holds(at + 1, limit);
            (limit.saturating_sub(1)..=limit).filter(changes).map(Seconds)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: AclMark = AclMark::Plain(Affinity::Positive);

    fn admits(entries: &[(AclTest, AclMark)], user: &str, overlap: u64) -> bool {
        let acl =
            Acl(entries.iter().cloned().map(|(test, mark)| AclEntry { test, mark }).collect());
        let matches = |entry: &AclEntry| match &entry.test {
            AclTest::Overlap(comparison, limit) => comparison.holds(overlap, limit.0),
            test => *test == AclTest::User(user.into()),
        };
        acl.judge(matches).is_some()
    }

    fn alice() -> AclTest {
        AclTest::User("alice".into())
    }

    #[test]
    fn plain_entries_are_alternatives() {
        let acl = [(alice(), PLAIN), (AclTest::Overlap(Comparison::AtMost, Seconds(60)), PLAIN)];
        assert!(admits(&acl, "alice", 999) && admits(&acl, "bob", 60));
        assert!(!admits(&acl, "bob", 61));
    }

    #[test]
    fn a_required_entry_holds_wherever_it_is_written() {
        let mut acl = [
            (alice(), PLAIN),
            (AclTest::Overlap(Comparison::AtMost, Seconds(60)), AclMark::Required),
        ];
        for _ in 0..2 {
            assert!(admits(&acl, "alice", 60));
            assert!(!admits(&acl, "alice", 61) && !admits(&acl, "bob", 60));
            acl.reverse();
        }
    }

    #[test]
    fn a_list_of_refusals_admits_the_others_and_an_empty_list_nobody() {
        let acl = [(alice(), AclMark::Refused)];
        assert!(admits(&acl, "bob", 1) && !admits(&acl, "alice", 1));
        assert!(!admits(&[], "bob", 1));
    }
}
