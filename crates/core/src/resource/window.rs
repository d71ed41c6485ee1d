//! Maintenance windows, such as `Mon-Fri 22:00-02:00 Europe/Berlin`.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// A window is one or more weekly periods, separated by `;`.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{text}")]
pub struct Window {
    text: String,
    periods: Vec<Period>,
}

#[derive(Clone, Debug)]
struct Period {
    /// The period opens on the days that are true, counted from Monday.
    days: [bool; 7],
    opens: Time,
    /// A closing time that is not after `opens` falls on the next day.
    closes: Time,
    zone: TimeZone,
}

impl Window {
    pub fn parse(text: &str) -> Result<Self, String> {
        let periods = text.replace(", ", ",").split(';').map(Period::parse).collect::<Result<_, _>>()?;
        Ok(Self { text: text.to_owned(), periods })
    }

    /// Returns whether both windows are open together at some time in the next two weeks.
    pub fn overlaps(&self, other: &Self, now: Timestamp) -> bool {
        let later = |at: &Timestamp| self.next_opening(*at).max(other.next_opening(*at));
        let is_soon = |at: &Timestamp| at.duration_since(now).as_hours() < 14 * 24;
        std::iter::successors(Some(now), later).take_while(is_soon).any(|at| later(&at).is_none())
    }

    /// Returns when the window next opens, or `None` while it is open.
    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let openings = self.periods.iter().flat_map(|period| period.around(now));
        let next = openings.filter(|(_, closes)| *closes > now).map(|(opens, _)| opens).min();
        // If no opening can be computed, as at the end of the calendar, the window stays closed.
        Some(next.unwrap_or(Timestamp::MAX)).filter(|opens| *opens > now)
    }
}

impl Period {
    fn parse(text: &str) -> Result<Self, String> {
        let [days, hours, zone] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("{:?} is not days, hours and a time zone", text.trim()));
        };
        let (opens, closes) = (hours.split_once('-').and_then(|(opens, closes)| time(opens).zip(time(closes))))
            .ok_or_else(|| format!("{hours:?} is not a range of hours"))?;
        let zone = TimeZone::get(zone).map_err(|_| format!("{zone:?} is not an IANA time zone"))?;
        Ok(Self {
            days: parse_days(days).ok_or_else(|| format!("{days:?} is not a list of days"))?,
            opens,
            closes,
            zone,
        })
    }

    /// Returns the openings and closings from yesterday on. It covers two weeks, since a clock change can skip one.
    fn around(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, Timestamp)> {
        let today = self.zone.to_datetime(now).date();
        (-1..15)
            .filter_map(move |offset| today.checked_add(offset.days()).ok())
            .filter(|day| self.days[day.weekday().to_monday_zero_offset().unsigned_abs() as usize])
            .filter_map(|day| {
                let last_day = if self.closes > self.opens { day } else { day.tomorrow().ok()? };
                let opens = self.zone.to_timestamp(day.to_datetime(self.opens)).ok()?;
                let closes = self.zone.to_timestamp(last_day.to_datetime(self.closes)).ok()?;
                (opens < closes).then_some((opens, closes))
            })
    }
}

fn time(text: &str) -> Option<Time> {
    match text.split_once(':')? {
        ("24", "00") => Some(Time::midnight()),
        (hour, minute) => Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok(),
    }
}

fn parse_days(text: &str) -> Option<[bool; 7]> {
    let text = text.to_lowercase();
    if text == "daily" {
        return Some([true; 7]);
    }
    let index = |name: &str| DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name));
    let mut days = [false; 7];
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (index(first)?, index(last)?);
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    Some(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opening(window: &str, now: &str) -> Option<String> {
        Window::parse(window).unwrap().next_opening(now.parse().unwrap()).map(crate::text::time)
    }

    #[test]
    fn it_opens_in_its_own_zone_in_winter_and_in_summer() {
        let window = "Sat 02:00-06:00 Europe/Berlin";
        assert_eq!(opening(window, "2027-01-06T12:00:00Z").unwrap(), "2027-01-09T01:00:00Z");
        assert_eq!(opening(window, "2027-07-07T12:00:00Z").unwrap(), "2027-07-10T00:00:00Z");
    }

    #[test]
    fn it_includes_its_start_and_not_its_end() {
        let window = "Sat 02:00-06:00 UTC";
        assert_eq!(opening(window, "2027-01-09T02:00:00Z"), None);
        assert_eq!(opening(window, "2027-01-09T06:00:00Z").unwrap(), "2027-01-16T02:00:00Z");
    }

    #[test]
    fn it_can_cross_midnight_and_the_end_of_the_week() {
        assert_eq!(opening("Sat-Mon 22:00-02:00 UTC", "2027-01-12T01:00:00Z"), None);
        assert_eq!(opening("Sat-Mon 22:00-02:00 UTC", "2027-01-13T01:00:00Z").unwrap(), "2027-01-16T22:00:00Z");
        assert_eq!(
            opening("Mon 01:00-02:00 UTC; thursday, Fri 03:00-24:00 UTC", "2027-01-13T01:00:00Z").unwrap(),
            "2027-01-14T03:00:00Z"
        );
    }

    #[test]
    fn an_hour_that_the_clock_change_skips_is_no_window() {
        assert_eq!(opening("Sun 02:00-03:00 Europe/Berlin", "2027-03-27T12:00:00Z").unwrap(), "2027-04-04T00:00:00Z");
    }

    #[test]
    fn mistakes_are_named() {
        for (window, named) in [
            ("Sat 02:00-06:00", "time zone"),
            ("Sa 02:00-06:00 UTC", "\"Sa\""),
            ("Sat 02:00-25:00 UTC", "25:00"),
            ("Sat 02:00-06:00 Berlin", "\"Berlin\""),
        ] {
            assert!(Window::parse(window).unwrap_err().contains(named), "{window}");
        }
    }
}
