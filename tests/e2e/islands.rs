//! `conf/islands`: 128 nodes in four enclosures.

use itertools::Itertools;

use crate::support::{Sandbox, assert_contains};

const SITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/conf/islands");

/// The enclosures of a job's nodes, once it runs.
fn enclosures(cluster: &Sandbox, id: &str) -> Vec<u32> {
    let job = cluster.wait_for(id, "R");
    let slots = job["exec_host"].as_str().unwrap().split('+');
    slots.map(|slot| slot[1..4].parse::<u32>().unwrap().div_ceil(32)).unique().collect()
}

#[test]
fn every_enclosure_is_used_and_no_job_spans_two() {
    let cluster = Sandbox::on(SITE);
    let summary = cluster.ok(&format!("lanai check {SITE}"));
    assert_contains(&summary, &["  enc2 has 32 nodes: n033 n034 ", "0 errors, 0 warnings"]);
    cluster.qsub("-l nodes=33:ppn=16", "true").refused(190, &["has 32", "TOPOLOGYCFG[fabric]"]);
    assert_contains(&cluster.ok("showbf"), &["\n512 procs available with no timelimit\n"]);

    let narrowed = "-W x=NODESET:ONEOF:FEATURE:enc1:enc2";
    let jobs = [narrowed, narrowed, "", ""]
        .map(|options| cluster.submit(&format!("-l nodes=20:ppn=16 {options}"), "sleep 600"));
    assert_eq!(jobs.each_ref().map(|id| enclosures(&cluster, id)), [[2], [1], [4], [3]]);

    let waiting = cluster.submit("-l nodes=20:ppn=16", "sleep 600");
    let reason = "finds 12 in enc1, and a job stays in one group (TOPOLOGYCFG[fabric] at ";
    assert_contains(&cluster.ok(&format!("checkjob {waiting}")), &[reason]);
    cluster.ok(&format!("qdel {}", jobs[3]));
    assert_eq!(enclosures(&cluster, &waiting), [3]);
}

#[test]
fn a_job_starts_across_switches_when_its_wait_runs_out() {
    let config = "TOPOLOGYCFG[switch] FEATURES=a,b WAIT=2";
    let cluster = Sandbox::start(config, "a[1-2] np=1 a\nb[1-2] np=1 b");
    for node in ["a1", "b1"] {
        cluster.wait_for(&cluster.submit(&format!("-l nodes={node}"), "sleep 600"), "R");
    }
    let output = cluster.run_job("-l nodes=2", "sort $PBS_NODEFILE");
    assert_eq!(output, "a2\nb2\n");
}
