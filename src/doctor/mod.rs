//! Whether jetgov will work on a board: facts in, findings out.
