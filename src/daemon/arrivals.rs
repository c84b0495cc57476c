//! How often the server is called, for Torque's `net_counter`.

use std::collections::VecDeque;

use itertools::Itertools;

use crate::model::{Seconds, Timestamp};

const SPANS: [u64; 3] = [5, 30, 60];

/// The connections of each of the last seconds that had any.
#[derive(Default)]
pub struct Arrivals(VecDeque<(Timestamp, u64)>);

impl Arrivals {
    pub fn count(&mut self, now: Timestamp) {
        match self.0.front_mut() {
            Some((second, count)) if *second == now => *count += 1,
            _ => self.0.push_front((now, 1)),
        }
        self.0.truncate(SPANS[2] as usize);
    }

    /// Connections per second, over each span.
    pub fn rates(&self, now: Timestamp) -> String {
        let rate = |span| {
            let within = self.0.iter().filter(|(second, _)| now.since(*second) < Seconds(span));
            within.map(|(_, count)| count).sum::<u64>() / span
        };
        SPANS.into_iter().map(rate).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_leaves_one_span_after_the_other() {
        let mut arrivals = Arrivals::default();
        (0..120).for_each(|_| arrivals.count(Timestamp(100)));
        let rates = [104, 105, 130, 160].map(|now| arrivals.rates(Timestamp(now)));
        assert_eq!(rates, ["24 4 2", "0 4 2", "0 0 2", "0 0 0"]);
    }
}
