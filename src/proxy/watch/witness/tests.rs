use std::collections::BTreeSet;

use super::*;

/// Requests of one route, with their times in milliseconds.
#[derive(Clone, Copy)]
struct Caller {
    sign: Sign,
    first: u64,
    every: u64,
    takes: u64,
    /// The GPU works from this far into each request.
    works_from: Option<u64>,
    has_tokens: bool,
}

const END: u64 = 60_000;
const POLL: Caller = Caller {
    sign: Sign::Input,
    first: 2500,
    every: 250,
    takes: 3,
    works_from: None,
    has_tokens: false,
};
const BARE_POLL: Caller = Caller { sign: Sign::Bare, first: 2510, ..POLL };
const FEED: Caller = Caller { every: END, takes: 50_000, ..BARE_POLL };
const CLASSIFIER: Caller =
    Caller { first: 3007, every: 1003, takes: 4, works_from: Some(0), ..POLL };
const CHAT: Caller =
    Caller { first: 4000, every: 4000, takes: 1500, has_tokens: true, ..CLASSIFIER };

impl Caller {
    /// The start of the request that is in flight, or has just ended.
    fn start(&self, now: u64) -> Option<u64> {
        let start = now - now.checked_sub(self.first)? % self.every;
        (now <= start + self.takes && start + self.takes < END - 1000).then_some(start)
    }

    fn requests(&self) -> usize {
        (0..END).filter(|now| self.start(*now) == Some(*now)).count()
    }
}

#[derive(Default)]
struct Heard {
    /// For each client.
    answers: Vec<Vec<Completion>>,
    /// With a request in flight, as far as the governor knows.
    held_ms: u64,
    looks: u64,
}

/// The load is that of the last whole 25 ms, and `shown` is what the sensor makes of it.
fn watch(clients: &[Caller], shown: fn(bool) -> GpuLoad) -> Heard {
    let mut heard = Heard { answers: vec![Vec::new(); clients.len()], ..Heard::default() };
    let (mut witness, mut in_flight) = (Witness::default(), BTreeSet::new());
    let (mut is_busy, mut was_busy) = (false, false);
    for ms in 0..END {
        let now = Duration::from_millis(ms);
        if ms % 25 == 0 {
            was_busy = std::mem::take(&mut is_busy);
        }
        for (route, client) in (0..).zip(clients) {
            let Some(start) = client.start(ms) else { continue };
            is_busy |= client.works_from.is_some_and(|from| ms >= start + from);
            let id = route * END + start;
            let mut report = |sign, event| {
                witness.hear(now, RequestNews { id, route, sign, model: None, event })
            };
            if ms == start {
                report(client.sign, ServerEvent::Arrival { id: Some(id) });
            } else if ms == start + client.takes {
                let latency_s = Some(client.takes as f64 / 1e3);
                let answer = Completion { id: Some(id), latency_s, ..Completion::default() };
                let sign = if client.has_tokens { Sign::Tokens } else { client.sign };
                report(sign, ServerEvent::Request(answer));
            }
        }
        if witness.next_look().is_some_and(|due| due <= now) {
            heard.looks += 1;
            witness.see(now, shown(was_busy));
        }
        for event in witness.take(now, false) {
            match event {
                ServerEvent::Arrival { id } => assert!(in_flight.insert(id)),
                ServerEvent::Withdrawal { id } => assert!(in_flight.remove(&id)),
                ServerEvent::Request(answer) => {
                    in_flight.remove(&answer.id);
                    heard.answers[(answer.id.unwrap() / END) as usize].push(answer);
                }
                ServerEvent::Named { .. } => {}
                ServerEvent::Retraction => heard.answers.iter_mut().for_each(Vec::clear),
                ServerEvent::Ready | ServerEvent::Tokens { .. } => {}
            }
        }
        heard.held_ms += u64::from(!in_flight.is_empty());
    }
    assert!(in_flight.is_empty() && witness.requests.is_empty() && witness.next_look().is_none());
    heard
}

fn live(is_busy: bool) -> GpuLoad {
    if is_busy { GpuLoad::Busy } else { GpuLoad::Idle }
}

