//! Jobs that one user submits for another.

use crate::batch::status;
use crate::batch::testing::{Bench, caller};
use crate::model::JobId;
use crate::wire::{Attribute, Code, Rejection};

/// As the daemon takes a submission.
fn qsub(bench: &mut Bench, user: &str, given: &[(&str, &str)]) -> Result<JobId, Rejection> {
    let mut attributes = given.iter().map(|(name, value)| Attribute::new(name, value)).collect();
    let user = caller(user).acting_for(&mut attributes, bench.view())?.user;
    bench.qsub_with(user.as_str(), "", &attributes)
}

fn owner_and_user(bench: &Bench, id: JobId) -> [String; 2] {
    let job = status::job(bench.view(), bench.job(id), &[], bench.now, || None);
    ["Job_Owner", "euser"].map(|name| Attribute::find(&job.attributes, name).unwrap().text().into())
}

#[test]
fn a_job_runs_as_another_user_only_where_the_server_allows_that() {
    let mut bench = Bench::new("n1", "ADMIN2 dave");
    let refusal =
        |bench: &mut Bench, user| qsub(bench, "alice", &[("User_List", user)]).unwrap_err().text;
    assert!(refusal(&mut bench, "bob").contains("since the server's allow_proxy_user is off"));
    bench.qmgr("set server allow_proxy_user = true, operators = carol@login").unwrap();
    assert!(refusal(&mut bench, "bob").contains("since head is not in submit_hosts"));
    bench.qmgr("set server submit_hosts = head, acl_roots = root").unwrap();
    for admin in ["root", "carol", "dave"] {
        assert!(refusal(&mut bench, admin).contains("is an administrator"), "{admin}");
    }
    let job = qsub(&mut bench, "alice", &[("User_List", "eve,bob@head")]).unwrap();
    assert_eq!(owner_and_user(&bench, job), ["alice@head", "bob"]);
    assert_eq!(bench.qdel("eve", job).unwrap_err().code, Code::NOT_PERMITTED);
    bench.qdel("alice", job).unwrap();
}

#[test]
fn a_request_cannot_name_its_owner() {
    let mut bench = Bench::new("n1", "");
    let job = qsub(&mut bench, "alice", &[("Job_Owner", "bob@head")]).unwrap();
    assert_eq!(owner_and_user(&bench, job), ["alice@head", "alice"]);
}

#[test]
fn a_manager_may_choose_a_number_that_no_job_has_had() {
    let mut bench = Bench::new("n1", "");
    let mut numbered = |user, id| {
        qsub(&mut bench, user, &[("proxy_user", "bob"), ("job_id", id)]).map_err(|it| it.code)
    };
    assert_eq!([numbered("root", "70"), numbered("root", "7")], [Ok(JobId(70)), Ok(JobId(7))]);
    assert_eq!(numbered("root", "70"), Err(Code::JOB_EXISTS));
    assert_eq!(numbered("root", "8[]"), Err(Code::BAD_VALUE));
    assert_eq!(numbered("bob", "8"), Err(Code::NOT_PERMITTED));
    assert_eq!(bench.submit(""), JobId(71));
}

#[test]
fn no_spelling_lets_a_user_choose_a_number_or_become_a_manager() {
    let mut bench = Bench::new("n1", "");
    let mut chosen = vec![Attribute::resource("job_id", "x", "70")];
    let refusal = caller("bob").acting_for(&mut chosen, bench.view()).map(drop).unwrap_err();
    assert_eq!(refusal.code, Code::NOT_PERMITTED);
    bench.qmgr("set server allow_proxy_user = true, submit_hosts = head").unwrap();
    for managers in ["+carol@login", "*@head"] {
        bench.qmgr(&format!("set server managers = \"{managers}\"")).unwrap();
        let refusal = qsub(&mut bench, "bob", &[("User_List", "carol")]).unwrap_err();
        assert!(refusal.text.contains("is an administrator"), "{managers}");
    }
}

#[test]
fn admin3_for_all_makes_nobody_an_administrator() {
    let mut bench = Bench::new("n1", "ADMIN3 ALL\nADMIN2 dave");
    bench.qmgr("set server allow_proxy_user = true, submit_hosts = head").unwrap();
    let mut may_be = |user| qsub(&mut bench, "alice", &[("User_List", user)]).is_ok();
    assert_eq!([may_be("bob"), may_be("dave")], [true, false]);
}
