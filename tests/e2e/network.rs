//! `lanai serve` and `lanai mom` on hosts of their own, over TCP.

use crate::interactive::use_a_shell;
use crate::parallel::outlive_moms;
use crate::support::{AWAIT_GO, Lab, Shell, assert_contains, eventually, wait_until};

fn start_mom(lab: &Lab, node: &str) {
    lab.start_mom(node, "$pbsserver head");
}

/// `node1` and `node2` run moms; `stranger` is in no list.
pub fn cluster() -> Lab {
    let lab = Lab::new(&["node1", "node2", "stranger"], "node1 np=2\nnode2 np=2");
    lab.start_server();
    start_mom(&lab, "node1");
    start_mom(&lab, "node2");
    lab.wait_for_nodes();
    lab
}

#[test]
#[ignore = "needs root"]
fn a_job_runs_on_its_node_as_its_user() {
    let lab = cluster();
    let [ann, ben] = ["ann", "ben"].map(|user| lab.on("head").as_user(user));
    assert_eq!(ann.run_job("-l nodes=node2", "hostname; id -un; id -G"), "node2\nann\n2001\n");
    assert_eq!(ann.ok("stat -c %U STDIN.o0"), "ann\n");

    let id = ben.submit("-l nodes=2:ppn=2 -v SECRET=hidden", "echo >ready; sleep 600");
    ben.wait_for_line("ready");
    assert_contains(&ben.ok(&format!("qstat -f -1 {id}")), &["SECRET=hidden"]);
    assert!(!ann.ok(&format!("qstat -f -1 {id}")).contains("Variable_List"));
    ann.run(&format!("qdel {id}")).refused(159, &["Unauthorized Request"]);
    ann.run("pbsnodes -o node1").refused(1, &["Unauthorized Request"]);
    ben.ok(&format!("qdel {id}"));
    assert_eq!(ben.wait_for(&id, "C")["exit_status"], "271");
}

#[test]
#[ignore = "needs root"]
fn the_server_schedules_the_devices_that_a_mom_reports() {
    let lab = Lab::new(&["node1"], "node1 np=2");
    let (head, node) = (lab.on("head"), lab.on("node1"));
    let gres_conf =
        "AutoDetect=off\nName=gpu Type=k80 File=/tmp/nvidia[0,2] Cores=1\nName=fpga Count=3";
    node.with("TEXT", gres_conf).ok(r#"mkdir -p /var/spool/torque/mom_priv; touch /tmp/nvidia2
        echo "$TEXT" >/var/spool/torque/mom_priv/gres.conf"#);
    lab.start_server();
    start_mom(&lab, "node1");
    wait_until("the mom has reported", || head.ok("pbsnodes -l").starts_with("node1-gpu/0 "));
    let faulty = "node1-gpu/0  withheld (down: /tmp/nvidia0 does not exist); k80; near cores 1";
    assert_contains(&head.ok("showgres"), &["[2 k80 free", faulty, "fpga: 0 of 3 in use"]);

    let ann = head.as_user("ann");
    assert_eq!(ann.run_job("-l gres=gpu:k80", "cat $PBS_GPUFILE"), "node1-gpu2\n");
    let both = ann.submit("-l gres=gpu:k80:2", "cat $PBS_GPUFILE");
    assert_contains(&ann.ok(&format!("checkjob {both}")), &["GPUs that are withheld: node1-gpu/0"]);
    node.ok("touch /tmp/nvidia0; momctl -C");
    assert_eq!(ann.output(&both), "node1-gpu0\nnode1-gpu2\n");
}

#[test]
#[ignore = "needs root"]
fn only_root_on_a_known_host_is_believed() {
    let lab = cluster();
    let on = |host| lab.on(host).with("PBS_DEFAULT", "head");
    assert_contains(&on("node1").ok("qstat -B"), &["head"]);
    on("node1").as_user("ann").run("qstat -B").refused(1, &["no trqauthd"]);
    on("stranger").run("qstat -B").refused(162, &["not a known host", "submit_hosts"]);

    lab.start("stranger", "lanai mom --server head -A node1");
    wait_until("the server refuses the false mom", || {
        lab.on("head").read("../logs/head").contains("at an address of node1")
    });

    lab.on("head").ok("qmgr -c 'set server submit_hosts = stranger'");
    assert_contains(&on("stranger").ok("qstat -B"), &["head"]);
    on("stranger").run("pbsnodes -o node1").refused(1, &["Unauthorized Request"]);
}

#[test]
#[ignore = "needs root"]
fn a_job_outlives_both_its_mom_and_the_server() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    let id = ann.submit("-l nodes=node1", &format!("echo run >>runs; {AWAIT_GO}; echo done"));
    ann.wait_for_line("runs");
    lab.kill_server();
    lab.on("node1").ok("kill -9 $(cat /var/spool/lanai/moms/node1/mom.pid)");
    ann.ok("touch go");
    ann.wait_for_line("STDIN.o0");
    start_mom(&lab, "node1");
    lab.start_server();
    assert_eq!([ann.output(&id), ann.read("runs")], ["done\n", "run\n"]);
    assert_eq!(ann.run_job("-l nodes=node2", "hostname"), "node2\n");
}

