//! From a line to its event.

use super::Event;
use super::event::VERSION;
use serde::Deserialize;

const START: &str = r#"{"v":1,"time":""#;
const TIME_WIDTH: usize = "2026-01-16T15:52:30.123Z".len();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    Blank,
    Damaged,
    Newer,
}

/// The event, and its line as text.
pub fn event(line: &[u8]) -> Result<(Event<'_>, &str), Unreadable> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u32,
    }
    let line = str::from_utf8(line.trim_ascii()).map_err(|_| Unreadable::Damaged)?;
    match serde_json::from_str::<Event>(line).ok() {
        Some(event) if event.v <= VERSION && line.starts_with('{') => Ok((event, line)),
        _ if line.is_empty() => Err(Unreadable::Blank),
        _ if serde_json::from_str(line).is_ok_and(|Versioned { v }| v > VERSION) => Err(Unreadable::Newer),
        _ => Err(Unreadable::Damaged),
    }
}

/// Times have one width, so their text sorts as they do. Empty if the line has none.
pub fn time_text(line: &[u8]) -> &[u8] {
    let rest = line.strip_prefix(START.as_bytes()).or_else(|| {
        let key = br#""time":""#;
        Some(&line[memchr::memmem::find(line, key)? + key.len()..])
    });
    rest.and_then(|rest| rest.get(..TIME_WIDTH)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::Op;
    use crate::policy::Decision;
    use crate::sys::files;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn name() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![4 => "[a-zé/ ,:}]{0,12}".prop_map(String::into_bytes), 1 => any::<Vec<u8>>()]
    }

    fn line() -> impl Strategy<Value = String> {
        let optional = || proptest::option::of(name());
        (name(), optional(), optional(), any::<u32>(), any::<bool>()).prop_map(|(path, to, target, pid, routine)| {
            let event = Event::new("w", Op::Rename, Decision::Blocked, "rule", files::path(&path))
                .with_to(to.as_deref().map(files::path))
                .with_target(target.as_deref().map(files::path));
            serde_json::to_string(&Event { pid, routine, time: jiff::Timestamp::UNIX_EPOCH, ..event }).unwrap()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 2000, ..Default::default() })]

        #[test]
        fn what_the_writer_makes_is_read_back_the_same(line in line()) {
            prop_assert_eq!(serde_json::to_string(&event(line.as_bytes()).unwrap().0).unwrap(), line.clone());
        }
    }

    #[test]
    fn a_later_format_is_told_from_damage() {
        assert_eq!(event(br#"{"v":2,"what":[]}"#).err(), Some(Unreadable::Newer));
        assert_eq!(event(br#"{"v":1,"what":[]}"#).err(), Some(Unreadable::Damaged));
    }
}
