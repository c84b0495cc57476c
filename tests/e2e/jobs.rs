//! How a job runs and ends.

use crate::support::{Sandbox, assert_contains, processes_marked, wait_until};

fn one_node() -> Sandbox {
    Sandbox::start("", "n1 np=4")
}

#[test]
fn a_job_has_torques_environment() {
    let cluster = Sandbox::start("", "n1 np=4\nn2 np=4");
    let user = cluster.with("PRIVATE", "mine");
    let id = user.submit("-l nodes=n1:ppn=2+n2:ppn=2,walltime=10:00", "echo; env");
    let (output, name) = (cluster.output(&id), cluster.ok("id -un"));
    let lines = [
        "ENVIRONMENT=BATCH",
        "PBS_ENVIRONMENT=PBS_BATCH",
        &format!("PBS_JOBID={id}"),
        "PBS_JOBNAME=STDIN",
        "PBS_NP=4",
        "PBS_NUM_NODES=2",
        "PBS_NUM_PPN=2",
        "PBS_O_QUEUE=batch",
        &format!("PBS_O_WORKDIR={}", cluster.folder.display()),
        "PBS_QUEUE=batch",
        "PBS_WALLTIME=600",
        &format!("USER={}", name.trim()),
    ];
    for line in lines {
        assert_contains(&output, &[&format!("\n{line}\n")]);
    }
    assert!(!output.contains("PRIVATE"), "{output}");
}

#[test]
fn variables_arrive_as_they_were() {
    let cluster = one_node();
    let awkward = "a,b=c 'd' \"e\" \\ $(f)\ng é";
    let user = cluster.with("ODD", awkward).with("PLAIN", "old");
    let show = r#"printf '%s|%s' "$ODD" "$PLAIN""#;
    assert_eq!(user.run_job("-V", show), format!("{awkward}|old"));
    assert_eq!(user.run_job("-V -v PLAIN=new", show), format!("{awkward}|new"));
    assert_eq!(user.run_job("-v ODD", show), format!("{awkward}|"));
}

#[test]
fn output_goes_where_it_is_asked_to() {
    let cluster = one_node();
    cluster.ok("mkdir logs");
    let cases: [(_, &[_]); 6] = [
        ("-N plain", &[("plain.o0", "out\n"), ("plain.e0", "err\n")]),
        ("-o a -e logs/b", &[("a", "out\n"), ("logs/b", "err\n")]),
        ("-j oe -o c -e never", &[("c", "out\nerr\n")]),
        ("-j eo -o never -e d", &[("d", "out\nerr\n")]),
        ("-o logs -e logs/", &[("logs/STDIN.o4", "out\n"), ("logs/STDIN.e4", "err\n")]),
        ("-j oe -o '$PBS_JOBNAME.log' -N e", &[("e.log", "out\nerr\n")]),
    ];
    for (options, files) in cases {
        cluster.wait_for(&cluster.submit(options, "echo out; echo err >&2"), "C");
        for (file, text) in files {
            assert_eq!(cluster.read(file), *text, "{options}");
        }
    }
    assert!(!cluster.has("never"));
}

#[test]
fn output_that_cannot_be_delivered_is_kept_and_the_comment_says_where() {
    let cluster = one_node();
    let job = cluster.wait_for(&cluster.submit("-o absent/out", "echo precious"), "C");
    assert_contains(job["comment"].as_str().unwrap(), &["absent/out", "moms/n1/undelivered/"]);
    assert_eq!(cluster.ok("cat $LANAI_HOME/moms/n1/undelivered/*"), "precious\n");
}

#[test]
fn options_come_from_the_script_unless_the_command_line_has_them() {
    let cluster = one_node();
    let script = "#!/bin/sh\n#PBS -N lost -l nodes=1:ppn=3\n#PBS -d sub\necho $PBS_NP $PWD";
    let submit = r#"mkdir sub; echo "$SCRIPT" >job.sh; qsub -N won job.sh"#;
    cluster.wait_for(cluster.with("SCRIPT", script).ok(submit).trim(), "C");
    assert_eq!(cluster.read("sub/won.o0"), format!("3 {}/sub\n", cluster.folder.display()));
}

#[test]
fn a_held_job_waits_for_qrls() {
    let cluster = one_node();
    let held = cluster.submit("-h", "echo released");
    cluster.run_job("", "true");
    assert_eq!(cluster.job(&held)["job_state"], "H");
    cluster.ok(&format!("qrls {held}"));
    assert_eq!(cluster.output(&held), "released\n");
}

#[test]
fn the_exit_status_is_the_scripts() {
    let cluster = one_node();
    for (script, status) in [("exit 7", "7"), ("kill -USR1 $$", "266"), ("#!/absent", "-8")] {
        assert_eq!(cluster.wait_for(&cluster.submit("", script), "C")["exit_status"], status);
    }
}

