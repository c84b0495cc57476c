//! Whom a reservation admits.

use super::{AccountName, Credentials, GroupName, QosName, QueueName, Seconds, UserName};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acl(pub Vec<AclEntry>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclEntry {
    pub test: AclTest,
    pub mark: AclMark,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AclTest {
    User(UserName),
    Group(GroupName),
    Account(AccountName),
    Class(QueueName),
    Qos(QosName),
    /// The job overlaps the reservation for at most this long.
    MaxTime(Seconds),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AclMark {
    /// No mark, `+`, `=` or `-`: one match admits the job.
    Plain(Affinity),
    /// `*`: must match.
    Required,
    /// `!`: a match refuses the job.
    Refused,
    /// `^`: a match is admitted only by another entry.
    Excepted,
}

/// Whether an admitted job seeks a reservation's nodes or takes them last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    Positive,
    Neutral,
    Negative,
}

impl AclTest {
    fn matches(&self, job: &Credentials, overlap: Seconds) -> bool {
        match self {
            Self::User(user) => *user == job.user,
            Self::Group(group) => *group == job.group,
            Self::Account(account) => Some(account) == job.account.as_ref(),
            Self::Class(class) => *class == job.class,
            Self::Qos(qos) => *qos == job.qos,
            Self::MaxTime(limit) => overlap <= *limit,
        }
    }
}

impl Acl {
    /// The affinity of a job that overlaps the reservation this long, or `None` if it is kept out.
    ///
    /// A list without plain entries admits whoever its other entries do not keep out; an empty
    /// list admits nobody.
    pub fn admits(&self, job: &Credentials, overlap: Seconds) -> Option<Affinity> {
        let mut by_default = !self.0.is_empty();
        let mut by_entry = None;
        for entry in &self.0 {
            match (entry.mark, entry.test.matches(job, overlap)) {
                (AclMark::Plain(affinity), true) => by_entry = Some(affinity),
                (AclMark::Plain(_), false) | (AclMark::Excepted, true) => by_default = false,
                (AclMark::Required, false) | (AclMark::Refused, true) => return None,
                (AclMark::Required, true) | (AclMark::Refused | AclMark::Excepted, false) => {}
            }
        }
        by_entry.or(by_default.then_some(Affinity::Positive))
    }

    /// The overlaps at which the answer of [`Acl::admits`] can change.
    pub fn time_limits(&self) -> impl Iterator<Item = Seconds> + '_ {
        self.0.iter().filter_map(|entry| match entry.test {
            AclTest::MaxTime(limit) => Some(limit),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: AclMark = AclMark::Plain(Affinity::Positive);

    fn admits(entries: &[(AclTest, AclMark)], user: &str, overlap: u64) -> bool {
        let job = Credentials {
            user: user.into(),
            group: "staff".into(),
            account: None,
            class: "batch".into(),
            qos: QosName::DEFAULT,
        };
        let acl =
            Acl(entries.iter().cloned().map(|(test, mark)| AclEntry { test, mark }).collect());
        acl.admits(&job, Seconds(overlap)).is_some()
    }

    fn alice() -> AclTest {
        AclTest::User("alice".into())
    }

    #[test]
    fn plain_entries_are_alternatives() {
        let acl = [(alice(), PLAIN), (AclTest::MaxTime(Seconds(60)), PLAIN)];
        assert!(admits(&acl, "alice", 999) && admits(&acl, "bob", 60));
        assert!(!admits(&acl, "bob", 61));
    }

    #[test]
    fn a_required_entry_holds_wherever_it_is_written() {
        let mut acl = [(alice(), PLAIN), (AclTest::MaxTime(Seconds(60)), AclMark::Required)];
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
