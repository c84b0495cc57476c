//! What reaches a job while it runs: a new walltime, and lines for its output.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use super::Mom;
use super::control::Control;
use super::job::Entry;
use super::launch::{Launch, Stream};
use super::spool::{JobName, Walltime};
use crate::syntax::quantity;
use crate::wire::{Answer, Attribute, Code, Manage, Rejection};

impl Mom {
    /// ModifyJob. A server repeats the other limits with it, and those stay as they are.
    pub(super) fn amend(
        &self,
        name: &JobName,
        job: &Entry,
        change: &Manage,
    ) -> Result<Answer, Rejection> {
        let walltime = Attribute::find(&change.attributes, "Resource_List.walltime");
        let walltime = walltime.and_then(|it| quantity::duration(&it.text()).ok());
        let walltime = walltime.ok_or_else(|| {
            Code::RUNNING.because("Lanai's mom changes only the walltime of a running job")
        })?;
        self.spool.job(name).write(&Walltime(walltime)).map_err(|it| Code::SYSTEM.because(it))?;
        job.signal(Control::Amend);
        Ok(Answer::Done)
    }

    /// MessageJob.
    pub(super) fn add_to_output(
        &self,
        name: &JobName,
        streams: u8,
        text: &[u8],
    ) -> Result<Answer, Rejection> {
        let folder = self.spool.job(name);
        let joined = folder.read::<Launch>().ok().and_then(|launch| launch.job.joined_into);
        let streams = match (joined, streams) {
            (Some(joined), _) => vec![joined],
            (None, 1) => vec![Stream::Stdout],
            (None, 3) => Stream::BOTH.into(),
            (None, _) => vec![Stream::Stderr],
        };
        let line = [text.strip_suffix(b"\n").unwrap_or(text), b"\n"].concat();
        for stream in streams {
            let mut options = File::options();
            let file =
                options.append(true).custom_flags(libc::O_NOFOLLOW).open(folder.output(stream));
            file.and_then(|mut file| file.write_all(&line)).map_err(|error| {
                Code::MOM_REFUSED
                    .because(format!("the job's {stream} is not in the spool: {error}"))
            })?;
        }
        Ok(Answer::Done)
    }
}
