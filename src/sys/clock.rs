//! The time and the time zone, for those who tell the pure modules.

use chrono::{DateTime, Local, Utc};

use crate::model::{Timestamp, Zone};

pub fn now() -> Timestamp {
    Timestamp(Utc::now().timestamp())
}

pub fn local_zone() -> Zone {
    Zone::new(|moment| {
        DateTime::from_timestamp(moment.0, 0)
            .map_or(0, |utc| utc.with_timezone(&Local).offset().local_minus_utc())
    })
}
