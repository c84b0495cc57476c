//! Attribute lists, the payload of most requests.

use std::borrow::Cow;
use std::fmt::Display;

use bstr::{BString, ByteSlice};

use super::WireError;
use super::dis::{MAX_ITEMS, MAX_NAME, MAX_VALUE, Reader, Source, Writer};

const FEW: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    pub name: String,
    /// The `walltime` of `Resource_List.walltime`.
    pub resource: Option<String>,
    /// Bytes, since an environment need not be UTF-8.
    pub value: BString,
    pub operator: Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Operator {
    Set,
    Unset,
    Add,
    Subtract,
    Equal,
    NotEqual,
    AtLeast,
    Above,
    AtMost,
    Below,
    Default,
    Merge,
    /// What qmgr sends for `+=`.
    AddOld,
    Plugin,
}

impl Attribute {
    pub fn new(name: &str, value: impl Display) -> Self {
        Self::bytes(name, value.to_string())
    }

    pub fn bytes(name: &str, value: impl Into<BString>) -> Self {
        Self { name: name.into(), resource: None, value: value.into(), operator: Operator::Set }
    }

    pub fn resource(name: &str, resource: &str, value: impl Display) -> Self {
        Self { resource: Some(resource.into()), ..Self::new(name, value) }
    }

    pub fn with(self, operator: Operator) -> Self {
        Self { operator, ..self }
    }

    /// The value, with bytes that are not UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        self.value.to_str_lossy()
    }

    /// `Resource_List.walltime`.
    pub fn full_name(&self) -> String {
        match &self.resource {
            Some(resource) => format!("{}.{resource}", self.name),
            None => self.name.clone(),
        }
    }

    /// The attribute of a name such as `euser` or `Resource_List.walltime`.
    pub fn find<'a>(attributes: &'a [Self], full_name: &str) -> Option<&'a Self> {
        let (name, resource) = match full_name.split_once('.') {
            Some((name, resource)) => (name, Some(resource)),
            None => (full_name, None),
        };
        attributes.iter().find(|found| found.name == name && found.resource.as_deref() == resource)
    }
}

impl<S: Source> Reader<S> {
    pub fn attributes(&mut self) -> Result<Vec<Attribute>, WireError> {
        self.attributes_up_to(MAX_ITEMS)
    }

    /// A list that the server goes through once for each job.
    pub fn few_attributes(&mut self) -> Result<Vec<Attribute>, WireError> {
        self.attributes_up_to(FEW)
    }

    fn attributes_up_to(&mut self, most: usize) -> Result<Vec<Attribute>, WireError> {
        self.list("attribute list", most, |from| {
            // Stock clients get the size wrong, so it cannot be checked.
            from.number::<u64>("attribute size")?;
            Ok(Attribute {
                // A stock server lists any name that a user has made up.
                name: from.bytes("attribute name", MAX_NAME)?.to_string(),
                resource: from.optional("resource mark", |from| from.name("resource name"))?,
                value: from.bytes("attribute value", MAX_VALUE)?,
                operator: from.choice("attribute operator", Operator::from_repr)?,
            })
        })
    }
}

impl Writer {
    pub fn attributes(&mut self, attributes: &[Attribute]) -> &mut Self {
        self.list(attributes, |Attribute { name, resource, value, operator }, to| {
            // Stock readers take their buffer size from this: each string and its terminator.
            let size = name.len() + resource.as_ref().map_or(0, |r| r.len() + 1) + value.len() + 2;
            to.length(size).string(name).optional(resource.as_deref());
            to.string(value).number(*operator as u8);
        })
    }
}
