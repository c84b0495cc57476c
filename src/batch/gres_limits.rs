//! `resources_min` and `resources_max` on a job's total of a generic resource, however either is
//! spelled.

use itertools::Itertools;

use super::gres::{Ask, Asks, SPELLINGS};
use super::resources::ResourceList;
use super::tasks::Tasks;
use crate::model::{Description, GpuType, GresName, JobAttribute, Key, Queue, Request, Settings};
use crate::sched::View;
use crate::wire::{Code, Rejection};

struct Bound<'a> {
    key: Key,
    /// `gpus`, `gres` or the like.
    spelling: &'a str,
    resource: GresName,
    kind: Option<GpuType>,
    count: u64,
}

fn written<'a>(
    settings: &'a Settings,
    key: Key,
    view: &'a View,
) -> impl Iterator<Item = Bound<'a>> {
    let limits = settings.resources(key).filter(|(name, _)| SPELLINGS.contains(name));
    limits.flat_map(move |(spelling, value)| {
        // qmgr has refused what cannot be read.
        let asks = Asks::read(&ResourceList(vec![(spelling.into(), value.into())]), None);
        let mut asks = asks.unwrap_or_default();
        asks.take_types_of_limit(view);
        asks.list.into_iter().map(move |Ask { name, count, mut kinds, .. }| Bound {
            key,
            spelling,
            resource: name,
            kind: kinds.pop(),
            count,
        })
    })
}

/// The queue's own, and the server's maxima for the resources and types that it has none for.
fn bounds<'a>(queue: &'a Queue, view: &'a View) -> Vec<Bound<'a>> {
    let mut bounds = written(&queue.settings, Key::ResourcesMax, view).collect_vec();
    let inherited = written(&view.cluster.settings, Key::ResourcesMax, view).filter(|it| {
        bounds.iter().all(|own| (&own.resource, &own.kind) != (&it.resource, &it.kind))
    });
    bounds.extend(inherited.collect_vec());
    bounds.extend(written(&queue.settings, Key::ResourcesMin, view));
    bounds
}

impl Bound<'_> {
    /// A job that names no type may get any: it counts against a type's maximum, and meets no
    /// type's minimum.
    fn counts(&self, asked: Option<&GpuType>, view: &View) -> bool {
        match (&self.kind, asked) {
            (None, _) => true,
            (Some(kind), Some(asked)) => kind == asked,
            (Some(kind), None) => {
                self.key == Key::ResourcesMax && view.inventory.gpu_types().contains(kind)
            }
        }
    }

    fn judge(&self, total: u64, queue: &Queue) -> Result<(), Rejection> {
        let Self { key, spelling, resource, kind, count } = self;
        let typed = format!("{resource}{}", kind.iter().map(|kind| format!(":{kind}")).join(""));
        let (asked, side, way_out) = match key {
            Key::ResourcesMax if total > *count && kind.is_some() => {
                (resource.as_str(), "most", "fewer or for another type".into())
            }
            Key::ResourcesMax if total > *count => (resource.as_str(), "most", "fewer".into()),
            Key::ResourcesMin if total < *count => {
                (typed.as_str(), "least", format!("them with -W x=GRES:{typed}@{count}/job"))
            }
            _ => return Ok(()),
        };
        let limit = if kind.is_some() { format!("{count} {typed}") } else { count.to_string() };
        Err(Code::EXCEEDS_LIMITS.because(format!(
            "the job asks for {total} {asked} in all, and queue {} takes at {side} {limit} \
             ({key}.{spelling}); ask for {way_out}, or use another queue",
            queue.name
        )))
    }
}

/// Judges what a job would get in `queue`, the queue's defaults included.
pub fn check(request: &Request, queue: &Queue, view: &View) -> Result<(), Rejection> {
    bounds(queue, view).iter().try_for_each(|bound| {
        let total = view.inventory.gres_total(request, &bound.resource);
        let counts = total > 0 && bound.counts(request.options.gpu_type.as_ref(), view);
        bound.judge(if counts { total } else { 0 }, queue)
    })
}

pub fn has_own(queue: &Queue) -> bool {
    let limits = [Key::ResourcesMin, Key::ResourcesMax].map(|key| queue.settings.resources(key));
    limits.into_iter().flatten().any(|(name, _)| SPELLINGS.contains(&name))
}

/// For a destination of a routing queue. Its defaults meet no minimum, or a GPU queue would draw
/// every job.
pub fn check_without_defaults(
    resources: &ResourceList,
    description: &Description,
    queue: &Queue,
    view: &View,
) -> Result<(), Rejection> {
    written(&queue.settings, Key::ResourcesMin, view).try_for_each(|least| {
        let asks = Asks::read(resources, description.get(JobAttribute::Extensions))?;
        let is_asked = asks.mention(&least.resource)
            || least.resource.is_gpu() && Tasks::read(resources, &view.inventory)?.mentions_gpus();
        if is_asked { Ok(()) } else { least.judge(0, queue) }
    })
}
