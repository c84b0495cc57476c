//! The attributes of a job that are kept as text.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use smol_str::SmolStr;

use super::JobAttribute;

/// A list of names and values. Each job has a dozen, so the values lie end to end in one string.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Vec<(JobAttribute, SmolStr)>")]
pub struct JobTexts {
    /// With the lengths of their values, which no message lets come near the type's limit.
    names: Box<[(JobAttribute, u32)]>,
    values: Box<str>,
}

impl JobTexts {
    pub fn iter(&self) -> impl Iterator<Item = (JobAttribute, &str)> {
        self.names.iter().scan(&*self.values, |rest, (name, length)| {
            let (value, more) = rest.split_at_checked(*length as usize)?;
            *rest = more;
            Some((*name, value))
        })
    }

    pub fn without(&self, unwanted: JobAttribute) -> impl Iterator<Item = (JobAttribute, &str)> {
        self.iter().filter(move |(name, _)| *name != unwanted)
    }
}

impl<S: AsRef<str>> FromIterator<(JobAttribute, S)> for JobTexts {
    fn from_iter<I: IntoIterator<Item = (JobAttribute, S)>>(pairs: I) -> Self {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let values = || pairs.iter().map(|(_, value)| value.as_ref());
        // Of the right size at once, or each job would leave a gap in the heap.
        let mut joined = String::with_capacity(values().map(str::len).sum());
        joined.extend(values());
        let names = pairs.iter().map(|(name, value)| (*name, value.as_ref().len() as u32));
        Self { names: names.collect(), values: joined.into() }
    }
}

impl From<Vec<(JobAttribute, SmolStr)>> for JobTexts {
    fn from(pairs: Vec<(JobAttribute, SmolStr)>) -> Self {
        pairs.into_iter().collect()
    }
}

impl Serialize for JobTexts {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter())
    }
}

impl fmt::Debug for JobTexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_are_stored_as_a_list_of_pairs() {
        let json = r#"[["name","größe"],["join_path",""],["umask","a\u0000b"]]"#;
        let texts: JobTexts = serde_json::from_str(json).unwrap();
        assert_eq!(texts.iter().map(|it| it.1).collect::<Vec<_>>(), ["größe", "", "a\0b"]);
        assert_eq!(serde_json::to_string(&texts).unwrap(), json);
    }
}
