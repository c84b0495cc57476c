//! What a job is told: Torque's variables, `PBS_NODEFILE` and `PBS_GPUFILE`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::account::Account;
use crate::mom::errand::SOCKET_VARIABLE;
use crate::mom::launch::{DEFAULT_PATH, JobSpec, Launch, Place};
use crate::mom::spool::JobFolder;
use crate::site::Home;
use crate::wire::TORQUE_VERSION;
use crate::wire::terminal::SECRET_VARIABLE;

pub type Environment = BTreeMap<OsString, OsString>;

/// The node's variables, then the job's, then those that only the mom can know.
pub fn of(launch: &Launch, folder: &JobFolder, account: &Account) -> Environment {
    let job = &launch.job;
    let mut environment = base(&launch.place);
    environment.extend(job.variables.iter().cloned());
    if let Place::Sandbox { home, .. } = &launch.place {
        let mut commands = Path::new(home).join("bin").into_os_string();
        let path = environment.entry("PATH".into()).or_default();
        if !std::env::split_paths(path).any(|folder| folder == commands) {
            commands.extend([OsStr::new(":"), path]);
            *path = commands;
        }
        environment.insert(Home::VARIABLE.into(), home.clone());
        // Open MPI names its shared memory after the machine, which all these hosts are.
        if job.cores.len() > 1 {
            environment.entry("OMPI_MCA_btl".into()).or_insert("^vader".into());
        }
    }
    let (node_count, cores_per_node) = shape(job.resource("nodes").unwrap_or("1"));
    let texts = [
        ("HOSTNAME", launch.node.to_string()),
        ("LOGNAME", job.user.to_string()),
        ("USER", job.user.to_string()),
        (
            "PBS_ENVIRONMENT",
            if job.interactive.is_some() { "PBS_INTERACTIVE" } else { "PBS_BATCH" }.into(),
        ),
        ("PBS_JOBCOOKIE", launch.cookie.clone()),
        ("PBS_JOBID", launch.id.to_string()),
        ("PBS_JOBNAME", job.name.clone()),
        ("PBS_MICFILE", "/dev/null".into()),
        ("PBS_MOMPORT", launch.manager_port.to_string()),
        ("PBS_NODENUM", job.rank.to_string()),
        ("PBS_NP", job.cores.iter().map(|(_, cores)| cores.count()).sum::<u64>().to_string()),
        ("PBS_NUM_NODES", node_count.to_string()),
        ("PBS_NUM_PPN", cores_per_node.to_string()),
        ("PBS_QUEUE", job.queue.clone()),
        ("PBS_TASKNUM", "1".into()),
        ("PBS_VERSION", format!("TORQUE-{TORQUE_VERSION}")),
        ("PBS_VNODENUM", "0".into()),
    ];
    let paths = [
        ("HOME", account.home.clone()),
        ("SHELL", account.shell.clone()),
        ("PBS_NODEFILE", folder.node_file()),
        ("PBS_GPUFILE", folder.gpu_file()),
        (SOCKET_VARIABLE, launch.socket.clone()),
    ];
    environment.extend(texts.map(|(name, value)| (name.into(), value.into())));
    environment.extend(paths.map(|(name, value)| (name.into(), value.into())));
    environment.extend(scratch(launch).map(|folder| ("TMPDIR".into(), folder.into())));
    environment.extend(job.interactive.is_none().then(|| ("ENVIRONMENT".into(), "BATCH".into())));
    environment.remove(OsStr::new(SECRET_VARIABLE));
    match job.walltime {
        Some(limit) => environment.insert("PBS_WALLTIME".into(), limit.0.to_string().into()),
        None => environment.remove(OsStr::new("PBS_WALLTIME")),
    };
    environment
}

/// The job's own folder in `$tmpdir`.
pub fn scratch(launch: &Launch) -> Option<PathBuf> {
    launch.place.settings().scratch.as_ref().map(|it| Path::new(it).join(launch.id.to_string()))
}

