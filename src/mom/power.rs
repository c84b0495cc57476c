//! Putting the node to sleep for `pbsnodes -m`.

use std::path::Path;
use std::time::Duration;

use tokio::process::Command;

use super::{Mom, shepherd};
use crate::model::PowerState;
use crate::wire::{Answer, Code, Rejection};

/// The site's own way, in `mom_priv`. It gets the state's name.
const PROGRAM: &str = "power";
/// For the reply to leave first.
const PAUSE: Duration = Duration::from_millis(200);

impl Mom {
    pub(super) fn change_power(&self, state: PowerState) -> Result<Answer, Rejection> {
        if let Some(job) = self.jobs.borrow().iter().find(|(_, job)| !job.has_ended()) {
            return Err(Code::NODE_HAS_JOBS.because(format!("job {} runs there", job.0)));
        }
        let verb = match state {
            PowerState::Running => return Ok(Answer::Done),
            PowerState::Standby | PowerState::Suspend | PowerState::Sleep => "suspend",
            PowerState::Hibernate => "hibernate",
            PowerState::Shutdown => "poweroff",
        };
        let own = Path::new(&self.settings.place.settings().hook_folder).join(PROGRAM);
        let refused = |why| Err(Code::NO_POWER_CONTROL.because(format!("{} {why}", own.display())));
        let (program, argument) = match own.metadata() {
            Ok(file) if shepherd::is_safe_for_root(&file) => (own.as_path(), state.to_string()),
            Ok(_) => return refused("must be root's, with a mode such as 500 or 755"),
            Err(_) if self.settings.is_sandbox() => {
                return refused("is missing, which a sandbox needs");
            }
            Err(_) if Path::new("/run/systemd/system").is_dir() => {
                (Path::new("systemctl"), verb.into())
            }
            Err(_) => return refused("is missing, and the node has no systemd"),
        };
        let mut command = Command::new(program);
        command.arg(argument);
        tracing::info!("the server puts this node into the state {state}");
        tokio::spawn(async move {
            tokio::time::sleep(PAUSE).await;
            match command.status().await {
                Ok(status) if status.success() => {}
                Ok(status) => tracing::warn!("{:?} ended with {status}", command.as_std()),
                Err(error) => tracing::warn!("cannot run {:?}: {error}", command.as_std()),
            }
        });
        Ok(Answer::Done)
    }
}
