//! What the callers of a daemon may take of it, each alone and all together.
//!
//! Every accepted connection has a [`Ticket`], and counts for its [`Party`]. Past a limit, the
//! connection goes on which that party has kept the daemon waiting longest. So silence, slow
//! sending and slow reading cost only the one who does it, and a newcomer is refused only if its
//! party's other connections are all being served.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::Uid;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SetOnce};

use super::Peer;
use crate::model::UserName;

/// How many of a party's queries are worked on at once. Its others wait.
const TURNS: usize = 8;
/// How many requests a connection from an ordinary port may make before it is known whose it is.
const STRANGER_REQUESTS: u32 = 16;
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// Open files are counted by the process, so it has one gate.
static GATE: LazyLock<Arc<Gate>> = LazyLock::new(|| {
    let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
    // The rest is for the store, the logs and the daemon's own calls.
    let connections = (files / 2).min(32_768) as usize;
    Gate::new(Limits {
        each: [1024, 128 << 20, 1 << 30],
        all: [connections, 512 << 20, 4 << 30],
        requests_per_second: 50_000,
    })
});

/// An amount for each of [`LOADS`].
type Loads = [usize; 3];

const LOADS: [Excess; 3] = [Excess::Connections, Excess::Requests, Excess::Replies];

struct Limits {
    each: Loads,
    all: Loads,
    requests_per_second: u32,
}

/// Why a connection is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("too many connections are open; close those that are idle, or try again")]
    Connections,
    #[error("unfinished requests take too much memory; send fewer large ones at once")]
    Requests,
    #[error("unread replies take too much memory; ask for fewer large ones at once")]
    Replies,
    #[error("more than {0} requests came in one second; slow down")]
    Rate(u32),
    #[error("{STRANGER_REQUESTS} requests came, and nobody has vouched for this connection")]
    Unvouched,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::Display)]
enum Party {
    /// Root and the daemon's own user here, as whom all moms of a sandbox call.
    #[strum(to_string = "the daemon's own user")]
    Own,
    #[strum(to_string = "local user {0}")]
    Local(Uid),
    #[strum(to_string = "root at {0}")]
    Root(IpAddr),
    /// Whoever calls from an ordinary port, until somebody vouches for them.
    #[strum(to_string = "strangers at {0}")]
    Strangers(IpAddr),
    #[strum(to_string = "user {0}")]
    User(UserName),
}

impl From<Peer> for Party {
    fn from(peer: Peer) -> Self {
        match peer {
            _ if peer.is_own_user() => Self::Own,
            Peer::Local(uid) => Self::Local(uid),
            Peer::Remote(address) => {
                peer.privileged_address().map_or(Self::Strangers(address.ip()), Self::Root)
            }
        }
    }
}

struct Gate {
    limits: Limits,
    hall: Mutex<Hall>,
}

#[derive(Default)]
struct Hall {
    seats: HashMap<u64, Seat>,
    accounts: HashMap<Party, Account>,
    total: Loads,
    /// It numbers the seats and their waits.
    counter: u64,
    last_warning: Option<Instant>,
}

struct Seat {
    party: Party,
    loads: Loads,
    /// Its key in [`Account::waiting`].
    wait: Option<u64>,
    requests: u32,
    dismissal: Arc<SetOnce<Excess>>,
}

struct Account {
    total: Loads,
    /// The seats whose peer is waited for, the longest wait first.
    waiting: BTreeMap<u64, u64>,
    /// When the current second began, and how many requests it has had.
    second: (Instant, u32),
    turns: Arc<Semaphore>,
}

impl Gate {
    fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, hall: Mutex::default() })
    }

    fn hall(&self) -> MutexGuard<'_, Hall> {
        self.hall.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn admit(self: &Arc<Self>, party: Party) -> Ticket {
        let (mut hall, dismissal) = (self.hall(), Arc::<SetOnce<_>>::default());
        let number = hall.next_number();
        let (loads, wait) = ([1, 0, 0], Some(number));
        hall.put(number, Seat { party, loads, wait, requests: 0, dismissal: dismissal.clone() });
        hall.shed(number, &self.limits);
        Ticket { gate: self.clone(), number, kept: AtomicUsize::new(0), dismissal }
    }
}

impl Hall {
    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn put(&mut self, number: u64, seat: Seat) {
        let account = self.accounts.entry(seat.party.clone()).or_insert_with(|| Account {
            total: Loads::default(),
            waiting: BTreeMap::new(),
            second: (Instant::now(), 0),
            turns: Arc::new(Semaphore::new(TURNS)),
        });
        account.waiting.extend(seat.wait.map(|wait| (wait, number)));
        for (at, load) in seat.loads.into_iter().enumerate() {
            (account.total[at], self.total[at]) = (account.total[at] + load, self.total[at] + load);
        }
        self.seats.insert(number, seat);
    }

    fn take(&mut self, number: u64) -> Option<Seat> {
        let seat = self.seats.remove(&number)?;
        let account = self.accounts.get_mut(&seat.party)?;
        seat.wait.and_then(|wait| account.waiting.remove(&wait));
        for (at, load) in seat.loads.into_iter().enumerate() {
            (account.total[at], self.total[at]) = (account.total[at] - load, self.total[at] - load);
        }
        Some(seat)
    }

