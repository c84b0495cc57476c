//! Moms that note what they are sent, and answer as the recorded ones did.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use super::dis::{DISCONNECT, Dis, Request};
use crate::support::string;

const SIGNAL: i64 = 18;
/// How long the server may take to send what the recorded one sent.
const PATIENCE: Duration = Duration::from_secs(10);

/// A request's node, type and job, and the name of a signal.
pub type Key = (String, i64, Vec<String>);

pub fn key(node: &str, request: &Request) -> Key {
    let named = request.strings.iter().take(if request.kind == SIGNAL { 2 } else { 1 });
    (node.into(), request.kind, named.cloned().collect())
}

#[derive(Default)]
pub struct Moms {
    pub answers: Mutex<HashMap<Key, Vec<u8>>>,
    received: Mutex<Vec<(Key, Request)>>,
    arrival: Condvar,
}

impl Moms {
    pub fn start(nodes: &'static [&'static str]) -> Arc<Self> {
        let moms = Arc::new(Self::default());
        for node in nodes {
            let (moms, listener) = (moms.clone(), TcpListener::bind((*node, 15002)).unwrap());
            thread::spawn(move || listener.incoming().for_each(|it| moms.serve(node, it.unwrap())));
        }
        moms
    }

    fn serve(&self, node: &str, stream: TcpStream) {
        let mut reader = Dis(BufReader::new(&stream));
        while let Some(request) = reader.request().filter(|it| it.kind != DISCONNECT) {
            let key = key(node, &request);
            let plain = match request.kind {
                1 => format!("+2+2+0+0+2{}", string(&request.strings[0])),
                _ => "+2+2+0+0+1".into(),
            };
            let recorded = self.answers.lock().unwrap().get(&key).cloned();
            let _ = (&stream).write_all(&recorded.unwrap_or(plain.into()));
            self.received.lock().unwrap().push((key, request));
            self.arrival.notify_all();
        }
    }

    /// Waits for such a request, and gives each one once.
    pub fn take(&self, wanted: &Key) -> Option<Request> {
        let place = |received: &[(Key, Request)]| received.iter().position(|it| it.0 == *wanted);
        let received = self.received.lock().unwrap();
        let waited = self.arrival.wait_timeout_while(received, PATIENCE, |it| place(it).is_none());
        let mut received = waited.unwrap().0;
        place(&received).map(|place| received.remove(place).1)
    }

    pub fn forget(&self) {
        self.answers.lock().unwrap().clear();
        self.received.lock().unwrap().clear();
    }
}
