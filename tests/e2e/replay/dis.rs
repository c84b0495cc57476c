//! Reads Torque's requests and replies, without the code under test.

use std::collections::BTreeMap;
use std::io::Read;

pub const DISCONNECT: i64 = 59;

/// By full name. A name that repeats has its values joined by commas.
pub type Attributes = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub kind: i64,
    pub numbers: Vec<i64>,
    pub strings: Vec<String>,
    pub attributes: Attributes,
}

#[derive(Debug, Default)]
pub struct Reply {
    /// The protocol's version, the code and the kind of body.
    pub head: [i64; 3],
    /// Job ids, a server's name, or the words of a refusal.
    pub strings: Vec<String>,
    pub objects: BTreeMap<String, Attributes>,
}

/// Each method gives `None` if the stream ends.
pub struct Dis<R>(pub R);

impl<R: Read> Dis<R> {
    fn take(&mut self, count: usize) -> Option<String> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).ok()?;
        Some(bytes.into_iter().map(char::from).collect())
    }

    pub fn number(&mut self) -> Option<i64> {
        let mut digits = 1;
        loop {
            let first = self.take(1)?;
            if first == "+" || first == "-" {
                return Some((first + &self.take(digits)?).parse().unwrap());
            }
            digits = (first + &self.take(digits - 1)?).parse().unwrap();
        }
    }

    fn string(&mut self) -> Option<String> {
        let length = self.number()?;
        self.take(length.try_into().unwrap())
    }

    fn attributes(&mut self) -> Option<Attributes> {
        let mut attributes = Attributes::new();
        for _ in 0..self.number()? {
            let (_size, mut name) = (self.number()?, self.string()?);
            if self.number()? == 1 {
                name = format!("{name}.{}", self.string()?);
            }
            let (value, _operator) = (self.string()?, self.number()?);
            attributes.entry(name).and_modify(|it| *it += &format!(",{value}")).or_insert(value);
        }
        Some(attributes)
    }

    pub fn request(&mut self) -> Option<Request> {
        let (_protocol, _version) = (self.number()?, self.number()?);
        let (kind, _user) = (self.number()?, self.string()?);
        // `i` is a number, `s` a string, `A` attributes and `F` a list of files.
        let layout = match kind {
            1 | 29 => "ssA",
            3 | 31 => "iiiss",
            4 | 5 | 8 | 14 => "s",
            6 | 7 | 9 | 11 | 13 => "iisA",
            12 | 18 | 50 => "ss",
            15 => "ssi",
            16 => "A",
            17 | 49 => "i",
            19..=21 | 58 => "sA",
            54 | 55 => "ssssiF",
            56 => "siA",
            64 => "AA",
            DISCONNECT => return Some(Request { kind, ..Request::default() }),
            _ => panic!("no layout for a request of type {kind}"),
        };
        let mut request = Request { kind, ..Request::default() };
        for field in layout.chars() {
            match field {
                'i' => request.numbers.push(self.number()?),
                's' => request.strings.push(self.string()?),
                'A' => request.attributes.extend(self.attributes()?),
                _ => {
                    for _ in 0..self.number()? {
                        self.number()?;
                        request.attributes.insert(self.string()?, self.string()?);
                    }
                }
            }
        }
        if self.number()? == 1 {
            request.attributes.insert("extension".into(), self.string()?);
        }
        Some(request)
    }

    pub fn reply(&mut self) -> Option<Reply> {
        let (_protocol, version, code) = (self.number()?, self.number()?, self.number()?);
        let (_auxiliary, kind) = (self.number()?, self.number()?);
        let mut reply = Reply { head: [version, code, kind], ..Reply::default() };
        match kind {
            1 => {}
            5 => {
                reply.strings = (0..self.number()?).map(|_| self.string()).collect::<Option<_>>()?
            }
            6 => {
                for _ in 0..self.number()? {
                    self.number()?;
                    reply.objects.insert(self.string()?, self.attributes()?);
                }
            }
            _ => reply.strings.push(self.string()?),
        }
        Some(reply)
    }
}
