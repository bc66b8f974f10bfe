//! The look of every table in the terminal.

use comfy_table::{CellAlignment, ContentLineStyle, LineStyle, Table, TableStyle};
use jetgov_daemon::text::printable;

const STYLE: TableStyle = TableStyle::new()
    .header_lines(ContentLineStyle::none().junction(' '))
    .header_separator(LineStyle::none().fill('─').junction(' '))
    .content_lines(ContentLineStyle::none().junction(' '));

/// A table whose first column holds names and whose others hold figures. A heading may have
/// several lines; the cells are made printable.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(STYLE).set_header(headings);
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((u16::from(index > 0), 0));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// "12.3%", and never "-0.0%".
pub fn percent(pct: f64) -> String {
    format!("{:.1}%", if pct.abs() < 0.05 { 0.0 } else { pct })
}

/// "+41%", and never "-0%".
pub fn time_change(pct: f64) -> String {
    format!("{:+}%", pct.round() + 0.0)
}

/// A table with its title and footnote, which the terminal and the page both show.
#[derive(Debug, Default)]
pub struct Titled {
    pub title: String,
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub note: Option<String>,
}

impl Titled {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub fn text(&self) -> String {
        let note = self.note.as_ref().map(|note| format!("\n{}", wrapped(note)));
        format!("{}\n{}{}", self.title, self.bare(), note.unwrap_or_default())
    }

    /// The table alone.
    pub fn bare(&self) -> String {
        table(&Vec::from_iter(self.headings.iter().map(String::as_str)), self.rows.clone())
    }
}

/// `prose` in lines of at most 80 columns.
pub fn wrapped(prose: &str) -> String {
    // A flag or a name with a hyphen in it must stay whole, so that it can be copied.
    let options = textwrap::Options::new(80).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(prose), options)
}
