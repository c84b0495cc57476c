//! Torque's accounting log, which `batch::accounting` writes too.

use itertools::Itertools;
use smol_str::{SmolStr, format_smolstr};

use super::{Flaw, Format, Reader, Record, duration, submission};
use crate::model::Numbers;
use crate::syntax::quantity;
use crate::wire::hosts;

/// The resources that the server works out from others, and the two that are read apart.
const DERIVED: [&str; 5] = ["nodect", "neednodes", "procct", "walltime", "gpus"];

/// The type, the job and the rest of `date time;type;job;rest`.
pub fn split(line: &str) -> Option<(&str, &str, &str)> {
    let (date, kind, job, rest) = line.splitn(4, ';').collect_tuple()?;
    (date.contains('/') && kind.len() == 1).then_some((kind, job, rest))
}

impl Reader {
    pub(super) fn accounting_job(&mut self, id: &str, pairs: &str) -> Result<Record, Flaw> {
        let pairs = pairs.split_whitespace().filter_map(|it| it.split_once('=')).collect_vec();
        let text = |key| pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1);
        let epoch = |key| text(key)?.parse::<i64>().ok().filter(|epoch| *epoch > 0);
        let time = |key| duration(quantity::duration(text(key)?).ok()?.0.cast_signed());
        let listed = pairs.iter().filter_map(|(key, value)| {
            let name = key.strip_prefix("Resource_List.").filter(|it| !DERIVED.contains(it))?;
            Some((name.into(), (*value).into()))
        });
        let mut resources = listed.collect_vec();
        if let Some(total) = text("Resource_List.gpus") {
            add_gpus(&mut resources, total);
        }

        let highest = |numbers: &Numbers| numbers.iter().next_back().map_or(0, |last| last + 1);
        for (host, cores) in text("exec_host").and_then(hosts::parse_exec_host).unwrap_or_default()
        {
            self.saw_host(host, highest(&cores), gpus_per_node(&resources));
        }
        for (host, gpus) in text("exec_gpus").and_then(hosts::parse_exec_gpus).unwrap_or_default() {
            self.saw_host(host, 0, highest(&gpus));
        }
        // From when it was free of holds and dependencies, which are not replayed.
        let eligible = epoch("etime").max(epoch("qtime")).or(epoch("ctime"));
        let on_its_nodes = || duration(epoch("end")? - epoch("start")?);
        Ok(Record {
            format: Format::Accounting,
            id: id.into(),
            submitted: submission(eligible.ok_or(Flaw::NoSubmission)?)?,
            run_time: (time("resources_used.walltime").or_else(on_its_nodes))
                .ok_or(Flaw::NoRunTime)?,
            walltime: time("Resource_List.walltime"),
            user: text("user").unwrap_or("nobody").into(),
            group: text("group").unwrap_or("nogroup").into(),
            account: text("account").map(Into::into),
            queue: text("queue").map(Into::into),
            resources,
            extensions: text("x").map(Into::into),
        })
    }
}

/// Lanai logs a job's total of GPUs, which is all that is left of `-W x=GRES:`.
fn add_gpus(resources: &mut Vec<(SmolStr, SmolStr)>, total: &str) {
    let counts = |value: &str| {
        let names = ["gpu", "gpus", "ngpus"];
        value
            .split([':', ',', '+', '%', '@', '=', '/'])
            .any(|it| names.contains(&&*it.to_lowercase()))
    };
    let is_told = |(name, value): &(SmolStr, SmolStr)| match name.as_str() {
        "nodes" | "select" => value.contains("gpus="),
        name => name == "ngpus" || name == "gres" && counts(value),
    };
    if resources.iter().any(is_told) {
        return;
    }
    match resources.iter_mut().find(|(name, _)| name == "gres") {
        Some((_, others)) => *others = format_smolstr!("{others},gpu:{total}/job"),
        None => resources.push(("gres".into(), format_smolstr!("gpu:{total}/job"))),
    }
}

/// The least that `nodes=` asks of each node.
fn gpus_per_node(resources: &[(SmolStr, SmolStr)]) -> u32 {
    let nodes = resources.iter().filter(|(name, _)| name == "nodes");
    let of_part =
        |part: &str| part.split(':').find_map(|it| it.strip_prefix("gpus=")?.parse().ok());
    nodes.flat_map(|(_, parts)| parts.split('+')).map(of_part).min().flatten().unwrap_or(0)
}
