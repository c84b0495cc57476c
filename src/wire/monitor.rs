//! The resource monitor protocol, which momctl speaks to a mom's manager port.

use super::dis::{MAX_VALUE, Message, Reader, Source, WireError, Writer};

pub(super) const PROTOCOL: u32 = 1;
const VERSION: u8 = 2;
const MAX_COMMANDS: usize = 1024;
const GOOD: u16 = 100;
const BAD: u16 = 999;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MomCommand {
    Close,
    /// `loadave`, `diag0`, `cycle` or `clearjob=12.head`.
    Query(String),
    /// A file's path, or `CONFIG:` and its text.
    Configure(String),
    Shutdown,
    Layout,
    UpdateLayout,
}

/// Each is answered by itself. A stock mom misreads more than one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MomCommands(pub Vec<MomCommand>);

impl MomCommands {
    pub(super) fn read_after_protocol(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        from.choice("protocol version", |version| (version == VERSION).then_some(()))?;
        let commands = from.list("command list", MAX_COMMANDS, |from| {
            Ok(match from.number("monitor command")? {
                1 => MomCommand::Close,
                2 => MomCommand::Query(from.name("query")?),
                3 => MomCommand::Configure(from.text("configuration", MAX_VALUE)?),
                4 => MomCommand::Shutdown,
                5 => MomCommand::Layout,
                6 => MomCommand::UpdateLayout,
                value => return Err(WireError::Unknown { field: "monitor command", value }),
            })
        });
        commands.map(Self)
    }
}

impl Message for MomCommands {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        from.choice("protocol", |protocol| (u32::from(protocol) == PROTOCOL).then_some(()))?;
        Self::read_after_protocol(from)
    }

    fn write(&self, to: &mut Writer) {
        to.number(PROTOCOL).number(VERSION).list(&self.0, |command, to| {
            match command {
                MomCommand::Close => to.number(1),
                MomCommand::Query(query) => to.number(2).string(query),
                MomCommand::Configure(text) => to.number(3).string(text),
                MomCommand::Shutdown => to.number(4),
                MomCommand::Layout => to.number(5),
                MomCommand::UpdateLayout => to.number(6),
            };
        });
    }
}

/// Whether a command was carried out.
pub struct MomConsent(pub bool);

impl Message for MomConsent {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        Ok(Self(from.number::<u16>("monitor result")? == GOOD))
    }

    fn write(&self, to: &mut Writer) {
        to.number(if self.0 { GOOD } else { BAD });
    }
}

/// Follows the consent to a query, and to [`MomCommand::Layout`].
pub struct MomValue(pub String);

impl Message for MomValue {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        Ok(Self(from.bytes("monitor value", MAX_VALUE)?.to_string()))
    }

    fn write(&self, to: &mut Writer) {
        to.string(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_query_of_stock_momctl_has_its_own_command() {
        let sent = b"+1+2+2+2+7loadave+2+5diag0";
        let queries = ["loadave", "diag0"].map(|query| MomCommand::Query(query.into()));
        assert_eq!(MomCommands::decode(&mut &sent[..]).unwrap().0, queries);
        assert_eq!(MomCommands(queries.into()).encode(), sent);
    }
}
