//! A time as people type it.

use jiff::{Span, Timestamp, ZonedDateTime};

pub fn parse(text: &str) -> Result<Timestamp, String> {
    relative_to(&ZonedDateTime::now(), text).ok_or_else(|| {
        "expected a time such as 90s, 2h, \"10 minutes ago\", today, 9:30, 2026-01-16 or 2026-01-16T15:52:30Z".into()
    })
}

/// A time with no offset is local, a day stands for its start, and a span counts back from now.
fn relative_to(now: &ZonedDateTime, typed: &str) -> Option<Timestamp> {
    let mut text = typed.trim().to_lowercase();
    // `date` would take a bare number for an hour, and nothing for today.
    if text.bytes().all(|byte| byte.is_ascii_digit()) && text.len() != "20260116".len() {
        return None;
    }
    if text.ends_with(".ago") {
        text = text.replace('.', " ");
    } else if text == "today" || text == "yesterday" {
        text.push_str(" 0:00");
    }
    match text.parse::<Span>() {
        Ok(span) => Some(now.checked_sub(span.abs()).ok()?.timestamp()).filter(|_| !text.contains(':')),
        Err(_) => None,
    }
    .or_else(|| typed.trim().parse().ok())
    // Git's default form, whose offset follows the year.
    .or_else(|| Timestamp::strptime("%a %b %d %T %Y %z", typed.trim()).ok())
    .or_else(|| Some(parse_datetime::parse_datetime_at_date(now.clone(), &text).ok()?.into_zoned()?.timestamp()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_local_and_spans_count_back() {
        let now: ZonedDateTime = "2026-01-16T15:00+02:00[+02:00]".parse().unwrap();
        for (typed, utc) in [
            ("now", "2026-01-16T13:00:00Z"),
            ("90s", "2026-01-16T12:58:30Z"),
            ("30m", "2026-01-16T12:30:00Z"),
            ("2 hours ago", "2026-01-16T11:00:00Z"),
            ("10 Minutes ago", "2026-01-16T12:50:00Z"),
            ("2.weeks.ago", "2026-01-02T13:00:00Z"),
            ("3d", "2026-01-13T13:00:00Z"),
            (" Today ", "2026-01-15T22:00:00Z"),
            ("yesterday", "2026-01-14T22:00:00Z"),
            ("09:30", "2026-01-16T07:30:00Z"),
            ("9:30", "2026-01-16T07:30:00Z"),
            ("09:30:15", "2026-01-16T07:30:15Z"),
            ("2pm", "2026-01-16T12:00:00Z"),
            ("2026-01-10", "2026-01-09T22:00:00Z"),
            ("20260110", "2026-01-09T22:00:00Z"),
            ("2026-01-10 08:15", "2026-01-10T06:15:00Z"),
            ("2026-01-10T08:15", "2026-01-10T06:15:00Z"),
            ("2026-01-10T08:15:00.5Z", "2026-01-10T08:15:00.5Z"),
            ("@1700000000", "2023-11-14T22:13:20Z"),
            ("2026-01-10 08:15:00 +0100", "2026-01-10T07:15:00Z"),
            ("Sat Jan 10 08:15:00 2026 +0100", "2026-01-10T07:15:00Z"),
            ("Sat, 10 Jan 2026 08:15:00 +0100", "2026-01-10T07:15:00Z"),
        ] {
            assert_eq!(relative_to(&now, typed), utc.parse().ok(), "{typed}");
        }
        for nonsense in ["", "12", "soon", "25:00", "2026-13-01", "19000 years"] {
            assert_eq!(relative_to(&now, nonsense), None, "{nonsense}");
        }
    }
}
