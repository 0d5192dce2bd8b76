//! How each result reads on a terminal.

pub mod hub;
pub mod map;
pub mod task;

use anstyle::Style;

use super::output::{DIM, Text};

/// Columns as wide as their cells. Each cell keeps to one line.
pub fn table<const N: usize>(header: [&str; N], rows: Vec<[(Style, String); N]>) -> Text {
    let rows: Vec<_> = [header.map(|name| (DIM, name.to_owned()))].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].1.chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let mut text = Text::default();
    for row in &rows {
        for (column, ((style, cell), width)) in row.iter().zip(widths).enumerate() {
            let cell = cell.replace(['\n', '\t'], " ");
            if column + 1 == N {
                text.line(*style, cell)
            } else {
                text.put(*style, format_args!("{cell:width$}  "))
            };
        }
    }
    text
}

pub fn indent(text: &str, by: usize) -> String {
    text.trim_end().replace('\n', &format!("\n{:by$}", ""))
}
