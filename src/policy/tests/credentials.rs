//! `USERCFG` and its kin.

use super::{clean, complains, with_nodes};
use crate::model::Credential;
use crate::policy::FairshareMode;

#[test]
fn qoscfg_beats_the_old_lines_wherever_it_stands() {
    let policy = clean("QOSCFG[1] PRIORITY=-5 FSTARGET=2.5+\nQOSPRIORITY[1] 7\nQOSXFWEIGHT[1] 3");
    let qos = &policy.credentials.named[&Credential::Qos("1".into())];
    let target = qos.fairshare.as_ref().unwrap();
    assert_eq!((qos.priority, qos.expansion_weight), (Some(-5), 3));
    assert_eq!((target.value, target.mode), (2.5, FairshareMode::Floor));
}

#[test]
fn a_list_may_have_a_range_of_numbered_levels() {
    let policy = clean("USERCFG[ann] QLIST=2-4,low-cost").credentials;
    let known = ["1", "2", "4", "low-cost"].map(|name| policy.knows_qos(&name.into()));
    assert_eq!(known, [false, true, true, true]);
}

#[test]
fn what_cannot_be_read_or_surprises_is_reported() {
    for (line, said) in [
        ("USERCFG[ann] MAXJOB=many", "error: `many` is not a number"),
        ("USERCFG[ann] MAXJOB=2,", "is missing"),
        ("USERCFG[ann] MAXJOB=0", "warning: 0 means that no limit is set"),
        ("USERCFG[ann] MAXJOB=4,2", "warning: the soft limit is above the hard one"),
        ("USERCFG[ann] MAXJOB[USER]=1", "error: this line is about one user already"),
        ("USERCFG[ann] MAXPROC[CLAS]=1", "did you mean CLASS?"),
        ("USERCFG[ann] FSTARGET=NaN", "error: `NaN` is not a number"),
        ("USERCFG[ann] QDEF=a:b", "error: `a:b` is not one name"),
        ("QOSCFG[x] QFLAGS=PREEMTEE", "did you mean PREEMPTEE?"),
        ("QOSCFG[x] QFLAGS=RUNNOW", "had no effect in Maui"),
    ] {
        complains(line, None, &[said]);
    }
}

#[test]
fn only_the_lines_that_maui_botched_are_listed_as_changed() {
    let changes = |line| with_nodes(line, None).changes.len();
    let botched = [
        "CLASSCFG[DEFAULT] MAXJOB=1",
        "USERCFG[ann] MAXNODE=1",
        "USERCFG[ann] MAXMEM=1",
        "USERCFG[ann] MAXWC=72:00:00",
        "USERCFG[DEFAULT] PLIST=a",
        "QOSCFG[x] MAXJOBPERUSER=1",
        "GROUPCFG[DEFAULT] MAXIJOB=1",
        "MAXPROCPERGROUPCOUNT 4",
    ];
    assert_eq!(botched.map(changes), [1; 8]);
    let sound =
        ["USERCFG[DEFAULT] MAXIJOB=1 MAXWC=600", "CLASSCFG[x] MAXJOB[USER]=1 MAXPROCPERUSER=2"];
    assert_eq!(sound.map(changes), [0; 2]);
}

#[test]
fn a_limit_on_a_generic_resource_names_one_that_exists() {
    for (limit, said) in [
        ("MAXGRES=2", "MAXGRES needs a resource; write MAXGRES[gpu]=4"),
        ("MAXGRES[gpuu]=2", "no node or pool has the resource gpuu; did you mean gpu?"),
        ("MAXIGRES[gpu:a100]=2", "`a100` is not one of USER"),
        ("MAXGRES[gpu]=many", "`many` is not a number"),
    ] {
        super::complains(&format!("USERCFG[u] {limit}"), None, &[said]);
    }
}
