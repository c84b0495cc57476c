//! The type of GPU that a job asks for: `gpu:a100@2`, `gres=gpu:a100:2`, `nodes=1:gpus=2:a100`.

use itertools::Itertools;

use super::{Ask, Asks, is_ignored};
use crate::model::{GpuType, GresName};
use crate::sched::View;
use crate::wire::{Code, Rejection};

impl Asks {
    /// Folds each word that is a type into the `gpu` before it. A resource's name is never a type.
    pub fn take_types(&mut self, view: &View) -> Result<(), Rejection> {
        if self.list.iter().all(|ask| ask.name.is_gpu()) {
            return Ok(());
        }
        let resources = view.inventory.gres_names();
        let is_resource =
            |name: &GresName| name.is_gpu() || resources.contains(name) || is_ignored(name, view);
        if self.list.iter().all(|ask| is_resource(&ask.name)) {
            return Ok(());
        }
        let types = view.inventory.gpu_types();
        for ask in std::mem::take(&mut self.list) {
            let kind = GpuType::from(ask.name.as_str());
            let is_type = types.contains(&kind);
            match self.list.last_mut().filter(|last| ask.follows_gpu && last.name.is_gpu()) {
                _ if is_resource(&ask.name) => self.list.push(ask),
                Some(gpu) if is_type || is_ignored(&GresName::GPU, view) => gpu.be_of(kind, ask)?,
                Some(gpu) if ask.count > 0 && (!gpu.is_counted || !types.is_empty()) => {
                    return Err(unknown_type(&kind, &types, &resources));
                }
                None if is_type => {
                    let detail = format!("{kind} is a type of GPU; write gpu:{kind}@{}", ask.count);
                    return Err(Code::BAD_VALUE.because(detail));
                }
                _ => self.list.push(ask),
            }
        }
        Ok(())
    }

    /// As [`Asks::take_types`], for a limit, which may name a type that no node has reported yet.
    pub fn take_types_of_limit(&mut self, view: &View) {
        for word in std::mem::take(&mut self.list) {
            let kind = GpuType::from(word.name.as_str());
            let is_type = |gpu: &&mut Ask| {
                let (inventory, name) = (&view.inventory, &word.name);
                (word.follows_gpu && gpu.name.is_gpu() && gpu.kinds.is_empty())
                    && !(name.is_gpu() || inventory.gres_names().contains(name))
                    && (!gpu.is_counted || inventory.gpu_types().contains(&kind))
            };
            match self.list.last_mut().filter(is_type) {
                Some(gpu) => {
                    gpu.count = if word.is_counted { word.count } else { gpu.count };
                    gpu.kinds.push(kind);
                }
                None => self.list.push(word),
            }
        }
    }

    /// The one type that these asks and `others` name, if any.
    pub fn gpu_type(&self, others: Vec<GpuType>) -> Result<Option<GpuType>, Rejection> {
        let wanted = self.list.iter().filter(|ask| ask.count > 0);
        let kinds = wanted.flat_map(|ask| &ask.kinds).chain(&others).unique();
        kinds.cloned().at_most_one().map_err(|mut kinds| {
            let kinds = kinds.join(" and ");
            let detail =
                format!("a job's GPUs are all of one type, but it names {kinds}; keep one");
            Code::BAD_VALUE.because(detail)
        })
    }
}

impl Ask {
    /// The count and the scope may stand before the type or after it.
    fn be_of(&mut self, kind: GpuType, word: Self) -> Result<(), Rejection> {
        let scopes_differ = self.scope.zip(word.scope).is_some_and(|(a, b)| a.0 != b.0);
        if self.is_counted && word.is_counted && self.count != word.count || scopes_differ {
            let detail =
                format!("{} counts its GPUs twice; write gpu:{kind}@{}", self.spelling, word.count);
            return Err(Code::BAD_VALUE.because(detail));
        }
        if word.is_counted {
            (self.count, self.is_counted) = (word.count, true);
        }
        self.scope = self.scope.or(word.scope);
        self.kinds.push(kind);
        Ok(())
    }
}

fn unknown_type(word: &GpuType, types: &[GpuType], resources: &[GresName]) -> Rejection {
    let types = match types {
        [] => "no GPU has a type".into(),
        _ => format!("the types are {}", types.iter().join(", ")),
    };
    let resources = match resources {
        [] => "no resource is declared".into(),
        _ => format!("the resources are {}", resources.iter().join(", ")),
    };
    let detail =
        format!("{word} is neither a type of GPU nor a resource; {types}, and {resources}");
    Code::EXCEEDS_LIMITS.because(detail)
}
