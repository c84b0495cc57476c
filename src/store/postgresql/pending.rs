//! A transaction that gathers its edits, since each statement costs a round trip.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use postgres::types::Type;
use postgres::{Error, Transaction};

use crate::store::rows::{Edit, Row, Table};

/// So many bytes are sent at once.
const LOAD: usize = 1 << 20;

pub struct Pending<'a> {
    transaction: Transaction<'a>,
    tables: BTreeMap<Table, Edits>,
    /// The bytes gathered so far, by which rows also keep their order.
    load: usize,
}

/// The deletions go first.
#[derive(Default)]
struct Edits {
    deleted: Vec<String>,
    rows: HashMap<String, (usize, Vec<u8>)>,
}

impl<'a> Pending<'a> {
    pub fn new(transaction: Transaction<'a>) -> Self {
        Self { transaction, tables: BTreeMap::new(), load: 0 }
    }

    pub fn add(&mut self, edit: Edit) -> Result<(), Error> {
        match edit {
            Edit::Put(Row { table, key, value }) => {
                let (rows, key) =
                    (&mut self.tables.entry(table).or_default().rows, key.to_string());
                self.load += key.len() + value.len();
                let (_, held) = rows.entry(key).or_insert((self.load, Vec::new()));
                if table != Table::Scripts {
                    held.clear();
                }
                held.extend(value);
            }
            Edit::Delete(table, key) => {
                let (edits, key) = (self.tables.entry(table).or_default(), key.to_string());
                self.load += key.len();
                edits.rows.remove(&key);
                edits.deleted.push(key);
            }
            Edit::DeleteStatistics => {
                self.run("DELETE FROM lanai.server WHERE key LIKE 'statistics.%'")?;
            }
            Edit::DeleteAll => {
                self.run(&Table::ALL.map(|table| format!("DELETE FROM lanai.{table};")).concat())?;
            }
        }
        if self.load < LOAD { Ok(()) } else { self.send() }
    }

    pub fn commit(mut self) -> Result<(), Error> {
        self.send()?;
        self.transaction.commit()
    }

    fn run(&mut self, statements: &str) -> Result<(), Error> {
        self.send()?;
        self.transaction.batch_execute(statements)
    }

    fn send(&mut self) -> Result<(), Error> {
        self.load = 0;
        for (table, Edits { deleted, rows }) in std::mem::take(&mut self.tables) {
            if !deleted.is_empty() {
                let keys = [(&deleted as _, Type::TEXT_ARRAY)];
                self.transaction.execute_typed(&delete(table), &keys)?;
            }
            if !rows.is_empty() {
                let rows = rows.into_iter().sorted_by_key(|(_, (place, _))| *place);
                let (keys, values): (Vec<_>, Vec<_>) =
                    rows.map(|(key, (_, value))| (key, value)).unzip();
                let columns = [(&keys as _, Type::TEXT_ARRAY), (&values as _, Type::BYTEA_ARRAY)];
                self.transaction.execute_typed(&insert(table), &columns)?;
            }
        }
        Ok(())
    }
}

/// What `table` is indexed by, for the key in `column`.
fn indexed(table: Table, column: &str) -> String {
    if table == Table::Server { format!("md5({column})") } else { column.into() }
}

/// A key that is sent as the text `k`.
fn typed_key(table: Table) -> &'static str {
    if table.is_by_job() { "k::bigint" } else { "k" }
}

fn delete(table: Table) -> String {
    let (stored, given) = (indexed(table, table.columns().0), indexed(table, typed_key(table)));
    format!(
        "DELETE FROM lanai.{table} WHERE {stored} = ANY (ARRAY(SELECT {given} FROM unnest($1) k))"
    )
}

fn insert(table: Table) -> String {
    let ((key, value), k) = (table.columns(), typed_key(table));
    let v = if table.holds_json() { "convert_from(v, 'UTF8')" } else { "v" };
    let conflict = match table {
        Table::Scripts => String::new(),
        _ => format!(
            "ON CONFLICT ({}) DO UPDATE SET {value} = excluded.{value}",
            indexed(table, key)
        ),
    };
    format!(
        "INSERT INTO lanai.{table} ({key}, {value})
         SELECT {k}, {v} FROM unnest($1, $2) WITH ORDINALITY given (k, v, n) ORDER BY n {conflict}"
    )
}
