//! The messages of trqauthd, the daemon that vouches for the users of a client host.
//!
//! They are not DIS: each field ends in `|`, and a string is its length and then its text.

use bstr::ByteSlice;

use super::{Code, Rejection, WireError};

const VOUCH: u8 = 1;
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
        let string = |text: &str| format!("{}|{text}", text.len());
        let (server, user) = (string(server), string(user));
        format!(
            "{VOUCH}|{server}|{server_port}|{BY_PRIVILEGED_PORT}|{user}|{process}|{source_port}|"
        )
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
