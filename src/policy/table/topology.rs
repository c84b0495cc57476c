//! `TOPOLOGYCFG`.

use super::{Outcome, Row};
use crate::model::Seconds;
use crate::policy::LevelDraft;
use crate::policy::draft::Draft;
use crate::syntax::values::{self, Word};

pub const TOPOLOGYCFG: &[Row] = &[
    Row::new(
        "FEATURES",
        [
            "list",
            "none",
            "The nodes with one of these features form a group, and a job stays inside one group.",
        ],
        |draft, entry| {
            let items = entry.value.items(&[',', ':'], "a list of features")?;
            items.iter().try_for_each(|it| values::name::<&str>(it, "a feature").map(drop))?;
            draft.level(entry.index).features.extend(items);
            Ok(())
        },
    )
    .adding_up(),
    Row::new(
        "WAIT",
        [
            "duration",
            "`INFINITY`",
            "How long a job holds out for a single group, before it takes nodes of several.",
        ],
        |draft, entry| {
            let wait = entry.duration()?;
            draft.level(entry.index).wait = Some(wait).filter(|wait| *wait < Seconds::INFINITY);
            Ok(())
        },
    ),
];

impl Draft {
    pub(super) fn open_level(&mut self, index: &Word) -> Outcome {
        values::name::<&str>(index, "a level's name")?;
        self.level(index);
        Ok(())
    }

    fn level(&mut self, name: &Word) -> &mut LevelDraft {
        let known = self.topology.iter().position(|level| level.name.text == name.text);
        let at = known.unwrap_or_else(|| {
            self.topology.push(LevelDraft { name: name.clone(), features: Vec::new(), wait: None });
            self.topology.len() - 1
        });
        &mut self.topology[at]
    }
}
