//! The messages of trqauthd, the daemon that vouches for the users of a client host.
//!
//! They are not DIS: each field ends in `|`, and a string is its length and then its text.

use bstr::ByteSlice;

use super::{Code, Rejection, WireError};

pub const SOCKET: &str = "/tmp/trqauthd-unix";
pub const CONSENT: &str = "0|0||";

const VOUCH: u8 = 1;
const STOP: u8 = 4;
const BY_PRIVILEGED_PORT: u8 = 1;

/// Asks trqauthd to tell a server whose connection it is that comes from `source_port`.
pub struct Vouch<'a> {
    pub server: &'a str,
    pub server_port: u16,
    pub user: &'a str,
    pub process: u32,
    pub source_port: u16,
}

impl Vouch<'_> {
    pub fn encode(&self) -> String {
        let Self { server, server_port, user, process, source_port } = self;
        let (server, user) = (string(server), string(user));
        format!(
            "{VOUCH}|{server}|{server_port}|{BY_PRIVILEGED_PORT}|{user}|{process}|{source_port}|"
        )
    }
}

fn string(text: &str) -> String {
    format!("{}|{text}", text.len())
}

pub fn stop_request(process: u32) -> String {
    format!("{STOP}|{}|{process}|", string("root"))
}

pub fn server_answer(host: &str, port: u16) -> String {
    format!("0|{}|{port}|", string(host))
}

pub fn refusal(Rejection { code, text }: &Rejection) -> String {
    format!("{}|{}|", code.0, string(text))
}

/// A request, without the fields that the kernel knows better.
#[derive(Debug, PartialEq, Eq)]
pub enum Plea {
    Vouch { user: String, source_port: u16, server_port: u16 },
    WhichServer,
    Stop,
}

impl Plea {
    pub fn decode(text: &[u8]) -> Result<Self, WireError> {
        let mut fields = Fields(text);
        match fields.number("request")? {
            VOUCH => {
                fields.string("server")?;
                let server_port = fields.number("server port")?;
                fields.number::<u8>("method")?;
                let user = fields.string("user")?;
                fields.number::<u32>("process")?;
                Ok(Self::Vouch { user, source_port: fields.number("source port")?, server_port })
            }
            STOP => fields.string("user").and(fields.number::<u32>("process")).and(Ok(Self::Stop)),
            // Which is it, which is it now, and is it there.
            2 | 3 | 5 => Ok(Self::WhichServer),
            value => Err(WireError::Unknown { field: "request", value: value.into() }),
        }
    }
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn number<N: std::str::FromStr>(&mut self, field: &'static str) -> Result<N, WireError> {
        let (digits, rest) = self.0.split_once_str("|").ok_or(WireError::Incomplete(field))?;
        self.0 = rest;
        digits.to_str_lossy().parse().map_err(|_| WireError::OutOfRange(field))
    }

    fn string(&mut self, field: &'static str) -> Result<String, WireError> {
        let length = self.number::<u16>(field)?.into();
        let Some((text, [_, rest @ ..])) = self.0.split_at_checked(length) else {
            return Err(WireError::Incomplete(field));
        };
        self.0 = rest;
        Ok(text.to_str_lossy().into())
    }
}

/// Reads trqauthd's whole answer: a code, and a text that says what went wrong.
pub fn verdict(answer: &[u8]) -> Result<Result<(), Rejection>, WireError> {
    let (code, rest) = answer.split_once_str("|").ok_or(WireError::Incomplete("code"))?;
    let code = code.to_str_lossy().parse().map_err(|_| WireError::OutOfRange("code"))?;
    let (_length, text) = rest.split_once_str("|").unwrap_or_default();
    Ok(match (Code(code), text.to_str_lossy().trim_end_matches(['|', '\n'])) {
        (Code::OK, _) => Ok(()),
        (code, "") => Err(code.plain()),
        (code, text) => Err(Rejection { code, text: text.into() }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_request_is_the_one_that_stock_clients_send() {
        let vouch = Vouch {
            server: "head",
            server_port: 15001,
            user: "carol",
            process: 30023,
            source_port: 55690,
        };
        assert_eq!(vouch.encode(), "1|4|head|15001|1|5|carol|30023|55690|");
    }

    #[test]
    fn a_request_is_read_once_it_is_whole() {
        let sent = b"1|4|head|15001|1|5|ca|ol|30023|55690|";
        let plea = Plea::Vouch { user: "ca|ol".into(), source_port: 55690, server_port: 15001 };
        assert_eq!(Plea::decode(sent).unwrap(), plea);
        for length in 0..sent.len() {
            assert!(matches!(Plea::decode(&sent[..length]), Err(WireError::Incomplete(_))));
        }
        assert_eq!(Plea::decode(stop_request(7).as_bytes()).unwrap(), Plea::Stop);
        assert!(matches!(Plea::decode(b"9|"), Err(WireError::Unknown { .. })));
        assert_eq!(server_answer("head", 15001), "0|4|head|15001|");
    }

    #[test]
    fn only_code_zero_is_consent() {
        assert_eq!(verdict(b"0|0||").unwrap(), Ok(()));
        let refusal = Rejection { code: Code::NOT_PERMITTED, text: "a|b".into() };
        assert_eq!(verdict(b"15007|3|a|b|").unwrap(), Err(refusal));
        assert_eq!(verdict(b"15007|0||").unwrap(), Err(Code::NOT_PERMITTED.plain()));
        for garbled in [&b""[..], b"0", b"|0||", b"yes|0||"] {
            assert!(verdict(garbled).is_err());
        }
    }
}
