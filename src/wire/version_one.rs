//! The forms in which clients of Torque 2.5 expect a status.

use itertools::Itertools;

use super::hosts::{parse_exec_host, parse_ranges};
use super::{Object, ObjectKind, Version};

impl Object {
    pub(super) fn for_version(mut self, version: Version) -> Self {
        self.attributes.retain(|it| version != Version::One || it.name != "exec_port");
        for attribute in self.attributes.iter_mut().filter(|_| version == Version::One) {
            let older = match (self.kind, attribute.name.as_str()) {
                (_, "state_count") => without_complete(&attribute.text()),
                (ObjectKind::Job, "exec_host") => host_of_each_core(&attribute.text()),
                (ObjectKind::Node, "jobs") => job_of_each_core(&attribute.text()),
                _ => None,
            };
            if let Some(older) = older {
                attribute.value = older.into();
            }
        }
        self
    }
}

/// Its qstat crashes on a state that it does not know.
fn without_complete(counts: &str) -> Option<String> {
    counts.split_once("Complete:").map(|(others, _)| others.into())
}

fn host_of_each_core(exec_host: &str) -> Option<String> {
    let hosts = parse_exec_host(exec_host)?;
    let cores = hosts.iter().flat_map(|(host, cores)| cores.iter().map(move |it| (host, it)));
    Some(cores.map(|(host, core)| format!("{host}/{core}")).join("+"))
}

/// From `0-1,3/7.head,2/8.head`.
fn job_of_each_core(mut jobs: &str) -> Option<String> {
    let mut entries = Vec::new();
    while let Some((cores, rest)) = jobs.split_once('/') {
        let (job, rest) = rest.split_once(',').unwrap_or((rest, ""));
        entries.extend(parse_ranges(cores)?.iter().map(|core| (core, job)));
        jobs = rest;
    }
    Some(entries.iter().sorted().map(|(core, job)| format!("{core}/{job}")).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Attribute;

    #[test]
    fn only_version_one_gets_no_ranges_and_no_count_of_complete_jobs() {
        let cases = [
            (ObjectKind::Queue, "state_count", "Held:0 Exiting:1 Complete:2 ", "Held:0 Exiting:1 "),
            (ObjectKind::Job, "exec_host", "b/0-1+a/3", "b/0+b/1+a/3"),
            (ObjectKind::Node, "jobs", "0,2/7.head,1/8.head", "0/7.head, 1/8.head, 2/7.head"),
        ];
        for (kind, name, value, older) in cases {
            let object =
                Object { kind, name: "".into(), attributes: vec![Attribute::new(name, value)] };
            assert_eq!(object.clone().for_version(Version::Two), object);
            assert_eq!(object.for_version(Version::One).attributes[0].value, older);
        }
    }
}
