//! Seeded damage to good input.

use fastrand::Rng;

const NUMBERS: &str = "0 1 -1 0.5 1e308 1e-320 NaN null 612 999999999 4294967295 4294967296 \
    612000000 1300500000 9223372036854775807 18446744073709551615 18446744073709551616";
const PIECES: [&str; 16] =
    ["\n", "\r", "\"", ",", ";", "\t", " ", "#", "<", "=", "[", "{", "}", "\0", "é", "\\u001b"];

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let span = at..(at + random.usize(..40)).min(bytes.len());
    let (span, new) = match random.u8(..10) {
        0 => (at..bytes.len(), Vec::new()),
        1 => (span, Vec::new()),
        2 => (at..at, bytes[span].to_vec()),
        3 => (at..span.end.min(at + 1), vec![random.u8(..)]),
        4 => (at..at, random.choice(PIECES).unwrap().into()),
        // A changed number leaves the syntax whole, and so gets furthest.
        _ => {
            let start = at + bytes[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let digits = |byte: &&u8| byte.is_ascii_digit();
            let end = start + bytes[start..].iter().take_while(digits).count();
            let start = start - bytes[..start].iter().rev().take_while(digits).count();
            let numbers = Vec::from_iter(NUMBERS.split(' '));
            (start..end, random.choice(numbers).unwrap().into())
        }
    };
    bytes.splice(span, new);
}

fn survives(name: &str) {
    const CASES: u64 = 1000;
    let target = super::target(name);
    let seeds = (target.seeds)();
    assert!(seeds.iter().all(|seed| (target.feed)(seed)), "good input is accepted");
    let is_accepted = |case: &u64| {
        let mut random = Rng::with_seed(*case);
        let mut bytes = random.choice(&seeds).unwrap().clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        let outcome = std::panic::catch_unwind(|| (target.feed)(&bytes));
        outcome.unwrap_or_else(|_| panic!("case {case}:\n{}", String::from_utf8_lossy(&bytes)))
    };
    let accepted = (0..CASES).filter(is_accepted).count() as u64;
    assert!((CASES / 50..CASES).contains(&accepted), "{accepted} accepted tests only one side");
}

macro_rules! tests {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            survives(stringify!($name));
        }
    )*};
}

tests!(socket nvpmodel clock_table journal model config dataset);
