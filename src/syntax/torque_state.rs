//! The XML files in which Torque 6.1 saves its server, its queues, its jobs and its arrays.

use std::collections::HashMap;
use std::str::FromStr;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

use crate::wire::Attribute;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    fields: HashMap<String, String>,
    /// With their values as they are saved, which is not always as they are on the wire.
    pub attributes: Vec<Attribute>,
}

impl Record {
    pub fn field<T: FromStr>(&self, name: &str) -> Option<T> {
        self.fields.get(name)?.trim().parse().ok()
    }

    pub fn attribute<T: FromStr>(&self, full_name: &str) -> Option<T> {
        Attribute::find(&self.attributes, full_name)?.text().parse().ok()
    }

    /// `path` leads from below the root to an element without children.
    fn add(&mut self, path: &[&str], text: String) {
        match *path {
            ["attributes", name] if !text.trim().is_empty() => {
                self.attributes.push(Attribute::new(name, text));
            }
            ["attributes", name, resource] => {
                self.attributes.push(Attribute::resource(name, resource, text));
            }
            [name] => drop(self.fields.insert(name.into(), text)),
            _ => {}
        }
    }
}

/// `root` is the element that the file must consist of.
pub fn parse(root: &str, xml: &str) -> Result<Record, String> {
    let (mut reader, mut record) = (Reader::from_str(xml), Record::default());
    let mut path: Vec<String> = Vec::new();
    // Of the innermost open element, until it gets a child.
    let mut text: Option<String> = None;
    loop {
        match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(tag) if path.is_empty() && tag.name().0 != root => {
                return Err(format!("it holds <{}> where <{root}> was expected", tag.name()));
            }
            Event::Start(tag) => {
                path.push(tag.name().0.into());
                text = Some(String::new());
            }
            Event::Text(part) => text.iter_mut().for_each(|text| *text += &part.xml10_content()),
            Event::GeneralRef(name) => {
                let entity = format!("&{};", name.xml10_content());
                let meant = unescape(&entity).map_err(|error| error.to_string())?;
                text.iter_mut().for_each(|text| *text += &meant);
            }
            Event::End(_) if path.len() == 1 => return Ok(record),
            Event::End(_) => {
                if let Some(text) = text.take() {
                    record.add(&path.iter().skip(1).map(String::as_str).collect::<Vec<_>>(), text);
                }
                path.pop();
            }
            Event::Eof if path.is_empty() => {
                return Err("it is not XML, as the files of Torque 6.1 are".into());
            }
            Event::Eof => return Err(format!("it breaks off inside <{}>", path.join("><"))),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parser_follows_the_grammar() {
        crate::syntax::examples::check(include_str!("../../grammar/torque-state.ebnf"), |text| {
            parse("job", text).err()
        });
    }

    #[test]
    fn fields_attributes_and_resources_are_read() {
        let xml = "<queue>\n<name>batch</name>\n<attributes>\n<comment> a &lt;b&gt; &#xE9;</comment>\n\
                   <resources_max>\t\t<mem>2gb</mem>\n</resources_max>\n<resources_min>\n</resources_min>\n\
                   </attributes>\n</queue>";
        let record = parse("queue", xml).unwrap();
        assert_eq!(record.field("name"), Some("batch".to_owned()));
        let expected = [
            Attribute::new("comment", " a <b> é"),
            Attribute::resource("resources_max", "mem", "2gb"),
        ];
        assert_eq!(record.attributes, expected);
    }
}
