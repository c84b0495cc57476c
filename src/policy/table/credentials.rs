//! `USERCFG`, `GROUPCFG`, `ACCOUNTCFG`, `CLASSCFG`, `QOSCFG` and `SYSCFG`.

mod access;
mod flags;
mod limits;
mod old_limits;

use std::collections::HashMap;

use itertools::Itertools;
pub use old_limits::OLD_LIMITS;

use super::{Manual, Outcome, Row};
use crate::model::{Credential, CredentialKind, NodeAccess, QosName, Seconds};
use crate::policy::draft::Draft;
use crate::policy::reader::{Entry, Notes};
use crate::policy::{CredentialSettings, FairshareMode, FairshareTarget, Measure, Policy};
use crate::syntax::values::{self, Word};
use crate::syntax::{Diagnostic, Span};

#[derive(Default)]
pub struct CredentialDraft {
    /// That of the line that is being read.
    current: Option<Credential>,
    class_defaults: Vec<Span>,
    /// `QOSPRIORITY[qos]` and its kin, which `QOSCFG` beats wherever it stands.
    old_qos: HashMap<QosName, CredentialSettings>,
    old_limits: old_limits::OldLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mention {
    /// In the index of `CLASSCFG`, or in a `CLASSLIST`.
    Class,
    /// In the index of `QOSCFG` or of an old `QOS*` line.
    DefinedQos,
    ListedQos,
    Partition,
}

/// Only in upper case, since many a queue is called `default`.
const DEFAULT: &str = "DEFAULT";

impl Draft {
    pub fn open_credential(&mut self, kind: CredentialKind, index: &Word) -> Outcome {
        let name = values::name(index, &format!("a name for this {kind}"))?;
        if kind == CredentialKind::Class && name == DEFAULT {
            self.credentials.class_defaults.push(index.span.clone());
        }
        let mention = match kind {
            CredentialKind::Class => Some(Mention::Class),
            CredentialKind::Qos => Some(Mention::DefinedQos),
            _ => None,
        };
        self.policy.mentions.extend(mention.map(|it| (it, index.clone())));
        self.credentials.current = Some(Credential::new(kind, name));
        self.credential();
        Ok(())
    }

    fn current(&self) -> Credential {
        self.credentials.current.clone().unwrap_or(Credential::Qos(QosName::DEFAULT))
    }

    /// The settings that the line is about.
    fn credential(&mut self) -> &mut CredentialSettings {
        let current = self.current();
        let policy = &mut self.policy.credentials;
        match current.name() == DEFAULT && current.kind() != CredentialKind::Qos {
            true => policy.defaults.entry(current.kind()).or_default(),
            false => policy.named.entry(current).or_default(),
        }
    }

    /// For an attribute that Maui did not hand down from `DEFAULT`.
    fn note_inherited(&self, entry: &mut Entry) {
        let current = self.current();
        let noted = [CredentialKind::Class, CredentialKind::Qos].contains(&current.kind());
        if current.name() == DEFAULT && !noted {
            entry.changed("it holds for all that have none of their own; in Maui it held for none");
        }
    }

