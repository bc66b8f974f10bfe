//! Neighbours, stalls, heat and over-current.

use jetgov::job::JobRunner;
use jetgov::sim::IncidentKind;
use jetgov_core::outcome::Warning;
use jetgov_core::types::{JobEvent, LeaseId, Limit, Watts};
use jetgov_daemon::engine::Request;

use super::*;
use crate::rigs::training::{Pauses, Training, govern};
use crate::rigs::{TOP, close, incident, send, warnings};

const NEIGHBOUR: LeaseId = LeaseId(9);

fn add_neighbour(sim: &mut Simulator, clock: u32) {
    let options = Options { fixed_hz: Some(mhz(clock)), ..Options::default() };
    send(sim, NEIGHBOUR, Request::Open(LeaseSpec::govern(options)));
}

#[test]
fn a_neighbour_that_does_no_work_neither_stops_the_search_nor_voids_the_claim() {
    let curve = u_around(0.35);
    let mut sim = Training::new(&curve, EVEN, 999.0, 1).simulator();
    send(&mut sim, NEIGHBOUR, Request::Open(LeaseSpec::govern(Options::default())));
    sim.rest(Duration::from_secs(5)).unwrap();
    start(&mut sim, from(816));
    train(&mut sim, 120.0);
    assert!(last_choice(&sim) < pin(612));
    let record = close(&mut sim);
    let claim = claim_of(&record).unwrap();
    assert!(!claim.is_joint && record.totals().unwrap().share.is_none_or(|share| share > 0.97));
    assert_true(claim, &Truth::of(&sim));
}

#[test]
fn jobs_that_work_at_once_get_one_joint_claim() {
    let curve = u_around(0.35);
    let mut sim = Training::new(&curve, EVEN, 999.0, 1).simulator();
    send(&mut sim, NEIGHBOUR, Request::Open(LeaseSpec::govern(from(816))));
    start(&mut sim, from(816));
    for _ in 0..600 {
        train(&mut sim, 0.3);
        send(&mut sim, NEIGHBOUR, Request::Job(JobEvent::Step { tokens: None }));
    }
    let claim = claim_of(&close(&mut sim)).unwrap();
    let truth = Truth::of(&sim);
    let true_pct = truth.against(truth.stock()).saving_pct;
    assert!(claim.is_joint && true_pct > 10.0, "{claim:?} {true_pct}");
    assert!((claim.saving_pct - true_pct).abs() <= claim.saving_margin_pct, "{claim:?} {true_pct}");
}

#[test]
fn a_neighbour_that_has_fallen_silent_loses_its_pin_though_the_gpu_is_busy() {
    let curve = u_around(0.4);
    let mut sim = Training::new(&curve, EVEN, 999.0, 2).simulator();
    add_neighbour(&mut sim, 1224);
    start(&mut sim, from(510));
    for _ in 0..20 {
        send(&mut sim, NEIGHBOUR, Request::Job(JobEvent::Step { tokens: None }));
        train(&mut sim, 1.0);
    }
    assert_eq!(sim.board().setting(), pin(1224));
    train(&mut sim, 11.0);
    assert!(share_at(&train(&mut sim, 60.0), pin(1224)) < 0.05);
}

#[test]
fn a_job_that_stops_during_a_probe_does_not_hold_its_clock() {
    let curve = u_around(0.4);
    let mut sim = Training::new(&curve, EVEN, 999.0, 3).simulator();
    start(&mut sim, from(510));
    train(&mut sim, 100.0);
    while sim.board().setting() == pin(510) {
        train(&mut sim, 0.1);
    }
    sim.rest(Duration::from_secs(3)).unwrap();
    assert_eq!(sim.board().setting(), Setting::STOCK);
}

