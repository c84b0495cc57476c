//! The commands that change jobs, queues and moms, and qsub's site settings.

use std::fs;

use crate::support::{AWAIT_GO, Lab, Sandbox, assert_contains, eventually, wait_until};

const NODES: &str = "n1 np=2 gpus=1 fast\nn2 np=2";

#[test]
fn an_operator_places_moves_and_reruns_jobs() {
    let site = Sandbox::start("", NODES);
    site.ok("qmgr -c 'set server scheduling = false'");
    site.ok("qmgr -c 'create queue short queue_type = execution'; qenable short");
    let script = format!("echo $CUDA_VISIBLE_DEVICES >>ran; {AWAIT_GO}");
    let [first, second] = ["-d .", "-d . -r n"].map(|options| site.submit(options, &script));

    site.ok(&format!("qalter -N new -l walltime=10:00 {first}; qorder {first} {second}"));
    assert_eq!(site.ok("qselect"), format!("{second}\n{first}\n"));
    assert_eq!(site.ok("qselect -N new -r y -l walltime.le.600"), format!("{first}\n"));
    site.run(&format!("qalter -l nodes=3:ppn=2 {first}")).refused(190, &["exceeds"]);
    site.ok(&format!("qmove short {first}"));
    site.run(&format!("qrun {first}")).refused(2, &["non-started queue"]);
    site.ok("qstart short");
    site.run(&format!("qrun -H n3 {first}")).refused(2, &["Unknown node in hostlist 'n3...'"]);
    site.ok(&format!("qrun -H n1:ppn=2:gpus=1 {first}"));
    assert_eq!(site.job(&first)["exec_host"], "n1/0-1");
    assert_eq!(site.wait_for_line("ran"), "0");

    site.ok(&format!("qrerun {first}"));
    site.wait_for(&first, "Q");
    site.ok(&format!("qrun -H n2 {second}"));
    site.run(&format!("qrerun {second}")).refused(192, &["not rerunnable"]);
    site.ok(&format!("qmsg -O hello {second}; touch go"));
    assert_eq!(site.output(&second), "hello\n");
    wait_until("the log has its end", || {
        site.ok(&format!("tracejob {second}")).contains("Exit_status=0")
    });
    site.run("qrerun 99").refused(153, &["Unknown Job Id Error 99.localhost"]);
    site.run("qstop nosuch").refused(2, &["qstop: Unknown queue nosuch"]);
    site.run("qstart").refused(1, &["Usage"]);
}

#[test]
fn a_mom_keeps_the_walltime_of_qalter() {
    let site = Sandbox::start("", NODES);
    let id = site.submit("-l walltime=1:00:00", AWAIT_GO);
    site.wait_for(&id, "R");
    site.ok(&format!("qalter -l walltime=1 {id}"));
    assert_eq!(site.wait_for(&id, "C")["exit_status"], "-11");
}

#[test]
fn momctl_asks_a_mom_and_clears_its_job() {
    let site = Sandbox::start("", NODES);
    let id = site.submit("-d . -l nodes=n1", &format!("echo >up; {AWAIT_GO}"));
    site.wait_for_line("up");
    assert_contains(&site.ok("momctl -d 0 -h :fast"), &[&format!("job[{id}]  state=RUNNING")]);
    assert_eq!(site.ok("momctl -q ncpus -h n2"), "          n2:        ncpus = 'ncpus=2'\n");
    site.run("momctl -C -h n3").refused(1, &["cannot connect to MOM on node 'n3'"]);
    site.ok(&format!("momctl -c {id} -h n1"));
    assert_eq!(site.wait_for(&id, "C")["exit_status"], "265");
}

