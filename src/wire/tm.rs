//! TM, in which a program that is linked with libtorque asks its node's mom for tasks.

use bstr::BString;

use super::WireError;
use super::dis::{MAX_ITEMS, MAX_VALUE, Message, Reader, Source, Writer};

const PROTOCOL: u8 = 5;
const VERSION: u8 = 2;
const FAILED: u32 = 999;

/// How every request starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub job: String,
    pub cookie: String,
}

impl Message for Header {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        from.choice("protocol", |protocol| (protocol == PROTOCOL).then_some(()))?;
        from.number::<u8>("TM version")?;
        Ok(Self { job: from.name("job id")?, cookie: from.name("cookie")? })
    }

    fn write(&self, to: &mut Writer) {
        to.number(PROTOCOL).number(VERSION).string(&self.job).string(&self.cookie);
    }
}

/// A connection may carry many before the first is answered.
#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    /// The reply repeats it.
    pub event: i64,
    pub wish: Wish,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Wish {
    Init,
    /// A core is a line of `PBS_NODEFILE`.
    Spawn {
        core: usize,
        command: Vec<BString>,
        variables: Vec<BString>,
    },
    Signal {
        task: u64,
        signal: u8,
    },
    Wait {
        task: u64,
    },
    /// A list of tasks, a host's resources, or what a task has published.
    Other,
}

impl Request {
    pub fn decode(source: &mut impl Source) -> Result<Self, WireError> {
        Header::decode(source)?;
        let from = &mut Reader(source);
        let (command, event) = (from.number("TM command")?, from.number("event")?);
        from.number::<u64>("task")?;
        let task =
            |from: &mut Reader<_>| from.number::<i64>("node").and_then(|_| from.number("task"));
        let wish = match command {
            100 => Wish::Init,
            101 | 105 => from.number::<i64>("node").map(|_| Wish::Other)?,
            102 => Wish::Spawn {
                core: from.number("node")?,
                command: from
                    .list("argument list", MAX_ITEMS, |it| it.bytes("argument", MAX_VALUE))?,
                variables: variables(from)?,
            },
            103 => Wish::Signal { task: task(from)?, signal: from.number("signal")? },
            104 => Wish::Wait { task: task(from)? },
            106 => from.name("name").and(from.bytes("value", MAX_VALUE)).map(|_| Wish::Other)?,
            107 => task(from).and(from.name("name")).map(|_| Wish::Other)?,
            value => return Err(WireError::Unknown { field: "TM command", value }),
        };
        Ok(Self { event, wish })
    }
}

/// They end with an empty one.
fn variables(from: &mut Reader<impl Source>) -> Result<Vec<BString>, WireError> {
    let mut items = Vec::new();
    while items.len() <= MAX_ITEMS {
        match from.bytes("variable", MAX_VALUE)? {
            end if end.is_empty() => return Ok(items),
            item => items.push(item),
        }
    }
    Err(WireError::TooLong { field: "variable list", length: items.len(), limit: MAX_ITEMS })
}

#[derive(Clone, Copy)]
pub enum Reply<'a> {
    Init { job: &'a str, cores: usize },
    Spawned(u64),
    Signalled,
    Ended(i64),
    Failed(Failure),
}

#[derive(Clone, Copy)]
pub enum Failure {
    System = 17000,
    NotImplemented = 17004,
    NotFound = 17006,
}

impl Reply<'_> {
    pub fn encode(self, event: i64) -> Vec<u8> {
        let mut to = Writer::default();
        let kind = if matches!(self, Self::Failed(_)) { FAILED } else { 0 };
        to.number(PROTOCOL).number(VERSION).number(kind).number(event);
        match self {
            Self::Init { job, cores } => {
                let cores: Vec<_> = (0..cores).collect();
                // The caller has no parent: that is node -1 and task 0.
                to.list(&cores, |core, to| _ = to.length(*core)).string(job).number(-1).number(0);
            }
            Self::Spawned(task) => _ = to.number(task),
            Self::Signalled => {}
            Self::Ended(status) => _ = to.number(status),
            Self::Failed(failure) => _ = to.number(failure as u32),
        }
        to.into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As Torque 6.1's pbsdsh and mom exchanged them.
    #[test]
    fn a_recorded_pbsdsh_is_understood_and_answered_alike() {
        let read = |rest: &str| {
            let bytes = format!("+5+2+711.head2+329FE8E6DBE74901C75DFA3870EEC0C990{rest}");
            let mut bytes = bytes.as_bytes();
            let request = Request::decode(&mut bytes).unwrap();
            assert_eq!(bytes, b"");
            (request.event, request.wish)
        };
        assert_eq!(read("3+100+1+1"), (1, Wish::Init));
        let command = vec!["/bin/sh".into(), "-c".into(), "env".into()];
        let spawn = Wish::Spawn { core: 2, command, variables: Vec::new() };
        assert_eq!(read("3+102+2+1+2+3+7/bin/sh+2-c+3env+0"), (2, spawn));
        assert_eq!(read("3+104+3+1+2+2"), (3, Wish::Wait { task: 2 }));
        let init = Reply::Init { job: "11.head", cores: 4 };
        assert_eq!(init.encode(1), b"+5+2+0+1+4+0+1+2+3+711.head-1+0");
        assert_eq!(Reply::Spawned(2).encode(2), b"+5+2+0+2+2");
        assert_eq!(Reply::Ended(0).encode(3), b"+5+2+0+3+0");
    }
}
