use super::*;

fn read(text: &str) -> (Vec<Result<Record, Flaw>>, Reader) {
    let mut reader = Reader::default();
    (text.lines().filter_map(|line| reader.line(line).transpose()).collect(), reader)
}

/// The one job of `text`: when, how long, for whom, and what it asks for.
fn job(text: &str) -> Result<String, Flaw> {
    let it = read(text).0.into_iter().exactly_one().unwrap()?;
    let resources = it.resources.iter().map(|(name, value)| format!("{name}={value}"));
    let extensions = it.extensions.iter().map(|value| format!("x={value}"));
    let queue = it.queue.as_ref().map_or("-", QueueName::as_str);
    let (times, asked) = ((it.submitted.0, it.run_time.0), resources.chain(extensions).join(","));
    let walltime = it.walltime.map_or(0, |it| it.0);
    Ok(format!("{times:?} of {walltime} {}:{} {queue} {asked}", it.user, it.group))
}

fn hosts(text: &str) -> String {
    let hosts = read(text).1.hosts.into_values();
    hosts.map(|it| format!("{} {} {}", it.name, it.cores, it.gpus.unwrap_or(0))).join(", ")
}

#[test]
fn the_reader_follows_the_grammar() {
    crate::syntax::examples::check(include_str!("../../../grammar/trace.ebnf"), |text| {
        read(text).0.into_iter().find_map(Result::err).map(|flaw| flaw.to_string())
    });
}

#[test]
fn an_swf_row_is_read_by_its_header() {
    let row = "1 50 0 9.2 8 -1 -1 6 600 -1 1 3 4 -1 2 -1 -1 -1";
    let header = "\u{feff}; UnixStartTime: 1000\r\n;Queue: 2 long jobs\n; MaxProcs: many\n";
    assert_eq!(
        job(&format!("{header}{row}")).unwrap(),
        "(1050, 10) of 600 user3:group4 long procs=6"
    );
    assert_eq!(job(row).unwrap(), "(1767571250, 10) of 600 user3:group4 queue2 procs=6");
    let unknowns = "; UnixStartTime: 1\n1 0 -1 9 8 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1";
    assert_eq!(job(unknowns).unwrap(), "(1, 9) of 0 nobody:nogroup - procs=8");
}

#[test]
fn each_unusable_swf_row_has_its_reason() {
    let cases = [
        ("-1 0 9 8 -1 -1 8 60 -1 1", Flaw::NoSubmission),
        ("1e300 0 9 8 -1 -1 8 60 -1 1", Flaw::NoSubmission),
        ("5 0 0 8 -1 -1 8 60 -1 1", Flaw::NoRunTime),
        ("5 0 -1 8 -1 -1 8 60 -1 5", Flaw::NoRunTime),
        ("5 0 9 0 -1 -1 -1 60 -1 1", Flaw::NoWidth),
        ("5 0 9 8 -1 -1 8 60 -1 2", Flaw::Partial),
        ("5 0 9 8 -1 -1 8 60 -1", Flaw::Unreadable),
        ("5 0 9 8 -1 -1 8 1:00 -1 1", Flaw::Unreadable),
    ];
    for (fields, flaw) in cases {
        assert_eq!(job(&format!("1 {fields} 1 1 -1 -1 -1 -1 -1")), Err(flaw), "{fields}");
    }
}

fn maui(tasks: u32, per_node: u32, cores_each: u32, extensions: &str) -> String {
    format!(
        "4 0 {tasks} bob staff 7200 Completed [long:1] 100 130 130 250 [NONE] [NONE] [NONE] >= 0M \
         >= 0M [big][ib] 100 {tasks} {per_node} high:high [RESTARTABLE] biology [NONE] {extensions} \
         0 232.08 DEFAULT {cores_each} 200M 0M 0M 0 2140000000 n1:n2 base [NONE] [NONE] [DEFAULT] \
         [NONE] [NONE]"
    )
}

#[test]
fn a_record_of_maui_gives_the_request_back() {
    let asked = |tasks, per_node, cores_each, extensions| {
        let line = job(&maui(tasks, per_node, cores_each, extensions)).unwrap();
        line.strip_prefix("(100, 120) of 7200 bob:staff long ").unwrap().to_owned()
    };
    assert_eq!(asked(8, 4, 1, "[NONE]"), "nodes=2:ppn=4,mem=1600mb,feature=big:ib,qos=high");
    assert_eq!(asked(1, 1, 6, "[NONE]"), "ncpus=6,mem=200mb,feature=big:ib,qos=high");
    assert_eq!(
        asked(3, 0, 1, "GRES:gpu@1; PARTITION:a"),
        "procs=3,mem=600mb,feature=big:ib,qos=high,x=GRES:gpu@1; PARTITION:a"
    );
    assert_eq!(hosts(&maui(8, 4, 1, "[NONE]")), "n1 4 0, n2 4 0");
    assert_eq!(job(&maui(0, 0, 1, "[NONE]")), Err(Flaw::NoWidth));
}

fn ended(more: &str) -> String {
    format!(
        "12/25/2026 11:46:48;S;10.head;user=carol\n12/25/2026 11:47:42;E;10.head;user=carol \
         group=staff jobname=two words queue=batch ctime=90 qtime=90 etime=100 start=110 end=170 \
         Resource_List.walltime=01:00:00 Resource_List.nodect=2 {more}"
    )
}

#[test]
fn an_accounting_record_counts_from_the_end_of_its_holds() {
    let line = ended(
        "exec_host=n1/0-1+n2/6-7 Resource_List.nodes=2:ppn=2:gpus=2 Resource_List.gpus=4 \
         Resource_List.neednodes=2:ppn=2:gpus=2 resources_used.walltime=00:00:50",
    );
    assert_eq!(job(&line).unwrap(), "(100, 50) of 3600 carol:staff batch nodes=2:ppn=2:gpus=2");
    assert_eq!(hosts(&line), "n1 2 2, n2 8 2");
}

#[test]
fn a_total_of_gpus_counts_where_nothing_else_names_them() {
    let cases = [
        ("nodes=gpu1", "nodes=gpu1,gres=gpu:3/job"),
        ("gres=lic:1", "gres=lic:1,gpu:3/job"),
        ("gres=gpus:1", "gres=gpus:1"),
    ];
    for (logged, asked) in cases {
        let line = job(&ended(&format!("Resource_List.{logged} Resource_List.gpus=3")));
        assert_eq!(line.unwrap(), format!("(100, 60) of 3600 carol:staff batch {asked}"));
    }
}
