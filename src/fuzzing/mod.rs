//! What the targets in `.fuzz/` do with their input. Not part of the product.
//!
//! They build this folder beside the pure ones. It lies here so that `cargo test` keeps it in step.

mod server;
#[cfg(test)]
mod tests;
mod torque;

use std::hint::black_box;

pub use server::{server, site};
pub use torque::{attach, import};

use crate::model::{JobId, Timestamp, Zone};
use crate::syntax::values::{self, Word};
use crate::syntax::{self, Source};
use crate::wire::{self, Incoming, Message, Reply};

const NOW: Timestamp = Timestamp(Timestamp::SOME_MONDAY.0 + 12 * 3600);

/// Runs each for its panics alone.
macro_rules! try_all {
    ($($call:expr),* $(,)?) => { $(let _ = black_box($call);)* };
}
use try_all;

/// Every decoder. What can be read must be written so that it reads the same.
pub fn wire(bytes: &[u8]) {
    fn round_trip<M: Message + PartialEq + std::fmt::Debug>(mut bytes: &[u8]) {
        if let Ok(message) = M::decode(&mut bytes) {
            assert_eq!(M::decode(&mut message.encode().as_slice()).ok(), Some(message));
        }
    }
    round_trip::<Incoming>(bytes);
    round_trip::<Reply>(bytes);
    try_all!(
        wire::StatusReceipt::decode(&mut &*bytes),
        wire::monitor::MomConsent::decode(&mut &*bytes),
        wire::monitor::MomValue::decode(&mut &*bytes),
        wire::task::TaskMessage::decode(&mut &*bytes),
        wire::tm::Request::decode(&mut &*bytes),
        wire::tm::Header::decode(&mut &*bytes),
        wire::terminal::Call::decode(bytes),
        wire::terminal::Terminal::decode(bytes),
        wire::trqauthd::Plea::decode(bytes),
        wire::trqauthd::verdict(bytes),
    );
    let items = wire::list::split(bytes);
    assert_eq!(wire::list::split(&wire::list::join(&items)), items);
}

/// The parsers of one value.
pub fn words(bytes: &[u8]) {
    use syntax::{assignments, quantity, request};
    let text = &*String::from_utf8_lossy(bytes);
    let (word, warnings) = (&Word::given("-x", text), &mut Vec::new());
    try_all!(
        assignments::resources(bytes),
        assignments::attributes(bytes),
        assignments::variables(bytes),
        quantity::duration(text),
        quantity::size(text),
        quantity::count(text),
        quantity::flag(text),
        quantity::umask(text),
        request::chunks(text),
        request::gres(text),
        request::features(text),
        request::extensions(text).count(),
        syntax::array::parse(text),
        syntax::date::moment(word, &Zone::utc(), NOW, warnings),
        syntax::depend::parse(text),
        syntax::priority_formula::parse(word),
        syntax::staging::parse(text),
        syntax::task_request::parse_all(text),
        values::duration(word, warnings),
        values::size(word),
        values::host_range(word),
        values::host_expressions(word),
        wire::hosts::parse_exec_host(text),
        wire::hosts::parse_exec_gpus(text),
        wire::munge::Credential::read(text),
        wire::Stamp::of(text),
        text.parse::<JobId>(),
    );
}

/// The parsers of the files that [`site`] does not read.
pub fn files(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    let (source, problems) = (&Source::new("file", text), &mut Vec::new());
    let mut trace = syntax::trace::Reader::default();
    try_all!(
        text.lines().filter_map(|line| trace.line(line).ok()).count(),
        syntax::checkpoint::parse(source, problems),
        syntax::directives::parse("script", bytes, syntax::directives::DEFAULT_PREFIX),
        syntax::fairshare_file::parse(source, problems),
        syntax::mom_config::MomConfig::default().amended(source, problems),
        syntax::mom_config::parse_environment(source, problems),
        syntax::qmgr::statements(text),
        syntax::torque_cfg::parse(source, problems),
        syntax::torque_state::parse("job", text),
        problems.iter().map(|problem| problem.to_string().len()).sum::<usize>(),
    );
}
