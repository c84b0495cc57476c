//! The value of `qsub -L`. See `grammar/task-request.ebnf`.

use super::quantity;
use crate::model::Bytes;

const WITHOUT_EFFECT: &str = "mics reqattr usecores usethreads allowthreads usefastcores pack cpt \
    cgroup_per_task cph cgroup_per_host default shared exclusive exclusive_process \
    exclusive_thread prohibited reseterr";

/// A number of identical tasks. Every amount is per task.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TaskRequest<'a> {
    pub tasks: u64,
    /// `None` for all of a node.
    pub cores: Option<u64>,
    pub memory: Option<Bytes>,
    pub swap: Option<Bytes>,
    pub disk: Option<Bytes>,
    pub gpus: u64,
    pub most_per_node: Option<u64>,
    pub place: Option<&'a str>,
    pub features: Vec<&'a str>,
    /// `matlab` or `matlab=2`.
    pub gres: Vec<&'a str>,
    /// `opsys`, `arch` and `hostlist`, which are resources of `-l` too.
    pub resources: Vec<(&'a str, &'a str)>,
    pub ignored: Vec<&'a str>,
}

/// The attribute `L_Request`: `-L tasks=1 -L tasks=8:lprocs=2`.
pub fn parse_all(text: &str) -> Result<Vec<TaskRequest<'_>>, String> {
    text.split_whitespace().filter(|word| *word != "-L").map(parse).collect()
}

pub fn parse(text: &str) -> Result<TaskRequest<'_>, String> {
    if !text.starts_with("tasks=") || text.contains(char::is_whitespace) {
        return Err("write it like tasks=4:lprocs=2:memory=1gb".into());
    }
    let mut request = TaskRequest { cores: Some(1), ..TaskRequest::default() };
    for word in text.split(':') {
        request.add(word).map_err(|expected| format!("expected {expected} at {word:?}"))?;
    }
    Ok(request)
}

impl<'a> TaskRequest<'a> {
    fn add(&mut self, word: &'a str) -> Result<(), &'static str> {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let positive = || quantity::count(value).ok().filter(|it| *it > 0).ok_or("a count above 0");
        let text = || Some(value).filter(|value| !value.is_empty()).ok_or("a value");
        match name {
            "tasks" => self.tasks = positive()?,
            "lprocs" if value == "all" => self.cores = None,
            "lprocs" => self.cores = Some(positive()?),
            "memory" => self.memory = Some(quantity::size(value)?),
            "swap" => self.swap = Some(quantity::size(value)?),
            "disk" => self.disk = Some(quantity::size(value)?),
            "gpus" => self.gpus = quantity::count(value)?,
            "maxtpn" => self.most_per_node = Some(positive()?),
            "place" => self.place = Some(text()?),
            "feature" => self.features.extend(text()?.split([',', '&'])),
            "gres" => self.gres.extend(text()?.split(',')),
            "opsys" | "arch" | "hostlist" => self.resources.push((name, text()?)),
            _ if WITHOUT_EFFECT.split(' ').any(|known| known == name) => self.ignored.push(word),
            _ => return Err("lprocs, memory, gpus, maxtpn, place, feature or gres"),
        }
        Ok(())
    }

    pub fn takes_whole_nodes(&self) -> bool {
        self.cores.is_none() || self.place.is_some_and(|place| place.starts_with("node"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::examples;

    #[test]
    fn the_grammar_s_examples_hold() {
        examples::check(include_str!("../../grammar/task-request.ebnf"), |text| parse(text).err());
    }
}
