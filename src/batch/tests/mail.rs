//! Mail about jobs.

use crate::batch::Event;
use crate::batch::mail::{self, Mail};
use crate::batch::testing::Bench;
use crate::model::ExitStatus;

fn sent(bench: &Bench) -> Vec<Mail> {
    let mail = |event: &Event| match event {
        Event::Job(step, job) => mail::compose(step, job, bench.view()),
        _ => None,
    };
    bench.events.iter().filter_map(mail).collect()
}

#[test]
fn the_mail_points_choose_the_news() {
    for (points, status, subjects) in [
        ("abe", 0, "Begun execution,Execution terminated"),
        ("a", 1, ""),
        ("a", -11, "Aborted by PBS Server"),
        ("f", 0, ""),
        ("f", 1, "Execution terminated"),
        ("n", -11, ""),
    ] {
        let mut bench = Bench::new("n1 np=1", "");
        bench.qmgr("set server mail_subject_fmt = %m").unwrap();
        let job = bench.submit(&format!("-W Mail_Points={points}"));
        bench.end(job, ExitStatus(status));
        let mails = sent(&bench);
        let told: Vec<_> = mails.iter().map(|it| &it.text.lines().nth(1).unwrap()[9..]).collect();
        assert_eq!(told.join(","), subjects, "{points} {status}");
    }
}

#[test]
fn the_owner_hears_of_what_others_and_the_server_do() {
    let mut bench = Bench::new("n1 np=1", "");
    let jobs = ["-h", "-h -W Mail_Points=p", "-h -W Mail_Points=n"].map(|it| bench.submit(it));
    bench.submit("-W depend=after:2");
    for (user, job) in ["alice", "root", "root"].into_iter().zip(jobs) {
        bench.qdel(user, job).unwrap();
    }
    let [deleted, aborted] = &sent(&bench)[..] else { panic!("{:?}", sent(&bench)) };
    assert_eq!(
        deleted.text,
        "To: alice@head\nSubject: PBS JOB 2.head\nPrecedence: bulk\n\n\
         PBS Job Id: 2.head\nJob Name:   STDIN\njob deleted\nJob deleted at request of root@head\n"
    );
    assert!(aborted.text.contains("\nAborted by PBS Server\nJob deleted as result of dependency"));
    bench.qmgr("set server mail_domain = never").unwrap();
    assert_eq!(sent(&bench), []);
}

#[test]
fn a_users_text_is_neither_an_option_nor_a_pattern() {
    let mut bench = Bench::new("n1 np=1", "");
    bench
        .qmgr("set server mail_from = pbs, mail_subject_fmt = \"%j in %q\", mail_body_fmt = %j")
        .unwrap();
    let job =
        bench.submit(r"-N %i\nBcc:x -W Mail_Points=b -W Mail_Users=-Cx,a@b.org,|sh,/tmp/f,$(id)");
    let text = "To: a@b.org\nSubject: %i\\nBcc:x in batch\nPrecedence: bulk\n\n%i\\nBcc:x\n".into();
    assert_eq!(sent(&bench), [Mail { from: "pbs".into(), to: vec!["a@b.org".into()], text }]);
    assert_eq!(bench.job(job).description.ignored.len(), 4);
}
