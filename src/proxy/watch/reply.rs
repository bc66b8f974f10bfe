//! Reads what a reply says of its tokens, its times and its fate, in the formats of OpenAI,
//! Anthropic, llama.cpp, Ollama and TGI, and with the keys that other servers add to them.

use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};

use jetgov_core::types::ModelName;

use super::scanner::{Found, Scanner, WORD_BYTES};

/// This much of a line is enough to tell an event stream's error or its end.
const LINE_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BodyFormat {
    /// An event stream, or a JSON object a line.
    Stream,
    Json,
    #[default]
    Opaque,
}

impl BodyFormat {
    pub fn of(headers: &HeaderMap) -> Self {
        let kind = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        match kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            _ if headers.get(CONTENT_ENCODING).is_some_and(|it| it != "identity") => Self::Opaque,
            "text/event-stream" | "application/x-ndjson" | "application/jsonl" => Self::Stream,
            "application/json" => Self::Json,
            _ => Self::Opaque,
        }
    }
}

#[derive(Debug, Default)]
pub struct ReplyHead {
    pub format: BodyFormat,
    pub stated: Stated,
    scanner: Scanner,
    chunk: Chunk,
    /// The start of the present line, without its spaces.
    line: Vec<u8>,
}

/// What the reply has said so far.
#[derive(Debug, Default)]
pub struct Stated {
    /// The reply is in a model's format, which always marks its end.
    pub is_of_model: bool,
    /// The last token has come, so a client that leaves now has lost nothing.
    pub is_complete: bool,
    pub has_error: bool,
    /// It holds embeddings or scores, which take work but no output token.
    pub has_result: bool,
    /// A cloud model has answered, or Ollama has only loaded or unloaded a model.
    pub is_off_gpu: bool,
    pub model: Option<ModelName>,
    pub load_s: Option<f64>,
    pub prompt_s: Option<f64>,
    decode_s: Option<f64>,
    tokens_per_s: Option<f64>,
    timed: Counts,
    usage: Counts,
    cached_tokens: u64,
}

#[derive(Debug, Default)]
struct Counts {
    prompt_tokens: Option<u64>,
    tokens: Option<u64>,
}

/// One object of a stream.
#[derive(Debug, Default)]
pub struct Chunk {
    /// The length of what the model wrote, of which only the start is looked at.
    pub bytes: usize,
    /// The chunk holds more text than one token does.
    pub is_several: bool,
    /// A bit for each of the choices that it names.
    pub choices: u64,
    pub has_call: bool,
    pub has_arguments: bool,
    has_answer: bool,
    is_ping: bool,
}

impl ReplyHead {
    /// Tells of each chunk of a stream that ends in these bytes.
    pub fn read(&mut self, bytes: &[u8], mut tell: impl FnMut(&Chunk, &Stated)) {
        let Self { format, stated, scanner, chunk, line } = self;
        if *format == BodyFormat::Opaque {
            return;
        }
        let is_stream = *format == BodyFormat::Stream;
        for &byte in bytes {
            if is_stream && byte == b'\n' {
                stated.note_line(line);
                line.clear();
                scanner.restart();
                *chunk = Chunk::default();
            } else if line.len() < LINE_BYTES && !byte.is_ascii_whitespace() {
                line.push(byte);
            }
            scanner.push(byte, &mut |found| match found {
                Found::Text { start: b"", .. } => {}
                Found::Text { path, start } => {
                    stated.note_text(path, start);
                    chunk.note_text(path, start);
                }
                Found::Bare { path: b"choices.index", word } => {
                    chunk.choices |= 1 << number(word).map_or(0, |index| index.min(63.0) as u8);
                }
                Found::Bare { path, word } => stated.note_bare(path, word),
                Found::End if is_stream && !chunk.is_ping => tell(&std::mem::take(chunk), stated),
                Found::End => *chunk = Chunk::default(),
            });
        }
    }
}

