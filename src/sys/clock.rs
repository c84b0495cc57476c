//! The time and the time zone, for those who tell the pure modules.

use std::time::Duration;

use chrono::{DateTime, Local, Utc};

use crate::model::{Timestamp, Zone};

pub fn now() -> Timestamp {
    Timestamp(Utc::now().timestamp())
}

/// Zero once `moment` has come.
pub fn until(moment: Timestamp) -> Duration {
    let left = moment.0.saturating_mul(1000).saturating_sub(Utc::now().timestamp_millis());
    Duration::from_millis(left.try_into().unwrap_or(0))
}

pub fn local_zone() -> Zone {
    Zone::new(|moment| {
        DateTime::from_timestamp(moment.0, 0)
            .map_or(0, |utc| utc.with_timezone(&Local).offset().local_minus_utc())
    })
}
