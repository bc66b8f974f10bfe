//! What each column of a trace holds, whichever program wrote its header.

use jetgov_core::types::Knob;
use jetgov_daemon::board::modules::{is_known, module_rails};
use jetgov_daemon::formats::column::rail_label;
use jetgov_daemon::formats::{ClockUnit, Column};

use super::heading::{self, squashed};

// A heading counts only if all of its words are listed: `step time` and `power limit` do not.
const TIME: &str = "time timestamp datetime t ts elapsed utc unix uptime";
const ABOUT_TIME: &str =
    "date stamp epoch local wall clock relative rel since start monotonic iso in";
/// These also name times that are not the reading's own, so any plainer heading outranks them.
const PERHAPS_TIME: &str =
    "system sys host sample log real current cur now abs absolute mono posix boot run offset";
const POWER: &str =
    "power pwr p draw consumption usage total tot module board system input in all sum overall";
const PRESENT: &str =
    "current curr cur instant instantaneous inst now measured actual present live raw latest last";
const AVERAGE: &str = "average averaged avg ave mean running rolling moving smoothed ema median";
const NOT_DRAWN: &str = "limit cap budget max maximum min minimum peak tdp target warn crit \
    threshold std stdev stddev per";

const SECONDS: [(&str, f64); 6] = [
    ("s sec secs seconds", 1.0),
    ("ms msec millis milliseconds", 1e-3),
    ("us µs μs microseconds", 1e-6),
    ("ns nanoseconds", 1e-9),
    ("min minutes", 60.0),
    ("h hours", 3600.0),
];
const WATTS: [(&str, f64); 4] = [
    ("w watt watts", 1.0),
    ("mw milliwatts", 1e-3),
    ("uw µw μw microwatts", 1e-6),
    ("kw kilowatts", 1e3),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub name: String,
    /// The unit's size, in seconds or watts.
    pub size: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// Without a unit, its cells are timestamps.
    Time(Option<Unit>),
    Power(Unit),
    Rail(String, Unit),
    /// `is_jetgov_column` where it has jetgov's name. Another program's bad cell is only a missing
    /// one.
    Temperature {
        is_jetgov_column: bool,
    },
    Clock {
        unit: ClockUnit,
        is_jetgov_column: bool,
    },
    Load,
    Throttled,
    Overcurrent,
    /// Which card a row of nvidia-smi is of.
    Card,
}

impl Field {
    /// The column of a dataset that holds the same, if any.
    pub fn column(&self) -> Option<Column> {
        Some(match self {
            Self::Time(_) => Column::Time,
            Self::Power(_) => Column::Power,
            Self::Rail(label, _) => Column::Rail(label.clone()),
            Self::Temperature { .. } => Column::Temperature,
            Self::Clock { unit, .. } => Column::Clock(Knob::Gpu, *unit),
            Self::Load | Self::Throttled | Self::Overcurrent | Self::Card => return None,
        })
    }

    fn rivals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rail(own, _), Self::Rail(other, _)) => own == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// Gives each heading its field. Where several could hold the same thing, the plainest does.
pub fn fields(headings: &[String]) -> Vec<Option<Field>> {
    let (is_card, is_jtop) = (is_nvidia_smi(headings), is_jtop(headings));
    let headings = Vec::from_iter(headings.iter().map(|heading| with_unit(heading, is_jtop)));
    let claims = Vec::from_iter(headings.iter().map(|heading| claim(heading, is_card)));
    let holds = |at: usize| {
        let (field, rank) = claims[at].as_ref()?;
        // Two columns with one of jetgov's names both stay, to be refused.
        let beaten = claims.iter().enumerate().any(|(other_at, other)| {
            other.as_ref().is_some_and(|(other, other_rank)| {
                let is_earlier = other_rank == rank && *rank > 0 && other_at < at;
                other.rivals(field) && (other_rank < rank || is_earlier)
            })
        });
        (!beaten).then(|| field.clone())
    };
    let mut fields = Vec::from_iter((0..headings.len()).map(holds));
    let power_at = fields.iter().position(|field| matches!(field, Some(Field::Power(_))));
    match (power_at, module(&fields)) {
        // jtop's total counts an AGX Orin's VDDQ twice, and on Thor it takes in the carrier.
        (Some(at), Some(_)) if is_jtop || is_average(&headings[at]) => fields[at] = None,
        (None, None) => {
            let powers = headings.iter().enumerate().filter_map(|(at, h)| Some((at, power(h)?.1)));
            let (averages, readings): (Vec<_>, Vec<_>) =
                powers.partition(|(at, _)| is_average(&headings[*at]));
            if let ([(at, unit)], [] | [_]) | ([], [(at, unit)]) = (&readings[..], &averages[..])
                && averages.iter().all(|(it, _)| subject(&headings[*it]) == subject(&headings[*at]))
            {
                fields[*at] = Some(Field::Power(unit.clone()));
            }
        }
        _ => {}
    }
    fields
}

