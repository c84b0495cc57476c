//! What has been committed. A test holds it against the real store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Plant, Story};
use crate::batch::{AppliedFiles, Change, Stored};
use crate::model::{Cluster, Job, JobId};

pub struct Disk {
    pub cluster: Cluster,
    pub scripts: BTreeMap<JobId, Vec<u8>>,
    pub environments: BTreeSet<JobId>,
    /// Every change, if the story is traced.
    pub journal: Vec<Change>,
    applied: Option<AppliedFiles>,
    story: Story,
}

fn reread<T: Serialize + DeserializeOwned>(value: &T) -> serde_json::Result<T> {
    serde_json::from_str(&serde_json::to_string(value)?)
}

impl Disk {
    pub fn new(story: Story) -> Self {
        Self {
            cluster: Cluster::new("head".into()),
            scripts: BTreeMap::new(),
            environments: BTreeSet::new(),
            journal: Vec::new(),
            applied: None,
            story,
        }
    }

    pub fn job(&self, id: JobId) -> Option<&Arc<Job>> {
        self.cluster.jobs.get(&id)
    }

    pub fn write(&mut self, change: Change) {
        self.journal.extend(self.story.is_traced.then(|| change.clone()));
        let cluster = &mut self.cluster;
        match change {
            Change::Job(job) => drop(cluster.jobs.insert(job.id, job)),
            Change::Variables(job, _) => drop(self.environments.insert(job)),
            Change::ScriptPart(job, part) => self.scripts.entry(job).or_default().extend(part),
            Change::DropScript(job) => self.drop_script(job),
            Change::DropJob(job) => {
                cluster.jobs.remove(&job);
                cluster.arrays.remove(&job);
                self.environments.remove(&job);
                self.drop_script(job);
            }
            Change::Array(array) => {
                cluster.jobs.remove(&array.job.id);
                cluster.arrays.insert(array.job.id, array);
            }
            Change::Endings(page, bits) => drop(cluster.endings.0.insert(page, bits)),
            Change::NextJob(job) => cluster.next_job = job,
            Change::Settings(settings) => cluster.settings = settings,
            Change::Queues(queues) => cluster.queues = queues,
            Change::Node(node) => {
                match cluster.nodes.iter().position(|it| it.name() == node.name()) {
                    Some(at) => drop(cluster.nodes.set(at, node)),
                    None => cluster.nodes.push_back(node),
                }
            }
            Change::DropNode(name) => cluster.nodes.retain(|node| *node.name() != name),
            Change::Remains(all) => cluster.remains = all,
            Change::Reservations(all) => cluster.reservations = all,
            Change::Applied(files) => self.applied = Some(files),
            // Statistics and fairshare decide nothing in these sites.
            _ => {}
        }
    }

    fn drop_script(&mut self, job: JobId) {
        if self.story.plant != Some(Plant::ScriptsStay) {
            self.scripts.remove(&job);
        }
    }

    /// Through the store's JSON, so that what that leaves out is lost here too.
    pub fn load(&self) -> serde_json::Result<Stored> {
        let mut cluster = self.cluster.clone();
        let Cluster { jobs, arrays, nodes, .. } = &self.cluster;
        cluster.jobs =
            jobs.iter().map(|(id, it)| reread(it).map(|it| (*id, it))).collect::<Result<_, _>>()?;
        cluster.arrays = arrays
            .iter()
            .map(|(id, it)| reread(it).map(|it| (*id, it)))
            .collect::<Result<_, _>>()?;
        cluster.nodes = nodes.iter().map(reread).collect::<Result<_, _>>()?;
        cluster.remains = reread(&cluster.remains)?;
        cluster.reservations = reread(&cluster.reservations)?;
        Ok(Stored { cluster, applied: reread(&self.applied)? })
    }
}
