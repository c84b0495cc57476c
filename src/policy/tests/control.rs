//! Preemption, deferral and enforcement.

use super::{clean, complains, with_nodes};
use crate::model::Seconds;
use crate::policy::{Metered, Sanction, Trigger};

#[test]
fn a_usage_limit_may_leave_out_its_later_parts() {
    let config = "RESOURCELIMITPOLICY MEM proc:extendedviolation:cancel:1:00:00";
    let limits = clean(config).control.usage_limits;
    let read = |resource| (limits[&resource].trigger, limits[&resource].sanction);
    assert_eq!(read(Metered::Memory), (Trigger::After(Seconds(0)), Sanction::Requeue));
    assert_eq!(read(Metered::Cores), (Trigger::After(Seconds(3600)), Sanction::Cancel));
}

#[test]
fn a_wrong_value_is_named_and_changes_nothing() {
    for (config, problem) in [
        ("RESOURCELIMITPOLICY PROC MEM:ALWAYS:CANCLE", "CANCLE"),
        ("RESOURCELIMITPOLICY MEM:", "one of ALWAYS"),
        ("RESOURCELIMITPOLICY :é", "one of PROC"),
        ("RESOURCELIMITPOLICY DISK", "DISK is not in force"),
        ("RMCFG[base] SUSPENDSIG=200", "a signal"),
        ("JOBMAXOVERRUN -2", "a duration"),
    ] {
        let control = complains(config, None, &[problem]).control;
        assert!(control.usage_limits.is_empty() && control.suspend_signal.is_none());
        assert_eq!(control.overrun.grace, Seconds(600));
    }
}

#[test]
fn what_maui_did_otherwise_is_listed() {
    let config = "PREEMPTPOLICY CHECKPOINT\nWCVIOLATIONACTION PREEMPT\nJOBMAXOVERRUN -1\n\
        RESOURCELIMITPOLICY MEM:BLOCKEDWORKLOADONLY";
    let changes = with_nodes(config, None).changes;
    assert_eq!(changes.iter().map(|change| change.line.line).collect::<Vec<_>>(), [1, 2, 4]);
}
