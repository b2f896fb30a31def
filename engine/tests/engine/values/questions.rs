//! Every read of values, of a view and of the model.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bitshelf::{Expr, Membership, Order, Result, Values, View};

use super::writes::narrowed;
use super::{Dice, FILTER, Model, list};

/// Some values, and what the model has for them.
pub struct Selection {
    pub values: Values,
    pub totals: BTreeMap<u64, i128>,
    names: String,
    filtered: bool,
}

impl Selection {
    pub fn random(dice: &mut Dice, model: &Model) -> Self {
        let (a, b, filtered) = (dice.key(), dice.key(), dice.rng.bool());
        let (names, keys) = match dice.rng.u8(..4) {
            0 => ("v:*".to_owned(), vec!["v:0", "v:1", "v:2"]),
            1 => (format!("{a}, {b}"), vec![a, b]),
            _ => (a.to_owned(), vec![a]),
        };
        let mut totals = BTreeMap::new();
        for (offset, value) in keys
            .iter()
            .filter_map(|key| model.values.get(key))
            .flatten()
        {
            if !filtered || model.filter.contains(offset) {
                *totals.entry(*offset).or_default() += i128::from(*value);
            }
        }
        let values = Values::parse(&names).unwrap();
        Self {
            values: if filtered {
                values.only(FILTER)
            } else {
                values
            },
            totals,
            names,
            filtered,
        }
    }

    /// The text of a comparison with a number near some total, and the offsets that pass it.
    pub fn comparison(&self, dice: &mut Dice) -> (String, Vec<u64>) {
        let near = self
            .totals
            .values()
            .nth(dice.rng.usize(..=self.totals.len()));
        let number = near.unwrap_or(&0) + dice.rng.i128(-1..=1);
        let symbol = dice.rng.choice(["<", "<=", "=", "!=", ">=", ">"]).unwrap();
        let passes = |total: i128| match symbol {
            "<" => total < number,
            "<=" => total <= number,
            "=" => total == number,
            "!=" => total != number,
            ">=" => total >= number,
            _ => total > number,
        };
        let filter = if self.filtered { " & filter" } else { "" };
        let passing = self.totals.iter().filter(|(_, total)| passes(**total));
        (
            format!("value({}) {symbol} {number}{filter}", self.names),
            passing.map(|(offset, _)| *offset).collect(),
        )
    }
}

pub fn ask(view: &View, dice: &mut Dice, model: &Model) -> Result<()> {
    let (key, offsets) = (dice.key(), dice.offsets());
    let held = |offset| model.values.get(key)?.get(offset).copied();
    assert!(view.values_at(key, &offsets)? == offsets.iter().map(held).collect::<Vec<_>>());

    let selection = Selection::random(dice, model);
    let (values, totals) = (&selection.values, &selection.totals);
    assert_eq!(view.sum_values(values)?, totals.values().sum());
    assert_eq!(view.count(values.within(..))?, totals.len() as u64);
    let (text, passing) = selection.comparison(dice);
    let expr = Expr::parse(&text)?;
    assert_eq!(view.count(&expr)?, passing.len() as u64, "{text}");
    assert!(
        view.iter(&expr)?.collect::<Result<Vec<_>>>()? == passing,
        "{text}"
    );
    assert_eq!(view.max(&expr)?, passing.last().copied(), "{text}");
    ask_by_group(view, model, key, (expr, &passing))?;

    let Some(rows) = narrowed(totals) else {
        assert!(view.max_value(values).unwrap_err().is_refusal());
        return Ok(());
    };
    let mut rows: Vec<_> = rows.into_iter().collect();
    assert!(list(view, values.clone())? == rows);
    rows.sort_by_key(|(_, value)| Reverse(*value));
    let n = dice.rng.choice([0, 1, 7, 1000]).unwrap();
    assert_eq!(view.top_values(values, n)?, rows[..n.min(rows.len())]);
    for (order, sign) in [(Order::Ascending, 1), (Order::Descending, -1)] {
        let mut sorted = rows.clone();
        sorted.sort_by_key(|(offset, value)| (sign * i128::from(*value), *offset));
        let (earlier, later) = sorted.split_at(dice.rng.usize(..=sorted.len()));
        let page = view.page_of_values(values, order, earlier.last().copied(), n)?;
        assert_eq!(page, later[..n.min(later.len())]);
    }
    let ascending: Vec<_> = rows.iter().rev().map(|(_, value)| *value).collect();
    assert_eq!(view.min_value(values)?, ascending.first().copied());
    assert_eq!(view.max_value(values)?, ascending.last().copied());
    let percent = dice.rng.usize(..=100);
    let rank = (percent * ascending.len()).div_ceil(100).saturating_sub(1);
    assert_eq!(
        view.quantile(values, percent as f64 / 100.0)?,
        ascending.get(rank).copied()
    );
    Ok(())
}

fn ask_by_group(view: &View, model: &Model, key: &str, first: (Expr, &[u64])) -> Result<()> {
    let sum = |counts: &dyn Fn(&u64) -> bool| -> i128 {
        let rows = model.values.get(key).into_iter().flatten();
        rows.filter(|(offset, _)| counts(offset))
            .map(|(_, value)| i128::from(*value))
            .sum()
    };
    let in_first = |offset: &u64| first.1.binary_search(offset).is_ok();
    let in_second = |offset: &u64| model.filter.contains(offset);
    let only_second = sum(&|offset| in_second(offset) && !in_first(offset));
    let (values, groups) = (["missing".into(), key.into()], [first.0, FILTER.into()]);
    for (membership, second) in [
        (Membership::Every, sum(&in_second)),
        (Membership::First, only_second),
    ] {
        let sums = view.sums_by_group(&values, &groups, membership)?;
        assert_eq!(sums, [[0, 0], [sum(&in_first), second]]);
    }
    Ok(())
}
