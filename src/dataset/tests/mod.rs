mod appending;
mod grouping;
mod profiles;
mod reading;

const FROZEN: &str = include_str!("../../../tests/fixtures/formats/dataset-v1.csv");
const WITH_WORK: &str = include_str!("../../../tests/fixtures/formats/dataset-v2.csv");

fn rows(text: &str) -> Vec<super::Row> {
    super::read::parse(text, super::FileKind::Dataset).unwrap().rows
}
