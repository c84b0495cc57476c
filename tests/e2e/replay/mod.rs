//! Traffic that was recorded between Torque's own programs, replayed against `lanai serve`.
//!
//! `LANAI_RECORDINGS` names the folder of `6.1/` and `2.5/`. The recordings are scenes from one
//! session with each release, so they are played in their order, with the steps that lay between.

mod compare;
mod dis;
mod moms;
mod player;

use std::path::{Path, PathBuf};
use std::{env, fs};

use player::Player;

use crate::support::{Lab, Shell};

/// The differences that are known, with the reason after `#`.
const MEANT: &str = include_str!("meant.txt");

const MAKE_SITE: &str = r#"set -e
printf '127.0.0.1 localhost head\n127.0.0.2 node1\n127.0.0.3 node2\n127.0.0.4 node10\n' >/etc/hosts
for user in bob:x:2003 carol:x:2004; do
    echo "$user:${user##*:}::$PWD:/bin/sh" >>/etc/passwd; echo "$user:" >>/etc/group
done
cd ../site
printf 'ADMIN1 root\nSERVERMODE TEST\n' >maui.cfg
printf 'node1 np=8 gpus=2 enc1\nnode2 np=8 gpus=2 enc1\nnode10 np=8 gpus=2 enc2\n' >nodes
cat >qmgr <<END
create queue gpu queue_type=Execution, enabled=True, started=True
set queue gpu resources_default.walltime=01:00:00
create queue batch queue_type=Execution, enabled=True, started=True
set queue batch resources_default.walltime=01:00:00, resources_default.nodes=1
set server acl_hosts=head, managers=root@head, operators=root@head, default_queue=batch
set server query_other_jobs=True, mail_from=adm, node_check_rate=150, moab_array_compatible=True
set server down_on_error=True, job_stat_rate=300, log_events=2047, mom_job_sync=True, nppcu=1
set server note_append_on_error=True, poll_jobs=True, scheduler_iteration=600, tcp_timeout=300
set server timeout_for_job_delete=120, timeout_for_job_requeue=120
END"#;

fn session_of_6_1(player: &mut Player) {
    let status = ["version=6.1.3"];
    let (root, carol) = (player.root.clone(), player.root.as_user("carol"));
    player.differences.improvised = &["16.head", "17.head"];
    player.begin_anew(0, &status);
    player.play("auth qsub-gres qsub-multichunk qsub-array qsub-depend");
    root.ok("qmgr -c 'set server next_job_number = 9'");
    player.play("qsub-rejected");
    root.ok("qmgr -c 'set server next_job_number = 10'");
    player.run("0.head", "node1:ppn=2:gpus=2");
    player.play(
        "qstat-plain qstat-a qstat-n-1 qstat-f qstat-x qstat-t qstat-u qstat-q qstat-Q qstat-B
         qstat-unknown qselect pbsnodes-list qmgr-set pbsnodes-offline qhold-qrls qalter
         qmove",
    );
    player.rerun("0.head");
    player.run("0.head", "node2");
    root.ok("qdel 4");
    player.play("qdel-queued qdel-running qmgr-print");

    player.begin_anew(10, &status);
    player.play(
        "job-one-node-gpu job-two-node-gpu qsub-interactive job-prologue-refused job-walltime",
    );
    for _ in 16..=17 {
        carol.submit("-N long.sh", "sleep 600");
    }
    player.run("16.head", "node1");
    player.play("qsig qrerun");

    player.begin_anew(18, &status);
    player.play("job-staging mom-startup");
    player.begin_anew(20, &status);
    player.play("server-restart");
    player.begin_anew(22, &status);
    player.play("maui-poll maui-run maui-suspend maui-requeue maui-cancel qmgr-create-delete");
}

fn session_of_2_5(player: &mut Player) {
    let (root, carol) = (player.root.clone(), player.root.as_user("carol"));
    player.differences.improvised = &["0.head", "2.head", "5.head"];
    player.begin_anew(0, &[]);
    root.ok("qmgr -c 'set server log_events = 511, tcp_timeout = 6'");
    for job in ["0", "2"] {
        root.ok(&format!("qmgr -c 'set server next_job_number = {job}'"));
        carol.ok(&format!("echo true | qsub && qdel {job}"));
    }
    player.play("auth auth-unix qsub qstat-f pbsnodes-a qdel");
    root.ok("qmgr -c 'set server next_job_number = 5'");
    carol.submit("-l nodes=2:ppn=2", "true");
    player.play("maui-poll-run");
}

/// The part of the test that runs on the lab's head.
fn replay(recordings: &Path) {
    let work = env::current_dir().unwrap();
    let root = Shell::new(&work).with_commands(&work.join("../bin"));
    root.ok(MAKE_SITE);
    let mut player = Player::new(root, PathBuf::new());
    for (release, session) in [("6.1", session_of_6_1 as fn(&mut Player)), ("2.5", session_of_2_5)]
    {
        player.folder = recordings.join(release);
        session(&mut player);
        for path in fs::read_dir(&player.folder).unwrap().map(|entry| entry.unwrap().path()) {
            let is_recording = path.extension().is_some_and(|it| it == "jsonl");
            assert!(!is_recording || player.played.contains(&path), "{path:?} is in no session");
        }
    }
    let mut found = player.differences.found;
    let meant = MEANT.lines().filter_map(|line| line.split('#').next()).map(str::trim);
    let mut explains_nothing = |entry: &&str| {
        let (count, anywhere) = (found.len(), format!(": {entry}"));
        found.retain(|kind, _| kind != entry && !kind.ends_with(&anywhere));
        found.len() == count
    };
    let gone: Vec<_> = meant.filter(|it| !it.is_empty() && explains_nothing(it)).collect();
    assert!(found.is_empty() && gone.is_empty(), "new: {found:#?}\nno longer so: {gone:#?}");
}

#[test]
#[ignore = "needs root and the recordings that LANAI_RECORDINGS names"]
fn the_server_answers_every_recording_as_torque_did() {
    let folder = env::var_os("LANAI_RECORDINGS").expect("set LANAI_RECORDINGS");
    let recordings = fs::canonicalize(folder).unwrap();
    if env::var_os("ON_THE_HEAD").is_some() {
        return replay(&recordings);
    }
    let lab = Lab::new(&[], "");
    let head = lab.on("head").with("ON_THE_HEAD", "yes").with("LANAI_RECORDINGS", recordings);
    let mut again = head.command(env::current_exe().unwrap().to_str().unwrap());
    let said = again.args(["--ignored", "replay::"]).output().unwrap();
    assert!(said.status.success(), "{}", String::from_utf8_lossy(&said.stdout));
}