/// jtop names its total `Power TOT`, and named it `power cur` before its release 4.
fn is_jtop(headings: &[String]) -> bool {
    let is_its_own = |heading: &String| {
        let name = heading.strip_prefix("Power ");
        name.is_some_and(|name| name == "TOT" || name.contains('_') && is_known(name))
            || heading == "power cur"
    };
    let has = |name: &str| headings.iter().any(|heading| squashed(heading) == name);
    headings.iter().any(is_its_own) || has("uptime") && (has("powertot") || has("powercur"))
}

/// jtop and the Jetson Power GUI, as in `VDD_SOC-IN_POWER`, give milliwatts without saying so.
fn with_unit(heading: &str, is_jtop: bool) -> String {
    let (words, unit) = split(heading, &WATTS);
    let is_implied = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["power", _, ..] => is_jtop,
        [rail @ .., "in" | "avg", "power"] => {
            heading.contains('-') && is_rail(&rail_label(&rail.join("_")))
        }
        _ => false,
    };
    if is_implied && unit.is_none() { format!("{heading} (mW)") } else { heading.to_owned() }
}

/// The rails among `fields` that add up to module power.
pub fn module(fields: &[Option<Field>]) -> Option<Vec<String>> {
    module_rails(|label| {
        fields.iter().any(|field| matches!(field, Some(Field::Rail(rail, _)) if rail == label))
    })
}

pub fn is_nvidia_smi(headings: &[String]) -> bool {
    headings.iter().any(|heading| heading.to_ascii_lowercase().contains("power.draw"))
}

/// Whether the heading of a power leaves in doubt that it is all of the power.
pub fn is_partial(heading: &str) -> bool {
    !all_in(&split(heading, &WATTS).0, &[POWER, PRESENT, AVERAGE])
}

pub fn is_average(heading: &str) -> bool {
    split(heading, &WATTS).0.iter().any(|word| is_in(word, AVERAGE))
}

/// What a header needs and lacks, in words.
pub fn lacking(headings: &[String]) -> Vec<&'static str> {
    let fields = fields(headings);
    let has = |wanted| fields.iter().flatten().filter_map(Field::column).any(|it| it == wanted);
    let (has_time, has_power) = (has(Column::Time), has(Column::Power));
    let mut lacking = Vec::new();
    if !has_time {
        lacking.push("of time (such as time_s, \"Time (ms)\" or timestamp)");
    }
    if !has_power && module(&fields).is_none() {
        lacking.push(if headings.iter().any(|heading| power(heading).is_some()) {
            "that is clearly all of the power (such as power_w or \"Total (mW)\")"
        } else {
            "of power with its unit (such as power_w or \"Power (mW)\")"
        });
    }
    lacking
}

/// What a column could hold, and its rank among others that could: 0 for jetgov's own name.
fn claim(heading: &str, is_card: bool) -> Option<(Field, u8)> {
    let unit = |name: &str| Unit { name: name.to_owned(), size: 1.0 };
    let own = match (heading::named(heading), squashed(heading).as_str()) {
        (Some(Column::Time), _) => Field::Time(Some(unit("s"))),
        (Some(Column::Power), _) => Field::Power(unit("W")),
        (Some(Column::Temperature), _) => Field::Temperature { is_jetgov_column: true },
        (Some(Column::Clock(Knob::Gpu, unit)), _) => Field::Clock { unit, is_jetgov_column: true },
        (_, "loadpct") => Field::Load,
        (_, "throttled") => Field::Throttled,
        (_, "overcurrentevents") => Field::Overcurrent,
        (_, "index") if is_card => return Some((Field::Card, 1)),
        (_, "uuid" | "gpuuuid" | "pcibusid" | "gpubusid" | "serial") if is_card => {
            return Some((Field::Card, 2));
        }
        (_, "name" | "gpuname") if is_card => return Some((Field::Card, 3)),
        _ => return time(heading).or_else(|| drawn(heading)).or_else(|| gpu(heading)),
    };
    Some((own, 0))
}

fn time(heading: &str) -> Option<(Field, u8)> {
    let (words, unit) = split(heading, &SECONDS);
    let has = |list: &str| words.iter().any(|word| is_in(word, list));
    // `seconds` says enough by itself, and `min` does not.
    let is_spelt_out = unit.as_ref().is_some_and(|unit| unit.name.ends_with("ds"));
    let rank = if (has(TIME) || is_spelt_out) && all_in(&words, &[TIME, ABOUT_TIME]) {
        match unit {
            Some(_) => 1,
            None if words == ["time"] => 3,
            // jtop's uptime starts again at each boot.
            None if words == ["uptime"] => 4,
            None => 2,
        }
    } else if has(TIME) && all_in(&words, &[TIME, ABOUT_TIME, PERHAPS_TIME]) {
        5
    } else if has("epoch stamp date wall monotonic mono")
        && all_in(&words, &[ABOUT_TIME, PERHAPS_TIME])
    {
        6 + u8::from(unit.is_none())
    } else {
        return None;
    };
    Some((Field::Time(unit), rank))
}

