//! The guards and limits of docs/security.md that no other file tests.

use std::fs;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::network::cluster;
use crate::support::{Sandbox, Wire, assert_contains, number, string};

#[test]
fn silent_and_slow_connections_starve_nobody() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let cluster = Sandbox::start("", "n1");
    let (oldest, mut others) = (Wire::tcp(&cluster), Vec::new());
    for count in 0..1100 {
        others.push(Wire::tcp(&cluster));
        others[count].offer(&"+2+22+19+3ann"[..count % 13]);
    }
    assert_contains(&oldest.last_words(), &["15134", "too many connections are open"]);
    assert_eq!(cluster.run_job("", "echo served"), "served\n");
    assert_contains(&Wire::tcp(&cluster).finish("+2+22+21+3ann+0+0+0"), &["nobody has vouched"]);
}

#[test]
fn unfinished_requests_cannot_fill_the_servers_memory() {
    let cluster = Sandbox::start("", "n1");
    let most_of_one = format!("+2+23+200+3ann{}{}", number(4 << 20), " ".repeat(4_000_000));
    let hoard = |_| {
        let mut wire = Wire::unix(&cluster);
        wire.offer(&most_of_one);
        wire
    };
    let mut wires: Vec<_> = (0..40).map(hoard).collect();
    assert_contains(&wires.remove(0).last_words(), &["15134", "take too much memory"]);
    assert_eq!(cluster.run_job("", "echo served"), "served\n");
}

#[test]
fn requests_past_a_limit_are_refused() {
    let cluster = Sandbox::start("", "n1");
    let user = string(cluster.ok("id -un").trim());
    let wanted = format!("+2+22+19{user}+0{}", number(1025));
    assert_contains(&Wire::unix(&cluster).finish(wanted), &["above the limit of 1024"]);

    let chunk = |at| {
        let size = number(4 << 20);
        format!("+2+2+3{user}{}+0{size}+0{size}{}+0", number(at), "#".repeat(4 << 20))
    };
    let script = format!("+2+2+1{user}+0+0+0+0{}", (0..5).map(chunk).collect::<String>());
    assert_contains(&Wire::unix(&cluster).finish(script), &["larger than 16 MB"]);

    let mut stranger = Wire::tcp(&cluster);
    stranger.offer(&"+2+22+21+3ann+0+0+0".repeat(17));
    assert_eq!(stranger.last_words().matches("Not authenticated").count(), 16);
    assert_eq!(cluster.ok("qstat"), "");
}

#[test]
fn commands_refuse_endless_input_and_numbers_out_of_range() {
    let cluster = Sandbox::start("", "n1");
    let refuses = |line: &str, words| {
        let said = cluster.run(line);
        assert!(matches!(said.code, 1..=100 | 102..124 | 138..), "{line}: {said:#?}");
        assert_contains(&said.stderr, &[words]);
    };
    refuses("qsub /dev/zero", "larger than 16 MiB");
    refuses("qmgr </dev/zero", "line 1 has more than 4 MiB");
    refuses("momctl -f /dev/zero -d 0", "more than 4 MiB");
    refuses("lanai check /dev/zero", "more than 64 MB");
    refuses("echo | qsub -t 0-2000000000", "limit is 4000000");
    refuses("echo | qsub -l walltime=99999999999999999999", "walltime");
    refuses("echo | qsub -l mem=18446744073709551615tb", "mem");
    refuses("echo | qsub -l nodes=4294967295:ppn=4294967295", "exceeds queue resource limits");
    refuses("echo | qsub -A $(printf %70000d 1 | tr ' ' x)", "longer than 65536");
    let long = ["other", "place", "sid", "tid", "trig", "trl", "var", "image", "jgroup"];
    let long = long.map(|name| format!("-l {name}=$long")).join(" ");
    refuses(&format!("long=$(printf %65000d 1 | tr ' ' x); echo | qsub {long}"), "limit of 524288");

    let filter = cluster.folder.join("filter");
    fs::write(cluster.home.join("torque.cfg"), format!("SUBMITFILTER {}", filter.display()))
        .unwrap();
    refuses("echo 'exec yes' >filter; chmod +x filter; echo | qsub", "printed more than 16 MiB");
    assert_eq!(cluster.ok("qstat"), "");
}

