//! Plots as SVG, for a page or for a paper. Every series has a shape or a dash of its own, so that it
//! can be told in greyscale too.

pub mod curves;
mod look;
pub mod pareto;
pub mod savings;
mod sheet;
pub mod tree;

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};

pub use self::look::Look;
use self::sheet::{Area, GRID, INK, Sheet, font};

const FIGURE_SIZE: (u32, u32) = (540, 310);
const SMALL_SIZE: (u32, u32) = (330, 230);
const MOST_TICKS: usize = 8;
/// A label's width and height, in pixels.
const LABEL_SIZE: (i32, i32) = (30, 12);

type Place = (f64, f64);

pub struct Series {
    /// A series without a name is not in the legend.
    pub name: Option<String>,
    pub look: Look,
    pub places: Vec<Place>,
    /// How far each place may be off, up and down. It is empty if that is not known.
    pub margins: Vec<f64>,
}

impl Series {
    pub fn new(look: Look, places: impl IntoIterator<Item = Place>) -> Self {
        Self { name: None, look, places: Vec::from_iter(places), margins: Vec::new() }
    }

    pub fn named(self, name: impl ToString) -> Self {
        Self { name: Some(name.to_string()), ..self }
    }

    fn heights(&self) -> impl Iterator<Item = f64> {
        let ends =
            self.places.iter().zip(&self.margins).flat_map(|(it, by)| [it.1 - by, it.1 + by]);
        self.places.iter().map(|place| place.1).chain(ends)
    }
}

#[derive(Default)]
pub struct Plot {
    /// The axes' titles, with their units.
    pub across: String,
    pub up: String,
    pub series: Vec<Series>,
    /// Each is written below and to the left of its place. Of two that would overlap, the earlier stays.
    pub labels: Vec<(String, Place)>,
}

impl Plot {
    /// For a page, which has the title and the legend itself.
    pub fn small(&self) -> Result<String> {
        Sheet::default().svg(SMALL_SIZE, |area| self.draw(area))
    }

    /// With all that it needs to stand alone.
    pub fn figure(&self, title: &str, caption: &str) -> Result<String> {
        let keys = self.series.iter().filter_map(|it| Some((it.name.clone()?, it.look)));
        Sheet { title, keys: keys.collect(), caption }.svg(FIGURE_SIZE, |area| self.draw(area))
    }

    /// For a page that stacks several over one time.
    pub fn strip(&self) -> Result<String> {
        let keys = self.series.iter().filter_map(|it| Some((it.name.clone()?, it.look)));
        Sheet { keys: keys.collect(), ..Sheet::default() }.svg((900, 220), |area| self.draw(area))
    }

    fn draw(&self, area: &Area) -> Result<()> {
        let places = self.series.iter().flat_map(|series| &series.places);
        let mut across = padded(places.map(|place| place.0), 0.04);
        if !self.labels.is_empty() {
            across.start -= 0.1 * (across.end - across.start);
        }
        let up = padded(self.series.iter().flat_map(Series::heights), 0.12);
        let (x_ticks, y_ticks) = (ticks(&across), ticks(&up));
        let mut chart = ChartBuilder::on(area)
            .margin(6)
            .margin_right(16)
            .x_label_area_size(38)
            .y_label_area_size(56)
            .build_cartesian_2d(across, up)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(INK)
            .label_style(font(15))
            .axis_desc_style(font(16))
            .x_desc(&self.across)
            .y_desc(&self.up)
            .x_labels(MOST_TICKS)
            .y_labels(MOST_TICKS)
            .x_label_formatter(&x_ticks)
            .y_label_formatter(&y_ticks)
            .draw()?;
        let corner = area.get_base_pixel();
        let pixel = |place: &Place| {
            let (x, y) = chart.backend_coord(place);
            (x - corner.0, y - corner.1)
        };
        for Series { look, places, margins, .. } in &self.series {
            for (&(x, y), by) in places.iter().zip(margins).filter(|(_, by)| **by > 0.0) {
                look::margin(area, pixel(&(x, y - by)), pixel(&(x, y + by)))?;
            }
            look.draw(area, &Vec::from_iter(places.iter().map(pixel)))?;
        }
        let mut taken: Vec<(i32, i32)> = Vec::new();
        for (text, place) in &self.labels {
            let (x, y) = pixel(place);
            let is_free = |&(other_x, other_y): &(i32, i32)| {
                (x - other_x).abs() >= LABEL_SIZE.0 || (y - other_y).abs() >= LABEL_SIZE.1
            };
            if taken.iter().all(is_free) {
                taken.push((x, y));
                sheet::write(area, text, (x - 11, y + 7), 14, (HPos::Right, VPos::Top))?;
            }
        }
        Ok(())
    }
}

/// Writes the ticks of `range`, all with as many decimals as the finest can need.
fn ticks(range: &Range<f64>) -> impl Fn(&f64) -> String + use<> {
    let step = (range.end - range.start) / (MOST_TICKS + 1) as f64;
    // A step is 1, 2 or 5 times a power of ten, and no smaller than that.
    let decimals = -(2.0 * step).log10().floor().min(0.0) as usize;
    let scale = 10_f64.powi(decimals as i32);
    move |value| format!("{:.decimals$}", (value * scale).round() / scale + 0.0)
}

/// A range around `values`, with some width even if they are all one.
fn padded(values: impl Iterator<Item = f64>, share: f64) -> Range<f64> {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(a, b), value| (a.min(value), b.max(value)));
    let margin = (share * (high - low)).max(0.01 * high.abs()).max(1e-3);
    low - margin..high + margin
}
