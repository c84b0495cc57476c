use super::*;
use crate::model::Vendor;
use crate::syntax::{Severity, examples};

fn read(text: &str) -> (Vec<Resource>, Vec<String>) {
    let mut problems = Vec::new();
    let entries = parse(&Source::new("gres.conf", text), &mut problems);
    let resources = entries.into_iter().filter_map(|entry| entry.resource).collect();
    (resources, problems.iter().map(ToString::to_string).collect())
}

#[test]
fn the_grammar_s_examples_hold() {
    examples::check(include_str!("../../../grammar/gres-conf.ebnf"), |text| {
        let mut problems = Vec::new();
        parse(&Source::new("gres.conf", text), &mut problems);
        problems.into_iter().find(|it| it.severity == Severity::Error).map(|it| it.message)
    });
}

#[test]
fn every_key_is_read() {
    let (resources, problems) = read(
        "# rack\r\n\r\nNAME=Gpu type=A100 \\\n file=/dev/nvidia[0,2-3],/dev/nvidia7 cpus=0-1,4 #x\n\
         Name=gpu MultipleFiles=/dev/dri/card1,/dev/dri/renderD128 Links=0,-1,2\n\
         Name=bandwidth Count=4g",
    );
    assert_eq!(problems, [""; 0]);
    let [cards, amd, bandwidth] = &resources[..] else { panic!("{resources:?}") };
    assert_eq!(cards.devices.concat().join(" ").replace("/dev/nvidia", ""), "0 2 3 7");
    assert_eq!((cards.count, cards.kind.clone().unwrap().0), (4, "a100".into()));
    assert_eq!(cards.cores.clone().unwrap().0.list(), "0,1,4");
    assert_eq!((amd.count, amd.vendor), (1, Some(Vendor::Amd)));
    assert_eq!(amd.links, Some(resource::Links { own: 1, peers: vec![2] }));
    assert_eq!(bandwidth.count, 4 << 30);
}

#[test]
fn a_device_of_another_node_gets_the_form_that_was_meant() {
    let (resources, problems) =
        read("Name=gpu File=/dev/nvidia0\nName=gpu File=node2:/dev/nvidia0");
    assert_eq!(resources.len(), 1);
    assert_eq!(
        problems,
        [
            "gres.conf:2: error: a node can offer only its own devices, and node2:/dev/nvidia0 names \
          one of node2; write NodeName=node2 Name=gpu File=/dev/nvidia0"
        ]
    );
}

#[test]
fn a_wrong_detail_leaves_the_device_in_service() {
    let (resources, problems) = read("Name=gpu File=/dev/nvidia0 Type=80 Cores=x Links=1 Count=3");
    assert_eq!((resources[0].count, problems.len()), (1, 4), "{problems:?}");
}

#[test]
fn what_is_not_in_force_warns() {
    let (resources, problems) = read(
        "Name=mps Count=100 File=/dev/nvidia0\nName=nic File=/dev/nic[0-1]\nAutoDetect=oneapi\n\
         Name=gpu Flags=no_gpu_env Colour=red",
    );
    assert_eq!(resources.iter().map(|it| it.count).collect_vec(), [2, 1]);
    assert_eq!(problems.iter().filter(|it| it.contains(": warning: ")).count(), 5, "{problems:?}");
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..<_>::default()
    })]

    #[test]
    fn no_text_passes_in_silence_or_panics(
        text in r#"(Name=|gpu|File=|/dev/é|Cores=|NodeName=|[0-9 \[\],\-="\\\n\r:]){0,16}"#
    ) {
        let (resources, problems) = read(&text);
        assert!(!text.contains("Name") || resources.len() + problems.len() > 0, "{text:?}");
    }
}
