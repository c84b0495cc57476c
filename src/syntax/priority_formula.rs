//! `PRIORITYF`, a weighted sum of names.

use nom::branch::alt;
use nom::character::complete::{alpha1, alphanumeric0, char, one_of, space0};
use nom::combinator::{opt, recognize, verify};
use nom::multi::{fold_many0, many0};
use nom::number::complete::recognize_float;
use nom::sequence::{preceded, terminated};
use nom::{IResult, Parser};

use super::Diagnostic;
use super::values::Word;

#[derive(Debug)]
pub struct Term {
    pub weight: f64,
    pub name: Word,
    /// `LOAD*2`, where Maui dropped the number.
    pub weight_follows: bool,
}

type Parsed<'a, T> = IResult<&'a str, T, ()>;

pub fn parse(formula: &Word) -> Result<Vec<Term>, Diagnostic> {
    let (rest, terms) = many0(term).parse(&formula.text).unwrap_or((&formula.text, Vec::new()));
    if terms.is_empty() || !rest.trim().is_empty() {
        let error = formula.part(rest.trim()).is_not("a term of a weighted sum");
        return Err(error.help("write it like 'APROCS - 0.5*LOAD', without brackets or division"));
    }
    let term =
        |(weight, name, weight_follows)| Term { weight, name: formula.part(name), weight_follows };
    Ok(terms.into_iter().map(term).collect())
}

fn term(input: &str) -> Parsed<'_, (f64, &str, bool)> {
    let sign = fold_many0(one_of("+- \t"), || 1.0, |sign, c| if c == '-' { -sign } else { sign });
    let times = || (space0, char('*'), space0);
    let before = (terminated(number, (opt(times()), space0)), name).map(|(n, it)| (n, it, false));
    let after = (name, opt(preceded(times(), number)))
        .map(|(name, weight)| (weight.unwrap_or(1.0), name, weight.is_some()));
    let (rest, (sign, (weight, name, follows))) = (sign, alt((before, after))).parse(input)?;
    Ok((rest, (sign * weight, name, follows)))
}

fn number(input: &str) -> Parsed<'_, f64> {
    verify(recognize_float.map_res(str::parse), |it: &f64| it.is_finite()).parse(input)
}

fn name(input: &str) -> Parsed<'_, &str> {
    recognize((alpha1, alphanumeric0)).parse(input)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{Source, examples};

    fn read(text: &str) -> Result<Vec<Term>, Diagnostic> {
        let source = Source::new("test", text);
        parse(&Word { text: text.into(), span: source.span_of(&source.text) })
    }

    #[test]
    fn the_grammar_and_the_parser_agree() {
        examples::check(include_str!("../../grammar/priority-formula.ebnf"), |text| {
            read(text).err().map(|error| error.to_string())
        });
    }

    #[test]
    fn signs_multiply_and_a_weight_may_stand_on_either_side() {
        let terms = read("6*LOAD + -.5 * CMEM - -JOBCOUNT -SPEED*2").unwrap();
        let terms: Vec<_> = terms.iter().map(|it| (it.weight, it.name.text.as_str())).collect();
        assert_eq!(terms, [(6.0, "LOAD"), (-0.5, "CMEM"), (1.0, "JOBCOUNT"), (-2.0, "SPEED")]);
    }
}
