//! From `nodes=`, `select=`, `procs=` and their kin to the parts of a request.

use super::resources::{ResourceList, bad_resource};
use crate::model::{Bytes, Feature, Gpu, GpuType, GresName, HostName, Layout, Part};
use crate::policy::NodeMatch;
use crate::sched::Inventory;
use crate::syntax::quantity;
use crate::syntax::request::{self, Chunk, is_gpu_mode};
use crate::wire::Rejection;

/// The tasks as written, before it is known whether `nodes=N` means N hosts.
#[derive(Debug, Default)]
pub struct Tasks {
    groups: Vec<Group>,
    /// `#excl`.
    pub exclusive: bool,
    /// Words that were understood but are not in force.
    pub ignored: Vec<String>,
    /// The words for GPU modes.
    pub modes: Vec<String>,
}

#[derive(Debug, Default)]
struct Group {
    counted: Counted,
    count: u64,
    ppn: Option<u64>,
    /// The cores of each task, where `count` is of tasks that may share a host.
    lprocs: Option<u64>,
    tpn: Option<u64>,
    gpus: Option<u64>,
    /// `select=`'s `mem`, for each host.
    memory: Option<Bytes>,
    features: Vec<Feature>,
}

#[derive(Debug, Default, PartialEq, Eq)]
enum Counted {
    #[default]
    Nodes,
    Procs,
    Host(HostName),
}

impl Tasks {
    pub fn read(resources: &ResourceList, inventory: &Inventory) -> Result<Self, Rejection> {
        let mut tasks = Self::default();
        if let (Some(_), Some(select)) = (resources.get("nodes"), resources.get("select")) {
            return Err(bad_resource("select", select, "give either nodes= or select=, not both"));
        }
        let given = |name| Some((name, resources.get(name)?));
        let counts = given("nodes").or(given("select"));
        let host_alone = given("host").filter(|_| resources.get("procs").is_none());
        if let Some((name, text)) = counts.or(host_alone) {
            tasks.add_chunks(text, inventory).map_err(|reason| bad_resource(name, text, reason))?;
        }
        let procs = resources.number("procs");
        match procs {
            Some(0) => return Err(bad_resource("procs", "0", "a job needs at least one core")),
            Some(count) => {
                tasks.groups.push(Group { counted: Counted::Procs, count, ..<_>::default() })
            }
            None if tasks.groups.is_empty() => {
                tasks.groups.push(Group { count: 1, ..<_>::default() })
            }
            None => {}
        }
        if let Some(host) = resources.get("host").filter(|_| counts.is_some() || procs.is_some()) {
            tasks.confine_to(host, inventory).map_err(|why| bad_resource("host", host, why))?;
        }
        let so_far = tasks.task_count();
        if let Some(ncpus) = resources.number("ncpus").filter(|n| so_far > 1 && *n > so_far) {
            tasks.widen(ncpus).map_err(|why| bad_resource("ncpus", &ncpus.to_string(), why))?;
        }
        for name in ["feature", "neednodes"] {
            // A number in neednodes is a copy of nodes=; a word is a queue's feature.
            let Some(text) = resources.get(name) else { continue };
            if name == "feature" || !text.starts_with(|c: char| c.is_ascii_digit()) {
                let features = request::features(text).map_err(|e| bad_resource(name, text, e))?;
                features.into_iter().for_each(|feature| tasks.require(feature));
            }
        }
        Ok(tasks)
    }

