//! Finding `lanai attach`, which takes Maui's commands where the batch server is not Lanai's.

use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::{Client, ClientError};
use crate::model::Duty;
use crate::net::Endpoint;
use crate::site::{Home, Site, SiteFiles, maui_home};
use crate::wire::{Attribute, Code, ObjectKind};

const CONNECT_TIME: Duration = Duration::from_secs(1);

/// On this host by its socket, and on another where maui.cfg led Maui's commands.
pub fn attached_scheduler() -> Option<Endpoint> {
    let base = Home::named().unwrap_or_else(|| Home::at(maui_home()));
    let homes = [Duty::Attach, Duty::Watch].map(|duty| base.of_scheduler(duty));
    if let Some(home) = homes.iter().find(|home| home.is_served()) {
        return Some(Endpoint::Unix(home.server_socket()));
    }
    if matches!(Home::server(), Ok(Endpoint::Unix(_))) {
        return None;
    }
    let policy = Site::load(&SiteFiles::find()).ok()?.policy;
    let (host, port) = (policy.server_host?, policy.attach.command_port);
    let mut addresses = (host.as_str(), port).to_socket_addrs().ok()?;
    let listens = addresses.any(|it| TcpStream::connect_timeout(&it, CONNECT_TIME).is_ok());
    listens.then_some(Endpoint::Tcp(host, port))
}

impl Client {
    /// A stock server may leave one of Maui's commands unanswered for ever. It shows itself by
    /// refusing an attribute that it does not know, or as 2.5 by refusing the protocol's version.
    pub fn is_stock_server(&mut self) -> bool {
        let unknown = vec![Attribute::new("lanai", "")];
        self.server_host().is_some()
            && matches!(
                self.status(ObjectKind::Server, "", unknown),
                Err(ClientError::Rejected(it))
                    if matches!(it.code, Code::UNKNOWN_ATTRIBUTE | Code::BAD_ENCODING)
            )
    }
}
