//! Checks a parser against the examples in its file in `grammar/`.

/// An example is a comment, `(* good: TEXT *)` or `(* bad: TEXT *)`, and may span lines.
/// `problem` gives the parser's error for a text, if it has one.
pub fn check(grammar: &str, problem: impl Fn(&str) -> Option<String>) {
    let examples = |label: &'static str| {
        let texts: Vec<_> =
            grammar.split(label).skip(1).map(|rest| rest.split_once(" *)").unwrap().0).collect();
        assert!(!texts.is_empty(), "the grammar has no {label} example");
        texts
    };
    for text in examples("(* good: ") {
        assert_eq!(problem(text), None, "{text}");
    }
    for text in examples("(* bad: ") {
        assert!(problem(text).is_some(), "accepted: {text}");
    }
}
