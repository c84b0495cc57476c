//! What pbsdsh and one of its tasks say to each other. This is Lanai's own.

use bstr::BString;

use super::dis::{MAX_ITEMS, MAX_VALUE, Reader, Source, Writer};
use super::{Message, WireError};

/// Each end shows a secret that only the job's moms have carried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskMessage {
    /// From a task, first: its number.
    Hello {
        task: u64,
        secret: String,
    },
    /// The answer. Nothing runs without it, so a task that was ordered twice runs once.
    Run {
        secret: String,
        command: Vec<BString>,
        variables: Vec<BString>,
    },
    /// For its stdin. None is the end.
    Input(BString),
    Signal(u8),
    Stdout(BString),
    Stderr(BString),
    /// Its exit code, or 256 plus a signal.
    Ended(i64),
}

impl Message for TaskMessage {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        let words = |from: &mut Reader<_>| {
            from.list("word list", MAX_ITEMS, |from| from.bytes("word", MAX_VALUE))
        };
        Ok(match from.number("task message")? {
            0 => Self::Hello { task: from.number("task")?, secret: from.name("secret")? },
            1 => Self::Run {
                secret: from.name("secret")?,
                command: words(from)?,
                variables: words(from)?,
            },
            2 => Self::Input(from.bytes("input", MAX_VALUE)?),
            3 => Self::Signal(from.number("signal")?),
            4 => Self::Stdout(from.bytes("output", MAX_VALUE)?),
            5 => Self::Stderr(from.bytes("output", MAX_VALUE)?),
            6 => Self::Ended(from.number("exit status")?),
            value => return Err(WireError::Unknown { field: "task message", value }),
        })
    }

    fn write(&self, to: &mut Writer) {
        let word = |word: &BString, to: &mut Writer| _ = to.string(word);
        match self {
            Self::Hello { task, secret } => to.number(0).number(*task).string(secret),
            Self::Run { secret, command, variables } => {
                to.number(1).string(secret).list(command, word).list(variables, word)
            }
            Self::Input(bytes) => to.number(2).string(bytes),
            Self::Signal(number) => to.number(3).number(*number),
            Self::Stdout(bytes) => to.number(4).string(bytes),
            Self::Stderr(bytes) => to.number(5).string(bytes),
            Self::Ended(status) => to.number(6).number(*status),
        };
    }
}
