//! Reading a site's configuration.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::home::OWN_SITE;
use super::{Home, maui_home, torque_home};
use crate::batch::Declared;
use crate::model::NodeSpec;
use crate::policy::{self, Change, Policy};
use crate::syntax::maui_cfg::{self, Line};
use crate::syntax::values::Word;
use crate::syntax::{self, Diagnostic, Source, Span, gres_conf};
use crate::wire::{Manage, ObjectKind};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_INCLUDE_DEPTH: usize = 16;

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

    /// In `LANAI_HOME`, else in /etc/lanai, else where Maui and Torque keep them. A `LANAI_HOME`
    /// that holds only state gives way to Maui's folder.
    pub fn find() -> Self {
        let files = Self::in_folder(&maui_home());
        let own = Home::named().map(|home| Self::in_folder(home.path()));
        if let Some(own) = own.filter(|own| own.maui_cfg.exists() || !files.maui_cfg.exists()) {
            return own;
        }
        let nodes = torque_home().join("server_priv/nodes");
        let has_own = files.nodes.starts_with(OWN_SITE) && files.nodes.exists();
        if nodes.exists() && !has_own { Self { nodes, ..files } } else { files }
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
    /// The lines that do what they say, which they did not under Maui.
    pub changes: Vec<Change>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
}

impl Site {
    /// Fails only if a file cannot be read at all.
    pub fn load(files: &SiteFiles) -> anyhow::Result<Self> {
        let mut loader = Loader::default();
        let lines = loader.maui_cfg(&files.maui_cfg)?;
        let nodes = loader.optional(&files.nodes)?;
        let qmgr = loader.optional(&files.qmgr)?;
        loader.gres_conf(&files.maui_cfg.with_file_name("gres.conf"));
        Ok(loader.finish(&lines, nodes, qmgr))
    }

    pub fn into_declared(self) -> Declared {
        Declared {
            policy: self.policy,
            nodes: self.nodes.unwrap_or_default(),
            qmgr: self.qmgr,
            problems: self.problems,
        }
    }

    /// A site that has only a nodes file.
    pub fn of_nodes(path: &Path) -> anyhow::Result<Self> {
        let mut loader = Loader::default();
        let nodes = loader.required(path)?;
        Ok(loader.finish(&[], Some(nodes), None))
    }

    /// A site that has only a gres.conf, and the nodes file beside it if there is one.
    pub fn of_gres_conf(path: &Path) -> anyhow::Result<Self> {
        let mut loader = Loader::default();
        let source = loader.required(path)?;
        loader.gres = gres_conf::parse(&source, &mut loader.problems);
        let nodes = loader.optional(&path.with_file_name("nodes"))?;
        Ok(loader.finish(&[], nodes, None))
    }

    /// A site that has only a qmgr file.
    pub fn of_qmgr(path: &Path) -> anyhow::Result<Self> {
        let mut loader = Loader::default();
        let qmgr = loader.required(path)?;
        Ok(loader.finish(&[], None, Some(qmgr)))
    }
}

#[derive(Default)]
struct Loader {
    /// Each file that was read, and its name in messages.
    files: Vec<(PathBuf, String)>,
    gres: Vec<gres_conf::Entry>,
    problems: Vec<Diagnostic>,
}

/// A part of maui.cfg that waits to be parsed.
struct Part {
    source: Arc<Source>,
    path: PathBuf,
    /// The real paths of the files that lead to it, and its own.
    chain: Vec<PathBuf>,
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Loader {
    fn read(&mut self, path: &Path) -> io::Result<Arc<Source>> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it has more than {} MB", MAX_FILE_BYTES >> 20)));
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = *bytes {
            return Err(io::Error::other("it is in UTF-16; save it as UTF-8"));
        }
        let short = path.file_name().map(|name| name.to_string_lossy().into_owned());
        let name = (short.filter(|short| self.files.iter().all(|(_, taken)| taken != short)))
            .unwrap_or_else(|| path.display().to_string());
        let source = Source::new(&name, &String::from_utf8_lossy(&bytes));
        self.files.push((path.into(), name));
        Ok(source)
    }

