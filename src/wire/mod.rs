//! Torque's protocols, in both directions and without I/O.
//!
//! [`dis`] is the encoding. A connection carries [`Request`]s, each answered by a [`Reply`], or
//! one [`NodeMessage`] between the server and a mom. A listener reads an [`Incoming`], which is
//! either.

mod attribute;
mod code;
pub mod dis;
pub mod hosts;
pub mod list;
pub mod monitor;
pub mod munge;
mod node_message;
mod particulars;
mod reply;
mod request;
mod stamp;
mod stock_mom;
pub mod task;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod tm;
pub mod trqauthd;
mod version_one;

pub use attribute::*;
pub use code::*;
pub use dis::{Message, WireError};
pub use node_message::*;
pub use particulars::*;
pub use reply::*;
pub use request::*;
pub use stamp::Stamp;

use dis::{Reader, Source, Writer};

/// The Torque release whose behaviour Lanai's daemons announce and follow.
pub const TORQUE_VERSION: &str = "6.1.3";

pub const SERVER_PORT: u16 = 15001;
/// What the extension of a request begins with when it carries `-t`.
pub const ARRAY_RANGE: &str = "array_range=";

const BATCH_PROTOCOL: u32 = 2;
const NODE_PROTOCOL: u32 = 4;

/// The version of the batch protocol. A reply must use its request's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Torque 2.5.
    One = 1,
    /// Torque 4 and later.
    Two = 2,
}

impl Version {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        match from.number("protocol version")? {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            value => Err(WireError::Unknown { field: "protocol version", value }),
        }
    }
}

/// What arrives at a listener; the first integer tells which.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incoming {
    Batch(Request),
    Node(NodeMessage),
    Monitor(monitor::MomCommands),
}

impl Message for Incoming {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        match from.number("protocol")? {
            BATCH_PROTOCOL => Request::read_after_protocol(from).map(Self::Batch),
            NODE_PROTOCOL => NodeMessage::read_after_protocol(from).map(Self::Node),
            monitor::PROTOCOL => monitor::MomCommands::read_after_protocol(from).map(Self::Monitor),
            other => Err(WireError::Unknown { field: "protocol", value: other.into() }),
        }
    }

    fn write(&self, to: &mut Writer) {
        match self {
            Self::Batch(request) => request.write(to),
            Self::Node(message) => message.write(to),
            Self::Monitor(commands) => commands.write(to),
        }
    }
}
