//! How a mom and `qsub -I` greet each other, before the terminal's bytes flow.
//!
//! The mom calls and sends a [`Call`]; qsub answers with a [`Terminal`]. Torque pads their fields
//! and never reads the padding, so Lanai's qsub and mom each put half of a secret there.
//!
//! Lanai's mom then calls Lanai's qsub a second time, and is told each new size of the window. Any
//! further call carries a connection to the X display.

use bstr::ByteSlice;

/// The variable of a job that holds the secret.
pub const SECRET_VARIABLE: &str = "LANAI_TERMINAL";
/// That of the X display 0.
pub const X_PORT: u16 = 6000;
const FIELD: usize = 80;

/// The mom's half of a secret, and qsub's.
pub fn halves(secret: &[u8]) -> (&[u8], &[u8]) {
    secret.split_at(secret.len() / 2)
}

fn pad(text: &[u8], hidden: &[u8], size: usize) -> Vec<u8> {
    let mut field = bstr::join("\0", [text, hidden]);
    field.truncate(size - 1);
    field.resize(size, 0);
    field
}

fn unpad(field: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = field.split(|byte| *byte == 0);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

#[derive(Debug, PartialEq, Eq)]
pub struct Call<'a> {
    /// Its id, or `PBS:` and why it cannot start.
    pub job: &'a [u8],
    pub secret: &'a [u8],
}

impl<'a> Call<'a> {
    pub const SIZE: usize = 1047;

    pub fn encode(&self) -> Vec<u8> {
        pad(self.job, self.secret, Self::SIZE)
    }

    pub fn decode(bytes: &'a [u8]) -> Self {
        let (job, secret) = unpad(bytes);
        Self { job, secret }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Terminal<'a> {
    /// `$TERM`.
    pub kind: &'a [u8],
    /// Those for interrupt, quit, erase, kill, end of file and suspend.
    pub keys: [u8; 6],
    /// Rows, columns, and the width and height in pixels.
    pub size: [u16; 4],
    pub secret: &'a [u8],
}

impl<'a> Terminal<'a> {
    pub const SIZE: usize = FIELD + 6 + FIELD;

    pub fn encode(&self) -> Vec<u8> {
        let [rows, columns, width, height] = self.size;
        let size = format!("WINSIZE {rows},{columns},{width},{height}");
        let kind = pad(&[b"TERM=", self.kind].concat(), b"", FIELD);
        [kind, self.keys.into(), pad(size.as_bytes(), self.secret, FIELD)].concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (kind, rest) = bytes.split_at_checked(FIELD)?;
        let (keys, rest) = rest.split_first_chunk()?;
        let (size, secret) = unpad(rest);
        let size = size.strip_prefix(b"WINSIZE ")?.to_str().ok()?.split(',');
        let size: Vec<u16> = size.map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let kind = unpad(kind).0.strip_prefix(b"TERM=")?;
        Some(Self { kind, keys: *keys, size: size.try_into().ok()?, secret })
    }
}

/// What [`Terminal::size`] has become.
pub type Resize = [u8; 8];

pub fn encode_size(size: [u16; 4]) -> Resize {
    std::array::from_fn(|at| size[at / 2].to_be_bytes()[at % 2])
}

pub fn decode_size(bytes: Resize) -> [u16; 4] {
    std::array::from_fn(|at| u16::from_be_bytes([bytes[2 * at], bytes[2 * at + 1]]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [u8; 6] = *b"\x03\x1c\x7f\x15\x04\x1a";

    #[test]
    fn torques_qsub_leaves_rubbish_in_the_padding() {
        let field = |text: &'static str| text.bytes().chain([0]).chain([0xd3; FIELD]).take(FIELD);
        let bytes: Vec<_> =
            field("TERM=xterm").chain(KEYS).chain(field("WINSIZE 24,80,0,0")).collect();
        let terminal = Terminal::decode(&bytes).unwrap();
        assert_eq!((terminal.kind, terminal.keys), (&b"xterm"[..], KEYS));
        assert_eq!(terminal.size, [24, 80, 0, 0]);
        assert_eq!(Terminal::decode(&bytes[..90]), None);
    }

    #[test]
    fn the_fields_keep_their_size_whatever_they_hold() {
        let terminal =
            Terminal { kind: &[b'x'; 200], keys: KEYS, size: [u16::MAX; 4], secret: &[b'7'; 32] };
        let bytes = terminal.encode();
        assert_eq!(bytes.len(), Terminal::SIZE);
        assert_eq!(Terminal::decode(&bytes), Some(Terminal { kind: &[b'x'; 74], ..terminal }));
        let call = Call { job: b"12.head", secret: b"half" };
        let bytes = call.encode();
        assert_eq!((bytes.len(), Call::decode(&bytes)), (Call::SIZE, call));
    }
}