    fn old_qos(&mut self, entry: &Entry) -> Result<&mut CredentialSettings, Diagnostic> {
        let qos = match entry.index.text.is_empty() {
            true => QosName::DEFAULT,
            false => values::name(entry.index, "the name of a QOS")?,
        };
        self.policy.mentions.push((Mention::DefinedQos, entry.index.clone()));
        Ok(self.credentials.old_qos.entry(qos).or_default())
    }
}

impl CredentialDraft {
    pub fn finish(&mut self, policy: &mut Policy, notes: &mut Notes) {
        let Policy { credentials: policy, mentions, .. } = policy;
        for span in &self.class_defaults {
            notes
                .changed(span, "CLASSCFG[DEFAULT] holds for every queue; in Maui it held for none");
        }
        for (place, (mention, name)) in mentions.iter().enumerate() {
            let kind = match mention {
                Mention::Class => CredentialKind::Class,
                Mention::DefinedQos | Mention::ListedQos => CredentialKind::Qos,
                Mention::Partition => continue,
            };
            policy.places.entry(Credential::new(kind, &name.text)).or_insert(place);
        }
        self.old_limits.finish(policy);
        for (qos, old) in self.old_qos.drain() {
            let new = policy.named.entry(Credential::Qos(qos)).or_default();
            new.priority = new.priority.or(old.priority);
            new.queue_time_target = new.queue_time_target.or(old.queue_time_target);
            new.expansion_target = new.expansion_target.or(old.expansion_target);
            let either = |new, old| if new == 0 { old } else { new };
            new.queue_time_weight = either(new.queue_time_weight, old.queue_time_weight);
            new.expansion_weight = either(new.expansion_weight, old.expansion_weight);
            if new.flag_names.is_empty() {
                (new.flags, new.reservation) = (old.flags, old.reservation);
                (new.flag_names, new.lifted) = (old.flag_names, old.lifted);
            }
        }
        let all = policy.named.values().chain(policy.defaults.values()).map(|it| &it.qos);
        let listed = all.chain([&policy.system.qos]).flat_map(|list| list.names.iter().flatten());
        for qos in listed.cloned().collect_vec() {
            policy.named.entry(Credential::Qos(qos)).or_default();
        }
        if let Some(settings) = policy.named.get(&Credential::Qos(QosName::DEFAULT)) {
            policy.defaults.insert(CredentialKind::Qos, settings.clone());
        }
    }
}

pub const USERCFG: &[&[Row]] =
    &[ANY, access::PARTITIONS, access::QOS, JOB_FLAGS, ACCOUNT, limits::TOTALS, limits::WALLTIME];

pub const GROUPCFG: &[&[Row]] = &[
    ANY,
    access::PARTITIONS,
    access::QOS,
    JOB_FLAGS,
    ACCOUNT,
    limits::TOTALS,
    limits::PER_USER,
    limits::WALLTIME,
];

pub const ACCOUNTCFG: &[&[Row]] =
    &[ANY, access::PARTITIONS, access::QOS, JOB_FLAGS, limits::TOTALS, limits::PER_USER];

pub const CLASSCFG: &[&[Row]] = &[
    ANY,
    access::PARTITIONS,
    access::QOS,
    JOB_FLAGS,
    DEFAULT_WALLTIME,
    CLASS,
    limits::TOTALS,
    limits::PER_USER,
    limits::WALLTIME,
    limits::JOB_SIZE,
];

pub const QOSCFG: &[&[Row]] = &[
    ANY,
    access::PARTITIONS,
    ACCOUNT,
    DEFAULT_WALLTIME,
    QOS,
    limits::TOTALS,
    limits::PER_USER,
    limits::OVERRIDES,
];

pub use access::SYSCFG;

const ANY: &[Row] = &[
    Row::new(
        "PRIORITY",
        ["integer", "0", "What it adds to priority, before weights."],
        |draft, entry| priority(draft.credential(), entry),
    ),
    Row::new(
        "FSTARGET",
        [
            "decimal with an optional `+`, `-`, `%` or `^`",
            "none",
            "Its fair share in percent: a target, a floor, a ceiling or a cap. `^` caps the usage itself.",
        ],
        fairshare_target,
    ),
];

const JOB_FLAGS: &[Row] = &[Row::new(
    "JOBFLAGS",
    ["flags", "none", "Flags that each of its jobs gets, such as `PREEMPTEE` or `ADVRES:name`."],
    |draft, entry| {
        draft.note_inherited(entry);
        flags::job_flags(draft.credential(), entry)
    },
)
.adding_up()];

const ACCOUNT: &[Row] = &[Row::new(
    "ADEF",
    ["account", "none", "The account of jobs that name none."],
    |draft, entry| {
        draft.credential().default_account = Some(values::name(entry.value, "an account")?);
        Ok(())
    },
)];

const DEFAULT_WALLTIME: &[Row] = &[Row::new(
    "DEFAULT.WCLIMIT",
    ["duration", "none", "The walltime of jobs that give none. The QOS's wins over the class's."],
    |draft, entry| {
        draft.credential().default_walltime = some_time(entry)?;
        Ok(())
    },
)];

const CLASS: &[Row] = &[
    Row::new(
        "DEFAULT.FEATURES",
        ["`a:b`", "none", "Properties that the nodes of each of its jobs must have."],
        |draft, entry| {
            for name in entry.value.items(&[':', ',', '[', ']'], "a list of features")? {
                draft.credential().default_features.push(values::name(&name, "a feature")?);
            }
            Ok(())
        },
    )
    .adding_up(),
    Row::new(
        "OVERRUN/WCOVERRUN",
        ["duration", "`JOBMAXOVERRUN`", "How long its jobs may run past their walltime."],
        |draft, entry| {
            draft.credential().overrun = some_time(entry)?;
            Ok(())
        },
    ),
    Row::new(
        "OCNODE",
        ["node", "none", "Where its preemptors run under `PREEMPTPOLICY OVERCOMMIT`."],
        |draft, entry| {
            draft.credential().overcommit_node = Some(values::name(entry.value, "a node")?);
            Ok(())
        },
    ),
    Row::new(
        "NODEACCESSPOLICY",
        ["as the plain parameter", "the plain parameter", "With whom its jobs share nodes."],
        |draft, entry| {
            let access = values::keyword(entry.value, &NodeAccess::KEYWORDS)?;
            draft.credential().node_access = Some(access);
            entry.changed("a class's NODEACCESSPOLICY holds; Maui discarded it");
            Ok(())
        },
    ),
    Row::new(
        "MAXPROCPERNODE/MAXPROCPERNODEPERQUEUE",
        ["integer", "none", "The most cores that its jobs hold on any one node."],
        |draft, entry| {
            let most = entry.integer(0..=u32::MAX.into())?;
            draft.credential().max_procs_per_node =
                (most > 0).then(|| (most, entry.name.span.line()));
            entry.changed("a class's MAXPROCPERNODE holds; Maui discarded it");
            Ok(())
        },
    ),
];

const QOS_FLAGS: Manual = ["flags", "none", "The rights of its jobs; credentials.md lists them."];
const QUEUE_TIME_WEIGHT: Manual = ["integer", "0", "Is added to `QUEUETIMEWEIGHT` for its jobs."];
const EXPANSION_WEIGHT: Manual = ["integer", "0", "Is added to `XFACTORWEIGHT` for its jobs."];
const QUEUE_TIME_TARGET: Manual =
    ["duration", "none", "Priority rises steeply as a job's wait nears this."];
const EXPANSION_TARGET: Manual =
    ["decimal", "none", "Priority rises steeply as a job's expansion factor nears this."];

const QOS: &[Row] = &[
    Row::new("QFLAGS", QOS_FLAGS, |draft, entry| flags::qos_flags(draft.credential(), entry)),
    Row::new("QTWEIGHT", QUEUE_TIME_WEIGHT, |draft, entry| {
        queue_time_weight(draft.credential(), entry)
    }),
    Row::new("XFWEIGHT", EXPANSION_WEIGHT, |draft, entry| {
        expansion_weight(draft.credential(), entry)
    }),
    Row::new("QTTARGET", QUEUE_TIME_TARGET, |draft, entry| {
        queue_time_target(draft.credential(), entry)
    }),
    Row::new("XFTARGET", EXPANSION_TARGET, |draft, entry| {
        expansion_target(draft.credential(), entry)
    }),
];

const fn old_form(meaning: &'static str) -> Manual {
    ["as in `QOSCFG`, with the QOS as index", "none", meaning]
}

pub const PLAIN: &[Row] = &[
    Row::new(
        "IGNPBSGROUPLIST",
        ["boolean", "`FALSE`", "Policy disregards a job's `group_list`."],
        |draft, entry| {
            draft.policy.credentials.ignore_group_list = values::boolean(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "FSSECONDARYGROUPS",
        [
            "boolean",
            "`FALSE`",
            "A job counts for its owner's first other group with an `FSTARGET`.",
        ],
        |draft, entry| {
            draft.policy.credentials.secondary_groups = values::boolean(entry.value)?;
            Ok(())
        },
    ),
    Row::new(
        "SYSTEMMAXJOBWALLTIME",
        ["duration", "none", "Longer jobs are blocked. It is also the last default for walltime."],
        |draft, entry| limits::system(draft, entry, Measure::Walltime),
    ),
    Row::new(
        "SYSTEMMAXPROCPERJOB",
        ["integer", "none", "Jobs with more cores are blocked."],
        |draft, entry| limits::system(draft, entry, Measure::Cores),
    ),
    Row::new(
        "SYSTEMMAXPROCSECONDPERJOB",
        ["integer", "none", "Jobs with more cores times walltime are blocked."],
        |draft, entry| limits::system(draft, entry, Measure::CoreSeconds),
    ),
    Row::new("QOSPRIORITY", old_form("The old form of `PRIORITY`."), |draft, entry| {
        priority(draft.old_qos(entry)?, entry)
    })
    .indexed(),
    Row::new("QOSFLAGS", old_form("The old form of `QFLAGS`."), |draft, entry| {
        flags::qos_flags(draft.old_qos(entry)?, entry)
    })
    .indexed(),
    Row::new("QOSQTWEIGHT", old_form("The old form of `QTWEIGHT`."), |draft, entry| {
        queue_time_weight(draft.old_qos(entry)?, entry)
    })
    .indexed(),
    Row::new("QOSXFWEIGHT", old_form("The old form of `XFWEIGHT`."), |draft, entry| {
        expansion_weight(draft.old_qos(entry)?, entry)
    })
    .indexed(),
    Row::new("QOSTARGETQT/QOSQTTARGET", old_form("The old form of `QTTARGET`."), |draft, entry| {
        queue_time_target(draft.old_qos(entry)?, entry)
    })
    .indexed(),
    Row::new("QOSTARGETXF/QOSXFTARGET", old_form("The old form of `XFTARGET`."), |draft, entry| {
        if entry.name.is("QOSXFTARGET") {
            entry.changed("this spelling counts; only Maui's manual had it");
        }
        expansion_target(draft.old_qos(entry)?, entry)
    })
    .indexed(),
];

fn signed(entry: &mut Entry) -> Result<i64, Diagnostic> {
    let value = entry.value;
    let (sign, digits) = value.text.strip_prefix('-').map_or((1, &*value.text), |it| (-1, it));
    let size = values::integer(&value.part(digits), 0..=1 << 62, entry.warnings())?;
    Ok(sign * size.cast_signed())
}

/// `None` for 0.
fn some_time(entry: &mut Entry) -> Result<Option<Seconds>, Diagnostic> {
    Ok(Some(entry.duration()?).filter(|time| time.0 > 0))
}

/// `None` for 0.
fn some_decimal(word: &Word) -> Result<Option<f64>, Diagnostic> {
    let number = word.text.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    let wrong = || word.is_not("a number of 0 or more").help("write digits, as in 25 or 2.5");
    Ok(Some(number.ok_or_else(wrong)?).filter(|number| *number > 0.0))
}

fn priority(settings: &mut CredentialSettings, entry: &mut Entry) -> Outcome {
    settings.priority = Some(signed(entry)?);
    Ok(())
}

fn queue_time_weight(settings: &mut CredentialSettings, entry: &mut Entry) -> Outcome {
    settings.queue_time_weight = signed(entry)?;
    Ok(())
}

fn expansion_weight(settings: &mut CredentialSettings, entry: &mut Entry) -> Outcome {
    settings.expansion_weight = signed(entry)?;
    Ok(())
}

fn queue_time_target(settings: &mut CredentialSettings, entry: &mut Entry) -> Outcome {
    settings.queue_time_target = some_time(entry)?;
    if settings.queue_time_target.is_some() {
        entry.changed("priority rises as the target nears; in Maui the wait made no difference");
    }
    Ok(())
}

fn expansion_target(settings: &mut CredentialSettings, entry: &mut Entry) -> Outcome {
    settings.expansion_target = some_decimal(entry.value)?;
    Ok(())
}

fn fairshare_target(draft: &mut Draft, entry: &mut Entry) -> Outcome {
    use FairshareMode::{AbsoluteCap, Ceiling, Floor, RelativeCap, Target};
    let text = entry.value.text.as_str();
    let marks = [('+', Floor), ('-', Ceiling), ('^', AbsoluteCap), ('%', RelativeCap)];
    let marked = marks.into_iter().find_map(|(mark, mode)| Some((text.strip_suffix(mark)?, mode)));
    let (number, mode) = marked.unwrap_or((text, Target));
    let origin = entry.name.span.line();
    draft.credential().fairshare = some_decimal(&entry.value.part(number))?
        .map(|value| FairshareTarget { value, mode, origin });
    Ok(())
}
