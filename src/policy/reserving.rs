//! The values that `SRCFG` and `setres` share. `grammar/reservation.ebnf` has their forms.

use enumset::EnumSet;
use itertools::Itertools;

use super::HostPattern;
use super::table::counted;
use crate::model::{
    AclEntry, AclMark, AclTest, Affinity, Comparison, Credential, CredentialKind, JobFlag,
    ReservationFlag, ReservedTask,
};
use crate::syntax::Diagnostic;
use crate::syntax::values::{self, Word};

const LIST_SEPARATORS: &[char] = &[',', ':', '|'];

/// Flags that Maui kept for itself or for grids.
const IDLE_FLAGS: [&str; 5] = ["ADVRES", "DEDICATEDNODE", "META", "STANDINGRES", "TIMEFLEX"];

pub fn hosts(
    value: &Word,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<(Word, HostPattern)>, Diagnostic> {
    value.items(&[','], "a list of hosts")?;
    let read = |word: Word| {
        let pattern = if word.is("ALL") || word.is("[ALL]") {
            HostPattern::All
        } else {
            HostPattern::Expression(values::host_expression(&word, warnings)?)
        };
        Ok((word, pattern))
    };
    values::host_expressions(value).into_iter().map(read).collect()
}

/// `RESOURCES`.
pub fn task(value: &Word, warnings: &mut Vec<Diagnostic>) -> Result<ReservedTask, Diagnostic> {
    let mut task = ReservedTask { cores: Some(0), ..ReservedTask::default() };
    let mut in_gres_list = false;
    for item in value.items(&[',', ';', '+'], "a list of resources")? {
        let (key, amount) =
            item.text.split_at(item.text.find([':', '=']).unwrap_or(item.text.len()));
        let amount = item.part(amount.get(1..).unwrap_or(amount));
        match key.to_uppercase().as_str() {
            "PROCS" if ["-1", "ALL", "[ALL]"].iter().any(|all| amount.is(all)) => task.cores = None,
            "PROCS" => {
                task.cores = Some(values::integer(&amount, 0..=u32::MAX.into(), warnings)?);
            }
            "MEM" => task.memory = values::size(&amount)?,
            "SWAP" => task.swap = values::size(&amount)?,
            "DISK" => task.disk = values::size(&amount)?,
            key if key == "GRES" || in_gres_list => {
                let (name, count) = counted(if key == "GRES" { &amount } else { &item })?;
                task.gres.insert(name, count.unwrap_or(1));
                in_gres_list = true;
            }
            _ => {
                let error = item.part(key).is_not("one of PROCS, MEM, SWAP, DISK, GRES");
                return Err(error.help("write, for example, RESOURCES=PROCS:1,MEM:512,GRES=gpu:1"));
            }
        }
    }
    task.gres.retain(|_, count| *count > 0);
    Ok(task)
}

pub fn flags(
    value: &Word,
    warnings: &mut Vec<Diagnostic>,
) -> Result<EnumSet<ReservationFlag>, Diagnostic> {
    let known = EnumSet::<ReservationFlag>::all().iter().map(|flag| (flag.into(), flag));
    let known: Vec<(&str, _)> = known.collect();
    let mut flags = EnumSet::new();
    for item in value.items(LIST_SEPARATORS, "a list of flags")? {
        if IDLE_FLAGS.iter().any(|idle| item.is(idle)) {
            let message = format!("the flag {} means nothing to a site's reservation", item.text);
            warnings.push(item.span.warning(message).help("it is skipped"));
        } else {
            flags |= values::keyword(&item, &known)?;
        }
    }
    Ok(flags)
}

pub(super) fn credential_kind(word: &Word) -> Result<CredentialKind, Diagnostic> {
    use CredentialKind::{Account, Class, Group, Qos, User};
    let kinds = [
        ("USER", User),
        ("GROUP", Group),
        ("ACCT", Account),
        ("ACCOUNT", Account),
        ("CLASS", Class),
        ("QOS", Qos),
    ];
    values::keyword(word, &kinds)
}

/// `USER:bob`.
pub fn owner(value: &Word) -> Result<Credential, Diagnostic> {
    let wrong = || value.is_not("an owner").help("write, for example, USER:bob or GROUP:staff");
    let (kind, name) = value.text.split_once(':').ok_or_else(wrong)?;
    let kind = credential_kind(&value.part(kind))?;
    Ok(Credential::new(kind, values::name(&value.part(name), "a name")?))
}

/// An entry of an access list without its one mark, and what the mark means.
fn marked(item: &Word) -> (Word, AclMark) {
    let text = item.text.as_str();
    let (bare, mark) = match (text.strip_prefix(['*', '!', '^']), text.chars().next_back()) {
        (Some(bare), _) => (bare, text.chars().next()),
        (None, last @ Some('*' | '!' | '^' | '+' | '=' | '-')) => (&text[..text.len() - 1], last),
        (None, _) => (text, None),
    };
    let mark = match mark {
        Some('*') => AclMark::Required,
        Some('!') => AclMark::Refused,
        Some('^') => AclMark::Excepted,
        Some('=') => AclMark::Plain(Affinity::Neutral),
        Some('-') => AclMark::Plain(Affinity::Negative),
        _ => AclMark::Plain(Affinity::Positive),
    };
    (item.part(bare), mark)
}

/// An access list of users, groups or the like.
pub fn names(
    value: &Word,
    kind: CredentialKind,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<AclEntry>, Diagnostic> {
    let entry = |item: &Word| {
        let (name, mark) = marked(item);
        let help = "write whole names, each with at most one of the marks + = - * ! ^";
        let text: &str = values::name(&name, "a name").map_err(|error| error.help(help))?;
        if text == "ALL" {
            let warning = name.span.warning("`ALL` is a name here, as in Maui, not everybody");
            warnings.push(warning.help("to admit every job, write MAXTIME=INFINITY"));
        }
        let test = match kind {
            CredentialKind::User => AclTest::User(text.into()),
            CredentialKind::Group => AclTest::Group(text.into()),
            CredentialKind::Account => AclTest::Account(text.into()),
            CredentialKind::Class => AclTest::Class(text.into()),
            CredentialKind::Qos => AclTest::Qos(text.into()),
        };
        Ok(AclEntry { test, mark })
    };
    value.items(LIST_SEPARATORS, "a list of names")?.iter().map(entry).collect()
}

pub fn job_attributes(value: &Word) -> Result<Vec<AclEntry>, Diagnostic> {
    let entry = |item: &Word| {
        let (name, mark) = marked(item);
        let flag = values::keyword(&name, &[("PREEMPTEE", JobFlag::Preemptee)])?;
        Ok(AclEntry { test: AclTest::Flag(flag), mark })
    };
    value.items(LIST_SEPARATORS, "a list of job attributes")?.iter().map(entry).try_collect()
}

/// The comparison that `word` starts with, if any, and the rest.
pub fn compared(word: &Word) -> Result<(Option<Comparison>, Word), Diagnostic> {
    use Comparison::{AtLeast, AtMost, Equal, Less, More, Unequal};
    let signs = [
        ("<", Less),
        ("<=", AtMost),
        ("=", Equal),
        ("==", Equal),
        ("<>", Unequal),
        (">=", AtLeast),
        (">", More),
    ];
    let rest = word.text.trim_start_matches(['<', '>', '=']);
    let sign = Some(&word.text[..word.text.len() - rest.len()]).filter(|sign| !sign.is_empty());
    let comparison = sign.map(|sign| values::keyword(&word.part(sign), &signs)).transpose()?;
    Ok((comparison, word.part(rest)))
}

/// `>=8*`: an access entry on a number, which `test` reads. Without a comparison it is a maximum.
pub fn limit(
    value: &Word,
    test: impl FnOnce(Comparison, &Word) -> Result<AclTest, Diagnostic>,
) -> Result<AclEntry, Diagnostic> {
    let (word, mark) = marked(value);
    let (comparison, number) = compared(&word)?;
    Ok(AclEntry { test: test(comparison.unwrap_or(Comparison::AtMost), &number)?, mark })
}
