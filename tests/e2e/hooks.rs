//! A site's `mom_priv`: prologues, epilogues, health checks and settings.

use crate::support::{Sandbox, assert_contains, eventually, wait_until};

fn comment_with(cluster: &Sandbox, id: &str, words: &str) {
    eventually(|| match cluster.job(id)["comment"].as_str() {
        Some(comment) if comment.contains(words) => Ok(()),
        other => Err(format!("for {words:?} in {other:?}")),
    });
}

#[test]
fn hooks_run_in_torques_order_with_its_arguments() {
    let cluster = Sandbox::start("", "n1\nn2");
    let log = format!("echo ${{0##*/}} $# $PBS_NODENUM >>{}/log", cluster.folder.display());
    for name in ["prologue", "epilogue"] {
        for suffix in [".user", ".parallel", ".user.parallel"] {
            cluster.install(&format!("{name}{suffix}"), &log);
        }
        cluster.install(name, &format!("{log}; printf '%s|' \"$@\" $PBS_MSHOST; echo"));
    }
    cluster.ok("cp $LANAI_HOME/mom_priv/prologue.user own");
    let options = "-N train -A lab -l nodes=n1+n2,prologue=own,epilogue=own";
    let job = cluster.wait_for(&cluster.submit(options, "echo script; exit 5"), "C");
    assert_eq!(
        cluster.read("log"),
        "prologue.parallel 8 1\nprologue.user.parallel 8 1\nprologue 8 0\nprologue.user 8 0\n\
         own 8 0\nepilogue.user.parallel 11 1\nepilogue.parallel 11 1\n\
         own 11 0\nepilogue.user 11 0\nepilogue 11 0\n"
    );
    let output = cluster.read("train.o0");
    let lines: Vec<Vec<_>> = output.lines().map(|line| line.split('|').collect()).collect();
    let text = |name: &str| job[name].as_str().unwrap();
    let start = ["0.localhost", text("euser"), text("egroup"), "train"];
    assert_eq!([&lines[0][..4], &lines[2][..4]], [start; 2]);
    assert_contains(lines[0][4], &["nodes=n1+n2"]);
    assert_eq!(
        [lines[0][5], lines[0][6], lines[0][8], lines[1][0]],
        ["batch", "lab", "n1", "script"]
    );
    assert_eq!([lines[2][4], lines[2][5]], [text("session_id"), lines[0][4]]);
    assert_contains(lines[2][6], &["cput=00:00:0", ",walltime=00:00:", "kb,energy_used=0"]);
    assert_eq!(lines[2][7..11], ["batch", "lab", "5", lines[0][7]]);
}

#[test]
fn a_prologue_ends_the_job_or_sends_it_back() {
    let cluster = Sandbox::start("", "n1");
    cluster.configure("n1", "$prologalarm 1");
    cluster.install("prologue", "echo why >&2; [ $4 = slow ] && sleep 600; exit ${4#exit}");
    cluster.install("epilogue", "echo epilogue; exit 9");

    let ended = cluster.wait_for(&cluster.submit("-N exit1", "echo ran"), "C");
    assert_eq!((&ended["exit_status"], cluster.read("exit1.o0")), (&"-2".into(), String::new()));
    assert_contains(&cluster.read("exit1.e0"), &["why\n=>> PBS: ", "prologue exited with 1"]);

    let id = cluster.submit("-N exit0", "true");
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "0");
    comment_with(&cluster, &id, "epilogue exited with 9");

    for (name, words) in [("exit2", "prologue exited with 2"), ("slow", "($prologalarm)")] {
        let id = cluster.submit(&format!("-N {name}"), "echo ran");
        comment_with(&cluster, &id, words);
        assert_ne!(cluster.job(&id)["job_state"], "C");
        assert_contains(&cluster.ok("pbsnodes n1"), &[words]);
        cluster.ok(&format!("qdel {id}"));
        cluster.wait_for(&id, "C");
    }
}

