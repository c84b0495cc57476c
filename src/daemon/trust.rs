//! Who is at the other end of a connection.
//!
//! On the Unix socket the kernel says. Over TCP it is Torque's scheme: root on an allowed host
//! shows itself by a privileged port, and speaks for that host's users. Or a user there shows a
//! MUNGE credential.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::unistd::Uid;
use tokio::task::block_in_place;

use super::lock;
use super::recent::Recent;
use super::visits::{Unvouched, Visit, Visits};
use crate::batch::{Caller, Standing, host_matches};
use crate::model::{HostName, Key, UserName};
use crate::net::{self, Munged, Peer, is_own_address};
use crate::sched::View;
use crate::sys::accounts;
use crate::wire::{Code, Rejection, munge};

/// How long it is believed that a name lacks an address, and that it has one. Moms report more
/// often than either, and a look-up in a long hosts file costs more than all else in a report.
const DENIAL_LIFE: Duration = Duration::from_secs(60);
const ADDRESS_LIFE: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Trust {
    /// This host, where job ids may end in the name of another.
    host: Option<HostName>,
    pub visits: Visits,
    user_names: Recent<Uid, UserName>,
    addresses: Mutex<HashMap<HostName, (Instant, Vec<IpAddr>)>>,
}

impl Trust {
    pub fn on(host: Option<HostName>) -> Self {
        Self { host, ..Self::default() }
    }

    fn own_host(&self, view: &View) -> HostName {
        self.host.as_ref().unwrap_or(&view.cluster.server).clone()
    }

    fn user_name(&self, uid: Uid) -> UserName {
        self.user_names.get(uid, || accounts::user_name(uid))
    }

    /// The caller behind a request whose header claims to be from `claimed`.
    pub async fn caller(
        &self,
        visit: &Visit,
        claimed: &str,
        view: &View,
    ) -> Result<Caller, Rejection> {
        let peer = visit.peer;
        let caller = match peer {
            Peer::Local(uid) => Caller {
                user: self.user_name(uid),
                host: self.own_host(view),
                standing: if peer.is_own_user() { Standing::Owner } else { Standing::Local },
            },
            Peer::Remote(_) => match peer.privileged_address() {
                Some(address) => self.user_of_host(address, claimed, view).await?,
                None => visit.vouched().cloned().ok_or_else(|| {
                    Code::NOT_AUTHENTICATED.because(
                        "nobody has vouched for this connection; is trqauthd or munged running?",
                    )
                })?,
            },
        };
        if caller.user.as_str() != claimed {
            let detail =
                format!("the request is for {claimed:?}, but the connection is {}'s", caller.user);
            return Err(Code::NOT_AUTHENTICATED.because(detail));
        }
        Ok(caller)
    }

    /// Takes trqauthd's or pbs_iff's word that the connection from `port` of its host is `user`'s.
    pub async fn vouch(
        &self,
        peer: Peer,
        user: &str,
        port: u16,
        view: &View,
    ) -> Result<(), Rejection> {
        let address = (peer.privileged_address())
            .ok_or_else(|| Code::NOT_AUTHENTICATED.because("only a privileged port may vouch"))?;
        let caller = self.user_of_host(address, user, view).await?;
        // The client connects first, but may not have been accepted yet.
        for _ in 0..50 {
            match self.visits.vouch(SocketAddr::new(address, port), &caller) {
                Err(Unvouched::Absent) => tokio::time::sleep(Duration::from_millis(25)).await,
                vouched => return vouched.map_err(|why| Code::NOT_AUTHENTICATED.because(why)),
            }
        }
        Err(Code::NO_CONNECTION.because(format!("none is open from port {port} of {address}")))
    }

    /// The user who shows a MUNGE credential on the connection from `client` to `server`.
    pub async fn bearer(
        &self,
        credential: &str,
        claimed: &str,
        client: SocketAddr,
        server: SocketAddr,
        view: &View,
    ) -> Result<Caller, Rejection> {
        // First, so that no stranger has the server run a program.
        let caller = self.user_of_host(client.ip(), claimed, view).await?;
        let refuse = |detail: String| Code::NOT_AUTHENTICATED.because(detail);
        let decoded = async { Munged::find()?.decode(credential).await };
        let munge::Credential { uid, origin, payload } =
            decoded.await.map_err(|error| refuse(format!("on the server, {error:#}")))?;
        let user = self.user_name(Uid::from_raw(uid));
        if user != caller.user {
            return Err(refuse(format!(
                "the request is for {claimed:?}, but the credential is {user}'s"
            )));
        }
        if payload == munge::binding(client, server) {
            Ok(caller)
        } else if !payload.is_empty() {
            Err(refuse("the credential was made for another connection".into()))
        } else if origin == client.ip()
            // This munged does not know its host's address.
            || origin.is_loopback()
            || origin.is_unspecified()
            || is_own_address(origin) && is_own_address(client.ip())
            || self.has_address(&caller.host, origin).await
        {
            Ok(caller)
        } else {
            let host = caller.host;
            Err(refuse(format!(
                "the credential was made at {origin}, not on {host}; see munged --origin"
            )))
        }
    }

