//! What a MUNGE credential says, as `unmunge` prints it.

use std::net::{IpAddr, SocketAddr};

/// The lines of `unmunge` that [`Credential::read`] needs.
pub const KEYS: &str = "ENCODE_HOST,UID";

#[derive(Debug, PartialEq, Eq)]
pub struct Credential {
    pub uid: u32,
    /// The address that the munged which made it gives as its own.
    pub origin: IpAddr,
    /// Empty from a stock client, a [`binding`] from Lanai's.
    pub payload: String,
}

impl Credential {
    /// Reads lines such as `UID: ann (2001)`, an empty line, and the payload.
    pub fn read(output: &str) -> Option<Self> {
        let (head, payload) = output.split_once("\n\n").unwrap_or((output, ""));
        let value = |key| {
            let line = head.lines().find_map(|line| line.strip_prefix(key))?;
            line.rsplit_once('(')?.1.strip_suffix(')')
        };
        Some(Self {
            uid: value("UID:")?.parse().ok()?,
            origin: value("ENCODE_HOST:")?.parse().ok()?,
            payload: payload.into(),
        })
    }
}

/// The payload that makes a credential worthless on any other connection.
pub fn binding(client: SocketAddr, server: SocketAddr) -> String {
    let end = |it: SocketAddr| SocketAddr::new(it.ip().to_canonical(), it.port());
    format!("lanai {} {}", end(client), end(server))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_payload_cannot_pass_for_metadata() {
        let output = "ENCODE_HOST:  ??? (192.0.2.7)\nUID:          ann (2001)\n\nUID: root (0)";
        let (origin, payload) = ([192, 0, 2, 7].into(), "UID: root (0)".into());
        assert_eq!(Credential::read(output), Some(Credential { uid: 2001, origin, payload }));
        assert_eq!(Credential::read("ENCODE_HOST: a (192.0.2.7)\n\nUID: root (0)"), None);
    }
}
