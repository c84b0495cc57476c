use super::*;

#[test]
fn the_examples_pass_through_their_targets() {
    let examples = |text: &'static str| text.split("\n\n").map(str::as_bytes);
    examples(include_str!("../../.fuzz/examples/server")).for_each(server);
    examples(include_str!("../../.fuzz/examples/site")).for_each(site);
    examples(include_str!("../../.fuzz/examples/attach")).for_each(attach);
    examples(include_str!("../../.fuzz/examples/import")).for_each(import);
    for bytes in examples(include_str!("../../.fuzz/examples/wire")) {
        [wire, words, files].iter().for_each(|target| target(bytes));
    }
}
