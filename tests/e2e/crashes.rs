//! Daemons that die, and stores that are damaged.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use crate::support::{AWAIT_GO, Sandbox, Shell, eventually, folder_with, wait_until};

/// Submits jobs that note their runs, for as long as it `goes_on`. Gives the ids that qsub printed.
pub fn submit_while(user: &Shell, most: usize, goes_on: impl Fn() -> bool) -> Vec<String> {
    let tries = (0..most).take_while(|_| goes_on());
    let said = tries.map(|_| user.qsub("-d .", "echo $PBS_JOBID >>runs"));
    said.filter(|said| said.code == 0).map(|said| said.stdout.trim().to_owned()).collect()
}

/// Waits until all jobs have ended. None is lost, and each has noted one run.
pub fn assert_each_ran_once(user: &Shell, acknowledged: &[String]) {
    assert!(!acknowledged.is_empty());
    let jobs = eventually(|| {
        let jobs: Vec<serde_json::Value> =
            serde_json::from_str(&user.ok("lanai qstat -f --json")).unwrap();
        match jobs.iter().find(|job| job["job_state"] != "C") {
            Some(job) => Err(format!("for the end of {job:#}")),
            None => Ok(jobs),
        }
    });
    assert_eq!(jobs.iter().find(|job| job["exit_status"] != "0"), None);
    let known: BTreeSet<_> = jobs.iter().map(|job| job["id"].as_str().unwrap()).collect();
    let distinct: BTreeSet<_> = acknowledged.iter().map(String::as_str).collect();
    assert_eq!(distinct.len(), acknowledged.len(), "an id was given out twice");
    assert_eq!(distinct.difference(&known).next(), None, "a job is lost");
    assert_eq!(Vec::from_iter(user.ok("LC_ALL=C sort runs").lines()), Vec::from_iter(known));
}

/// Kills the daemons with these pid files in turn, while two users submit.
fn kill_under_load(victims: &[&str]) {
    let cluster = Sandbox::start("", "n1 np=3\nn2 np=3");
    let acknowledged = thread::scope(|scope| {
        let killer = scope.spawn(|| {
            for (round, victim) in (0..20).zip(victims.iter().cycle()) {
                cluster.run("qstat -B");
                // Not a wait: it moves the kill through the stages of a job's life.
                thread::sleep(Duration::from_millis(round * 3));
                cluster.crash(victim);
            }
        });
        let submit = || submit_while(&cluster, 150, || !killer.is_finished());
        thread::scope(|scope| {
            [scope.spawn(submit), scope.spawn(submit)].map(|it| it.join().unwrap()).concat()
        })
    });
    assert_each_ran_once(&cluster, &acknowledged);
}

#[test]
fn every_acknowledged_job_runs_once_whenever_the_server_is_killed() {
    kill_under_load(&["server.pid"]);
}

#[test]
fn every_acknowledged_job_runs_once_whenever_moms_are_killed_too() {
    kill_under_load(&["moms/n1/mom.pid", "moms/n2/mom.pid", "moms/n1/mom.pid", "server.pid"]);
}

#[test]
fn a_job_that_ends_while_the_server_is_down_is_completed() {
    let cluster = Sandbox::start("", "n1");
    let id = cluster.submit("-d .", &format!("echo >ready; {AWAIT_GO}; echo last; exit 5"));
    let next = cluster.submit("", "echo next");
    cluster.wait_for_line("ready");
    cluster.ok("kill -STOP $(cat $LANAI_HOME/server.pid); touch go");
    cluster.wait_for_line("STDIN.o0");
    cluster.crash("server.pid");
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "5");
    assert_eq!(cluster.output(&next), "next\n");
}

#[test]
fn a_restarted_server_knows_its_settings_and_who_holds_which_gpu() {
    let cluster = Sandbox::start("", "g1 np=4 gpus=2\nn1");
    let holder = cluster.submit("-d . -l gpus=1", "echo >ready; sleep 600");
    cluster.wait_for_line("ready");
    cluster.ok("qmgr -c 'set queue batch Priority = 7'; pbsnodes -o n1");
    let state = || {
        cluster.ok("qmgr -c 'print server'; pbsnodes -l offline | cut -d' ' -f1; echo $PBS_DEFAULT; cat $LANAI_HOME/server_name")
    };
    let before = state();
    cluster.crash("server.pid");
    assert_eq!(state(), before);
    assert_eq!(cluster.run_job("-l gpus=1", "echo $CUDA_VISIBLE_DEVICES"), "1\n");
    cluster.ok(&format!("qdel {holder}"));
    assert_eq!(cluster.wait_for(&holder, "C")["exit_status"], "271");
}