fn kill_mom(lab: &Lab, node: &str) {
    let kill = format!("pid=$(cat /var/spool/lanai/moms/{node}/mom.pid); kill -9 $pid");
    lab.on(node).ok(&format!("{kill}; while [ -e /proc/$pid ]; do sleep 0.01; done"));
}

#[test]
#[ignore = "needs root"]
fn a_job_spans_hosts_and_is_closed_to_other_users() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    use_a_shell(&ann);
    outlive_moms(&ann, ["node1", "node2"], |node| {
        kill_mom(&lab, node);
        start_mom(&lab, node);
    });

    let script = "env | grep -E '^(PBS_JOBID|PBS_JOBCOOKIE|LANAI_MOM)=' | xargs >/tmp/job
        chmod 644 /tmp/job; echo >told; sleep 600";
    ann.submit("-l nodes=node1+node2", script);
    ann.wait_for_line("told");
    let as_user =
        |user| lab.on("node1").as_user(user).run("env $(cat /tmp/job) pbs_tmrsh node2 id -un");
    assert_eq!(as_user("ann").ok(), "ann\n");
    as_user("ben").refused(255, &["is not that of local user 2002"]);
}

#[test]
#[ignore = "needs root"]
fn a_host_that_cannot_join_is_named_and_the_job_runs_when_it_can() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    kill_mom(&lab, "node2");
    let id = ann.submit("-l nodes=node1+node2", "echo ran");
    eventually(|| match ann.job(&id)["comment"].as_str() {
        Some(comment) if comment.contains("node2 cannot join the job") => Ok(()),
        other => Err(format!("for the reason in {other:?}")),
    });
    assert_eq!(ann.run_job("-l nodes=node1:ppn=2", "echo free"), "free\n");
    start_mom(&lab, "node2");
    assert_eq!(ann.output(&id), "ran\n");
}

#[test]
#[ignore = "needs root"]
fn a_job_that_cannot_start_or_deliver_says_why() {
    let lab = cluster();
    let [ann, ben] = ["ann", "ben"].map(|user| lab.on("head").as_user(user));
    let ends = |user: &Shell, options, script, status: &str, words: &[&str]| {
        let job = user.wait_for(&user.submit(&format!("-l nodes=node1 {options}"), script), "C");
        assert_eq!(job["exit_status"], status, "{job:#}");
        assert_contains(job["comment"].as_str().unwrap(), words);
    };
    ann.ok("mkdir /tmp/only-here");
    ends(&ann, "-d /tmp/only-here -j oe -o ~/out", "true", "-2", &["cannot enter /tmp/only-here"]);
    lab.on("node1")
        .ok("grep -v ben /etc/passwd >/tmp/passwd; mount --bind /tmp/passwd /etc/passwd");
    ends(&ben, "", "true", "-1", &["there is no user \"ben\""]);

    // No sshd listens on the head.
    let kept = "/var/spool/lanai/moms/node1/undelivered/2.head.OU";
    ends(
        &ann,
        "-j oe -o head:/var/out",
        "echo precious",
        "0",
        &["cannot copy to head:/var/out", kept],
    );
    assert_eq!(lab.on("node1").as_user("ann").ok(&format!("cat {kept}")), "precious\n");

    lab.on("node1").ok("mount -o remount,size=1m /var/spool");
    ends(&ann, "-j oe", "head -c 2000000 /dev/zero", "1", &["the spool of node1 is full"]);
    lab.on("node1").run("cat /dev/zero >/var/spool/filler");
    let id = ann.submit("-l nodes=node1", "echo ran");
    wait_until("the node is down", || ann.ok("pbsnodes node1").contains("spool is full"));
    assert_contains(ann.wait_for(&id, "Q")["comment"].as_str().unwrap(), &["No space left"]);
}

