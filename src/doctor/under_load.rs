//! The figures of a self-test under load, as findings. None is a failure: jetgov may work well on
//! a board that it has not been tried on.

use super::Finding;
use super::Severity::{Note, Warning};
use super::assumptions::{Assumptions, Figure, Side};
use super::trace::Shortfall;
use crate::job::Exit;

const REPORT: &str = "check jetgov's savings with `jetgov compare`, and report this, with the folder \
                      from `jetgov doctor --self-test --snapshot DIR -- CMD`";

impl Shortfall {
    pub fn cause(self) -> String {
        match self {
            Self::NotStarted => "the load could not be started".into(),
            Self::Exited { exit: Exit::Ended, .. } => {
                "the load was ended, as it was about to save over an older file".into()
            }
            Self::Exited { exit, had_worked: true } => {
                format!("the load {exit} before the test was over")
            }
            Self::Exited { exit, had_worked: false } => {
                format!("the load {exit} before it had kept the GPU at work")
            }
            Self::GpuStayedIdle { had_steps: true } => {
                "the load reported steps, but never kept the GPU at work".into()
            }
            Self::GpuStayedIdle { had_steps: false } => {
                "the load had not put the GPU to work when its time to start was up".into()
            }
            Self::BoardLost => "the test lost the board".into(),
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::NotStarted => "mend the command, as said above",
            Self::Exited { exit: Exit::Ended, .. } => {
                "that file is untouched; give the load another place to save"
            }
            Self::Exited { exit: Exit::Code(0), .. } => {
                "give a command that keeps the GPU busy for two minutes or more"
            }
            Self::Exited { .. } => "see its output above",
            Self::GpuStayedIdle { had_steps: true } => "check that it uses CUDA, and not the CPU",
            Self::GpuStayedIdle { had_steps: false } => {
                "check that it uses CUDA; if it is only slow to start, as with a download, run it \
                 once by itself first"
            }
            Self::BoardLost => "mend what the self-test says, and test again",
        }
    }
}

/// How a figure is written.
#[derive(Clone, Copy)]
struct FigureFormat {
    scale: f64,
    digits: usize,
    name: &'static str,
}

const SECONDS: FigureFormat = FigureFormat { scale: 1.0, digits: 2, name: "s" };
const MILLISECONDS: FigureFormat = FigureFormat { scale: 1e3, digits: 1, name: "ms" };
const WATTS: FigureFormat = FigureFormat { scale: 1.0, digits: 2, name: "W" };
const TIMES: FigureFormat = FigureFormat { scale: 1.0, digits: 2, name: "times" };
const RATE: FigureFormat = FigureFormat { scale: 1.0, digits: 1, name: "a second" };

impl FigureFormat {
    fn number(self, value: f64) -> String {
        format!("{:.*}", self.digits, value * self.scale)
    }
}

/// What it means for jetgov that a figure lies under its range.
#[derive(Clone, Copy)]
enum Less {
    IsBetter,
    IsUntried,
    Needs(&'static str),
}

pub fn findings(found: &Assumptions, shortfall: Option<Shortfall>) -> Vec<Finding> {
    use Less::{IsBetter, IsUntried, Needs};
    let (low, high) = (found.low_hz, found.high_hz);
    let mut findings = vec![match shortfall {
        Some(it) => Finding::new("load", Warning, format!("{}; {}", it.cause(), it.remedy())),
        None => Finding::ok(
            "load",
            format!("it ran through {} rounds between {low} and {high}", found.rounds),
        ),
    }];
    let unmoved = Needs(
        "the clock did not change this load's speed: try one that waits less for the CPU, and if \
         that gains nothing either, report it",
    );
    let speed = format!("the load's speed at {high} against {low}");
    let [capped, pinned] = ["cap", "pin"].map(|how| format!("idle power under a {how} at {high}"));
    let [at_low, at_high] = [low, high].map(|clock| format!("the rate of events at {clock}"));
    let figures = [
        ("sensor", "the power sensor's lag", &found.sensor_lag_s, SECONDS, IsUntried),
        ("sensor", "the sensor's step", &found.sensor_step_w, WATTS, IsBetter),
        ("sensor", "the sensor's noise", &found.sensor_noise_w, WATTS, IsBetter),
        ("switch", "the time to switch", &found.switch_s, MILLISECONDS, IsBetter),
        ("speed", &speed, &found.speed_ratio, TIMES, unmoved),
        ("idle", &capped, &found.idle_capped_w, WATTS, IsUntried),
        ("idle", &pinned, &found.idle_pinned_w, WATTS, IsBetter),
        (
            "over-current",
            "the rate of events at idle",
            &found.overcurrent_idle_per_s,
            RATE,
            IsBetter,
        ),
        ("over-current", &at_low, &found.overcurrent_low_per_s, RATE, IsBetter),
        ("over-current", &at_high, &found.overcurrent_high_per_s, RATE, IsBetter),
    ];
    for (check, name, figure, unit, less) in figures {
        findings.push(finding(check, name, figure, unit, less));
    }
    if found.overcurrent_grows {
        let text = format!(
            "events come faster at {high} than at {low}, so the board throttles itself there; \
             check the power supply, or choose a lower power mode"
        );
        findings.push(Finding::new("over-current", Warning, text));
    }
    findings
}

fn finding(
    check: &'static str,
    name: &str,
    figure: &Figure,
    unit: FigureFormat,
    less: Less,
) -> Finding {
    if let Some(why) = figure.why_not {
        let text = format!("{name} was not measured: {}; {}", why.cause(), why.remedy());
        return Finding::new(check, Note, text);
    }
    let value = figure.value.unwrap_or_default();
    let margin =
        figure.margin.map(|margin| unit.number(margin)).filter(|it| *it != unit.number(0.0));
    let margin = margin.map(|margin| format!(" ± {margin}")).unwrap_or_default();
    let measured = format!("{name} is {}{margin} {}", unit.number(value), unit.name);
    let Some([low, high]) = figure.covered.map(|ends| ends.map(|end| unit.number(end))) else {
        let text = "which can't be set against the simulator; test again with a load that lasts";
        return Finding::new(check, Note, format!("{measured}, {text}"));
    };
    let (level, remedy) = match (figure.outside, less) {
        (None, _) => return Finding::ok(check, format!("{measured} (simulated: {low} to {high})")),
        (Some(Side::Below), Less::IsBetter) => (Note, "nothing to do: less can only help"),
        (Some(Side::Below), Less::Needs(remedy)) => (Warning, remedy),
        _ => (Warning, REPORT),
    };
    Finding::new(
        check,
        level,
        format!("{measured}, outside the simulator's {low} to {high}; {remedy}"),
    )
}
