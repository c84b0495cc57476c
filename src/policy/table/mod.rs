//! Every name in maui.cfg: what it takes, what it does and how it is read.
//!
//! A [`Section`] has a [`Row`] for each name in force, and [`Idle`] lists of the others. To put a
//! name in force, give [`Policy`](super::Policy) a field and move the name from `idle.rs` to a row.

mod attach;
mod backfill;
mod control;
mod credentials;
mod document;
mod fairshare;
mod gpu_placement;
mod gres;
mod idle;
mod nodes;
mod operation;
mod placement;
mod plain;
mod priority;
mod records;
mod standing;
mod topology;

pub use credentials::{CredentialDraft, Mention};
pub use document::manual;
pub use gres::counted;

use super::draft::Draft;
use super::reader::Entry;
use crate::syntax::Diagnostic;
use crate::syntax::values::Word;

/// An `Err` that is only a warning skips the entry without spoiling its section.
pub type Outcome = Result<(), Diagnostic>;

/// A parameter or attribute in force.
pub struct Row {
    /// With any aliases, as `NAME/ALIAS`.
    names: &'static str,
    manual: Manual,
    /// Whether a repeat adds to the earlier value instead of replacing it.
    pub adds_up: bool,
    /// Whether it takes any index or qualifier. Others take only that of the whole cluster.
    pub indexed: bool,
    pub read: fn(&mut Draft, &mut Entry) -> Outcome,
}

/// The form of the value, the default and the meaning.
type Manual = [&'static str; 3];

impl Row {
    const fn new(
        names: &'static str,
        manual: Manual,
        read: fn(&mut Draft, &mut Entry) -> Outcome,
    ) -> Self {
        Self { names, manual, adds_up: false, indexed: false, read }
    }

    const fn adding_up(self) -> Self {
        Self { adds_up: true, ..self }
    }

    const fn indexed(self) -> Self {
        Self { indexed: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.names.split('/').next().unwrap_or_default()
    }
}

/// Names that Lanai skips, all for one reason.
pub struct Idle {
    status: Status,
    names: &'static str,
    help: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    NoEffectInMaui,
    NoEffectWithTorque,
    OnlyInManual,
    MauiSimulator,
    AllocationManager,
}

impl Status {
    /// What is said of a name, and the usual help.
    fn words(self) -> (&'static str, &'static str) {
        let as_before = "it is skipped, as in Maui";
        match self {
            Self::NoEffectInMaui => ("is not in force, and had no effect in Maui", as_before),
            Self::NoEffectWithTorque => {
                ("is not in force, and had no effect in Maui with Torque", as_before)
            }
            Self::OnlyInManual => {
                ("is not in force, and had no effect in Maui, whose manual lists it", as_before)
            }
            Self::MauiSimulator => ("is not in force, and served only Maui's simulator", as_before),
            Self::AllocationManager => (
                "is not in force: allocation managers are NOT SUPPORTED",
                "jobs run with no check of funds and are not charged; keep Maui if you need that",
            ),
        }
    }
}

impl Idle {
    const fn new(status: Status, names: &'static str) -> Self {
        Self { status, names, help: None }
    }

    const fn help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    fn spellings(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split([' ', '/'])
    }

    /// `subject` is how the message calls `name`.
    pub fn warning(&self, name: &Word, subject: &str) -> Diagnostic {
        let (predicate, help) = self.status.words();
        name.span.warning(format!("{subject} {predicate}")).help(self.help.unwrap_or(help))
    }
}

/// The attributes of a `*CFG` parameter, or the plain parameters.
pub struct Section {
    pub name: &'static str,
    /// What its index names, if it needs one.
    pub index: Option<&'static str>,
    /// Takes note of a line's index, before its attributes are read.
    pub open: fn(&mut Draft, &Word) -> Outcome,
    /// Takes note that a line with this index had an error.
    pub spoil: fn(&mut Draft, &Word),
    rows: &'static [&'static [Row]],
    /// The first list that has a name decides.
    idle: &'static [&'static [Idle]],
}

pub enum Known {
    InForce(&'static Row),
    Idle(&'static Idle),
}

impl Known {
    fn is_heeded(&self) -> bool {
        matches!(self, Self::InForce(_))
    }
}

impl Section {
    const fn new(
        name: &'static str,
        index: Option<&'static str>,
        rows: &'static [&'static [Row]],
        idle: &'static [&'static [Idle]],
    ) -> Self {
        Self { name, index, open: |_, _| Ok(()), spoil: |_, _| {}, rows, idle }
    }

