//! `qsub -L` in the words of `-l`, so that one reader and one set of limits serve both.

use itertools::Itertools;

use super::resources::{self, bad_value};
use super::submission::Submitted;
use crate::model::JobAttribute;
use crate::syntax::task_request::{self, TaskRequest};
use crate::wire::Rejection;

impl Submitted {
    pub(super) fn add_task_requests(&mut self) -> Result<(), Rejection> {
        let Some(text) = self.description.get(JobAttribute::TaskRequest).map(String::from) else {
            return Ok(());
        };
        let failed = |why: String| bad_value("-L", &text, why);
        let parts = task_request::parse_all(&text).map_err(failed)?;
        if self.resources.gives_tasks() {
            return Err(failed("-l counts the job's cores too; keep one of them".into()));
        }
        for (name, value) in as_resources(&parts).map_err(failed)? {
            if self.resources.get(name).is_some() {
                return Err(failed(format!("the job has two values for {name}; keep one of them")));
            }
            self.resources.set(name, resources::normalize("Resource_List", name, &value)?);
        }
        for part in &parts {
            let place =
                part.place.filter(|_| !part.takes_whole_nodes()).map(|it| format!("place={it}"));
            let words = part.ignored.iter().map(|word| word.to_string()).chain(place);
            self.description.ignored.extend(words.map(|word| format!("-L {word}").into()));
        }
        Ok(())
    }
}

fn as_resources<'a>(parts: &[TaskRequest<'a>]) -> Result<Vec<(&'a str, String)>, String> {
    // GPUs are counted either per task for the whole job, or per node for each part.
    let gpus_per_task = parts.iter().map(|part| part.gpus).all_equal_value().ok();
    let chunk = |part: &TaskRequest| {
        let gpus = if gpus_per_task.is_some() { 0 } else { part.gpus };
        let per_node = match part.most_per_node.filter(|most| *most < part.tasks) {
            _ if part.takes_whole_nodes() => Some(1),
            None if gpus > 0 => Some(1),
            // The greatest number up to that which gives all nodes the same.
            most => most
                .and_then(|most| (1..=most.min(4096)).rfind(|it| part.tasks.is_multiple_of(*it))),
        };
        let words = [
            Some(format!("{}:lprocs={}", part.tasks, part.cores.unwrap_or(1))),
            per_node.map(|count| format!("tpn={count}")),
            per_node
                .filter(|_| gpus > 0)
                .map(|count| format!("ngpus={}", count.saturating_mul(gpus))),
            part.memory.map(|size| format!("mem={}b", size.0)),
        ];
        words.into_iter().flatten().chain(part.features.iter().map(|it| it.to_string())).join(":")
    };
    let whole = if parts.iter().any(TaskRequest::takes_whole_nodes) { "#excl" } else { "" };
    if !parts.iter().map(|part| &part.gres).all_equal() {
        return Err("every -L of a job needs the same gres".into());
    }
    let others = parts.iter().take(1).flat_map(|part| &part.gres).map(|it| it.replace('=', ":"));
    let gpus = gpus_per_task.filter(|count| *count > 0).map(|count| format!("gpu:{count}"));
    let gres = gpus.into_iter().chain(others).map(|need| format!("{need}/task")).join(",");
    let most = |size: fn(&TaskRequest) -> Option<crate::model::Bytes>| {
        parts.iter().filter_map(size).max().map(|size| format!("{}b", size.0))
    };
    let worked_out = [
        ("select", Some(parts.iter().map(chunk).join("+") + whole)),
        ("gres", Some(gres).filter(|gres| !gres.is_empty())),
        ("pvmem", most(|part| part.swap)),
        ("ddisk", most(|part| part.disk)),
    ];
    let worked_out = worked_out.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let passed_on = parts.iter().flat_map(|part| &part.resources).unique();
    Ok(worked_out.chain(passed_on.map(|(name, value)| (*name, value.to_string()))).collect())
}

#[cfg(test)]
mod tests {
    use crate::batch::testing::Bench;

    fn bench() -> Bench {
        Bench::new("n1 np=8 gpus=2 fast\nn2 np=8 gpus=2", "")
    }

    fn asking(requests: &str) -> Result<String, String> {
        let mut bench = bench();
        let attribute = crate::wire::Attribute::new("L_Request", requests);
        let id = bench.qsub_with("alice", "", &[attribute]).map_err(|it| it.detail().to_owned())?;
        Ok(bench.holding(id))
    }

    #[test]
    fn tasks_share_nodes_but_are_never_split() {
        for (requests, holding) in [
            ("-L tasks=4:lprocs=3", "n1:6 + n2:6"),
            ("-L tasks=2:lprocs=2:gpus=1:feature=fast", "n1:4 gpu 0,1"),
            ("-L tasks=4:maxtpn=3", "n1:2 + n2:2"),
            ("-L tasks=2:memory=40gb", "n1:1 + n2:1"),
            ("-L tasks=1:gpus=2:feature=fast -L tasks=1:lprocs=8", "n1:1 gpu 0,1 + n2:8"),
        ] {
            assert_eq!(asking(requests).as_deref(), Ok(holding), "{requests}");
        }
        assert!(asking("-L tasks=3:lprocs=5").is_err() && asking("-L tasks=3:place=node").is_err());
        assert!(asking("-L tasks=1:ppn=2").unwrap_err().contains("at \"ppn=2\""));
    }
}