#[test]
fn shell_characters_in_names_and_paths_stay_text() {
    let cluster = Sandbox::start("", "n1");
    let shell = cluster.with("TEXT", "a;touch${IFS}ran;$(touch${IFS}ran)`touch${IFS}ran`|b");
    let options = r#"-N "$TEXT" -A "$TEXT" -M "$TEXT" -m be -F "$TEXT" -v TEXT -j oe -o "$TEXT""#;
    let id = shell.submit(options, r#"test "$1" = "$TEXT" && test "$PBS_JOBNAME" = "$TEXT""#);
    assert_eq!(shell.wait_for(&id, "C")["exit_status"], "0");
    assert_eq!(shell.ok(r#"ls | grep -cxF "$TEXT"; ls | wc -l"#), "1\n1\n");
}

#[test]
fn no_control_character_of_a_job_reaches_a_terminal_or_a_log() {
    let cluster = Sandbox::start("", "n1");
    let shell = cluster.with("TEXT", "a\x1b[2Jb");
    let id = shell.submit("-v TEXT", "sleep 600");
    shell.wait_for(&id, "R");
    for command in ["qstat -f -1", "qstat -x"] {
        assert_contains(&shell.ok(command), &[r"TEXT=a\u{1b}[2Jb"]);
    }
    shell.ok(&format!(r#"qdel -m "$TEXT" {id}"#));
    assert_contains(shell.wait_for(&id, "C")["comment"].as_str().unwrap(), &["a [2Jb"]);
    assert!(!shell.ok(r#"cat "$LANAI_HOME"/server_logs/*"#).contains('\x1b'));
}

#[test]
#[ignore = "needs root"]
fn a_mom_obeys_neither_a_strangers_root_nor_its_own_users() {
    let lab = cluster();
    let ann = lab.on("head").as_user("ann");
    let id = ann.submit("-l nodes=node1", "echo >ready; sleep 600");
    ann.wait_for_line("ready");
    let clear = format!("momctl -h node1 -c {id}");
    for shell in [lab.on("stranger"), lab.on("node2"), lab.on("node1").as_user("ben")] {
        assert_ne!(shell.run(&clear).code, 0);
    }
    let logged = lab.on("node1").ok("cat ../logs/node1 /var/spool/torque/mom_logs/* || true");
    assert_contains(&logged, &["is not a privileged port of the server"]);
    assert_eq!(ann.job(&id)["job_state"], "R");
    lab.on("head").ok(&clear);
    ann.wait_for(&id, "C");
}

#[test]
#[ignore = "needs root"]
fn planted_links_reach_only_what_their_user_could() {
    let lab = cluster();
    let (root, ann) = (lab.on("head"), lab.on("head").as_user("ann"));
    root.ok("umask 077; echo secret >roots; mkdir vault; touch vault/key");
    ann.ok("ln -s roots link; ln -s vault folder; ln -s roots kept.o0");
    let comment = |options: &str| {
        let job = ann.wait_for(&ann.submit(&format!("-l nodes=node1 {options}"), "echo mine"), "C");
        job["comment"].as_str().unwrap_or_default().to_owned()
    };
    let here = root.folder.display();
    for options in [
        "-N kept -k o".into(),
        "-j oe -o link".into(),
        "-j oe -o folder/new".into(),
        format!("-W stagein=copy@node1:{here}/folder/key"),
        format!("-W stageout=.profile@node1:{here}/link"),
    ] {
        assert_contains(&comment(&options), &["Permission denied"]);
    }
    assert_eq!(root.ok("cat roots; ls vault; ls copy 2>/dev/null || true"), "secret\nkey\n");

    let plant = "spool=$(dirname $PBS_NODEFILE); for file in $PBS_JOBID.OU $PBS_JOBID.SC end.draft ../new; do
        ln -sf $HOME/roots $spool/$file 2>/dev/null || echo refused; done";
    assert_eq!(ann.run_job("-l nodes=node1", plant), "refused\n".repeat(4));
}
