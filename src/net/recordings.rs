//! Decodes traffic that was recorded between Torque's own programs.
//!
//! `LANAI_RECORDINGS` names a folder with `.jsonl` files, at any depth. Each line holds what one
//! side of a connection sent before the other spoke.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use crate::wire::{Message, NodeMessage, Reply, Request, StatusReceipt};

#[derive(Deserialize)]
struct Line {
    conn: u32,
    from: String,
    /// Latin-1.
    data: String,
}

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .flat_map(|entry| files(&entry.unwrap().path()))
            .collect();
    }
    path.extension().filter(|it| *it == "jsonl").map(|_| path.into()).into_iter().collect()
}

/// For each connection, what its first speaker sent and what came back.
fn connections(file: &Path) -> BTreeMap<u32, [Vec<u8>; 2]> {
    let (mut callers, mut streams) = (BTreeMap::new(), BTreeMap::<_, [Vec<u8>; 2]>::new());
    for line in fs::read_to_string(file).unwrap().lines() {
        let Line { conn, from, data } = serde_json::from_str(line).unwrap();
        let side = usize::from(*callers.entry(conn).or_insert(from.clone()) != from);
        let bytes = data.chars().map(|c| u8::try_from(c).unwrap());
        streams.entry(conn).or_default()[side].extend(bytes);
    }
    streams
}

/// The number of messages, which must fill `stream`.
fn check<M: Message + Debug + PartialEq>(mut stream: &[u8], place: &str) -> usize {
    let mut count = 0;
    while !stream.is_empty() {
        let message = M::decode(&mut stream).unwrap_or_else(|error| panic!("{place}: {error}"));
        assert_eq!(M::decode(&mut message.encode().as_slice()).unwrap(), message, "{place}");
        count += 1;
    }
    count
}

#[test]
#[ignore = "needs the recordings that LANAI_RECORDINGS names"]
fn every_recorded_message_decodes_to_its_last_byte() {
    let folder = env::var_os("LANAI_RECORDINGS").expect("set LANAI_RECORDINGS");
    let (mut requests, mut replies, mut node_messages) = (0, 0, 0);
    for file in files(Path::new(&folder)) {
        for (number, [sent, answered]) in connections(&file) {
            let place = format!("{}, connection {number}", file.display());
            // On a Unix socket, Torque 2.5 first sends a byte that carries its credentials.
            let sent = sent.strip_prefix(b"m").unwrap_or(&sent);
            if sent.starts_with(b"+2") {
                requests += check::<Request>(sent, &place);
                replies += check::<Reply>(&answered, &place);
            } else if sent.starts_with(b"+4") {
                node_messages += check::<NodeMessage>(sent, &place);
                node_messages += check::<StatusReceipt>(&answered, &place);
            }
        }
    }
    println!("{requests} requests, {replies} replies, {node_messages} IS messages");
    assert!(requests > 0 && replies > 0, "no batch traffic in {folder:?}");
}
