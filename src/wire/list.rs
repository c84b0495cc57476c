//! Comma-separated lists inside an attribute value, such as `Variable_List`.

use bstr::{BString, ByteSlice};

const ESCAPED: &[u8] = b",\"'\\\n";

/// The items. As in Torque, a backslash stands for the byte after it, and spaces before an item
/// are dropped.
pub fn split(list: &[u8]) -> Vec<BString> {
    let mut items = Vec::new();
    let mut item = Vec::new();
    let mut bytes = list.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => item.push(bytes.next().unwrap_or(byte)),
            b' ' if item.is_empty() => {}
            b',' => items.push(BString::from(std::mem::take(&mut item))),
            _ => item.push(byte),
        }
    }
    items.push(item.into());
    items.retain(|item| !item.is_empty());
    items
}

pub fn join(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> BString {
    let mut list = Vec::new();
    for item in items {
        if !list.is_empty() {
            list.push(b',');
        }
        for (place, &byte) in item.as_ref().iter().enumerate() {
            if ESCAPED.contains(&byte) || (place, byte) == (0, b' ') {
                list.push(b'\\');
            }
            list.push(byte);
        }
    }
    list.into()
}

/// The name and value of an item of `Variable_List`. A bare name has an empty value.
pub fn variable(item: &[u8]) -> (&[u8], &[u8]) {
    item.split_once_str("=").unwrap_or((item, b""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_survives_a_list() {
        let items = [&b"A=1,2"[..], b"B=\"x\" 'y' \\", b"C=line\nbreak", b"D=\xff"];
        assert_eq!(split(&join(items)), items);
        assert_eq!(join(["A=1,2", "B=two words"]), r"A=1\,2,B=two words");
    }

    #[test]
    fn what_torques_qsub_sends_means_what_it_does_to_torque() {
        let exported = r#"A=a\,b,B=a\\b,C=say \"x\",D=x\\,E=it\'s"#;
        let values = ["A=a,b", r"B=a\b", r#"C=say "x""#, r"D=x\", "E=it's"];
        assert_eq!(split(exported.as_bytes()), values);
        assert_eq!(join(values), exported);
        // It passes on the text of -v as it was typed.
        assert_eq!(split(br#"A="a b", B=a\ b,"#), [r#"A="a b""#, "B=a b"]);
    }
}
