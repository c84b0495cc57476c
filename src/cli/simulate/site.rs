//! A site as a simulation takes it.

use std::path::Path;

use anyhow::ensure;

use crate::batch::Declared;
use crate::cli::output::{complain, printable};
use crate::model::{NodeSpec, Timestamp, Zone};
use crate::sandbox::declared_nodes;
use crate::sim::{Stage, Workload};
use crate::site::{Site, SiteFiles};
use crate::syntax::{Diagnostic, Severity};

const MOST_WARNINGS: usize = 10;

pub struct Candidate {
    pub name: String,
    site: Site,
}

impl Candidate {
    pub fn load(path: &Path, nodes: Option<&Path>) -> anyhow::Result<Self> {
        let mut files = match path.parent().filter(|_| !path.is_dir()) {
            Some(folder) => SiteFiles { maui_cfg: path.into(), ..SiteFiles::in_folder(folder) },
            None => SiteFiles::in_folder(path),
        };
        if let Some(nodes) = nodes {
            ensure!(nodes.exists() && !nodes.is_dir(), "{} is not a nodes file", nodes.display());
            files.nodes = nodes.into();
        }
        Ok(Self { name: path.display().to_string(), site: Site::load(&files)? })
    }

    /// `otherwise` are its nodes if it declares none.
    pub fn stage(
        &self,
        otherwise: &[NodeSpec],
        zone: Zone,
        now: Timestamp,
        problems: &mut Vec<Diagnostic>,
    ) -> anyhow::Result<Stage> {
        let declared = Declared {
            policy: self.site.policy.clone(),
            nodes: declared_nodes(&self.site).unwrap_or_else(|| otherwise.into()),
            qmgr: self.site.qmgr.clone(),
            problems: Vec::new(),
        };
        let stage = Stage::new(declared, zone, now, problems)?;
        let has_nodes = stage.view().cluster.nodes.iter().any(|node| node.is_usable());
        ensure!(has_nodes, "{} has no node that is online; name some with --nodes", self.name);
        Ok(stage)
    }

    /// Says what is wrong in its files, which the server would skip too, and which nodes it gets.
    pub fn announce_and_stage(&self, workload: &Workload) -> anyhow::Result<Stage> {
        let mut problems = self.site.problems.clone();
        let stage =
            self.stage(&workload.nodes, workload.zone.clone(), workload.start(), &mut problems);
        let say = |what: &str| complain(printable(&format!("{}: {what}", self.name)));
        let (errors, warnings): (Vec<_>, Vec<_>) =
            problems.iter().partition(|problem| problem.severity == Severity::Error);
        errors
            .iter()
            .chain(warnings.iter().take(MOST_WARNINGS))
            .for_each(|it| say(&it.to_string()));
        if warnings.len() > MOST_WARNINGS {
            say(&format!("`lanai check` lists {} more warnings", warnings.len() - MOST_WARNINGS));
        }
        match declared_nodes(&self.site) {
            _ if self.site.nodes.is_some() => {}
            Some(made_by_qmgr) if made_by_qmgr.is_empty() => {}
            Some(_) => say("no nodes file, so it has the nodes that NODECFG names; see --nodes"),
            None => {
                say("no nodes file, so it has the nodes of the workload, which a log may show too \
                 small; see --nodes")
            }
        }
        stage
    }
}
