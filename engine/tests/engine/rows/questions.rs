//! Random reads of a key of rows, against the model.

use bitshelf::{Cells, Result, RowChunk, RowMask, View};

use super::{COLUMNS, Dice, Model, Row, TEXT_COLUMNS, list, number, sort, text};

pub fn ask(view: &View, dice: &mut Dice, model: &Model) -> Result<()> {
    let key = dice.key();
    let (stored, rows) = (
        view.rows(key)?,
        model.get(key).map_or(&[][..], Vec::as_slice),
    );
    let those = |passes: &dyn Fn(&Row) -> bool| Vec::from_iter(rows.iter().copied().filter(passes));
    assert_eq!(
        stored.outline().map(|it| it.1).sum::<u64>(),
        rows.len() as u64
    );

    assert!(stored.may_lack_times() || rows.iter().all(|row| row.time != i64::MIN));

    let offsets = dice.offsets_near(rows);
    let is_listed = |row: &Row| offsets.binary_search(&row.offset).is_ok();
    assert!(list(&stored.read_at(&offsets)?) == those(&is_listed));
    let mut end = || *dice.rng.choice(&offsets).unwrap();
    let range = end().min(end())..=end().max(end());
    let within = those(&|row| range.contains(&row.offset));
    assert!(list(&stored.read(range.clone())?) == within);

    let column = dice.rng.usize(..COLUMNS.len());
    let mut wanted: Vec<_> = (0..dice.rng.choice([1, 5, 200]).unwrap())
        .filter_map(|_| dice.rng.choice(rows)?.cells[column])
        .collect();
    wanted.sort_unstable();
    let (mut found, mut sum) = (Vec::new(), 0);
    let mut end = || dice.rng.choice(rows).map_or(0, |row| row.time);
    let times = end().saturating_add(1).min(end())..=end().saturating_sub(1).max(end());
    for chunk in stored.chunks(range.clone()) {
        let chunk = chunk?;
        let (mut mask, mut in_time) = (among(&chunk, column, &wanted), chunk.all());
        chunk.times().keep_within(times.clone(), &mut in_time);
        mask |= &in_time;
        mask &= &chunk.within(range.clone());
        sum += chunk.column("amount").map_or(0, |it| it.sum(&mask));
        found.extend(unpack(&chunk, &mask));
    }
    sort(&mut found);
    let passes = |row: &Row| {
        let is_wanted = row.cells[column].is_some_and(|it| wanted.binary_search(&it).is_ok());
        is_wanted || (row.time != i64::MIN && times.contains(&row.time))
    };
    assert!(found.iter().copied().eq(within.into_iter().filter(passes)));
    let amounts = found.iter().filter_map(|row| row.cells[2]);
    assert_eq!(sum, amounts.map(i128::from).sum::<i128>());
    Ok(())
}

fn among(chunk: &RowChunk, index: usize, wanted: &[i64]) -> RowMask {
    let mut mask = chunk.all();
    match chunk.column(COLUMNS[index]) {
        None => mask.clear(),
        Some(column) if index < TEXT_COLUMNS => {
            let values = wanted.iter().filter_map(|it| column.value_of(&text(*it)));
            let mut values: Vec<_> = values.collect();
            values.sort_unstable();
            column.keep_among(&values, &mut mask);
        }
        Some(column) => column.keep_among(wanted, &mut mask),
    }
    mask
}

fn unpack(chunk: &RowChunk, mask: &RowMask) -> Vec<Row> {
    let (mut offsets, mut distinct, mut times) = (Vec::new(), Vec::new(), Vec::new());
    chunk.append_offsets(mask, &mut offsets);
    chunk.append_distinct_offsets(mask, &mut distinct);
    assert!(offsets.chunk_by(u64::eq).map(|same| same[0]).eq(distinct));
    chunk.times().append(mask, &mut times);
    let cells = [None; COLUMNS.len()];
    let row = |(offset, time)| Row {
        offset,
        time,
        cells,
    };
    let mut rows: Vec<_> = offsets.into_iter().zip(times).map(row).collect();
    assert_eq!(rows.len() as u64, mask.count());
    for (index, name) in COLUMNS.into_iter().enumerate() {
        let Some(column) = chunk.column(name) else {
            continue;
        };
        let (mut values, (low, high)) = (Vec::new(), column.bounds());
        let texts: Vec<_> = column.texts().collect();
        assert!(texts.is_sorted_by(|a, b| a < b));
        column.append(mask, &mut values);
        for (row, value) in rows
            .iter_mut()
            .zip(values)
            .filter(|it| it.1 != Cells::MISSING)
        {
            assert!((low..=high).contains(&value));
            row.cells[index] = Some(match column.is_text() {
                true => number(texts[value as usize]),
                false => value,
            });
        }
    }
    rows
}
