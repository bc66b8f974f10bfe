//! Passes, gathered by their size.

use super::Pass;

/// A bin is this wide in the logarithm of the size. Within it, time is as good as linear in that
/// logarithm.
const BIN_WIDTH: f64 = 0.15;

/// Passes of about one size. The logarithms and the share are means over them.
#[derive(Clone, Copy, Debug)]
pub struct Bin {
    key: Option<i32>,
    pub count: f64,
    pub time_s: f64,
    /// The logarithm of a pass's tokens, or else of its rows.
    pub log_size: Option<f64>,
    pub log_rows: f64,
    /// The share that open a step, and so include the optimizer and the loading of data.
    pub opening: f64,
    /// The logarithm of the time from one request's arrival to the next. Other passes have 0.
    pub log_spacing: f64,
}

#[derive(Clone, Debug, Default)]
pub struct ShapeHistogram(Vec<Bin>);

impl ShapeHistogram {
    pub fn add(&mut self, pass: &Pass, time_s: f64) {
        let log = |count: u64| libm::log(count.max(1) as f64);
        let log_size = pass.shape.tokens.or(pass.shape.rows).map(log);
        self.add_bin(&Bin {
            key: log_size.map(|size| (size / BIN_WIDTH) as i32),
            count: pass.count.into(),
            time_s,
            log_size,
            log_rows: pass.shape.rows.map_or(0.0, log),
            opening: pass.opens_step.into(),
            log_spacing: pass.spacing_s.map_or(0.0, libm::log),
        });
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|bin| self.add_bin(bin));
    }

    fn add_bin(&mut self, new: &Bin) {
        let Some(bin) = self.0.iter_mut().find(|bin| bin.key == new.key) else {
            self.0.reserve_exact(1);
            return self.0.push(*new);
        };
        bin.count += new.count;
        bin.time_s += new.time_s;
        let share = new.count / bin.count;
        let blend = |old: f64, new: f64| old + share * (new - old);
        bin.log_size = bin.log_size.zip(new.log_size).map(|(old, new)| blend(old, new));
        bin.log_rows = blend(bin.log_rows, new.log_rows);
        bin.log_spacing = blend(bin.log_spacing, new.log_spacing);
        bin.opening = blend(bin.opening, new.opening);
    }

    /// Keeps `share` of each bin, and drops those that have all but gone.
    pub fn fade(&mut self, share: f64) {
        for bin in &mut self.0 {
            bin.count *= share;
            bin.time_s *= share;
        }
        self.0.retain(|bin| bin.count > 0.02);
    }

    pub fn bins(&self) -> &[Bin] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> f64 {
        self.0.iter().map(|bin| bin.count).sum()
    }

    pub fn time_s(&self) -> f64 {
        self.0.iter().map(|bin| bin.time_s).sum()
    }

    /// The share of the time that passes take whose size is in no bin of `other`.
    pub fn share_beyond(&self, other: &Self) -> f64 {
        let beyond = self.0.iter().filter(|bin| other.0.iter().all(|it| it.key != bin.key));
        beyond.map(|bin| bin.time_s).sum::<f64>() / self.time_s().max(1e-9)
    }

    /// The mean size of a pass, where any has one.
    pub fn size(&self) -> Option<f64> {
        let sized = || self.0.iter().filter_map(|bin| Some((bin.count, bin.log_size?)));
        let count: f64 = sized().map(|(count, _)| count).sum();
        let sum: f64 = sized().map(|(count, log)| count * libm::exp(log)).sum();
        (count > 0.0).then(|| sum / count)
    }
}
