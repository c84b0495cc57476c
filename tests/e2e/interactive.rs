//! `qsub -I`.

use crate::support::{Sandbox, Shell, Terminal, assert_contains};

fn cluster() -> Sandbox {
    Sandbox::start("", "n1 np=1 gpus=1\nn2 np=1 gpus=1")
}

/// Uses job 0 as a user would, whoever's qsub and mom run it.
pub fn use_a_shell(user: &Shell) {
    let mut terminal = Terminal::run(user, "qsub -I -S /bin/sh");
    terminal.shows("qsub: waiting for job 0.");
    terminal.shows(" ready");
    terminal.press("echo \"<$PBS_ENVIRONMENT $TERM $(stty size) $(stat -Lc %U /dev/fd/0)>\"\r");
    terminal.shows(&format!("<PBS_INTERACTIVE vt100 31 99 {}>", user.ok("id -un").trim()));
    let job = user.job("0");
    assert_eq!([&job["interactive"], &job["Rerunable"]], ["True", "False"]);
    terminal.press("sh -c 'echo slee\"\"ping; exec sleep 600'\r");
    terminal.shows("sleeping");
    terminal.press("\x03");
    terminal.shows("^C");
    terminal.press("echo \"<$?>\"; exit 3\r");
    terminal.shows("<130>");
    terminal.shows(" completed");
    assert_eq!(terminal.end(), 0);
    user.wait_for("0", "C");
}

#[test]
fn a_shell_has_the_users_terminal() {
    let cluster = cluster();
    use_a_shell(&cluster);
    assert_eq!(cluster.job("0")["exit_status"], "3");
    assert!(!cluster.has("STDIN.o0"));
}

#[test]
fn a_command_needs_no_terminal() {
    let cluster = cluster();
    cluster.run("qsub -I").refused(1, &["must be a terminal"]);
    let line = "echo typed | qsub -I -l nodes=2:gpus=1 -x 'tr a-z A-Z; pbsdsh printenv HOSTNAME'";
    assert_contains(
        &cluster.ok(line),
        &["ready\n", "TYPED\r\n", "n1\r\n", "n2\r\n", "completed\n"],
    );
    assert_contains(&cluster.ok("qsub -I -x seq 50000"), &["\n49999\r\n50000\r\n\nqsub: job 1."]);
    assert_eq!(cluster.job("1")["Job_Name"], "seq");
}

#[test]
fn a_job_ends_with_its_qsub_and_a_qsub_with_its_job() {
    let cluster = cluster();
    let mut left = Terminal::run(&cluster, "qsub -I -l nodes=2");
    left.shows(" ready");

    let mut impatient = Terminal::run(&cluster, "qsub -I");
    impatient.shows("waiting for job 1.");
    impatient.press("\x03");
    impatient.shows("terminate the job and exit (y|[n])? ");
    impatient.press("y\r");
    assert_eq!((impatient.end(), &cluster.job("1")["job_state"]), (0, &"C".into()));

    let mut deleted = Terminal::run(&cluster, "qsub -I");
    deleted.shows("waiting for job 2.");
    cluster.ok("qdel 2");
    deleted.shows("was canceled while waiting to start");
    assert_eq!(deleted.end(), 1);

    left.press("echo al''ive\r");
    left.shows("alive");
    left.press("~.");
    assert_eq!(left.end(), 0);
    cluster.wait_for("0", "C");
}

#[test]
fn a_job_whose_qsub_has_gone_ends_with_the_reason() {
    let cluster = cluster();
    let terminal = Terminal::run(&cluster, "qsub -I -h");
    terminal.shows("waiting for job 0.");
    drop(terminal);
    cluster.ok("qrls 0");
    assert_contains(cluster.wait_for("0", "C")["comment"].as_str().unwrap(), &["qsub -I"]);
}
