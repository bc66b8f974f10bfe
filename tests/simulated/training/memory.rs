//! What is learnt carries over, and is checked.

use jetgov::experiment::{Collection, collect};
use jetgov_core::types::{Job, Objective};
use jetgov_daemon::formats::learnt::rows_of;

use super::*;
use crate::rigs::training::{GROUPED, Training, govern};
use crate::rigs::{collection, sweep_method};

#[test]
fn short_trials_of_one_job_add_up() {
    let curve = u_around(0.33);
    let mut sim = Training::new(&curve, EVEN, 12.0, 1).simulator();
    let regrets = [(); 6].map(|()| govern(&mut sim, from(1122)).1.regret_pct());
    assert!(
        regrets[0] > 15.0 && regrets[3..].iter().all(|regret| *regret < regrets[0] / 2.0),
        "{regrets:?}"
    );
}

#[test]
fn the_same_job_starts_where_it_settled_and_another_goal_by_the_same_curve() {
    let curve = u_around(0.4);
    let mut sim = Training::new(&curve, EVEN, 60.0, 2).simulator();
    govern(&mut sim, from(1020));
    for (objective, is_same) in [(None, true), (Some(Objective::Edp), false)] {
        govern(&mut sim, Options { objective, ..from(1122) });
        let first = sim.finished[2].setting;
        assert!((first == pin(510)) == is_same && first != pin(1122), "{first}");
    }
}

#[test]
fn run_starts_from_what_collect_measured() {
    let curve = u_around(0.4);
    let mut sim = Training::new(&curve, EVEN, 100.0, 3).simulator();
    let flags = Job { command: sim.job.description.command.clone(), ..Job::default() };
    collect(&mut sim, &Collection { flags, ..collection(sweep_method()) }, &mut Vec::new())
        .unwrap();
    govern(&mut sim, from(1122));
    assert_eq!(sim.finished[2].setting, pin(510));
}

#[test]
fn a_memory_that_has_gone_wrong_heals() {
    let (old, new) = (u_around(0.3), u_around(0.8));
    let mut sim = Training::new(&old, EVEN, 120.0, 4).simulator();
    govern(&mut sim, from(714));
    sim.job = Training::new(&new, EVEN, 180.0, 4).job();
    assert!(govern(&mut sim, from(714)).1.from(90.0).regret_pct() < 1.0);
    govern(&mut sim, from(714));
    assert!(sim.finished[2].setting >= pin(918));
}

#[test]
fn the_rows_that_a_search_leaves_are_a_true_curve_of_an_uneven_job() {
    let curve = u_around(0.5);
    let mut worst_pct = [1, 2, 3, 4, 5, 6, 7].map(|seed| {
        let mut sim = Training::new(&curve, GROUPED, 300.0, seed).simulator();
        start(&mut sim, from(714));
        train(&mut sim, 300.0);
        let result = sim.close_lease().into_iter().find_map(|notice| match notice {
            Notice::Learnt(result) => Some(result),
            _ => None,
        });
        let learnt = jetgov::dataset::curves(rows_of(&result.unwrap())).curves.remove(0);
        assert_eq!(learnt.features, curve.features);
        Truth::of(&sim).errors_of(&learnt).0
    });
    worst_pct.sort_by(f64::total_cmp);
    assert!(worst_pct[3] < 3.0 && worst_pct[6] < 8.0, "{worst_pct:?}");
}

#[test]
fn no_claim_or_bound_rests_on_a_memory_of_a_job_that_waited_for_its_data() {
    let waiting = made_up(|share| (0.4 + 0.6 * share, 0.97 + 0.03 / share));
    let busy = u_around(0.7);
    for options in [from(714), within(10.0)] {
        let mut sim = Training::new(&waiting, EVEN, 60.0, 6).simulator();
        govern(&mut sim, options.clone());
        sim.job = Training::new(&busy, EVEN, 60.0, 6).job();
        let (record, truth) = govern(&mut sim, options.clone());
        assert_true(claim_of(&record).unwrap(), &truth);
        match options.max_slowdown {
            Some(_) => assert!(truth.slowdown_pct() <= 11.0),
            None => assert!(truth.regret_pct_of(record.choice.unwrap().setting) < 1.0),
        }
    }
}
