//! Reading a site's configuration.

use std::path::{Path, PathBuf};

use crate::model::NodeSpec;
use crate::policy::Policy;
use crate::syntax::{Diagnostic, Span};
use crate::wire::Manage;

/// The paths of a site's files. Only maui.cfg must exist.
#[derive(Clone, Debug)]
pub struct SiteFiles {
    pub maui_cfg: PathBuf,
    pub nodes: PathBuf,
    pub qmgr: PathBuf,
}

impl SiteFiles {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            maui_cfg: folder.join("maui.cfg"),
            nodes: folder.join("nodes"),
            qmgr: folder.join("qmgr"),
        }
    }

    /// In `LANAI_HOME`, else where Maui and Torque keep them.
    pub fn find() -> Self {
        todo!()
    }
}

#[derive(Debug, Default)]
pub struct Site {
    pub policy: Policy,
    /// `None` without a nodes file.
    pub nodes: Option<Vec<NodeSpec>>,
    /// `None` without a qmgr file.
    pub qmgr: Option<Vec<(Span, Manage)>>,
    /// The lines with an error are left out of the above.
    pub problems: Vec<Diagnostic>,
}

impl Site {
    /// Fails only if a file cannot be read at all.
    pub fn load(_files: &SiteFiles) -> anyhow::Result<Self> {
        todo!()
    }
}
