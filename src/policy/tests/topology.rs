//! `TOPOLOGYCFG`.

use super::{clean, complains};
use crate::model::Seconds;

#[test]
fn the_lines_of_a_level_merge_and_it_is_hard_without_a_wait() {
    let policy = clean(
        "TOPOLOGYCFG[a] FEATURES=x,y\nTOPOLOGYCFG[b] FEATURES=s WAIT=00:30:00\n\
         TOPOLOGYCFG[a] FEATURES=z:x\nTOPOLOGYCFG[c] FEATURES=t WAIT=infinity",
    );
    let levels = policy.placement.topology.iter();
    let levels: Vec<_> = levels.map(|it| (it.features.len(), it.boundary.wait)).collect();
    assert_eq!(levels, [(3, None), (1, Some(Seconds(1800))), (1, None)]);
}

#[test]
fn a_feature_that_no_node_has_is_named_with_its_line() {
    let config = "NODECFG[n2] FEATURES=enc2\nTOPOLOGYCFG[f] FEATURES=enc1,enc2,enk3";
    let said = "2: warning: no node has the feature enk3; its group is empty; did you mean enc3?";
    complains(config, Some("n1 enc1\nn2\nn3 enc3"), &[said]);
    complains("TOPOLOGYCFG[f] FEATURES=a", Some("n1"), &["the level is not in force"]);
}

#[test]
fn a_level_that_cannot_be_read_says_why() {
    complains("TOPOLOGYCFG[f] WAIT=10", None, &["is left out: it has no group"]);
    complains("TOPOLOGYCFG[f] FEATURES=a WAIT=soon", None, &["`soon` is not a duration"]);
    complains("TOPOLOGYCFG[f] FEATURES=enc[1-4]", None, &["is not a feature", "is left out"]);
    complains("TOPOLOGYCFG FEATURES=a", None, &["needs an index"]);
}
