//! Real moms under the kernel's cgroups. They see only cgroups that the test has made.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::Process;

use crate::support::{Lab, Shell, assert_contains, wait_until};

/// Two "GPUs" that can be opened: they have the numbers of /dev/full and /dev/random.
const PREPARE: &str = r#"set -e; umask 022
mknod -m 666 /tmp/nvidia0 c 1 7; mknod -m 666 /tmp/nvidia2 c 1 8
mkdir -p /var/spool/torque/mom_priv; cd /var/spool/torque/mom_priv
printf '$usecp *:/tmp /tmp\n$check_poll_time 1\n' >config"#;

/// The lab hides the machine's cgroups, so this looks beneath for the test's own.
const START_MOM: &str = r#"set -e
umount /sys/fs/cgroup
for cgroup in $CGROUPS; do
    [ -e $cgroup/cgroup.controllers ] || echo $$ >$cgroup/cgroup.procs
    mount --bind $cgroup $(mktemp -d)
done
mount -t tmpfs hidden /sys/fs/cgroup
exec lanai mom --server head"#;

const OPEN_GPUS: &str =
    "for n in 0 2; do head -c1 /tmp/nvidia$n >/dev/null && printf '%s ' $n; done
    echo \"[$CUDA_VISIBLE_DEVICES]\"";

/// One in each of the machine's hierarchies of some kind.
struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    fn make(name: &str, kinds: &[&str]) -> Self {
        let own = Process::myself().unwrap();
        let mut made = Self(Vec::new());
        for mount in own.mountinfo().unwrap().into_iter().filter(|it| kinds.contains(&&*it.fs_type))
        {
            let mut places = own.cgroups().unwrap().into_iter();
            let is_wanted = |it: &String| {
                ["cpuset", "memory", "devices", "cpuacct"].contains(&it.as_str())
                    && mount.super_options.contains_key(it)
            };
            let parent = match places.find(|place| place.controllers.iter().any(is_wanted)) {
                Some(place) => mount
                    .mount_point
                    .join(Path::new(&place.pathname).strip_prefix(mount.root).unwrap()),
                None if mount.fs_type == "cgroup2" => mount.mount_point,
                None => continue,
            };
            let cgroup = parent.join(format!("e2e-{}-{name}", own.pid));
            fs::create_dir(&cgroup).unwrap();
            made.0.push(cgroup.clone());
            for file in ["cpuset.mems", "cpuset.cpus"].iter().filter(|it| parent.join(it).exists())
            {
                fs::write(cgroup.join(file), fs::read(parent.join(file)).unwrap()).unwrap();
            }
        }
        made
    }

    fn of_jobs(&self) -> Vec<PathBuf> {
        let entries = self.0.iter().flat_map(|cgroup| fs::read_dir(cgroup).unwrap());
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for cgroup in self.of_jobs().iter().chain(&self.0) {
            wait_until("the cgroup is empty", || fs::remove_dir(cgroup).is_ok());
        }
    }
}

/// The lab ends first.
struct Cluster {
    lab: Lab,
    cgroups: Cgroups,
    ann: Shell,
}

fn cluster(name: &str, kinds: &[&str]) -> Cluster {
    let cgroups = Cgroups::make(name, kinds);
    let lab = Lab::new(&["node1", "node2"], "node1 np=2\nnode2 np=2");
    lab.on("head")
        .ok("echo 'NodeName=node[1-2] Name=gpu File=/tmp/nvidia[0,2]' >../site/gres.conf");
    lab.start_server();
    let list: Vec<_> = cgroups.0.iter().map(|it| it.display().to_string()).collect();
    for node in ["node1", "node2"] {
        let root = lab.on(node).with("CGROUPS", list.join(" ")).with("START", START_MOM);
        root.ok(PREPARE);
        root.ok(&format!("unshare --mount sh -c \"$START\" >>../logs/{node} 2>&1 &"));
    }
    lab.wait_for_nodes();
    let ann = lab.on("head").as_user("ann").with("OPEN", OPEN_GPUS);
    Cluster { lab, cgroups, ann }
}

