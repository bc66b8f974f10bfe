use super::*;

const TOKEN: &str = "{\"response\":\"A\"}\n";
const STOP: &str = r#"data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}"#;

/// Lines of a stream, each with its time in milliseconds.
type Script = Vec<(u64, String)>;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn asked(sign: Sign, format: BodyFormat) -> ReplyTally {
    let mut tally = ReplyTally::new(1, 0, sign);
    tally.expect(format);
    tally
}

/// The text comes after 250 ms, and the end after a second. None is a withdrawal.
fn answer(format: BodyFormat, text: &str, ending: ReplyEnding) -> Option<Completion> {
    let mut tally = asked(Sign::Input, format);
    tally.read(ms(250), format!("{text}\n").as_bytes());
    match tally.end(ms(1000), ending).event {
        ServerEvent::Request(answer) => Some(answer),
        _ => None,
    }
}

fn says(index: u64, text: &str) -> String {
    format!(r#"data: {{"choices":[{{"delta":{{"content":"{text}"}},"index":{index}}}]}}"#)
}

/// `count` chunks, 100 ms apart.
fn steady(from_ms: u64, count: u64, line: impl Fn(u64) -> String) -> Script {
    (0..count).map(|place| (from_ms + 100 * place, line(place))).collect()
}

/// The reply ends with `last`, just after its script.
fn play(script: &Script, last: &str) -> Completion {
    let mut tally = asked(Sign::Input, BodyFormat::Stream);
    let end = ms(script.last().unwrap().0);
    for (at, line) in script {
        tally.read(ms(*at), format!("{line}\n").as_bytes());
    }
    tally.read(end, format!("{STOP}\n{last}\n").as_bytes());
    let ServerEvent::Request(answer) = tally.end(end, ReplyEnding::Whole).event else { panic!() };
    answer
}

/// The tokens, and their rate to the nearest whole number.
fn counted(script: &Script, last: &str) -> (Option<u64>, Option<f64>) {
    let answer = play(script, last);
    (answer.tokens, answer.tokens_per_s().map(f64::round))
}

fn usage(tokens: u64) -> String {
    format!(r#"data: {{"usage":{{"completion_tokens":{tokens}}}}}"#)
}

fn in_ms(time_s: Option<f64>) -> Option<f64> {
    time_s.map(|time_s| (time_s * 1e3).round())
}

#[test]
fn the_first_token_is_told_at_once_and_the_rest_at_a_token_200_ms_on() {
    let mut tally = asked(Sign::Input, BodyFormat::Stream);
    let empty = "{\"response\":\"\"}\n";
    let chunks = [(5, empty), (50, TOKEN), (60, TOKEN), (249, TOKEN), (250, TOKEN)];
    let chunks = chunks.into_iter().chain([(260, TOKEN), (900, empty), (950, TOKEN)]);
    let told = chunks.filter_map(|(at, it)| Some((at, tally.read(ms(at), it.as_bytes())?.event)));
    let expected = [(50, 1), (250, 3), (950, 2)]
        .map(|(at, count)| (at, ServerEvent::Tokens { id: Some(1), count }));
    assert_eq!(Vec::from_iter(told), expected);
}

#[test]
fn a_whole_replys_first_token_is_its_latency_less_the_stated_decoding() {
    let first = |text| answer(BodyFormat::Json, text, ReplyEnding::Whole).unwrap().first_token_s;
    assert_eq!(first(r#"{"timings":{"predicted_ms":750.0}}"#), Some(0.25));
    assert_eq!(first(r#"{"eval_duration":500000000}"#), Some(0.5));
    assert_eq!(first(r#"{"eval_duration":2000000000}"#), None);
    assert_eq!(first(r#"{"response":"A","usage":{"completion_tokens":2}}"#), None);
}

#[test]
fn each_servers_own_rate_is_taken() {
    for text in [
        r#"{"eval_count":12,"eval_duration":500000000}"#,
        r#"{"timings":{"predicted_n":12,"predicted_ms":500}}"#,
        r#"{"usage":{"completion_tokens":12,"completion_time":0.5}}"#,
        r#"{"usage":{"completion_tokens":12,"timing_token_generation":500}}"#,
        r#"{"usage":{"completion_tokens":12,"extra":{"decode_tokens_per_s":24}}}"#,
        r#"{"stats":{"total_output_tokens":12,"tokens_per_second":24}}"#,
    ] {
        let answer = answer(BodyFormat::Json, text, ReplyEnding::Whole).unwrap();
        assert_eq!((answer.tokens, answer.tokens_per_s()), (Some(12), Some(24.0)), "{text}");
    }
}

#[test]
fn only_a_reply_that_lacks_its_end_is_abandoned() {
    let abandoned = |format, text, ending| answer(format, text, ending).unwrap().abandoned;
    assert!(abandoned(BodyFormat::Stream, TOKEN, ReplyEnding::Cut));
    assert!(abandoned(BodyFormat::Stream, TOKEN, ReplyEnding::Stalled));
    assert!(!abandoned(BodyFormat::Stream, r#"{"done":true}"#, ReplyEnding::Cut));
    assert!(!abandoned(BodyFormat::Stream, r#"{"type":"response.incomplete"}"#, ReplyEnding::Cut));
    assert!(!abandoned(BodyFormat::Opaque, "", ReplyEnding::Stalled));
}

#[test]
fn an_error_with_a_good_status_is_withdrawn_whether_or_not_tokens_came_first() {
    for error in [
        r#"data: {"error":{"message":"too long"}}"#,
        r#"data: {"error":{"code":500}}"#,
        r#"{"error":"out of memory"}"#,
        r#"error: {"code":400,"message":"too long"}"#,
        "event: error\ndata: overloaded",
        r#"data: {"type":"error","message":"no"}"#,
        r#"data: {"object":"error","message":"no"}"#,
        r#"data: {"type":"response.failed","response":{}}"#,
        r#"data: {"choices":[{"finish_reason":"abort"}]}"#,
        r#"data: {"meta_info":{"finish_reason":{"type":"abort"},"prompt_tokens":4}}"#,
        r#"data: {"choices":[{"finish_reason":{"type":"abort"}}]}"#,
        r#"data: {"detail": "the model has crashed"}"#,
    ] {
        for before in [String::new(), says(0, "a")] {
            let text = format!("{before}\n{error}\ndata: [DONE]");
            assert_eq!(answer(BodyFormat::Stream, &text, ReplyEnding::Whole), None, "{text}");
        }
    }
    assert_eq!(answer(BodyFormat::Stream, &says(0, "no end follows"), ReplyEnding::Whole), None);
    let verdict = r#"{"status":"failed","error":0.02,"error_code":0,"why":{"error":"a scratch"}}"#;
    assert!(answer(BodyFormat::Json, verdict, ReplyEnding::Whole).is_some());
}

#[test]
fn a_cloud_models_reply_or_a_bare_load_is_withdrawn() {
    for text in [
        r#"{"done_reason":"load"}"#,
        r#"{"remote_host":"https://example.com","response":"A","done":true,"eval_count":9}"#,
        r#"{"model":"large:120b-cloud","usage":{"completion_tokens":9}}"#,
    ] {
        assert_eq!(answer(BodyFormat::Json, text, ReplyEnding::Whole), None, "{text}");
    }
}

#[test]
fn chunks_of_several_tokens_have_the_stated_count_or_none() {
    let script = steady(300, 8, |_| says(0, " red green blue"));
    assert_eq!(counted(&script, &usage(24)), (Some(24), Some(30.0)));
    assert_eq!(counted(&script, ""), (None, None));
    assert_eq!(counted(&steady(300, 8, |_| says(0, " red")), ""), (Some(8), Some(10.0)));
}

#[test]
fn each_choice_has_its_own_rate() {
    let script = Vec::from_iter((0..16).map(|it| (300 + it / 2 * 100, says(it % 2, " red"))));
    for last in [String::new(), usage(16), usage(8)] {
        assert_eq!(counted(&script, &last), (Some(16), Some(10.0)), "{last}");
    }
}

#[test]
fn tokens_that_were_held_back_have_the_stated_rate_or_none() {
    let call =
        r#"{"choices":[{"delta":{"tool_calls":[{"function":{"name":"f","arguments":"{}"}}]}}]}"#;
    let script = vec![(2400, call.to_owned())];
    assert_eq!(counted(&script, ""), (None, None));
    assert_eq!(counted(&script, &usage(50)), (Some(50), None));
    let timed = play(&script, r#"{"eval_count":50,"eval_duration":2000000000}"#);
    assert_eq!((in_ms(timed.first_token_s), timed.tokens_per_s()), (Some(400.0), Some(25.0)));

    assert_eq!(counted(&steady(2000, 5, |_| says(0, " red")), &usage(25)), (Some(25), None));
    assert_eq!(counted(&vec![(900, says(0, " red")); 9], &usage(9)), (Some(9), None));
}

#[test]
fn a_call_whose_arguments_follow_its_name_in_one_piece_has_no_rate() {
    let call = |part: &str| {
        format!(r#"{{"choices":[{{"delta":{{"tool_calls":[{{"function":{{{part}}}}}]}}}}]}}"#)
    };
    let name = vec![(2000, call(r#""name":"add""#))];
    let whole = vec![(2100, call(&format!(r#""arguments":"[{}1]""#, "10,".repeat(12))))];
    assert_eq!(counted(&[name.clone(), whole].concat(), &usage(12)), (Some(12), None));
    let streamed = steady(2100, 11, |_| call(r#""arguments":"10""#));
    assert_eq!(counted(&[name, streamed].concat(), &usage(12)), (Some(12), Some(10.0)));
}

#[test]
fn a_burst_after_a_long_wait_has_no_rate_but_a_fast_or_short_reply_has() {
    let rate = |from_ms: u64, apart_ms: u64, text, tokens| {
        let script = Vec::from_iter((0..10).map(|it| (from_ms + it * apart_ms, says(0, text))));
        counted(&script, &usage(tokens)).1
    };
    assert_eq!(rate(2000, 2, " red", 10), None);
    assert_eq!(rate(2000, 10, " red green blue", 30), None);
    assert_eq!(rate(20, 2, " red", 10), Some(500.0));
    assert_eq!(rate(9000, 20, " red", 10), Some(50.0));
}

#[test]
fn a_prompts_tokens_prove_work_only_with_what_was_made_of_them() {
    for (body, sign) in [
        (r#""tokens":[5,6]"#, Sign::Input),
        (r#""data":[{"embedding":[0.5,-1]}]"#, Sign::Tokens),
        (r#""data":[{"embedding":"AAAAPw=="}]"#, Sign::Tokens),
        (r#""embeddings":[[0.5]]"#, Sign::Tokens),
        (r#""results":[{"relevance_score":-2.5}]"#, Sign::Tokens),
        (r#""choices":[{"finish_reason":"length"}]"#, Sign::Tokens),
    ] {
        let mut tally = asked(Sign::Input, BodyFormat::Json);
        tally.read(ms(5), format!(r#"{{{body},"usage":{{"prompt_tokens":2}}}}"#).as_bytes());
        assert_eq!(tally.end(ms(5), ReplyEnding::Whole).sign, sign, "{body}");
    }
}

#[test]
fn a_count_that_rises_shows_hidden_tokens() {
    let mut script = steady(300, 10, |place| usage(2 * place + 2));
    script.push((1200, says(0, " red")));
    assert_eq!(counted(&script, ""), (Some(20), Some(20.0)));
    assert_eq!(in_ms(play(&script, "").first_token_s), Some(300.0));
}

#[test]
fn loading_is_told_apart_from_the_models_own_time() {
    let times = |script: &Script, last| {
        let answer = play(script, last);
        (in_ms(answer.load_s), in_ms(answer.first_token_s), answer.tokens)
    };
    let reply = steady(3100, 6, |_| says(0, " red"));
    let after = |notice: String| [steady(0, 30, |_| notice.clone()), reply.clone()].concat();
    let expected = (Some(2900.0), Some(3100.0), Some(6));
    assert_eq!(times(&reply, r#"{"load_duration":2900000000}"#), expected);
    let notice = r#"data: {"choices":[{"delta":{"reasoning_content":"."}}]}"#;
    assert_eq!(times(&after(notice.to_owned()), ""), expected);
    let timings = r#"{"timings":{"prompt_ms":200,"predicted_n":6,"predicted_ms":500}}"#;
    assert_eq!(times(&after(says(0, ".")), timings), expected);
    assert_eq!(times(&reply, r#"{"load_duration":90000000}"#).0, None);
}

#[test]
fn a_stream_without_tokens_is_a_feed_whatever_its_keys() {
    for (sign, line) in [
        (Sign::Bare, "data: {\"content\":\"a line of the log\"}\n"),
        (Sign::Input, "data: {\"type\":\"ping\",\"content\":\"hi\"}\n"),
        (Sign::Input, ": ping\n"),
    ] {
        let mut tally = asked(sign, BodyFormat::Stream);
        assert_eq!(tally.read(ms(500), line.as_bytes()), None);
        let later = tally.read(ms(2500), line.as_bytes()).map(|report| report.sign);
        assert_eq!(later, (sign == Sign::Input).then_some(Sign::Feed));
        assert_eq!(tally.end(ms(3000), ReplyEnding::Whole).sign, Sign::Feed);
    }
}
