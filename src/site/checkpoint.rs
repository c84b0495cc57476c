//! Reading maui.ck.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::syntax::Source;
use crate::syntax::checkpoint::{self, Checkpoint};

/// `None` if there is no such file. Adds to `warnings` whatever it leaves out.
pub fn read_checkpoint(path: &Path, warnings: &mut Vec<String>) -> Option<Checkpoint> {
    let bytes = fs::read(path).inspect_err(|error| {
        if error.kind() != ErrorKind::NotFound {
            let path = path.display();
            warnings.push(format!("Maui's holds and reservations are left out: {path}: {error}"));
        }
    });
    let source = Source::new(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes.ok()?));
    let mut problems = Vec::new();
    let checkpoint = checkpoint::parse(&source, &mut problems);
    warnings.extend(problems.iter().map(ToString::to_string));
    Some(checkpoint)
}
