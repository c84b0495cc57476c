//! Who leads. PostgreSQL decides, by letting one of several updates of a row succeed.
//!
//! The leader raises `beat` in the row `lease`. A candidate that has seen the same beat for
//! [`SILENCE`], or no holder, raises the term. By then the old leader's own clock has told it to
//! stop. The new one moves the fence to its term, and only then reads the state.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::{bail, ensure};
use postgres::types::Type;

use super::{Address, EVICT, Postgres, Session, provide_tables};
use crate::store::lease::{RETRY, Register, SILENCE};
use crate::store::{Deposed, Lease, Location, Store};

pub struct Candidate {
    session: Session,
    name: String,
    /// The term and the beat, and since when they are known to have stood so.
    seen: Option<((i64, i64), Instant)>,
}

pub enum Turn {
    Mine(Store),
    /// The holder of the lease, and whether it has renewed that since the last look.
    Of {
        leader: String,
        has_stirred: bool,
    },
}

impl Candidate {
    /// `name` is what other candidates call it while it leads.
    pub fn new(address: &Arc<Address>, name: &str) -> Self {
        Self { session: Session::new(address), name: name.into(), seen: None }
    }

    /// Takes the lead if it is to be had. The caller asks again after [`Candidate::pause`].
    pub fn look(&mut self) -> anyhow::Result<Turn> {
        // After an error the count begins anew, which gives the leader time to come back too.
        let earlier = self.seen.take();
        let (state, holder): ((i64, i64), Option<String>) = self.session.once(|client| {
            if earlier.is_none() {
                provide_tables(client)?;
            }
            let row = client.query_typed_one("SELECT term, beat, holder FROM lanai.lease", &[])?;
            Ok(((row.try_get(0)?, row.try_get(1)?), row.try_get(2)?))
        })?;
        let unchanged = earlier.filter(|(before, _)| *before == state);
        let (_, since) = *self.seen.insert(unchanged.unwrap_or((state, Instant::now())));
        let has_stirred = earlier.is_some() && unchanged.is_none();
        match holder {
            Some(leader) if since.elapsed() < SILENCE => Ok(Turn::Of { leader, has_stirred }),
            _ => match self.claim(state).inspect_err(|_| self.seen = None)? {
                Some(store) => Ok(Turn::Mine(store)),
                None => self.look(),
            },
        }
    }

    pub fn pause() {
        thread::sleep(RETRY);
    }

    /// Waits only for the lease of a leader that is dead.
    pub(in crate::store) fn take_if_idle(mut self) -> anyhow::Result<Store> {
        loop {
            match self.look()? {
                Turn::Mine(store) => return Ok(store),
                Turn::Of { leader, has_stirred: true } => {
                    bail!("{leader} leads there; stop the standbys, and then the leader")
                }
                Turn::Of { .. } => Self::pause(),
            }
        }
    }

    /// `None` if the leader or another candidate was quicker.
    fn claim(&mut self, (old_term, beat): (i64, i64)) -> anyhow::Result<Option<Store>> {
        let (term, address, asked) = (old_term + 1, self.session.address.clone(), Instant::now());
        let claim = "UPDATE lanai.lease SET term = term + 1, beat = 0, holder = $3
                     WHERE term = $1 AND beat = $2";
        let values =
            [(&old_term as _, Type::INT8), (&beat as _, Type::INT8), (&self.name as _, Type::TEXT)];
        let is_won = self.session.once(|client| {
            // The last leader may have been of a later version.
            provide_tables(client)?;
            Ok(client.execute_typed(claim, &values)? == 1)
        })?;
        if !is_won {
            return Ok(None);
        }
        let session = std::mem::replace(&mut self.session, Session::new(&address));
        let lease = Lease::granted(asked, Holder { session, term });
        let mut session = Session::new(&address);
        let fenced = session.persistently(&lease, |client| {
            client.query_typed(EVICT, &[(&term, Type::INT8)])?;
            let fence = "UPDATE lanai.fence SET term = $1, commits = 0 WHERE term <= $1";
            ensure!(client.execute_typed(fence, &[(&term, Type::INT8)])? == 1, Deposed::Replaced);
            Ok(())
        });
        let engine = Postgres { session, lease: lease.clone(), term, commits: 0 };
        // If it is dropped, it resigns.
        let store = Store::new(engine, Location::Postgres(address), lease);
        fenced.map(|()| Some(store))
    }
}

struct Holder {
    session: Session,
    term: i64,
}

impl Holder {
    fn update(&mut self, change: &str) -> anyhow::Result<bool> {
        let statement = format!("UPDATE lanai.lease SET {change} WHERE term = $1");
        let term = [(&self.term as _, Type::INT8)];
        self.session.once(|client| Ok(client.execute_typed(&statement, &term)? == 1))
    }
}

impl Register for Holder {
    fn renew(&mut self) -> anyhow::Result<bool> {
        self.update("beat = beat + 1")
    }

    fn release(&mut self) -> anyhow::Result<()> {
        self.update("holder = NULL").map(drop)
    }
}
