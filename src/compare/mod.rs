//! Scores the tree against the stock governor, the top clock and a fixed clock.
