//! Renders a plan as Markdown, for a pull request. Text from a manifest or from AWS is escaped.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Write;

use brokerkeeper_core::plan::State;
use brokerkeeper_core::text::{count, printable};
use brokerkeeper_engine::forecast::{Forecast, Slot};
use brokerkeeper_engine::prune::Outcome;
use brokerkeeper_engine::report::Report;
use jiff::Timestamp;

use super::render;
use super::totals::{Harm, Totals};

/// GitHub allows 65,536 characters in a comment, and a workflow may add some of its own.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 40;
const MOST_NOTICES: usize = 20;
/// Each resource's section is limited, so that it cannot crowd out the others.
const MOST_BYTES_OF_A_SECTION: usize = 15_000;

/// Renders the plan with the most harmful changes first. Resources that do not fit are only counted.
pub fn plan(Outcome { reports, notices }: &Outcome, totals: &Totals, skipped: usize) -> String {
    let mut page = format!("## brokerkeeper plan\n\n{}{}\n", render::summary(reports), render::skipped(skipped));
    for (index, (heading, text)) in totals.lines().into_iter().enumerate() {
        let _ = writeln!(page, "{}- **{heading}:** {}", if index == 0 { "\n" } else { "" }, escaped(&text));
    }
    for notice in notices.iter().take(MOST_NOTICES) {
        let _ = writeln!(page, "\n**Notice:** {}", escaped(notice));
    }
    if notices.len() > MOST_NOTICES {
        let _ = writeln!(page, "\n_Not shown: {}._", count(notices.len() - MOST_NOTICES, "more notice"));
    }
    totals.forecast.iter().for_each(|forecast| page.push_str(&timeline(forecast)));
    let mut worst_first: Vec<_> = reports.iter().zip(&totals.worst).collect();
    worst_first.retain(|(report, _)| report.state != State::InSync || !report.plan.notices.is_empty());
    worst_first.sort_by_key(|(report, harm)| {
        (**harm != Harm::Delete, !report.state.is_error(), **harm, report.state == State::InSync)
    });
    for (shown, (report, _)) in worst_first.iter().enumerate() {
        let section = section(report);
        if page.len() + section.len() > MOST_BYTES {
            let rest = count(worst_first.len() - shown, "more resource");
            let _ = writeln!(
                page,
                "\n_Not shown: {rest}, with nothing worse than the last above. The text plan has them all._"
            );
            break;
        }
        page.push_str(&section);
    }
    page
}

/// Renders one resource, with the values that its steps change if those fit.
fn section(report: &Report) -> String {
    let mut sections = [true, false].into_iter().map(|has_values| section_with(report, has_values));
    let heading = format!("\n### {}: {}\n", escaped(&report.id.to_string()), render::headline(report));
    let fitting = sections.find(|text| text.len() <= MOST_BYTES_OF_A_SECTION);
    heading + &fitting.unwrap_or_else(|| "\n_It is too long to show. The text plan has it._\n".to_owned())
}

fn section_with(report: &Report, has_values: bool) -> String {
    let mut page = String::new();
    let mut paragraph = |name: &str, text: &str| {
        let _ = writeln!(page, "\n**{name}** {}", escaped(text));
    };
    render::place_of_create(report).iter().for_each(|place| paragraph("To be created in", &format!("{place}.")));
    report.waiting.iter().for_each(|wait| paragraph("Waiting for", &format!("{wait}.")));
    report.error.iter().for_each(|error| paragraph("Error:", error));
    report.plan.refusals.iter().for_each(|refusal| paragraph("Refused:", &refusal.to_string()));
    report.plan.notices.iter().for_each(|notice| paragraph("Notice:", notice));
    for (step, number) in render::shown(&report.plan.steps).into_iter().zip(1..) {
        let _ = writeln!(page, "\n{number}. **{}** ({})", escaped(&step.title), code(step.call));
        for change in step.changes.iter().filter(|_| has_values) {
            let values = change.heading().map(|values| format!(" {}", code(&values))).unwrap_or_default();
            let _ = writeln!(page, "    - {}:{values}", code(&change.field));
            page.push_str(&difference(&change.lines));
        }
        if !has_values {
            let _ = writeln!(page, "    - _{}, which the text plan has_", count(step.changes.len(), "change"));
        }
        for (name, text) in render::remarks(step) {
            let _ = writeln!(page, "    - _{name}:_ {}", escaped(&text));
        }
    }
    page
}