fn opens_only_its_own_gpus(Cluster { ann, cgroups, .. }: &Cluster) {
    let script = "sh -c \"$OPEN\"; pbsdsh -n 1 sh -c \"$OPEN\"";
    let opened = |nodes| ann.run_job(&format!("-v OPEN -l nodes={nodes}"), script);
    assert_eq!(opened("node1:gpus=2+node2"), "0 2 [0,1]\n[]\n");
    let holder = ann.submit("-l nodes=node2:gpus=1", "sleep 600");
    ann.wait_for(&holder, "R");
    assert_eq!(opened("node1:gpus=1+node2:gpus=1"), "0 [0]\n2 [0]\n");
    assert_contains(&ann.read("STDIN.e2"), &["Operation not permitted"]);
    ann.ok(&format!("qdel {holder}"));
    ann.wait_for(&holder, "C");
    assert_eq!(cgroups.of_jobs(), [] as [&Path; 0]);
}

/// The process has dropped all that marks it as the job's, and its shepherd is killed.
fn loses_no_process(Cluster { lab, ann, cgroups }: &Cluster) {
    let id =
        ann.submit("-r n -l nodes=node1", "env -i setsid -f sleep 601; echo >ready; sleep 600");
    ann.wait_for_line("ready");
    let record = format!("/var/spool/lanai/moms/node1/jobs/{id}/start.json");
    let node = lab.on("node1");
    wait_until("its start is recorded", || node.run(&format!("test -e {record}")).code == 0);
    node.ok(&format!("kill -9 $(sed -E 's/.*\"shepherd\":([0-9]+).*/\\1/' {record})"));
    assert_eq!(ann.wait_for(&id, "C")["exit_status"], "-4");
    assert!(!node.run("cat /proc/[0-9]*/cmdline").stdout.contains("sleep\u{0}601"));
    assert_eq!(cgroups.of_jobs(), [] as [&Path; 0]);
}

#[test]
#[ignore = "needs root"]
fn version_2_keeps_a_job_from_other_gpus_and_loses_no_process() {
    let cluster = cluster("second", &["cgroup2"]);
    assert_contains(&cluster.ann.ok("pbsnodes node1"), &["gpus:v2 processes:v2"]);
    opens_only_its_own_gpus(&cluster);
    loses_no_process(&cluster);
}

#[test]
#[ignore = "needs root"]
fn a_job_has_only_its_cores_memory_and_gpus() {
    let cluster = cluster("any", &["cgroup", "cgroup2"]);
    let ann = &cluster.ann;
    assert!(!ann.ok("pbsnodes node1").contains("unconfined"));
    opens_only_its_own_gpus(&cluster);
    loses_no_process(&cluster);

    let cores = "pbsdsh -us sh -c 'taskset -pc 0-1 $$ >/dev/null; grep Cpus_allowed_list /proc/self/status'";
    let shown = ann.run_job("-l nodes=node1+node2:ppn=2", cores);
    assert_eq!(shown, "Cpus_allowed_list:\t0\nCpus_allowed_list:\t0-1\n");

    let take = |size| format!("dd if=/dev/zero of=/dev/null bs={size} count=1");
    ann.run_job("-l mem=64mb", &take("32M"));
    for (node, core) in [("node1", 0), ("node2", 1)] {
        let script = format!("pbsdsh -n {core} {}; sleep 600", take("100M"));
        let job = ann.wait_for(&ann.submit("-l nodes=node1+node2,mem=128mb", &script), "C");
        assert_eq!(job["exit_status"], "-10");
        let reason = format!("mem exceeded limit 64mb on {node}");
        assert_contains(job["comment"].as_str().unwrap(), &[&reason]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_mom_that_cannot_confine_says_so() {
    let Cluster { lab, ann, .. } = &cluster("none", &[]);
    assert_contains(&ann.ok("pbsnodes node1"), &["unconfined=cores: no cgroup for it is mounted"]);
    assert_contains(&lab.on("head").read("../logs/node1"), &["cannot confine gpus: "]);
    assert_eq!(ann.run_job("-l nodes=1:gpus=2", OPEN_GPUS), "0 2 [0,2]\n");
}
