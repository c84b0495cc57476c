//! Two servers on one PostgreSQL, which runs on the host `head`, where the users are too.

use std::thread;

use crate::crashes::{assert_each_ran_once, submit_while};
use crate::support::{AWAIT_GO, Lab, Shell, assert_contains, wait_until};

const STORE: &str = "postgres://ben:secret@head/postgres";
const SERVER_PID: &str = "$(cat /var/spool/lanai/server.pid)";

/// Nothing of it outlasts its host.
const POSTGRES: &str = r#"set -e
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1):$PATH
as_ben() { unshare --ipc setpriv --reuid=ben --regid=ben --clear-groups "$@"; }
if [ ! -e /tmp/data ]; then
    as_ben initdb -D /tmp/data -A trust -E UTF8 --no-locale --no-sync
    echo 'host all all 192.0.2.0/24 trust' >>/tmp/data/pg_hba.conf
fi
as_ben pg_ctl -D /tmp/data -l /tmp/log -o "-h head -k '' --dynamic_shared_memory_type=mmap" $ACTION"#;

const TRUST: &str = "set server submit_hosts = \"head,one,two\", managers = root@head";

pub struct Pair {
    pub lab: Lab,
}

impl Pair {
    /// Neither server runs yet, and `node1` has no mom.
    fn prepare() -> Self {
        let pair = Self { lab: Lab::new(&["one", "two", "node1"], "node1 np=4") };
        pair.lab.on("head").with("TRUST", TRUST).ok("printenv TRUST >>../site/qmgr");
        pair.postgres("start");
        pair
    }

    /// `one` leads, and `two` stands by.
    pub fn start() -> Self {
        let pair = Self::prepare();
        pair.serve("one");
        pair.await_log("one", "serving as one", 1);
        pair.serve("two");
        pair.await_log("two", "standing by for one", 1);
        pair
    }

    fn postgres(&self, action: &str) {
        self.lab.on("head").with("ACTION", action).ok(POSTGRES);
    }

    fn serve(&self, host: &str) {
        self.lab.start(host, &format!("lanai serve ../site --store {STORE}"));
    }

    pub fn signal(&self, host: &str, signal: &str) {
        self.lab.on(host).ok(&format!("kill -{signal} {SERVER_PID}"));
    }

    fn log(&self, host: &str) -> String {
        self.lab.on("head").read(&format!("../logs/{host}"))
    }

    pub fn await_log(&self, host: &str, words: &str, times: usize) {
        wait_until(&format!("{host} is {words}"), || {
            self.log(host).matches(words).count() >= times
        });
    }

    /// Starts Lanai's mom and trqauthd, and gives a user's shell.
    fn with_lanais_parts(&self) -> Shell {
        self.lab.start_mom("node1", "$pbsserver one\n$pbsserver two");
        for host in ["head", "one", "two"] {
            self.lab.on(host).ok("cd /var/spool; mkdir torque; echo one,two >torque/server_name");
        }
        self.lab.on("head").ok("trqauthd");
        self.lab.wait_for_nodes();
        self.lab.on("head").as_user("ann")
    }