#[test]
fn frequent_pauses_do_not_mislead_it_and_constant_ones_end_the_probing() {
    let curve = u_around(0.4);
    let job = |every_s| {
        let mut job = Training::new(&curve, EVEN, 300.0, 4);
        job.world.pauses =
            Some(Pauses { every_s, evaluation_s: 1.0, checkpoint_s: 2.0, are_reported: true });
        job
    };
    let (record, truth) = job(3.0).run(from(918));
    let regret_pct = truth.regret_pct_of(record.choice.unwrap().setting);
    assert!(regret_pct < 1.5, "{regret_pct}");

    let mut sim = job(0.3).simulator();
    start(&mut sim, from(918));
    train(&mut sim, 30.0);
    // The first pass after an evaluation still has that one's clock.
    assert!(share_at(&train(&mut sim, 90.0), Setting::STOCK) > 0.6);
    assert!(matches!(warnings(&sim)[..], [Warning::Unchecked(_)]));
}

#[test]
fn under_a_thermal_cap_it_stays_below_and_comes_back_when_the_board_cools() {
    let curve = u_around(0.8);
    let mut sim = Training::new(&curve, EVEN, 999.0, 5).simulator();
    sim.incidents.push(incident(60, 200, IncidentKind::ThermalCap(mhz(714))));
    start(&mut sim, from(918));
    train(&mut sim, 190.0);
    assert_eq!(last_choice(&sim), pin(714));
    train(&mut sim, 200.0);
    assert!(last_choice(&sim) > pin(816));
}

#[test]
fn over_current_matters_only_where_it_grows_with_the_clock() {
    let curve = u_around(0.8);
    let choice = |kind| {
        let mut sim = Training::new(&curve, EVEN, 200.0, 6).simulator();
        sim.incidents.push(incident(0, 9999, kind));
        let record = govern(&mut sim, from(510)).0;
        (record.choice.as_ref().unwrap().setting, record.totals().unwrap().marks.len())
    };
    let (setting, marks) = choice(IncidentKind::OvercurrentEverywhere { per_s: 1.0 });
    assert!([pin(1020), pin(1122)].contains(&setting) && marks == 0);
    assert_eq!(choice(IncidentKind::Overcurrent(mhz(918)..=TOP)), (pin(816), 1));
}

#[test]
fn a_budget_leaves_the_search_the_clocks_under_it() {
    let curve = u_around(0.35);
    for seed in 0..12 {
        let options = Options { limits: Limit::PowerBudget(Watts(18.0)).into(), ..from(1122) };
        let (record, truth) = Training::new(&curve, EVEN, 200.0, seed).run(options);
        assert!(truth.regret_pct_of(record.choice.unwrap().setting) < 1.0, "{seed}");
        assert!(truth.regret_pct() < 2.0, "{seed}: {}", truth.regret_pct());
    }
}

#[test]
fn a_budgets_own_dip_for_the_alarms_bars_no_clock() {
    let curve = u_around(0.55);
    let mut sim = Training::new(&curve, EVEN, 70.0, 8).simulator();
    sim.incidents.push(incident(0, 9999, IncidentKind::OvercurrentEverywhere { per_s: 1.0 }));
    let options = Options { limits: Limit::PowerBudget(Watts(25.0)).into(), ..from(816) };
    let (record, truth) = govern(&mut sim, options);
    assert!(truth.regret_pct() < 4.0 && record.choice.unwrap().setting == pin(714));
}

#[test]
fn the_built_in_trees_clock_is_given_up_where_it_cannot_be_checked() {
    let curve = u_around(0.4);
    let mut job = Training::new(&curve, EVEN, 60.0, 9);
    job.world.pauses =
        Some(Pauses { every_s: 0.2, evaluation_s: 0.1, checkpoint_s: 0.0, are_reported: true });
    let mut sim = job.simulator();
    sim.board().device.name = Some("agx-orin".to_owned());
    start(&mut sim, Options::default());
    assert!(train(&mut sim, 10.0).contains(&pin(714)));
    assert_eq!(share_at(&train(&mut sim, 20.0), Setting::STOCK), 1.0);
}

#[test]
fn a_run_is_checkpointed_at_least_once_a_minute_and_hardly_more_often() {
    let curve = u_around(0.4);
    let mut sim = Training::new(&curve, EVEN, 999.0, 1).simulator();
    start(&mut sim, from(510));
    train(&mut sim, 600.0);
    let checkpoints = sim.notices.iter().filter(|(_, it)| matches!(it, Notice::Checkpoint(_)));
    assert!((10..=12).contains(&checkpoints.count()));
}