    async fn user_of_host(
        &self,
        address: IpAddr,
        user: &str,
        view: &View,
    ) -> Result<Caller, Rejection> {
        if user.is_empty() || user.contains(|c: char| c.is_control() || c.is_whitespace()) {
            return Err(Code::BAD_USER.because(format!("{user:?} is not a user name")));
        }
        let user = user.into();
        if is_own_address(address) {
            let owners = [Uid::from_raw(0), Uid::effective()];
            let owns = owners.into_iter().any(|uid| self.user_name(uid) == user);
            let standing = if owns { Standing::Owner } else { Standing::Local };
            return Ok(Caller { user, host: self.own_host(view), standing });
        }
        let host = self.allowed_host(address, view).await.ok_or_else(|| {
            let way_out = "a manager can add its name to the server's submit_hosts or acl_hosts";
            Code::HOST_NOT_ALLOWED.because(format!("{address} is not a known host; {way_out}"))
        })?;
        Ok(Caller { user, host, standing: Standing::Remote })
    }

    /// The name of `address`, if that is a node or one of the server's lists of hosts has it.
    async fn allowed_host(&self, address: IpAddr, view: &View) -> Option<HostName> {
        let settings = &view.cluster.settings;
        let mut listed = [Key::SubmitHosts, Key::AclHosts].map(|key| settings.list(key)).concat();
        let of_some =
            [Key::AclUserHosts, Key::AclGroupHosts].map(|key| settings.list(key)).concat();
        let of_some = of_some.iter().filter(|entry| !entry.starts_with('-'));
        listed.extend(of_some.filter_map(|entry| Some(entry.split_once('@')?.1.into())));
        let (refused, listed): (Vec<_>, Vec<_>) = listed.iter().partition(|it| it.starts_with('-'));
        let (patterns, names): (Vec<_>, Vec<_>) =
            listed.iter().map(|it| it.trim_start_matches('+')).partition(|it| it.contains('*'));
        let mut candidates: Vec<HostName> = names.into_iter().map(Into::into).collect();
        if !patterns.is_empty() {
            // Whoever owns an address may give it any name, so this one is checked like the others.
            let claimed = block_in_place(|| dns_lookup::lookup_addr(&address)).ok();
            let claimed = claimed.map(|name| HostName::from(name.as_str()));
            candidates
                .extend(claimed.filter(|name| patterns.iter().any(|it| host_matches(it, name))));
        }
        candidates.extend(view.cluster.nodes.iter().map(|node| node.name().clone()));
        for name in candidates {
            if self.has_address(&name, address).await {
                return Some(name)
                    .filter(|name| !refused.iter().any(|it| host_matches(&it[1..], name)));
            }
        }
        None
    }

    /// Whether `peer` is the mom of `node`: root there, or the server's own user here.
    pub async fn is_mom_of(&self, peer: Peer, node: &HostName) -> bool {
        match peer.privileged_address() {
            Some(address) => self.has_address(node, address).await,
            None => peer.is_own_user(),
        }
    }

    /// Whether `peer` is root on some allowed host, or the server's own user here.
    pub async fn is_daemon(&self, peer: Peer, view: &View) -> bool {
        match peer.privileged_address() {
            Some(address) => {
                is_own_address(address) || self.allowed_host(address, view).await.is_some()
            }
            None => peer.is_own_user(),
        }
    }

    async fn has_address(&self, host: &HostName, address: IpAddr) -> bool {
        let known = lock(&self.addresses).get(host).cloned();
        let addresses = match known {
            Some((found, addresses)) if found.elapsed() < DENIAL_LIFE => addresses,
            Some((found, it)) if found.elapsed() < ADDRESS_LIFE && it.contains(&address) => it,
            _ => {
                // When the name service fails, what it said before is better than nothing.
                let fresh = Some(net::addresses(host).await).filter(|fresh| !fresh.is_empty());
                let addresses = fresh.or(known.map(|(_, old)| old)).unwrap_or_default();
                lock(&self.addresses).insert(host.clone(), (Instant::now(), addresses.clone()));
                addresses
            }
        };
        // A host's own name often stands for a loopback address that its connections do not use.
        addresses.contains(&address)
            || addresses.iter().any(IpAddr::is_loopback) && is_own_address(address)
    }
}
