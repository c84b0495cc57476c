//! The value of `-t`. See `grammar/array.ebnf`.

use nom::character::complete::{char, u32 as number};
use nom::combinator::{all_consuming, opt};
use nom::multi::separated_list0;
use nom::sequence::preceded;
use nom::{IResult, Parser};

use crate::model::{Indexes, JobId};

#[derive(Debug, PartialEq, Eq)]
pub struct ArrayRequest {
    /// `None` for a slot limit alone.
    pub indexes: Option<Indexes>,
    pub slot_limit: Option<u32>,
}

type Written = (Vec<(u32, Option<u32>)>, Option<u32>);

fn request(input: &str) -> IResult<&str, Written, ()> {
    let spans = separated_list0(char(','), (number, opt(preceded(char('-'), number))));
    all_consuming((spans, opt(preceded(char('%'), number)))).parse(input)
}

pub fn parse(text: &str) -> Result<ArrayRequest, String> {
    let Some((_, (spans, slot_limit))) = request(text).ok().filter(|_| !text.is_empty()) else {
        let step = if text.contains(':') { "; a range has no step" } else { "" };
        return Err(format!("write indexes like 0-99 or 1,5,10-20, and %5 to run 5 at once{step}"));
    };
    let span = |(first, last): (u32, Option<u32>)| match last.unwrap_or(first) {
        last if last < first => Err(format!("{first}-{last} falls; write {last}-{first}")),
        last if last > JobId::LAST_INDEX => {
            Err(format!("an index is at most {}", JobId::LAST_INDEX))
        }
        last => Ok(first..=last),
    };
    if slot_limit == Some(0) {
        return Err("with %0 no member would ever run".into());
    }
    let indexes: Indexes = spans.into_iter().map(span).collect::<Result<_, _>>()?;
    Ok(ArrayRequest { indexes: Some(indexes).filter(|it| !it.is_empty()), slot_limit })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::examples;

    #[test]
    fn the_grammar_and_the_parser_agree() {
        examples::check(include_str!("../../grammar/array.ebnf"), |text| parse(text).err());
        let request = parse("9,1-3,2%4").unwrap();
        assert_eq!(
            (request.indexes.unwrap().to_string(), request.slot_limit),
            ("1-3,9".into(), Some(4))
        );
        assert!(parse("").is_err());
    }
}
