//! Raw bytes to a sandbox's server, encoded here so as not to rely on the code under test.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::{fs, net};

use socket2::Socket;

use super::{PATIENCE, Sandbox};

/// A DIS integer.
pub fn number(value: usize) -> String {
    let mut text = format!("+{value}");
    let mut digits = text.len() - 1;
    while digits > 1 {
        text = format!("{digits}{text}");
        digits = digits.to_string().len();
    }
    text
}

/// A DIS string.
pub fn string(text: &str) -> String {
    number(text.len()) + text
}

pub struct Wire(Socket);

impl Wire {
    pub fn unix(cluster: &Sandbox) -> Self {
        Self::new(UnixStream::connect(cluster.home.join("server.sock")).unwrap().into())
    }

    pub fn mom(cluster: &Sandbox, node: &str) -> Self {
        let socket = cluster.home.join("moms").join(node).join("mom.sock");
        Self::new(UnixStream::connect(socket).unwrap().into())
    }

    pub fn tcp(cluster: &Sandbox) -> Self {
        let name = fs::read_to_string(cluster.home.join("server_name")).unwrap();
        let address: SocketAddr = name.trim().replace("localhost", "127.0.0.1").parse().unwrap();
        Self::new(TcpStream::connect(address).unwrap().into())
    }

    fn new(socket: Socket) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    pub fn port(&self) -> u16 {
        self.0.local_addr().unwrap().as_socket().unwrap().port()
    }

    /// Sends `request`, and asserts that exactly `reply` comes back.
    #[track_caller]
    pub fn expect(&mut self, request: &str, reply: &str) {
        self.0.write_all(request.as_bytes()).unwrap();
        let mut received = vec![0; reply.len()];
        self.0.read_exact(&mut received).unwrap();
        assert_eq!(String::from_utf8_lossy(&received), reply);
    }

    /// Sends what the server is willing to take.
    pub fn offer(&mut self, bytes: &str) {
        let _ = self.0.write_all(bytes.as_bytes());
    }

    /// All that comes until the server closes of its own accord.
    pub fn last_words(mut self) -> String {
        let mut received = Vec::new();
        // A reset may follow them.
        let _ = self.0.read_to_end(&mut received);
        String::from_utf8(received).unwrap()
    }

    /// Sends the last bytes, and gives all that comes back until the server closes.
    pub fn finish(mut self, bytes: impl AsRef<[u8]>) -> String {
        self.0.write_all(bytes.as_ref()).unwrap();
        self.0.shutdown(net::Shutdown::Write).unwrap();
        let mut received = String::new();
        self.0.read_to_string(&mut received).unwrap();
        received
    }
}
