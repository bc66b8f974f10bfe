//! How a pass's shape enters the fit: by itself, and together with the clock, since a short batch
//! may wait for the CPU and hardly feel the GPU's.
//!
//! Each term is scaled so that its weight is expected to be about 1 either way.

use super::Response;
use super::prior::Place;
use super::tuning::TUNING;
use crate::measure::{Bin, ShapeHistogram};
use crate::types::Arm;

/// Sizes within this logarithm of each other are one.
const SAME_SIZE: f64 = 0.02;

#[derive(Clone, Debug, Default)]
pub struct ShapeBasis {
    centre: f64,
    /// The logarithms of the smallest and the largest size that was seen.
    least: f64,
    most: f64,
    /// The standard deviation of the logarithms of the sizes.
    pub spread: f64,
    /// The logarithms of the sizes at which a bump may bend the curve. They are `spacing` apart.
    bumps: Vec<f64>,
    spacing: f64,
    /// These are Some where the job varies in that way.
    rows_centre: Option<f64>,
    opening_centre: Option<f64>,
    spacing_centre: Option<f64>,
    has_unsized: bool,
}

impl ShapeBasis {
    /// Chooses the terms that the passes of `histogram` need.
    pub fn of(histogram: &ShapeHistogram, is_closed_loop: bool) -> Self {
        let bins = histogram.bins();
        let sized = || bins.iter().filter(|bin| bin.log_size.is_some());
        let mean = |of: &dyn Fn(&Bin) -> f64| {
            let count: f64 = sized().map(|bin| bin.count).sum();
            sized().map(|bin| bin.count * of(bin)).sum::<f64>() / count.max(1e-9)
        };
        let size = |bin: &Bin| bin.log_size.unwrap_or(0.0);
        let centre = mean(&size);
        let least = sized().map(size).fold(centre, f64::min);
        let most = sized().map(size).fold(centre, f64::max);
        let spacing = TUNING.bump_spacing.max((most - least) / (TUNING.most_bumps - 1) as f64);
        let gaps = ((most - least) / spacing).ceil();
        let first = (least + most - gaps * spacing) / 2.0;
        let count = if most - least > SAME_SIZE { gaps as usize + 1 } else { 0 };

        let rows = mean(&|bin| bin.log_rows);
        let rows_vary = sized().any(|bin| (bin.log_rows - rows).abs() > SAME_SIZE);
        let opening =
            bins.iter().map(|bin| bin.count * bin.opening).sum::<f64>() / histogram.count();
        let log_spacing =
            bins.iter().map(|bin| bin.count * bin.log_spacing).sum::<f64>() / histogram.count();
        Self {
            centre,
            least,
            most,
            spread: mean(&|bin| (size(bin) - centre).powi(2)).sqrt(),
            bumps: (0..count).map(|index| first + spacing * index as f64).collect(),
            spacing,
            rows_centre: rows_vary.then_some(rows),
            opening_centre: (opening < 0.99).then_some(opening),
            spacing_centre: (log_spacing != 0.0 && !is_closed_loop).then_some(log_spacing),
            has_unsized: sized().count() > 0 && sized().count() < bins.len(),
        }
    }

    /// Whether the fit has seen sizes like all of these.
    pub fn covers(&self, histogram: &ShapeHistogram) -> bool {
        let mut sizes = histogram.bins().iter().filter_map(|bin| bin.log_size);
        sizes.all(|size| (self.least - 0.1..=self.most + 0.1).contains(&size))
    }

    /// A size that is not known is taken to be the usual one.
    fn offset(&self, bin: &Bin) -> f64 {
        bin.log_size.map_or(0.0, |size| size - self.centre)
    }

    pub fn mean(&self, response: Response, bin: &Bin) -> f64 {
        response.prior().size_slope * self.offset(bin)
    }

    /// Fills `terms` with the regression's factors for one bin of passes.
    pub fn terms(&self, response: Response, place: &Place, bin: &Bin, terms: &mut Vec<f64>) {
        let prior = response.prior();
        let offset = self.offset(bin);
        let depth = place.depths[0];
        let by_stock = match place.arm {
            Arm::STOCK | Arm::HurriedStock if place.is_unlike_others => TUNING.request_by_stock,
            Arm::STOCK => prior.by_stock,
            _ => 0.0,
        };
        // The smooth ways in which the shape's effect may differ between arms.
        let by_arm =
            [prior.by_depth * depth, prior.by_depth * 0.5 * depth * (depth - 1.0), by_stock];
        terms.clear();
        if !self.bumps.is_empty() {
            terms.extend([prior.size_slope_std_dev * offset, prior.size_bend * offset * offset]);
            terms.extend(by_arm.map(|factor| factor * offset));
        }
        for bump in &self.bumps {
            let distance = (self.centre + offset - bump) / self.spacing;
            let height = libm::exp(-distance * distance);
            terms.push(prior.bump * height);
            terms.extend(by_arm.map(|factor| TUNING.bump_share * factor * height));
        }
        if let Some(centre) = self.rows_centre {
            terms.push(TUNING.other_shape * bin.log_size.map_or(0.0, |_| bin.log_rows - centre));
        }
        if let Some(centre) = self.opening_centre {
            let opening = TUNING.other_shape * (bin.opening - centre);
            terms.extend([opening, 0.5 * opening * depth]);
        }
        // The denser the requests, the faster the stock governor runs, and the more a pin is hurried.
        if let Some(centre) = self.spacing_centre {
            let offset = bin.log_spacing - centre;
            terms.extend(
                [TUNING.by_spacing, by_stock, TUNING.by_spacing * depth].map(|it| it * offset),
            );
        }
        if self.has_unsized {
            terms.push(TUNING.other_shape * f64::from(bin.log_size.is_none()));
        }
    }
}
