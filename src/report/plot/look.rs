//! How a series is drawn: its colour, its line and its mark.

use anyhow::Result;
use plotters::element::DashedPathElement;
use plotters::prelude::*;

use super::sheet::{Area, INK};

type Pixel = (i32, i32);

#[derive(Clone, Copy)]
pub struct Look {
    colour: RGBColor,
    line: Line,
    mark: Mark,
}

#[derive(Clone, Copy)]
enum Line {
    None,
    Solid,
    /// These are the length of a dash and of a gap, in pixels.
    Dashed(i32, i32),
}

#[derive(Clone, Copy)]
enum Mark {
    None,
    Disc(i32),
    Ring(i32),
    Bar,
    /// These are the corners, and whether the inside is filled.
    Shape(&'static [Pixel], bool),
}

const SQUARE: &[Pixel] = &[(-3, -3), (3, -3), (3, 3), (-3, 3)];
const LARGE_SQUARE: &[Pixel] = &[(-6, -6), (6, -6), (6, 6), (-6, 6)];
const TRIANGLE: &[Pixel] = &[(0, -5), (4, 3), (-4, 3)];
const WEDGE: &[Pixel] = &[(0, 5), (4, -3), (-4, -3)];
const DIAMOND: &[Pixel] = &[(0, -5), (4, 0), (0, 5), (-4, 0)];
const SLATE: RGBColor = RGBColor(0x64, 0x70, 0x80);
const PALE: RGBColor = RGBColor(0xb8, 0xc0, 0xcb);

impl Look {
    // The first four have the same colours as in page.css. Each pick's mark fits inside the next one's,
    // so that picks which agree all show.
    pub const TREE: Self = Self::marked(RGBColor(0x0b, 0x8a, 0x5f), Mark::Disc(4));
    pub const FIXED: Self =
        Self::marked(RGBColor(0xd9, 0x77, 0x06), Mark::Shape(LARGE_SQUARE, false));
    pub const BEST: Self = Self::marked(RGBColor(0x25, 0x63, 0xeb), Mark::Ring(10));
    pub const STOCK: Self =
        Self { colour: RGBColor(0xa2, 0x1c, 0xaf), line: Line::Dashed(6, 4), mark: Mark::None };
    pub const STOCK_POINT: Self = Self::marked(Self::STOCK.colour, Mark::Shape(TRIANGLE, true));
    pub const CURVE: Self = Self { colour: SLATE, line: Line::Solid, mark: Mark::Disc(2) };
    pub const CLOUD: Self = Self::marked(PALE, Mark::Disc(2));
    pub const TRACE: Self = Self { colour: Self::TREE.colour, line: Line::Solid, mark: Mark::None };
    pub const LIMIT: Self = Self { colour: INK, line: Line::Dashed(2, 4), mark: Mark::None };
    /// It only widens the axes.
    pub const UNSEEN: Self = Self::marked(INK, Mark::None);
    /// These are for bars, and their greys lie far apart.
    pub const BARS: [Self; 3] = [
        Self::marked(RGBColor(0x3b, 0x85, 0x68), Mark::Bar),
        Self::marked(RGBColor(0x92, 0xc0, 0xe8), Mark::Bar),
        Self::marked(RGBColor(0xfd, 0xf2, 0xd8), Mark::Bar),
    ];
    /// So many of [`Self::nth`] differ in their marks.
    pub const DISTINCT: usize = 12;

    const fn marked(colour: RGBColor, mark: Mark) -> Self {
        Self { colour, line: Line::None, mark }
    }

    /// One of several curves in a plot.
    pub fn nth(index: usize) -> Self {
        let colours = [0x0072b2, 0xd55e00, 0x007a59, 0xa8497f, 0x18212c, 0x9a6b00_u32];
        let [_, red, green, blue] = colours[index % colours.len()].to_be_bytes();
        let is_filled = (index / colours.len()).is_multiple_of(2);
        let mark = match index % colours.len() {
            0 if is_filled => Mark::Disc(3),
            0 => Mark::Ring(4),
            5 => Mark::Shape(&[(-5, 0), (3, -4), (3, 4)], is_filled),
            shape => Mark::Shape([SQUARE, TRIANGLE, DIAMOND, WEDGE][shape - 1], is_filled),
        };
        let line = if is_filled { Line::Solid } else { Line::Dashed(5, 3) };
        Self { colour: RGBColor(red, green, blue), line, mark }
    }

    /// The same colour on a dotted line, for a curve's stock governor. A mark would pass for a
    /// measured clock, so the length of the dots tells the `index`th line in greyscale.
    pub fn dotted(self, index: usize) -> Self {
        Self { line: Line::Dashed(2 + 5 * index as i32, 3), mark: Mark::None, ..self }
    }

    pub(super) fn draw(self, area: &Area, pixels: &[Pixel]) -> Result<()> {
        self.draw_line(area, pixels.to_vec())?;
        pixels.iter().try_for_each(|pixel| self.draw_mark(area, *pixel))
    }

    /// Draws its sample for a legend, around `(x, y)`.
    pub(super) fn draw_key(self, area: &Area, (x, y): Pixel) -> Result<()> {
        self.draw_line(area, vec![(x - 13, y), (x + 13, y)])?;
        self.draw_mark(area, (x, y))
    }

    pub(super) fn draw_bar(self, area: &Area, corners: [Pixel; 2]) -> Result<()> {
        area.draw(&Rectangle::new(corners, self.colour.filled()))?;
        Ok(area.draw(&Rectangle::new(corners, INK))?)
    }

    fn draw_line(self, area: &Area, pixels: Vec<Pixel>) -> Result<()> {
        let style = self.colour.stroke_width(if matches!(self.mark, Mark::None) { 2 } else { 1 });
        match self.line {
            Line::None => {}
            Line::Solid => area.draw(&PathElement::new(pixels, style))?,
            Line::Dashed(dash, gap) => {
                area.draw(&DashedPathElement::new(pixels, dash, gap, style))?
            }
        }
        Ok(())
    }

    fn draw_mark(self, area: &Area, (x, y): Pixel) -> Result<()> {
        let outline = self.colour.stroke_width(if matches!(self.line, Line::None) { 2 } else { 1 });
        match self.mark {
            Mark::None => {}
            Mark::Disc(radius) => area.draw(&Circle::new((x, y), radius, self.colour.filled()))?,
            Mark::Ring(radius) => area.draw(&Circle::new((x, y), radius, outline))?,
            Mark::Bar => self.draw_bar(area, [(x - 10, y - 5), (x + 10, y + 5)])?,
            Mark::Shape(corners, is_filled) => {
                // Going round to the second corner again closes the first without a notch.
                let round = corners.iter().chain(&corners[..2]).map(|(dx, dy)| (x + dx, y + dy));
                match is_filled {
                    true => {
                        area.draw(&Polygon::new(Vec::from_iter(round), self.colour.filled()))?
                    }
                    false => area.draw(&PathElement::new(Vec::from_iter(round), outline))?,
                }
            }
        }
        Ok(())
    }
}

/// Draws an error bar between two pixels, which lie on one row or one column.
pub(super) fn margin(area: &Area, from: Pixel, to: Pixel) -> Result<()> {
    let (dx, dy) = if from.1 == to.1 && from.0 != to.0 { (0, 3) } else { (3, 0) };
    for (x, y) in [from, to] {
        area.draw(&PathElement::new([(x - dx, y - dy), (x + dx, y + dy)], INK))?;
    }
    Ok(area.draw(&PathElement::new([from, to], INK))?)
}