    /// `fault` strikes while one job runs and others come; the standby has taken over when `mend`
    /// is called. All jobs must run once, with ids that end in the first server's name.
    pub fn survive(&self, user: &Shell, fault: impl Fn(), mend: impl Fn()) {
        let long = user.submit("-d .", &format!("echo $PBS_JOBID >>runs; {AWAIT_GO}"));
        user.wait_for_line("runs");
        let mut ids = thread::scope(|scope| {
            let load = scope.spawn(|| submit_while(user, 15, || true));
            wait_until("jobs come and go", || user.read("runs").lines().count() > 2);
            fault();
            user.ok("touch go");
            self.await_log("two", "serving as two", 1);
            user.output(&long);
            mend();
            load.join().unwrap()
        });
        ids.extend([long, user.submit("-d .", "echo $PBS_JOBID >>runs")]);
        assert_each_ran_once(user, &ids);
        assert!(ids.iter().all(|id| id.ends_with(".one")), "{ids:?}");
        assert!(!(self.log("one") + &self.log("two")).contains("secret"));
    }
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn the_standby_takes_over_from_a_leader_that_is_killed() {
    let pair = Pair::start();
    let ann = pair.with_lanais_parts();
    pair.survive(&ann, || pair.signal("one", "KILL"), || ());
    // The dead server's socket is still there.
    assert_contains(&pair.lab.on("one").ok("qstat -B"), &["one"]);

    pair.serve("one");
    pair.await_log("one", "standing by for two", 1);
    let id = pair.lab.on("two").as_user("ann").submit("-h", "hostname");
    pair.signal("two", "TERM");
    pair.await_log("one", "serving as one", 2);
    ann.ok(&format!("qrls {id}"));
    assert_eq!(ann.output(&id), "node1\n");
    assert_eq!(ann.job(&id)["Job_Owner"], "ann@two");
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn a_leader_that_was_frozen_wakes_up_as_the_standby() {
    let pair = Pair::start();
    pair.survive(
        &pair.with_lanais_parts(),
        || pair.signal("one", "STOP"),
        || pair.signal("one", "CONT"),
    );
    pair.await_log("one", "standing by for two", 1);
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn a_leader_that_is_cut_off_steps_down() {
    let pair = Pair::start();
    let mend = || {
        pair.await_log("one", "no longer leads", 1);
        pair.lab.plug("one", true);
    };
    pair.survive(&pair.with_lanais_parts(), || pair.lab.plug("one", false), mend);
    pair.await_log("one", "standing by for two", 1);
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn a_crash_and_an_outage_of_postgresql_are_survived() {
    let pair = Pair::start();
    let ann = pair.with_lanais_parts();
    let mut ids = thread::scope(|scope| {
        let load = scope.spawn(|| submit_while(&ann, 15, || true));
        ann.wait_for_line("runs");
        pair.postgres("restart -m immediate");
        load.join().unwrap()
    });
    ids.push(ann.submit("-d .", &format!("echo $PBS_JOBID >>runs; {AWAIT_GO}")));
    let step_downs = || (pair.log("one") + &pair.log("two")).matches("no longer leads").count();
    let before = step_downs();
    pair.postgres("stop");
    ann.ok("touch go");
    wait_until("nobody leads", || step_downs() > before);
    ann.with("PBS_CLIENTRETRY", "0").run("qstat").refused(1, &["none answers", "two:15001"]);
    pair.postgres("start");
    ids.push(ann.with("PBS_CLIENTRETRY", "50").submit("-d .", "echo $PBS_JOBID >>runs"));
    assert_each_ran_once(&ann, &ids);
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn a_store_moves_to_postgresql_and_back_with_its_jobs() {
    let pair = Pair::prepare();
    let (lab, root) = (&pair.lab, pair.lab.on("head").with("URL", STORE));
    let stop = || root.ok(&format!("kill {SERVER_PID}; flock /var/spool/lanai/server.pid true"));
    let submit = || root.as_user("ann").submit("-h -d .", "echo $PBS_JOBID >>runs");
    lab.start_server();
    let first = submit();
    stop();
    root.run("lanai serve ../site --store $URL").refused(1, &["lanai move-store --to"]);
    let said = root.ok("lanai move-store --to $URL");
    assert_contains(&said, &["to postgres://ben@head:5432/postgres: ", "unfinished jobs 1."]);
    root.run("lanai serve ../site").refused(1, &["it has moved to postgres://ben@head"]);

    pair.serve("head");
    pair.await_log("head", "with the state in postgres://", 1);
    let second = submit();
    assert_contains(&root.ok("LANAI_STORE=$URL lanai backup copy.db"), &["unfinished jobs 2."]);
    lab.on("two")
        .with("URL", STORE)
        .run("lanai move-store --from $URL")
        .refused(1, &["leads there"]);
    stop();
    root.ok("lanai move-store --from $URL");

    lab.start_server();
    lab.start_mom("node1", "$pbsserver head");
    root.ok("qrls 0 1");
    assert_each_ran_once(&root, &[first, second]);
}
