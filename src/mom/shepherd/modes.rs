//! Putting a job's GPUs into the mode that it asked for, and back.

use serde::{Deserialize, Serialize};

use super::Job;
use crate::mom::gpus::modes::{self, Modes};
use crate::mom::gpus::nvml;
use crate::mom::spool::Record;

/// On disk before anything is changed, so that the next shepherd can restore them too.
#[derive(Serialize, Deserialize)]
struct Earlier(Modes);

impl Record for Earlier {
    const FILE: &str = "modes.json";
}

/// The job runs anyway. Says what went wrong.
pub fn set(job: &Job) -> Option<String> {
    let spec = &job.launch.job;
    let (wanted, gpus) = spec.gpu_mode.zip(spec.own_gpus()).filter(|_| !job.launch.is_sandbox())?;
    let change = || {
        let nvml = nvml()?;
        let mut earlier = modes::read(&nvml, gpus)?;
        earlier.retain(|_, mode| *mode != wanted);
        let changes = earlier.keys().map(|number| (*number, wanted)).collect();
        job.folder.write(&Earlier(earlier))?;
        modes::set(&nvml, &changes)
    };
    let node = &job.launch.node;
    change().err().map(|error| format!("GPU mode {wanted} is not set on {node}: {error:#}"))
}

pub fn restore(job: &Job) -> Option<String> {
    let Earlier(earlier) = job.folder.read().ok().filter(|it: &Earlier| !it.0.is_empty())?;
    let error = nvml().map_err(Into::into).and_then(|nvml| modes::set(&nvml, &earlier)).err()?;
    Some(format!("the GPU mode is not restored on {}: {error:#}", job.launch.node))
}
