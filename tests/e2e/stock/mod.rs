//! `lanai serve` with Torque's own commands, trqauthd and pbs_moms.
//!
//! A variable names the prefix of each [`Torque`], outside /tmp. It must have been built for the
//! home /var/spool/torque, of which each host gets a fresh one.

mod attach;
mod failover;
mod import;
mod lanai_moms;
mod load;
mod other_builds;
mod programs;

use std::env;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::{AWAIT_GO, Lab, Shell, assert_contains, wait_until};

const SETS_SELECTOR: &str = "$cuda_visible_devices true\n$status_update_time 3";
const LEAVES_SELECTOR: &str = "$status_update_time 3";

/// Prints `HOST [DEVICES]` for each host of the job.
const SHOW_EACH_HOST: &str = r#"$TORQUE/bin/pbsdsh -u sh -c 'echo "$(hostname) [${CUDA_VISIBLE_DEVICES-unset}]" >>~/$PBS_JOBID'
       sort ~/$PBS_JOBID"#;

const MAKE_HOME: &str = r#"set -e
umask 022; mkdir /var/spool/torque; cd /var/spool/torque
mkdir -p aux mom_logs mom_priv/jobs; mkdir -m 1777 spool undelivered checkpoint
echo head >server_name
printf 'PATH=/bin:/usr/bin\nTORQUE=%s\n' "$TORQUE" >pbs_environment
printf '$pbsserver head\n$usecp *:/tmp /tmp\n%s\n' "$CONFIG" >mom_priv/config"#;

/// An installed Torque, by the variable that names its prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Torque(&'static str);

impl Torque {
    const V6_1: Self = Self("LANAI_TORQUE");
    const V4_2: Self = Self("LANAI_TORQUE_4_2");
    const V2_5: Self = Self("LANAI_TORQUE_2_5");
    /// 6.1, configured with `--enable-cgroups`.
    const CGROUPS: Self = Self("LANAI_TORQUE_CGROUPS");

    fn prefix(self) -> PathBuf {
        env::var_os(self.0).unwrap_or_else(|| panic!("set {}", self.0)).into()
    }

    fn make_home(self, lab: &Lab, host: &str, mom_config: &str) {
        lab.on(host).with("TORQUE", self.prefix()).with("CONFIG", mom_config).ok(MAKE_HOME);
    }

    fn start(self, lab: &Lab, host: &str, daemon: &str) {
        lab.start(host, &format!("{}/sbin/{daemon}", self.prefix().display()));
    }

    /// Root's shell on the head, with these commands first.
    fn log_in(self, lab: &Lab) -> Shell {
        self.make_home(lab, "head", "");
        let root = lab.on("head").with_commands(&self.prefix().join("bin"));
        if self != Self::V2_5 {
            self.start(lab, "head", "trqauthd");
            wait_until("trqauthd listens", || root.run("test -S /tmp/trqauthd-unix").code == 0);
        }
        root
    }
}

struct Cluster {
    lab: Lab,
    /// Shells on the head, with Torque's commands first.
    root: Shell,
    ann: Shell,
}

impl Cluster {
    /// A server whose nodes have 4 cores and 2 GPUs each, and no moms yet.
    fn without_moms(commands: Torque, nodes: &[&str]) -> Self {
        let lines: String = nodes.iter().map(|node| format!("{node} np=4 gpus=2\n")).collect();
        let lab = Lab::new(nodes, &lines);
        lab.start_server();
        let root = commands.log_in(&lab);
        Self { lab, ann: root.as_user("ann"), root }
    }

    fn start_mom(&self, torque: Torque, node: &str, config: &str) {
        torque.make_home(&self.lab, node, config);
        torque.start(&self.lab, node, "pbs_mom");
    }

    fn of(commands: Torque, moms: Torque, nodes: &[&str], mom_config: &str) -> Self {
        let cluster = Self::without_moms(commands, nodes);
        nodes.iter().for_each(|node| cluster.start_mom(moms, node, mom_config));
        cluster.lab.wait_for_nodes();
        cluster
    }
}

