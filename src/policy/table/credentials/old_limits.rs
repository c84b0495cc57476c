//! `MAXJOBPERUSERCOUNT` and its kin, the old form of the limits of `DEFAULT`.

use super::limits::limit;
use super::{Outcome, Row};
use crate::model::CredentialKind::{self, Account, Group, User};
use crate::policy::Measure::{self, CoreSeconds, Cores, Equivalents, Jobs, Nodes};
use crate::policy::Reach::{self, Idle, Running};
use crate::policy::draft::Draft;
use crate::policy::reader::Entry;
use crate::policy::{CredentialPolicy, Limit};
use crate::syntax::values;

type Key = (CredentialKind, Reach, Measure);

#[derive(Default)]
pub struct OldLimits {
    hard: Vec<(Key, Limit)>,
    soft: Vec<(Key, u64)>,
    switched_on: Vec<(Key, bool)>,
}

fn last<T>(values: &[(Key, T)], key: Key) -> Option<&T> {
    values.iter().rfind(|(it, _)| *it == key).map(|(_, value)| value)
}

impl OldLimits {
    /// The new form wins.
    pub fn finish(&self, policy: &mut CredentialPolicy) {
        for &(key @ (kind, reach, measure), _) in &self.hard {
            let on = last(&self.switched_on, key) != Some(&false);
            let Some(limit) = last(&self.hard, key).filter(|_| on) else { continue };
            let soft = last(&self.soft, key).filter(|soft| **soft > 0);
            let soft = soft.map_or(limit.soft, |soft| limit.hard.min(*soft));
            let limits = &mut policy.defaults.entry(kind).or_default().limits;
            if limits.get(reach, measure).is_none() {
                limits.set(Limit { soft, ..limit.clone() });
            }
        }
    }
}

macro_rules! rows {
    ($($stem:literal $key:tt $new:literal,)*) => {
        pub const OLD_LIMITS: &[Row] = &[$(
            Row::new(
                concat!($stem, "COUNT"),
                ["integer", "none", concat!("The old form of `", $new, "`.")],
                |draft, entry| hard(draft, entry, $key),
            ),
            Row::new(
                concat!("S", $stem, "COUNT"),
                ["integer", "the hard limit", concat!("The soft limit to `", $stem, "COUNT`.")],
                |draft, entry| soft(draft, entry, $key),
            ),
            Row::new(
                concat!($stem, "POLICY"),
                ["boolean", "`ON`", concat!("Whether `", $stem, "COUNT` holds.")],
                |draft, entry| switch(draft, entry, $key),
            ),
        )*];
    };
}

rows! {
    "MAXJOBPERUSER" (User, Running, Jobs) "USERCFG[DEFAULT] MAXJOB",
    "MAXPROCPERUSER" (User, Running, Cores) "USERCFG[DEFAULT] MAXPROC",
    "MAXNODEPERUSER" (User, Running, Nodes) "USERCFG[DEFAULT] MAXNODE",
    "MAXPEPERUSER" (User, Running, Equivalents) "USERCFG[DEFAULT] MAXPE",
    "MAXPROCSECONDPERUSER" (User, Running, CoreSeconds) "USERCFG[DEFAULT] MAXPS",
    "MAXJOBQUEUEDPERUSER" (User, Idle, Jobs) "USERCFG[DEFAULT] MAXIJOB",
    "MAXJOBPERGROUP" (Group, Running, Jobs) "GROUPCFG[DEFAULT] MAXJOB",
    "MAXPROCPERGROUP" (Group, Running, Cores) "GROUPCFG[DEFAULT] MAXPROC",
    "MAXPROCSECONDPERGROUP" (Group, Running, CoreSeconds) "GROUPCFG[DEFAULT] MAXPS",
    "MAXJOBQUEUEDPERGROUP" (Group, Idle, Jobs) "GROUPCFG[DEFAULT] MAXIJOB",
    "MAXJOBPERACCOUNT" (Account, Running, Jobs) "ACCOUNTCFG[DEFAULT] MAXJOB",
    "MAXPROCPERACCOUNT" (Account, Running, Cores) "ACCOUNTCFG[DEFAULT] MAXPROC",
    "MAXPROCSECONDPERACCOUNT" (Account, Running, CoreSeconds) "ACCOUNTCFG[DEFAULT] MAXPS",
    "MAXJOBQUEUEDPERACCOUNT" (Account, Idle, Jobs) "ACCOUNTCFG[DEFAULT] MAXIJOB",
}

fn hard(draft: &mut Draft, entry: &mut Entry, key: Key) -> Outcome {
    let limit = limit(entry, key.1, key.2)?;
    let skipped =
        matches!(key, (Group | Account, Idle, _) | (Group | Account, _, Cores) | (.., Equivalents));
    if skipped && limit.hard > 0 {
        entry.changed("this limit holds; in Maui it bound nobody");
    }
    draft.credentials.old_limits.hard.push((key, limit));
    Ok(())
}

fn soft(draft: &mut Draft, entry: &mut Entry, key: Key) -> Outcome {
    draft.credentials.old_limits.soft.push((key, limit(entry, key.1, key.2)?.hard));
    Ok(())
}

fn switch(draft: &mut Draft, entry: &mut Entry, key: Key) -> Outcome {
    draft.credentials.old_limits.switched_on.push((key, values::boolean(entry.value)?));
    Ok(())
}
