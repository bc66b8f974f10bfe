//! Fitting, cross-validation and model selection.
