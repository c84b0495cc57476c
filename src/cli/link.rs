//! `lanai link`.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::{env, fs};

use anyhow::Context;
use strum::VariantNames;

use super::{StockCommand, output};

/// The program that is only qsub, and so starts sooner.
pub const QSUB: &str = "lanai-qsub";

/// Make links named qsub, qstat, showq and so on
#[derive(clap::Args)]
pub struct Args {
    /// The folder for the links; it is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let binary = env::current_exe().context("cannot find this program's file")?;
    let skipped = make_links(&binary, &args.folder)?;
    for path in &skipped {
        output::complain(format_args!(
            "lanai link: skipped {}, which is not a link to lanai; move it away to replace it",
            path.display()
        ));
    }
    let (made, folder) = (StockCommand::VARIANTS.len() - skipped.len(), args.folder.display());
    output::print(&format!("{made} commands in {folder} lead to {}\n", binary.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// Links each stock command in `folder` to `binary`, but qsub to [`QSUB`] if that lies beside it.
/// Returns the paths that something else holds.
pub fn make_links(binary: &Path, folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let whole = std::path::absolute(binary)?;
    let qsub = Some(whole.with_file_name(QSUB)).filter(|path| path.is_file());
    let mut skipped = Vec::new();
    for link in StockCommand::VARIANTS.iter().map(|name| folder.join(name)) {
        let binary = qsub.as_ref().filter(|_| link.ends_with("qsub")).unwrap_or(&whole);
        let made = match symlink(binary, &link) {
            Err(taken) if taken.kind() == ErrorKind::AlreadyExists => match fs::read_link(&link) {
                Ok(target) if target == *binary => Ok(()),
                Ok(target) if target.ends_with("lanai") || target.ends_with(QSUB) => {
                    replace(binary, &link)
                }
                _ => {
                    skipped.push(link);
                    continue;
                }
            },
            result => result,
        };
        made.with_context(|| format!("cannot make the link {}", link.display()))?;
    }
    Ok(skipped)
}

/// In one step, since the command may be in use.
fn replace(binary: &Path, link: &Path) -> std::io::Result<()> {
    let fresh = link.with_extension(process::id().to_string());
    symlink(binary, &fresh)?;
    fs::rename(fresh, link)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_to_lanai_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        fs::write(at("qsub"), "the site's own").unwrap();
        symlink("/gone/torque/qstat", at("qstat")).unwrap();
        symlink("/gone/old/lanai", at("qdel")).unwrap();

        for _ in 0..2 {
            let skipped = make_links(Path::new("/new/lanai"), folder.path()).unwrap();
            assert_eq!(skipped, [at("qsub"), at("qstat")]);
        }

        assert_eq!(fs::read_to_string(at("qsub")).unwrap(), "the site's own");
        assert_eq!(fs::read_link(at("qstat")).unwrap(), Path::new("/gone/torque/qstat"));
        for name in ["qdel", "showq", "pbs_mom"] {
            assert_eq!(fs::read_link(at(name)).unwrap(), Path::new("/new/lanai"));
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), StockCommand::VARIANTS.len());
    }

    #[test]
    fn qsub_leads_to_its_own_program_only_while_that_is_there() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        let targets = || {
            make_links(&at("lanai"), &at("bin")).unwrap();
            ["bin/qsub", "bin/qstat"].map(|link| fs::read_link(at(link)).unwrap())
        };
        fs::write(at(QSUB), "").unwrap();
        assert_eq!(targets(), [at(QSUB), at("lanai")]);
        fs::remove_file(at(QSUB)).unwrap();
        assert_eq!(targets(), [at("lanai"), at("lanai")]);
    }
}
