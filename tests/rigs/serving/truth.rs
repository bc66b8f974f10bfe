//! What clients saw, worked out apart from the governor's own accounts.

use jetgov_core::governor::Options;
use jetgov_core::types::Completion;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    Latency,
    FirstToken,
    /// The time a token, after the first.
    TokenGap,
}

impl Metric {
    pub const ALL: [Self; 3] = [Self::Latency, Self::FirstToken, Self::TokenGap];

    pub fn of(self, answer: &Completion) -> Option<f64> {
        match self {
            Self::Latency => answer.latency_s,
            Self::FirstToken => answer.first_token_s,
            Self::TokenGap => {
                let gaps = answer.tokens.filter(|tokens| *tokens > 1)? - 1;
                Some((answer.latency_s? - answer.first_token_s?) / gaps as f64)
            }
        }
    }

    pub fn limit_s(self, options: &Options) -> Option<f64> {
        match self {
            Self::Latency => Some(options.latency_target?.seconds()),
            Self::FirstToken => Some(options.first_token?.seconds()),
            Self::TokenGap => Some(1.0 / options.tokens_per_second?.per_s()),
        }
    }

    pub fn limit(self, options: &mut Options, time_s: f64) {
        match self {
            Self::Latency => options.latency_target = time_s.try_into().ok(),
            Self::FirstToken => options.first_token = time_s.try_into().ok(),
            Self::TokenGap => options.tokens_per_second = (1.0 / time_s).try_into().ok(),
        }
    }

    pub fn percentile(self, answers: &[Completion], pct: f64) -> f64 {
        let mut times_s = Vec::from_iter(answers.iter().filter_map(|answer| self.of(answer)));
        times_s.sort_by(f64::total_cmp);
        times_s[(pct / 100.0 * times_s.len() as f64).ceil() as usize - 1]
    }

    pub fn late_share(self, answers: &[Completion], options: &Options) -> Option<f64> {
        let limit_s = self.limit_s(options)?;
        let times_s = Vec::from_iter(answers.iter().filter_map(|answer| self.of(answer)));
        let late = times_s.iter().filter(|time_s| **time_s > limit_s).count();
        Some(late as f64 / times_s.len().max(1) as f64)
    }
}

/// Under the target that most requests missed.
pub fn late_share(answers: &[Completion], options: &Options) -> f64 {
    Metric::ALL.iter().filter_map(|figure| figure.late_share(answers, options)).fold(0.0, f64::max)
}
