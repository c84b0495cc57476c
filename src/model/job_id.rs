//! The id of a job, of an array or of one of its members.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The `12`, `12[]` or `12[3]` of `12[3].head`, in one word: `JobId(12)` is the plain job 12.
///
/// The lower half is the number. The upper half is 0 for a plain job, 1 for an array, and the index
/// plus 2 for a member. Ids sort by number, and an array before its members.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct JobId(pub u64);

impl JobId {
    pub const LAST_NUMBER: u64 = u32::MAX as u64;
    /// As in Torque.
    pub const LAST_INDEX: u32 = i32::MAX as u32;

    pub fn number(self) -> u64 {
        self.0 & Self::LAST_NUMBER
    }

    /// A member's index.
    pub fn index(self) -> Option<u32> {
        ((self.0 >> 32) as u32).checked_sub(2)
    }

    /// The array with this number.
    pub fn as_array(self) -> Self {
        Self(1 << 32 | self.number())
    }

    /// The member of the array with this number. `index` is at most [`JobId::LAST_INDEX`].
    pub fn member(self, index: u32) -> Self {
        Self((u64::from(index) + 2) << 32 | self.number())
    }

    pub fn is_array(self) -> bool {
        self == self.as_array()
    }

    /// The array that a member belongs to.
    pub fn array(self) -> Option<Self> {
        self.index().map(|_| self.as_array())
    }
}

impl Ord for JobId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.rotate_left(32).cmp(&other.0.rotate_left(32))
    }
}

impl PartialOrd for JobId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number();
        match self.index() {
            Some(index) => f.pad_integral(true, "", &format!("{number}[{index}]")),
            None if self.is_array() => f.pad_integral(true, "", &format!("{number}[]")),
            None => number.fmt(f),
        }
    }
}

impl fmt::Debug for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JobId({self})")
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a job id such as 12, 12[] or 12[3]")]
pub struct BadJobId;

impl FromStr for JobId {
    type Err = BadJobId;

    fn from_str(text: &str) -> Result<Self, BadJobId> {
        let read = |digits: &str| digits.parse::<u32>().map_err(|_| BadJobId);
        let Some((number, rest)) = text.split_once('[') else {
            return Ok(Self(read(text)?.into()));
        };
        let plain = Self(read(number)?.into());
        match rest.strip_suffix(']').ok_or(BadJobId)? {
            "" => Ok(plain.as_array()),
            index => match read(index)? {
                index @ ..=Self::LAST_INDEX => Ok(plain.member(index)),
                _ => Err(BadJobId),
            },
        }
    }
}

/// A number for a plain job, and text for the others.
impl Serialize for JobId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0 == self.number() { to.serialize_u64(self.0) } else { to.collect_str(self) }
    }
}

impl<'de> Deserialize<'de> for JobId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Number(u32),
            Text(smol_str::SmolStr),
        }
        match Written::deserialize(from)? {
            Written::Number(number) => Ok(Self(number.into())),
            Written::Text(text) => text.parse().map_err(de::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn ids_read_back_and_sort_by_number() {
        let texts = ["0", "11[2147483647]", "12", "12[]", "12[0]", "12[3]", "12[10]", "13"];
        let ids = texts.map(|text| text.parse::<JobId>().unwrap());
        assert_eq!(ids.map(|id| id.to_string()), texts);
        assert!(ids.is_sorted());
        assert_eq!((ids[5].index(), ids[5].array(), ids[3].array()), (Some(3), Some(ids[3]), None));
        for bad in ["", "[1]", "12[", "12[x]", "12[-1]", "12[2147483648]", "4294967296", "1[1]2"] {
            assert_eq!(bad.parse::<JobId>(), Err(BadJobId), "{bad}");
        }
    }

    #[test]
    fn a_plain_id_is_a_number_in_json() {
        let map = BTreeMap::from([(JobId(7), JobId(8).member(1)), (JobId(8).as_array(), JobId(9))]);
        let json = serde_json::to_string(&map).unwrap();
        assert_eq!(json, r#"{"7":"8[1]","8[]":9}"#);
        assert_eq!(serde_json::from_str::<BTreeMap<JobId, JobId>>(&json).unwrap(), map);
    }
}
