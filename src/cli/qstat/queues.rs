//! The tables of queues and of servers.

use crate::cli::output::printable;
use crate::cli::status::{field, field_or};
use crate::wire::Object;

pub const QUEUE_HEADING: &str = "\
Queue              Max    Tot   Ena   Str   Que   Run   Hld   Wat   Trn   Ext T   Cpt
----------------   ---   ----    --    --   ---   ---   ---   ---   ---   --- -   ---
";

pub const SERVER_HEADING: &str = "\
Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext   Com Status    \n\
----------------   ---   ---   ---   ---   ---   ---   ---   ---   --- ----------
";

const LIMITS_HEADING: &str = "\
Queue            Memory CPU Time Walltime Node  Run Que Lm  State
---------------- ------ -------- -------- ----  --- --- --  -----
";

pub fn queue_row(queue: &Object) -> String {
    let yes_no = |name| if is_on(queue, name) { "yes" } else { "no" };
    let kind = field_or(queue, "queue_type", "");
    format!(
        "{:<16} {:>5} {:>6} {:>5} {:>5}{} {} {:>5}\n",
        printable(&queue.name),
        field_or(queue, "max_running", "0"),
        field_or(queue, "total_jobs", "0"),
        yes_no("enabled"),
        yes_no("started"),
        unfinished_counts(queue),
        kind.chars().next().map_or("not defined".into(), String::from),
        count(queue, "Complete"),
    )
}

pub fn server_row(server: &Object) -> String {
    format!(
        "{:<16.16} {:>5} {:>5}{} {:>5} {:<10.10}\n",
        printable(&server.name),
        field_or(server, "max_running", "0"),
        field_or(server, "total_jobs", "0"),
        unfinished_counts(server),
        count(server, "Complete"),
        field_or(server, "server_state", ""),
    )
}

/// All of `qstat -q`.
pub fn limits(server: &str, queues: &[Object]) -> String {
    let running = |queue| count(queue, "Running");
    let waiting =
        |queue| ["Queued", "Held", "Waiting"].map(|it| count(queue, it)).iter().sum::<i64>();
    let mut text = format!("\nserver: {}\n\n{LIMITS_HEADING}", printable(server));
    for queue in queues {
        text += &format!(
            "{:<16.16} {:>6.5} {:>8.8} {:>8.8} {:>5.5} {:>3} {:>3} {:>2.2}   {} {}\n",
            printable(&queue.name),
            field_or(queue, "resources_max.mem", "--  "),
            field_or(queue, "resources_max.cput", "--   "),
            field_or(queue, "resources_max.walltime", "--   "),
            field_or(queue, "resources_max.nodect", "-- "),
            running(queue),
            waiting(queue),
            field_or(queue, "max_running", "--"),
            if is_on(queue, "enabled") { 'E' } else { 'D' },
            if is_on(queue, "started") { 'R' } else { 'S' },
        );
    }
    let running: i64 = queues.iter().map(running).sum();
    let waiting: i64 = queues.iter().map(waiting).sum();
    text + &format!("{0:47}----- -----\n{0:47}{running:>5} {waiting:>5}\n", "")
}

fn is_on(queue: &Object, name: &str) -> bool {
    field(queue, name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn unfinished_counts(object: &Object) -> String {
    ["Queued", "Running", "Held", "Waiting", "Transit", "Exiting"]
        .map(|state| format!(" {:>5}", count(object, state)))
        .concat()
}

/// A number of `state_count`, which reads `Transit:0 Queued:4 ...`. Torque's can go below zero.
fn count(object: &Object, state: &str) -> i64 {
    (field_or(object, "state_count", "").split(' '))
        .find_map(|entry| entry.strip_prefix(state)?.strip_prefix(':')?.parse::<i32>().ok())
        .map_or(0, i64::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::status::object;
    use crate::wire::ObjectKind;

    const COUNTS: &str =
        "state_count = Transit:0 Queued:4 Held:3 Waiting:0 Running:1 Exiting:0 Complete:0 ";

    fn batch() -> Object {
        let lines = ["queue_type = Execution", "total_jobs = 8", COUNTS];
        let open = ["enabled = True", "started = True"];
        object(ObjectKind::Queue, "batch", &[&lines[..], &open].concat())
    }

    #[test]
    fn rows_are_as_torque_prints_them() {
        assert_eq!(
            queue_row(&batch()),
            "batch                0      8   yes   yes     4     1     3     0     0     0 E     0\n"
        );
        let lines = ["server_state = Active", "total_jobs = 8", COUNTS];
        assert_eq!(
            server_row(&object(ObjectKind::Server, "head", &lines)),
            "head                 0     8     4     1     3     0     0     0     0 Active    \n"
        );
    }

    #[test]
    fn limits_are_as_torque_prints_them() {
        let lines = ["resources_max.mem = 64gb", "resources_max.walltime = 48:00:00", COUNTS];
        assert_eq!(
            limits("head", &[object(ObjectKind::Queue, "gpu", &lines), batch()]),
            "
server: head

Queue            Memory CPU Time Walltime Node  Run Que Lm  State
---------------- ------ -------- -------- ----  --- --- --  -----
gpu                64gb    --    48:00:00   --    1   7 --   D S
batch              --      --       --      --    1   7 --   E R
                                               ----- -----
                                                   2    14
"
        );
    }

    #[test]
    fn a_count_is_never_cut() {
        let server = object(ObjectKind::Server, "head", &["state_count = Queued:123456 "]);
        assert!(server_row(&server).contains(" 123456 "));
    }
}