#[test]
fn a_hook_that_others_could_change_is_not_run() {
    let cluster = Sandbox::start("", "n1");
    cluster.install("prologue", "echo ran");
    cluster.ok("cp $LANAI_HOME/mom_priv/prologue own; chmod 775 own");
    let id = cluster.submit("-l prologue=own", "true");
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "-2");
    comment_with(&cluster, &id, "own must be the job's user's");
    cluster.ok("chmod 757 $LANAI_HOME/mom_priv/prologue");
    comment_with(&cluster, &cluster.submit("", "true"), "prologue must be root's");
    assert_eq!([cluster.read("STDIN.o0"), cluster.read("STDIN.o1")], ["ran\n", ""]);
}

#[test]
fn precancel_runs_before_the_job_is_signalled() {
    let cluster = Sandbox::start("", "n1");
    let log = cluster.folder.join("log");
    cluster.install("epilogue.precancel", &format!("echo precancel $1 >>{}", log.display()));
    let id = cluster.submit("-d .", "trap 'echo term >>log' TERM; echo >ready; sleep 600");
    cluster.wait_for_line("ready");
    cluster.ok(&format!("qdel {id}"));
    cluster.wait_for(&id, "C");
    assert_eq!(cluster.read("log"), format!("precancel {id}\nterm\n"));
}

#[test]
fn a_health_check_takes_a_node_down_and_brings_it_back() {
    let cluster = Sandbox::start("", "n1");
    let broken = cluster.folder.join("broken");
    cluster.install("check", &format!("[ -e {} ] && echo 'ERROR fan, 2'", broken.display()));
    let config = "$node_check_script check\n$node_check_interval 1,jobend\n$status_update_time 1";
    cluster.configure("n1", config);
    cluster.run_job("-d .", "touch broken");
    assert_contains(&cluster.ok("pbsnodes n1"), &["state = down", "message=ERROR fan; 2"]);
    let id = cluster.submit("", "echo mended");
    cluster.ok("rm broken");
    assert_eq!(cluster.output(&id), "mended\n");
}

#[test]
fn the_settings_shape_a_job() {
    let cluster = Sandbox::start("", "n1");
    cluster.install("starter", "STARTED=yes exec \"$@\"");
    let (folder, home) = (cluster.folder.display(), cluster.home.display());
    cluster.configure(
        "n1",
        &format!(
            "$tmpdir {folder}/scratch\n$job_starter {home}/mom_priv/starter\n$nodefile_suffix -ib\n\
             $job_output_file_umask 027\n$attempt_to_make_dir true\nsize[fs=/]"
        ),
    );
    let script = "touch $TMPDIR/left && echo $TMPDIR $STARTED $(umask) $(cat $PBS_NODEFILE)";
    let id = cluster.submit("-o new/out", script);
    cluster.wait_for(&id, "C");
    assert_eq!(cluster.read("new/out"), format!("{folder}/scratch/{id} yes 0027 n1-ib\n"));
    assert_eq!(cluster.ok("ls scratch"), "");
    wait_until("the size is reported", || cluster.ok("pbsnodes n1").contains(",size="));
}

#[test]
fn a_job_type_cannot_name_a_hook_of_another_kind() {
    let cluster = Sandbox::start("", "n1");
    let others = ["prologue.user.gpu", "prologue.parallel", "prologue.user.parallel"];
    for name in ["prologue", "prologue.user", "epilogue.precancel"].into_iter().chain(others) {
        cluster.install(name, "echo ${0##*/}");
    }
    for kind in ["user", "user.gpu", "parallel", "precancel"] {
        let output = cluster.run_job(&format!("-T {kind}"), "true");
        assert_eq!(output, "prologue\nprologue.user\n", "{kind}");
    }
}

#[test]
fn what_a_prologue_does_to_its_parent_stays_with_one_job() {
    let cluster = Sandbox::start("", "n1");
    cluster.install("prologue", "[ $4 = gentle ] && renice -n 19 $PPID >/dev/null; exit 0");
    let usual = cluster.run_job("", "nice");
    cluster.wait_for(&cluster.submit("-N gentle", "nice"), "C");
    assert_eq!([cluster.read("gentle.o1"), cluster.run_job("", "nice")], ["19\n".into(), usual]);
}
