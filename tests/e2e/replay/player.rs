//! Takes the part of everybody in a recording but the server.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use socket2::{Domain, Socket, Type};

use super::compare::Differences;
use super::dis::{DISCONNECT, Dis, Request};
use super::moms::{Moms, key};
use crate::support::{Shell, number, string, wait_until};

pub const NODES: [&str; 3] = ["node1", "node2", "node10"];
const SHUTDOWN: i64 = 17;
const VOUCH: i64 = 49;
const UNKNOWN_JOB: i64 = 15001;
/// For what the recordings leave out, and in the place of Torque 2.5's Unix socket.
const OWN_PORT: u16 = 1000;

/// Nothing else uses it, so the recorded ports are free there.
const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 9);

/// What one side of a connection sent before the other spoke.
struct Line {
    connection: u64,
    from: String,
    to: String,
    /// The sender's and the receiver's.
    ports: [Option<u16>; 2],
    data: Vec<u8>,
}

impl Line {
    fn read(json: &str) -> Self {
        let line: Value = serde_json::from_str(json).unwrap();
        let text = |name: &str| line[name].as_str().unwrap().to_owned();
        let port = |name: &str| line[name].as_u64().map(|port| port.try_into().unwrap());
        // On a Unix socket, Torque 2.5 first sends a byte that carries its credentials.
        let data = text("data").trim_start_matches('m').to_owned();
        Self {
            connection: line["conn"].as_u64().unwrap(),
            from: text("from"),
            to: text("to"),
            ports: [port("sport"), port("dport")],
            data: data.chars().map(|c| u8::try_from(c).unwrap()).collect(),
        }
    }

    fn is_batch(&self) -> bool {
        self.data.starts_with(b"+2")
    }

    fn requests(&self) -> Vec<Request> {
        let mut reader = Dis(self.data.as_slice());
        std::iter::from_fn(|| reader.request()).collect()
    }

    /// The node whose mom the server calls.
    fn called_node(&self) -> Option<&str> {
        self.to
            .strip_prefix("mom:")
            .filter(|_| self.from == "server" && self.ports[1] == Some(15002))
    }
}

pub struct Player {
    pub root: Shell,
    pub folder: PathBuf,
    pub played: BTreeSet<PathBuf>,
    pub differences: Differences,
    moms: Arc<Moms>,
    /// By the caller's port. Maui keeps its connection from one recording to the next.
    connections: HashMap<u16, Dis<BufReader<TcpStream>>>,
}

impl Player {
    pub fn new(root: Shell, folder: PathBuf) -> Self {
        let (played, differences, connections) = <_>::default();
        Self { root, folder, played, differences, moms: Moms::start(&NODES), connections }
    }

    /// Replaces the server by one without jobs, whose moms have reported these strings too.
    pub fn begin_anew(&mut self, next_job: u32, status: &[&str]) {
        self.root.run("kill -9 $(cat /var/spool/lanai/server.pid); rm -r /var/spool/lanai");
        self.start_server();
        self.root.ok(&format!("qmgr -c 'set server next_job_number = {next_job}'"));
        for node in NODES {
            let name = format!("node={node}");
            let items = [name.as_str(), "physmem=24gb", "jobs= "].into_iter();
            let items = items.chain(status.iter().copied()).chain(["END_OF_LINE"]);
            let items: String = items.map(string).collect();
            self.send(OWN_PORT, format!("+4+3+45+150025+15003{items}").as_bytes());
            assert_eq!(self.receipt(OWN_PORT), Some(0));
        }
    }

    fn start_server(&mut self) {
        self.connections.clear();
        wait_until("the last server is gone", || TcpStream::connect("head:15001").is_err());
        self.root.ok(
            "flock /var/spool/lanai/server.pid true; lanai serve ../site >>../logs/head 2>&1 &",
        );
        wait_until("the server answers", || self.root.run("qstat -B").code == 0);
    }

    /// Sends root's request of this type, which must succeed.
    fn ask(&mut self, kind: usize, body: &str) {
        self.send(OWN_PORT, format!("+2+2{}+4root{body}+0", number(kind)).as_bytes());
        let reply = self.connections.remove(&OWN_PORT).unwrap().reply().unwrap();
        assert_eq!(reply.head[1], 0, "{reply:?}");
    }

