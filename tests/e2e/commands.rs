//! Torque's commands against a live server.

use crate::support::{GPU_CLUSTER, Sandbox, Shell, assert_contains, folder_with};

#[test]
fn a_refused_submission_has_torques_exit_code_and_leaves_no_job() {
    let cluster = Sandbox::on(GPU_CLUSTER);
    cluster.ok("qmgr -c 'create queue shut queue_type = execution'");
    for (options, code, words) in [
        ("-q nowhere", 172, "Unknown queue"),
        ("-q shut", 175, "not enabled"),
        ("-q gpu -l walltime=49:00:00", 190, "48:00:00"),
        ("-l nodes=1:ppn=17", 190, "16"),
        ("-l nodes=4:ppn=8", 190, "3"),
        ("-l walltime=soon", 168, "soon"),
        ("-l nodes=1:ppn=many", 168, "many"),
        ("-l flavour=mint", 189, "flavour"),
        ("-j sideways", 2, "sideways"),
        ("absent.sh", 1, "absent.sh"),
    ] {
        cluster.qsub(options, "true").refused(code, &[words]);
    }
    assert_eq!(cluster.ok("qstat"), "");
}

#[test]
fn commands_on_a_wrong_job_have_torques_exit_codes() {
    let cluster = Sandbox::start("", "n1");
    for command in ["qstat", "qdel", "qhold", "qrls", "qsig"] {
        cluster.run(&format!("{command} 99")).refused(153, &["99"]);
    }
    cluster.run_job("", "true");
    for command in ["qdel", "qhold", "qsig"] {
        cluster.run(&format!("{command} 0")).refused(170, &["state"]);
    }
}

#[test]
fn qstat_shows_jobs_queues_and_the_server() {
    let cluster = Sandbox::start("", "n1 np=2");
    cluster.wait_for(&cluster.submit("-N first -l nodes=1:ppn=2", "sleep 600"), "R");
    cluster.submit("-N second", "true");
    let shown = |line| cluster.ok(line).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(
        &shown("qstat"),
        &["0.localhost first", "R batch 1.localhost second", "0 Q batch"],
    );
    assert_contains(&shown("qstat -n -1 -u $(id -un)"), &["batch first", "n1/0-1", "batch second"]);
    assert_eq!(shown("qstat -u somebody"), "");
    assert_contains(&shown("qstat -f 0"), &["job_state = R", "Resource_List.nodes = 1:ppn=2"]);
    assert_contains(&shown("qstat -q"), &["batch -- -- -- -- 1 1 -- E R"]);
    assert_contains(&shown("qstat -Q"), &["batch 0 2 yes yes 1 1 0 0 0 0 E 0"]);
    assert_contains(&shown("qstat -B"), &["localhost 0 2 1 1 0 0 0 0 0 Active"]);
}

#[test]
fn what_qmgr_prints_makes_the_same_server() {
    let first = Sandbox::on(GPU_CLUSTER);
    first
        .with(
            "EDITS",
            "
        create queue short queue_type = execution, resources_max.walltime = 600, Priority = 5
        set queue short acl_users = ann, acl_user_enable = true
        set queue short acl_users += ben
        set server comment = \"closed on Monday; ask, don't guess\"
        unset queue gpu resources_max.walltime
        create queue gone
        delete queue gone",
        )
        .ok(r#"echo "$EDITS" | qmgr"#);
    let printed = first.ok("qmgr -c 'print server'");
    assert_contains(
        &printed,
        &["short resources_max.walltime = 00:10:00", "acl_users += ben", "don't guess"],
    );
    assert!(!printed.contains("gone") && !printed.contains("48:00:00"), "{printed}");
    let second = Sandbox::with_files(&[("maui.cfg", ""), ("nodes", "n1"), ("qmgr", &printed)]);
    assert_eq!(second.ok("qmgr -c 'print server'"), printed);
}

#[test]
fn qmgr_names_what_it_refuses() {
    let cluster = Sandbox::start("", "n1");
    for (command, words) in [
        ("set queue absent enabled = true", "Unknown queue"),
        ("create queue batch", "already exists"),
        ("set server keep_completed = long", "long"),
        ("frobnicate", "frobnicate"),
    ] {
        cluster.run(&format!("qmgr -c '{command}'")).refused(2, &[words]);
    }
}

#[test]
fn pbsnodes_shows_nodes_and_takes_them_offline() {
    let cluster = Sandbox::start("", "n1 np=2 gpus=1 fast\nn2 np=1");
    cluster.wait_for(&cluster.submit("-l nodes=1:ppn=2", "sleep 600"), "R");
    let parts = [
        "state = job-exclusive",
        "np = 2",
        "properties = fast",
        "jobs = 0-1/0.localhost",
        "gpus = 1",
    ];
    assert_contains(&cluster.ok("pbsnodes n1"), &parts);

    cluster.ok("pbsnodes -o -N 'bad fan' n2");
    let listed = cluster.ok("pbsnodes -l -n");
    assert_eq!(listed.split_whitespace().collect::<Vec<_>>(), ["n2", "offline", "bad", "fan"]);
    let id = cluster.submit("", "cat $PBS_NODEFILE");
    cluster.ok("qdel 0");
    assert_eq!(cluster.output(&id), "n1\n");
    cluster.ok("pbsnodes -c n2");
    assert_eq!(cluster.run_job("-l nodes=n2", "cat $PBS_NODEFILE"), "n2\n");
}

#[test]
fn links_act_as_their_command_and_never_replace_a_sites_own() {
    let cluster = Sandbox::start("", "n1");
    cluster.ok("mkdir links; echo own >links/qsub");
    let linked = cluster.run("lanai link links");
    assert_contains(&linked.stderr, &["skipped links/qsub"]);
    assert_eq!((linked.code, cluster.read("links/qsub").as_str()), (0, "own\n"));
    assert_eq!(cluster.ok("links/qstat -Q"), cluster.ok("lanai qstat -Q"));
}

#[test]
fn a_command_says_so_when_no_server_answers() {
    let home = folder_with(&[]);
    let shell =
        Shell::new(home.path()).with("LANAI_HOME", home.path()).with("PBS_HOME", home.path());
    shell.run("lanai qstat").refused(1, &["no server is named", "lanai sandbox"]);
}

#[test]
fn qsub_alone_is_the_same_as_the_whole_programs() {
    let cluster = Sandbox::start("", "n1");
    assert_contains(&cluster.ok("readlink $(command -v qsub)"), &["lanai-qsub"]);
    for words in ["--help", "--version", "-Z", "-l", "absent.sh"] {
        let [alone, whole] = ["qsub", "lanai qsub"].map(|it| cluster.run(&format!("{it} {words}")));
        assert_eq!(
            (alone.code, alone.stdout, alone.stderr),
            (whole.code, whole.stdout, whole.stderr)
        );
    }
    for qsub in ["qsub", "lanai-qsub", "lanai qsub"] {
        let id = cluster.ok(&format!("echo true | {qsub} -h -N qsub"));
        assert_eq!(cluster.job(id.trim())["submit_args"], "-h -N qsub");
    }
}
