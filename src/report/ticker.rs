//! A live watch, one line a reading.

use jetgov_core::types::Watts;
use jetgov_daemon::text::counted;

use crate::dataset::TraceRow;

const LINES_UNDER_A_HEADER: u64 = 20;

pub struct Ticker {
    headings: Vec<String>,
    limit: Option<Watts>,
    lines: u64,
    overcurrent_events: Option<u64>,
}

impl Ticker {
    pub fn new(rails: &[String], limit: Option<Watts>) -> Self {
        let mut headings = vec![" time s".to_owned(), "power W".to_owned()];
        headings.extend(rails.iter().map(|label| format!("{label:>5}")));
        headings.extend(["GPU MHz", "load %", "   °C"].map(String::from));
        Self { headings, limit, lines: 0, overcurrent_events: None }
    }

    /// Gives the line for one reading, with the header above it now and then.
    pub fn line(&mut self, moment: &TraceRow) -> String {
        let mut figures = vec![(Some(moment.time_s), 1)];
        let powers = std::iter::once(&moment.power_w).chain(&moment.rail_w);
        figures.extend(powers.map(|power| (power.map(|power| power.0), 1)));
        let mhz = moment.gpu_hz.map(|clock| clock.mhz());
        figures.extend([(mhz, 0), (moment.load_pct, 0), (moment.temp_c, 1)]);
        let cells = figures.iter().zip(&self.headings).map(|((figure, decimals), heading)| {
            let text = figure.map_or("-".to_owned(), |figure| format!("{figure:.decimals$}"));
            format!("{text:>width$}", width = heading.chars().count())
        });
        let line = Vec::from_iter(cells).join(" ") + "  " + &self.events(moment).join(", ");
        self.lines += 1;
        match self.lines % LINES_UNDER_A_HEADER {
            1 => format!("{}\n{}", self.headings.join(" "), line.trim_end()),
            _ => line.trim_end().to_owned(),
        }
    }

    fn events(&mut self, moment: &TraceRow) -> Vec<String> {
        let before = self.overcurrent_events;
        self.overcurrent_events = moment.overcurrent_events.or(before);
        let new = self.overcurrent_events.zip(before).map(|(now, then)| now.saturating_sub(then));
        let exceeded = self.limit.filter(|limit| moment.power_w > Some(*limit));
        let events = [
            exceeded.map(|limit| format!("over {limit}")),
            (moment.throttled == Some(true)).then(|| "heat throttles".to_owned()),
            new.filter(|new| *new > 0).map(|new| counted(new as usize, "over-current event")),
        ];
        events.into_iter().flatten().collect()
    }
}