impl Chunk {
    /// llama-swap tells of loading a model in such chunks: reasoning that is of no choice.
    pub fn may_be_notice(&self) -> bool {
        self.choices == 0 && !self.has_answer
    }

    fn note_text(&mut self, path: &[u8], start: &[u8]) {
        match (path, start) {
            (b"type" | b"event", b"ping" | b"heartbeat" | b"keepalive") => self.is_ping = true,
            (b"choices.delta.tool_calls.function.name", _) => self.has_call = true,
            (b"choices.delta.tool_calls.function.arguments", [_, _, ..]) => {
                self.has_arguments = true;
            }
            (b"message.tool_calls.function.name", _) => {
                (self.has_call, self.has_arguments) = (true, true);
            }
            _ => {}
        }
        if is_content(path) {
            let words = start.split(|byte| *byte == b' ').filter(|word| !word.is_empty());
            self.is_several |= words.count() > 1 || start.len() >= WORD_BYTES / 2;
            self.has_answer |= path != b"choices.delta.reasoning_content";
            self.bytes += start.len();
        }
    }
}

impl Stated {
    pub fn tokens(&self) -> Option<u64> {
        self.timed.tokens.or(self.usage.tokens)
    }

    /// The prompt's tokens, without the cached part where the server names that.
    pub fn prompt_tokens(&self) -> Option<u64> {
        let by_usage = self.usage.prompt_tokens.map(|all| all.saturating_sub(self.cached_tokens));
        self.timed.prompt_tokens.or(by_usage)
    }

    pub fn decode_s(&self) -> Option<f64> {
        let by_rate = || Some(self.tokens()? as f64 / self.tokens_per_s?);
        self.decode_s.or_else(by_rate).filter(|time_s| time_s.is_normal())
    }

