//! The findings about the board, and about how the model suits it.

use jetgov_core::governor::Options;
use jetgov_core::outcome::BudgetState;
use jetgov_core::types::{Limit, LimitKind, Limits, Quirk};
use jetgov_daemon::status::Status;
use jetgov_daemon::text::{counted, printable};
use jetgov_daemon::words::{Describe, HOW_TO_BRING_IN};

use super::Severity::{Failure, Note, Warning};
use super::{Facts, Finding};

pub fn findings(status: &Status, facts: &Facts) -> Vec<Finding> {
    let mut findings = vec![
        identity(status),
        Finding::ok("node", &status.node),
        table(status),
        power_mode(status, facts),
        limits(status, facts),
        rails(status),
        heat(status),
    ];
    let stock = facts.quirks.iter().find(|quirk| quirk.stops_stock_governor());
    findings.extend(stock.map(|quirk| Finding::new("governor", Warning, quirk.describe())));
    findings.extend(status.power_budget.map(|budget| self::budget(budget, status)));
    findings
        .extend(status.board_limits.limits.each().filter_map(|limit| self::limit(limit, status)));
    findings.extend(status.overcurrent_events.filter(|events| *events > 0).map(|events| {
        let text = format!(
            "{} since boot, as on many working boards; if the count rises much faster during \
             training, check the power supply or use a lower power mode",
            counted(events as usize, "event")
        );
        Finding::new("over-current", Note, text)
    }));
    findings.extend(status.ungoverned_work.then(|| {
        let text =
            format!("the GPU is busy with work that jetgov does not govern; {HOW_TO_BRING_IN}");
        Finding::new("other-work", Note, text)
    }));
    findings.extend(facts.jtop_runs.then(|| {
        let text = "jtop's service is running, and can run jetson_clocks a minute after boot, which \
            makes jetgov give way; keep jetson_clocks and its `boot` switch off on jtop's CTRL page";
        Finding::new("jtop", Note, text)
    }));
    findings.extend(facts.config.as_ref().ok().map(|options| model(status, options)));
    findings
}

fn identity(status: &Status) -> Finding {
    let unknown = "the device tree names no known module, so datasets will not name the board; in a \
        container run jetgov on the host, and on a new module report `jetgov doctor --snapshot DIR`";
    match &status.platform.board {
        Some(board) => Finding::ok("board", board),
        None => Finding::new("board", Note, unknown),
    }
}

fn table(status: &Status) -> Finding {
    if let Some(why) = status.card.as_ref().and_then(|card| card.clocks_error.as_ref()) {
        return Finding::new("table", Failure, format!("no clock can be set: {why}"));
    }
    match status.clocks_hz[..] {
        [min, .., max] => Finding::ok(
            "table",
            format!("{} clocks, {}", status.clocks_hz.len(), Limits { min, max }),
        ),
        _ => Finding::new(
            "table",
            Failure,
            "the GPU offers one clock, so there is nothing to choose; check the driver's messages \
             with dmesg",
        ),
    }
}

fn power_mode(status: &Status, facts: &Facts) -> Finding {
    const CHECK: &str = "power-mode";
    if status.card.is_some() {
        let limit = status.platform.power_mode.as_deref().unwrap_or("unknown");
        return Finding::ok(CHECK, format!("the card's power limit is {limit}"));
    }
    if facts.quirks.contains(&Quirk::ModeCapUnknown) {
        return Finding::new(CHECK, Warning, Quirk::ModeCapUnknown.describe());
    }
    let Some((name, cap)) = status.platform.power_mode.as_ref().zip(status.mode_cap_hz) else {
        let text = "nvpmodel's files give no GPU cap, so jetgov stays under the limit that it \
            finds; see whether `sudo nvpmodel -q` works";
        return Finding::new(CHECK, Note, text);
    };
    let beyond = status.clocks_hz.iter().filter(|clock| **clock > cap).count();
    let maxn = facts.power_mode.as_ref().and_then(|mode| mode.maxn_id.filter(|id| *id != mode.id));
    match (maxn, beyond) {
        (None, _) | (_, 0) => Finding::ok(CHECK, format!("{name}, up to {cap}")),
        (Some(id), _) => Finding::new(
            CHECK,
            Note,
            format!(
                "{name} caps the GPU at {cap}, so jetgov leaves out the {} above; `sudo nvpmodel \
                 -m {id}` switches to MAXN, and may ask for a reboot",
                counted(beyond, "clock")
            ),
        ),
    }
}