    /// Users keep their accounts, so that a new connection brings no new second.
    fn vacate(&mut self, number: u64) -> Option<Seat> {
        let seat = self.take(number)?;
        let is_host = matches!(seat.party, Party::Root(_) | Party::Strangers(_));
        if is_host && self.accounts.get(&seat.party).is_some_and(|it| it.total[0] == 0) {
            self.accounts.remove(&seat.party);
        }
        Some(seat)
    }

    /// Dismisses seats until the party of `newest` and all parties are within their limits.
    fn shed(&mut self, newest: u64, limits: &Limits) {
        for (at, excess) in LOADS.into_iter().enumerate() {
            while let Some(account) = self.overloaded(newest, at, limits) {
                let average = account.total[at] / account.total[0].max(1);
                let is_heavy = |number: &u64| self.seats[number].loads[at] >= average.max(1);
                let victim = account.waiting.values().copied().find(is_heavy);
                self.dismiss(victim.unwrap_or(newest), excess);
            }
        }
    }

    fn overloaded(&self, newest: u64, at: usize, limits: &Limits) -> Option<&Account> {
        let party = &self.seats.get(&newest)?.party;
        let is_exempt = *party == Party::Own && LOADS[at] == Excess::Connections;
        match self.accounts.get(party)? {
            own if own.total[at] > limits.each[at] && !is_exempt => Some(own),
            _ if self.total[at] <= limits.all[at] => None,
            _ => self.accounts.values().max_by_key(|account| account.total[at]),
        }
    }

    fn dismiss(&mut self, number: u64, excess: Excess) {
        let Some(seat) = self.vacate(number) else { return };
        let _ = seat.dismissal.set(excess);
        if self.last_warning.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS) {
            self.last_warning = Some(Instant::now());
            tracing::warn!("closing connections of {}: {excess}", seat.party);
        }
    }
}

/// The place of one connection, until it is dropped or dismissed.
pub struct Ticket {
    gate: Arc<Gate>,
    number: u64,
    kept: AtomicUsize,
    dismissal: Arc<SetOnce<Excess>>,
}

impl Ticket {
    pub fn new(peer: Peer) -> Self {
        GATE.admit(peer.into())
    }

    /// Once it is known whose a stranger's connection is, it counts for that user.
    pub fn belongs_to(&self, user: &UserName) {
        let mut hall = self.gate.hall();
        if hall.seats.get(&self.number).is_some_and(|it| matches!(it.party, Party::Strangers(_)))
            && let Some(seat) = hall.vacate(self.number)
        {
            hall.put(self.number, Seat { party: Party::User(user.clone()), ..seat });
            hall.shed(self.number, &self.gate.limits);
        }
    }

    /// So many bytes of its earlier requests stay in memory.
    pub fn keep(&self, bytes: usize) {
        self.kept.store(bytes, Ordering::Relaxed);
    }

    /// Its peer is waited for, with so many bytes of a request read and of a reply to be written.
    pub(super) fn wait(&self, request: usize, reply: usize) {
        let (mut hall, limits) = (self.gate.hall(), &self.gate.limits);
        let Some(seat) = hall.take(self.number) else { return };
        let wait = seat.wait.or_else(|| Some(hall.next_number()));
        // A reply of any size may go out alone.
        let loads = [1, request + self.kept.load(Ordering::Relaxed), reply.min(limits.each[2])];
        hall.put(self.number, Seat { wait, loads, ..seat });
        hall.shed(self.number, limits);
    }

    /// A request has come whole, and is worked on unless it is one too many.
    pub(super) fn serve(&self, now: Instant) -> Result<(), Excess> {
        let (mut hall, most) = (self.gate.hall(), self.gate.limits.requests_per_second);
        if let Some(seat) = hall.take(self.number) {
            let (party, requests) = (seat.party.clone(), seat.requests.saturating_add(1));
            hall.put(self.number, Seat { wait: None, requests, ..seat });
            let excess = match party {
                Party::Own => None,
                // One of them must not use up the seconds of the others.
                Party::Strangers(_) => (requests > STRANGER_REQUESTS).then_some(Excess::Unvouched),
                _ => (hall.accounts.get_mut(&party))
                    .and_then(|it| (it.count_request(now) > most).then_some(Excess::Rate(most))),
            };
            excess.into_iter().for_each(|excess| hall.dismiss(self.number, excess));
        }
        self.dismissal.get().copied().map_or(Ok(()), Err)
    }

    /// To be held while a query is worked on.
    pub async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        let turns = {
            let hall = self.gate.hall();
            hall.accounts.get(&hall.seats.get(&self.number)?.party)?.turns.clone()
        };
        turns.acquire_owned().await.ok()
    }

    pub(super) async fn dismissed(&self) -> Excess {
        *self.dismissal.wait().await
    }
}

impl Account {
    fn count_request(&mut self, now: Instant) -> u32 {
        let (began, count) = self.second;
        let is_over = now.duration_since(began) >= Duration::from_secs(1);
        self.second = if is_over { (now, 1) } else { (began, count.saturating_add(1)) };
        self.second.1
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.gate.hall().vacate(self.number);
    }
}
