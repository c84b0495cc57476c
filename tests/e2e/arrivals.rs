//! A job on its way to a mom, with the test in the place of the server.

use crate::support::{AWAIT_GO, Sandbox, Wire, assert_contains, number, string};

const JOB: &str = "7.elsewhere";
const DONE: &str = "+2+2+0+0+1";
const UNKNOWN_JOB: &str = "15001";

/// A request about the job's run with this number.
fn request(kind: usize, run: u32, body: &str) -> String {
    format!("+2+2{}{}{body}+0", number(kind), string(&format!("PBS_Server/{run}.0")))
}

fn commit(run: u32) -> String {
    request(5, run, &string(JOB))
}

fn kill(cluster: &Sandbox, run: u32) -> String {
    Wire::mom(cluster, "n1").finish(request(18, run, &(string(JOB) + &string("SIGKILL"))))
}

fn chunk(run: u32, text: &str) -> String {
    request(3, run, &format!("+0+0{}{}{}", number(text.len()), string(JOB), string(text)))
}

/// Sends all but the Commit of a run that adds its number to the file `runs`.
fn arrive(cluster: &Sandbox, run: u32, then: &str) -> Wire {
    let (user, folder) = (cluster.ok("id -un"), cluster.folder.display());
    let attributes = [
        ("euser", user.trim()),
        ("exec_host", "n1/0"),
        ("Output_Path", "/dev/null"),
        ("Error_Path", "/dev/null"),
        ("Variable_List", &format!("PBS_O_INITDIR={folder}")),
    ]
    .map(|(name, value)| {
        format!("{}{}+0{}+0", number(name.len() + value.len() + 2), string(name), string(value))
    });
    let job = [string(JOB), string("n1"), number(attributes.len()), attributes.concat()].concat();
    let mut wire = Wire::mom(cluster, "n1");
    wire.expect(&request(1, run, &job), &format!("+2+2+0+0+2{}", string(JOB)));
    wire.expect(&chunk(run, &format!("#!/bin/sh\necho {run} >>runs; {then}\n")), DONE);
    wire
}

#[track_caller]
fn assert_only_the_next_runs(cluster: &Sandbox, next: Wire) {
    assert!(next.finish(commit(2)).starts_with("+2+2+0+0"));
    cluster.wait_for_line("runs");
    assert_eq!(cluster.read("runs"), "2\n");
}

#[test]
fn a_kill_that_overtakes_the_commit_keeps_the_job_from_starting() {
    let cluster = Sandbox::start("", "n1");
    let wire = arrive(&cluster, 1, "");
    assert_contains(&kill(&cluster, 1), &[UNKNOWN_JOB]);
    assert_contains(&wire.finish(commit(1)), &[UNKNOWN_JOB, "send it again"]);
    assert_only_the_next_runs(&cluster, arrive(&cluster, 2, ""));
}

#[test]
fn a_late_kill_spares_the_next_run_while_it_arrives_and_while_it_runs() {
    let cluster = Sandbox::start("", "n1");
    let wire = arrive(&cluster, 2, &format!("{AWAIT_GO}; echo >survived"));
    assert_contains(&kill(&cluster, 1), &[UNKNOWN_JOB]);
    assert_only_the_next_runs(&cluster, wire);
    assert_contains(&kill(&cluster, 1), &[UNKNOWN_JOB]);
    cluster.ok("touch go");
    cluster.wait_for_line("survived");
}

#[test]
fn a_script_that_arrives_in_part_never_runs() {
    let cluster = Sandbox::start("", "n1");
    let (wire, rest) = (arrive(&cluster, 1, ""), chunk(1, "echo the rest"));
    let from_another = |request: String| Wire::mom(&cluster, "n1").finish(request);
    assert_contains(&from_another(commit(1)), &[UNKNOWN_JOB]);
    assert_contains(&wire.finish(&rest[..rest.len() - 8]), &["15058"]);
    assert_contains(&from_another(rest), &[UNKNOWN_JOB]);
    assert_contains(&from_another(commit(1)), &[UNKNOWN_JOB]);
    assert_only_the_next_runs(&cluster, arrive(&cluster, 2, ""));
}