#[test]
fn the_submit_filter_rewrites_and_refuses_jobs() {
    let site = Sandbox::start("", NODES);
    let filter = r#"case "$*" in *'-A two words'*) exit 255;; esac; echo '#PBS -A lab'; cat"#;
    site.with("FILTER", filter).ok(r#"echo "$FILTER" >filter; chmod +x filter"#);
    let config =
        format!("SUBMITFILTER {}/filter\nRERUNNABLEBYDEFAULT false", site.folder.display());
    fs::write(site.home.join("torque.cfg"), config).unwrap();

    let job = site.job(&site.submit("-L tasks=2:lprocs=2 -h", "true"));
    assert_eq!([&job["Account_Name"], &job["Rerunable"]], ["lab", "False"]);
    assert_eq!(job["Resource_List"]["select"], "2:lprocs=2");
    site.qsub("-A 'two words'", "true").refused(1, &["administratively rejected"]);
    site.ok("rm filter");
    site.qsub("", "true").refused(1, &["invalid submit filter"]);
}

#[test]
fn qstat_outlasts_qterm() {
    let site = Sandbox::start("", NODES);
    let id = site.submit("-h", "true");
    let read_pid = || fs::read_to_string(site.home.join("server.pid")).unwrap();
    let old = read_pid();
    site.ok("qterm -t quick");
    wait_until("the server has been started again", || {
        assert_contains(&site.ok(&format!("qstat {id}")), &[" H batch"]);
        read_pid() != old
    });
}

#[test]
#[ignore = "needs root"]
fn trqauthd_vouches_for_the_users_of_a_login_node() {
    let lab = Lab::new(&["login"], "n1");
    lab.start_server();
    lab.on("head").ok("qmgr -c 'set server submit_hosts = login'");
    let login = lab.on("login").with("PBS_DEFAULT", "head");
    let [ann, ben] = ["ann", "ben"].map(|user| login.as_user(user));
    ann.run("qstat").refused(1, &["no trqauthd runs"]);

    login.ok("trqauthd");
    let id = ann.submit("", "true");
    assert_eq!(ann.job(&id)["Job_Owner"], "ann@login");
    ben.run(&format!("qdel {id}")).refused(159, &["Unauthorized Request"]);
    login.run("trqauthd").refused(1, &["another listens"]);
    login.ok("trqauthd -d");
    wait_until("it has gone", || ann.run("qstat").code == 1);
}

#[test]
fn checkpoints_are_asked_for_as_of_a_torque_without_blcr() {
    let site = Sandbox::start("", NODES);
    site.qsub("-c enabled,hourly", "true").refused(2, &["illegal -c value", "periodic"]);
    let options = ["-d . -c enabled,interval=5,dir=/a", "-d .", "-c s -h"];
    let [able, plain, held] = options.map(|options| site.submit(options, AWAIT_GO));
    [&able, &plain].into_iter().for_each(|id| drop(site.wait_for(id, "R")));
    let said = site.run(&format!("qchkpt {able} && qhold {able}"));
    assert_contains(&said.stderr, &["no checkpoint is taken"]);
    assert_eq!((said.code, site.job(&able)["job_state"].as_str()), (0, Some("R")));
    for id in [plain, held] {
        site.run(&format!("qchkpt {id}")).refused(156, &["job is not checkpointable"]);
    }
    site.run("qchkpt").refused(1, &["Usage"]);
}

#[test]
fn no_option_gets_round_a_rule_or_reaches_further_than_it_says() {
    let cluster = Sandbox::start("", "n1 np=4");
    cluster.ok("qmgr -c 'set queue batch disallowed_types = nonrerunable'");
    let held = cluster.submit("-h", "true");
    cluster.run(&format!("qalter -r n {held}")).refused(233, &["disallowed_types"]);
    cluster.run("qdel -t 1 all").refused(156, &["-t needs an array"]);
    assert_eq!(cluster.job(&held)["job_state"], "H");
    for mask in ["abc", "999"] {
        cluster.qsub(&format!("-W umask={mask}"), "true").refused(2, &["a mask such as 027"]);
    }
}

#[test]
fn a_second_qdel_shortens_the_time_until_the_kill() {
    let cluster = Sandbox::start("", "n1");
    let id = cluster.submit("-K 99999", "trap '' TERM; echo >$PBS_O_WORKDIR/deaf; sleep 600");
    cluster.wait_for_line("deaf");
    cluster.ok(&format!("qdel {id}; qdel -W 0 {id}"));
    assert_eq!(cluster.wait_for(&id, "C")["exit_status"], "265");
}

#[test]
fn tracejob_tells_of_each_member_under_its_own_id() {
    let cluster = Sandbox::start("", "n1 np=2");
    cluster.submit("-t 1-2", "true");
    eventually(|| {
        let text = cluster.run("tracejob '0[]'").ok();
        let is_told = |index| text.contains(&format!("Job: 0[{index}].localhost"));
        (is_told(1) && is_told(2)).then_some(()).ok_or(text)
    });
}
