//! Payloads built by hand from the format, and the reader under fuzzing.

use super::*;

fn sealed(body: &[u8]) -> Vec<u8> {
    let payload = [body, &[9, 0]].concat();
    [&payload[..], &checksum::extend(0, &payload).to_le_bytes()].concat()
}

/// The string, or a hash's fields and values in turn.
fn words(body: &[u8]) -> Parsed<Vec<Vec<u8>>> {
    let (payload, mut allocated) = (sealed(body), 0);
    let may_allocate = |bytes| {
        allocated += bytes;
        allocated < 1 << 22
    };
    Ok(match read(&payload, may_allocate)? {
        Contents::String(text) => {
            let mut bytes = Vec::new();
            let add = |piece: &[u8]| std::io::Write::write_all(&mut bytes, piece);
            text.for_each_piece(add).unwrap();
            assert_eq!(bytes.len() as u64, text.len());
            vec![bytes]
        }
        Contents::Hash(pairs) => (pairs.into_iter())
            .flat_map(|(field, value)| [field.into(), value.into()])
            .collect(),
    })
}

/// Bodies, and the words that they hold.
const SAMPLES: [(&[u8], &str); 6] = [
    (b"\0\x02ab", "ab"),
    (b"\0\xc2\x00\x00\x00\x80", "-2147483648"),
    (b"\0\xc3\x06\x0c\x01ab\xe0\x01\x01", "abababababab"),
    (b"\x04\x02\x01a\xc0\xff\xc1\x00\x01\x40\x01b", "a -1 256 b"),
    (
        b"\x10\x14\x14\0\0\0\x04\0\x81a\x02\x07\x01\xdf\xff\x02\xf2\0\0\x80\x04\xff",
        "a 7 -1 -8388608",
    ),
    (
        b"\x0d\x1f\x1f\0\0\0\x1a\0\0\0\x06\0\0\x01a\x03\xfd\x02\xfe\xff\x03\xf0\0\0\x80\x05\xc0\0\x01\
          \x04\x40\0\xff",
        "a 12 -1 -8388608 256 ",
    ),
];

#[test]
fn the_checksum_is_the_catalogued_one() {
    assert_eq!(checksum::extend(0, b"123456789"), 0xe9c6_d914_c4b8_d9ca);
}

#[test]
fn every_encoding_is_read() {
    for (body, expected) in SAMPLES {
        assert_eq!(words(body).unwrap().join(&b' '), expected.as_bytes());
    }
}

#[test]
fn any_changed_bit_and_any_cut_is_refused() {
    for (body, _) in SAMPLES {
        let payload = sealed(body);
        for bit in 0..payload.len() * 8 {
            let mut damaged = payload.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(read(&damaged, |_| true).err(), Some(Fault::Footer));
        }
        for len in 0..body.len() {
            assert_eq!(words(&body[..len]), Err(Fault::Malformed));
        }
    }
    for no_hash in [
        &b"\x04\0"[..],
        b"\x04\x02\x01a\0\x01a\0",
        b"\x04\x01\x01a\0\0",
    ] {
        assert_eq!(words(no_hash), Err(Fault::Malformed));
    }
}

#[test]
fn compression_is_undone() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (len, rarity) = (rng.usize(..200_000) >> rng.u8(..16), 1 << rng.u8(..12));
        let byte = |_| {
            if rng.u32(..rarity) == 0 {
                rng.u8(..)
            } else {
                0
            }
        };
        let (bytes, mut items): (Vec<u8>, _) = ((0..len).map(byte).collect(), Vec::new());
        (bytes.chunks(lzf::PIECE_BYTES)).for_each(|piece| lzf::compress(piece, &mut items));
        let (stream, mut expanded) = (lzf::Stream::check(&items, len as u64), Vec::new());
        let add = |piece: &[u8]| std::io::Write::write_all(&mut expanded, piece);
        stream.unwrap().expand(1 << rng.u8(..18), add).unwrap();
        assert!(expanded == bytes);
    }
}

/// Each damaged body gets a sound footer, so that the damage reaches the parser.
#[test]
fn no_damaged_body_makes_the_reader_panic() {
    let rounds = std::env::var("BITSHELF_FUZZ_ROUNDS").map_or(300_000, |n| n.parse().unwrap());
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..rounds {
        let mut body = SAMPLES[rng.usize(..SAMPLES.len())].0.to_vec();
        for _ in 0..rng.u8(1..4) {
            let (at, other) = (rng.usize(..body.len()), SAMPLES[rng.usize(..6)].0);
            match rng.u8(..6) {
                0 => body.insert(at, rng.u8(..)),
                1 if body.len() > 1 => drop(body.remove(at)),
                2 => drop(body.splice(at..at, other[rng.usize(..other.len())..].to_vec())),
                3 => drop(body.splice(at..=at, [0x81].into_iter().chain([rng.u8(..); 8]))),
                _ => body[at] = rng.u8(..),
            }
        }
        accepted += u64::from(words(&body).is_ok());
    }
    assert!((rounds / 100..rounds / 2).contains(&accepted), "{accepted}");
}
