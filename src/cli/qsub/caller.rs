//! Who may take the terminal of `qsub -I`.
//!
//! Lanai's mom shows the job's secret. Torque's names only the job, which anybody can, and calls
//! from an ordinary port. So the server is asked whether such a mom has the job, and where.

use std::net::{TcpStream, ToSocketAddrs};

use nix::unistd::Uid;

use crate::cli::client::Client;
use crate::model::{HostName, MomKind};
use crate::net::{is_own_address, voucher};
use crate::wire::{Attribute, NodeStatus, ObjectKind, hosts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Mom(MomKind),
    /// A stock mom has the job, and this may be another address of its node, or a gateway's.
    Doubtful,
    Stranger,
}

pub fn without_secret(line: &TcpStream, job: &str, server: Option<&str>) -> Caller {
    let peer = line.peer_addr().ok().filter(|_| !is_another_user_here(line));
    let Some((peer, node)) = peer.and_then(|peer| Some((peer.ip(), stock_node(job, server)?)))
    else {
        return Caller::Stranger;
    };
    let mut addresses = (node.as_str(), 0).to_socket_addrs().into_iter().flatten();
    match is_own_address(peer) || addresses.any(|address| address.ip() == peer) {
        true => Caller::Mom(MomKind::Stock),
        false => Caller::Doubtful,
    }
}

/// Whether the call is from this host, and neither root's nor this user's.
pub fn is_another_user_here(line: &TcpStream) -> bool {
    let (Ok(peer), Ok(own)) = (line.peer_addr(), line.local_addr()) else { return true };
    let is_of = |uid| voucher::far_end(uid, peer.port(), own.port()) == Some(own);
    is_own_address(peer.ip()) && !is_of(Uid::from_raw(0)) && !is_of(Uid::effective())
}

/// The job's first host, if it has one and the mom there is not Lanai's.
fn stock_node(job: &str, server: Option<&str>) -> Option<HostName> {
    let mut client = Client::connect(server).ok()?;
    let mut ask = |kind, name: &str, wanted| {
        let found = client.status(kind, name, vec![Attribute::new(wanted, "")]).ok()?.pop()?;
        Some(Attribute::find(&found.attributes, wanted)?.text().into_owned())
    };
    let cores = hosts::parse_exec_host(&ask(ObjectKind::Job, job, "exec_host")?)?;
    let (node, _) = cores.into_iter().next()?;
    let status = ask(ObjectKind::Node, node.as_str(), "status").unwrap_or_default();
    let mut keys = status.split(',').filter_map(|item| item.split_once('='));
    keys.all(|(key, _)| key != NodeStatus::LANAI_KEY).then_some(node)
}