/// Renders a row for each resource, with a bar for the time in which its steps run.
fn timeline(forecast: &Forecast) -> String {
    const WIDTH: i64 = 24;
    let mut rows: Vec<Vec<&Slot>> = Vec::new();
    let mut places = HashMap::new();
    for slot in &forecast.timeline {
        let place = *places.entry(&slot.id).or_insert(rows.len());
        rows.resize(rows.len().max(place + 1), Vec::new());
        rows[place].push(slot);
    }
    let whole = forecast.end.duration_since(forecast.start).as_secs().max(1);
    let column = |at: Timestamp| at.duration_since(forecast.start).as_secs().max(0) * WIDTH / whole;
    let minute = |at: Timestamp| at.strftime("%a %Y-%m-%d %H:%M").to_string();
    let mut table =
        "\n### Timeline\n\n| wave | resource | starts (UTC) | ends (UTC) | |\n|---|---|---|---|---|\n".to_owned();
    // If there are too many rows, keep the longest, since they decide when the run ends.
    let length = |slots: &Vec<&Slot>| slots[slots.len() - 1].end.duration_since(slots[0].start);
    let (mut longest, all) = (Vec::from_iter(0..rows.len()), rows.len());
    longest.sort_by_key(|place| Reverse(length(&rows[*place])));
    longest.truncate(MOST_ROWS);
    longest.sort_unstable();
    for slots in longest.iter().map(|place| &rows[*place]) {
        let (first, last) = (slots[0], slots[slots.len() - 1]);
        let covers = |slot: &&Slot, at: i64| {
            let start = column(slot.start).min(WIDTH - 1);
            (start..column(slot.end).max(start + 1)).contains(&at)
        };
        let bar: String =
            (0..WIDTH).map(|at| if slots.iter().any(|slot| covers(slot, at)) { '█' } else { '░' }).collect();
        let (wave, name) = (first.wave.unwrap_or(0), escaped(&first.id.to_string()).replace('|', "\\|"));
        let _ = writeln!(table, "| {wave} | {name} | {} | {} | `{bar}` |", minute(first.start), minute(last.end));
    }
    if all > MOST_ROWS {
        let _ = writeln!(table, "\n_Not shown: {}._", count(all - MOST_ROWS, "shorter row"));
    }
    table
}

/// Renders the lines of a diff as a code block inside a list item.
fn difference(lines: &[String]) -> String {
    let Some(longest) = lines.iter().map(|line| most_backticks(line)).max() else { return String::new() };
    let fence = "`".repeat(longest.max(2) + 1);
    let body: String = lines.iter().map(|line| format!("      {}\n", printable(line))).collect();
    format!("      {fence}diff\n{body}      {fence}\n")
}

fn most_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Wraps text in a code span whose fence is longer than any run of backticks in it.
fn code(text: &str) -> String {
    let text = printable(text);
    let longest = most_backticks(&text);
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Puts each word that could be markup, a link or a mention into a code span.
fn escaped(text: &str) -> String {
    let is_active =
        |word: &str| word.contains(|c| "\\`*_[]<>|#~&!@$".contains(c)) || word.contains("://") || word.contains("www.");
    printable(text)
        .split(' ')
        .map(|word| if is_active(word) { code(word) } else { word.to_owned() })
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        assert_eq!(code("a``b\n# c"), "``` a``b\\n# c ```");
        assert_eq!(escaped("ask @team <img> or [x](y) now"), "ask `@team` `<img>` or `[x](y)` now");
    }
}
