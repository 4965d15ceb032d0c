//! Maintenance windows and freezes, by the clock on the wall.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use super::Code;
use crate::api::{Day, Finding, Schedule};

pub struct Calendar<'a> {
    zone_name: &'a str,
    zone: TimeZone,
    windows: Vec<(&'a [Day], Time, Time)>,
    freezes: Vec<(DateTime, DateTime, Option<&'a str>)>,
}

pub fn read(schedule: &Schedule) -> Result<Calendar<'_>, String> {
    fn time<T: std::str::FromStr>(text: &str) -> Result<T, String> {
        text.parse().map_err(|_| format!("{text:?} is no time"))
    }
    let zone_name = &schedule.time_zone;
    let zone = TimeZone::get(zone_name)
        .map_err(|_| format!("{zone_name:?} is no time zone such as Europe/Berlin or UTC"))?;
    let mut calendar = Calendar { zone_name, zone, windows: Vec::new(), freezes: Vec::new() };
    for window in &schedule.windows {
        calendar.windows.push((&window.days, time(&window.from)?, time(&window.to)?));
    }
    for freeze in &schedule.freezes {
        let (from, to) = (time(&freeze.from)?, time(&freeze.to)?);
        if to <= from {
            return Err(format!("the freeze from {} ends before it begins", freeze.from));
        }
        calendar.freezes.push((from, to, freeze.reason.as_deref()));
    }
    Ok(calendar)
}

impl Calendar<'_> {
    /// Why no job may be stopped now.
    pub fn closure(&self, now: Timestamp) -> Option<Finding> {
        let now = self.zone.to_datetime(now);
        let show = |time: DateTime| format!("{} {}", time.strftime("%a %F %R"), self.zone_name);
        let freeze = self.freezes.iter().find(|(from, to, _)| (*from..*to).contains(&now));
        if let Some((_, to, reason)) = freeze {
            let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let message = format!("Upgrades are frozen until {}{reason}.", show(*to));
            return Some(Finding::warning(Code::Frozen, message));
        }
        let spans = self.windows_around(now);
        if spans.iter().any(|(from, to)| (*from..*to).contains(&now)) {
            return None;
        }
        let next = spans.iter().map(|(from, _)| *from).filter(|from| *from > now).min()?;
        let message = format!("The next maintenance window opens on {}.", show(next));
        Some(Finding::warning(Code::OutsideWindow, message))
    }

    /// From yesterday, whose window may still be open, for over a week.
    fn windows_around(&self, now: DateTime) -> Vec<(DateTime, DateTime)> {
        let dates = std::iter::successors(now.date().yesterday().ok(), |day| day.tomorrow().ok());
        let mut spans = Vec::new();
        for date in dates.take(9) {
            let is_today = |day: &Day| *day as i8 == date.weekday().to_monday_zero_offset();
            for (days, from, to) in &self.windows {
                if days.is_empty() || days.iter().any(is_today) {
                    let last_date = if to > from { date } else { date.tomorrow().unwrap_or(date) };
                    spans.push((date.to_datetime(*from), last_date.to_datetime(*to)));
                }
            }
        }
        spans
    }
}
