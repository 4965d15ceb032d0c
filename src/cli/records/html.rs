//! A story as one page that needs nothing else. All of its text goes through [`element`].

use super::story::{Story, Table, clock};
use crate::cli::output::printable;

const HEAD: &str = r#"<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

pub fn page(story: &Story) -> String {
    let tone = match story.outcome.as_str() {
        "Succeeded" | "Checked" | "Suspended" | "Recovered" => "good",
        "Failed" | "CameBackEmpty" | "CameBackStale" => "bad",
        _ => "mixed",
    };
    let mut body = element("h1", &story.title);
    body += &format!("<p class=\"outcome {tone}\">{}</p>\n", element("strong", &story.outcome));
    body.extend(story.paragraphs.iter().map(|paragraph| element("p", paragraph)));
    body += &timeline(story);
    body.extend(story.tables.iter().map(table));
    for (title, lines) in &story.listings {
        let lines: String = lines.iter().map(|line| element("div", line)).collect();
        body += &format!("{}<div class=\"listing\">{lines}</div>\n", element("h2", title));
    }
    let (title, style) = (element("title", &story.title), include_str!("page.css"));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n{HEAD}\n{title}<style>\n{style}</style>\n<main>\n{body}</main>\n</html>\n"
    )
}

/// Each moment has a bar that lasts until the next.
fn timeline(story: &Story) -> String {
    let offsets = story.offsets();
    let total = offsets.last().map_or(0.0, |last| last.0.as_secs_f64()).max(0.001);
    let share =
        |index: usize| 100.0 * offsets.get(index).map_or(total, |it| it.0.as_secs_f64()) / total;
    let mut rows = String::new();
    for (index, ((at, event), offset)) in story.timeline.iter().zip(&offsets).enumerate() {
        let cells = [clock(*at), format!("+{offset}"), event.clone()].map(|it| element("td", &it));
        let (left, width) = (share(index), share(index + 1) - share(index));
        let bar = format!("<td><i style=\"margin-left:{left:.1}%;width:{width:.1}%\"></i></td>");
        rows += &format!("<tr>{}{bar}</tr>\n", cells.concat());
    }
    format!("<h2>Timeline (UTC)</h2>\n<table class=\"timeline\">\n{rows}</table>\n")
}

fn table(Table { title, header, rows }: &Table) -> String {
    let header = header.map(|name| element("th", name)).concat();
    let row = |cells: &[String; 3]| {
        format!("<tr>{}</tr>\n", cells.each_ref().map(|it| element("td", it)).concat())
    };
    let rows: String = rows.iter().map(row).collect();
    format!("{}<table>\n<tr>{header}</tr>\n{rows}</table>\n", element("h2", title))
}

fn element(tag: &'static str, text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<{tag}>{text}</{tag}>")
}
