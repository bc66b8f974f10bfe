//! The clocks that the simulated board really runs at: its limits a moment late, and where those
//! leave a choice, the stock governor's.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use jetgov_core::types::{Hertz, Setting};

use super::{SimulatedBoard, StockModel};

/// Above this load the stock governor adds this share of the top clock.
const LEAP_LOAD: f64 = 0.9;
const LEAP_SHARE: f64 = 1.0 / 3.0;
const POLLS_BETWEEN_MOVES: u32 = 2;

#[derive(Default)]
pub(super) struct RunningClocks {
    pub in_force: Setting,
    pub switches: u64,
    /// The settings that have been asked for, each with the time at which it takes hold.
    on_their_way: VecDeque<(Duration, Setting)>,
    /// Some while the utilisation governor has the choice.
    next_poll: Option<Duration>,
    busy_since_poll: Duration,
    demand_mhz: f64,
    wish_mhz: f64,
    may_move_at: Duration,
}

impl RunningClocks {
    pub fn follow(&mut self, now: Duration, board: &SimulatedBoard) {
        let mut asked = board.setting();
        let limits = board.requests[0].effective();
        match board.physics.stock {
            StockModel::Utilisation { period, polls, target_load } if asked.gpu_hz.is_none() => {
                let gpu = board.device.gpu();
                let present_mhz = self.in_force.gpu_hz.map_or(0.0, Hertz::mhz);
                if self.next_poll.is_none() {
                    self.wish_mhz = present_mhz;
                    self.demand_mhz = present_mhz * target_load;
                    self.busy_since_poll = Duration::ZERO;
                    self.next_poll = Some(now + period);
                } else if self.next_poll <= Some(now) {
                    let load = mem::take(&mut self.busy_since_poll).div_duration_f64(period);
                    self.demand_mhz += (present_mhz * load.min(1.0) - self.demand_mhz) / polls;
                    if now >= self.may_move_at {
                        self.wish_mhz = match load > LEAP_LOAD {
                            true => present_mhz + LEAP_SHARE * gpu.full_range().max.mhz(),
                            false => self.demand_mhz / target_load,
                        };
                    }
                    self.next_poll = Some(now + period);
                }
                let is_enough = |clock: &Hertz| clock.mhz() >= self.wish_mhz;
                let enough = gpu.clocks.iter().copied().find(is_enough);
                asked.gpu_hz = Some(enough.unwrap_or(limits.max).clamp(limits.min, limits.max));
                if asked.gpu_hz != self.last_asked().gpu_hz {
                    self.may_move_at = now + period * POLLS_BETWEEN_MOVES;
                }
            }
            _ => {
                self.next_poll = None;
                // Work takes the clock as high as it may go.
                asked.gpu_hz = asked.gpu_hz.or(board.cap());
            }
        }
        if asked != self.last_asked() {
            self.switches += 1;
            self.on_their_way.push_back((now + board.physics.switch_latency, asked));
        }
        while let Some(&(at, setting)) = self.on_their_way.front()
            && at <= now
        {
            self.in_force = setting;
            self.on_their_way.pop_front();
        }
    }

    fn last_asked(&self) -> Setting {
        self.on_their_way.back().map_or(self.in_force, |(_, setting)| *setting)
    }

    pub fn count_busy(&mut self, time: Duration) {
        self.busy_since_poll += time;
    }

    pub fn next_change(&self) -> Option<Duration> {
        self.on_their_way.front().map(|(at, _)| *at).into_iter().chain(self.next_poll).min()
    }
}
