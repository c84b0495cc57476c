//! Batch replies.

use std::borrow::Borrow;

use bstr::ByteVec;

use super::dis::{Reader, Source, Writer};
use super::{Attribute, BATCH_PROTOCOL, Code, Message, ObjectKind, Rejection, Version, WireError};

/// The most jobs, queues or nodes in one reply.
const MAX_OBJECTS: usize = 1 << 24;
/// The longest text, which may be the scheduler's list of every job.
const MAX_TEXT: usize = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub version: Version,
    pub code: Code,
    pub auxiliary: i64,
    pub answer: Answer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Queued(String),
    ReadyToCommit(String),
    Committed(String),
    Selected(Vec<String>),
    Status(Vec<Object>),
    Text(String),
    Located(String),
}

/// One job, queue, node or server in a status reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub kind: ObjectKind,
    pub name: String,
    pub attributes: Vec<Attribute>,
}

impl Reply {
    pub fn new(version: Version, result: Result<Answer, Rejection>) -> Self {
        let (code, answer) = match result {
            Ok(Answer::Status(objects)) => {
                let objects = objects.into_iter().map(|object| object.for_version(version));
                (Code::OK, Answer::Status(objects.collect()))
            }
            Ok(answer) => (Code::OK, answer),
            Err(Rejection { code, text }) => (code, Answer::Text(text)),
        };
        let auxiliary = match &answer {
            Answer::Selected(jobs) => jobs.len() as i64,
            _ => 0,
        };
        Self { version, code, auxiliary, answer }
    }

    /// A status reply, encoded as its objects are made so that they need not all exist at once.
    pub fn encode_status(
        version: Version,
        objects: impl ExactSizeIterator<Item = Object>,
    ) -> Vec<u8> {
        let mut writer = Writer::default();
        Self::new(version, Ok(Answer::Done)).write_header(&mut writer);
        write_status(&mut writer, objects.map(|object| object.for_version(version)));
        writer.into_bytes()
    }

    fn write_header(&self, to: &mut Writer) {
        to.number(BATCH_PROTOCOL).number(self.version as u8);
        to.number(self.code.0).number(self.auxiliary);
    }

    pub fn into_result(self) -> Result<Answer, Rejection> {
        match (self.code, self.answer) {
            (Code::OK, answer) => Ok(answer),
            (code, Answer::Text(text)) => Err(Rejection { code, text }),
            (code, _) => Err(code.plain()),
        }
    }
}

fn write_status(
    to: &mut Writer,
    objects: impl ExactSizeIterator<Item: Borrow<Object>>,
) -> &mut Writer {
    to.number(6).length(objects.len());
    for object in objects {
        let Object { kind, name, attributes } = object.borrow();
        to.number(*kind as u8).string(name).attributes(attributes);
    }
    to
}

impl Reply {
    /// Hands each object of a status reply to `each` as it arrives, and leaves it out of the reply.
    pub fn decode_each(
        source: &mut impl Source,
        each: &mut dyn FnMut(Object),
    ) -> Result<Self, WireError> {
        Self::read_each(&mut Reader(source), each)
    }

    fn read_each(
        from: &mut Reader<impl Source>,
        each: &mut dyn FnMut(Object),
    ) -> Result<Self, WireError> {
        from.choice("protocol", |protocol| (u32::from(protocol) == BATCH_PROTOCOL).then_some(()))?;
        let version = Version::read(from)?;
        let code = Code(from.number("reply code")?);
        let auxiliary = from.number("auxiliary code")?;
        let answer = match from.number("reply kind")? {
            1 => Answer::Done,
            2 => Answer::Queued(from.name("job id")?),
            3 => Answer::ReadyToCommit(from.name("job id")?),
            4 => Answer::Committed(from.name("job id")?),
            5 => Answer::Selected(from.list("job list", MAX_OBJECTS, |from| from.name("job id"))?),
            6 => {
                from.list("object list", MAX_OBJECTS, |from| {
                    let kind = from.choice("object kind", ObjectKind::from_repr)?;
                    let name = from.name("object name")?;
                    from.attributes().map(|attributes| each(Object { kind, name, attributes }))
                })?;
                Answer::Status(Vec::new())
            }
            7 => Answer::Text(Vec::from(from.bytes("reply text", MAX_TEXT)?).into_string_lossy()),
            8 => Answer::Located(from.name("server name")?),
            value => return Err(WireError::Unknown { field: "reply kind", value }),
        };
        Ok(Self { version, code, auxiliary, answer })
    }
}

impl Message for Reply {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        let mut objects = Vec::new();
        let mut reply = Self::read_each(from, &mut |object| objects.push(object))?;
        if let Answer::Status(list) = &mut reply.answer {
            *list = objects;
        }
        Ok(reply)
    }

    fn write(&self, to: &mut Writer) {
        self.write_header(to);
        match &self.answer {
            Answer::Done => to.number(1),
            Answer::Queued(job) => to.number(2).string(job),
            Answer::ReadyToCommit(job) => to.number(3).string(job),
            Answer::Committed(job) => to.number(4).string(job),
            Answer::Selected(jobs) => to.number(5).list(jobs, |job, to| {
                to.string(job);
            }),
            Answer::Status(objects) => write_status(to, objects.iter()),
            Answer::Text(text) => to.number(7).string(text),
            Answer::Located(server) => to.number(8).string(server),
        };
    }
}
