//! Holds as Torque spells them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::resources::bad_value;
use crate::model::Hold;
use crate::wire::Rejection;

pub fn parse(letters: &str) -> Result<BTreeSet<Hold>, Rejection> {
    let hold = |letter| match letter {
        'u' => Ok(Hold::User),
        'o' => Ok(Hold::Operator),
        's' => Ok(Hold::System),
        _ => Err(bad_value("Hold_Types", letters, "expected n, or some of u, o and s")),
    };
    letters.chars().filter(|letter| *letter != 'n').map(hold).collect()
}

pub fn letters(holds: &BTreeSet<Hold>) -> String {
    let letter = |hold: &Hold| match hold {
        Hold::User => 'u',
        Hold::Operator => 'o',
        Hold::System | Hold::Batch | Hold::Stranded => 's',
    };
    if holds.is_empty() { "n".into() } else { holds.iter().map(letter).dedup().collect() }
}
