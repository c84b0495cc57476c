//! `qsub -I`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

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

#[test]
fn the_jobs_terminal_follows_the_window() {
    let cluster = cluster();
    let wait = r#"until [ "$(stty size)" = "40 120" ]; do sleep 0.02; done"#;
    let mut terminal = Terminal::run(&cluster, &format!("qsub -I -x 'stty size; {wait}'"));
    terminal.shows("31 99");
    terminal.resize(40, 120);
    assert_eq!(terminal.end(), 0);
}

#[test]
fn the_filter_sees_the_resources_of_an_interactive_job_and_may_add_to_them() {
    let cluster = cluster();
    cluster.install("filter", "tee seen | grep -q gpus && echo '#PBS -N with-gpu'; true");
    cluster.ok("echo SUBMITFILTER $LANAI_HOME/mom_priv/filter >$LANAI_HOME/torque.cfg");
    assert_contains(
        &cluster.ok("qsub -I -l nodes=1:gpus=1 -x printenv PBS_JOBNAME"),
        &["with-gpu\r\n"],
    );
    assert_eq!(cluster.read("seen"), "#PBS -l nodes=1:gpus=1\n\n");
    assert_contains(&cluster.ok("qsub -I -x printenv PBS_JOBNAME"), &["printenv\r\n"]);
}

#[test]
fn a_connection_to_the_jobs_display_reaches_the_users() {
    let cluster = cluster();
    cluster.run("qsub -I -X -x true").refused(2, &["DISPLAY not set"]);
    let list = "[ $1 != list ] || exec echo $2 MIT-MAGIC-COOKIE-1 c0ffee";
    cluster.install("xauth", &format!("{list}; {{ cat; echo $PATH; }} >$0.added"));
    cluster.configure("n1", &format!("$xauthpath {}/mom_priv/xauth", cluster.home.display()));
    let display = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = format!("127.0.0.1:{}.1", display.local_addr().unwrap().port() - 6000);
    let server = thread::spawn(move || {
        let (line, _) = display.accept().unwrap();
        let request = BufReader::new(&line).lines().next().unwrap().unwrap();
        writeln!(&line, "{}", request.to_uppercase()).unwrap();
    });
    let client = r#"n=${DISPLAY#*:}; exec 3<>/dev/tcp/127.0.0.1/$((6000 + ${n%.1})); echo hello >&3; cat <&3"#;
    let user = cluster
        .with("DISPLAY", name)
        .with("CLIENT", client)
        .with_commands(&cluster.home.join("mom_priv"));
    assert_contains(
        &user.ok(r#"qsub -I -X -V -l nodes=n1 -S /bin/bash -x "$CLIENT""#),
        &["HELLO\r\n"],
    );
    let added = cluster.ok("cat $LANAI_HOME/mom_priv/xauth.added");
    assert_contains(&added, &["add unix:", ".1 MIT-MAGIC-COOKIE-1 c0ffee\n"]);
    assert!(!added.contains("mom_priv"), "the job's PATH has reached xauth: {added}");
    server.join().unwrap();
}

#[test]
fn a_caller_that_knows_only_the_jobs_id_gets_nothing() {
    let cluster = cluster();
    let mut terminal = Terminal::run(&cluster, "qsub -I -h -l nodes=n1 -x echo genuine");
    terminal.shows("waiting for job 0.");
    let port = terminal.port();
    let call = |words: &str| {
        let mut line = TcpStream::connect(("127.0.0.1", port)).unwrap();
        line.write_all(format!("{words:\0<1047}").as_bytes()).unwrap();
        assert_eq!(line.read(&mut [0]).unwrap(), 0, "{words}");
    };
    call("0.localhost");
    cluster.ok("kill -STOP $(cat $LANAI_HOME/moms/n1/mom.pid); qrls 0");
    cluster.wait_for("0", "R");
    let calls = std::panic::catch_unwind(|| ["0.localhost", "PBS: it has failed"].map(call));
    cluster.ok("kill -CONT $(cat $LANAI_HOME/moms/n1/mom.pid)");
    calls.unwrap();
    terminal.shows("genuine");
    assert_eq!(terminal.end(), 0);
}
