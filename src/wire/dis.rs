//! DIS, Torque's encoding: ASCII integers and counted strings, with no framing.

use std::io::{self, BufRead, Read};

use bstr::BString;

/// The longest id, name or host.
pub const MAX_NAME: usize = 1 << 12;
/// The longest attribute value, script chunk or status string.
pub const MAX_VALUE: usize = 4 << 20;
/// The most entries in one list of attributes, files or status strings.
pub const MAX_ITEMS: usize = 1 << 16;
/// The most digits in an integer, as in `u64::MAX`.
const MAX_DIGITS: u64 = 20;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    /// More bytes may still complete it.
    #[error("the message ends inside its {0}")]
    Incomplete(&'static str),
    #[error("the {field} is not a DIS integer: unexpected byte '{}'", byte.escape_ascii())]
    NotInteger { field: &'static str, byte: u8 },
    #[error("the {0} is out of range")]
    OutOfRange(&'static str),
    #[error("the {field} has length {length}, above the limit of {limit}")]
    TooLong { field: &'static str, length: usize, limit: usize },
    #[error("the {0} is not UTF-8 text")]
    NotText(&'static str),
    #[error("unknown {field} {value}")]
    Unknown { field: &'static str, value: i64 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A byte slice, or a stream that waits for more.
pub trait Source: BufRead {}

impl<T: BufRead> Source for T {}

pub trait Message: Sized {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError>;

    fn write(&self, to: &mut Writer);

    /// Takes one message off the front of `source`.
    fn decode(source: &mut impl Source) -> Result<Self, WireError> {
        Self::read(&mut Reader(source))
    }

    fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        self.write(&mut writer);
        writer.into_bytes()
    }
}

/// Each method takes the name of the field, for its errors.
pub struct Reader<S>(pub(super) S);

impl<S: Source> Reader<S> {
    fn byte(&mut self, field: &'static str) -> Result<u8, WireError> {
        let byte = self.0.fill_buf()?.first().copied().ok_or(WireError::Incomplete(field))?;
        self.0.consume(1);
        Ok(byte)
    }

    fn digits(&mut self, first: u8, count: u64, field: &'static str) -> Result<u64, WireError> {
        let mut value = 0_u64;
        for position in 0..count {
            let byte = if position == 0 { first } else { self.byte(field)? };
            let digit =
                char::from(byte).to_digit(10).ok_or(WireError::NotInteger { field, byte })?;
            value = (value.checked_mul(10).and_then(|tens| tens.checked_add(digit.into())))
                .ok_or(WireError::OutOfRange(field))?;
        }
        Ok(value)
    }

    pub fn number<N: TryFrom<i128>>(&mut self, field: &'static str) -> Result<N, WireError> {
        let mut count = 1;
        // Twenty digits need two counts. One more is allowed, as trqauthd writes a redundant 1.
        for _ in 0..4 {
            match self.byte(field)? {
                sign @ (b'+' | b'-') => {
                    let first = self.byte(field)?;
                    let size = i128::from(self.digits(first, count, field)?);
                    let value = if sign == b'-' { -size } else { size };
                    return N::try_from(value).map_err(|_| WireError::OutOfRange(field));
                }
                first @ b'1'..=b'9' => count = self.digits(first, count, field)?,
                byte => return Err(WireError::NotInteger { field, byte }),
            }
            if count > MAX_DIGITS {
                break;
            }
        }
        Err(WireError::OutOfRange(field))
    }

    /// A number that selects one of several alternatives.
    pub fn choice<T>(
        &mut self,
        field: &'static str,
        select: impl FnOnce(u8) -> Option<T>,
    ) -> Result<T, WireError> {
        let value: i64 = self.number(field)?;
        u8::try_from(value).ok().and_then(select).ok_or(WireError::Unknown { field, value })
    }

    fn length(&mut self, field: &'static str, limit: usize) -> Result<usize, WireError> {
        match self.number(field)? {
            length if length > limit => Err(WireError::TooLong { field, length, limit }),
            length => Ok(length),
        }
    }

    /// Memory grows with the bytes that arrive, not with the length that is claimed.
    pub fn bytes(&mut self, field: &'static str, limit: usize) -> Result<BString, WireError> {
        let length = self.length(field, limit)?;
        let mut bytes = Vec::with_capacity(length.min(MAX_NAME));
        if self.0.by_ref().take(length as u64).read_to_end(&mut bytes)? < length {
            return Err(WireError::Incomplete(field));
        }
        Ok(bytes.into())
    }

    pub fn text(&mut self, field: &'static str, limit: usize) -> Result<String, WireError> {
        String::from_utf8(self.bytes(field, limit)?.into()).map_err(|_| WireError::NotText(field))
    }

    pub fn name(&mut self, field: &'static str) -> Result<String, WireError> {
        self.text(field, MAX_NAME)
    }

    /// A count, then that many items.
    pub fn list<T>(
        &mut self,
        field: &'static str,
        limit: usize,
        mut item: impl FnMut(&mut Self) -> Result<T, WireError>,
    ) -> Result<Vec<T>, WireError> {
        (0..self.length(field, limit)?).map(|_| item(self)).collect()
    }

    /// A 0, or a 1 and then the item.
    pub fn optional<T>(
        &mut self,
        field: &'static str,
        item: impl FnOnce(&mut Self) -> Result<T, WireError>,
    ) -> Result<Option<T>, WireError> {
        if self.number::<u64>(field)? == 0 { Ok(None) } else { item(self).map(Some) }
    }
}

#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub fn number(&mut self, value: impl Into<i128>) -> &mut Self {
        let value = value.into();
        let digits = value.unsigned_abs().to_string();
        self.count(digits.len());
        self.0.push(if value < 0 { b'-' } else { b'+' });
        self.0.extend(digits.bytes());
        self
    }

    fn count(&mut self, count: usize) {
        if count > 1 {
            let digits = count.to_string();
            self.count(digits.len());
            self.0.extend(digits.bytes());
        }
    }

    pub fn length(&mut self, length: usize) -> &mut Self {
        self.number(length as u64)
    }

    pub fn string(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.length(bytes.as_ref().len()).0.extend(bytes.as_ref());
        self
    }

    pub fn optional(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.number(1).string(text),
            None => self.number(0),
        }
    }

    pub fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&T, &mut Self)) -> &mut Self {
        self.length(items.len());
        for item in items {
            write(item, self);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Result<i64, WireError> {
        Reader(text.as_bytes()).number("test")
    }

    #[test]
    fn integers_are_written_and_read_as_torque_does() {
        let cases = [(0, "+0"), (-3, "-3"), (15001, "5+15001"), (1798199212, "210+1798199212")];
        for (value, text) in cases {
            assert_eq!(Writer(Vec::new()).number(value).0, text.as_bytes());
            assert_eq!(number(text).unwrap(), value);
        }
        assert_eq!(number("1+5").unwrap(), 5);
    }

    #[test]
    fn bad_integers_are_told_from_unfinished_ones() {
        assert!(matches!(number("5+150"), Err(WireError::Incomplete(_))));
        assert!(matches!(number("0+1"), Err(WireError::NotInteger { byte: b'0', .. })));
        assert!(matches!(number("GET /"), Err(WireError::NotInteger { byte: b'G', .. })));
        for endless in ["11111111", "299+", "220+99999999999999999999"] {
            assert!(matches!(number(endless), Err(WireError::OutOfRange(_))), "{endless}");
        }
    }

    #[test]
    fn a_length_is_checked_before_its_bytes_arrive() {
        let error = Reader(&b"9+999999999"[..]).name("job id").unwrap_err();
        assert_eq!(error.to_string(), "the job id has length 999999999, above the limit of 4096");
    }
}
