//! The parser against known input, and fuzzed with seeded requests and mutations of them.

use fastrand::Rng;

use super::{Malformed, Parser, wide_integer};
use crate::limits::{Allowance, STRANGER};

type Request = Vec<Vec<u8>>;

/// Feeds `input` in pieces of the sizes that `piece` picks, as a connection would.
fn parse_in_pieces(
    mut input: &[u8],
    allowance: &Allowance,
    mut piece: impl FnMut() -> usize,
) -> (Vec<Request>, Option<Malformed>) {
    let (mut parser, mut found) = (Parser::default(), Vec::new());
    loop {
        let outcome = parser.parse(allowance);
        let before = found.len();
        let requests = parser.requests().iter_from(0);
        found.extend(requests.map(|args| args.iter().map(Vec::from).collect::<Request>()));
        if outcome.is_err() || (input.is_empty() && found.len() == before) {
            return (found, outcome.err());
        }
        parser.clear();
        parser.shrink(1 << 20);
        let read = parser
            .fill(&input[..piece().min(input.len())], usize::MAX)
            .unwrap();
        input = &input[read..];
    }
}

fn authenticated() -> Allowance {
    Allowance::within(usize::MAX)
}

fn parse(input: &[u8], allowance: &Allowance) -> (Vec<Request>, Option<Malformed>) {
    parse_in_pieces(input, allowance, || usize::MAX)
}

fn random_request(rng: &mut Rng) -> Request {
    let byte = |rng: &mut Rng| *rng.choice(b"\r\n*$\"'\\ 019-ax\0\xff").unwrap();
    let word = |rng: &mut Rng| (0..rng.usize(..14)).map(|_| byte(rng)).collect();
    (0..rng.usize(1..6)).map(|_| word(rng)).collect()
}

fn encode(request: &Request, rng: &mut Rng) -> Vec<u8> {
    if rng.bool() {
        let quoted = |word: &Vec<u8>| format!("\"{}\" ", word.escape_ascii());
        return (request.iter().map(quoted).collect::<String>() + "\r\n").into();
    }
    let mut bytes = format!("*{}\r\n", request.len()).into_bytes();
    for word in request {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

fn random_pipeline(rng: &mut Rng) -> (Vec<Request>, Vec<u8>) {
    let requests: Vec<_> = (0..rng.usize(1..6)).map(|_| random_request(rng)).collect();
    let bytes = requests.iter().flat_map(|one| encode(one, rng)).collect();
    (requests, bytes)
}

#[test]
fn valid_requests_survive_any_cutting() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..5_000 {
        let (requests, bytes) = random_pipeline(&mut rng);
        let parsed = parse_in_pieces(&bytes, &authenticated(), || rng.usize(1..40));
        assert_eq!(parsed, (requests, None), "{}", bytes.escape_ascii());
    }
}

#[test]
fn mutated_input_parses_the_same_however_it_is_cut() {
    let rounds = std::env::var("BITSHELF_FUZZ_ROUNDS").map_or(50_000, |n| n.parse().unwrap());
    let mut rng = Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..rounds {
        let (_, mut bytes) = random_pipeline(&mut rng);
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..=bytes.len());
            let end = (at + rng.usize(..3)).min(bytes.len());
            let graft = match rng.u8(..4) {
                0 => Vec::new(),
                1 => vec![rng.u8(..)],
                2 => (rng.i128(..) >> rng.u8(..128)).to_string().into(),
                _ => random_request(&mut rng).concat(),
            };
            bytes.splice(at..end, graft);
        }
        let allowance = &rng.choice([authenticated(), STRANGER]).unwrap();
        let whole = parse(&bytes, allowance);
        let cut = parse_in_pieces(&bytes, allowance, || rng.usize(1..20));
        assert_eq!(whole, cut, "{}", bytes.escape_ascii());
        let sizes = 1..=allowance.arguments;
        assert!(whole.0.iter().all(|one| sizes.contains(&one.len())));
        refused += usize::from(whole.1.is_some());
    }
    assert!(refused > rounds / 10 && refused < rounds * 9 / 10);
}

#[test]
fn inline_quoting_follows_redis() {
    let line = b"\r\n*0\r\n*-1\r\n a\t\"b \\x41\\xg\\n\" 'it\\'s \\n' x\"y z\" \"\"\n";
    let words = ["a", "b Axg\n", "it's \\n", "xy z", ""].map(Vec::from);
    assert_eq!(parse(line, &STRANGER), (vec![words.to_vec()], None));
}

#[test]
fn malformed_input_is_named() {
    let cases: [(&[u8], Malformed); 10] = [
        (b"*x\r\n", Malformed::ArgumentCount),
        (b"*4194305\r\n", Malformed::TooManyArguments(4_194_304)),
        (b"*1\r\n$-1\r\n", Malformed::ArgumentLength),
        (b"*1\r\n$536870913\r\n", Malformed::LongArgument(512 << 20)),
        (b"*1\r\n*1\r\n", Malformed::NotAnArgument(b'*')),
        (b"*1\r\n$1\r\nab\r\n", Malformed::Unterminated),
        (b"get \"a\"b\n", Malformed::Quotes),
        (&[b'a'; 70_000], Malformed::LongLine),
        (b"DEL /key HTTP/1.1\r\n", Malformed::Web),
        (b"\x16\x03\x01\nFLUSHALL\n", Malformed::Web),
    ];
    for (input, fault) in cases {
        assert_eq!(parse(input, &authenticated()), (vec![], Some(fault)));
    }
    let argument = format!("$16000\r\n{}\r\n", "a".repeat(16_000));
    let request = format!("*5\r\n{}", argument.repeat(5));
    let refusal = parse(request.as_bytes(), &STRANGER).1;
    assert_eq!(refusal, Some(Malformed::LongRequest(64 << 10)));
}

#[test]
fn integers_are_strict_and_span_both_64_bit_ranges() {
    for number in [0, -1, i64::MIN.into(), u64::MAX.into()] {
        assert_eq!(wide_integer(number.to_string().as_bytes()), Some(number));
    }
    let too_wide = ["18446744073709551616", "-9223372036854775809"];
    for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0"]
        .iter()
        .chain(&too_wide)
    {
        assert_eq!(wide_integer(text.as_bytes()), None, "{text}");
    }
}
