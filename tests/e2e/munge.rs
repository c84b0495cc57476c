//! Commands that show who they are with MUNGE. Each host has a munged of the test's own.

use crate::support::{Lab, Shell, assert_contains, eventually, number, string, wait_until};

/// `login` is a submit host, `stranger` is in no list, and `rekeyed` has another key.
fn cluster() -> Lab {
    let lab = Lab::new(&["login", "stranger", "rekeyed"], "head np=1");
    lab.on("head").ok("umask 077; for it in key other; do head -c 64 /dev/urandom >../$it; done");
    for host in ["head", "login", "stranger", "rekeyed"] {
        let key = if host == "rekeyed" { "other" } else { "key" };
        let files = "--pid-file /tmp/munged.pid --seed-file /tmp/munged.seed";
        lab.start(host, &format!("munged -Ff -S $LANAI_MUNGE_SOCKET --key-file ../{key} {files}"));
        wait_until("munged answers; is it installed?", || {
            lab.on(host).run("munge -n -S $LANAI_MUNGE_SOCKET").code == 0
        });
    }
    lab.start_server();
    lab.on("head").ok("qmgr -c 'set server submit_hosts = \"login,rekeyed\"'");
    lab
}

fn ann(lab: &Lab, host: &str, server: &str) -> Shell {
    lab.on(host).with("PBS_DEFAULT", server).as_user("ann")
}

#[test]
#[ignore = "needs root and munge"]
fn commands_use_munge_where_no_trqauthd_runs() {
    let lab = cluster();
    for ann in [ann(&lab, "head", "localhost"), ann(&lab, "login", "head")] {
        let id = ann.submit("-h", "true");
        assert!(ann.job(&id)["Job_Owner"].as_str().unwrap().starts_with("ann@"));
        assert_contains(&ann.ok("showq"), &["ann", "Hold"]);
        ann.run("schedctl -s").refused(1, &["not authorized"]);
    }
    ann(&lab, "stranger", "head").run("showq").refused(1, &["not a known host"]);
    ann(&lab, "rekeyed", "head").run("showq").refused(1, &["Invalid credential"]);
}

/// The replies to a stock client's first request, with this credential, and to a qstat -B.
fn stock_client(shell: &Shell, user: &str, credential: &str) -> String {
    let header = |kind| format!("+2+2{}{}", number(kind), string(user));
    let requests = format!(
        "{}{}{}+0{}+0+0+0{}",
        header(61),
        number(40_000),
        string(credential),
        header(21),
        header(59)
    );
    // The test cannot choose a port through bash, so the host is left with only one.
    shell.ok("echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range");
    shell.ok("echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets");
    let talk = r#"bash -c 'exec 3<>/dev/tcp/head/15001; printf %s "$REQUESTS" >&3; cat <&3'"#;
    eventually(|| match shell.with("REQUESTS", &requests).run(talk) {
        said if said.code == 0 => Ok(said.stdout),
        said => Err(said.stderr),
    })
}

#[test]
#[ignore = "needs root and munge"]
fn a_stock_credential_counts_once_for_its_own_user_and_host() {
    let lab = cluster();
    let make =
        |host, how| ann(&lab, host, "head").ok(&format!("munge -S $LANAI_MUNGE_SOCKET {how}"));
    let (login, good) = (lab.on("login"), make("login", "-n"));
    assert_contains(&stock_client(&login, "ann", &good), &["server_state"]);
    for (user, credential, refusal) in [
        ("ann", good, "used before"),
        ("root", make("login", "-n"), "is ann's"),
        ("ann", make("stranger", "-n"), "was made at 192.0.2.3"),
        ("ann", make("login", "-s other"), "another connection"),
        ("ann", "MUNGE:nonsense:".into(), "unmunge failed"),
    ] {
        let replies = stock_client(&login, user, &credential);
        assert_contains(&replies, &[refusal, "nobody has vouched"]);
    }
}