#[test]
#[ignore = "needs root"]
fn output_that_does_not_fit_its_disk_is_kept_on_the_node() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    lab.on("node1").ok("mkdir /tmp/small; mount -t tmpfs -o size=64k,mode=777 small /tmp/small");
    let id = ann.submit("-l nodes=node1 -j oe -o /tmp/small/out", "seq 100000");
    let kept = "/var/spool/lanai/moms/node1/undelivered/0.head.OU";
    assert_contains(ann.wait_for(&id, "C")["comment"].as_str().unwrap(), &["No space left", kept]);
    assert_eq!(lab.on("node1").ok(&format!("tail -n 1 {kept}")), "100000\n");
}

#[test]
#[ignore = "needs root"]
fn files_of_another_host_travel_by_scp_as_their_user() {
    // What `head` has at the top lies in `far`.
    const SCP: &str = r#"#!/bin/sh
        echo "$(id -un) $1" >>~/calls; shift 5
        far() { echo "$1" | sed "s|^head:|$HOME/far|"; }
        exec cp -Rp "$(far "$1")" "$(far "$2")""#;
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    lab.on("node1")
        .with("SCP", SCP)
        .ok("printenv SCP >/tmp/scp; chmod 755 /tmp/scp; mount --bind /tmp/scp /bin/scp");
    ann.ok("mkdir far; echo data >far/in");
    let options = "-l nodes=node1 -j oe -o head:/log -W stagein=in@head:/in,stageout=out@head:/out";
    ann.wait_for(&ann.submit(options, "tr a-z A-Z <in | tee out"), "C");
    assert_eq!([ann.read("far/log"), ann.read("far/out")], ["DATA\n"; 2]);
    assert_eq!((ann.read("calls"), ann.has("in")), ("ann -Bpr\n".repeat(3), false));

    ann.ok("touch -d yesterday far/log");
    let script = "echo >>runs; wc -l <runs; [ $(wc -l <runs) = 2 ] || exit 7";
    lab.on("head").ok("qmgr -c 'set server automatic_requeue_exit_code = 7'");
    ann.wait_for(&ann.submit("-l nodes=node1 -j oe -o head:/log", script), "C");
    assert_eq!(ann.read("far/log"), "1\n2\n");
}

#[test]
#[ignore = "needs root"]
fn a_job_may_have_another_root_where_it_gains_no_rights() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    lab.on("node1").ok("set -e; umask 022; mkdir /tmp/image; cd /tmp/image; echo inside >mark
        mkdir -m 1777 tmp; cp /usr/bin/id setuid-id; chmod 4755 setuid-id
        for part in /bin /usr /lib* /dev; do mkdir .$part; mount --rbind $part .$part; done");
    assert_eq!(
        ann.run_job("-l nodes=node1 -D /tmp/image", "cat mark; /setuid-id -u"),
        "inside\n2001\n"
    );
    lab.on("node1").ok("set -e; umask 022; cd /tmp/image; mkdir etc; install -m 600 mark secret
        cp /bin/sh capable-sh; /sbin/setcap cap_dac_read_search+ep capable-sh
        echo 'read word 2>&- </secret; echo ${word:-denied}' >etc/profile");
    let said = ann.run_job("-l nodes=node1 -D /tmp/image -S /capable-sh", "#!/bin/sh");
    assert_eq!(said, "denied\n");
    assert_eq!(lab.on("node1").ok("ls /tmp/image/tmp"), "");
    let job = ann.wait_for(&ann.submit("-l nodes=node1 -D /tmp/absent", "true"), "C");
    assert_contains(job["comment"].as_str().unwrap(), &["cannot make /tmp/absent its root"]);
}

const SUM: &str = r#"
#include <mpi.h>
#include <stdio.h>
int main(void) {
    int rank, size, length, sum;
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d of %d on %s has %d\n", rank, size, host, sum);
    return MPI_Finalize();
}"#;

#[test]
#[ignore = "needs root and Open MPI"]
fn open_mpi_runs_on_two_hosts() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    ann.with("SUM", SUM).ok("printenv SUM >sum.c; mpicc -o sum sum.c");
    let script = "mpirun --hostfile $PBS_NODEFILE --mca plm_rsh_agent pbs_tmrsh \
            --mca mpi_yield_when_idle 1 ./sum | sort";
    assert_eq!(
        ann.run_job("-l nodes=node1:ppn=2+node2:ppn=2", script),
        "0 of 4 on node1 has 6\n1 of 4 on node1 has 6\n2 of 4 on node2 has 6\n3 of 4 on node2 has 6\n"
    );
}

