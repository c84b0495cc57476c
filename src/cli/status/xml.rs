//! Status objects for `qstat -x` and `pbsnodes -x`.

use std::io;

use quick_xml::Writer;
use quick_xml::events::BytesText;

use super::shown;
use crate::cli::output::printable;
use crate::wire::{Attribute, Object, ObjectKind};

type Xml = Writer<Vec<u8>>;

/// One line: a `Data` element that holds the jobs or the nodes.
pub fn document(objects: &[Object]) -> io::Result<String> {
    let mut xml = Writer::new(Vec::new());
    xml.create_element("Data")
        .write_inner_content(|xml| objects.iter().try_for_each(|it| write_object(xml, it)))?;
    Ok(format!("{}\n", String::from_utf8_lossy(xml.get_ref())))
}

fn write_object(xml: &mut Xml, object: &Object) -> io::Result<()> {
    let (element, key) =
        if object.kind == ObjectKind::Job { ("Job", "Job_Id") } else { ("Node", "name") };
    xml.create_element(element).write_inner_content(|xml| {
        write_text(xml, key, &printable(&object.name))?;
        let siblings = |a: &Attribute, b: &Attribute| {
            a.name == b.name && a.resource.is_some() && b.resource.is_some()
        };
        object.attributes.chunk_by(siblings).try_for_each(|group| write_group(xml, group))
    })?;
    Ok(())
}

/// One plain attribute, or the resources of one.
fn write_group(xml: &mut Xml, group: &[Attribute]) -> io::Result<()> {
    let leaves = |xml: &mut Xml| {
        (group.iter()).try_for_each(|it| {
            write_text(xml, it.resource.as_ref().unwrap_or(&it.name), &shown(it))
        })
    };
    match group {
        [Attribute { name, resource: Some(_), .. }, ..] => {
            xml.create_element(element_name(name)).write_inner_content(leaves).map(drop)
        }
        _ => leaves(xml),
    }
}

fn write_text(xml: &mut Xml, name: &str, text: &str) -> io::Result<()> {
    // XML has no way to write these two.
    let text = text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    xml.create_element(element_name(name)).write_text_content(BytesText::new(&text)).map(drop)
}

/// A resource's name comes from a user, and need not be a name in XML.
fn element_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well { name } else { format!("_{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::status::object;

    #[test]
    fn resources_are_nested() {
        let job = ["queue = batch", "Resource_List.nodes = 1:ppn=2", "Resource_List.mem = 1gb"];
        assert_eq!(
            document(&[object(ObjectKind::Job, "0.head", &job)]).unwrap(),
            "<Data><Job><Job_Id>0.head</Job_Id><queue>batch</queue><Resource_List>\
             <nodes>1:ppn=2</nodes><mem>1gb</mem></Resource_List></Job></Data>\n"
        );
    }

    #[test]
    fn user_text_cannot_break_the_document() {
        let node = object(ObjectKind::Node, "n1", &["note = <a>&'\u{1}", "r.1<x> = y"]);
        assert_eq!(
            document(&[node]).unwrap(),
            "<Data><Node><name>n1</name><note>&lt;a&gt;&amp;&apos;\\u{1}</note>\
             <r><_1_x_>y</_1_x_></r></Node></Data>\n"
        );
    }
}
