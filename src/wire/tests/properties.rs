//! What must hold for any message, and for any bytes.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::model::MomPorts;
use crate::wire::*;

/// Rich in what looks like DIS itself.
fn text() -> impl Strategy<Value = String> {
    "[-+0-9aé\n]{0,12}"
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..24)
}

/// Any variant of an enum, by its `from_repr`.
fn variant<T: Clone + Debug + 'static>(from: fn(u8) -> Option<T>) -> impl Strategy<Value = T> {
    select((0..=u8::MAX).filter_map(from).collect::<Vec<_>>())
}

fn version() -> impl Strategy<Value = Version> {
    select(vec![Version::One, Version::Two])
}

fn attributes() -> impl Strategy<Value = Vec<Attribute>> {
    let parts = (text(), option::of(text()), bytes(), variant(Operator::from_repr));
    let attribute = parts.prop_map(|(name, resource, value, operator)| Attribute {
        name,
        resource,
        value: value.into(),
        operator,
    });
    vec(attribute, 0..3)
}

fn manage() -> impl Strategy<Value = Manage> {
    (variant(Verb::from_repr), variant(ObjectKind::from_repr), text(), attributes())
        .prop_map(|(verb, kind, name, attributes)| Manage { verb, kind, name, attributes })
}

fn copy_files() -> impl Strategy<Value = CopyFiles> {
    let file = (any::<u8>(), text(), text());
    let files = vec(file.prop_map(|(kind, local, remote)| FilePair { kind, local, remote }), 0..3);
    (text(), text(), text(), text(), variant(Direction::from_repr), files).prop_map(
        |(job, owner, user, group, direction, files)| CopyFiles {
            job,
            owner,
            user,
            group,
            direction,
            files,
        },
    )
}

fn body() -> impl Strategy<Value = Body> {
    let style = || select(vec![Submission::Committed, Submission::Streamed]);
    prop_oneof![
        (style(), text(), text(), attributes()).prop_map(
            |(style, job, destination, attributes)| {
                Body::QueueJob { style, job, destination, attributes }
            }
        ),
        (style(), any::<u32>(), text(), bytes()).prop_map(|(style, chunk, job, data)| {
            Body::JobScript { style, chunk, job, data: data.into() }
        }),
        (variant(JobAction::from_repr), text()).prop_map(|(action, job)| Body::Job(action, job)),
        (variant(ManageAction::from_repr), manage()).prop_map(|(act, it)| Body::Manage(act, it)),
        (text(), text()).prop_map(|(job, destination)| Body::MoveJob { job, destination }),
        (text(), text()).prop_map(|(first, second)| Body::OrderJob { first, second }),
        (text(), text()).prop_map(|(job, hosts)| Body::RunJob { job, hosts }),
        (text(), text()).prop_map(|(job, signal)| Body::SignalJob { job, signal }),
        (text(), text()).prop_map(|(job, hosts)| Body::AsyncRunJob { job, hosts }),
        (text(), text()).prop_map(|(job, signal)| Body::AsyncSignalJob { job, signal }),
        (text(), any::<u8>(), bytes()).prop_map(|(job, streams, text)| Body::MessageJob {
            job,
            streams,
            text: text.into()
        }),
        attributes().prop_map(|criteria| Body::SelectJobs { criteria }),
        (attributes(), attributes())
            .prop_map(|(criteria, wanted)| Body::SelectStatus { criteria, wanted }),
        any::<i32>().prop_map(|manner| Body::Shutdown { manner }),
        (variant(ObjectKind::from_repr), text(), attributes())
            .prop_map(|(kind, name, wanted)| Body::Status { kind, name, wanted }),
        any::<u16>().prop_map(|port| Body::AuthenticateUser { port }),
        (any::<u16>(), text()).prop_map(|(port, credential)| Body::Munge { port, credential }),
        copy_files().prop_map(Body::CopyFiles),
        (text(), any::<i64>(), attributes()).prop_map(|(job, exit_status, attributes)| {
            Body::Obituary { job, exit_status, attributes }
        }),
        Just(Body::Disconnect),
        text().prop_map(|json| Body::Scheduler { json }),
        text().prop_map(|json| Body::Errand { json }),
    ]
}