#[test]
fn a_job_outlives_its_mom() {
    let cluster = Sandbox::start("", "n1");
    let id = cluster.submit("-d .", &format!("echo run >>runs; {AWAIT_GO}; echo last"));
    cluster.wait_for_line("runs");
    cluster.crash("moms/n1/mom.pid");
    cluster.ok("touch go");
    assert_eq!([cluster.output(&id), cluster.read("runs")], ["last\n", "run\n"]);
}

#[test]
fn a_job_whose_shepherd_is_killed_ends_with_its_output() {
    let cluster = Sandbox::start("", "n1");
    let id = cluster
        .submit("-d . -r n", "echo so far; echo $$ >script; echo $PPID >shepherd; exec sleep 600");
    cluster.ok(&format!("kill -9 {}", cluster.wait_for_line("shepherd")));
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "-4");
    assert_eq!(cluster.read("STDIN.o0"), "so far\n");
    let script = format!("/proc/{}", cluster.wait_for_line("script"));
    wait_until("the script is gone", || !cluster.has(&script));
}

#[test]
fn a_job_that_its_node_loses_runs_again_and_adds_to_its_output() {
    let cluster = Sandbox::start("", "n1");
    cluster.ok("echo of another job >STDIN.o0; touch -d yesterday STDIN.o0");
    // A node that shuts down sends SIGTERM.
    let script = "echo >>runs; run=$(wc -l <runs); echo $run
        case $run in 1) kill -KILL $PPID;; 2) kill -TERM $PPID;; *) exit;; esac; sleep 600";
    assert_eq!(cluster.run_job("-d .", script), "1\n2\n3\n");
}

#[test]
fn a_shepherd_without_a_job_can_be_ended_and_ends_by_itself() {
    let cluster = Sandbox::start("", "n1");
    for signal in ["TERM", "KILL", "0"] {
        let shepherd = cluster.run_job("", "echo $PPID");
        cluster.run(&format!("kill -{signal} {shepherd}"));
        wait_until("it has gone", || !cluster.has(&format!("/proc/{}", shepherd.trim())));
    }
}

#[test]
fn jobs_go_on_and_start_after_the_parent_of_their_shepherds_is_killed() {
    let cluster = Sandbox::start("", "n1 np=2");
    let script = "cut -d ' ' -f 4 /proc/$PPID/stat >nursery; until [ -e go ]; do sleep 0.02; done";
    let first = cluster.submit("-d .", script);
    let nursery = cluster.wait_for_line("nursery");
    cluster.ok(&format!("kill -9 {nursery}"));
    let state = format!("grep -s '^State:.[^Z]' /proc/{nursery}/status; true");
    wait_until("it is dead", || cluster.ok(&state).is_empty());
    assert_eq!(cluster.run_job("-d .", "touch go; echo done"), "done\n");
    assert_eq!(cluster.wait_for(&first, "C")["exit_status"], "0");
}

#[test]
fn a_store_that_cannot_be_read_is_refused_and_left_alone() {
    let folder = folder_with(&[]);
    let (shell, store) = (Shell::new(folder.path()), folder.path().join("home/lanai.db"));
    shell.ok("lanai sandbox --home home -- sh -c 'echo true | qsub -h'");
    let edit =
        |statement| rusqlite::Connection::open(&store).unwrap().execute_batch(statement).unwrap();
    edit("PRAGMA wal_checkpoint(TRUNCATE)");
    let sound = fs::read(&store).unwrap();
    let damages: [(&dyn Fn(), _); 6] = [
        (&|| edit("PRAGMA user_version = 1000"), "format 1000"),
        (&|| fs::write(&store, "").unwrap(), "lanai restore FILE"),
        (&|| edit("PRAGMA application_id = 7"), "another program's"),
        (&|| edit("UPDATE jobs SET json = '{'"), "job 0 is damaged"),
        (&|| fs::write(&store, "not a database ".repeat(100)).unwrap(), "not a database"),
        (&|| fs::write(&store, &sound[..sound.len() / 2]).unwrap(), "malformed"),
    ];
    for (damage, words) in damages {
        damage();
        let damaged = fs::read(&store).unwrap();
        shell.run("lanai sandbox --home home -- true").refused(1, &["lanai.db", words]);
        assert!(fs::read(&store).unwrap() == damaged, "{words}");
        fs::write(&store, &sound).unwrap();
    }
    shell.ok("lanai sandbox --home home -- qstat 0");
}
