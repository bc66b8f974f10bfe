mod appending;
mod grouping;
mod reading;

const FROZEN: &str = include_str!("../../../tests/fixtures/formats/dataset-v1.csv");

fn rows(text: &str) -> Vec<super::Row> {
    super::read::parse(text).unwrap().rows
}
