//! The large cluster as files, for the real server to start on.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::moms::Moms;
use super::stage::{Site, Stage};
use crate::batch::Change;
use crate::model::{Job, JobAttribute};
use crate::site::Home;
use crate::store::Store;
use crate::sys::clock;

impl Stage {
    /// Makes `folder` both the site and the home of [`Stage::large`], and gives its moms.
    pub fn write_large_site(queued: usize, folder: &Path) -> anyhow::Result<Moms> {
        let site = Site::large();
        fs::write(folder.join("nodes"), site.nodes)?;
        fs::write(folder.join("maui.cfg"), site.maui_cfg)?;
        let stage = Self::large_at(queued, clock::now())?;
        let cluster = &stage.batch.view().cluster;
        let mut store = Store::open(&Home::at(folder.into()).store())?;
        let mut changes =
            vec![Change::ServerName(cluster.server.clone()), Change::NextJob(cluster.next_job)];
        changes.extend(cluster.nodes.iter().cloned().map(Change::Node));
        store.commit(&changes)?;
        for jobs in &cluster.jobs.values().chunks(10_000) {
            store.commit(&jobs.flat_map(|job| as_from_qsub(job)).collect_vec())?;
        }
        Ok(Moms::of(cluster, site.gigabytes))
    }
}

/// With the texts that qsub sends, of a usual length and different for each job.
fn as_from_qsub(job: &Job) -> [Change; 3] {
    use JobAttribute as Is;
    let (id, user, mut job) = (job.id, job.credentials.user.clone(), job.clone());
    let (name, folder) = (format!("sample-{id}.sh"), format!("/home/{user}/study/run-{id}"));
    let output = |stream| format!("head:{folder}/{name}.{stream}{id}");
    let texts: [(_, &str); 14] = [
        (Is::Name, &name),
        (Is::OutputPath, &output('o')),
        (Is::ErrorPath, &output('e')),
        (Is::InitWorkDir, &folder),
        (Is::SubmitArgs, &format!("-A {user} -l walltime={} {name}", job.request.walltime)),
        (Is::Checkpoint, "u"),
        (Is::JoinPath, "n"),
        (Is::KeepFiles, "n"),
        (Is::MailPoints, "n"),
        (Is::Priority, "0"),
        (Is::Rerunable, "True"),
        (Is::FaultTolerant, "False"),
        (Is::JobRadix, "0"),
        (Is::Umask, "0022"),
    ];
    Arc::make_mut(&mut job.description).attributes = texts.into_iter().collect();
    let variables = format!(
        "PBS_O_QUEUE=batch,PBS_O_HOME=/home/{user},PBS_O_LOGNAME={user},PBS_O_SHELL=/bin/bash,\
         PBS_O_PATH=/usr/local/bin:/usr/bin:/bin,PBS_O_WORKDIR={folder},PBS_O_HOST=head"
    );
    let script = format!("#!/bin/sh\ncd $PBS_O_WORKDIR\nexec ./model --sample {id}\n");
    [
        Change::Job(Arc::new(job)),
        Change::Variables(id, variables.into()),
        Change::ScriptPart(id, script.into()),
    ]
}
