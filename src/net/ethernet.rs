//! Hardware addresses, and the packet that wakes a host.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use anyhow::Context;
use itertools::Itertools;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::sys::socket::SockaddrStorage;

use crate::model::HostName;

/// The port of the discard service, which is usual for this.
const WAKE_PORT: u16 = 9;

fn ip(address: Option<SockaddrStorage>) -> Option<Ipv4Addr> {
    Some(address?.as_sockaddr_in()?.ip())
}

/// This machine's interface in the subnet of `host`.
async fn facing(host: &HostName) -> Option<InterfaceAddress> {
    let addresses = super::addresses(host).await;
    let holds = |interface: &InterfaceAddress, address: &IpAddr| match (
        address,
        ip(interface.address),
        ip(interface.netmask),
    ) {
        (IpAddr::V4(address), Some(own), Some(mask)) => own & mask == *address & mask,
        _ => false,
    };
    let mut interfaces =
        getifaddrs().ok()?.filter(|it| ip(it.address).is_some_and(|it| !it.is_loopback()));
    interfaces.find(|interface| addresses.iter().any(|address| holds(interface, address)))
}

/// This machine's hardware address towards `host`, as `0a:1b:2c:3d:4e:5f`.
pub async fn own_address(host: &HostName) -> Option<String> {
    let name = facing(host).await?.interface_name;
    let mut interfaces = getifaddrs().ok()?.filter(|it| it.interface_name == name);
    let bytes = interfaces.find_map(|it| it.address?.as_link_addr()?.addr())?;
    Some(bytes.iter().map(|byte| format!("{byte:02x}")).join(":"))
}

pub async fn wake(host: &HostName, hardware_address: Option<&str>) -> anyhow::Result<()> {
    let packet =
        hardware_address.and_then(magic_packet).context("its mom has reported no macaddr")?;
    let subnet = facing(host).await.and_then(|it| Some(ip(it.address)? | !ip(it.netmask)?));
    let subnet = subnet.context("it is in none of the server's subnets")?;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.set_broadcast(true)?;
    socket.send_to(&packet, (subnet, WAKE_PORT))?;
    Ok(())
}

fn magic_packet(address: &str) -> Option<Vec<u8>> {
    let bytes: Option<Vec<u8>> =
        address.split(':').map(|it| u8::from_str_radix(it, 16).ok()).collect();
    let bytes = bytes.filter(|bytes| bytes.len() == 6)?;
    Some([vec![0xff; 6], bytes.repeat(16)].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_packet_names_the_address_sixteen_times() {
        let packet = magic_packet("0a:1B:2c:3d:4e:5f").unwrap();
        assert_eq!(packet[..8], [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x0a, 0x1b]);
        assert_eq!((packet.len(), &packet[96..]), (102, &packet[6..12]));
        assert_eq!(["", "0a:1b", "zz:1b:2c:3d:4e:5f"].map(magic_packet), [None, None, None]);
    }
}
