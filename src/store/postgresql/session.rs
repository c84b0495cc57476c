//! A connection that is made again when it has broken.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use postgres::Client;
use postgres::error::SqlState;
use tokio::task::block_in_place;

use super::Address;
use crate::store::Lease;
use crate::store::lease::RETRY;

/// How long one connection may fail while the lease is renewed over another.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whatever the database's own settings: a commit is durable, and only a lock is given up on.
const SETTINGS: &str = "
    SET lock_timeout = '1s'; SET statement_timeout = 0;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub struct Session {
    pub address: Arc<Address>,
    client: Option<Client>,
}

/// Whether PostgreSQL is away or busy, as opposed to refusing.
pub fn is_outage(error: &anyhow::Error) -> bool {
    let Some(error) = error.downcast_ref::<postgres::Error>() else { return false };
    if let Some(state) = error.code() {
        // A broken connection, a rolled-back transaction, or a server that stops or starts.
        return ["08", "40", "57"].iter().any(|class| state.code().starts_with(class))
            || *state == SqlState::LOCK_NOT_AVAILABLE
            || *state == SqlState::TOO_MANY_CONNECTIONS
            || *state == SqlState::READ_ONLY_SQL_TRANSACTION
            || *state == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT;
    }
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    // Those two are how TLS refuses.
    let is_refusal = |kind| matches!(kind, ErrorKind::InvalidData | ErrorKind::InvalidInput);
    error.is_closed() || cause.is_some_and(|cause| !is_refusal(cause.kind()))
}

impl Session {
    pub fn new(address: &Arc<Address>) -> Self {
        Self { address: address.clone(), client: None }
    }

    pub fn once<T>(
        &mut self,
        work: impl FnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        // The client has a runtime of its own, which cannot run inside the daemon's.
        block_in_place(|| {
            let client = match self.client.take() {
                Some(client) => client,
                None => {
                    let mut client = self.address.connect()?;
                    client.batch_execute(SETTINGS)?;
                    client
                }
            };
            work(self.client.insert(client))
        })
        .inspect_err(|_| self.close())
    }

    /// Tries again through an outage, while `lease` holds.
    pub fn persistently<T>(
        &mut self,
        lease: &Lease,
        mut work: impl FnMut(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut first_failure = None;
        loop {
            match self.once(&mut work) {
                Err(error) if is_outage(&error) && lease.holds() => match first_failure {
                    // An idle connection shows only now that it broke, maybe long ago.
                    None => first_failure = Some(Instant::now()),
                    Some(since) if since.elapsed() < PATIENCE => thread::sleep(RETRY),
                    Some(_) => return Err(error),
                },
                result => return result,
            }
        }
    }

    /// On a thread of its own, since it waits for a server that may be out of reach.
    fn close(&mut self) {
        if let Some(client) = self.client.take() {
            thread::spawn(move || drop(client));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}
