//! `lanai simulate`, through the real binary.

use serde_json::Value;

use crate::support::{Shell, assert_contains, folder_with};

const TRACE: &str = "; MaxProcs: 4
1 0 0 100 2 -1 -1 2 100 -1 1 1 1 -1 -1 -1 -1 -1
2 0 0 100 4 -1 -1 4 100 -1 1 1 1 -1 -1 -1 -1 -1
3 0 0 100 2 -1 -1 2 100 -1 1 2 1 -1 -1 -1 -1 -1
4 0 0 -1 2 -1 -1 2 100 -1 5 2 1 -1 -1 -1 -1 -1
";

#[test]
fn two_sites_are_compared_on_a_gzipped_trace() {
    let folder = folder_with(&[
        ("site/maui.cfg", "SERVERMODE SIMULATION"),
        ("site/nodes", "n1 np=4"),
        ("none.cfg", "BACKFILLPOLICY NONE"),
        ("logs/trace", TRACE),
    ]);
    let shell = Shell::new(folder.path());
    assert_contains(&shell.ok("gzip logs/trace && lanai check site"), &["lanai simulate"]);
    let line = "lanai simulate site --trace logs --against none.cfg";
    let json: Value = serde_json::from_str(&shell.ok(&format!("{line} --json"))).unwrap();
    let figures = [&json["jobs"], &json["unusable_rows"], &json["against"]["mean_wait_s"]];
    assert_eq!(figures.map(Value::as_f64), [3.0, 1.0, 100.0].map(Some));
    assert_eq!((&json["core_utilization"], &json["gpu_utilization"]), (&1.0.into(), &0.0.into()));
    let text = shell.ok(&format!("{line} --report page.html"));
    assert_contains(&text, &["33s      1m 40s    -66.7%", "1: no run time", "logs/trace.gz:5"]);
    assert_contains(&shell.read("page.html"), &["site against none.cfg", "<svg"]);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = folder_with(&[("maui.cfg", ""), ("nodes", "n1"), ("trace", TRACE)]);
    let shell = Shell::new(folder.path());
    shell.ok("gzip < trace | head -c 40 > cut.gz");
    let cases = [
        ("absent --trace trace", "cannot read absent"),
        (". --trace absent", "cannot read absent"),
        (". --trace cut.gz", "cannot read cut.gz"),
        (". --trace nodes", "no usable job"),
        (". --trace trace --nodes maui.cfg", "no node that is online"),
        (". --trace trace --report ./trace", "is an input"),
    ];
    for (arguments, cause) in cases {
        shell.run(&format!("lanai simulate {arguments}")).refused(1, &[cause]);
    }
}
