//! What must hold for any input. `fuzz/` searches for one that breaks it, and the tests here try a seeded few.

use brokerkeeper_core::manifest::Source;

pub use crate::mqtt::check_rendering as renderers;

use crate::load;

/// Any bytes are read as manifests or refused with a place. A panic or a hang is the fuzzer's to notice.
pub fn manifests(bytes: &[u8]) {
    match load([Source::decode("input", bytes)]) {
        Ok(read) => assert!(read.resources.len() + read.skipped > 0, "an empty input was taken"),
        Err(problems) => {
            assert!(problems.0.iter().all(|problem| !problem.message.is_empty()) && !problems.0.is_empty());
            let told = problems.to_string();
            assert!(!told.contains(|c: char| c.is_control() && c != '\n'), "a terminal would obey {told:?}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECES: &[&str] = &[
        "\"", "'", "\\", "\n", "\r", "\t", " ", "#", "${x}", "$(x)", "{", "}", "[", "]", ",", ":", ": ", "- ", "&a ",
        "*a", "<<: ", "!!", "---\n", "\u{1b}", "\u{85}", "\u{2028}", "é", "%", ".", "/", "+", "@", "a", "b", "1",
    ];

    #[test]
    fn damaged_examples_are_read_or_refused() {
        let examples = [
            include_str!("../../../manifests/examples/orders-overhaul.yaml"),
            include_str!("../../../manifests/examples/telemetry.yaml"),
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for example in examples.iter().cycle().take(400) {
            let mut bytes = example.as_bytes().to_vec();
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..bytes.len() - 3);
                bytes.splice(at..at + rng.usize(..3), rng.choice(PIECES).unwrap().bytes());
            }
            manifests(&bytes);
        }
    }

    #[test]
    fn text_stays_text_in_every_field_of_every_engine() {
        let mut taken = 0;
        for choice in 0..36 {
            let texts =
                PIECES.iter().flat_map(|piece| [format!("a{piece}b"), format!("{piece}z"), format!("z{piece}")]);
            for text in texts.chain([String::new()]) {
                taken += usize::from(renderers(&[&[choice], text.as_bytes()].concat()));
            }
        }
        assert!(taken > 450, "only {taken} were rendered");
    }
}
