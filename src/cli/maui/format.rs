//! Durations, sizes, lists and states as Maui writes them. Its dates are [`Zone::format`].
//!
//! [`Zone::format`]: crate::model::Zone::format

use std::fmt::Display;

use itertools::Itertools;

use crate::batch::maui::Progress;
use crate::batch::maui::checknode::NodeState;
use crate::batch::maui::claim::{Claim, Resources};
use crate::model::{Bytes, Seconds, Timestamp};

/// The two blanks are part of the word, also where no column pads it.
pub const INFINITY: &str = "  INFINITY";
pub const NONE: &str = "[NONE]";

/// `00:45:00`, `2:00:00`, `1:03:00:00`; from 100 days on, infinity.
pub fn duration(span: Seconds) -> String {
    let (days, hours) = (span.0 / Seconds::DAY.0, span.0 / 3600 % 24);
    let (minutes, seconds) = (span.0 / 60 % 60, span.0 % 60);
    match (days, hours) {
        (100.., _) => INFINITY.into(),
        (0, 0) => format!("00:{minutes:02}:{seconds:02}"),
        (0, _) => format!("{hours}:{minutes:02}:{seconds:02}"),
        _ => format!("{days}:{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

/// How far `moment` lies from `now`. Maui's past reaches back ten days.
pub fn offset(moment: Timestamp, now: Timestamp) -> String {
    match now.since(moment) {
        Seconds(0) => duration(moment.since(now)),
        ago if ago.0 >= 10 * Seconds::DAY.0 => " -INFINITY".into(),
        ago => format!("-{}", duration(ago)),
    }
}

/// `2302M`, `23G`: rounded down, in the largest unit of which there are ten.
pub fn size(size: Bytes) -> String {
    let mut units = [(30, 'P'), (20, 'T'), (10, 'G')].into_iter();
    match (size.mb(), units.find(|(shift, _)| size.mb() >> shift >= 10)) {
        (0, _) => "0".into(),
        (mb, Some((shift, unit))) => format!("{}{unit}", mb >> shift),
        (mb, None) => format!("{mb}M"),
    }
}

/// `62.50%`. Of nothing, none is in use.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", ratio(part as f64, whole) * 100.0)
}

pub fn ratio(part: f64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part / whole as f64 }
}

/// `[a][b]`, or `[NONE]`.
pub fn bracketed(items: impl IntoIterator<Item = impl Display>) -> String {
    let text = items.into_iter().map(|item| format!("[{item}]")).join("");
    if text.is_empty() { NONE.into() } else { text }
}

pub fn job_state(state: Progress) -> &'static str {
    match state {
        Progress::Arriving => "Staging",
        Progress::Queued => "Idle",
        Progress::Held => "Hold",
        Progress::BatchHeld | Progress::Stranded => "BatchHold",
        Progress::Retrying => "Deferred",
        Progress::Running => "Running",
        Progress::Suspended => "Suspended",
        Progress::Complete => "Completed",
    }
}

/// For checkjob and `diagnose -j`. To Maui a job that it has set aside itself is still idle.
pub fn server_state(state: Progress) -> &'static str {
    match state {
        Progress::Retrying | Progress::Stranded | Progress::BatchHeld => {
            job_state(Progress::Queued)
        }
        state => job_state(state),
    }
}

pub fn node_state(state: NodeState) -> &'static str {
    match state {
        NodeState::Down => "Down",
        NodeState::Offline => "Drained",
        NodeState::Idle => "Idle",
        NodeState::PartlyUsed => "Running",
        NodeState::Full => "Busy",
    }
}

/// `PROCS: 8  MEM: 23G  SWAP: 23G  gpu: 2`, without what is zero.
pub fn amounts(resources: &Resources, swap: Bytes, disk: Bytes) -> String {
    let own = [
        ("PROCS", resources.cores.to_string()),
        ("MEM", size(resources.memory)),
        ("SWAP", size(swap)),
        ("DISK", size(disk)),
    ];
    let gres = resources.gres.iter().map(|(name, count)| (name.as_str(), count.to_string()));
    let present = own.into_iter().chain(gres).filter(|(_, figure)| figure != "0");
    let text = present.map(|(name, figure)| format!("{name}: {figure}")).join("  ");
    if text.is_empty() { NONE.into() } else { text }
}

pub fn reservation_type(claim: &Claim) -> &'static str {
    claim.job_state().map_or("User", |_| "Job")
}

/// When a reservation lies, as seen from now.
pub struct Span {
    pub start: String,
    pub end: String,
    pub length: String,
}

impl Span {
    pub fn of(claim: &Claim, now: Timestamp) -> Self {
        let end = claim.end.unwrap_or(Timestamp::NEVER);
        let length = duration(end.since(claim.start));
        Self { start: offset(claim.start, now), end: offset(end, now), length }
    }
}

/// The line under a reservation that holds generic resources: `    GRES: abaqus:4 gpu:2`.
pub fn gres_line(
    totals: &std::collections::BTreeMap<crate::model::GresName, u64>,
) -> Option<String> {
    let counts = totals.iter().map(|(name, count)| format!(" {name}:{count}"));
    (!totals.is_empty()).then(|| format!("    GRES:{}", counts.collect::<String>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_grow_by_hours_and_days() {
        let texts = [0, 3599, 3600, 36_000, 86_400, 97_200, 8_639_999, 8_640_000, u64::MAX]
            .map(|seconds| duration(Seconds(seconds)));
        assert_eq!(
            texts.join("|"),
            "00:00:00|00:59:59|1:00:00|10:00:00|1:00:00:00|1:03:00:00|99:23:59:59|  INFINITY|  INFINITY"
        );
    }

    #[test]
    fn the_past_is_negative() {
        let texts = [60, 0, -51, -3600, -863_999, -864_000]
            .map(|moment| offset(Timestamp(moment), Timestamp(0)));
        assert_eq!(texts.join("|"), "00:01:00|00:00:00|-00:00:51|-1:00:00|-9:23:59:59| -INFINITY");
    }

    #[test]
    fn a_size_changes_its_unit_at_ten() {
        let texts = [0, 200, 10_239, 10_240, 921_600, 10 << 20].map(|mb| size(Bytes::from_mb(mb)));
        assert_eq!(texts, ["0", "200M", "10239M", "10G", "900G", "10T"]);
    }
}
