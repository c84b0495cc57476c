//! The open connections from ordinary ports, for which root on their host may vouch.
//!
//! A vouch names only the client's port. Two connections can share one, if they lead to different
//! addresses of the server, so each has a place of its own for its user.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};

use super::lock;
use crate::batch::Caller;
use crate::net::Peer;

#[derive(Default)]
pub struct Visits(Mutex<HashMap<SocketAddr, Vec<Arc<OnceLock<Caller>>>>>);

pub struct Visit {
    pub peer: Peer,
    vouched: Arc<OnceLock<Caller>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unvouched {
    #[error("no connection is open from that port")]
    Absent,
    #[error("two connections are open from that port; try again")]
    Shared,
    #[error("that connection is another user's")]
    Taken,
}

impl Visits {
    pub fn open(&self, peer: Peer) -> Visit {
        let vouched = Arc::default();
        if let Peer::Remote(address) = peer {
            lock(&self.0).entry(address).or_default().push(Arc::clone(&vouched));
        }
        Visit { peer, vouched }
    }

    pub fn close(&self, visit: &Visit) {
        let Peer::Remote(address) = visit.peer else { return };
        let mut open = lock(&self.0);
        let mut others = open.remove(&address).unwrap_or_default();
        others.retain(|other| !Arc::ptr_eq(other, &visit.vouched));
        if !others.is_empty() {
            open.insert(address, others);
        }
    }

    pub fn vouch(&self, client: SocketAddr, caller: &Caller) -> Result<(), Unvouched> {
        match lock(&self.0).get(&client).map(Vec::as_slice) {
            None => Err(Unvouched::Absent),
            Some([only]) if only.get_or_init(|| caller.clone()) == caller => Ok(()),
            Some([_]) => Err(Unvouched::Taken),
            Some(_) => Err(Unvouched::Shared),
        }
    }
}

impl Visit {
    pub fn vouched(&self) -> Option<&Caller> {
        self.vouched.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Standing;

    fn client() -> SocketAddr {
        ([192, 0, 2, 1], 40_000).into()
    }

    fn user(name: &str) -> Caller {
        Caller { user: name.into(), host: "login".into(), standing: Standing::Remote }
    }

    #[test]
    fn a_vouch_is_for_one_connection_and_one_user() {
        let visits = Visits::default();
        let first = visits.open(Peer::Remote(client()));
        assert_eq!(visits.vouch(client(), &user("alice")), Ok(()));
        assert_eq!(visits.vouch(client(), &user("bob")), Err(Unvouched::Taken));
        let second = visits.open(Peer::Remote(client()));
        assert_eq!((first.vouched(), second.vouched()), (Some(&user("alice")), None));
    }

    #[test]
    fn a_port_that_two_connections_share_gets_no_vouch() {
        let visits = Visits::default();
        let [first, second] = [(); 2].map(|()| visits.open(Peer::Remote(client())));
        assert_eq!(visits.vouch(client(), &user("alice")), Err(Unvouched::Shared));
        visits.close(&first);
        assert_eq!(visits.vouch(client(), &user("alice")), Ok(()));
        assert_eq!((first.vouched(), second.vouched()), (None, Some(&user("alice"))));
        visits.close(&second);
        assert_eq!(visits.vouch(client(), &user("alice")), Err(Unvouched::Absent));
    }
}
