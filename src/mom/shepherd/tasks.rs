//! Starting the tasks that pbsdsh and pbs_tmrsh ask for.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::Job;
use super::environment::Environment;
use crate::model::Numbers;
use crate::mom::errand::Task;
use crate::mom::launch::JobSpec;
use crate::mom::spool::Order;
use crate::mom::task::Summons;
use crate::net::SocketPath;

/// Whoever asked for a task that cannot be started learns of it when it does not call.
pub fn start_ordered(job: &Job) {
    for Order { caller, callback, tasks } in job.folder.take_orders() {
        for task in tasks {
            let summons = Summons { caller, callback: callback.clone(), task: task.number };
            let _ = start(job, task, &summons);
        }
    }
}

fn start(job: &Job, task: Task, summons: &Summons) -> anyhow::Result<()> {
    let mut runner = helper(job, environment(job, task)?)?;
    runner.env(Summons::VARIABLE, serde_json::to_string(summons)?).stdin(Stdio::null());
    Ok(runner.spawn().map(drop)?)
}

/// Unless it already listens.
pub fn start_agent(job: &Job) -> anyhow::Result<()> {
    let socket = SocketPath::new(&job.folder.agent_socket())?;
    if UnixStream::connect(&socket).is_err() {
        let _ = fs::remove_file(&socket);
        let mut agent = helper(job, job.environment.clone())?;
        agent.arg("--agent").stdin(OwnedFd::from(UnixListener::bind(&socket)?)).spawn()?;
    }
    Ok(())
}

fn helper(job: &Job, environment: Environment) -> anyhow::Result<Command> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lanai").arg("task").current_dir("/").env_clear().envs(environment);
    job.setup()?.impose_on(command.stdout(Stdio::null()).stderr(Stdio::null()));
    Ok(command)
}

fn environment(job: &Job, task: Task) -> anyhow::Result<Environment> {
    let spec = &job.launch.job;
    let own = task.seat.core.and_then(|core| gpus_of_core(spec, core));
    let mut environment = job.environment_with(own.as_ref())?;
    let core = spec.cores_before() + task.seat.core.unwrap_or(0) as u64;
    for (name, value) in [("PBS_VNODENUM", core), ("PBS_TASKNUM", task.number)] {
        environment.insert(name.into(), value.to_string().into());
    }
    environment.insert("PBS_ENVIRONMENT".into(), "PBS_BATCH".into());
    environment.insert("ENVIRONMENT".into(), "BATCH".into());
    Ok(environment)
}

/// Under a per-task request, the GPUs of the task that has the job's `core`th core on this host.
fn gpus_of_core(job: &JobSpec, core: usize) -> Option<Numbers> {
    let each = usize::try_from(job.particulars.as_ref()?.gpus_per_task?).ok()?;
    let tasks = job.share()?.tasks;
    let task = (core as u64).saturating_mul(tasks).checked_div(job.own_cores().count())?;
    let earlier = usize::try_from(task).ok()?.saturating_mul(each);
    Some(job.own_gpus()?.iter().skip(earlier).take(each).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mom::launch::tests::launch;

    fn dealt(particulars: &str) -> Vec<String> {
        let gpus = "n0-gpu/0+n1-gpu/1+n1-gpu/2+n1-gpu/4+n1-gpu/7";
        let given = [("exec_host", "n0/0+n1/2-5"), ("exec_gpus", gpus), ("lanai", particulars)];
        let job = JobSpec { rank: 1, ..launch(&given).job };
        (0..4).map(|core| gpus_of_core(&job, core).map_or("all".into(), |it| it.list())).collect()
    }

    #[test]
    fn each_task_of_a_per_task_request_has_gpus_of_its_own() {
        let request = |tasks, each| {
            let shares = format!(r#"{{"tasks":1,"memory":0}},{{"tasks":{tasks},"memory":0}}"#);
            dealt(&format!(r#"{{"shares":[{shares}],"gpus_per_task":{each}}}"#))
        };
        assert_eq!(request(4, "1"), ["1", "2", "4", "7"]);
        assert_eq!(request(2, "2"), ["1,2", "1,2", "4,7", "4,7"]);
        assert_eq!(request(4, "null"), ["all"; 4]);
        assert_eq!(dealt(""), ["all"; 4]);
    }
}
