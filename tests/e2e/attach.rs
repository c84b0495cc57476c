//! `lanai attach` as the scheduler of `lanai serve --no-scheduler`, with real jobs.

use std::net::TcpListener;
use std::process::{Child, Stdio};

use tempfile::TempDir;

use crate::support::{
    AWAIT_GO, LANAI, QMGR, Sandbox, assert_contains, eventually, folder_with, wait_until,
};

const SHOW_GPUS: &str = "cd $PBS_O_WORKDIR; echo \"$CUDA_VISIBLE_DEVICES\" >>gpus.$PBS_JOBNAME";

struct Site {
    server: Sandbox,
    folder: TempDir,
}

struct Scheduler(Child);

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Site {
    /// The poll interval is so long that only wake-up calls and commands make the scheduler look.
    fn new(maui_cfg: &str, nodes: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let maui_cfg = format!("SERVERPORT 0\nRMEPORT {port}\nRMPOLLINTERVAL 1:00:00\n{maui_cfg}");
        let folder = folder_with(&[("maui.cfg", &maui_cfg), ("nodes", nodes), ("qmgr", QMGR)]);
        Self { server: Sandbox::with_options(folder.path(), &["--no-scheduler"]), folder }
    }

    fn attach(&self, options: &[&str]) -> Scheduler {
        let mut command = self.server.command(LANAI);
        command.args(["attach", "--listen=127.0.0.1"]).args(options).arg(self.folder.path());
        let scheduler = Scheduler(command.stderr(Stdio::null()).spawn().unwrap());
        wait_until("the scheduler answers", || self.server.run("showq").code == 0);
        scheduler
    }

    fn gpu_job(&self, name: &str) -> String {
        let script = format!("{SHOW_GPUS}; {AWAIT_GO}");
        self.server.submit(&format!("-N {name} -W x=GRES:gpu@1 -v 'B=two words'"), &script)
    }
}

#[test]
fn gpus_are_shared_out_through_crashes_of_either_daemon() {
    for (maui_cfg, nodes) in [("NODECFG[n1] GRES=gpu:2", "n1 np=4"), ("", "n1 np=4 gpus=2")] {
        let site = Site::new(maui_cfg, nodes);
        let shell = &site.server;
        shell.run("showq").refused(1, &["start `lanai attach`"]);
        let scheduler = site.attach(&[]);
        let first = site.gpu_job("a");
        assert_eq!(shell.wait_for_line("gpus.a"), "0");
        drop(scheduler);

        let (second, third) = (site.gpu_job("b"), site.gpu_job("c"));
        let _scheduler = site.attach(&[]);
        assert_eq!(shell.wait_for_line("gpus.b"), "1");
        assert_eq!(shell.job(&second)["exec_gpus"].is_null(), !nodes.contains("gpus"));
        assert_contains(&shell.ok(&format!("qstat -f -1 {second}")), &["B=two words"]);
        eventually(|| match shell.job(&third)["comment"].as_str() {
            Some(comment) if comment.contains("needs 1 gpu") => Ok(()),
            other => Err(format!("for the reason, not {other:?}")),
        });

        shell.crash("server.pid");
        shell.ok(&format!("canceljob {first}"));
        assert_eq!(shell.wait_for_line("gpus.c"), "0");
        shell.ok("touch go");
        shell.wait_for(&third, "C");
        assert_eq!(shell.ok("cat gpus.*"), "0\n1\n0\n");
    }
}

#[test]
fn commands_see_a_job_at_once_and_maui_s_holds_carry_over() {
    let site = Site::new("", "n1 np=1");
    let shell = &site.server;
    let held = shell.submit("", "true");
    let record = r#"JOB 0 $(date +%s) <job Hold=\"4\"></job>"#;
    shell.ok(&format!("echo \"{record}\" >{}/maui.ck", site.folder.path().display()));
    let _scheduler = site.attach(&[]);
    let impossible = shell.submit("-W x=GRES:tape", "true");
    assert_contains(&shell.ok(&format!("checkjob {impossible}")), &["can never run", "tape"]);
    assert_eq!(shell.run_job("", "echo later"), "later\n");
    assert_eq!(shell.job(&held)["job_state"], "Q");
    shell.ok(&format!("releasehold -s {held}"));
    shell.wait_for(&held, "C");
}

#[test]
fn a_watching_scheduler_changes_nothing_and_reports() {
    let site = Site::new("NODECFG[n1] GRES=gpu:1\nLOGFILE maui.log", "n1 np=4");
    let shell = &site.server;
    let _scheduler = site.attach(&["--watch"]);
    let jobs = ["a", "b", "c"].map(|name| site.gpu_job(name));
    for (job, finding) in jobs.iter().zip(["too: 1", "Different decisions: 1"]) {
        wait_until("it knows the jobs", || shell.ok("showq").contains("Total Jobs: 3"));
        shell.ok(&format!("qrun -H n1 {job}"));
        wait_until("it has seen the start", || shell.ok("lanai report").contains(finding));
    }
    shell.run(&format!("canceljob {}", jobs[2])).refused(1, &["only watches"]);
    let report = shell.ok("lanai report");
    assert_contains(&report, &["too: 1", "job 1 was started on n1:1; Lanai would have it wait"]);
    assert_contains(&report, &["GPU 0 of n1 is double-booked: job 1 joined job 0"]);
    assert_eq!(shell.job(&jobs[2])["job_state"], "Q");
    let files = shell.ok(&format!("ls {}", site.folder.path().display()));
    assert_eq!(files, "maui.cfg\nnodes\nqmgr\n");
}

#[test]
fn called_as_maui_it_goes_into_the_background() {
    let site = Site::new("", "n1 np=1 gpus=1");
    let shell = site.server.with("MAUIHOMEDIR", site.folder.path());
    assert_contains(&shell.ok("lanai check --server"), &["The server is Torque", "GPUs of n1"]);
    shell.ok("maui --listen 127.0.0.1");
    let second = shell.run("maui --listen 127.0.0.1");
    let output = shell.run_job("", "echo ran");
    shell.ok("schedctl -k");
    second.refused(1, &["another server holds"]);
    assert_eq!(output, "ran\n");
    wait_until("it has ended", || shell.run("showq").code != 0);
}