fn incoming() -> impl Strategy<Value = Incoming> {
    let request = (version(), text(), body(), option::of(text())).prop_map(
        |(version, user, body, extension)| {
            let extension = extension.filter(|_| body != Body::Disconnect);
            Request { version, user, body, extension }
        },
    );
    let status =
        (any::<(u16, u16)>(), vec(text(), 0..4)).prop_map(|((service, manager), items)| {
            NodeMessage::Status(NodeStatus { ports: MomPorts { service, manager }, items })
        });
    prop_oneof![
        8 => request.prop_map(Incoming::Batch),
        1 => status.prop_map(Incoming::Node),
        1 => vec(text(), 0..4).prop_map(NodeMessage::Hierarchy).prop_map(Incoming::Node),
    ]
}

fn reply() -> impl Strategy<Value = Reply> {
    let object = (variant(ObjectKind::from_repr), text(), attributes())
        .prop_map(|(kind, name, attributes)| Object { kind, name, attributes });
    let answer = prop_oneof![
        Just(Answer::Done),
        text().prop_map(Answer::Queued),
        text().prop_map(Answer::ReadyToCommit),
        text().prop_map(Answer::Committed),
        vec(text(), 0..3).prop_map(Answer::Selected),
        vec(object, 0..3).prop_map(Answer::Status),
        text().prop_map(Answer::Text),
        text().prop_map(Answer::Located),
    ];
    (version(), any::<i32>(), any::<i64>(), answer).prop_map(
        |(version, code, auxiliary, answer)| Reply { version, code: Code(code), auxiliary, answer },
    )
}

/// With no framing, a reader relies on both: it takes no byte too many, and waits for the last.
fn assert_delimits_itself<M: Message + Debug + PartialEq>(message: &M) {
    let bytes = message.encode();
    let followed = [&bytes[..], b"+2"].concat();
    let mut rest = followed.as_slice();
    assert_eq!((&M::decode(&mut rest).unwrap(), rest), (message, &b"+2"[..]));
    for end in 0..bytes.len() {
        let cut = M::decode(&mut &bytes[..end]);
        assert!(matches!(cut, Err(WireError::Incomplete(_))), "{cut:?} after {end} bytes");
    }
}

/// Whatever `bytes` hold, they are refused or mean something that can be sent on.
fn assert_harmless<M: Message + Debug + PartialEq>(mut bytes: &[u8]) {
    if let Ok(message) = M::decode(&mut bytes) {
        assert_eq!(M::decode(&mut message.encode().as_slice()).unwrap(), message);
    }
}

fn damaged(mut bytes: Vec<u8>, place: Index, noise: &[u8]) -> Vec<u8> {
    let at = place.index(bytes.len());
    bytes.splice(at..=at, noise.iter().copied());
    bytes
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![bytes(), "[-+0-9]{0,24}".prop_map(String::into_bytes), "[0-9]".prop_map(Into::into)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_request_comes_back_whole_and_no_part_of_it_is_one(message in incoming()) {
        assert_delimits_itself(&message);
    }

    #[test]
    fn a_reply_comes_back_whole_and_no_part_of_it_is_one(message in reply()) {
        assert_delimits_itself(&message);
    }

    #[test]
    fn no_bytes_cause_a_panic(
        message in incoming(), reply in reply(), place: Index, noise in noise(),
    ) {
        assert_harmless::<Incoming>(&noise);
        assert_harmless::<Reply>(&noise);
        assert_harmless::<Incoming>(&damaged(message.encode(), place, &noise));
        assert_harmless::<Reply>(&damaged(reply.encode(), place, &noise));
    }

    #[test]
    fn a_list_keeps_its_items(items in vec(vec(select(&b"a,\\\"'\n \xff"[..]), 1..6), 0..4)) {
        prop_assert_eq!(list::split(&list::join(&items)), items);
    }
}
