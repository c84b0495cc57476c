//! The tables in one file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{anyhow, bail, ensure};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction};

use super::rows::{Edit, Key, Row, Table};
use super::{Damage, Draft, EachRow, Engine, FORMAT, Work, check_format};

/// "LNAI", so that another program's database is not taken for a store.
const APPLICATION: i32 = 0x4c4e_4149;
/// SQLite takes a stump for a new database, and then deletes its log.
const SMALLEST_PAGE: u64 = 512;

const TABLES: &str = "
    CREATE TABLE server (key TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE nodes (name TEXT NOT NULL UNIQUE, json TEXT NOT NULL) STRICT;
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE variables (job INTEGER PRIMARY KEY, list BLOB NOT NULL) STRICT;
    CREATE TABLE scripts (job INTEGER NOT NULL, part BLOB NOT NULL) STRICT;
    CREATE INDEX scripts_by_job ON scripts (job);";

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
    /// Until its first write nothing changes the file, which may turn out to be damaged.
    is_untouched: bool,
}

/// The database, its log and the log's index.
pub fn files(path: &Path) -> [PathBuf; 3] {
    ["", "-wal", "-shm"].map(|ending| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        name.into()
    })
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// Empties the log into the database.
pub fn checkpoint(path: &Path) -> anyhow::Result<()> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let is_busy: bool =
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    ensure!(!is_busy, "another process reads it");
    Ok(())
}

impl Sqlite {
    /// Makes the tables in an empty file, which the caller syncs when it is complete.
    pub fn draft(path: &Path) -> anyhow::Result<Self> {
        let connection = Connection::open(path)?;
        connection.pragma_update(None, "journal_mode", "MEMORY")?;
        connection.pragma_update(None, "synchronous", "OFF")?;
        connection.pragma_update(None, "application_id", APPLICATION)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
        connection.execute_batch(TABLES)?;
        Ok(Self { connection, path: path.into(), is_untouched: false })
    }

    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let [_, log, _] = files(path);
        if !path.try_exists()? && !log.metadata().is_ok_and(|log| log.len() > 0) {
            Draft::beside(path)?.save_as(path)?;
        }
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    fn connect(path: &Path, access: OpenFlags) -> anyhow::Result<Self> {
        let length = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!(Damage("there is no such file".into()))
            }
            file => file?.len(),
        };
        ensure!(length >= SMALLEST_PAGE, Damage(format!("it is cut to {length} bytes")));
        let connection =
            Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let is_ours = number("application_id")? == APPLICATION;
        ensure!(is_ours, Damage("it is another program's database".into()));
        check_format(number("user_version")?)?;
        Ok(Self { connection, path: path.into(), is_untouched: true })
    }

    fn read_rows(&mut self, tables: &[Table], each: EachRow) -> anyhow::Result<()> {
        let snapshot = self.connection.transaction()?;
        for &table in tables {
            let (key, value) = table.columns();
            let query = format!("SELECT {key}, {value} FROM {table} ORDER BY rowid");
            let mut query = snapshot.prepare(&query)?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let key = match row.get_ref(0)? {
                    ValueRef::Integer(job) => Key::Job(job),
                    name => Key::Name(name.as_str()?),
                };
                each(Row { table, key, value: row.get_ref(1)?.as_bytes()? })?;
            }
        }
        Ok(())
    }
}

/// Reads every page and index: damage to a script must not first show when its job starts.
fn check_pages(path: &Path) -> anyhow::Result<()> {
    let query = "PRAGMA integrity_check(1)";
    let verdict: String = Sqlite::read(path)?.connection.query_row(query, [], |row| row.get(0))?;
    let finding = verdict.lines().last().unwrap_or_default();
    ensure!(verdict == "ok", Damage(format!("it is malformed: {finding}")));
    Ok(())
}

impl Engine for Sqlite {
    fn scan(&mut self, tables: &[Table], each: EachRow) -> anyhow::Result<()> {
        let path = self.path.clone();
        thread::scope(|scope| {
            let checking = scope.spawn(|| check_pages(&path));
            let read = self.read_rows(tables, each);
            checking.join().map_err(|_| anyhow!("the check of its pages failed"))?.and(read)
        })
    }

    fn fetch(&mut self, table: Table, job: i64) -> anyhow::Result<Option<Vec<u8>>> {
        let (key, value) = table.columns();
        let query = format!("SELECT {value} FROM {table} WHERE {key} = ? ORDER BY rowid");
        let mut query = self.connection.prepare_cached(&query)?;
        let parts: Vec<Vec<u8>> =
            query.query_map([job], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok((!parts.is_empty()).then(|| parts.concat()))
    }

    fn transact(&mut self, work: Work) -> anyhow::Result<()> {
        if self.is_untouched {
            self.connection.pragma_update(None, "journal_mode", "WAL")?;
            self.connection.pragma_update(None, "synchronous", "FULL")?;
            self.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            self.is_untouched = false;
        }
        let transaction = self.connection.transaction()?;
        work(&mut |edit| Ok(apply(&transaction, edit)?))?;
        Ok(transaction.commit()?)
    }
}

fn apply(to: &Transaction, edit: Edit) -> rusqlite::Result<()> {
    fn bound(key: Key<'_>) -> ValueRef<'_> {
        match key {
            Key::Name(name) => ValueRef::Text(name.as_bytes()),
            Key::Job(job) => ValueRef::Integer(job),
        }
    }
    match edit {
        Edit::Put(Row { table, key, value }) => {
            let statement = match table {
                Table::Server => "INSERT OR REPLACE INTO server VALUES (?, ?)",
                // It keeps its place.
                Table::Nodes => {
                    "INSERT INTO nodes VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET json = ?2"
                }
                Table::Jobs => "INSERT OR REPLACE INTO jobs VALUES (?, ?)",
                Table::Variables => "INSERT OR REPLACE INTO variables VALUES (?, ?)",
                Table::Scripts => "INSERT INTO scripts VALUES (?, ?)",
            };
            let value =
                if table.holds_json() { ValueRef::Text(value) } else { ValueRef::Blob(value) };
            to.prepare_cached(statement)?.execute((bound(key), value))?;
        }
        Edit::Delete(table, key) => {
            let statement = format!("DELETE FROM {table} WHERE {} = ?", table.columns().0);
            to.prepare_cached(&statement)?.execute([bound(key)])?;
        }
        Edit::DeleteStatistics => {
            to.execute_batch("DELETE FROM server WHERE key GLOB 'statistics.*'")?;
        }
        Edit::DeleteAll => {
            to.execute_batch(&Table::ALL.map(|table| format!("DELETE FROM {table};")).concat())?;
        }
    }
    Ok(())
}
