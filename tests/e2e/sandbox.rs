//! What `lanai sandbox` promises.

use std::fs;
use std::process::Stdio;

use tempfile::TempDir;

use crate::support::{
    GPU_CLUSTER, LANAI, Said, Sandbox, Shell, assert_contains, eventually, folder_with,
    processes_marked,
};

const SITE: [(&str, &str); 2] = [("site/maui.cfg", ""), ("site/nodes", "n1 np=2\nn2 np=2")];

/// A shell beside these files. A sandbox's own folders go to `tmp` there.
fn beside(files: &[(&str, &str)]) -> (TempDir, Shell) {
    let folder = folder_with(files);
    let shell = Shell::new(folder.path()).with("TMPDIR", folder.path().join("tmp"));
    shell.ok("mkdir -m 755 tmp; chmod 755 .");
    (folder, shell)
}

#[test]
fn the_command_has_the_folder_stdin_stdout_and_exit_code() {
    let (_folder, shell) = beside(&SITE);
    let said = shell.run("echo in | lanai sandbox site -- sh -c 'cat; pwd; pbsnodes -l; exit 7'");
    let expected = format!("in\n{}\n", shell.folder.display());
    assert_eq!((said.code, said.stdout, said.stderr), (7, expected, String::new()));
    shell.run("lanai sandbox site -- sh -c 'kill $$'").refused(143, &[]);
    shell.run("lanai sandbox site -- absent").refused(127, &["cannot run absent"]);
    shell.run("lanai sandbox nowhere -- true").refused(1, &["nowhere/maui.cfg"]);
}

#[test]
fn the_default_command_is_a_shell_and_the_default_site_one_node() {
    let (_folder, shell) = beside(&[]);
    assert_eq!(shell.ok("echo 'pbsnodes -l free | wc -l' | lanai sandbox"), "1\n");
}

#[test]
fn it_leaves_no_process_however_it_ends() {
    let session = "echo 'trap \"\" TERM; setsid sleep 600 & echo >ready; sleep 600' | qsub -d .
                   setsid sleep 600 >/dev/null 2>&1 & exec cat";
    for (signal, code) in [("0", 0), ("TERM", 143), ("INT", 130), ("HUP", 129), ("KILL", 137)] {
        let (_folder, shell) = beside(&SITE);
        let mut command = shell.command(LANAI);
        command.args(["sandbox", "site", "--", "sh", "-c", session]);
        let mut sandbox = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        shell.wait_for_line("ready");
        let mark = shell.folder.join("tmp").display().to_string();
        assert!(processes_marked(&mark).len() >= 8);

        let _kept_open = sandbox.stdin.take_if(|_| code != 0);
        shell.ok(&format!("kill -{signal} {}", sandbox.id()));
        assert_eq!(Said::from(sandbox.wait_with_output().unwrap()).code, code);
        let left = || (processes_marked(&mark), fs::read_dir(&mark).unwrap().count());
        if signal == "KILL" {
            eventually(|| (left() == (vec![], 0)).then_some(()).ok_or(format!("{:?}", left())));
        }
        assert_eq!(left(), (vec![], 0), "after {signal}");
    }
}

#[test]
fn the_site_folder_is_never_written() {
    let (_folder, shell) = beside(&SITE);
    let listing = || shell.ok("find site -printf '%p %s %m %C@\\n' | sort");
    let before = listing();
    shell.ok(
        "lanai sandbox site -- sh -c 'echo true | qsub && pbsnodes -o n1 && qmgr -c \"c q more\"'",
    );
    for home in ["site", "site/../site/"] {
        shell
            .run(&format!("lanai sandbox site --home {home} -- true"))
            .refused(1, &["never writes"]);
    }
    assert_eq!(listing(), before);
}

