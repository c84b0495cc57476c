//! Maui's workload records, which `batch::workload` writes too.

use itertools::Itertools;
use smol_str::{SmolStr, ToSmolStr, format_smolstr};

use super::{Flaw, Format, Reader, Record, duration, submission};

const FIELDS: usize = 44;
/// The number of the field with the `x=` string, which may hold blanks.
const EXTENSIONS: usize = 28;

/// Numbered from 1, as in Maui's manual.
struct Fields<'a>(&'a [&'a str]);

impl<'a> Fields<'a> {
    fn surplus(&self) -> usize {
        self.0.len() - FIELDS
    }

    fn text(&self, number: usize) -> Option<&'a str> {
        let shift = if number > EXTENSIONS { self.surplus() } else { 0 };
        Some(self.0[number - 1 + shift]).filter(|text| *text != "[NONE]")
    }

    /// Sizes are megabytes, with an `M`.
    fn number(&self, number: usize) -> Result<i64, Flaw> {
        let read = self.text(number).and_then(|text| text.trim_end_matches('M').parse().ok());
        read.ok_or(Flaw::Unreadable)
    }

    fn count(&self, number: usize) -> Result<u32, Flaw> {
        u32::try_from(self.number(number)?.max(0)).map_err(|_| Flaw::Unreadable)
    }

    /// The items of `[a][b]`.
    fn list(&self, number: usize) -> impl Iterator<Item = &'a str> {
        self.text(number).unwrap_or_default().split(['[', ']']).filter(|item| !item.is_empty())
    }
}

impl Reader {
    pub(super) fn maui_job(&mut self, fields: &[&str]) -> Result<Record, Flaw> {
        if fields.len() < FIELDS {
            return Err(Flaw::Unreadable);
        }
        let fields = Fields(fields);
        let tasks = [fields.count(3)?, fields.count(22)?, fields.count(2)?];
        let tasks = tasks.into_iter().find(|tasks| *tasks > 0).ok_or(Flaw::NoWidth)?;
        let (tasks_per_node, cores_per_task) = (fields.count(23)?, fields.count(32)?.max(1));
        let cores = tasks.saturating_mul(cores_per_task);
        let mut resources: Vec<(SmolStr, SmolStr)> = vec![match tasks_per_node {
            _ if tasks == 1 && cores_per_task > 1 => ("ncpus".into(), cores.to_smolstr()),
            2.. if tasks % tasks_per_node == 0 => {
                let nodes = tasks / tasks_per_node;
                ("nodes".into(), format_smolstr!("{nodes}:ppn={}", cores / nodes))
            }
            _ => ("procs".into(), cores.to_smolstr()),
        }];
        let memory = u64::from(fields.count(33)?) * u64::from(tasks);
        resources.extend((memory > 0).then(|| ("mem".into(), format_smolstr!("{memory}mb"))));
        let features = fields.list(20).join(":");
        resources.extend((!features.is_empty()).then(|| ("feature".into(), features.into())));
        let qos = fields.text(24).and_then(|both| both.split(':').next());
        resources.extend(qos.filter(|it| *it != "[NONE]").map(|it| ("qos".into(), it.into())));

        let hosts = fields.text(38).into_iter().flat_map(|it| it.split(':')).unique().collect_vec();
        for host in &hosts {
            self.saw_host((*host).into(), cores.div_ceil(hosts.len() as u32), 0);
        }
        let (started, ended) = (fields.number(11)?, fields.number(12)?);
        let run_time = duration(ended.saturating_sub(started)).filter(|_| started > 0);
        let extensions = &fields.0[EXTENSIONS - 1..EXTENSIONS + fields.surplus()];
        Ok(Record {
            format: Format::Maui,
            id: fields.text(1).unwrap_or_default().into(),
            submitted: submission(fields.number(9)?)?,
            run_time: run_time.ok_or(Flaw::NoRunTime)?,
            walltime: duration(fields.number(6)?),
            user: fields.text(4).unwrap_or("nobody").into(),
            group: fields.text(5).unwrap_or("nogroup").into(),
            account: fields.text(26).map(Into::into),
            queue: fields.list(8).next().and_then(|it| it.split(':').next()).map(Into::into),
            resources,
            extensions: fields.text(EXTENSIONS).map(|_| extensions.join(" ").into()),
        })
    }
}
