//! `setres`, `releaseres`, `showbf` and `diagnose -r`.

use crate::support::{Sandbox, assert_contains, eventually, wait_until};

fn asked(cluster: &Sandbox, question: &str) -> Result<String, String> {
    let said = cluster.run(question);
    if said.code == 0 { Ok(said.stdout) } else { Err(said.stderr) }
}

#[test]
fn a_reservation_keeps_a_job_waiting_until_it_is_released() {
    let cluster = Sandbox::start("", "n1 np=4\nn2 np=4");
    let created = cluster.ok("setres -n course -u ann:bob -s +1:00:00 -d 2:00:00 n1 n2");
    let text = "reservation 'course.0' created on 2 nodes (8 tasks)\nn1:1\nn2:1\n";
    assert_eq!(created, format!("reservation created\n\n\n{text}\n\n"));
    cluster.crash("server.pid");
    assert_contains(
        &eventually(|| asked(&cluster, "diagnose -r")),
        &["    ACL: RES==course= USER==ann+:==bob+ \n"],
    );
    let all = "\n  8 procs available with no timelimit\n";
    wait_until("the nodes are back", || cluster.ok("showbf -u ann").contains(all));
    assert_contains(&cluster.ok("showbf -d 2:00:00"), &["\nno procs available\n"]);
    assert_contains(&cluster.ok("showbf -v"), &["node n2 is blocked by reservation course.0 in "]);

    let id = cluster.submit("-l walltime=2:00:00", "sleep 600");
    assert_contains(&cluster.ok("showq -v"), &["reservation course.0 (set by "]);
    let released = cluster.run("releaseres nosuch.0 course.0");
    assert_eq!(released.code, 1);
    assert_contains(&released.stdout, &["released User reservation 'course.0'"]);
    assert_contains(&released.stderr, &["cannot locate reservation 'nosuch.0'"]);
    cluster.wait_for(&id, "R");
}

#[test]
fn an_unreadable_time_reserves_nothing() {
    let cluster = Sandbox::start("", "n1 np=4");
    cluster.run("setres -s nonsense n1").refused(1, &["'setres' failed", "is not a time"]);
    assert_contains(&cluster.ok("diagnose -r --json"), &["\"reservations\": []"]);
}

#[test]
fn a_node_centric_site_sees_nodes_in_showbf_and_showq() {
    let cluster = Sandbox::start("DISPLAYFLAGS NODECENTRIC", "n1 np=4\nn2 np=4\nn3 np=4");
    assert_contains(&cluster.ok("showbf"), &["\n  3 nodes available with no timelimit\n"]);
    let id = cluster.submit("-l nodes=2:ppn=4", "sleep 600");
    cluster.wait_for(&id, "R");
    let running = cluster.ok("showq -r");
    assert_contains(&running, &["MHost Nodes ", "1 Jobs       2 of     3 Nodes Active (66.67%)"]);
    let row = running.lines().nth(2).unwrap();
    assert_eq!(row.split_whitespace().nth(9), Some("2"), "{running}");
    assert_contains(&cluster.ok("showbf -r 5"), &["\nno nodes available\n"]);
}
