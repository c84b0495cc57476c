//! Jobs on several hosts, pbsdsh and pbs_tmrsh.

use crate::support::{
    AWAIT_GO, Sandbox, Shell, assert_contains, eventually, processes_marked, wait_until,
};

/// Its jobs start in the test's folder.
fn cluster() -> Sandbox {
    Sandbox::start("", "n1 np=2 gpus=2\nn10 np=2 gpus=2")
}

const BOTH: &str = "-l nodes=n1+n10";

fn wait_until_clear(cluster: &Sandbox) {
    let spooled = "find $LANAI_HOME/moms -path '*/jobs/*'";
    wait_until("the spools are empty", || cluster.ok(spooled).is_empty());
}

#[test]
fn each_host_and_task_has_its_own_numbers() {
    let cluster = cluster();
    let show =
        "sh -c 'echo $HOSTNAME $PBS_NODENUM $PBS_VNODENUM $PBS_TASKNUM $CUDA_VISIBLE_DEVICES'";
    let script = format!("pbsdsh -s -E {show}; pbs_tmrsh n10 printenv CUDA_VISIBLE_DEVICES");
    assert_eq!(
        cluster.run_job("-l nodes=n1:ppn=2+n10:ppn=2 -W x=GRES:gpu@1/task", &script),
        "n1 0 0 2 0\nn1 0 1 3 1\nn10 1 2 4 0\nn10 1 3 5 1\n0,1\n"
    );
    cluster.submit("-l nodes=n1:gpus=1", "sleep 600");
    let script = format!("pbsdsh -uo {show} | sort");
    let shown = cluster.run_job("-l nodes=n1:gpus=1+n10:ppn=2:gpus=1", &script);
    assert_eq!(shown, "n1 0 0 2 1\nn10 1 1 3 0\n");
}

#[test]
fn streams_and_exit_codes_are_those_of_torque_and_of_rsh() {
    let cluster = cluster();
    cluster.run("pbsdsh true").refused(1, &["not executing under PBS"]);
    let script = r#"pbsdsh -n 1 sh -c 'echo to the job; exit 3' >/dev/null; echo $?
        pbsdsh -n 1 -o -e A=1,HOSTNAME=x sh -c 'echo $A $HOSTNAME' | tr a-z A-Z
        pbsdsh -n 1 nowhere; pbsdsh -n 2 true; echo $?
        seq 100000 | pbs_tmrsh n10 'pbs_tmrsh n1 tail -1; exit 7'; echo $?
        pbs_tmrsh n2 true; echo $?"#;
    assert_eq!(cluster.run_job(BOTH, script), "to the job\n0\n1 N10\n1\n100000\n7\n255\n");
    assert_eq!(
        cluster.read("STDIN.e0"),
        "pbsdsh(): task 1 exit status 3\n\
         PBS: nowhere: No such file or directory (os error 2)\n\
         pbsdsh(): task 1 exit status 254\n\
         pbsdsh(): only 2 nodes available\n\
         pbs_tmrsh: n2 not found among the hosts in $PBS_NODEFILE\n"
    );
}

#[test]
fn signals_and_the_end_reach_every_host() {
    let cluster = cluster();
    let task = "trap 'echo >usr1' USR1; trap 'echo >term; exit' TERM
        (trap '' USR1 TERM; exec setsid sleep 600) & echo $$ >ready; while :; do sleep 0.05; done";
    let script = "trap : USR1; pbsdsh -n 1 sh -c \"$TASK\"";
    let id = cluster.with("TASK", task).submit(&format!("{BOTH} -d . -v TASK"), script);
    let state = format!("cut -d' ' -f3 /proc/{}/stat", cluster.wait_for_line("ready"));
    cluster.ok(&format!("qsig -s USR1 {id}"));
    cluster.wait_for_line("usr1");
    cluster.ok(&format!("qsig -s suspend {id}"));
    wait_until("the task is stopped", || cluster.ok(&state) == "T\n");
    cluster.wait_for(&id, "S");
    cluster.ok(&format!("qdel {id}"));
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "271");
    assert!(cluster.has("term"));
    let mark = format!("PBS_O_WORKDIR={}", cluster.folder.display());
    assert_eq!(processes_marked(&mark), [""; 0]);
    wait_until_clear(&cluster);
}

