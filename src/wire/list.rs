//! Comma-separated lists inside an attribute value, such as `Variable_List`.

use bstr::{BString, ByteSlice};

const ESCAPED: &[u8] = b",\"'\\\n";

/// The items, with their backslashes resolved.
pub fn split(list: &[u8]) -> Vec<BString> {
    let mut items = Vec::new();
    let mut item = Vec::new();
    let mut bytes = list.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => item.push(bytes.next_if(|next| ESCAPED.contains(next)).unwrap_or(byte)),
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
        for &byte in item.as_ref() {
            if ESCAPED.contains(&byte) {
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
}
