//! Status objects for `--json`.

use std::io;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::cli::output;
use crate::wire::{Object, ObjectKind};

pub fn print_json(objects: &[Object]) -> io::Result<()> {
    output::print_json(&Listing(objects))
}

/// Converts one object at a time, since there may be very many.
struct Listing<'a>(&'a [Object]);

impl Serialize for Listing<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(fields))
    }
}

fn fields(object: &Object) -> Map<String, Value> {
    let mut fields = Map::new();
    for attribute in &object.attributes {
        let value = Value::from(attribute.text());
        let field = fields.entry(&attribute.name).or_insert(Value::Null);
        match (&attribute.resource, field.as_object_mut()) {
            (Some(resource), Some(resources)) => drop(resources.insert(resource.clone(), value)),
            (Some(resource), None) => *field = Value::from_iter([(resource, value)]),
            (None, _) => *field = value,
        }
    }
    let key = if object.kind == ObjectKind::Job { "id" } else { "name" };
    fields.insert(key.into(), object.name.as_str().into());
    fields
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::status::object;

    #[test]
    fn resources_are_nested_and_values_are_whole() {
        let job = ["Resource_List.mem = 1gb", "Job_Name = a\nb", "Resource_List.nodes = 2"];
        let objects =
            [object(ObjectKind::Job, "1.head", &job), object(ObjectKind::Node, "n1", &["np = 8"])];
        let expected = json!([
            {"id": "1.head", "Job_Name": "a\nb", "Resource_List": {"mem": "1gb", "nodes": "2"}},
            {"name": "n1", "np": "8"},
        ]);
        assert_eq!(json!(Listing(&objects)), expected);
    }
}
