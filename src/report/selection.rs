//! The table of cross-validated candidates.
