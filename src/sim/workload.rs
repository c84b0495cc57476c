//! The jobs to replay, and reading them from files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use flate2::bufread::MultiGzDecoder;
use itertools::Itertools;
use smol_str::SmolStr;

use super::Remarks;
use crate::model::{ConfigLine, NodeSpec, Timestamp, Zone};
use crate::syntax::trace::{Format, Header, Reader, Record};
use crate::sys::clock;

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Far more than the `exec_host` of the widest job.
const LONGEST_LINE: u64 = 16 << 20;
/// A header that names more is taken to be wrong.
const MOST_NODES: u32 = 200_000;

pub struct Workload {
    /// In the order of submission.
    pub jobs: Vec<(ConfigLine, Record)>,
    pub unusable: Remarks,
    /// What standing reservations go by.
    pub zone: Zone,
    /// The machine that ran the jobs, as far as the trace tells.
    pub nodes: Vec<NodeSpec>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Walltimes {
    AsAsked,
    /// Each job asks for just the time that it takes.
    Exact,
}

impl Workload {
    /// A folder stands for the files in it, apart from Maui's `FS.*`.
    pub fn read(paths: &[PathBuf], walltimes: Walltimes) -> anyhow::Result<Self> {
        let mut rows = Rows::default();
        for path in paths {
            for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
                (open(&file).and_then(|text| rows.read(&file.to_string_lossy(), text)))
                    .with_context(|| format!("cannot read {}", file.display()))?;
            }
        }
        rows.into_workload(walltimes)
    }

    pub fn start(&self) -> Timestamp {
        self.jobs.first().map(|(_, job)| job.submitted).unwrap_or_default()
    }
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_trace = |entry: &fs::DirEntry| {
        entry.path().is_file() && !entry.file_name().as_encoded_bytes().starts_with(b"FS.")
    };
    let entries: Vec<_> = fs::read_dir(path)?.try_collect()?;
    Ok(entries.into_iter().filter(is_trace).map(|entry| entry.path()).sorted().collect())
}

fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(match file.fill_buf()?.starts_with(&GZIP) {
        true => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        false => Box::new(file),
    })
}

/// What the files have given so far.
#[derive(Default)]
pub(super) struct Rows {
    reader: Reader,
    jobs: Vec<(ConfigLine, Record)>,
    unusable: Remarks,
}

impl Rows {
    pub fn read(&mut self, name: &str, mut text: impl BufRead) -> io::Result<()> {
        self.reader.header.begin_file();
        let (file, mut bytes) = (SmolStr::new(name), Vec::new());
        for line in 1..u32::MAX {
            bytes.clear();
            match text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? as u64 {
                0 => break,
                LONGEST_LINE => {
                    let size = LONGEST_LINE >> 20;
                    return Err(io::Error::other(format!("line {line} has over {size} MB")));
                }
                _ => {}
            }
            for row in String::from_utf8_lossy(&bytes).split('\r') {
                let place = ConfigLine { file: file.clone(), line };
                match self.reader.line(row) {
                    Ok(job) => self.jobs.extend(job.map(|job| (place, job))),
                    Err(flaw) => self.unusable.add(flaw, &place),
                }
            }
        }
        Ok(())
    }

    pub fn into_workload(self, walltimes: Walltimes) -> anyhow::Result<Workload> {
        let Self { reader, mut jobs, mut unusable } = self;
        let name = |job: &Record| (job.id.clone(), job.submitted);
        let logged = jobs.iter().map(|(_, job)| job).filter(|job| job.format != Format::Swf);
        let mut copies: HashMap<_, _> = logged.map(name).counts();
        jobs.retain_mut(|(place, job)| {
            if walltimes == Walltimes::Exact {
                job.walltime = Some(job.run_time);
            }
            let flaw = match copies.get_mut(&name(job)) {
                Some(left @ 2..) => {
                    *left -= 1;
                    "a later record is of the same job"
                }
                _ if job.format == Format::Swf && job.walltime.is_none() => {
                    "no estimate; --exact-walltimes takes run times instead"
                }
                _ => return true,
            };
            unusable.add(flaw, place);
            false
        });
        ensure!(
            !jobs.is_empty(),
            "the trace has no usable job; it must be SWF, Maui's workload records, or Torque's \
             accounting log with E records{}",
            unusable.iter().map(|remark| format!("\n  {remark}")).join("")
        );
        jobs.sort_by_key(|(_, job)| job.submitted);
        let zone = match reader.header.zone {
            Some(offset) => Zone::new(move |_| offset),
            None if jobs.iter().all(|(_, job)| job.format == Format::Swf) => Zone::utc(),
            None => clock::local_zone(),
        };
        let nodes = match reader.hosts.is_empty() {
            true => described_nodes(&reader.header, &jobs),
            false => reader.hosts.into_values().collect(),
        };
        Ok(Workload { jobs, unusable, zone, nodes })
    }
}

/// `MaxProcs` cores on `MaxNodes` nodes. Without them, one node that takes the widest job.
fn described_nodes(header: &Header, jobs: &[(ConfigLine, Record)]) -> Vec<NodeSpec> {
    let widths = jobs.iter().flat_map(|(_, job)| &job.resources).filter(|it| it.0 == "procs");
    let widest = || widths.filter_map(|(_, count)| count.parse().ok()).max();
    let cores = header.cores.or(header.nodes).or_else(widest).unwrap_or(1);
    let count = header.nodes.filter(|count| *count <= MOST_NODES.min(cores)).unwrap_or(1);
    let count = count.max(cores.div_ceil(NodeSpec::MAX_CORES));
    let node = |at: u32| NodeSpec {
        cores: cores / count + u32::from(at < cores % count),
        ..NodeSpec::named(format!("node{}", at + 1).as_str().into())
    };
    (0..count).map(node).collect()
}
