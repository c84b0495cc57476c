//! `lanai import`, on files like those that Torque 6.1 saves.

use std::fs::File;

use nix::fcntl::{FcntlArg, fcntl};
use tempfile::TempDir;

use crate::support::{Shell, assert_contains, folder_with};

const SERVERDB: &str = "<server_db>\n<nextjobid>23</nextjobid>\n<attributes>
<scheduling>true</scheduling>\n<default_queue>old</default_queue>\n<node_pack>false</node_pack>
<keep_completed>300</keep_completed>\n</attributes>\n</server_db>";

const QUEUE: &str = "<queue>\n<name>old</name>\n<attributes>\n<queue_type>Execution</queue_type>
<enabled>1</enabled>\n<started>1</started>\n</attributes>\n</queue>";

const JOB: &str = r#"<?xml version="1.0"?>
<job>
  <state>1</state>
  <jobid>7.head</jobid>
  <queue>old</queue>
  <attributes>
    <Job_Owner flags="1">USER@head</Job_Owner>
    <server flags="1">head</server>
    <Output_Path flags="1">head:FOLDER/out</Output_Path>
    <Join_Path flags="1">oe</Join_Path>
    <Variable_List flags="1">A=1,2 &amp; 3,PBS_O_HOST=head</Variable_List>
    <egroup flags="5">GROUP</egroup>
  </attributes>
</job>"#;

fn site() -> (TempDir, Shell) {
    let folder = folder_with(&[
        ("site/maui.cfg", ""),
        ("site/nodes", "n1 np=2\n"),
        ("torque/server_priv/serverdb", SERVERDB),
        ("torque/server_priv/server.lock", ""),
        ("torque/server_priv/queues/old", QUEUE),
        ("torque/server_priv/nodes", "n1 np=2\n"),
        ("torque/server_priv/jobs/7/7.head.JB", JOB),
        ("torque/server_priv/jobs/7/7.head.SC", "echo \"$PBS_JOBID $A\"\n"),
    ]);
    let shell = Shell::new(folder.path()).with("LANAI_HOME", folder.path().join("home"));
    shell.ok(
        r#"sed -i "s|USER|$(id -un)|; s|GROUP|$(id -gn)|; s|FOLDER|$PWD|" torque/*/jobs/7/*.JB"#,
    );
    (folder, shell)
}

#[test]
fn an_imported_job_runs_and_torques_files_stay_as_they_are() {
    let (_folder, shell) = site();
    let listing = "find torque -printf '%p %s %T@\\n'";
    let before = shell.ok(listing);
    let trial = shell.ok("lanai import --dry-run --site site torque");
    let said =
        ["head, whose next job is 23", "Queued jobs   1", "server: node_pack is stored, but"];
    assert_contains(&trial, &said);
    assert!(!shell.has("home"));

    assert_contains(&shell.ok("lanai import --site site torque/server_priv"), &said);
    shell.run("lanai import --site site torque").refused(1, &["lanai.db has jobs"]);
    assert_eq!(shell.ok(listing), before);
    let wait = "until [ -s out ]; do sleep 0.02; done; cat out; echo true | qsub -h";
    let served = shell.ok(&format!("lanai sandbox site --home home -- sh -c '{wait}'"));
    assert_eq!(served, "7.localhost 1,2 & 3\n23.localhost\n");
}

#[test]
fn one_damaged_job_stops_the_whole_import_unless_it_may_be_left_behind() {
    let (_folder, shell) = site();
    shell.ok("cd torque/server_priv/jobs; head -c 100 7/7.head.JB >8.head.JB");
    let refused = shell.run("lanai import --site site torque");
    assert_contains(&refused.stdout, &["Cannot be carried over", "8.head.JB"]);
    assert_contains(&refused.stderr, &["nothing is imported", "--leave-behind"]);
    assert!(refused.code == 1 && !shell.has("home/lanai.db"));
    assert_contains(&shell.ok("lanai import --leave-behind --site site torque"), &["Imported"]);
}

#[test]
fn a_running_pbs_server_and_a_folder_that_is_not_torques_are_refused() {
    let (folder, shell) = site();
    shell
        .run("lanai import --site site site")
        .refused(1, &["serverdb", "name Torque's server_priv"]);
    let lock = File::create(folder.path().join("torque/server_priv/server.lock")).unwrap();
    let whole =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&lock, FcntlArg::F_SETLK(&whole)).unwrap();
    shell.run("lanai import --site site torque").refused(1, &["pbs_server is running", "qterm"]);
    assert_contains(&shell.ok("lanai import -n --site site torque"), &["pbs_server is running"]);
}
