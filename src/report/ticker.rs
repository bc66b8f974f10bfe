//! A live watch, one line a reading.

use jetgov_core::types::{Hertz, Watts};
use jetgov_daemon::board::Vitals;
use jetgov_daemon::text::counted;

use crate::dataset::TraceRow;

const LINES_UNDER_A_HEADER: u64 = 20;

/// A heading, its figure, and that figure's decimals.
type Column = (&'static str, fn(&Vitals) -> Option<f64>, usize);

const VITALS: [Column; 6] = [
    ("tj °C", |it| it.junction_c.map(|junction| junction.0), 1),
    ("supply V", |it| it.supply_v, 2),
    ("fan rpm", |it| it.fan_rpm.map(f64::from), 0),
    ("fan %", |it| it.fan_pct, 0),
    ("CPU MHz", |it| it.cpu_hz.map(Hertz::mhz), 0),
    ("mem MHz", |it| it.mem_hz.map(Hertz::mhz), 0),
];

pub struct Ticker {
    headings: Vec<String>,
    vitals: Vec<Column>,
    limit: Option<Watts>,
    lines: u64,
    overcurrent_events: Option<u64>,
}

impl Ticker {
    /// Only the vitals that can be read at `first` get a column.
    pub fn new(rails: &[String], limit: Option<Watts>, first: &Vitals) -> Self {
        let mut headings = vec![" time s".to_owned(), "power W".to_owned()];
        headings.extend(rails.iter().map(|label| format!("{label:>5}")));
        headings.extend(["GPU MHz", "load %", "   °C"].map(String::from));
        let vitals =
            Vec::from_iter(VITALS.into_iter().filter(|(_, figure, _)| figure(first).is_some()));
        headings.extend(vitals.iter().map(|(heading, ..)| heading.to_string()));
        Self { headings, vitals, limit, lines: 0, overcurrent_events: None }
    }

    /// Gives the line for one reading, with the header above it now and then.
    pub fn line(&mut self, moment: &TraceRow, vitals: &Vitals) -> String {
        let mut figures = vec![(Some(moment.time_s), 1)];
        let powers = std::iter::once(&moment.power_w).chain(&moment.rail_w);
        figures.extend(powers.map(|power| (power.map(|power| power.0), 1)));
        let mhz = moment.gpu_hz.map(|clock| clock.mhz());
        figures.extend([(mhz, 0), (moment.load_pct, 0), (moment.temp_c, 1)]);
        figures.extend(self.vitals.iter().map(|(_, figure, decimals)| (figure(vitals), *decimals)));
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
