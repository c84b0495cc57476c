//! A site's own program, linked to the stock libtorque.

use super::{Cluster, LEAVES_SELECTOR, Torque};

/// Builds `client.c` against `torque`, and runs the job that it submits on a mom of 6.1.
pub fn run_a_program_linked_to(torque: Torque) {
    let Cluster { lab: _lab, root, ann } =
        Cluster::of(torque, Torque::V6_1, &["node1"], LEAVES_SELECTOR);
    let compile = r#"printf %s "$SOURCE" >client.c
        cc -o client client.c -I"$TORQUE/include" -L"$TORQUE/lib" -Wl,-rpath,"$TORQUE/lib" -ltorque"#;
    root.with("SOURCE", include_str!("client.c")).with("TORQUE", torque.prefix()).ok(compile);

    let said = ann.ok("echo 'echo $CUDA_VISIBLE_DEVICES' >script; OUTPUT=head:$PWD/out ./client");
    let expected = "head default_queue=batch\nbatch queue_type=Execution\nnode1 np=4\n\
                    0.head job_state=H\n0.head Job_Name=second\n0.head is at head\n\
                    an unknown job gives 15001\n";
    assert_eq!(said, expected);
    assert_eq!(ann.wait_for("0", "C")["exit_status"], "0");
    assert_eq!(ann.read("out"), "0,1\n");
}

#[test]
#[ignore = "needs root, a C compiler and LANAI_TORQUE"]
fn a_program_works_through_the_libtorque_of_6_1() {
    run_a_program_linked_to(Torque::V6_1);
}
