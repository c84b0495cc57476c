//! The figures in Prometheus's text format.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::batch::maui::figures::{Durations, Figures, QueueLoad};

pub fn text(figures: Figures) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::with_prefix("lanai"), String::new());
    registry.register_collector(Box::new(figures));
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}

impl Collector for Figures {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut page, load) = (Page(encoder), &self.load);
        let version = ([("version", env!("CARGO_PKG_VERSION"))], 1);
        page.gauges("build_info", "Always 1.", [version])?;
        let started = load.started.0.unsigned_abs();
        page.gauge("start_time_seconds", "When the daemon started.", started)?;
        page.gauge("scheduling", "Whether jobs may start.", load.scheduling.into())?;

        let jobs = load.queues.iter().flat_map(|(name, queue)| {
            queue.by_state().map(|(state, n)| ([("queue", name.as_str()), ("state", state)], n))
        });
        page.gauges("jobs", "Jobs that have not ended.", jobs)?;
        let blocked = load.blocked_by.iter().map(|(kind, n)| ([("reason", kind.as_str())], *n));
        page.gauges("blocked_jobs", "Blocked jobs, by what blocks them.", blocked)?;
        let by_queue = |figure: fn(&QueueLoad) -> u64| {
            load.queues.iter().map(move |(name, it)| ([("queue", name.as_str())], figure(it)))
        };
        let wanted = by_queue(|it| it.wanted_cores);
        page.gauges("wanted_cores", "Cores that eligible jobs ask for.", wanted)?;
        let wanted = by_queue(|it| it.wanted_gpus);
        page.gauges("wanted_gpus", "GPUs that eligible jobs ask for.", wanted)?;
        let longest = by_queue(|it| it.longest_wait.0);
        page.gauges("longest_wait_seconds", "The wait of the oldest eligible job.", longest)?;

        let in_state = |(state, count)| ([("state", state)], count);
        page.gauges("nodes", "Nodes.", load.nodes.by_state().map(in_state))?;
        page.gauges("cores", "Cores.", load.cores.by_state().map(in_state))?;
        let gpus = load.gpus.by_state().map(|(count, state)| in_state((state.into(), count)));
        page.gauges("gpus", "GPUs, as showgres counts them.", gpus)?;
        let missed = "Idle GPUs that eligible jobs could use but for their node's cores or memory.";
        page.gauge("missed_gpus", missed, load.missed_gpus)?;

        page.histogram("pass_seconds", "Scheduling passes.", &self.pass_seconds)?;
        page.histogram("commit_seconds", "Commits to the store.", &self.commit_seconds)?;
        page.histogram("wait_seconds", "The waits of jobs that started.", &self.wait_seconds)
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn gauges<'l, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = ([(&'l str, &'l str); LABELS], u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, value) in rows {
            family.encode_family(&labels)?.encode_gauge(&value)?;
        }
        Ok(())
    }

    fn histogram(&mut self, name: &str, help: &str, durations: &Durations) -> fmt::Result {
        let Durations { count, sum, buckets, .. } = durations;
        let beyond = count - buckets.iter().map(|(_, count)| count).sum::<u64>();
        let buckets = [buckets.as_slice(), &[(f64::INFINITY, beyond)]].concat();
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        metric.encode_histogram::<NoLabelSet>(*sum, *count, &buckets, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::maui::figures::Load;
    use crate::batch::testing::Bench;

    #[test]
    fn buckets_add_up_and_names_from_another_server_stay_inside_their_label() {
        let bench = Bench::new("n1 np=4 gpus=2", "");
        let mut load = Load::of(bench.view(), bench.now);
        load.queues.insert("a\"} 1\nb".into(), QueueLoad { wanted_gpus: 3, ..<_>::default() });
        let mut wait_seconds = Durations::new(&[1.0, 10.0]);
        [0.0, 5.0, 60.0].into_iter().for_each(|wait| wait_seconds.add(wait));
        let (pass_seconds, commit_seconds) = <_>::default();
        let text =
            text(Figures { load, pass_seconds, commit_seconds, wait_seconds, endpoint: None });
        let text = text.unwrap();
        for line in [
            r#"lanai_wanted_gpus{queue="a\"} 1\nb"} 3"#,
            r#"lanai_gpus{state="free"} 2"#,
            r#"lanai_gpus{state="withheld"} 0"#,
            r#"lanai_wait_seconds_bucket{le="+Inf"} 3"#,
            "lanai_wait_seconds_count 3",
        ] {
            assert!(text.lines().any(|it| it == line), "{line} in {text}");
        }
        let buckets = text.lines().filter(|line| line.starts_with("lanai_wait_seconds_bucket"));
        assert!(buckets.map(|line| line.rsplit_once(' ').unwrap().1).eq(["1", "2", "3"]));
    }
}
