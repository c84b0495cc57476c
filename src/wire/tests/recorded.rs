//! Short messages that Torque 2.5.13 and 6.1.3 sent.

use crate::model::MomPorts;
use crate::wire::*;

/// Decodes `text` to its last byte.
fn decoded<M: Message>(text: &str) -> M {
    let mut rest = text.as_bytes();
    let message = M::decode(&mut rest).unwrap();
    assert!(rest.is_empty(), "{text}");
    message
}

/// The same, for a text that must also be what Lanai writes.
fn exact<M: Message>(text: &str) -> M {
    let message: M = decoded(text);
    assert_eq!(String::from_utf8(message.encode()).unwrap(), text);
    message
}

#[test]
fn a_submission_in_version_one() {
    let script: Request = exact("+2+1+3+5carol+0+02+21+02+21#!/bin/sh\necho hello\n+0");
    assert_eq!((script.version, script.user.as_str()), (Version::One, "carol"));
    assert_eq!(Some(script.body), Body::script_chunks("", b"#!/bin/sh\necho hello\n").next());
    for (text, action) in [
        ("+2+1+4+5carol+63.head+0", JobAction::ReadyToCommit),
        ("+2+1+5+5carol+63.head+0", JobAction::Commit),
    ] {
        assert_eq!(exact::<Request>(text).body, Body::Job(action, "3.head".into()));
    }
    for (text, answer) in [
        ("+2+1+0+0+2+65.head", Answer::Queued("5.head".into())),
        ("+2+1+0+0+3+65.head", Answer::ReadyToCommit("5.head".into())),
        ("+2+1+0+0+4+65.head", Answer::Committed("5.head".into())),
    ] {
        assert_eq!(exact::<Reply>(text), Reply::new(Version::One, Ok(answer)));
    }
}

#[test]
fn a_submission_in_version_two() {
    let request: Request = exact(
        "+2+22+29+5carol+0+0+22+14+8Job_Name+0+4gres+0\
         2+282+13Resource_List+1+5nodes+71:ppn=2+0+0",
    );
    let attributes = vec![
        Attribute::new("Job_Name", "gres"),
        Attribute::resource("Resource_List", "nodes", "1:ppn=2"),
    ];
    let (style, job, destination) = (Submission::Streamed, String::new(), String::new());
    assert_eq!(
        request,
        Request::new("carol", Body::QueueJob { style, job, destination, attributes })
    );
    assert_eq!(
        exact::<Request>("+2+22+31+5carol+0+0+8+720.head+8sleep 8\n+0").body,
        Body::JobScript { style, chunk: 0, job: "20.head".into(), data: "sleep 8\n".into() }
    );
}

#[test]
fn requests_are_written_as_they_were_read() {
    for (kind, text) in [
        (6, "+2+2+6+4root+1+2+722.head+0+12+34MAUI_INFO:  job cancelled by user\n"),
        (8, "+2+1+8+5carol+99999.head+0"),
        (9, "+2+2+9+5carol+2+3+5node2+12+14+5state+0+7offline+2+0"),
        (11, "+2+22+11+3bob+2+2+61.head+12+11+8Job_Name+0+1x+0+0"),
        (12, "+2+22+12+5carol+61.head+3gpu+0"),
        (14, "+2+22+14+4root+722.head+0"),
        (15, "+2+12+15+4root+65.head2+24node10:ppn=2+node2:ppn=2+0+0"),
        (16, "+2+22+16+5carol+0+0"),
        (17, "+2+22+17+4root+2+0"),
        (19, "+2+22+19+4root+0+0+12+15exec_queue_only"),
        (20, "+2+12+20+4root+0+0+0"),
        (21, "+2+22+21+4root+0+0+0"),
        (50, "+2+22+50+5carol+61.head+62.head+0"),
        (54, "+2+22+542+10PBS_Server+718.head+5carol+5carol+0+0+1+3+7/tmp/in2+11head:/tmp/a+0"),
        (56, "+2+22+56+7pbs_mom+713.head-2+12+232+14resources_used+1+3mem+30kb+0+0"),
        (58, "+2+22+58+4root+0+0+0"),
        (59, "+2+12+59+5carol"),
    ] {
        assert_eq!(exact::<Request>(text).body.kind(), kind);
    }
}

#[test]
fn replies_are_written_as_they_were_read() {
    let selected =
        Answer::Selected(["1.head", "3[0].head", "3[1].head", "2.head"].map(Into::into).into());
    let refusal = Rejection { code: Code::UNKNOWN_QUEUE, text: "Unknown queue".into() };
    for (text, result) in [
        ("+2+2+0+0+1", Ok(Answer::Done)),
        ("+2+2+0+4+5+4+61.head+93[0].head+93[1].head+62.head", Ok(selected)),
        ("+2+2+0+0+8+4head", Ok(Answer::Located("head".into()))),
        ("+2+25+15020+0+72+13Unknown queue", Err(refusal)),
    ] {
        assert_eq!(exact::<Reply>(text), Reply::new(Version::Two, result));
    }
    let attributes = vec![Attribute::new("session_id", 7286)];
    assert_eq!(
        exact::<Reply>("+2+1+0+0+6+1+2+65.head+12+162+10session_id+0+47286+0").answer,
        Answer::Status(vec![Object { kind: ObjectKind::Job, name: "5.head".into(), attributes }])
    );
}

#[test]
fn the_quirks_of_stock_programs_are_accepted() {
    // trqauthd counts the one digit of a length.
    let vouch: Request = decoded("+2+22+491+3bob5+48326+0");
    assert_eq!(vouch, Request::new("bob", Body::AuthenticateUser { port: 48326 }));
    // qstat gives an attribute without a value too small a size.
    assert_eq!(
        decoded::<Request>("+2+22+64+5carol+12+16+9User_List+0+5carol+4+1+6+5queue+0+0+0+0").body,
        Body::SelectStatus {
            criteria: vec![Attribute::new("User_List", "carol").with(Operator::Equal)],
            wanted: vec![Attribute::new("queue", "")],
        }
    );
}

#[test]
fn a_mom_and_the_server_exchange_status_and_hierarchy() {
    let ports = MomPorts { service: 15002, manager: 15003 };
    assert_eq!(
        exact::<Incoming>("+4+3+45+150025+150032+10node=node1+6jobs= 2+11END_OF_LINE"),
        Incoming::Node(NodeMessage::Status(NodeStatus {
            ports,
            items: vec!["node=node1".into(), "jobs= ".into()]
        }))
    );
    assert_eq!(exact::<StatusReceipt>("+4+3+4+0"), StatusReceipt(Code::OK));
    assert_eq!(
        exact::<NodeMessage>("+4+3+2+4<sp>+4<sl>2+11node1:15003+5</sl>+5</sp>2+11END_OF_LINE"),
        NodeMessage::hierarchy([(&"node1".into(), ports)].into_iter())
    );
}

#[test]
fn a_mom_lists_jobs_of_which_it_knows_no_usage() {
    let list =
        "jobs={\n   \"1.head\" : null,\n   \"2.head\" : {\n      \"cput\" : \"3\"\n   }\n}\n";
    let status = NodeStatus { ports: MomPorts::default(), items: vec![list.into()] };
    let used = JobReport { cput: Some("3".into()), ..JobReport::default() };
    let expected = [("1.head".into(), JobReport::default()), ("2.head".into(), used)];
    assert_eq!(status.jobs().unwrap(), expected.into());
}
