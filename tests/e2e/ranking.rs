//! Priorities and fairshare, from a site's files to the commands and back.

use std::fs;

use serde_json::Value;

use crate::support::{Sandbox, assert_contains, eventually};

/// One window is 10000 days, so the file below is current from 2024 to 2052.
const MAUI_CFG: &str = "\
FSPOLICY DEDICATEDPS
FSINTERVAL 10000:00:00:00
CHECKPOINTINTERVAL 1
QUEUETIMEWEIGHT 0
PROCWEIGHT 100
FSACCOUNTWEIGHT 2
ACCOUNTCFG[physics] FSTARGET=50
ACCOUNTCFG[biology] FSTARGET=40+
";
const FILE: &str = "stats/FS.1728000000";
const HISTORY: &str = "acct physics 7500000\nacct biology 2500000\nsched total 10000000\n";

fn cluster() -> Sandbox {
    Sandbox::with_files(&[("maui.cfg", MAUI_CFG), ("nodes", "n1 np=4"), (FILE, HISTORY)])
}

#[test]
fn diagnose_shows_a_sites_history_and_the_priorities_that_follow() {
    let cluster = cluster();
    assert_contains(
        &cluster.ok("diagnose -f"),
        &["\nTotalUsage      100.00 -------  2777.8\n\nACCT\n-------------\n\
           biology*         25.00  40.00+   25.00\n\
           physics*         75.00  50.00    75.00\n"],
    );
    cluster.ok("qmgr -c 'set server scheduling = false'");
    let physics = cluster.submit("-A physics", "true");
    let biology = cluster.submit("-A biology", "true");
    assert_eq!(
        cluster.ok(&format!("setspri -r 500 {physics}")),
        "\njob system priority adjusted\n"
    );
    cluster.run(&format!("setspri 5000 {biology}")).refused(1, &["range 0 - 1000"]);
    cluster.crash("server.pid");
    let number = |id: &str| id.split('.').next().unwrap().to_owned();
    let (physics, biology) = (number(&physics), number(&biology));
    assert_eq!(
        eventually(|| Some(cluster.run("diagnose -p").stdout)
            .filter(|it| !it.is_empty())
            .ok_or("for the server".into())),
        format!(
            "\
diagnosing job priority information (partition: ALL)

Job                    PRIORITY*     FS(Accnt)   Res( Proc)
             Weights   --------       1(    2)     1(  100)

{physics:<20}        550*   33.3(-50.0)  66.7(100.0)
{biology:<20}        130    23.1( 30.0)  76.9(100.0)

Percent Contribution   --------    28.6( 28.6)  71.4( 71.4)

* indicates system prio set on job

"
        )
    );
}

#[test]
fn usage_survives_a_crash_exactly_and_reaches_mauis_file() {
    let cluster = cluster();
    let written = || fs::read_to_string(cluster.home.join(FILE)).unwrap_or_default();
    let id = cluster.submit("-A chemistry -l nodes=1:ppn=3", "sleep 600");
    eventually(|| written().contains("chemistry").then_some(()).ok_or_else(written));
    cluster.crash("server.pid");
    eventually(|| {
        cluster.run(&format!("qdel {id}")).stderr.is_empty().then_some(()).ok_or("for qdel".into())
    });
    let job = cluster.wait_for(&id, "C");
    let time = |name: &str| job[name].as_str().unwrap().parse::<f64>().unwrap();
    let expected = 3.0 * (time("comp_time") - time("start_time"));

    let shares: Value = serde_json::from_str(&cluster.ok("diagnose -f chemistry --json")).unwrap();
    assert_eq!(shares["credentials"][0]["usage"][0], expected);
    let line = format!(
        "\nacct             chemistry {expected:12.3}\nacct               physics  7500000.000\n"
    );
    eventually(|| written().contains(&line).then_some(()).ok_or_else(written));
}