fn counts(clients: &[Caller], shown: fn(bool) -> GpuLoad) -> Vec<usize> {
    watch(clients, shown).answers.iter().map(Vec::len).collect()
}

#[test]
fn polls_and_feeds_on_an_idle_gpu_neither_count_nor_hold_the_clock() {
    let long_poll = Caller { every: 9000, takes: 8000, ..POLL };
    for (client, most_ms) in [(POLL, 100), (BARE_POLL, 0), (FEED, 0), (long_poll, 2300)] {
        let heard = watch(&[client], live);
        assert!(heard.answers[0].is_empty() && heard.held_ms <= most_ms, "{}", heard.held_ms);
    }
}

#[test]
fn a_settled_route_is_seldom_looked_at() {
    for client in [POLL, Caller { every: 20, ..CLASSIFIER }] {
        let looks = watch(&[client], live).looks;
        assert!(looks < 200, "{looks}");
    }
}

#[test]
fn short_inference_without_tokens_counts_and_the_polls_around_it_do_not() {
    let by_get = Caller { sign: Sign::Bare, ..CLASSIFIER };
    assert_eq!(counts(&[by_get, FEED], live), [by_get.requests(), 0]);
    let all = [CLASSIFIER, POLL, BARE_POLL, FEED];
    assert_eq!(counts(&all, live), [CLASSIFIER.requests(), 0, 0, 0]);
}

#[test]
fn polls_that_overlap_replies_do_not_count_whatever_the_sensor() {
    let sensors: [fn(bool) -> GpuLoad; 3] = [live, |_| GpuLoad::Frozen, |_| GpuLoad::Unknown];
    for shown in sensors {
        assert_eq!(counts(&[CHAT, POLL, BARE_POLL, FEED], shown), [CHAT.requests(), 0, 0, 0]);
    }
}

#[test]
fn where_replies_have_tokens_a_quick_one_without_any_does_not_count() {
    let mut witness = Witness::default();
    let mut is_counted = |id: u64, sign, takes| {
        let (start, takes) = (Duration::from_secs(id), Duration::from_millis(takes));
        let arrival = ServerEvent::Arrival { id: Some(id) };
        witness.hear(
            start,
            RequestNews { id, route: 0, sign: Sign::Input, model: None, event: arrival },
        );
        let event = ServerEvent::Request(Completion { id: Some(id), ..Completion::default() });
        witness.hear(start + takes, RequestNews { id, route: 0, sign, model: None, event });
        witness.take(start + takes, true).contains(&event)
    };
    assert!(is_counted(1, Sign::Tokens, 5));
    assert!(!is_counted(2, Sign::Input, 5));
    assert!(is_counted(3, Sign::Input, 500), "a compressed reply shows no tokens");
}

#[test]
fn work_without_tokens_counts_beside_a_language_model() {
    let speech = Caller { first: 6000, takes: 400, has_tokens: false, ..CHAT };
    for shown in [live, |_| GpuLoad::Unknown] {
        assert_eq!(counts(&[CHAT, speech], shown), [CHAT.requests(), speech.requests()]);
    }
}

#[test]
fn where_the_load_shows_nothing_the_likeliest_requests_count() {
    let by_get = Caller { sign: Sign::Bare, takes: 50, ..CLASSIFIER };
    for shown in [|_| GpuLoad::Frozen, |_| GpuLoad::Unknown] {
        for client in [CLASSIFIER, by_get] {
            assert_eq!(counts(&[client, BARE_POLL, FEED], shown), [client.requests(), 0, 0]);
        }
    }
}

#[test]
fn the_users_word_outranks_the_load() {
    let counted = Caller { sign: Sign::Counted, ..POLL };
    assert_eq!(counts(&[counted], live), [counted.requests()]);
}

#[test]
fn a_long_wait_on_an_idle_gpu_is_put_down_to_loading() {
    let cold = Caller { every: 10_000, takes: 5000, works_from: Some(4000), ..CHAT };
    let answers = watch(&[cold], live).answers.remove(0);
    assert_eq!(answers.len(), cold.requests());
    assert!(answers.iter().all(|it| (3.5..4.1).contains(&it.load_s.unwrap())), "{answers:?}");
    assert!(watch(&[CHAT], live).answers[0].iter().all(|answer| answer.load_s.is_none()));
}