    pub fn run(&mut self, job: &str, hosts: &str) {
        self.ask(15, &format!("{}{}+0", string(job), string(hosts)));
    }

    /// With the obituary that a stock mom then sends.
    pub fn rerun(&mut self, job: &str) {
        self.ask(14, &string(job));
        self.ask(56, &format!("{}+0+0", string(job)));
    }

    fn connect(&mut self, port: u16) -> &mut Dis<BufReader<TcpStream>> {
        self.connections.entry(port).or_insert_with(|| {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            socket.set_reuse_address(true).unwrap();
            // So that the port is free for the next recording that uses it.
            socket.set_linger(Some(Duration::ZERO)).unwrap();
            socket.bind(&SocketAddr::from((OWN_ADDRESS, port)).into()).unwrap();
            socket.connect(&SocketAddr::from((Ipv4Addr::LOCALHOST, 15001)).into()).unwrap();
            Dis(BufReader::new(socket.into()))
        })
    }

    fn send(&mut self, port: u16, bytes: &[u8]) {
        self.connect(port).0.get_mut().write_all(bytes).unwrap();
    }

    /// The result in the answer to a status, which ends its connection.
    fn receipt(&mut self, port: u16) -> Option<i64> {
        let mut connection = self.connections.remove(&port)?;
        let result = (0..4).map(|_| connection.number()).last()?;
        assert_eq!(connection.number(), None);
        result
    }

    /// Plays the recordings of these names, in this order.
    pub fn play(&mut self, names: &str) {
        for name in names.split_whitespace() {
            let path = self.folder.join(format!("{name}.jsonl"));
            let lines: Vec<_> =
                fs::read_to_string(&path).unwrap().lines().map(Line::read).collect();
            self.differences.recording = name.into();
            self.played.insert(path);
            self.play_lines(&lines);
        }
    }

    fn play_lines(&mut self, lines: &[Line]) {
        self.moms.forget();
        let answer_to = |at: usize| {
            let later = lines[at..].iter().filter(|it| it.connection == lines[at].connection);
            later.take(2).find(|it| it.to == lines[at].from)
        };
        for (at, line) in lines.iter().enumerate() {
            if let (Some(node), Some(answer)) = (line.called_node(), answer_to(at)) {
                let key = key(node, &line.requests()[0]);
                self.moms.answers.lock().unwrap().insert(key, answer.data.clone());
            }
        }
        let mut asked = HashMap::new();
        for (at, line) in lines.iter().enumerate() {
            let [from, to] = line.ports.map(|port| port.unwrap_or(OWN_PORT));
            let is_server_end = |port| port == 15001 || port == OWN_PORT;
            if let (Some(node), Some(answer)) = (line.called_node(), answer_to(at)) {
                // The stock server also speaks of jobs that their moms have already dropped.
                if Dis(answer.data.as_slice()).reply().unwrap().head[1] != UNKNOWN_JOB {
                    let recorded = &line.requests()[0];
                    let sent = self.moms.take(&key(node, recorded));
                    self.differences.of_orders(recorded, sent.as_ref());
                }
            } else if line.to == "server" && is_server_end(to) {
                self.send_line(from, line, asked.entry(from).or_default());
            } else if line.from == "server" && is_server_end(from) && line.is_batch() {
                let (recorded, got) = (Dis(line.data.as_slice()).reply(), self.connect(to).reply());
                self.differences.of_replies(&asked[&to], &recorded.unwrap(), got.as_ref());
            } else if line.from == "server" && is_server_end(from) {
                assert_eq!(self.receipt(to), Some(0), "a status in {}", self.differences.recording);
            }
        }
    }

    /// `last` is the connection's latest request that has a reply.
    fn send_line(&mut self, port: u16, line: &Line, last: &mut Request) {
        let requests = if line.is_batch() { line.requests() } else { Vec::new() };
        for vouching in requests.iter().filter(|request| request.kind == VOUCH) {
            self.connect(vouching.numbers[0].try_into().unwrap());
        }
        self.send(port, &line.data);
        for request in requests {
            if request.kind != DISCONNECT {
                *last = request;
                continue;
            }
            // Stock clients wait for the server to close.
            assert_eq!(self.connections.remove(&port).unwrap().number(), None);
            if last.kind == SHUTDOWN {
                self.start_server();
            }
        }
    }
}
