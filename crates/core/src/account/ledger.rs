//! All of one job's time and energy, and what it saved.

use std::collections::{BTreeMap, BTreeSet};

use super::idle_power::IdlePower;
use super::tuning::TUNING;
use super::{Balance, Books};
use crate::measure::{Disturbance, Estimate, Interval, Reading};
use crate::outcome::{AgainstStock, NoClaim};
use crate::types::{Class, Cost, Hertz, Joules, ModelName, Setting, Watts, WorkKind};

/// A job's part of the board's energy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charged {
    /// The readings of the whole board.
    pub board: Reading,
    pub own_j: f64,
    /// The job's share of the time, which its base power is charged for.
    pub own_s: f64,
}

impl Charged {
    pub fn add(&mut self, reading: Reading, share: f64) {
        self.board += reading;
        self.own_j += share * reading.read_j.total;
        self.own_s += share * reading.time_s;
    }

    /// The job's own energy since `start`, with its base power. It is unknown until the sensors have
    /// been read.
    pub fn energy_since(self, start: Self, base: Watts) -> Option<Joules> {
        let is_read = self.board.read_j.total > start.board.read_j.total;
        is_read.then_some(Joules(self.own_j - start.own_j + base.0 * (self.own_s - start.own_s)))
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    books: BTreeMap<Class, Books>,
    pub charged: Charged,
    /// The part of that in which frames were made.
    pub frames: Charged,
    /// The readings of each class of a server's work.
    served: BTreeMap<Class, Reading>,
    idle_power: IdlePower,
    lag_s: f64,
    marks: BTreeSet<Disturbance>,
}

impl Ledger {
    /// `lag_s` is the sensor's, as the board states it.
    pub fn book(&mut self, interval: &Interval, lag_s: f64) {
        self.lag_s = lag_s;
        self.charged.add(interval.reading, interval.share);
        self.idle_power.add(interval, lag_s);
        self.marks.extend(&interval.marks);
        if interval.class.kind == WorkKind::Frame {
            self.frames.add(interval.reading, interval.share);
        } else if interval.class.is_served() {
            *self.served.entry(interval.class).or_default() += interval.reading;
        }
        // A wrong guess costs only precision, since it is the same under every arm.
        let idle_w = self.idle_power.watts().unwrap_or(self.guessed_idle_w());
        let books = self.books(interval.class);
        books.idle_w = if interval.class.is_served() { idle_w } else { 0.0 };
        books.add(interval);
    }

    fn guessed_idle_w(&self) -> f64 {
        TUNING.guessed_idle_share * self.charged.board.read_j.mean().unwrap_or(0.0)
    }

    pub fn books(&mut self, class: Class) -> &mut Books {
        self.books.entry(class).or_insert_with(|| Books::new(class))
    }

    pub fn get(&self, class: Class) -> Option<&Books> {
        self.books.get(&class)
    }

    /// Of the job's work of this `kind`, alone or beside others, the books with the more time.
    pub fn busiest(&self, kind: WorkKind) -> Option<&Books> {
        let of_kind = self.books.values().filter(|books| books.class.kind == kind);
        of_kind.max_by(|a, b| a.time_s().total_cmp(&b.time_s()))
    }

    /// The job or the board has become another, so nothing that was measured holds any longer.
    pub fn begin_anew(&mut self, top: Setting) {
        for books in self.books.values_mut() {
            books.confirm();
            books.begin_anew(top);
        }
    }

    /// Sets the passes or frames against the `top` setting.
    pub fn loop_against(&self, top: Setting) -> Balance {
        let mut sum = Balance::default();
        let looped = self.books.values().filter(|books| books.class.is_looped());
        looped.for_each(|books| sum += books.balance(top));
        sum
    }

    /// The clock that the work was seen to run at where jetgov set none.
    pub fn stock_hz(&self) -> Option<Hertz> {
        self.books.values().find_map(|books| books.observations.stock_hz())
    }

    /// The mean power while `model` worked on requests. It is unknown if much of that time was
    /// shared or unread, or was mixed with idling whose power is not known.
    pub fn serving_power(&self, model: Option<ModelName>) -> Option<Watts> {
        let (mut own, mut shared_s) = (Reading::default(), 0.0);
        for (class, reading) in &self.served {
            if class.is_shared {
                shared_s += reading.work_s();
            } else if class.model == model {
                own += *reading;
            }
        }
        // An error in the idle power grows with the idling that it is taken off for.
        let is_within = |share: f64| own.idle_s <= share * own.work_s();
        let is_sure = self.idle_power.has_rested || is_within(TUNING.most_unrested_idling);
        let idle_w = (self.idle_power.watts().filter(|_| is_sure))
            .or(is_within(TUNING.most_guessed_idling).then(|| self.guessed_idle_w()))?;
        let is_alone = shared_s <= TUNING.most_unpriced_share * own.work_s();
        let power = own.work(self.lag_s, idle_w).power();
        (is_alone && !own.is_blind() && power.0 > 0.0 && power.0.is_finite()).then_some(power)
    }

    /// Whether any of the job's reported work ran beside other work.
    pub fn has_shared_work(&self) -> bool {
        self.books.keys().any(|class| class.is_shared && class.kind > WorkKind::Pause)
    }

    /// What the job has saved so far. A job that `only_serves` is up for as long either way, so
    /// its slowdown is that of its work alone.
    pub fn against_stock(&self, base: Watts, only_serves: bool) -> Result<AgainstStock, NoClaim> {
        let Charged { board, own_j, own_s } = self.charged;
        let (mut served, mut whole) = (Balance::default(), Balance::default());
        for books in self.books.values() {
            let balance = books.balance(Setting::STOCK);
            served += if books.class.is_served() { balance } else { Balance::default() };
            whole +=
                balance.map(|cost| Cost { time_s: books.passed_on_share * cost.time_s, ..cost });
        }
        whole = whole.with_base(Watts(base.0 * own_s / board.time_s));
        // The sum of the books lacks a server's idling, and undoes the sensor's lag piece by piece.
        let rest = Cost {
            time_s: board.time_s - whole.spent.time_s,
            energy_j: Joules(own_j + base.0 * own_s) - whole.spent.energy_j,
        };
        whole += Balance::even(rest);

        let energy = whole.excess_energy_pct();
        let time = if only_serves { served } else { whole }.slowdown_pct();
        let margin =
            |of: Estimate| libm::hypot(of.margin.unwrap_or(f64::NAN), TUNING.least_margin_pct);
        let claim = AgainstStock {
            saved_j: whole.baseline.energy_j - whole.spent.energy_j,
            saving_pct: 0.0 - energy.mean,
            saving_margin_pct: margin(energy),
            slowdown_pct: time.mean,
            slowdown_margin_pct: margin(time),
            found_pin_hz: None,
            is_joint: own_s < board.time_s && self.has_shared_work(),
        };
        let is_measured = self.books.values().any(Books::has_measured_stock);
        match claim.checked() {
            _ if board.is_blind() => Err(NoClaim::Disturbed([Disturbance::Sensor].into())),
            Ok(claim) if is_measured => Ok(claim),
            _ if !self.marks.is_empty() => Err(NoClaim::Disturbed(self.marks.clone())),
            _ if is_measured => Err(NoClaim::TooUnsure),
            _ => Err(NoClaim::Unmeasured),
        }
    }
}
