//! What stands around a drawing: its title, its legend and its caption.

use anyhow::Result;
use jetgov_daemon::text::printable;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use unicode_width::UnicodeWidthStr;

use super::Look;

pub(super) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub(super) const INK: RGBColor = RGBColor(0x18, 0x21, 0x2c);
pub(super) const GRID: RGBColor = RGBColor(0xe0, 0xe3, 0xe8);
// These are in pixels.
const EDGE: i32 = 10;
const TITLE_LINE: i32 = 19;
const KEY_LINE: i32 = 24;
const KEY_WIDTH: i32 = 32;
const CAPTION_LINE: i32 = 13;

#[derive(Default)]
pub(super) struct Sheet<'a> {
    pub title: &'a str,
    pub keys: Vec<(String, Look)>,
    pub caption: &'a str,
}

impl Sheet<'_> {
    /// `size` is that of the drawing, which `draw` makes.
    pub fn svg(&self, size: (u32, u32), draw: impl FnOnce(&Area) -> Result<()>) -> Result<String> {
        // A name is never cut, since a list's names may differ anywhere.
        let keys_widths =
            self.keys.iter().map(|(name, _)| KEY_WIDTH + text_width(name, 15) + 2 * EDGE);
        let (width, height) = (keys_widths.fold(size.0 as i32, i32::max), size.1 as i32);
        let title = lines(self.title, width - 2 * EDGE, 18);
        let caption = lines(self.caption, width - 2 * EDGE, 12);
        let keys = self.key_places(width);
        let top = title.len() as i32 * TITLE_LINE + if title.is_empty() { 0 } else { EDGE };
        let caption_top = top + height + keys.last().map_or(0, |(_, y)| y + KEY_LINE);
        let bottom = caption_top + caption.len() as i32 * CAPTION_LINE + EDGE / 2;
        let mut svg = String::new();
        {
            let sheet = SVGBackend::with_string(&mut svg, (width as u32, bottom as u32))
                .into_drawing_area();
            sheet.fill(&WHITE)?;
            let (left, middle) = ((HPos::Left, VPos::Top), (HPos::Left, VPos::Center));
            for (row, line) in (0..).zip(&title) {
                write(&sheet, line, (EDGE, EDGE + row * TITLE_LINE), 18, left)?;
            }
            draw(&sheet.clone().shrink((0, top), size))?;
            for ((name, look), (x, y)) in self.keys.iter().zip(keys) {
                let y = top + height + y + KEY_LINE / 2;
                look.draw_key(&sheet, (x + KEY_WIDTH / 2 - 2, y))?;
                write(&sheet, name, (x + KEY_WIDTH, y), 15, middle)?;
            }
            for (row, line) in (0..).zip(&caption) {
                write(&sheet, line, (EDGE, caption_top + 3 + row * CAPTION_LINE), 12, left)?;
            }
            sheet.present()?;
        }
        Ok(svg)
    }

    /// The keys run from left to right, on as many rows as they need.
    fn key_places(&self, width: i32) -> Vec<(i32, i32)> {
        let (mut x, mut y) = (EDGE, 0);
        let mut places = Vec::new();
        for (name, _) in &self.keys {
            let own = KEY_WIDTH + text_width(name, 15) + 2 * EDGE;
            if x > EDGE && x + own > width {
                (x, y) = (EDGE, y + KEY_LINE);
            }
            places.push((x, y));
            x += own;
        }
        places
    }
}

pub(super) fn font(size: i32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

pub(super) fn write(
    area: &Area,
    text: &str,
    at: (i32, i32),
    size: i32,
    anchor: (HPos, VPos),
) -> Result<()> {
    Ok(area.draw_text(&printable(text), &font(size).pos(Pos::new(anchor.0, anchor.1)), at)?)
}

/// The viewer chooses the font, so this is the width in a wide one.
pub(super) fn text_width(text: &str, size: i32) -> i32 {
    let capitals = text.chars().filter(|c| c.is_uppercase()).count();
    (46 * printable(text).width() + 16 * capitals) as i32 * size / 100
}

fn lines(text: &str, width: i32, size: i32) -> Vec<String> {
    let columns = (width * 100 / text_width(&"x".repeat(100), size)) as usize;
    let lines = textwrap::wrap(text, columns).into_iter().filter(|line| !line.is_empty());
    lines.map(String::from).collect()
}