#[test]
#[ignore = "needs root"]
fn staging_removes_neither_the_home_nor_what_an_empty_variable_stands_for() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    lab.on("node1").as_user("ann").ok("mkdir /tmp/far");
    ann.ok("mkdir runs; echo data >runs/old; echo data >x");
    for files in
        ["out=$RUN@node1:/tmp/far", "out=runs/${RUN}*@node1:/tmp/far", "in=$RUN@node1:/tmp/far"]
    {
        let id = ann.submit(&format!("-v RUN= -W 'stage{files}' -l nodes=node1"), "true");
        assert_contains(ann.wait_for(&id, "C")["comment"].as_str().unwrap(), &["is empty"]);
    }
    let files = "x$RUN@node1:/tmp/far,runs/..@node1:/tmp/far";
    ann.wait_for(
        &ann.submit(&format!("-v RUN= -W 'stageout={files}' -l nodes=node1"), "true"),
        "C",
    );
    assert_eq!(lab.on("node1").ok("cat /tmp/far/x /tmp/far/runs/old"), "data\ndata\n");
    assert_eq!((ann.read("runs/old"), ann.has("x")), ("data\n".into(), false));
}

#[test]
#[ignore = "needs root"]
fn a_copy_is_given_up_when_it_hangs_and_not_while_it_gets_on() {
    const COPY: &str = r#"#!/bin/sh
        [ $2 = head:/slow ] || exec sleep 600
        for _ in $(seq 25); do head -c 100000 /dev/zero >/dev/null; sleep 0.1; done; cp $1 ~/slow"#;
    let lab = Lab::new(&["node1"], "node1");
    lab.start_server();
    lab.on("node1").with("COPY", COPY).ok("printenv COPY >/tmp/copy; chmod 755 /tmp/copy");
    lab.start_mom("node1", "$pbsserver head\n$rcpcmd /tmp/copy\n$prologalarm 2");
    let ann = lab.on("head").as_user("ann");
    let job = ann.wait_for(&ann.submit("-o head:/slow -e head:/hangs", "echo out"), "C");
    assert_contains(job["comment"].as_str().unwrap(), &["without progress; stderr is kept in"]);
    assert_eq!(ann.read("slow"), "out\n");
}

#[test]
#[ignore = "needs root"]
fn a_job_inherits_nothing_from_the_last_one_of_its_shepherd() {
    let lab = cluster();
    let [ann, ben] = ["ann", "ben"].map(|user| lab.on("head").as_user(user));
    let large = "echo $PPID; dd if=/dev/zero of=/dev/null bs=100M count=1; ulimit -t 2; yes >/dev/null; true";
    let plain =
        "echo $PPID; id -G; grep -E '^(Uid|Cap[PEA]|SigBlk)' /proc/self/status; ls /dev/fd/";
    let first = ben.submit("-l nodes=node1:ppn=2", large);
    let second = ann.submit("-l nodes=node1:ppn=2", plain);
    let (output, none) = (ann.output(&second), "0".repeat(16));
    assert_eq!(
        output.split_whitespace().collect::<Vec<_>>().join(" "),
        format!(
            "{} 2001 Uid: 2001 2001 2001 2001 SigBlk: {none} CapPrm: {none} CapEff: {none} \
             CapAmb: {none} 0 1 2 3",
            ben.output(&first).trim()
        )
    );
    let used = |id: &str| {
        let used = lab.on("head").job(id)["resources_used"].take();
        let kb: u64 = used["mem"].as_str().unwrap().trim_end_matches("kb").parse().unwrap();
        (used["cput"] != "00:00:00", kb > 100_000)
    };
    assert_eq!([used(&first), used(&second)], [(true, true), (false, false)]);
}
