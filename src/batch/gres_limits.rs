//! `resources_min` and `resources_max` on a job's total of a generic resource, however either is
//! spelled.

use itertools::Itertools;

use super::gres::{Asks, SPELLINGS};
use super::resources::ResourceList;
use super::tasks::Tasks;
use crate::model::{Description, GresName, JobAttribute, Key, Queue, Request, Settings};
use crate::sched::View;
use crate::wire::{Code, Rejection};

struct Bound<'a> {
    key: Key,
    /// `gpus`, `gres` or the like.
    spelling: &'a str,
    resource: GresName,
    count: u64,
}

fn written(settings: &Settings, key: Key) -> impl Iterator<Item = Bound<'_>> {
    let limits = settings.resources(key).filter(|(name, _)| SPELLINGS.contains(name));
    limits.flat_map(move |(spelling, value)| {
        // qmgr has refused what cannot be read.
        let asks = Asks::read(&ResourceList(vec![(spelling.into(), value.into())]), None);
        let asks = asks.unwrap_or_default().list.into_iter();
        asks.map(move |ask| Bound { key, spelling, resource: ask.name, count: ask.count })
    })
}

/// The queue's own, and the server's maxima for the resources that it has none for.
fn bounds<'a>(queue: &'a Queue, view: &'a View) -> Vec<Bound<'a>> {
    let mut bounds = written(&queue.settings, Key::ResourcesMax).collect_vec();
    let inherited = written(&view.cluster.settings, Key::ResourcesMax)
        .filter(|it| bounds.iter().all(|own| own.resource != it.resource));
    bounds.extend(inherited.collect_vec());
    bounds.extend(written(&queue.settings, Key::ResourcesMin));
    bounds
}

impl Bound<'_> {
    fn judge(&self, total: u64, queue: &Queue) -> Result<(), Rejection> {
        let Self { key, spelling, resource, count } = self;
        let (side, way_out) = match key {
            Key::ResourcesMax if total > *count => ("most", "fewer".into()),
            Key::ResourcesMin if total < *count => {
                ("least", format!("them with -W x=GRES:{resource}@{count}/job"))
            }
            _ => return Ok(()),
        };
        Err(Code::EXCEEDS_LIMITS.because(format!(
            "the job asks for {total} {resource} in all, and queue {} takes at {side} {count} \
             ({key}.{spelling}); ask for {way_out}, or use another queue",
            queue.name
        )))
    }
}

/// Judges what a job would get in `queue`, the queue's defaults included.
pub fn check(request: &Request, queue: &Queue, view: &View) -> Result<(), Rejection> {
    let judge = |it: &Bound| it.judge(view.inventory.gres_total(request, &it.resource), queue);
    bounds(queue, view).iter().try_for_each(judge)
}

pub fn has_own(queue: &Queue) -> bool {
    let keys = [Key::ResourcesMin, Key::ResourcesMax];
    keys.into_iter().any(|key| written(&queue.settings, key).next().is_some())
}

/// For a destination of a routing queue. Its defaults meet no minimum, or a GPU queue would draw
/// every job.
pub fn check_without_defaults(
    resources: &ResourceList,
    description: &Description,
    queue: &Queue,
    view: &View,
) -> Result<(), Rejection> {
    written(&queue.settings, Key::ResourcesMin).try_for_each(|least| {
        let asks = Asks::read(resources, description.get(JobAttribute::Extensions))?;
        let is_asked = asks.mention(&least.resource)
            || least.resource.is_gpu() && Tasks::read(resources, &view.inventory)?.mentions_gpus();
        if is_asked { Ok(()) } else { least.judge(0, queue) }
    })
}
