//! Tables, terminal plots and HTML.
