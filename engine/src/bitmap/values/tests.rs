//! The kernels against plain arithmetic, with every instruction set that this processor has.

use super::*;
use crate::bitmap::page::simd::{FORCED, available};
use crate::bitmap::page::{Page, first_offset};

fn check_page(rng: &mut fastrand::Rng) {
    let mut sample = |share: f64| -> Vec<u64> {
        let end = first_offset(1) + rng.u64(1..=2 << 16).min(1 << 16);
        let page = first_offset(1)..end;
        page.filter(|_| rng.f64() < share).collect()
    };
    let shares = [0.0002, 0.01, 0.3, 0.9995, 1.0];
    let (members, filter) = (shares.map(&mut sample), shares.map(&mut sample));
    let (members, filter) = (&members[rng.usize(..5)], &filter[rng.usize(..5)]);
    if members.is_empty() {
        return;
    }
    // Items in an earlier page keep those of this one from starting at a block.
    let earlier = rng.choice([0, 40, 512, 700]).unwrap();
    let offsets: Vec<_> = (0..earlier).chain(members.iter().copied()).collect();
    let (shift, base) = (rng.u32(..=64), rng.i64(..) >> rng.u32(..64));
    let value = |_| base.wrapping_add_unsigned(rng.u64(..).unbounded_shr(shift));
    let values: Vec<i64> = offsets.iter().map(value).collect();

    let mut bytes = Vec::new();
    ValueChunk::of(&offsets, &values).encode(&mut bytes);
    let Ok(Chunk::Values(chunk)) = Chunk::decode(&bytes) else {
        panic!("it decodes as it was encoded");
    };
    assert_eq!(chunk.unpack(), (offsets.clone(), values.clone()));
    let item = rng.usize(..offsets.len());
    assert_eq!(chunk.get(offsets[item]), Some(values[item]));

    let piece = chunk.members.pieces().count() - 1;
    let items = Items {
        members: chunk.members.piece(piece),
        column: &chunk.column,
        range: chunk.items_of(piece),
    };
    let positions: Vec<_> = filter.iter().map(|offset| *offset as u16).collect();
    let mut choice = Choice::default();
    choice.choose(
        &items,
        Some(match items.members {
            Piece::Page(number, _) => Piece::Page(number, Page::Array(&positions)),
            Piece::List(_) => Piece::List(filter),
        }),
    );
    let mut bound = || i128::from(values[rng.usize(..values.len())]) + rng.i128(-1..=1);
    let (a, b) = (bound(), bound());
    let range = a.min(b)..=a.max(b);
    choice.keep_within(&items, &range);

    let all = offsets.iter().copied().zip(values.iter().copied());
    let expected: (Vec<u64>, Vec<i64>) = all
        .filter(|(offset, value)| {
            filter.binary_search(offset).is_ok() && range.contains(&(*value).into())
        })
        .unzip();
    let mut found = (Vec::new(), Vec::new());
    choice.append_values(&items, &mut found.1);
    choice
        .members(&items)
        .append_between(0, u64::MAX, &mut found.0);
    assert_eq!(found, expected);
    assert_eq!(
        choice.sum(&items),
        expected.1.iter().map(|value| i128::from(*value)).sum()
    );
}

#[test]
fn kernels_agree_with_plain_arithmetic() {
    for (_, level) in available() {
        FORCED.set(Some(level));
        let mut rng = fastrand::Rng::with_seed(1);
        (0..80).for_each(|_| check_page(&mut rng));
    }
}
