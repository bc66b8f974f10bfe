//! What a run says that it saved.

use jetgov::job::JobRunner;
use jetgov_core::outcome::{HistoryRecord, NoClaim, Note};
use jetgov_core::types::{LeaseId, Limits};
use jetgov_daemon::engine::Request;
use jetgov_daemon::words::Describe;

use super::*;
use crate::rigs::training::{GROUPED, KINDS, Pauses, Reports, Training, govern};
use crate::rigs::{close, send};

#[test]
fn the_margin_holds_the_truth_in_nine_runs_of_ten() {
    let curves = jetgov::dataset::shipped();
    let mut held = Vec::new();
    for (seed, (curve, batches)) in
        curves.iter().flat_map(|it| KINDS.map(|kind| (it, kind))).enumerate()
    {
        let (record, truth) = Training::drawn(curve, batches, 300.0, seed as u64).run(from(714));
        let claim = claim_of(&record).unwrap();
        let error = claim.saving_pct - truth.against(truth.stock()).saving_pct;
        held.push(f64::from(error.abs() <= claim.saving_margin_pct));
    }
    // Of so few runs, chance may take a few more.
    assert!(held.iter().sum::<f64>() >= 0.85 * held.len() as f64, "{held:?}");
}

#[test]
fn a_grouped_job_under_a_bound_is_not_said_to_be_faster() {
    let curve = u_around(0.5);
    let (record, truth) = Training::new(&curve, GROUPED, 600.0, 1).run(within(10.0));
    let claim = claim_of(&record).unwrap();
    assert_true(claim, &truth);
    assert!(claim.saving_margin_pct < 3.0 && claim.slowdown_pct > claim.slowdown_margin_pct);
}

#[test]
fn a_short_job_of_long_steps_counts_its_probes() {
    let curve = u_around(0.45);
    let job =
        Training { reports: Reports::Steps, ..Training::new(&curve, steps_of(5.0), 120.0, 2) };
    let (record, truth) = job.run(from(714));
    let claim = claim_of(&record).unwrap();
    assert_true(claim, &truth);
    let saved_j = truth.stock().energy_j - truth.spent().energy_j;
    assert!((claim.saved_j / saved_j - 1.0).abs() < 0.1);
}

#[test]
fn checkpoints_are_not_said_to_have_slowed() {
    let curve = u_around(0.45);
    let mut job = Training::new(&curve, EVEN, 300.0, 3);
    job.world.pauses =
        Some(Pauses { every_s: 20.0, evaluation_s: 0.01, checkpoint_s: 10.0, are_reported: true });
    let (record, truth) = job.run(from(612));
    assert_true(claim_of(&record).unwrap(), &truth);
}

#[test]
fn where_the_data_cannot_support_a_claim_there_is_none() {
    let curve = u_around(0.45);
    let why = |sim: &mut Simulator, options| {
        govern(sim, options).0.summary.unwrap().against_stock.unwrap().unwrap_err()
    };
    let sim = |length_s| Training::new(&curve, EVEN, length_s, 4).simulator();
    assert_eq!(why(&mut sim(1.0), from(612)), NoClaim::Unmeasured);
    assert_eq!(
        why(&mut sim(30.0), Options { refine: Some(false), ..from(612) }),
        NoClaim::NotCompared
    );
}

#[test]
fn a_pin_that_was_found_is_the_baseline_and_is_named() {
    let curve = u_around(0.45);
    let mut sim = Training::new(&curve, EVEN, 200.0, 4).simulator();
    sim.board().requests[0].user = Limits::pin(mhz(1122));
    let (record, _) = govern(&mut sim, from(612));
    let claim = claim_of(&record).unwrap();
    assert_eq!(claim.found_pin_hz, Some(mhz(1122)));
    assert!(claim.saving_pct > claim.saving_margin_pct, "{claim:?}");
    let said = record.summary.as_ref().unwrap().describe();
    assert!(said.contains("1122 MHz"), "{said}");
    assert_eq!(sim.board().requests[0].user, Limits::pin(mhz(1122)));
}

#[test]
fn a_notebook_that_only_waits_is_not_said_to_have_shared_the_gpu() {
    let mut sim = Simulator::replay(&u_around(0.5), 100_000, 1);
    let notebook = jetgov_core::types::JobEvent::Start(Default::default());
    send(&mut sim, LeaseId(1), Request::Job(notebook));
    sim.rest(Duration::from_secs(3)).unwrap();
    start(&mut sim, from(714));
    train(&mut sim, 120.0);
    assert!(!sim.notices.iter().any(|(_, notice)| *notice == Notice::Note(Note::Sharing)));
    let summary = close(&mut sim).summary.unwrap();
    assert!(summary.totals.marks.is_empty() && summary.totals.share > Some(0.98), "{summary:?}");
    assert!(!summary.claim().unwrap().is_joint);
}

#[test]
fn a_restarted_run_that_was_mostly_unmeasured_makes_no_claim_anywhere() {
    let mut sim = Simulator::replay(&u_around(0.5), 100_000, 1);
    start(&mut sim, from(714));
    let earlier =
        HistoryRecord { time_s: 3600.0, energy_j: Some(Joules(1e5)), ..Default::default() };
    sim.engine.resume(sim.now(), LEASE, earlier);
    train(&mut sim, 120.0);
    let summary = close(&mut sim).summary.unwrap();
    assert_eq!(summary.against_stock, Some(Err(NoClaim::TooUnsure)));
    assert_eq!(summary.record.unwrap().against_stock, None);
}