fn limits(status: &Status, facts: &Facts) -> Finding {
    const CHECK: &str = "limits";
    const UNPIN: &str = "set the power mode again (sudo nvpmodel -m ID), or reboot";
    // Dinh Thuan Nguyen and co-authors measured this; docs/results.md has the source.
    const IDLE_COST: &str = "A pin raises idle power too: on an Orin Nano Super, others measured 6.6 W \
        under jetson_clocks and 4.7 W without";
    let Limits { min, max } = status.limits;
    let cap = status.mode_cap_hz.or(status.clocks_hz.last().copied()).unwrap_or(max);
    let has_room = status.clocks_hz.first().is_some_and(|lowest| *lowest < max);
    // A limit's cap hides a pin on the GPU, but not jetson_clocks' pin on the CPU.
    let caps_cpu = status.board_limits.binding.is_some_and(|ceiling| ceiling.cpu_hz.is_some());
    let hides_pin = status.capped_hz.is_some() && status.service && facts.cpu_pinned && !caps_cpu;
    let cpu_pin = || {
        format!("the CPU is pinned, as by jetson_clocks, which costs energy. {IDLE_COST}; {UNPIN}")
    };
    let (level, text) = match status.pinned_hz.or(status.capped_hz) {
        _ if hides_pin => (Warning, cpu_pin()),
        Some(cap) if status.service && status.capped_hz.is_some() => {
            return Finding::ok(
                CHECK,
                format!("jetgov caps the GPU at {cap}, for every program on it"),
            );
        }
        Some(pin) if status.jobs > 0 => {
            return Finding::ok(
                CHECK,
                format!(
                    "jetgov holds the GPU at {pin} for its jobs, and so for every other program on it"
                ),
            );
        }
        Some(pin) if facts.owner_is_gone => (
            Warning,
            format!(
                "a jetgov was killed and left the GPU at {pin}; `sudo jetgov restore` puts the limits back"
            ),
        ),
        Some(pin) => (
            Note,
            format!(
                "a jetgov outside the service holds the GPU at {pin}; if none is running, `sudo \
                 jetgov restore` puts the limits back"
            ),
        ),
        None if status.card.is_some() => (
            Note,
            "a card does not tell whether its clocks are locked, and jetgov leaves them unlocked; \
             set a lock of your own again after each job"
                .to_owned(),
        ),
        None if min >= max && has_room && !status.throttled => (
            Warning,
            format!(
                "the GPU is pinned at {max}, as by jetson_clocks, so the stock governor can't be \
                 measured and every job ends back at that pin. {IDLE_COST}; {UNPIN}"
            ),
        ),
        None if max < cap && !status.throttled => (
            Warning,
            format!(
                "max_freq is {max} where {cap} is allowed, and jetgov stays under a limit that it \
                 finds; setting the power mode again (sudo nvpmodel -m ID) resets it"
            ),
        ),
        None if facts.cpu_pinned => (Warning, cpu_pin()),
        None => return Finding::ok(CHECK, format!("{}, no sign of jetson_clocks", status.limits)),
    };
    Finding::new(CHECK, level, text)
}

fn budget(budget: BudgetState, status: &Status) -> Finding {
    const CHECK: &str = "budget";
    let is_over = status.power_w > Some(budget.budget_w);
    if let Some(warning) = status.limit_warnings.get(&LimitKind::PowerBudget) {
        return Finding::new(CHECK, Warning, warning);
    }
    match status.power_w {
        _ if budget.in_force => Finding::ok(CHECK, budget.describe()),
        Some(power) if is_over => Finding::new(
            CHECK,
            Warning,
            format!("the board draws {power}, over its budget of {}", budget.describe()),
        ),
        _ => Finding::new(CHECK, if budget.always { Warning } else { Note }, budget.describe()),
    }
}

fn limit(limit: Limit, status: &Status) -> Option<Finding> {
    let check = match limit {
        Limit::PowerBudget(_) => return None,
        Limit::MaxTemp(_) => "max-temp",
        Limit::MaxClock(_) => "max-clock",
    };
    if let Some(warning) = status.limit_warnings.get(&limit.kind()) {
        return Some(Finding::new(check, Warning, warning));
    }
    let (name, is_heat) = (limit.describe(), matches!(limit, Limit::MaxTemp(_)));
    Some(match &status.vitals.fan_profile {
        _ if !status.board_limits.in_force => Finding::new(
            check,
            Warning,
            format!("{name} is not in force; the service must run, and have the clock"),
        ),
        Some(profile) if is_heat => {
            let text = format!(
                "{name} is in force, and the fan's default profile is {}; the fan follows the temperature, so \
                 a cooler profile in /etc/nvfancontrol.conf leaves more speed under the limit",
                printable(profile)
            );
            Finding::new(check, Note, text)
        }
        _ => Finding::ok(check, format!("{name} is in force")),
    })
}

fn rails(status: &Status) -> Finding {
    match status.power_w {
        Some(watts) => {
            Finding::ok("rails", format!("{watts} on {}", status.platform.rails.join(" + ")))
        }
        None => {
            let error = status.power_error.as_deref().unwrap_or("no reading");
            Finding::new("rails", Warning, format!("`run` works, but nothing is measured: {error}"))
        }
    }
}

fn heat(status: &Status) -> Finding {
    let hot = "heat is capping the GPU, and what is measured now is not learnt from; check the fan, \
        and let the board cool";
    let blind = "no thermal zone gives a reading, so a cool-down can't tell when the board is cool; \
        leave it time to rest between measurements";
    match status.temp_c {
        _ if status.throttled => Finding::new("heat", Warning, hot),
        Some(celsius) => Finding::ok("heat", format!("{celsius:.1} °C, not throttling")),
        None => Finding::new("heat", Note, blind),
    }
}

fn model(status: &Status, options: &Options) -> Finding {
    if let Some(clock) = options.fixed_hz {
        let text = format!(
            "none is used, as the config fixes {clock} for the jobs that jetgov governs. While there \
             is no such job, other programs have the stock governor"
        );
        return Finding::ok("model", text);
    }
    let name = if options.model.is_some() { "the config's tree" } else { "the built-in tree" };
    let model = options.tree();
    let board = status.platform.board.as_deref();
    let mode = status.platform.power_mode.as_deref();
    if let Some(difference) = model.unfamiliar(&Default::default(), board, mode).pop() {
        return Finding::new("model", Warning, difference.describe());
    }
    if board.and(mode).and(model.board.as_ref()).and(model.power_mode.as_ref()).is_none() {
        let text = format!(
            "{name}, which is for the jobs that jetgov governs, may not suit this board, as one of them does not name its module and power \
             mode; `jetgov compare -- CMD` tests it on a job"
        );
        return Finding::new("model", Note, text);
    }
    let text = format!(
        "{name} was trained on this module and power mode. It is for the jobs that jetgov governs, \
         and sets no clock for other programs"
    );
    Finding::ok("model", text)
}
