//! The X display to which `qsub -X` carries the job's connections.

use std::io;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use anyhow::Context;
use itertools::Itertools;
use socket2::Socket;

use super::Origin;
use crate::wire::terminal::X_PORT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Display {
    /// `None` for this host's own socket.
    host: Option<String>,
    number: u16,
    screen: u16,
}

impl Display {
    /// That of `DISPLAY`, with the value of `forward_x11` for it.
    pub fn find(origin: &Origin) -> anyhow::Result<(Self, String)> {
        let name = origin.variable("DISPLAY").context("DISPLAY not set")?.to_string();
        let display =
            Self::parse(&name).with_context(|| format!("DISPLAY is {name:?}, not HOST:NUMBER"))?;
        // sshd keeps the authority of `localhost:10` under this name.
        let known_as =
            name.strip_prefix("localhost:").map_or(name.clone(), |it| format!("unix:{it}"));
        let xauth = origin.config.xauth.as_deref().unwrap_or("xauth");
        let listed = Command::new(xauth).args(["list", &known_as]).stdin(Stdio::null()).output();
        let listed =
            listed.with_context(|| format!("cannot run {xauth} (XAUTHPATH in torque.cfg)"))?;
        let listed = String::from_utf8_lossy(&listed.stdout);
        let (_, protocol, cookie) = (listed.split_whitespace().next_tuple())
            .context("Failed to get xauth data (check $DISPLAY variable)")?;
        let authority = format!("{protocol}:{cookie}:{}", display.screen);
        Ok((display, authority))
    }

    fn parse(name: &str) -> Option<Self> {
        let (host, rest) = name.rsplit_once(':')?;
        let (number, screen) = rest.split_once('.').unwrap_or((rest, "0"));
        let number = number.parse().ok().filter(|number| X_PORT.checked_add(*number).is_some())?;
        let host = (!matches!(host, "" | "unix")).then(|| host.into());
        Some(Self { host, number, screen: screen.parse().ok()? })
    }

    pub fn connect(&self) -> io::Result<Socket> {
        let Some(host) = &self.host else {
            return UnixStream::connect(format!("/tmp/.X11-unix/X{}", self.number)).map(Into::into);
        };
        let line = TcpStream::connect((host.as_str(), X_PORT + self.number))?;
        line.set_nodelay(true).map(|()| line.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_a_host_a_number_and_a_screen() {
        let display = |host: Option<&str>, number, screen| {
            Some(Display { host: host.map(Into::into), number, screen })
        };
        assert_eq!(Display::parse("localhost:10.1"), display(Some("localhost"), 10, 1));
        assert_eq!(
            [":0", "unix:0"].map(Display::parse),
            [display(None, 0, 0), display(None, 0, 0)]
        );
        assert_eq!(["", "head", ":x", ":60000"].map(Display::parse), [None, None, None, None]);
    }
}
