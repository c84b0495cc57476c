//! The commands of Torque 2.5 and 4.2, the moms of 4.2, and moms that were built with cgroups.

use super::programs::run_a_program_linked_to;
use super::{Cluster, LEAVES_SELECTOR, SHOW_EACH_HOST, Torque, words};
use crate::support::{AWAIT_GO, assert_contains, wait_until};

/// Plain files stand in for the kernel's, so that the test can read what the mom writes to them.
const MAKE_CGROUPS: &str = r#"set -e
umask 022
for kind in cpu cpuacct cpuset memory devices; do
    echo "$kind /tmp/cgroups" >>/var/spool/torque/trq-cgroup-paths
done
for job in 0.head 1.head; do
    mkdir -p /tmp/cgroups/torque/$job; cd /tmp/cgroups/torque/$job; ln -s /dev/null tasks
    touch cpuset.cpus cpuset.mems memory.limit_in_bytes memory.memsw.limit_in_bytes
done"#;

fn use_the_commands_of(torque: Torque) {
    let Cluster { lab: _lab, root, ann } =
        Cluster::of(torque, Torque::V6_1, &["node1"], LEAVES_SELECTOR);
    let shown = |command: &str| words(&ann.ok(command));
    root.ok("qmgr -c 'create queue gpu queue_type=execution,enabled=true,started=true'");
    assert_contains(&shown("qmgr -c 'print server'"), &["set queue gpu started = True"]);
    let echo =
        ann.run_job("-q gpu -v 'A=two words' -W x=GRES:gpu@2", "echo $A $CUDA_VISIBLE_DEVICES");
    assert_eq!(echo, "two words 0,1\n");
    let long = ann.ok("(yes '#' | head -c 199989; printf '\\nwc -c <$0\\n') | qsub");
    assert_eq!(ann.output(long.trim()), "200000\n");

    let id = ann.submit("-h -N first -l nodes=1:ppn=2,walltime=1:00:00", "sleep 600");
    ann.ok(&format!("qalter -N second {id} && qmove gpu {id}"));
    assert_eq!(ann.ok("qselect -s H"), format!("{id}\n"));
    ann.ok(&format!("qrls {id}"));
    ann.wait_for(&id, "R");
    assert_contains(&shown("qstat"), &["2.head second ann ", " R gpu"]);
    let hosts = if torque == Torque::V2_5 { "node1/0+node1/1" } else { "node1/0-1" };
    assert_contains(&shown("qstat -f 2"), &["Job_Owner = ann@head", hosts]);
    assert_contains(&shown("qstat -n -u ann"), &["2.head ann gpu second ", hosts]);
    assert_contains(&shown("qstat -q"), &["gpu -- -- -- -- 1 0 -- E R"]);
    assert_contains(&shown("qstat -Q"), &["gpu 0 2 yes yes 0 1 0 0 0 0 E"]);
    assert_contains(&shown("qstat -B"), &["head 0 3 0 1 0 0 0 0 "]);
    assert_contains(&shown("qstat -x 2"), &["<Job_Name>second</Job_Name>"]);
    root.ok("pbsnodes -o -N 'bad fan' node1");
    assert_eq!(shown("pbsnodes -l -n"), "node1 offline bad fan\n");
    assert_contains(&shown("pbsnodes -a"), &["np = 4", "gpus = 2"]);

    ann.qsub("-W x=GRES:gpu@3", "true").refused(190, &["3 gpu", "has 2"]);
    // The qstat of 2.5 prints freed memory for the reason, under its own server too.
    ann.run("qstat 99").refused(153, &["99.head"]);
    root.as_user("ben").run("qdel 2").refused(159, &["2.head"]);
    ann.ok("qdel 2");
    assert_eq!(ann.wait_for(&id, "C")["exit_status"], "271");
}

#[test]
#[ignore = "needs root, LANAI_TORQUE and LANAI_TORQUE_2_5"]
fn the_commands_of_2_5_work_through_pbs_iff() {
    use_the_commands_of(Torque::V2_5);
}

#[test]
#[ignore = "needs root, LANAI_TORQUE and LANAI_TORQUE_4_2"]
fn the_commands_of_4_2_work_through_their_trqauthd() {
    use_the_commands_of(Torque::V4_2);
}

#[test]
#[ignore = "needs root, a C compiler, LANAI_TORQUE, LANAI_TORQUE_2_5 and LANAI_TORQUE_4_2"]
fn a_program_works_through_the_libtorque_of_2_5_and_of_4_2() {
    run_a_program_linked_to(Torque::V2_5);
    run_a_program_linked_to(Torque::V4_2);
}

