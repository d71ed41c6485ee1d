//! Parsers for the values of flags.

use std::time::Duration;

use brokerkeeper_core::text::is_tag_text;

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" {
        Some(Duration::ZERO)
    } else {
        text.parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok())
    };
    parsed
        .filter(|span| *span <= Duration::from_hours(24 * 365))
        .ok_or_else(|| "write a number and a unit, such as 50ms, 30s, 5m or 2h, up to a year".to_owned())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    duration(text).and_then(|span| {
        if span < Duration::from_millis(1) { Err("it must be 1ms or more".to_owned()) } else { Ok(span) }
    })
}

pub fn owner(text: &str) -> Result<String, String> {
    let fits = !text.is_empty() && text.len() <= 255 && text.trim() == text && is_tag_text(text);
    if fits {
        Ok(text.to_owned())
    } else {
        Err("it is stored as a tag: use 1 to 255 letters, digits and _ . : / = + - @".to_owned())
    }
}

pub fn url(text: &str) -> Result<String, String> {
    if text.starts_with("http://") || text.starts_with("https://") {
        Ok(text.to_owned())
    } else {
        Err("it must start with http:// or https://".to_owned())
    }
}