    /// `host=` beside a count of tasks.
    fn confine_to(&mut self, name: &str, inventory: &Inventory) -> Result<(), &'static str> {
        let host = Counted::host(name, inventory);
        match self.groups.as_mut_slice() {
            [only] if only.counted == Counted::Procs => {
                (only.counted, only.count, only.ppn) = (host, 1, Some(only.count));
            }
            [only]
                if only.counted == host || (only.count, &only.counted) == (1, &Counted::Nodes) =>
            {
                only.counted = host;
            }
            _ => return Err("the job asks for other nodes too; name each, as in nodes=n1+n2"),
        }
        Ok(())
    }

    /// As in Maui, `ncpus` beyond several tasks makes that many tasks on one node.
    fn widen(&mut self, ncpus: u64) -> Result<(), &'static str> {
        let [only] = self.groups.as_mut_slice() else {
            return Err("it counts the cores of one node; give each part its own ppn instead");
        };
        (only.count, only.ppn) = (1, Some(ncpus));
        if only.counted == Counted::Procs {
            only.counted = Counted::Nodes;
        }
        Ok(())
    }

    pub fn require(&mut self, feature: &str) {
        self.groups.iter_mut().for_each(|group| group.features.push(feature.into()));
    }

    fn add_chunks(&mut self, text: &str, inventory: &Inventory) -> Result<(), String> {
        let parsed = request::chunks(text)?;
        for chunk in &parsed.chunks {
            let group = self.group(chunk, inventory)?;
            let same_host = |known: &&mut Group| {
                matches!(group.counted, Counted::Host(_)) && known.counted == group.counted
            };
            match self.groups.iter_mut().find(same_host) {
                Some(known) => known.merge(group),
                None => self.groups.push(group),
            }
        }
        for suffix in parsed.suffixes {
            match suffix {
                "excl" => self.exclusive = true,
                "shared" => {}
                feature => self.require(feature),
            }
        }
        Ok(())
    }

    fn group(&mut self, chunk: &Chunk, inventory: &Inventory) -> Result<Group, String> {
        let is_feature =
            |word: &str| inventory.hosts().any(|(_, it)| it.features.contains(&word.into()));
        let is_node = |word: &str| inventory.find(&word.into()).is_some();
        let host = |word: &str| Counted::host(word, inventory);
        let mut group = Group { count: chunk.count.unwrap_or(1), ..Group::default() };
        for (position, &(word, value)) in chunk.words.iter().enumerate() {
            let leads = position == 0 && chunk.count.is_none();
            let failed = |expected| format!("{word} must be {expected}");
            let count = |text| quantity::count(text).map_err(failed);
            let is_gpu = GresName::from(word).is_gpu();
            match (word.to_lowercase().as_str(), value) {
                ("ppn" | "ncpus", Some(n)) => set_once(&mut group.ppn, count(n)?, "cores")?,
                ("lprocs", Some(n)) => {
                    (group.counted, group.lprocs) = (Counted::Procs, Some(count(n)?))
                }
                ("tpn", Some(n)) => group.tpn = Some(count(n)?).filter(|tpn| *tpn > 0),
                (_, Some(n)) if is_gpu => set_once(&mut group.gpus, count(n)?, "GPUs")?,
                ("mem", Some(size)) => {
                    set_once(&mut group.memory, quantity::size(size).map_err(failed)?, "memory")?
                }
                ("gpu_type", Some(kind)) => group.features.push(kind.into()),
                ("host", Some(name)) if group.count == 1 => group.counted = host(name),
                ("host", Some(_)) => return Err("a part with host= has a count of 1".into()),
                ("mpiprocs" | "ompthreads", Some(n)) => self.ignored.push(format!("{word}={n}")),
                (_, Some(_)) => {
                    return Err(format!(
                        "{word}= is not known here; ppn, gpus, ncpus, ngpus, mem and host are"
                    ));
                }
                _ if leads && (is_node(word) || !is_feature(word)) => group.counted = host(word),
                // In Torque a node's name is one of its properties.
                _ if chunk.count == Some(1) && is_node(word) && !is_feature(word) => {
                    group.counted = host(word)
                }
                _ if group.gpus.is_some() && is_gpu_mode(word) => {
                    self.modes.push(word.into());
                }
                _ if is_gpu && !is_feature(word) => {
                    group.gpus.get_or_insert(1);
                }
                _ => group.features.push(word.into()),
            }
        }
        if group.lprocs.is_some() && group.ppn.is_some() {
            return Err("lprocs and ppn both count a part's cores; keep one of them".into());
        }
        if group.count == 0 || group.ppn.or(group.lprocs) == Some(0) {
            return Err("a part needs at least one node and one core".into());
        }
        Ok(group)
    }

    /// Torque's `nodect`, where the job counts nodes.
    pub fn node_count(&self) -> Option<u64> {
        let of_nodes = self.groups.iter().filter(|group| group.counted != Counted::Procs);
        of_nodes.map(|group| group.count).reduce(u64::saturating_add)
    }

    /// Torque's `procct`.
    pub fn task_count(&self) -> u64 {
        let counts = self
            .groups
            .iter()
            .map(|group| group.count.saturating_mul(group.ppn.or(group.lprocs).unwrap_or(1)));
        counts.fold(0, u64::saturating_add)
    }

    /// In bytes, what `select=` or `-L` asks for altogether.
    pub fn memory(&self) -> Option<u64> {
        let each = self.groups.iter().filter_map(|it| Some(it.memory?.0.saturating_mul(it.count)));
        each.reduce(u64::saturating_add)
    }

    /// Each part's `ppn`, where the job wrote one.
    pub fn written_ppn(&self) -> impl Iterator<Item = Option<u64>> {
        self.groups.iter().map(|group| group.ppn)
    }

    pub fn mentions_gpus(&self) -> bool {
        self.groups.iter().any(|group| group.gpus.is_some())
    }

    pub fn wants_gpus(&self) -> bool {
        self.groups.iter().any(|group| group.gpus > Some(0))
    }

    /// The features that name types of GPU, as in `nodes=1:gpus=2:a100`. A word that is also a
    /// node's feature stays one, and is a type only where that rules out none of its nodes.
    pub fn take_gpu_types(&mut self, inventory: &Inventory) -> Vec<GpuType> {
        let (mut kinds, is_alone) = (Vec::new(), self.groups.len() == 1);
        let hosts = || inventory.hosts().map(|(_, host)| host);
        for group in &mut self.groups {
            group.features.retain(|feature| {
                let kind = Some(GpuType::from(feature.as_str()));
                let has_kind = |gpus: &[Gpu]| gpus.iter().any(|gpu| gpu.kind == kind);
                let mut featured =
                    hosts().filter(|host| host.features.contains(feature)).peekable();
                let is_feature = featured.peek().is_some();
                let is_type = match is_feature {
                    true => is_alone && featured.all(|host| has_kind(&host.gpus)),
                    false => hosts().any(|host| has_kind(&host.gpus)),
                };
                kinds.extend(kind.filter(|_| is_type));
                is_feature || !is_type
            });
        }
        kinds
    }

    pub fn forget_gpus(&mut self) {
        self.groups.iter_mut().for_each(|group| group.gpus = None);
    }

    /// With `matching.exact_node`, `nodes=N` means N distinct hosts even without `ppn`.
    pub fn parts(
        &self,
        resources: &ResourceList,
        matching: NodeMatch,
    ) -> Result<Vec<Part>, Rejection> {
        let tasks = self.task_count();
        let ncpus = resources.number("ncpus").unwrap_or(1).max(1);
        let of_job = resources.number("mem").unwrap_or(0) / tasks;
        let memory = of_job.max(resources.number("pmem").unwrap_or(0));
        let tpn = resources.number("tpn").filter(|tpn| *tpn > 0);
        let part = |group: &Group| {
            let ppn = group.ppn.unwrap_or(1);
            let layout = match (&group.counted, group.tpn.or(tpn)) {
                (Counted::Host(host), _) => Layout::Named { host: host.clone(), tasks: ppn },
                (_, Some(tpn)) if ppn == 1 && !group.count.is_multiple_of(tpn) => {
                    let reason = format!("it must divide the {} tasks", group.count);
                    return Err(bad_resource("tpn", &tpn.to_string(), reason));
                }
                (_, Some(tpn)) if ppn == 1 => {
                    Layout::Spread { hosts: group.count / tpn, tasks_each: tpn }
                }
                (_, Some(tpn)) if tpn != ppn => {
                    let reason = format!("the job also asks for ppn={ppn}; keep one of them");
                    return Err(bad_resource("tpn", &tpn.to_string(), reason));
                }
                (Counted::Nodes, _) if ppn > 1 || matching.exact_node => {
                    Layout::Spread { hosts: group.count, tasks_each: ppn }
                }
                _ => Layout::Packed { tasks: group.count },
            };
            Ok(Part {
                layout,
                cores_per_task: group.lprocs.unwrap_or(if tasks == 1 { ncpus } else { 1 }),
                memory_per_task: Bytes(
                    group
                        .memory
                        .map_or(0, |size| size.0 / ppn)
                        .max(memory.saturating_mul(group.lprocs.unwrap_or(1))),
                ),
                features: group.features.clone(),
                gpus_per_host: group.gpus.unwrap_or(0),
                host_cores: group.ppn.filter(|_| matching.exact_proc),
            })
        };
        self.groups.iter().map(part).collect()
    }
}

fn set_once<T: PartialEq>(field: &mut Option<T>, value: T, what: &str) -> Result<(), String> {
    if field.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(format!("a part gives two figures for its {what}; keep one of them"));
    }
    *field = Some(value);
    Ok(())
}

impl Counted {
    /// By the name that the nodes file has, so that two spellings of one host are equal.
    fn host(word: &str, inventory: &Inventory) -> Self {
        let known = inventory.find(&word.into()).map(|index| inventory.host(index).name.clone());
        Self::Host(known.unwrap_or(word.into()))
    }
}

impl Group {
    /// A host that is named twice carries both.
    fn merge(&mut self, other: Self) {
        self.ppn = Some(self.ppn.unwrap_or(1) + other.ppn.unwrap_or(1));
        self.gpus = self.gpus.into_iter().chain(other.gpus).reduce(u64::saturating_add);
        let sizes = self.memory.into_iter().chain(other.memory);
        self.memory = sizes.reduce(|a, b| Bytes(a.0.saturating_add(b.0)));
        self.features.extend(other.features);
    }
}
