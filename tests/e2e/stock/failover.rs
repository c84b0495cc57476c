//! Torque's own commands, trqauthd and mom when the standby takes over.

use super::Torque;
use crate::failover::Pair;
use crate::support::{Shell, assert_contains, wait_until};

const LIST: &str = "cd /var/spool/torque; echo one,two >server_name";

fn stock_trqauthd() -> String {
    format!("{}/sbin/trqauthd", Torque::V6_1.prefix().display())
}

/// A user's shell with Torque's commands, for whom this trqauthd vouches.
fn with_stock_parts(pair: &Pair, trqauthd: &str) -> Shell {
    let (lab, torque) = (&pair.lab, Torque::V6_1);
    for host in ["head", "node1"] {
        torque.make_home(lab, host, "$pbsserver two\n$status_update_time 3");
        lab.on(host).ok(&format!("{LIST}; sed -i 's/server head/server one/' mom_priv/config"));
    }
    lab.start("head", trqauthd);
    torque.start(lab, "node1", "pbs_mom");
    let root = lab.on("head").with_commands(&torque.prefix().join("bin"));
    wait_until("trqauthd listens", || root.run("test -S /tmp/trqauthd-unix").code == 0);
    lab.wait_for_nodes();
    root.as_user("ann")
}

#[test]
#[ignore = "needs root, PostgreSQL and LANAI_TORQUE"]
fn stock_parts_follow_when_the_leader_is_killed() {
    let pair = Pair::start();
    let ann = with_stock_parts(&pair, &stock_trqauthd());
    pair.survive(&ann, || pair.signal("one", "KILL"), || ());
    let id = ann.submit("-h", "true");
    let number = id.split('.').next().unwrap();
    assert_contains(&ann.ok(&format!("qstat {number}; qdel {number}")), &[&id]);
}

#[test]
#[ignore = "needs root, PostgreSQL and LANAI_TORQUE"]
fn stock_parts_follow_when_the_leader_is_cut_off() {
    let pair = Pair::start();
    let ann = with_stock_parts(&pair, &stock_trqauthd());
    ann.run_job("", "true");
    pair.lab.plug("one", false);
    pair.await_log("two", "serving as two", 1);
    // Otherwise calls to it hang until the kernel has forgotten its address.
    for host in ["head", "node1"] {
        pair.lab.on(host).ok("ip neigh flush dev eth0");
    }
    assert_eq!(ann.run_job("", "hostname"), "node1\n");
}

#[test]
#[ignore = "needs root, PostgreSQL and LANAI_TORQUE"]
fn lanais_trqauthd_leads_stock_commands_past_a_frozen_leader() {
    let pair = Pair::start();
    let ann = with_stock_parts(&pair, "trqauthd");
    pair.signal("one", "STOP");
    pair.await_log("two", "serving as two", 1);
    let id = ann.submit("", "hostname");
    pair.signal("one", "CONT");
    assert_eq!([ann.output(&id), id], ["node1\n", "0.one"]);
}