    fn entries(&self) -> impl Iterator<Item = (&'static str, Known)> + use<> {
        let rows = (self.rows.iter().copied().flatten())
            .flat_map(|row| row.names.split('/').map(move |name| (name, Known::InForce(row))));
        let idle = (self.idle.iter().copied().flatten())
            .flat_map(|idle| idle.spellings().map(move |name| (name, Known::Idle(idle))));
        rows.chain(idle)
    }

    /// The names in force whose default is a value, with that value.
    pub fn defaults(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let value = |row: &Row| row.manual[1].strip_prefix('`')?.split('`').next();
        self.rows.iter().copied().flatten().filter_map(move |row| Some((row.name(), value(row)?)))
    }

    /// Every name and alias, without qualifiers.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.entries().filter_map(|(name, _)| name.split('[').next())
    }

    /// Whether `name` is in force here.
    pub fn heeds(&self, name: &str) -> bool {
        self.find(name, None).is_some_and(|known| known.is_heeded())
    }

    pub fn find(&self, name: &str, qualifier: Option<&str>) -> Option<Known> {
        let exact = qualifier.map(|qualifier| format!("{name}[{qualifier}]"));
        let any = format!("{name}[]");
        let spellings = match &exact {
            Some(exact) => vec![exact.as_str(), &any, name],
            None => vec![name, &any],
        };
        spellings.into_iter().find_map(|spelling| {
            let mut entries = self.entries();
            entries.find(|(known, _)| known.eq_ignore_ascii_case(spelling)).map(|(_, known)| known)
        })
    }
}

pub static PLAIN: Section = Section::new(
    "",
    None,
    &[
        plain::PLAIN,
        credentials::PLAIN,
        credentials::OLD_LIMITS,
        priority::PLAIN,
        fairshare::PLAIN,
        backfill::PLAIN,
        placement::PLAIN,
        control::PLAIN,
        records::PLAIN,
        operation::PLAIN,
        attach::PLAIN,
        standing::PLAIN,
    ],
    &[idle::PLAIN],
);

pub static SECTIONS: [Section; 14] = {
    use crate::model::CredentialKind as Kind;
    use idle::{ANY_CREDENTIAL as ANY, CREDENTIAL as SHARED};
    [
        Section {
            open: Draft::open_nodes,
            ..Section::new(
                "NODECFG",
                Some("node"),
                &[gres::NODECFG, nodes::NODECFG],
                &[idle::NODECFG],
            )
        },
        Section {
            open: Draft::open_gres,
            ..Section::new(
                "GRESCFG",
                Some("resource"),
                &[gres::GRESCFG, gpu_placement::GRESCFG],
                &[],
            )
        },
        Section {
            open: Draft::open_standing,
            spoil: |draft, name| draft.standing(name).spoilt = true,
            ..Section::new("SRCFG", Some("name"), &[standing::SRCFG], &[idle::SRCFG])
        },
        Section::new("SCHEDCFG", None, &[plain::SCHEDCFG, operation::SCHEDCFG], &[idle::SCHEDCFG]),
        Section::new(
            "RMCFG",
            None,
            &[plain::RMCFG, control::RMCFG, attach::RMCFG, operation::RMCFG],
            &[idle::RMCFG],
        ),
        Section::new("AMCFG", None, &[plain::AMCFG], &[idle::AMCFG]),
        Section {
            open: |draft, index| draft.open_credential(Kind::User, index),
            ..Section::new("USERCFG", Some("user"), credentials::USERCFG, &[SHARED, ANY])
        },
        Section {
            open: |draft, index| draft.open_credential(Kind::Group, index),
            ..Section::new(
                "GROUPCFG",
                Some("group"),
                credentials::GROUPCFG,
                &[idle::GROUPCFG, SHARED, ANY],
            )
        },
        Section {
            open: |draft, index| draft.open_credential(Kind::Account, index),
            ..Section::new("ACCOUNTCFG", Some("account"), credentials::ACCOUNTCFG, &[SHARED, ANY])
        },
        Section {
            open: |draft, index| draft.open_credential(Kind::Class, index),
            ..Section::new(
                "CLASSCFG",
                Some("queue"),
                credentials::CLASSCFG,
                &[idle::CLASSCFG, SHARED, ANY],
            )
        },
        Section {
            open: |draft, index| draft.open_credential(Kind::Qos, index),
            ..Section::new("QOSCFG", Some("qos"), credentials::QOSCFG, &[idle::QOSCFG, SHARED, ANY])
        },
        Section::new("SYSCFG", None, &[credentials::SYSCFG], &[ANY]),
        Section {
            open: Draft::open_level,
            ..Section::new("TOPOLOGYCFG", Some("name"), &[topology::TOPOLOGYCFG], &[])
        },
        Section::new("CLIENTCFG", None, &[operation::CLIENTCFG], &[idle::CLIENTCFG]),
    ]
};
