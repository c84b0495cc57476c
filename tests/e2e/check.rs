//! `lanai check` on site folders, through the real binary.

use std::process::Command;

use tempfile::TempDir;

use crate::support::{LANAI, folder_with as site};

/// The exit code and all output of `lanai check`, run in `site` with only these variables.
fn check_with(site: &TempDir, args: &[&str], variables: &[(&str, &str)]) -> (i32, String) {
    let mut command = Command::new(LANAI);
    command.arg("check").args(args).current_dir(site).env_clear().envs(variables.iter().copied());
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[track_caller]
fn says((code, text): (i32, String), right_code: i32, parts: &[&str]) {
    assert_eq!(code, right_code, "{text}");
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

fn check(files: &[(&str, &str)]) -> (i32, String) {
    check_with(&site(files), &["."], &[])
}

#[test]
fn a_sound_site_is_summed_up() {
    let config = "ADMIN1 root\nNODECFG[g[1-2]] GRES=gpu:2\nNODECFG[GLOBAL] GRES=abaqus:10\n\
                  SRCFG[keep] HOSTLIST=^g TASKCOUNT=2 RESOURCES=PROCS:1,GRES=gpu:1 DAYS=MON,TUE\n\
                  SRCFG[keep] STARTTIME=22:00:00 ENDTIME=6:00:00 CLASSLIST=gpu MAXTIME=0:30:00\n";
    let nodes = "c1 np=16\ng[1-2] np=8\ng3 np=8 gpus=2\n";
    let expected = "\
Files
  ./maui.cfg
  ./nodes

Settings
  ADMIN1 root

Nodes
  1 node with 16 cores: c1
  3 nodes with 8 cores, gpu:2: g1 g2 g3

Generic resources
  gpu: 6 on 3 nodes; a request counts per task where that can fit, else per node
  abaqus: 10 floating; a request counts per job

Standing reservations
  keep (maui.cfg:4): Mon Tue, from 22:00:00 to 06:00:00 on the next day
    holds up to 2 tasks of 1 core and gpu:1, on each of its nodes
    nodes: g1 g2 g3
    admits queue gpu, jobs that overlap it at most 00:30:00

Changed from Maui
  maui.cfg:2: jobs get a node's GRES; Maui never handed them out
  maui.cfg:5: the reservation ends in the next day or week; Maui never made it

Under attach
  The server knows no GPUs on g1 and 1 more. Lanai numbers them and sets CUDA_VISIBLE_DEVICES; jobs get no exec_gpus or $PBS_GPUFILE, and one on several nodes waits for the same numbers on all. Better, in the nodes file: g1 np=8 gpus=2
  The server assigns the GPUs of g3, lowest numbers first, whatever their links and near cores.
  A 2.5 mom never sets CUDA_VISIBLE_DEVICES, so a job on several nodes waits for the same numbers on all. Only a newer Torque lifts that.
  A job on several nodes sees only the GPU numbers that it has on all of them, unless each mom sets its own. With 4.2 and later, in mom_priv/config: $cuda_visible_devices true
  Only a mom that was built with cgroups keeps a job from other GPUs than its own.

Advice
  Set GRESCFG[gpu] SCOPE=TASK, NODE or JOB in maui.cfg. With AUTO, what a job's gpu@N means depends on the hardware.

0 errors, 0 warnings
";
    assert_eq!(check(&[("maui.cfg", config), ("nodes", nodes)]), (0, expected.into()));
}

#[test]
fn only_an_error_fails() {
    let warned = check(&[("maui.cfg", "\nADMN1 root"), ("gres.conf", "Name=mps")]);
    says(warned, 0, &["maui.cfg:2: warning", "2 │ ADMN1 root", "ADMIN1?", "gres.conf:1: warning"]);
    let failed = check(&[("maui.cfg", ""), ("nodes", "n1 np=x"), ("qmgr", "\nfrob queue a")]);
    says(failed, 1, &["nodes:1: error", "qmgr:2: error", "2 errors, 0 warnings"]);
    says(check(&[]), 1, &["cannot read ./maui.cfg"]);
}

#[test]
fn the_qmgr_file_is_tried_on_a_new_server() {
    let qmgr = "create queue a\nset queue b enabled = true\ncreate node g1 np=4,gpus=2";
    let output = check(&[("maui.cfg", "NODECFG[g1] GRES=gpu:1"), ("qmgr", qmgr)]);
    says(output, 1, &["qmgr:2: error: Unknown queue", "4 cores, gpu:1: g1", "Queues\n  a\n"]);
}

#[test]
fn included_files_come_last_and_are_found_beside_their_includer() {
    let output = check(&[
        ("maui.cfg", "#INCLUDE d/a.cfg\n#INCLUDE b.cfg\nADMIN1 main\nADMIN2 main\n#INCLUDE gone"),
        ("d/a.cfg", "#INCLUDE b.cfg\nADMIN1 a\nADMIN2 a"),
        ("b.cfg", "ADMIN2 b\nADMIN3 b"),
        ("d/b.cfg", "ADMIN3 nested\nNO_SUCH_THING 1"),
    ]);
    let admins = "ADMIN1 a\n  ADMIN2 b\n  ADMIN3 nested\n";
    says(
        output,
        0,
        &[admins, "maui.cfg:5: warning: ./gone does not exist", "./d/b.cfg:2: warning"],
    );
}

#[test]
fn includes_cannot_go_on_for_ever() {
    let files = [("maui.cfg", "#INCLUDE a\n#INCLUDE a"), ("a", "#INCLUDE ./maui.cfg")];
    says(check(&files), 1, &["a:1: error: ./maui.cfg includes itself", "a is already included"]);
    let link = |n: u32| (n.to_string(), format!("#INCLUDE {}", n + 1));
    let chain: Vec<_> = (1..20).map(link).collect();
    let mut files: Vec<_> = chain.iter().map(|(name, text)| (&**name, &**text)).collect();
    files.push(("maui.cfg", "#INCLUDE 1"));
    says(check(&files), 1, &["16:1: error: includes nest more than 16 deep"]);
}

#[test]
fn a_file_may_be_checked_alone() {
    let site = site(&[("hosts.txt", "n1 np=4"), ("bare", "n2"), ("old.cfg", "ADMIN1 ann")]);
    says(check_with(&site, &["hosts.txt"], &[]), 0, &["4 cores: n1"]);
    says(check_with(&site, &["--as", "nodes", "bare"], &[]), 0, &["1 core: n2"]);
    says(check_with(&site, &["old.cfg"], &[]), 0, &["ADMIN1 ann"]);
}

#[test]
fn a_file_in_utf_16_is_refused_as_such() {
    let site = site(&[("maui.cfg", "")]);
    std::fs::write(site.path().join("nodes"), b"\xff\xfen\x001\x00").unwrap();
    says(check_with(&site, &["."], &[]), 1, &["nodes: it is in UTF-16; save it as UTF-8"]);
}

#[test]
fn without_an_argument_the_files_are_found_as_the_server_finds_them() {
    let site = site(&[
        ("home/maui.cfg", "ADMIN1 ann"),
        ("maui/maui.cfg", "ADMIN1 bob"),
        ("maui/nodes", "beside"),
        ("torque/server_priv/nodes", "torques"),
    ]);
    let found = |home, torque| {
        check_with(
            &site,
            &[],
            &[("LANAI_HOME", home), ("MAUIHOMEDIR", "maui"), ("PBS_HOME", torque)],
        )
    };
    says(found("home", "torque"), 0, &["ADMIN1 ann\n\n0 errors"]);
    says(found("state", "torque"), 0, &["ADMIN1 bob", "1 core: torques"]);
    let nowhere = check_with(&site, &[], &[("LANAI_HOME", "state"), ("MAUIHOMEDIR", "absent")]);
    says(nowhere, 1, &["state/maui.cfg"]);
    says(found("", "absent"), 0, &["ADMIN1 bob", "1 core: beside"]);
}