    fn note_line(&mut self, line: &[u8]) {
        self.is_complete |= line == b"data:[DONE]";
        self.has_error |= [&b"error:"[..], b"event:error", b"data:[ERROR]", br#"data:{"detail":""#]
            .iter()
            .any(|start| line.starts_with(start));
    }

    fn note_text(&mut self, path: &[u8], start: &[u8]) {
        self.is_of_model |= path.starts_with(b"choices.");
        self.has_result |= is_result(path);
        match (path, start) {
            (b"error" | b"error_message" | b"error_msg", _)
            | (b"type" | b"object" | b"event", b"error" | b"response.failed" | b"response.error")
            | (b"status", b"error")
            | (b"response.status", b"failed")
            | (b"choices.finish_reason" | b"done_reason", b"error" | b"abort")
            | (b"choices.finish_reason.type" | b"meta_info.finish_reason.type", b"abort") => {
                self.has_error = true;
            }
            _ if path.starts_with(b"error.") => self.has_error = true,
            (b"type", b"message_start" | b"response.created") => self.is_of_model = true,
            (b"choices.finish_reason" | b"delta.stop_reason", _)
            | (b"type", b"message_stop" | b"response.completed" | b"response.incomplete") => {
                self.is_complete = true;
            }
            (b"done_reason", b"load" | b"unload") | (b"remote_host" | b"remote_model", _) => {
                self.is_off_gpu = true;
            }
            // In other formats than its own, Ollama gives only the name of a cloud model.
            (b"model" | b"message.model" | b"response.model", name) => {
                self.is_off_gpu |= name.ends_with(b":cloud") || name.ends_with(b"-cloud");
                self.model = self.model.or_else(|| model_name(name));
            }
            _ => {}
        }
    }

    fn note_bare(&mut self, path: &[u8], word: &[u8]) {
        self.has_result |= is_result(path);
        let count = || number(word).map(|number| number as u64);
        let seconds = |per_second: f64| number(word).map(|number| number / per_second);
        // The responses and the messages formats wrap the usage.
        let inner = path.strip_prefix(b"response.").or(path.strip_prefix(b"message."));
        match inner.unwrap_or(path) {
            b"done" | b"stop" => {
                self.is_of_model = true;
                self.is_complete |= word == b"true";
            }
            b"error" => self.has_error |= word == b"true",
            b"error.code" | b"error_code" => self.has_error |= !matches!(word, b"0" | b"null"),
            b"timings.prompt_n" => self.timed.prompt_tokens = count(),
            b"timings.predicted_n" | b"eval_count" => self.timed.tokens = count(),
            b"timings.prompt_ms" => self.prompt_s = seconds(1e3),
            b"load_duration" => self.load_s = seconds(1e9),
            b"stats.model_load_time_seconds" => self.load_s = seconds(1.0),
            b"eval_duration" => self.decode_s = seconds(1e9),
            b"timings.predicted_ms" | b"usage.timing_token_generation" => {
                self.decode_s = seconds(1e3);
            }
            b"usage.completion_time" | b"usage.total_completion_time_sec" => {
                self.decode_s = seconds(1.0);
            }
            b"timings.predicted_per_second"
            | b"stats.tokens_per_second"
            | b"usage.completion_tokens_per_sec"
            | b"usage.generation_tokens_per_second"
            | b"usage.extra.decode_tokens_per_s" => self.tokens_per_s = number(word),
            b"usage.prompt_tokens"
            | b"usage.input_tokens"
            | b"prompt_eval_count"
            | b"meta_info.prompt_tokens" => self.usage.prompt_tokens = count(),
            // The count that opens a stream of messages is no total yet.
            b"usage.output_tokens" if path.starts_with(b"message.") => {}
            b"usage.completion_tokens"
            | b"usage.output_tokens"
            | b"tokens_predicted"
            | b"details.generated_tokens"
            | b"meta_info.completion_tokens"
            | b"stats.total_output_tokens" => self.usage.tokens = count(),
            b"usage.prompt_tokens_details.cached_tokens"
            | b"usage.input_tokens_details.cached_tokens"
            | b"prompt_eval_cached_count"
            | b"meta_info.cached_tokens" => self.cached_tokens = count().unwrap_or_default(),
            _ => {}
        }
    }
}

/// `start` is that of a JSON text, with its escapes. A long one may be cut in the middle of one.
fn model_name(start: &[u8]) -> Option<ModelName> {
    let escaped = start.utf8_chunks().next()?.valid();
    let name = serde_json::from_str::<String>(&format!("\"{escaped}\""));
    ModelName::from(name.as_deref().unwrap_or(escaped)).ok()
}

fn number(word: &[u8]) -> Option<f64> {
    let number: f64 = str::from_utf8(word).ok()?.parse().ok()?;
    (0.0..1e15).contains(&number).then_some(number)
}

fn is_result(path: &[u8]) -> bool {
    matches!(
        path,
        b"embedding"
            | b"embeddings"
            | b"data.embedding"
            | b"data.data"
            | b"data.probs"
            | b"data.score"
            | b"data.relevance_score"
            | b"results.score"
            | b"results.relevance_score"
    )
}

/// Whether a text there is what the model wrote: an answer, reasoning or a call of a tool.
fn is_content(path: &[u8]) -> bool {
    matches!(
        path,
        // OpenAI
        b"choices.text"
            | b"choices.delta.content"
            | b"choices.delta.reasoning"
            | b"choices.delta.reasoning_content"
            | b"choices.delta.refusal"
            | b"choices.delta.tool_calls.function.name"
            | b"choices.delta.tool_calls.function.arguments"
            | b"delta"
            // Anthropic
            | b"delta.text"
            | b"delta.thinking"
            | b"delta.partial_json"
            // TGI
            | b"token.text"
            // llama.cpp
            | b"content"
            // Ollama
            | b"response"
            | b"thinking"
            | b"message.content"
            | b"message.thinking"
            | b"message.tool_calls.function.name"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chunks with content, the prompt's tokens and the reply's, the same however it is split.
    #[track_caller]
    fn read(format: BodyFormat, text: &str) -> (u32, Option<u64>, Option<u64>) {
        let in_pieces = |size: usize| {
            let mut reply = ReplyHead { format, ..ReplyHead::default() };
            let mut chunks = 0;
            for piece in text.as_bytes().chunks(size) {
                reply.read(piece, |chunk, _| chunks += u32::from(chunk.bytes > 0));
            }
            assert!(reply.stated.is_complete);
            (chunks, reply.stated.prompt_tokens(), reply.stated.tokens())
        };
        assert!([1, 2, 7].iter().all(|size| in_pieces(*size) == in_pieces(text.len())));
        in_pieces(text.len())
    }

    #[test]
    fn a_chat_counts_reasoning_and_tools_but_not_its_empty_first_chunk() {
        let text = r#"
            data: {"choices":[{"finish_reason":null,"delta":{"role":"assistant","content":null}}]}
            : a comment with a stray {"
            data: {"choices":[{"delta":{"content":"","reasoning_content":"Hm"}}]}
            data: {"choices":[{"delta":{"content":" "}}]}
            data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"f","arguments":"{"}}]}}]}
            data: {"choices":[{"finish_reason":"stop","delta":{}}]}
        "#;
        let usage = r#"data: {"usage":{"prompt_tokens":30,"completion_tokens":4,"prompt_tokens_details":{"cached_tokens":24}}}
        "#;
        let timings = r#"data: {"timings":{"cache_n":25,"prompt_n":5,"predicted_n":9}}"#;
        assert_eq!(read(BodyFormat::Stream, text), (3, None, None));
        assert_eq!(read(BodyFormat::Stream, &format!("{text}{usage}")), (3, Some(6), Some(4)));
        assert_eq!(
            read(BodyFormat::Stream, &format!("{text}{usage}{timings}")),
            (3, Some(5), Some(9))
        );
    }

    #[test]
    fn llama_cpps_own_stream() {
        let text = r#"
            data: {"content":"A","tokens":[49],"stop":false}
            data: {"content":"","stop":true,"prompt":"Hi","timings":{"prompt_n":1,"predicted_n":2}}
        "#;
        assert_eq!(read(BodyFormat::Stream, text), (1, Some(1), Some(2)));
    }

    #[test]
    fn ollamas_counts_are_found_after_a_huge_context() {
        let context = "12345,".repeat(50_000);
        let text = format!(
            r#"{{"thinking":"Hm","response":"","done":false}}
            {{"message":{{"role":"assistant","content":"A"}},"done":false}}
            {{"response":"","done":true,"context":[{context}1],"prompt_eval_count":7,"eval_count":3}}"#
        );
        assert_eq!(read(BodyFormat::Stream, &text), (2, Some(7), Some(3)));
    }

    #[test]
    fn responses_and_messages() {
        let responses = r#"
            event: response.output_text.delta
            data: {"type":"response.output_text.delta","delta":"A"}
            data: {"type":"response.output_text.done","text":"A"}
            data: {"type":"response.completed","response":{"usage":{"input_tokens":9,"output_tokens":2,"input_tokens_details":{"cached_tokens":4}}}}
        "#;
        assert_eq!(read(BodyFormat::Stream, responses), (1, Some(5), Some(2)));
        let messages = r#"
            data: {"type":"message_start","message":{"usage":{"cache_read_input_tokens":4,"input_tokens":5,"output_tokens":0}}}
            data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"A"}}
            data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":2}}
            data: {"type":"message_stop"}
        "#;
        assert_eq!(read(BodyFormat::Stream, messages), (1, Some(5), Some(2)));
    }

    #[test]
    fn a_whole_reply_may_span_lines_and_senseless_counts_are_left_out() {
        let text = "{\n\"content\": \"A\",\n\"stop\": true,\n\"eval_count\": -1,\n\
            \"usage\": {\n\"prompt_tokens\": 1e99,\n\"completion_tokens\": 2\n}\n}";
        assert_eq!(read(BodyFormat::Json, text), (0, None, Some(2)));
    }
}