#[test]
fn the_usage_of_all_hosts_counts() {
    let cluster = cluster();
    let id = cluster.submit(&format!("{BOTH} -l cput=1"), "pbs_tmrsh n10 'while :; do :; done'");
    let job = cluster.wait_for(&id, "C");
    assert_eq!(job["exit_status"], "-12");
    assert!(job["resources_used"]["cput"].as_str().unwrap() >= "00:00:02", "{job:#}");
    assert_contains(&cluster.read("STDIN.e0"), &["=>> PBS: job killed: cput "]);
}

/// `restart` kills and starts the mom of a node.
pub fn outlive_moms(user: &Shell, [first, other]: [&str; 2], restart: impl Fn(&str)) {
    let script = format!(
        "pbs_tmrsh {other} 'echo >ready; {AWAIT_GO}; echo before'; pbsdsh -s printenv HOSTNAME"
    );
    let id = user.submit(&format!("-d . -l nodes={first}+{other}"), &script);
    user.wait_for_line("ready");
    restart(other);
    restart(first);
    user.ok("touch go");
    assert_eq!(user.output(&id), format!("before\n{first}\n{other}\n"));
}

#[test]
fn a_job_outlives_any_of_its_moms() {
    let cluster = cluster();
    outlive_moms(&cluster, ["n1", "n10"], |node| cluster.crash(&format!("moms/{node}/mom.pid")));
    wait_until_clear(&cluster);
}

#[test]
fn a_job_that_loses_a_host_ends_on_the_others() {
    let cluster = cluster();
    for lost in ["n10", "n1"] {
        let script = format!("pbsdsh sh -c 'sleep 600 &'; echo >ready-{lost}; sleep 600");
        let id = cluster.submit(&format!("{BOTH} -d . -r n"), &script);
        cluster.wait_for_line(&format!("ready-{lost}"));
        let record = format!("$LANAI_HOME/moms/{lost}/jobs/{id}/start.json");
        cluster.ok(&format!("kill -9 $(sed -E 's/.*\"shepherd\":([0-9]+).*/\\1/' {record})"));
        let job = cluster.wait_for(&id, "C");
        assert_eq!(job["exit_status"], "-4");
        assert_contains(job["comment"].as_str().unwrap(), &["shepherd was killed"]);
        let mark = format!("PBS_O_WORKDIR={}", cluster.folder.display());
        assert_eq!(processes_marked(&mark), [""; 0]);
        wait_until_clear(&cluster);
    }
}

#[test]
fn a_failed_join_frees_every_host_and_names_the_one_at_fault() {
    let cluster = Sandbox::start("", "n1\nn2\nn3");
    cluster.install("prologue.parallel", "[ $PBS_NODENUM = 1 ] || { echo no scratch; exit 1; }");
    let id = cluster.submit("-l nodes=n1+n2+n3", "echo ran");
    let comment = eventually(|| match cluster.job(&id)["comment"].as_str() {
        Some(comment) if comment.contains("cannot join") => Ok(comment.to_owned()),
        other => Err(format!("for the reason in {other:?}")),
    });
    assert_contains(&comment, &["n3 cannot join", "prologue.parallel exited with 1", "no scratch"]);
    assert_contains(&cluster.ok("pbsnodes n3"), &["prologue.parallel exited with 1"]);
    assert!(!cluster.ok("pbsnodes n1 n2").contains("prologue"));
    wait_until_clear(&cluster);
    assert_eq!(cluster.run_job("-l nodes=n1+n2", "echo free"), "free\n");
}

#[test]
fn a_host_is_known_by_its_name_in_the_node_file() {
    let cluster = cluster();
    cluster.configure("n1", "$nodefile_suffix -ib");
    let script = "far=$(tail -1 $PBS_NODEFILE); echo $far; pbs_tmrsh $far printenv PBS_NODENUM";
    assert_eq!(cluster.run_job(BOTH, script), "n10-ib\n1\n");
}