fn cluster(nodes: &[&str], mom_config: &str) -> Cluster {
    Cluster::of(Torque::V6_1, Torque::V6_1, nodes, mom_config)
}

/// The words of each line, so that column widths do not matter.
fn words(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn stock_commands_submit_show_and_delete_jobs() {
    let Cluster { lab: _lab, root, ann } = cluster(&["node1"], SETS_SELECTOR);
    let ben = root.as_user("ben");
    assert_contains(&ann.ok("qsub --about 2>&1"), &["HomeDir", "6.1."]);
    let first =
        ann.submit("-N first -l nodes=1:ppn=2,walltime=1:00:00 -W x=GRES:gpu@1", "sleep 600");
    let second = ben.submit("-N second -l gpus=1", "sleep 600");
    assert_eq!([&first, &second], ["0.head", "1.head"]);
    ann.wait_for(&first, "R");

    let shown = |command| words(&ann.ok(command));
    assert_contains(
        &shown("qstat"),
        &["0.head first ann ", " R batch", "1.head second ben 0 Q batch"],
    );
    let full = [
        "Job_Owner = ann@head",
        "exec_host = node1/0-1",
        "node1-gpu/0+node1-gpu/1",
        "x = GRES:gpu@1",
    ];
    assert_contains(&shown("qstat -f 0"), &full);
    assert_contains(&shown("qstat -a"), &["0.head ann batch first ", " 1 2 -- 01:00:00 R "]);
    assert_contains(&shown("qstat -n"), &["\nnode1/0-1\n"]);
    let bens = shown("qstat -u ben");
    assert!(bens.contains("1.head ben batch second") && !bens.contains("first"), "{bens}");
    assert_contains(&shown("qstat -q"), &["batch -- -- -- -- 1 1 -- E R"]);
    assert_contains(&shown("qstat -Q"), &["batch 0 2 yes yes 1 1 0 0 0 0 E 0"]);
    assert_contains(&shown("qstat -B"), &["head 0 2 1 1 0 0 0 0 0 Active"]);
    assert_contains(
        &shown("pbsnodes -a"),
        &["node1\nstate = free", "np = 4", "jobs = 0-1/0.head", "gpus = 2"],
    );

    ann.qsub("-W x=GRES:gpu@3", "true").refused(190, &["3 gpu", "has 2"]);
    ann.qsub("-q nowhere", "true").refused(172, &["Unknown queue"]);
    ann.run("qstat 99").refused(153, &["Unknown Job Id"]);
    ann.run("qdel 1").refused(159, &["Unauthorized Request"]);
    ben.ok("qdel 1");
    assert!(ben.wait_for(&second, "C")["exec_host"].is_null());
    ann.ok("qdel 0");
    assert_eq!(ann.wait_for(&first, "C")["exit_status"], "271");
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn stock_commands_manage_the_server() {
    let Cluster { lab: _lab, root, ann } = cluster(&["node1"], SETS_SELECTOR);
    root.ok("qmgr -c 'create queue gpu queue_type=execution,resources_default.gres=gpu:1'");
    root.ok("qmgr -c 'set server managers += ben@head'");
    root.as_user("ben").ok("qmgr -c 'set queue gpu enabled=true,started=true'");
    assert_contains(&ann.run("qmgr -c 'delete queue gpu'").stderr, &["Unauthorized Request"]);
    let printed = ann.ok("qmgr -c 'print server'");
    assert_contains(
        &printed,
        &["set queue gpu resources_default.gres = gpu:1", "gpu started = True"],
    );
    assert_eq!(ann.run_job("-q gpu", "echo $CUDA_VISIBLE_DEVICES"), "0\n");

    root.ok("pbsnodes -o -N 'bad fan' node1");
    assert_eq!(words(&ann.ok("pbsnodes -l -n")), "node1 offline bad fan\n");
    root.ok("pbsnodes -c node1");
    assert_eq!(ann.ok("pbsnodes -l"), "");
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn long_scripts_pass_from_stock_qsub_to_a_stock_mom() {
    let Cluster { lab: _lab, ann, .. } = cluster(&["node1"], SETS_SELECTOR);
    for size in [65_535, 65_536, 65_537, 131_072, 200_000] {
        let make = format!("(yes '#' | head -c {}; printf '\\nwc -c <$0\\n') >long", size - 11);
        let id = ann.ok(&format!("{make}; qsub <long"));
        assert_eq!(ann.output(id.trim()), format!("{size}\n"));
    }
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn stock_moms_give_each_host_its_own_numbers() {
    let Cluster { lab: _lab, ann, .. } = cluster(&["node1", "node2"], SETS_SELECTOR);
    let user = ann.with("CUDA_VISIBLE_DEVICES", "7");
    let show = r#"id -un; echo "[${CUDA_VISIBLE_DEVICES-unset}]"; cat $PBS_NODEFILE"#;
    let whole = user.run_job("-V -l nodes=node1 -W x=GRES:gpu@2", &format!("{show} $PBS_GPUFILE"));
    assert_eq!(whole, "ann\n[0,1]\nnode1\nnode1-gpu0\nnode1-gpu1\n");
    assert_eq!(user.run_job("-V -l nodes=node2", show), "ann\n[]\nnode2\n");
    let both = ann.run_job("-l nodes=2 -W x=GRES:gpu@2", SHOW_EACH_HOST);
    assert_eq!(both, "node1 [0,1]\nnode2 [0,1]\n");
    assert_eq!(ann.run_job("-l nodes=node1+node2", SHOW_EACH_HOST), "node1 []\nnode2 []\n");

    ann.wait_for(&ann.submit("-l nodes=node2:gpus=1", "sleep 600"), "R");
    let id = ann.submit("-l nodes=2 -W x=GRES:gpu@1", SHOW_EACH_HOST);
    assert_sees_what_it_holds(&ann, &id, 2);
    let uneven = ann.run_job("-l nodes=node1:gpus=2+node2:gpus=1", SHOW_EACH_HOST);
    assert_eq!(uneven, "node1 [0,1]\nnode2 [1]\n");
    let lopsided = ann.run_job("-l nodes=node1:gpus=2+node2", SHOW_EACH_HOST);
    assert_eq!(lopsided, "node1 [0,1]\nnode2 []\n");
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn both_hosts_of_a_running_job_go_on_reporting() {
    let Cluster { lab: _lab, ann, .. } = cluster(&["node1", "node2"], SETS_SELECTOR);
    let id = ann.submit("-l nodes=node1+node2", "sleep 600");
    for node in ["node1", "node2"] {
        let lists_it = || ann.ok(&format!("pbsnodes {node}")).contains(&format!("jobs={id}"));
        wait_until("the node's status lists the job", lists_it);
    }
    wait_until("its usage is known", || ann.job(&id)["resources_used"]["mem"].is_string());
    ann.ok(&format!("qdel {id}"));
    assert_eq!(ann.wait_for(&id, "C")["exit_status"], "271");
    let all = ann.run_job("-l nodes=2:ppn=4:gpus=2", SHOW_EACH_HOST);
    assert_eq!(all, "node1 [0,1]\nnode2 [0,1]\n");
}

/// For a job that ran [`SHOW_EACH_HOST`] with one GPU on each of its hosts.
#[track_caller]
fn assert_sees_what_it_holds(user: &Shell, id: &str, hosts: usize) {
    let seen = user.output(id);
    let job = user.job(id);
    let held = job["exec_gpus"].as_str().unwrap().split('+');
    let mut held: Vec<_> = held.map(|gpu| gpu.replace("-gpu/", " [") + "]\n").collect();
    held.sort();
    assert_eq!((seen, held.len()), (held.concat(), hosts));
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn node1_never_takes_the_numbers_of_node10() {
    let Cluster { lab: _lab, ann, .. } = cluster(&["node1", "node10"], SETS_SELECTOR);
    let hold = |node| {
        let id = ann.submit(&format!("-l nodes={node}:gpus=1"), "sleep 600");
        ann.wait_for(&id, "R");
        id
    };
    let on_node10 = hold("node10");
    assert_sees_what_it_holds(&ann, &ann.submit("-l nodes=2:gpus=1", SHOW_EACH_HOST), 2);

    // Only GPU 0 of node1 and GPU 1 of node10 are free, which node1's mom would read as `0,1`.
    let [first, _second] = [hold("node1"), hold("node1")];
    ann.ok(&format!("qdel {first}"));
    ann.wait_for(&first, "C");
    let id = ann.submit("-l nodes=2:gpus=1", SHOW_EACH_HOST);
    ann.run_job("", "true");
    assert_eq!(ann.job(&id)["job_state"], "Q");
    ann.ok(&format!("qdel {on_node10}"));
    assert_eq!(ann.output(&id), "node1 [0]\nnode10 [0]\n");
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn moms_that_do_not_set_the_selector_still_give_the_right_numbers() {
    let Cluster { lab: _lab, ann, .. } = cluster(&["node1", "node2"], LEAVES_SELECTOR);
    ann.wait_for(&ann.submit("-l nodes=node2:gpus=1", "sleep 600"), "R");
    assert_eq!(ann.run_job("-l nodes=node2:gpus=1", SHOW_EACH_HOST), "node2 [1]\n");
    assert_eq!(ann.run_job("-l nodes=node2", SHOW_EACH_HOST), "node2 []\n");
    assert_sees_what_it_holds(&ann, &ann.submit("-l nodes=2:gpus=1", SHOW_EACH_HOST), 2);
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn a_stock_mom_enforces_the_walltime_and_reports_the_end() {
    let config = format!("{SETS_SELECTOR}\n$check_poll_time 1");
    let Cluster { lab: _lab, ann, .. } = cluster(&["node1"], &config);
    let late = ann.submit("-l walltime=2", "sleep 600");
    let stubborn = ann.submit("-d .", "trap '' TERM; echo >ready; sleep 600");
    assert_eq!(ann.wait_for(&ann.submit("", "exit 7"), "C")["exit_status"], "7");
    ann.wait_for_line("ready");
    ann.ok(&format!("qdel {stubborn}"));
    let killed = ann.wait_for(&stubborn, "C")["exit_status"].clone();
    assert!(killed == "265" || killed == "271", "{killed}");
    let late = ann.wait_for(&late, "C");
    assert_eq!(late["exit_status"], "-11");
    assert!(late["resources_used"]["walltime"].as_str().unwrap() >= "00:00:02", "{late:#}");
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn a_job_runs_once_on_a_stock_mom_wherever_the_server_dies() {
    let Cluster { lab, ann, .. } = cluster(&["node1"], SETS_SELECTOR);
    let node = lab.on("node1");
    let signal_mom =
        |name| node.ok(&format!("kill -{name} $(cat /var/spool/torque/mom_priv/mom.lock)"));
    let record = "echo $PBS_JOBID >>runs";

    // Before the mom has it.
    signal_mom("STOP");
    let unsent = ann.submit("", record);
    ann.wait_for(&unsent, "R");
    lab.kill_server();
    signal_mom("CONT");
    lab.start_server();
    ann.output(&unsent);

    // After Commit, whose reply waits for the prologue.
    let prologue = format!("#!/bin/sh\ncd {}; echo >begun; {AWAIT_GO}", node.folder.display());
    let install = r#"cd /var/spool/torque/mom_priv; echo "$TEXT" >prologue; chmod 700 prologue"#;
    node.with("TEXT", prologue).ok(install);
    let committed = ann.submit("", &format!("{record}; until [ -e end ]; do sleep 0.1; done"));
    ann.wait_for_line("begun");
    lab.kill_server();
    lab.start_server();
    ann.ok("touch go");
    lab.wait_for_nodes();

    // While it runs, and until after its end.
    wait_until("the job runs", || ann.read("runs").contains(&committed));
    lab.kill_server();
    ann.ok("touch end");
    wait_until("the output is delivered", || ann.has("STDIN.o1"));
    lab.start_server();
    ann.output(&committed);
    assert_eq!(ann.read("runs"), format!("{unsent}\n{committed}\n"));
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn stock_moms_report_to_a_restarted_server_ahead_of_their_period() {
    let Cluster { lab, ann, .. } = cluster(&["node1", "node2"], "$status_update_time 45");
    lab.kill_server();
    lab.start_server();
    let restarted = Instant::now();
    assert_eq!(ann.run_job("-l nodes=node1+node2", SHOW_EACH_HOST), "node1 []\nnode2 []\n");
    println!("the nodes were back after {:?}", restarted.elapsed());
    assert!(restarted.elapsed() < Duration::from_secs(30));
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn a_stock_mom_suspends_resumes_and_requeues() {
    let Cluster { lab, root, ann } = cluster(&["node1"], LEAVES_SELECTOR);
    let node = lab.on("node1");
    let id = ann.submit("", "echo $$ >>/tmp/runs; exec sleep 600");
    let run_is = |number: u32, state: &str| {
        let line = format!("grep {state} /proc/$(sed -n {number}p /tmp/runs)/status");
        wait_until(&line, || node.run(&line).code == 0);
    };
    run_is(1, "sleeping");
    root.ok(&format!("qsig -s suspend {id}"));
    ann.wait_for(&id, "S");
    run_is(1, "stopped");
    root.ok(&format!("qsig -s resume {id}"));
    run_is(1, "sleeping");
    root.ok(&format!("qrerun {id}"));
    run_is(2, "sleeping");
    root.ok(&format!("qsig -s suspend {id}"));
    ann.wait_for(&id, "S");
    root.ok(&format!("qrerun {id}"));
    run_is(3, "sleeping");
    root.ok(&format!("qsig -s suspend {id}"));
    ann.wait_for(&id, "S");
    ann.ok(&format!("qdel {id}"));
    assert_ne!(ann.wait_for(&id, "C")["exit_status"], "0");
}

#[test]
#[ignore = "needs root and LANAI_TORQUE"]
fn stock_commands_and_moms_handle_arrays_dependencies_and_staging() {
    let Cluster { lab: _lab, ann, .. } = cluster(&["node1"], LEAVES_SELECTOR);
    assert_eq!(ann.submit("-h -N a -t 1-4%2", "echo $PBS_ARRAYID"), "0[].head");
    let last = ann.submit("-N last -W 'depend=afterokarray:0[][3]'", "true");
    ann.ok("qdel -t 2 '0[]'; qalter -t %1 '0[]'; qrls -t 1 '0[]'");
    ann.wait_for("0[1].head", "C");
    let members = ["0[2].head a-2 ann 0 C batch", "0[3].head a-3 ann 0 H batch"];
    assert_contains(&words(&ann.ok("qstat -t")), &members);
    assert_contains(&words(&ann.ok("qstat")), &["\n0[].head a ann 0 H batch\n1.head last "]);
    ann.ok("qrls '0[]'");
    ann.wait_for(&last, "C");
    assert_eq!(ann.ok("cat a.o0-*"), "1\n3\n4\n");
    ann.qsub("-W depend=afterok:99", "true").refused(208, &["Invalid Job Dependency"]);

    ann.ok("echo data >input");
    let files = "-W stagein=$PWD/in@head:$PWD/input -W stageout=$PWD/out@head:$PWD/result";
    ann.run_job(&format!("-d . {files}"), "tr a-z A-Z <in >out");
    assert_eq!(ann.read("result"), "DATA\n");
    let job = ann.submit("-W stagein=$PWD/in@head:$PWD/missing", "true");
    assert_contains(&ann.wait_for(&job, "C")["comment"].to_string(), &["stage-in failed"]);
}