#[test]
fn a_home_keeps_the_state_for_next_time() {
    let (_folder, shell) = beside(&SITE);
    let session =
        |line| shell.with("LINE", line).ok(r#"lanai sandbox site --home kept -- sh -ec "$LINE""#);
    assert_eq!(
        session("echo 'echo later' | qsub -h; qmgr -c 'create queue more'"),
        "0.localhost\n"
    );
    let resumed = session(
        "qstat -Q more >&2; qrls 0; until [ -s STDIN.o0 ]; do sleep 0.02; done; echo true | qsub -h",
    );
    assert_eq!([resumed, shell.read("STDIN.o0")], ["1.localhost\n", "later\n"]);
    assert_eq!(shell.ok("lanai sandbox site -- qstat"), "");
}

#[test]
fn two_sandboxes_cannot_share_a_home() {
    let cluster = Sandbox::start("", "n1");
    cluster.run("lanai sandbox --home $LANAI_HOME -- true").refused(1, &["another sandbox"]);
    assert_eq!(cluster.run_job("", "echo unharmed"), "unharmed\n");
}

#[test]
fn without_nodes_and_qmgr_files_there_are_nodecfgs_nodes_and_one_queue() {
    let config =
        "NODECFG[DEFAULT] GRES=gpu:1\nNODECFG[GLOBAL] GRES=matlab:1\nNODECFG[g[1-2]] GRES=gpu:2";
    let cluster = Sandbox::with_files(&[("maui.cfg", config)]);
    assert_eq!(cluster.ok("pbsnodes -l free | cut -d' ' -f1"), "g1\ng2\n");
    assert_eq!(cluster.ok("pbsnodes | grep -c -e 'np = 8$'"), "2\n");
    assert_eq!(cluster.ok("pbsnodes | grep -c 'loadave=0.00'"), "2\n");
    assert_eq!(cluster.run_job("-l nodes=1:ppn=8,mem=1tb", "echo $PBS_QUEUE"), "batch\n");
}

#[test]
fn a_sites_hosts_ports_paths_and_mode_give_way() {
    let config = "SERVERHOST head.invalid\nSERVERPORT 42559\nSERVERMODE TEST\nADMIN1 somebody\n\
                  RMCFG[base] TYPE=PBS\nLOGFILE /absent/maui.log\nNO_SUCH_THING 1";
    let qmgr = "create queue q queue_type = e, enabled = true, started = true\n\
                set server default_queue = q, acl_host_enable = true, acl_hosts = head.invalid\n\
                set server managers = somebody@head.invalid, scheduling = false";
    let nodes = "n1.invalid np=2 mom_service_port=25002 mom_manager_port=25003";
    let cluster = Sandbox::with_files(&[("maui.cfg", config), ("nodes", nodes), ("qmgr", qmgr)]);
    cluster.ok("qmgr -c 'set server scheduling = true'");
    assert_eq!(cluster.run_job("", "cat $PBS_NODEFILE"), "n1.invalid\n");
    assert_contains(&cluster.ok("cat $LANAI_HOME/sandbox.log"), &["maui.cfg:7", "NO_SUCH_THING"]);
}

#[test]
fn it_listens_on_loopback_only() {
    let cluster = Sandbox::start("", "n1\nn2");
    let open = cluster.ok("for pid in $(cat $LANAI_HOME/*.pid $LANAI_HOME/moms/*/mom.pid); do ls -l /proc/$pid/fd; done");
    let tables = cluster.run("cd /proc/net; cat tcp tcp6 udp udp6").stdout;
    let sockets = tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let own = sockets.filter(|fields| open.contains(&format!("socket:[{}]", fields[9])));
    let mut addresses: Vec<_> = own.map(|fields| fields[1].split(':').next().unwrap()).collect();
    addresses.dedup();
    assert_eq!(addresses, [format!("{:08X}", u32::from_ne_bytes([127, 0, 0, 1]))]);
}

#[test]
fn the_tour_shows_who_got_which_gpus_and_leaves_no_files() {
    let (_folder, shell) = beside(&[]);
    let tour = shell.with("SITE", GPU_CLUSTER).ok(r#"lanai sandbox "$SITE" -- "$SITE/tour""#);
    let got = tour.lines().filter_map(|line| line.split_once(" with CUDA_VISIBLE_DEVICES="));
    assert_eq!(got.map(|(_, devices)| devices).collect::<Vec<_>>(), ["0,1", "0", "1", "0,1"]);
    assert_contains(&tour, &["3 gpu", "3 Active Jobs", "1 Idle Job"]);
    assert_eq!(shell.ok("find . -mindepth 1"), "./tmp\n");
}

#[test]
#[ignore = "needs root"]
fn roots_sandbox_serves_every_user_wherever_the_binary_lies() {
    let session = r#"for user in daemon bin; do
            echo 'id -un; qstat $PBS_JOBID >&2' | setpriv --reuid=$user --regid=$user --clear-groups qsub -d . -o $user
            until [ -s $user ]; do sleep 0.02; done
        done >&2
        cat daemon bin; stat -c %U daemon bin; cat STDIN.e? | grep -c ' R batch'"#;
    for (mask, mode) in [("022", "755"), ("077", "700")] {
        let (_folder, shell) = beside(&SITE);
        shell
            .with("LANAI", LANAI)
            .ok(&format!("mkdir -m 700 private; install -m {mode} $LANAI private; chmod 777 ."));
        let line = format!(r#"umask {mask}; private/lanai sandbox site -- sh -ec "$SESSION""#);
        assert_eq!(shell.with("SESSION", session).ok(&line), "daemon\nbin\ndaemon\nbin\n2\n");
    }
}

#[test]
#[ignore = "needs root"]
fn a_users_sandbox_runs_only_that_users_jobs() {
    let (_folder, shell) = beside(&SITE);
    shell.with("LANAI", LANAI).ok("install -m 755 $LANAI .; chmod -R a+rwX .");
    let [owner, other] =
        ["daemon", "bin"].map(|user| shell.with_commands(&shell.folder).as_user(user));
    let mut command = owner.command("lanai");
    command.args([
        "sandbox",
        "site",
        "--home",
        "home",
        "--",
        "sh",
        "-c",
        "chmod 755 home; echo >up; exec cat",
    ]);
    let mut sandbox = command.stdin(Stdio::piped()).spawn().unwrap();
    shell.wait_for_line("up");
    let home = shell.folder.join("home");
    let [owner, other] =
        [owner, other].map(|it| it.with("LANAI_HOME", &home).with_commands(&home.join("bin")));
    assert_eq!(owner.run_job("", "id -un"), "daemon\n");
    other.qsub("", "true").refused(177, &["only a sandbox of root's"]);
    assert!(sandbox.wait().unwrap().success());
}

#[test]
fn a_sandbox_that_closes_starts_no_more_jobs() {
    let (_folder, shell) = beside(&SITE);
    let session = "for job in $(seq 12); do echo 'echo >up$PBS_JOBID; sleep 600' | qsub -d .; done
                   until [ $(ls | grep -c ^up) = 4 ]; do sleep 0.02; done";
    shell.with("LINE", session).ok(r#"lanai sandbox site --home kept -- sh -ec "$LINE""#);
    assert_eq!(shell.ok("cat kept/server_priv/accounting/* | grep -c ';S;'"), "4\n");
}

#[test]
#[ignore = "needs root"]
fn root_opens_only_the_folders_that_the_sandbox_makes() {
    let (_folder, shell) = beside(&SITE);
    let said = shell.run("mkdir -m 700 own own/bin; lanai sandbox site --home own -- true");
    assert_contains(&said.stderr, &["only root can submit", "chmod"]);
    shell.ok("umask 077; lanai sandbox site --home own/new/home -- true");
    let modes = shell.ok("stat -c %a own own/bin own/new own/new/home own/new/home/bin");
    assert_eq!(modes, "700\n700\n755\n755\n755\n");
}

#[test]
fn a_sandbox_leaves_a_home_alone_that_a_server_holds() {
    let folder = folder_with(&[("live/server.pid", "1\n")]);
    let held = std::fs::File::open(folder.path().join("live/server.pid")).unwrap();
    held.lock().unwrap();
    let shell = Shell::new(folder.path());
    shell.run("lanai sandbox --home live -- true").refused(1, &["another server"]);
    assert!(!shell.has("live/bin/qsub"));
}
