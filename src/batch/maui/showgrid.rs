//! Finished jobs by their size and their walltime.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::showstats::require_reader;
use super::{Asked, Question};
use crate::model::{Seconds, Subject, Tally, Timestamp};
use crate::wire::Rejection;

#[derive(Debug, Serialize, Deserialize)]
pub struct GridStatistics;

#[derive(Debug, Serialize, Deserialize)]
pub struct Grid {
    pub since: Timestamp,
    /// The upper bounds of the rows and of the columns. The last takes all that is larger.
    pub cores: Vec<u64>,
    pub walltimes: Vec<Seconds>,
    /// Those that have jobs.
    pub cells: Vec<Cell>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cell {
    pub cores: u64,
    pub walltime: Seconds,
    pub completed: Tally,
}

impl Grid {
    pub fn sum(&self, chosen: impl Fn(&Cell) -> bool) -> Tally {
        let cells = self.cells.iter().filter(|cell| chosen(cell));
        cells.fold(Tally::default(), |sum, cell| sum.plus(cell.completed))
    }
}

impl Question for GridStatistics {
    type Answer = Grid;

    fn answer(self, asked: &Asked) -> Result<Grid, Rejection> {
        require_reader(asked)?;
        let (statistics, policy) = (&asked.view.cluster.statistics, &asked.view.policy.records);
        let mut cells = BTreeMap::<_, Tally>::new();
        for (subject, tally) in &statistics.tallies {
            // The scales may have changed since the cell was filled.
            if let Subject::Cell { cores, walltime } = subject {
                let walltime = Seconds(policy.time_scale.bucket(walltime.0));
                let sum = cells.entry((policy.core_scale.bucket(*cores), walltime)).or_default();
                *sum = sum.plus(*tally);
            }
        }
        let cell = |((cores, walltime), completed)| Cell { cores, walltime, completed };
        Ok(Grid {
            since: statistics.period.began,
            cores: policy.core_scale.bounds().collect(),
            walltimes: policy.time_scale.bounds().map(Seconds).collect(),
            cells: cells.into_iter().map(cell).collect(),
        })
    }
}
