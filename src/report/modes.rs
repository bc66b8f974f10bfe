//! Power modes side by side, for the terminal and as a page.

use anyhow::Result;
use jetgov_core::types::Platform;
use jetgov_daemon::text::{counted, printable};
use jetgov_daemon::words::Describe;
use maud::{PreEscaped, html};

use super::comparison::gain;
use super::html::page;
use super::plot::curves;
use super::recommendation::Recommendation;
use super::rules::PART_OF_MODULE;
use super::table::{Titled, wrapped};
use crate::compare::covers_module;
use crate::compare::modes::{Figures, Mode, Modes, Overall};

/// More tables than this nobody reads. The means are always over all.
const MOST_SHOWN: usize = 12;

pub fn text(modes: &Modes) -> String {
    let tables = Vec::from_iter(tables(modes).iter().map(Titled::text)).join("\n\n");
    let notes = Vec::from_iter(notes(modes).iter().map(|note| wrapped(note))).join("\n");
    format!("{}\n\n{tables}\n\n{notes}", wrapped(&introduction(modes)))
}

pub fn page(modes: &Modes, recommendation: &Recommendation) -> Result<String> {
    let plot = |index| curves::by_mode(modes, index).figure(&name(modes, index), "");
    let plots: Vec<_> = (0..count(modes).min(MOST_SHOWN)).map(plot).collect::<Result<_>>()?;
    let body = html! {
        (page::recommendation(recommendation))
        @for table in tables(modes) { (page::table(&table, html! {})) }
        div.curves { @for plot in plots { figure.card { (PreEscaped(plot)) } } }
    };
    Ok(page::page("Energy and time by power mode", &introduction(modes), body, &notes(modes)))
}

pub(super) fn count(modes: &Modes) -> usize {
    modes.modes[0].workloads.len()
}

pub(super) fn name(modes: &Modes, index: usize) -> String {
    modes.modes[0].workloads[index].workload.to_owned()
}

pub(super) fn introduction(modes: &Modes) -> String {
    let names = Vec::from_iter(modes.modes.iter().map(|mode| mode.power_mode.as_str()));
    let (board, rails) = (modes.board.clone(), modes.rails.clone());
    let platform = Platform { board, power_mode: Some(names.join(" and ")), rails };
    let goal = Some(modes.goal).filter(|goal| !goal.is_default());
    format!(
        "{} recorded in each of {} power modes ({}).{}",
        counted(count(modes), "workload"),
        modes.modes.len(),
        platform.describe(),
        goal.map(|goal| format!(" The goal is {}.", goal.describe())).unwrap_or_default(),
    )
}

fn tables(modes: &Modes) -> Vec<Titled> {
    let each = (0..count(modes).min(MOST_SHOWN)).map(|index| of_workload(modes, index));
    (count(modes) > 1).then(|| of_all(modes)).into_iter().chain(each).collect()
}

fn known(value: Option<impl ToString>) -> String {
    value.map_or("no times".to_owned(), |value| value.to_string())
}

fn of_all(modes: &Modes) -> Titled {
    let rows = |mode: &Mode| {
        let row = |setting: &str, it: Overall| {
            let cells = [mode.power_mode.clone(), setting.to_owned(), known(it.power_w)];
            [Vec::from(cells), vec![gain(it.against_baseline)]].concat()
        };
        let breaks =
            mode.workloads.iter().flat_map(|one| one.stock).any(|it| !it.is_within(modes.goal));
        let best = row(if mode.keeps_bound { "best" } else { "!best" }, mode.best);
        [best]
            .into_iter()
            .chain(mode.stock.map(|stock| row(if breaks { "!stock" } else { "stock" }, stock)))
    };
    Titled {
        headings: ["power mode", "GPU clock", "power", "saving (time)"].map(String::from).into(),
        rows: modes.modes.iter().flat_map(rows).collect(),
        ..Titled::new("Means over all the workloads")
    }
}

fn of_workload(modes: &Modes, index: usize) -> Titled {
    let rows = |mode: &Mode| {
        let row = |it: Figures, is_best: bool| {
            let point = it.measured.point;
            let clock = it.measured.gpu_hz.map(|clock| clock.to_string());
            let flag = if it.is_within(modes.goal) { "" } else { "!" };
            let best = if is_best { "best: " } else { "" };
            vec![
                mode.power_mode.clone(),
                format!("{flag}{best}{}", clock.as_deref().unwrap_or("stock")),
                point.energy_j.to_string(),
                known(point.time_s.map(short_time)),
                known(it.power_w),
                gain(it.against_baseline),
            ]
        };
        let one = &mode.workloads[index];
        let stock = one.stock.filter(|_| one.best.measured.gpu_hz.is_some());
        [row(one.best, true)].into_iter().chain(stock.map(|stock| row(stock, false)))
    };
    let headings = ["power mode", "GPU clock", "energy", "time", "power", "saving (time)"];
    let per = modes.modes[0].workloads[index].per.name();
    Titled {
        headings: headings.map(String::from).into(),
        rows: modes.modes.iter().flat_map(rows).collect(),
        ..Titled::new(format!("{}, per {per}", printable(&name(modes, index))))
    }
}

/// A token may take microseconds, and a run hours.
fn short_time(time_s: f64) -> String {
    match time_s {
        1.0.. => format!("{time_s:.2} s"),
        1e-3.. => format!("{:.2} ms", time_s * 1e3),
        _ => format!("{:.1} µs", time_s * 1e6),
    }
}

fn notes(modes: &Modes) -> Vec<String> {
    let all = || modes.modes.iter().flat_map(|mode| &mode.workloads);
    let baseline = format!(
        "Each saving, and the change in time in its brackets, is against the top clock of {}. \
         \"stock\" is the stock governor. \"best\" is the cheapest choice that was measured, which can be the stock governor.",
        modes.baseline
    );
    let is_part = covers_module(&modes.rails) == Some(false) && modes.goal.base_power_w.is_none();
    let breaks = |it: &Figures| !it.is_within(modes.goal);
    let notes = [
        (
            all().any(|one| breaks(&one.best) || one.stock.iter().any(breaks)),
            "! marks a setting that breaks the bound.",
        ),
        (all().any(|one| one.stock.is_none()), "The stock governor was not measured everywhere."),
        (count(modes) > MOST_SHOWN, "Only the first workloads are shown; --json has all."),
        (is_part, PART_OF_MODULE),
        (true, "A tree holds for one mode; to train or score one, give --power-mode."),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
    let credit = modes.credit.map(|credit| format!("Shipped curves: {credit}"));
    [baseline].into_iter().chain(notes).chain(credit).collect()
}