fn drawn(heading: &str) -> Option<(Field, u8)> {
    let (words, unit) = power(heading)?;
    // A lone `w` can be a width.
    let rank = 1 + 2 * u8::from(is_average(heading)) + u8::from(words.is_empty());
    if !is_partial(heading) {
        return Some((Field::Power(unit), rank));
    }
    if let [first, label @ ..] = words.as_slice()
        && first == "rail"
        && !label.is_empty()
    {
        return Some((Field::Rail(rail_label(&label.join("_")), unit), 0));
    }
    Some((Field::Rail(rail(&rail_label(&subject(heading)))?, unit), rank))
}

/// What a heading gives the power of, which is the same for a reading and its average.
fn subject(heading: &str) -> String {
    let around = ["power pwr consumption draw", PRESENT, AVERAGE];
    let (mut words, _) = split(heading, &WATTS);
    words.retain(|word| !around.iter().any(|list| is_in(word, list)));
    words.join("_")
}

/// The rail that `name` stands for. It may end in the `IN` of `IN_POWER`, or lack its prefix.
fn rail(name: &str) -> Option<String> {
    let name = name.strip_suffix("_IN").filter(|rest| is_rail(rest)).unwrap_or(name);
    let prefixed = ["VIN", "VDD"].map(|prefix| format!("{prefix}_{name}"));
    let completed = prefixed.into_iter().find(|label| name.contains('_') && is_known(label));
    is_rail(name).then(|| name.to_owned()).or(completed)
}

/// Any rail is reported, though only a module's own are added up.
fn is_rail(label: &str) -> bool {
    is_known(label) || label.starts_with("VDD") && label != "VDD"
}

/// The words and the unit of a heading that is of some power drawn.
fn power(heading: &str) -> Option<(Vec<String>, Unit)> {
    let (words, unit) = split(heading, &WATTS);
    let is_own_rail = words.first().is_some_and(|word| word == "rail");
    let is_drawn = is_own_rail || !words.iter().any(|word| is_in(word, NOT_DRAWN));
    is_drawn.then_some((words, unit?))
}

/// The GPU's temperature or clock, as in `temperature.gpu` or `clocks.current.sm [MHz]`.
fn gpu(heading: &str) -> Option<(Field, u8)> {
    let (words, unit) = split(heading, &[("hz", 1.0), ("mhz", 1e6)]);
    let has = |list: &str| words.iter().any(|word| is_in(word, list));
    let (heat, clock, part) = ("temp temperature", "clock clocks freq", "gpu gr graphics sm");
    let field = match unit {
        None if has(heat) && all_in(&words, &[heat, "gpu tj c celsius"]) => {
            Field::Temperature { is_jetgov_column: false }
        }
        Some(unit) if has(part) && all_in(&words, &[clock, part, "current frequency"]) => {
            let unit = if unit.name == "hz" { ClockUnit::Hz } else { ClockUnit::Mhz };
            Field::Clock { unit, is_jetgov_column: false }
        }
        _ => return None,
    };
    Some((field, 2 - u8::from(has(part))))
}

/// The words of `heading` in lower case, without the last that is one of `units`, and that unit.
fn split(heading: &str, units: &[(&str, f64)]) -> (Vec<String>, Option<Unit>) {
    let heading = heading.to_lowercase();
    let words = heading.split(|c: char| !c.is_alphanumeric()).flat_map(parted);
    let mut words = Vec::from_iter(words.filter(|word| !word.is_empty()).map(String::from));
    let size = |word: &String| Some(units.iter().find(|(names, _)| is_in(word, names))?.1);
    // Without its prefix, the unit of `m W` or `milli-watts` would be a thousand times too large.
    let joined = |at: &usize| words[at - 1].clone() + &words[*at];
    let is_prefixed = |at: &usize| size(&words[*at]).and(size(&joined(at))).is_some();
    if let Some((at, unit)) = (1..words.len()).rfind(is_prefixed).map(|at| (at, joined(&at))) {
        words.splice(at - 1..=at, [unit]);
    }
    // Anywhere but at the end, `min` is a minimum.
    let is_unit =
        |at: &usize| size(&words[*at]).is_some() && (words[*at] != "min" || at + 1 == words.len());
    let name = (0..words.len()).rfind(is_unit).map(|at| words.remove(at));
    (words, name.and_then(|name| Some(Unit { size: size(&name)?, name })))
}

/// The words that were written as one in `avgpowermw` or `timems`.
fn parted(word: &str) -> [&str; 3] {
    let stems = ["uptime", "timestamp", "time", "power"];
    let around = |stem| word.split_once(stem).map(|(before, after)| [before, stem, after]);
    stems.into_iter().find_map(around).unwrap_or([word, "", ""])
}

fn is_in(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn all_in(words: &[String], lists: &[&str]) -> bool {
    words.iter().all(|word| lists.iter().any(|list| is_in(word, list)))
}