#[test]
fn usage_counts_the_scripts_children() {
    let cluster = one_node();
    let hold_memory = "dd if=/dev/zero of=/dev/null bs=80M count=1";
    let burn_a_second = "sh -c 'ulimit -t 1; while :; do :; done'";
    let id = cluster.submit("", &format!("{hold_memory}; {burn_a_second}; {burn_a_second}; true"));
    let job = cluster.wait_for(&id, "C");
    let used = |name| job["resources_used"][name].as_str().unwrap();
    assert!(("00:00:01"..="00:00:03").contains(&used("cput")), "{job:#}");
    assert!(used("walltime") >= "00:00:01", "{job:#}");
    let kilobytes: u32 = used("mem").strip_suffix("kb").unwrap().parse().unwrap();
    assert!((80_000..130_000).contains(&kilobytes), "{job:#}");
}

#[test]
fn a_small_job_is_not_charged_the_memory_of_its_shepherd() {
    let cluster = one_node();
    let job = cluster.wait_for(&cluster.submit("", "#!/bin/sh\ntrue"), "C");
    let memory = job["resources_used"]["mem"].as_str().unwrap();
    assert!(memory.strip_suffix("kb").unwrap().parse::<u32>().unwrap() < 5000, "{job:#}");
}

#[test]
fn a_job_is_killed_at_its_walltime() {
    let cluster = one_node();
    let job = cluster.wait_for(&cluster.submit("-l walltime=1", "sleep 600"), "C");
    assert_eq!(job["exit_status"], "-11");
    assert_contains(&cluster.read("STDIN.e0"), &["=>> PBS: job killed: walltime", "limit 1"]);
}

#[test]
fn qdel_removes_a_queued_job_and_ends_a_running_one() {
    let cluster = one_node();
    let running = cluster.submit("-d . -l nodes=1:ppn=4", "echo so far; echo >ready; sleep 600");
    cluster.wait_for_line("ready");
    let deleted = cluster.submit("-d .", "touch ran");
    let next = cluster.submit("-l nodes=1:ppn=4", "echo next");
    cluster.ok(&format!("qdel {deleted} {running}"));
    assert_eq!(cluster.wait_for(&running, "C")["exit_status"], "271");
    assert_eq!([cluster.read("STDIN.o0"), cluster.output(&next)], ["so far\n", "next\n"]);
    assert_eq!(cluster.job(&deleted)["job_state"], "C");
    assert!(!cluster.has("ran"));
}

#[test]
fn no_process_outlives_its_job() {
    let cluster = one_node();
    let mark = format!("MARK={}", cluster.folder.display());
    let tree = "trap '' TERM; sleep 600 & setsid sleep 600 & (setsid sh -c 'sleep 600 &' &)
                until [ -e end ]; do sleep 0.02; done";
    for (ending, status) in [("qdel -W 0 all", "265"), ("touch end", "0")] {
        let id = cluster.submit(&format!("-d . -v {mark}"), tree);
        wait_until("the tree has grown", || {
            processes_marked(&mark).iter().filter(|line| *line == "sleep 600 ").count() == 3
        });
        cluster.ok(ending);
        assert_eq!(cluster.wait_for(&id, "C")["exit_status"], status);
        assert_eq!(processes_marked(&mark), [""; 0]);
    }
}

#[test]
fn qsig_reaches_the_script() {
    let cluster = one_node();
    let id = cluster.submit(
        "-d .",
        "trap 'echo caught; exit 0' USR1; echo >ready; while :; do sleep 0.1; done",
    );
    cluster.wait_for_line("ready");
    cluster.run(&format!("qsig -s BOGUS {id}")).refused(167, &["BOGUS"]);
    cluster.ok(&format!("qsig -s USR1 {id}"));
    assert_eq!(cluster.output(&id), "caught\n");
}

#[test]
fn a_completed_job_is_shown_for_keep_completed() {
    let cluster = one_node();
    let brief =
        "create queue brief queue_type = e, enabled = true, started = true, keep_completed = 1";
    cluster.ok(&format!("qmgr -c '{brief}'"));
    let kept = cluster.submit("", "true");
    cluster.wait_for(&kept, "C");
    let forgotten = cluster.submit("-q brief", "true");
    wait_until("it is forgotten", || cluster.run(&format!("qstat {forgotten}")).code == 153);
    assert!(cluster.has("STDIN.o1"));
    assert_eq!(cluster.job(&kept)["job_state"], "C");
}

#[test]
fn a_short_job_backfills_and_a_long_one_does_not_delay_the_top_job() {
    let cluster = one_node();
    let running = cluster.submit("-l nodes=1:ppn=3,walltime=1:00:00", "sleep 600");
    cluster.wait_for(&running, "R");
    let top = cluster.submit("-l nodes=1:ppn=4,walltime=1:00:00", "sleep 600");
    let long = cluster.submit("-l walltime=2:00:00", "sleep 600");
    cluster.run_job("-l walltime=10:00", "true");
    cluster.ok(&format!("qdel {running}"));
    cluster.wait_for(&top, "R");
    assert_eq!(cluster.job(&long)["job_state"], "Q");
}
