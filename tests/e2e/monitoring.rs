//! Metrics and JSON logs.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{LANAI, QMGR, Sandbox, Shell, assert_contains, eventually, folder_with};

fn figures(shell: &Shell) -> Value {
    serde_json::from_str::<Value>(&shell.ok("diagnose -S --json")).unwrap()["figures"].take()
}

fn scrape(shell: &Shell) -> String {
    let mut endpoint = TcpStream::connect(figures(shell)["endpoint"].as_str().unwrap()).unwrap();
    endpoint.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut answer = String::new();
    endpoint.read_to_string(&mut answer).unwrap();
    answer.split_once("\r\n\r\n").unwrap().1.into()
}

fn site(maui_cfg: &str) -> tempfile::TempDir {
    folder_with(&[("maui.cfg", maui_cfg), ("nodes", "g1 np=2 gpus=3"), ("qmgr", QMGR)])
}

/// One job takes all cores and one GPU, one waits for a GPU, and one is held. Gives the page.
fn strand_two_gpus(cluster: &Shell) -> String {
    cluster.wait_for(&cluster.submit("-l nodes=1:ppn=2:gpus=1", "sleep 600"), "R");
    cluster.submit("-l nodes=1:gpus=2", "true");
    cluster.submit("-h", "true");
    let page = eventually(|| match scrape(cluster) {
        page if page.contains("lanai_blocked_jobs{reason=\"held\"} 1\n") => Ok(page),
        page => Err(page),
    });
    let lines = [
        "lanai_jobs{queue=\"batch\",state=\"running\"} 1\n",
        "lanai_jobs{queue=\"batch\",state=\"eligible\"} 1\n",
        "lanai_wanted_gpus{queue=\"batch\"} 2\n",
        "lanai_cores{state=\"used\"} 2\n",
        "lanai_gpus{state=\"used\"} 1\n",
        "lanai_gpus{state=\"stranded\"} 2\n",
        "lanai_missed_gpus 2\n",
        "lanai_wait_seconds_count 1\n",
    ];
    assert_contains(&page, &lines);
    assert!(!page.contains("_seconds_count 0\n"), "{page}");
    page
}

#[test]
fn the_endpoint_and_diagnose_show_the_same_figures() {
    let site = site("");
    let cluster = Sandbox::with_options(&site, &["--metrics", "0"]);
    strand_two_gpus(&cluster);
    let lines = [
        "  Queue[batch]  1 running, 0 suspended, 1 eligible, 1 blocked, 0 dormant\n",
        "    Wanted cores: 1  Wanted GPUs: 2  Longest wait: 00:0",
        "  Blocked by:   1 held\n",
        "  Cores:        0 free, 2 used, 0 down\n",
        "  GPUs:         0 free, 1 used, 0 reserved, 2 stranded\n",
        "  Commit time:  last ",
        "  Metrics:      http://127.0.0.1:",
    ];
    assert_contains(&cluster.ok("diagnose -S"), &lines);
    let figures = figures(&cluster);
    assert_eq!([&figures["gpus"]["stranded"], &figures["missed_gpus"]], [&json!(2); 2]);
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_finds_no_fault_with_the_page() {
    let site = site("");
    let cluster = Sandbox::with_options(&site, &["--metrics", "0"]);
    let promtool = std::env::var("PROMTOOL").unwrap_or("promtool".into());
    let check = |page| {
        cluster.with("PAGE", page).run(&format!("printf %s \"$PAGE\" | {promtool} check metrics"))
    };
    let page = strand_two_gpus(&cluster);
    assert_ne!(check(page.replace("} 1\n", "} one\n")).code, 0);
    check(page).ok();
}

#[test]
fn an_attached_scheduler_has_an_endpoint_too() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let site = site(&format!("SERVERPORT 0\nRMEPORT {port}"));
    let server = Sandbox::with_options(&site, &["--no-scheduler"]);
    let mut attach = server.command("setpriv");
    attach.args(["--pdeathsig=KILL", LANAI, "attach", "--listen=127.0.0.1", "--metrics=0"]);
    let mut scheduler = attach.arg(site.path()).stderr(Stdio::null()).spawn().unwrap();
    crate::support::wait_until("the scheduler answers", || server.run("showq").code == 0);
    strand_two_gpus(&server);
    scheduler.kill().unwrap();
    scheduler.wait().unwrap();
}

#[test]
fn the_endpoint_is_off_unless_asked_for_and_a_sandbox_keeps_it_on_loopback() {
    let (folder, taken) = (folder_with(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let (shell, taken) = (Shell::new(folder.path()), taken.local_addr().unwrap());
    assert_contains(&shell.ok("lanai sandbox -- diagnose -S"), &["  Metrics:      off\n"]);
    shell.run("lanai sandbox --metrics 0.0.0.0:0 -- true").refused(2, &["only on loopback"]);
    let clash = shell.run(&format!("lanai sandbox --metrics {taken} -- true"));
    clash.refused(1, &[&format!("cannot listen on {taken}; give --metrics another")]);
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let folder = folder_with(&[("site/maui.cfg", "LOGLEVEL 3\nBOGUS \"x"), ("site/qmgr", QMGR)]);
    let shell =
        Shell::new(folder.path()).with("LANAI_LOG_FORMAT", "json").with("LANAI_LOG", "info");
    let until_logged = "until grep -q ended home/server.log; do sleep 0.02; done";
    shell
        .ok(&format!("lanai sandbox site --home home -- sh -c 'echo true | qsub; {until_logged}'"));
    let read = |text: &str| -> Vec<Value> {
        let lines: Vec<Value> =
            text.lines().map(|it| serde_json::from_str(it).expect(it)).collect();
        let is_whole =
            |it: &Value| ["timestamp", "level", "message"].iter().all(|key| it[key].is_string());
        assert!(!lines.is_empty() && lines.iter().all(is_whole), "{text}");
        lines
    };
    read(&shell.read("home/moms.log"));
    let server = read(&shell.read("home/server.log"));
    let of_job = server.iter().filter(|line| line["job"] == "0" && line["queue"] == "batch");
    assert!(of_job.map(|line| &line["event"]).eq(["submitted", "started", "ended"].iter()));

    for daemon in ["serve", "attach"] {
        let said = Shell::new(folder.path()).run(&format!("lanai {daemon} --log-format json none"));
        assert_eq!((said.code, &read(&said.stderr)[0]["level"]), (1, &json!("ERROR")));
    }
}
