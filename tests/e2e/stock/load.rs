//! More starts than there are privileged ports.

use super::{Cluster, LEAVES_SELECTOR, cluster};
use crate::support::wait_until;

const JOBS: usize = 1100;

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn a_burst_of_starts_on_one_mom_outlasts_the_privileged_ports() {
    let config = format!("{LEAVES_SELECTOR}\n$source_login_batch false");
    let Cluster { lab, root, .. } = cluster(&["node1"], &config);
    // With timestamps the kernel would take ports back from TIME_WAIT by itself.
    root.ok("echo 0 >/proc/sys/net/ipv4/tcp_timestamps");
    root.ok("qmgr -c 'set server scheduling = false' && qmgr -c 'set node node1 np = 2000'");
    let ann = lab.on("head").as_user("ann");
    ann.ok("echo 'echo $PBS_JOBID >>runs' >job; touch runs");
    for _ in 0..JOBS / 100 {
        ann.ok("for job in $(seq 100); do qsub -j oe -o /dev/null job || exit; done");
    }
    root.ok("qmgr -c 'set server scheduling = true'");

    for count in (0..=JOBS).step_by(50) {
        wait_until("more jobs have run", || ann.read("runs").lines().count() >= count);
    }
    assert_eq!(ann.ok("sort -u runs | wc -l"), format!("{JOBS}\n"));
    assert_eq!(ann.read("runs").lines().count(), JOBS);
    let log = ann.read("../logs/head");
    assert!(!log.contains("did not reach") && !log.contains("refused job"), "{log}");
}