/// What holds for every job.
pub fn base(place: &Place) -> Environment {
    match place {
        Place::Sandbox { path, .. } => [("PATH".into(), path.clone())].into(),
        Place::Node { environment, .. } => {
            let own = environment.iter().map(|(name, value)| (name.into(), value.into()));
            [("PATH".into(), DEFAULT_PATH.into())].into_iter().chain(own).collect()
        }
    }
}

/// How many nodes `2:ppn=4+n7` asks for, and the first `ppn`.
fn shape(nodes: &str) -> (u64, u64) {
    let nodes = nodes.split('#').next().unwrap_or(nodes);
    let count = |part: &str| part.split(':').next().and_then(|it| it.parse().ok()).unwrap_or(1);
    let mut first = nodes.split('+').take(1).flat_map(|part| part.split(':'));
    let cores = first.find_map(|word| word.strip_prefix("ppn=")?.parse().ok());
    (nodes.split('+').map(count).fold(0, u64::saturating_add), cores.unwrap_or(1))
}

/// A line per core.
pub fn node_file(job: &JobSpec, suffix: &str) -> String {
    let hosts = job.cores.iter().flat_map(|(host, cores)| cores.iter().map(move |_| host));
    hosts.map(|host| format!("{host}{suffix}\n")).collect()
}

/// A line per GPU, with its device number.
pub fn gpu_file(job: &JobSpec) -> String {
    let gpus = job.gpus.iter().flat_map(|(host, gpus)| gpus.iter().map(move |gpu| (host, gpu)));
    gpus.map(|(host, gpu)| format!("{host}-gpu{gpu}\n")).collect()
}

#[cfg(test)]
pub mod tests {
    use nix::unistd::Uid;

    use super::*;
    use crate::mom::launch::tests::launch;
    use crate::sys::identity::Identity;

    pub fn account() -> Account {
        let (home, shell) = ("/home/user".into(), "/bin/bash".into());
        Account { uid: Uid::effective(), identity: Identity::Own, home, shell }
    }

    fn value(launch: &Launch, name: &str) -> Option<String> {
        let environment = of(launch, &JobFolder("/spool/7.head".into()), &account());
        environment.get(OsStr::new(name)).map(|value| value.display().to_string())
    }

    #[test]
    fn the_files_name_every_host() {
        let job = launch(&[("exec_host", "n1/0,3+n10/1"), ("exec_gpus", "n1-gpu/2+n10-gpu/0")]).job;
        assert_eq!(node_file(&job, "-ib"), "n1-ib\nn1-ib\nn10-ib\n");
        assert_eq!(gpu_file(&job), "n1-gpu2\nn10-gpu0\n");
    }

    #[test]
    fn the_shape_comes_from_the_request() {
        assert_eq!(shape("2:ppn=4:gpus=1+n7:ppn=2"), (3, 4));
        assert_eq!(shape("n1+4:ppn=8"), (5, 1));
        assert_eq!(shape("3#excl"), (3, 1));
    }

    #[test]
    fn a_job_does_not_inherit_the_variables_of_the_job_that_submitted_it() {
        let launch = launch(&[("Variable_List", r"PBS_JOBID=6.head,PBS_WALLTIME=60,A=1\,2")]);
        assert_eq!(value(&launch, "PBS_JOBID").unwrap(), "7.head");
        assert_eq!(value(&launch, "PBS_WALLTIME"), None);
        assert_eq!(value(&launch, "A").unwrap(), "1,2");
    }

    #[test]
    fn a_job_in_a_sandbox_finds_the_commands_whatever_its_path() {
        for (variables, path) in [("", "/box/bin:/moms"), ("PATH=/own", "/box/bin:/own")] {
            let place = Place::Sandbox {
                home: "/box".into(),
                path: "/moms".into(),
                settings: <_>::default(),
            };
            let launch = Launch { place, ..launch(&[("Variable_List", variables)]) };
            assert_eq!(value(&launch, "PATH").unwrap(), path);
            assert_eq!(value(&launch, "LANAI_HOME").unwrap(), "/box");
        }
    }
}