    fn required(&mut self, path: &Path) -> anyhow::Result<Arc<Source>> {
        self.read(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn optional(&mut self, path: &Path) -> anyhow::Result<Option<Arc<Source>>> {
        let absent = path.is_dir() || matches!(path.try_exists(), Ok(false));
        (!absent).then(|| self.required(path)).transpose()
    }

    /// One that cannot be read leaves the nodes with what the other files say.
    fn gres_conf(&mut self, path: &Path) {
        match self.read(path) {
            Ok(source) => self.gres = gres_conf::parse(&source, &mut self.problems),
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
            Err(error) => {
                let source = Source::new("gres.conf", "");
                let message = format!("cannot read {}: {error}", path.display());
                let error = source.span_of(&source.text).error(message);
                self.problems.push(error.help("make it a readable file, or remove it"));
            }
        }
    }

    /// The lines of maui.cfg, then those of the files that it includes, then of theirs.
    fn maui_cfg(&mut self, path: &Path) -> anyhow::Result<Vec<Line>> {
        let source = self.required(path)?;
        let mut seen = HashSet::new();
        let mut waiting =
            VecDeque::from([Part { source, path: path.into(), chain: vec![real_path(path)] }]);
        let mut lines = Vec::new();
        while let Some(part) = waiting.pop_front() {
            let file = maui_cfg::parse(&part.source, &mut self.problems);
            lines.extend(file.lines);
            for name in file.includes {
                match self.include(&part, &name, &mut seen) {
                    Ok(included) => waiting.push_back(included),
                    Err(problem) => self.problems.push(problem),
                }
            }
        }
        Ok(lines)
    }

    fn include(
        &mut self,
        from: &Part,
        name: &Word,
        seen: &mut HashSet<PathBuf>,
    ) -> Result<Part, Diagnostic> {
        let path = from.path.parent().unwrap_or(Path::new("")).join(&name.text);
        let (real, span, shown) = (real_path(&path), &name.span, path.display());
        let remove = "remove this #INCLUDE";
        if from.chain.contains(&real) {
            return Err(span.error(format!("{} includes itself", name.text)).help(remove));
        }
        if from.chain.len() > MAX_INCLUDE_DEPTH {
            let error = span.error(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep"));
            return Err(error.help("include the file from maui.cfg itself"));
        }
        if seen.contains(&real) {
            return Err(span.warning(format!("{} is already included", name.text)).help(remove));
        }
        let source = self.read(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => span
                .warning(format!("{shown} does not exist, so nothing is included"))
                .help("a relative path starts at the folder of the including file"),
            _ => span.error(format!("cannot read {shown}: {error}")).help("name a readable file"),
        })?;
        seen.insert(real.clone());
        Ok(Part { source, path, chain: [from.chain.as_slice(), &[real]].concat() })
    }

    fn finish(self, lines: &[Line], nodes: Option<Arc<Source>>, qmgr: Option<Arc<Source>>) -> Site {
        let Self { files, gres, mut problems } = self;
        let nodes = nodes.map(|source| syntax::nodes::parse(&source, &mut problems));
        let qmgr = qmgr.map(|source| syntax::qmgr::changes(&source, &mut problems));
        // The nodes file is not the whole truth where qmgr makes or changes nodes.
        let amended = qmgr.iter().flatten().any(|(_, change)| change.kind == ObjectKind::Node);
        let reading = policy::read_site(lines, gres, nodes.as_deref().filter(|_| !amended));
        problems.extend(reading.problems);
        problems.sort_by_cached_key(|Diagnostic { span, .. }| {
            (files.iter().position(|(_, name)| *name == span.source.name), span.bytes.start)
        });
        let files = files.into_iter().map(|(path, _)| path).collect();
        Site { policy: reading.policy, nodes, qmgr, problems, changes: reading.changes, files }
    }
}
