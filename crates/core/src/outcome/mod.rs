//! What the governor tells and stores, as plain data. The daemon puts it into words.

mod board_use;
mod cache;
mod choice;
mod history_record;
mod inferred;
mod knee_point;
mod limit_record;
mod loss;
mod notice;
mod run_record;
mod saving;
mod served;
mod summary;
mod verdict;
mod visit;
mod warning;

pub use self::board_use::BoardUse;
pub use self::cache::{Case, Remembered, ResultCache, SearchResult, Settled};
pub use self::choice::{Choice, Motive, Reason, Switch};
pub use self::history_record::{HistoryRecord, JobKind};
pub use self::inferred::Inferred;
pub use self::knee_point::KneePoint;
pub use self::limit_record::{BudgetState, LimitRecord, LimitsState};
pub use self::loss::Loss;
pub use self::notice::{Gauges, Note, Notice};
pub use self::run_record::RunRecord;
pub use self::saving::{AgainstStock, NoClaim};
pub use self::served::{MissCause, Served, ServedModel};
pub use self::summary::RunSummary;
pub use self::verdict::{Obstacle, Rejection, Verdict};
pub use self::visit::{Correction, Visit};
pub use self::warning::Warning;
