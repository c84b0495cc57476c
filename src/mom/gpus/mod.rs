//! The node's GPUs: those of its own gres.conf, and those that the drivers show.
//!
//! A [`Survey`] is taken before each status, so an edited file and a failed card are noticed
//! without a restart.

mod amd;
mod leftovers;
pub mod modes;
mod nvidia;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use serde::{Deserialize, Serialize};
use survey::Survey;
use tokio::sync::{Mutex, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::Settings;
use crate::model::{Gpu, GpuType, GpuUse, Numbers, Vendor};
use crate::syntax::gres_conf::numbers;
use crate::sys::lock;
use crate::wire::GresReport;

/// How long the drivers get to answer. A sick card can block a call for good.
const DRIVER_TIME: Duration = Duration::from_secs(60);

/// A GPU or a MIG instance, as a job reaches it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// As in `exec_gpus`.
    pub number: u32,
    pub vendor: Vendor,
    /// Without those that all cards need, such as /dev/nvidiactl and /dev/kfd. The MIG instances
    /// of one card each list that card's file.
    pub files: Vec<String>,
    pub uuid: Option<String>,
    /// Its place in the order in which CUDA or ROCm counts. `None` if no driver knows it.
    pub rank: Option<usize>,
}

impl Card {
    pub fn is_instance(&self) -> bool {
        self.number >= Gpu::FIRST_INSTANCE
    }
}

/// A handle keeps the driver attached, which hinders a reset, so it should be dropped soon.
pub fn nvml() -> Result<Nvml, NvmlError> {
    Nvml::init()
}

/// What a driver shows of one device. Drivers list them in the order of [`Card::rank`].
#[derive(Clone)]
struct Found {
    gpu: Gpu,
    files: Vec<String>,
    uuid: Option<String>,
    fault: Option<String>,
    usage: Option<GpuUse>,
}

/// The latest survey.
#[derive(Default)]
pub struct Watch {
    latest: watch::Sender<Survey>,
    /// One that has not come back in time.
    overdue: Mutex<Option<JoinHandle<Survey>>>,
    leftovers: std::sync::Mutex<leftovers::Leftovers>,
}

impl Watch {
    pub async fn look(&self, settings: &Settings) {
        if settings.is_sandbox() {
            return;
        }
        let (node, files) = (settings.node.clone(), settings.gres_conf.clone());
        let mut overdue = self.overdue.lock().await;
        let mut task = overdue.take().unwrap_or_else(|| {
            spawn_blocking(move || Survey::take(Path::new("/"), &node, &files, nvml))
        });
        let before = self.latest.borrow().clone();
        let mut survey = match timeout(DRIVER_TIME, &mut task).await {
            Ok(survey) => survey.unwrap_or_else(|_| before.failing("it cannot be examined")),
            Err(_) => {
                *overdue = Some(task);
                before.failing("its driver does not answer")
            }
        };
        lock(&self.leftovers).add_to(&mut survey.report);
        let (old, new) = (&before.report, &survey.report);
        for problem in new.problems.iter().filter(|it| !old.problems.contains(it)) {
            tracing::warn!("{problem}");
        }
        for (number, fault) in new.faults.iter().filter(|it| !old.faults.contains_key(it.0)) {
            tracing::warn!("GPU {number} is withheld: {fault}");
        }
        self.latest.send_replace(survey);
    }

    /// Withholds those of `gpus` that are in use, and says what it found first.
    pub async fn withhold_if_busy(&self, settings: &Settings, gpus: &Numbers) -> Option<String> {
        if self.latest.borrow().report.uses.is_empty() {
            return None;
        }
        self.look(settings).await;
        let found = lock(&self.leftovers).note(gpus, &self.latest.borrow().report.uses);
        self.latest.send_modify(|survey| lock(&self.leftovers).add_to(&mut survey.report));
        found
    }

    pub fn cards(&self) -> Vec<Card> {
        self.latest.borrow().cards.clone()
    }

    /// For the status, unless there is nothing to say.
    pub fn report(&self) -> serde_json::Result<Option<String>> {
        let report = &self.latest.borrow().report;
        (*report != GresReport::default()).then(|| serde_json::to_string(report)).transpose()
    }
}

/// For a node that has found none itself: the cards whose files the server names, else those that
/// /dev has files for.
pub fn unexamined(named: Option<&BTreeMap<u32, Vec<String>>>) -> Vec<Card> {
    let files = named.filter(|named| !named.is_empty()).cloned().unwrap_or_else(|| {
        let paths = entries(Path::new("/dev")).into_iter().map(|path| path.display().to_string());
        let numbered =
            |path: String| Some((path.strip_prefix("/dev/nvidia")?.parse().ok()?, vec![path]));
        paths.filter_map(numbered).collect()
    });
    let card = |(number, files): (u32, Vec<String>)| {
        let is_amd = files.iter().any(|file| file.contains("renderD"));
        let vendor = if is_amd { Vendor::Amd } else { Vendor::Nvidia };
        Card { number, vendor, files, uuid: None, rank: None }
    };
    files.into_iter().map(card).collect()
}

/// An absolute path, seen from `root`.
fn under(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

/// The value of `name` in a file of lines such as `Device Minor: 2` or `node_to 3`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut rests = text.lines().filter_map(|line| line.strip_prefix(name));
    rests.find(|rest| rest.starts_with([':', ' ', '\t'])).map(|rest| rest[1..].trim())
}

/// The entries of a folder. Names that differ in a number come in the order of that number.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.sorted_by_key(|path| (path.as_os_str().len(), path.clone())).collect()
}

/// `device` is the folder of a PCI device in sysfs.
fn near_cores(device: &Path) -> Numbers {
    let list = fs::read_to_string(device.join("local_cpulist")).unwrap_or_default();
    numbers(list.trim()).unwrap_or_default()
}

/// `a100` for "NVIDIA A100-SXM4-40GB", `rtx2080ti` for "NVIDIA GeForce RTX 2080 Ti", and
/// `1g.5gb` for "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
fn kind(model: &str) -> Option<GpuType> {
    let model = model.to_lowercase();
    if let Some((_, profile)) = model.split_once(" mig ") {
        return Some(profile.trim().replace(['+', ' '], "_").as_str().into());
    }
    const BRANDS: [&str; 8] =
        ["nvidia", "tesla", "geforce", "quadro", "amd", "radeon", "instinct", "unknown"];
    let words = model.split(|c: char| !c.is_ascii_alphanumeric());
    let mut words = words.filter(|word| !word.is_empty() && !BRANDS.contains(word));
    let is_last = |word: &&str| word.contains(|c: char| c.is_ascii_digit());
    let mut name: String = words.by_ref().take_while_inclusive(|word| !is_last(word)).collect();
    name.extend(words.take_while(|word| ["ti", "super", "ada", "xt", "xtx"].contains(word)));
    name.contains(char::is_alphabetic).then(|| name.as_str().into())
}