#[test]
#[ignore = "needs root and LANAI_TORQUE_4_2"]
fn moms_of_4_2_run_jobs_deliver_their_output_and_forget_them() {
    let Cluster { lab, root, ann } =
        Cluster::of(Torque::V4_2, Torque::V4_2, &["node1", "node2"], LEAVES_SELECTOR);
    let slots = ann.run_job("-l nodes=node1:ppn=2+node2", "cat $PBS_NODEFILE; echo oops >&2");
    assert_eq!([slots, ann.read("STDIN.e0")], ["node1\nnode1\nnode2\n", "oops\n"]);
    assert_eq!(ann.run_job("-l nodes=2:gpus=2", SHOW_EACH_HOST), "node1 [0,1]\nnode2 [0,1]\n");
    let lost = ann.wait_for(&ann.submit("-o /tmp/nowhere/out", "echo a; exit 7"), "C");
    assert_eq!(lost["exit_status"], "7");
    assert_contains(lost["comment"].as_str().unwrap(), &["could not deliver its output"]);

    let id = ann.submit("-l nodes=node1", "echo $PBS_JOBID >>runs; sleep 600");
    wait_until("its usage is known", || ann.job(&id)["resources_used"]["mem"].is_string());
    root.ok(&format!("qrerun {id}"));
    wait_until("it runs again", || ann.read("runs").lines().count() == 2);
    ann.ok(&format!("qdel {id}"));
    assert_eq!(ann.wait_for(&id, "C")["exit_status"], "271");

    let id = ann.submit("-l nodes=node2", &format!("echo >begun; {AWAIT_GO}; echo late"));
    ann.wait_for_line("begun");
    lab.kill_server();
    ann.ok("touch go");
    lab.start_server();
    assert_eq!(ann.output(&id), "late\n");
    for node in ["node1", "node2"] {
        let jobs = || lab.on(node).ok("ls /var/spool/torque/mom_priv/jobs");
        wait_until("the mom has dropped its jobs", || jobs().is_empty());
    }
}

#[test]
#[ignore = "needs root, LANAI_TORQUE and LANAI_TORQUE_CGROUPS"]
fn moms_with_cgroups_are_told_each_hosts_processors_and_memory() {
    let nodes = ["node1", "node10"];
    let cluster = Cluster::without_moms(Torque::V6_1, &nodes);
    let Cluster { lab, ann, .. } = &cluster;
    for node in nodes {
        Torque::V6_1.make_home(lab, node, LEAVES_SELECTOR);
        lab.on(node).ok(MAKE_CGROUPS);
        Torque::CGROUPS.start(lab, node, "pbs_mom");
    }
    lab.wait_for_nodes();
    ann.wait_for(&ann.submit("-l nodes=node10", "sleep 600"), "R");
    let script = format!("{SHOW_EACH_HOST}; echo >begun; {AWAIT_GO}");
    let id = ann.submit("-l nodes=node10+node1,mem=200mb", &script);
    ann.wait_for_line("begun");

    let written = |node: &str, file: &str| {
        lab.on(node).ok(&format!("cat /tmp/cgroups/torque/{id}/{file}")).trim().to_owned()
    };
    assert_eq!(written("node1", "cpuset.cpus"), "0");
    assert!(written("node10", "cpuset.cpus").parse::<u32>().unwrap() > 0);
    for node in nodes {
        assert!(written(node, "cpuset.mems").starts_with('0'));
        assert_eq!(written(node, "memory.limit_in_bytes"), (100 << 20).to_string());
    }
    ann.ok("touch go");
    assert_eq!(ann.output(&id), "node1 []\nnode10 []\n");
}

#[test]
#[ignore = "needs root, LANAI_TORQUE and LANAI_TORQUE_4_2"]
fn a_cluster_may_mix_three_kinds_of_mom_while_each_job_stays_on_one() {
    let nodes = ["old1", "new1", "own1", "old2", "new2", "own2"];
    let cluster = Cluster::without_moms(Torque::V6_1, &nodes);
    for node in nodes {
        match &node[..3] {
            "old" => cluster.start_mom(Torque::V4_2, node, LEAVES_SELECTOR),
            "new" => cluster.start_mom(Torque::V6_1, node, LEAVES_SELECTOR),
            _ => cluster.lab.start(node, "lanai mom --server head"),
        }
    }
    let Cluster { lab, ann, .. } = &cluster;
    lab.wait_for_nodes();
    let script = format!("sort -u $PBS_NODEFILE >$PBS_JOBID; {AWAIT_GO}");
    let jobs = [(); 3].map(|()| ann.submit("-l nodes=2:ppn=4 -k oe", &script));
    let mut hosts = jobs.each_ref().map(|id| {
        ann.wait_for_line(id);
        ann.read(id).replace('\n', " ")
    });
    hosts.sort();
    assert_eq!(hosts, ["new1 new2 ", "old1 old2 ", "own1 own2 "]);
    ann.ok("touch go");
    for id in &jobs {
        assert_eq!(ann.wait_for(id, "C")["exit_status"], "0");
    }
    let wide = ann.submit("-l nodes=3:ppn=4", "true");
    assert_contains(&ann.ok(&format!("checkjob {wide}")), &["kinds cannot share a job"]);
}
